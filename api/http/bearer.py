"""Finds the key in a request."""

from collections.abc import Iterable

from fastapi.openapi.models import HTTPBearer
from fastapi.security.base import SecurityBase

from idledger.ledger.errors import LedgerError

RawHeaders = Iterable[tuple[bytes, bytes]]


class NeedsKey(SecurityBase):
    """A dependency of this kind makes OpenAPI say that its route takes a key."""

    model = HTTPBearer(bearerFormat="JWT")
    scheme_name = "key"


def key_in(headers: RawHeaders) -> str:
    given = [value for name, value in headers if name == b"authorization"]
    if len(given) > 1:
        raise LedgerError("invalid_key", "the request has more than one Authorization header")
    scheme, _, key = b"".join(given).decode("latin-1").partition(" ")
    if scheme.lower() != "bearer":
        raise LedgerError("invalid_key", "send a key as `Authorization: Bearer <key>`")
    return key.strip(" \t")
