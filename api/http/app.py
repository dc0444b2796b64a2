"""The application: the routes, the console and the OpenAPI document."""

from fastapi import FastAPI

from idledger.api.console.app import console_app
from idledger.api.facade import Ledger
from idledger.api.http import audit, entities, keys
from idledger.api.http.limits import BodyLimit
from idledger.api.http.problems import HANDLED, answer_error


def create_app(ids: Ledger) -> FastAPI:
    app = FastAPI(title="idledger", exception_handlers=dict.fromkeys(HANDLED, answer_error))
    app.state.ids = ids
    app.add_middleware(BodyLimit)
    for routes in (entities, keys, audit):
        app.include_router(routes.router)
    app.mount("/console", console_app(ids))
    return app
