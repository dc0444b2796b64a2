"""The one error that callers see, and its codes."""

from typing import Any, Literal

Code = Literal[
    "invalid_key",
    "expired_key",
    "out_of_scope",
    "not_found",
    "name_taken",
    "name_retired",
    "uid_taken",
    "merged",
    "version_conflict",
    "deleted",
    "too_large",
    "invalid",
    "unavailable",
]


class LedgerError(Exception):
    """A refusal. `code` is stable; `details` holds facts such as `survivor` or `row`."""

    def __init__(self, code: Code, message: str, **details: Any) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.details = details

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"

    def in_row(self, row: int) -> "LedgerError":
        """The same refusal, as part of a batch."""
        details = self.details | {"row": row, "cause": self.message}
        return LedgerError(self.code, f"row {row}: {self.message}", **details)


def needs_replay(symptom: str) -> LedgerError:
    return LedgerError("unavailable", f"{symptom}; run `idledger replay` to rebuild them")
