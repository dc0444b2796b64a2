"""Finds the names in a proxied request, or refuses one that its upstream might read otherwise."""

import re
from collections.abc import Sequence
from urllib.parse import parse_qsl, unquote

from idledger.api.http.bearer import RawHeaders
from idledger.api.http.routing import KINDS
from idledger.ledger.errors import LedgerError
from idledger.ledger.names import MAX_NAME, quoted

Names = tuple[str | None, str | None, str | None]
"""A workspace, a peer and a session."""

SETTING = "IDLEDGER_FORWARD_AUTH_PATHS"
DEFAULT_TEMPLATES = (
    "/**/workspaces/{workspace}/peers/{peer}/**",
    "/**/workspaces/{workspace}/sessions/{session}/**",
    "/**/workspaces/{workspace}/**",
)

_URI_HEADERS = (b"x-original-uri", b"x-forwarded-uri")
_OVERRIDES = (b"x-original-url", b"x-rewrite-url")
"""Some frameworks route by these instead of by the path."""

# RFC 3986's characters less `;`, after which Java's servers drop the rest of a segment.
_PATH = re.compile(r"(?:/(?:[\w.~!$&'()*+,=:@-]|%[0-9A-Fa-f]{2})++)*+/?", re.ASCII)
_UNSAFE = re.compile(r"[/\\;\x00-\x1f\x7f]|%[0-9A-Fa-f]{2}|\A[.\s]+\Z")
_LITERAL = re.compile(r"[\w.~:@-]+", re.ASCII)
_NAMING = re.compile(r"(?is)\s*(workspace|peer|session)(?:[_.-]?(?:id|uid|name))?(?:\[.*)?")


class Template:
    """Segments are literals, `{workspace}`, `{peer}`, `{session}`, `*`, or `**` at either end."""

    def __init__(self, text: str) -> None:
        root, *parts = text.removesuffix("/").split("/")
        self._floats = len(parts) > 1 and parts[0] == "**"
        self._open = parts[-1:] == ["**"]
        self._parts = parts[self._floats : len(parts) - self._open]
        holes = [f"{{{kind}}}" for kind in KINDS]
        self._slots = [self._parts.index(hole) if hole in self._parts else None for hole in holes]
        self._literals = [(at, p) for at, p in enumerate(self._parts) if p not in (*holes, "*")]
        if root or not all(_LITERAL.fullmatch(part) for _, part in self._literals):
            fault = "must be a path of words, *, {workspace}, {peer} and {session}; ** ends it"
        elif any(self._parts.count(hole) > 1 for hole in holes):
            fault = "names something twice"
        elif self._slots[0] is None and self._slots != [None] * 3:
            fault = "names a peer or a session, but no {workspace}"
        elif self._floats and not (self._parts and _LITERAL.fullmatch(self._parts[0])):
            fault = "needs a word after its leading **"
        else:
            return
        raise LedgerError("invalid", f"{SETTING}: the template {quoted(text)} {fault}")

    def match(self, segments: list[str]) -> Names | None:
        if self._floats:
            # With two places to start from, we could read one workspace and the upstream another.
            word = self._parts[0].casefold()
            starts = [at for at, segment in enumerate(segments) if segment.casefold() == word]
            if len(starts) != 1:
                return None
            segments = segments[starts[0] :]
        extra = len(segments) - len(self._parts)
        if extra < 0 or (extra and not self._open):
            return None
        if any(segments[at] != literal for at, literal in self._literals):
            return None
        workspace, peer, session = (None if at is None else segments[at] for at in self._slots)
        return workspace, peer, session


def names_in(headers: RawHeaders, templates: Sequence[Template]) -> Names:
    """What the first matching template finds. With none, nothing is named: that needs admin."""
    path, _, query = _original_uri(headers).partition("?")
    segments = _segments(path)
    names = next(filter(None, (t.match(segments) for t in templates)), (None, None, None))
    if any(name and len(name) > MAX_NAME for name in names):
        raise _refused(f"a name in the path is over {MAX_NAME} characters long")
    if query:
        _require_agreement(query, names)
    return names


def _original_uri(headers: RawHeaders) -> str:
    """The proxy sets one of these headers and passes on the client's, so all must agree."""
    uris, given = set(), []
    for name, value in headers:
        name = name.replace(b"_", b"-")  # As CGI and WSGI read it.
        if name.startswith(b"x-idledger-"):
            raise _refused("the client sent an X-Idledger header")
        if name in _URI_HEADERS or name in _OVERRIDES:
            uris.add(value)
            given.append(name)
    if not any(name in _URI_HEADERS for name in given):
        raise _refused("the proxy sent neither X-Original-URI nor X-Forwarded-Uri")
    if len(uris) > 1 or len(given) > len(set(given)):
        raise _refused("the headers give more than one original URI")
    return uris.pop().decode("latin-1")


def _segments(path: str) -> list[str]:
    if not path or not _PATH.fullmatch(path):
        raise _refused("the path has a doubled slash, or a character that must be encoded")
    try:
        segments = [unquote(segment, errors="strict") for segment in path.split("/") if segment]
    except UnicodeDecodeError:
        raise _refused("the path is not UTF-8") from None
    if any(map(_UNSAFE.search, segments)):
        raise _refused("the path has a dot segment, an encoded separator or double encoding")
    return segments


def _require_agreement(query: str, names: Names) -> None:
    """An upstream may prefer `?workspace_id=` to its path, and may also split at `;`."""
    in_path: dict[str, str | None] = dict(zip(KINDS, names, strict=True))
    seen = set()
    for parameter, value in parse_qsl(query.replace(";", "&"), keep_blank_values=True):
        if naming := _NAMING.fullmatch(parameter):
            kind = naming[1].casefold()
            if kind in seen or in_path.get(kind) not in (None, value):
                raise _refused(f"the request names its {kind} more than once")
            seen.add(kind)


def _refused(cause: str) -> LedgerError:
    """A 403, since nginx turns any refusal but 401 and 403 into a 500."""
    return LedgerError("out_of_scope", cause)
