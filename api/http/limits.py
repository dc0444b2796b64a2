"""How much one request may bring."""

from typing import Any

from pydantic_core import from_json
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from idledger.api.http.problems import Refusal
from idledger.ledger.errors import LedgerError

MAX_HEAD = 64 * 1024
MAX_BODY = 64 * 1024
MAX_BATCH_BODY = 16 * 1024 * 1024
MAX_BATCH = 100_000
MAX_VALUES = 1_000_000
"""Parsed, a body of tiny values is twenty times its size, so they are counted first."""
MAX_FIELDS = 100
"""Of a batch or one of its commands. Each unknown field would cost a kilobyte to complain of."""
LARGE_AT_ONCE = 2
"""Batches over MAX_BODY that a worker parses and runs at a time. The others wait, as bytes."""


class BodyLimit:
    """Refuses a body as it is read, so a request that is refused earlier is never read at all."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        batch = scope.get("path") == scope.get("root_path", "") + "/v1/batch"
        most, received = MAX_BATCH_BODY if batch else MAX_BODY, 0

        async def limited() -> Message:
            nonlocal received
            if received or int(Headers(scope=scope).get("content-length", 0)) <= most:
                message = await receive()
                received += len(message.get("body", b""))
                if received <= most:
                    return message
            raise Refusal(LedgerError("too_large", f"the body may have {most:,} bytes at most"))

        await self._app(scope, limited if scope["type"] == "http" else receive, send)


def parse_json(body: bytes) -> Any:
    if sum(map(body.count, b"[{,")) > MAX_VALUES:
        raise LedgerError("too_large", f"the body may hold {MAX_VALUES:,} JSON values at most")
    try:
        return from_json(body, allow_inf_nan=False)  # It stops at 200 levels of nesting.
    except ValueError as error:
        raise LedgerError("invalid", f"the body is not JSON that can be read: {error}") from None
