from fastapi import FastAPI

from idledger.api.facade import Ledger


def console_app(ids: Ledger) -> FastAPI:
    return FastAPI(openapi_url=None)
