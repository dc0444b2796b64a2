"""uvicorn's fast HTTP parser, with the limit on a request's head that it lacks."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from idledger.api.http.limits import MAX_HEAD
from idledger.api.http.problems import problem
from idledger.ledger.errors import LedgerError

_TOO_LARGE = LedgerError("too_large", f"the URI and headers may have {MAX_HEAD:,} bytes at most")


class BoundedProtocol(HttpToolsProtocol):
    _room = MAX_HEAD
    """Bytes that the parser may still take in before it has to hand something on."""

    def data_received(self, data: bytes) -> None:
        while data and not self.transport.is_closing():
            piece, data = data[: self._room], data[self._room :]
            self._room -= len(piece)
            cycle = self.cycle
            HttpToolsProtocol.data_received(self, piece)
            if self.cycle is not cycle:
                self._room = MAX_HEAD
            elif not self._room:
                self._refuse()

    def on_body(self, body: bytes) -> None:
        self._room = MAX_HEAD
        super().on_body(body)

    def _refuse(self) -> None:
        answer = problem(_TOO_LARGE, headers={"Connection": "close"})
        head = b"".join(b"%s: %s\r\n" % header for header in answer.raw_headers)
        self.transport.write(b"HTTP/1.1 413 Content Too Large\r\n%s\r\n%s" % (head, answer.body))
        self.transport.close()
