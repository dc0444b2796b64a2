"""The verifier's answer."""

from dataclasses import dataclass

from idledger.api.keys.claims import KeyKind
from idledger.ledger.errors import Code, LedgerError


@dataclass(frozen=True, slots=True)
class Target:
    """Live names and uids. A name that nobody holds comes back as given, with no uid."""

    workspace_name: str | None = None
    workspace_uid: str | None = None
    peer_name: str | None = None
    peer_uid: str | None = None
    session_name: str | None = None
    session_uid: str | None = None


@dataclass(frozen=True, slots=True)
class Caller(Target):
    """Whose key it is. After a merge, that is the survivor's."""

    kind: KeyKind = "unscoped"
    key_version: int = 1
    via_alias: bool = False
    """Whether the key spells a name that is no longer the live one."""


@dataclass(frozen=True, slots=True)
class Decision:
    """True if allowed. A denial has a `code` and a `message`, and never a target."""

    allowed: bool
    code: Code | None = None
    message: str | None = None
    caller: Caller | None = None
    target: Target | None = None

    def __bool__(self) -> bool:
        return self.allowed

    @classmethod
    def refusing(cls, error: LedgerError) -> "Decision":
        return cls(False, error.code, error.message)

    def require(self) -> "Decision":
        """Raise a denial as a LedgerError."""
        if self.code is not None:
            raise LedgerError(self.code, self.message or "")
        return self
