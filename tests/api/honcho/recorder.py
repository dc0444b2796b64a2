"""In Honcho's place: an application that notes what reaches it, and answers as it is told."""

import json
from typing import NamedTuple

import jwt
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse

from tests.support import SECRET


class Seen(NamedTuple):
    request: Request
    body: bytes

    @property
    def path(self):
        return self.request.scope["path"]

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def claims(self):
        """What Honcho would read from the key. None if it would refuse it."""
        (header,) = self.request.headers.getlist("authorization")
        try:
            return jwt.decode(header.removeprefix("Bearer "), SECRET, ["HS256"])
        except jwt.PyJWTError:
            return None


class Recorder:
    def __init__(self):
        self.seen = []
        self._script = []

    @property
    def last(self):
        return self.seen[-1]

    def will_answer(self, status, body=None, after=lambda: None):
        def answer():
            after()
            return JSONResponse(body or {}, status)

        self._script.append(answer)

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        try:
            self.seen.append(Seen(request, await request.body()))
        except ClientDisconnect:
            response = JSONResponse({"detail": "no body"}, 400)
        else:
            response = self._script.pop(0)() if self._script else JSONResponse({})
        await response(scope, receive, send)
        if response.status_code == 500:
            raise RuntimeError("as Starlette does, after it has answered")
