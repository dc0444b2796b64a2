"""The check and forward-auth endpoints, in plain ASGI: they are on the path of every request."""

import string
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import NamedTuple
from urllib.parse import quote

from fastapi import Response
from pydantic_core import to_json
from starlette.types import Scope, Send

from idledger.api.http.bearer import key_in
from idledger.api.http.metrics import Metrics
from idledger.api.http.paths import Names, Template, names_in
from idledger.api.http.problems import problem
from idledger.api.http.queries import parameters_in
from idledger.api.http.routing import KINDS
from idledger.api.keys.decision import Decision
from idledger.api.keys.verifier import MOST_ALLOWS, Asked, Verifier
from idledger.ledger.errors import LedgerError
from idledger.ledger.names import quoted

TARGET_HEADERS = {
    f"{kind}_{part}": f"X-Idledger-{kind.title()}-{part.title()}"
    for kind in KINDS
    for part in ("uid", "name")
}
LONGEST_KEPT = 2048
"""Bytes of a key and its answer. Longer ones are encoded anew, so that memory stays bounded."""

_PARAMETERS = (*KINDS, "admin")
_TRUTH = {"true": True, "1": True, "false": False, "0": False}
_PLAIN = string.punctuation.replace("%", "")

Question = bytes | Names
"""The query of a check, or the names in a proxied request."""


class _Allow(NamedTuple):
    asked: Asked
    decision: Decision
    headers: tuple[tuple[bytes, bytes], ...]
    body: bytes
    count_hit: Callable[[], None]


class Checks:
    """Keeps the bytes of each allow. Whether it still stands is the verifier's to say, each time.

    Only allows are kept, so a flood of bad keys pushes nothing out.
    """

    def __init__(self, verifier: Verifier, metrics: Metrics, templates: Sequence[Template]) -> None:
        self._verifier = verifier
        self._metrics = metrics
        self._templates = templates
        self._allows: OrderedDict[tuple[bytes, Question], _Allow] = OrderedDict()

    async def forward_auth(self, scope: Scope, send: Send) -> None:
        try:
            if scope["query_string"]:
                raise LedgerError("out_of_scope", "/v1/forward-auth takes no query")
            names = names_in(scope["headers"], self._templates)
        except LedgerError as error:
            await self._deny(self._refusing(scope, error), send)
        else:
            await self.check(scope, send, names)

    async def check(self, scope: Scope, send: Send, question: Question) -> None:
        authorization = b""
        for name, value in scope["headers"]:
            if name == b"authorization":
                authorization += value + b"\n"  # So that two never look like a known one.
        allow = self._allows.get((authorization, question))
        if allow is not None and self._verifier.recall(allow.asked) is allow.decision:
            allow.count_hit()
        elif (allow := await self._decide(scope, send, (authorization, question))) is None:
            return
        await send({"type": "http.response.start", "status": 200, "headers": [*allow.headers]})
        await send({"type": "http.response.body", "body": allow.body})

    async def _decide(
        self, scope: Scope, send: Send, request: tuple[bytes, Question]
    ) -> _Allow | None:
        """Returns an allow for the caller to send. A denial is sent here."""
        authorization, question = request
        try:
            asked = _asked(key_in(scope["headers"]), question)
        except LedgerError as error:
            await self._deny(self._refusing(scope, error), send)
            return None
        recalled = self._verifier.recall(asked)
        decision = recalled or await self._verifier.acheck(asked)
        if not decision:
            await self._deny(decision, send)
            return None
        self._metrics.counter_for(decision, hit=recalled is not None)()
        answer = _allowing(decision, proxied=not isinstance(question, bytes))
        count = self._metrics.counter_for(decision, hit=True)
        allow = _Allow(asked, decision, tuple(answer.raw_headers), bytes(answer.body), count)
        if (
            len(authorization) + sum(map(len, filter(None, asked[1:4]))) + len(allow.body)
            <= LONGEST_KEPT
        ):
            self._allows[request] = allow
            if len(self._allows) > MOST_ALLOWS:
                self._allows.popitem(last=False)
        return allow

    def _refusing(self, scope: Scope, error: LedgerError) -> Decision:
        """A bad key is reported before anything else that is wrong."""
        try:
            self._verifier.grant(key_in(scope["headers"]))
        except LedgerError as bad_key:
            return Decision.refusing(bad_key)
        return Decision.refusing(error)

    async def _deny(self, decision: Decision, send: Send) -> None:
        self._metrics.counter_for(decision, hit=False)()
        code, message = decision.code or "out_of_scope", decision.message or ""
        answer = problem(LedgerError(code, message, allowed=False, caller=decision.caller))
        status, headers = answer.status_code, answer.raw_headers
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": answer.body})


def _asked(key: str, question: Question) -> Asked:
    if not isinstance(question, bytes):
        return key, *question, False
    given = parameters_in(question, _PARAMETERS)
    admin = _TRUTH.get(given.get("admin", "false").lower())
    if admin is None:
        raise LedgerError("invalid", f"admin must be true or false, not {quoted(given['admin'])}")
    return key, given.get("workspace"), given.get("peer"), given.get("session"), admin


def _allowing(decision: Decision, *, proxied: bool) -> Response:
    body = to_json({"allowed": True, "caller": decision.caller, "target": decision.target})
    headers = {
        header: quote(value, _PLAIN)
        for field, header in TARGET_HEADERS.items()
        if proxied and (value := getattr(decision.target, field))
    }
    return Response(body, headers=headers, media_type="application/json")
