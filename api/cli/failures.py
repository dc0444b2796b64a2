"""The one place where a failure becomes a message and an exit status."""

from typing import Any

import typer
from typer.core import TyperGroup

from idledger.api.cli import output
from idledger.api.cli.options import KEY, WANTS_JSON
from idledger.ledger.errors import LedgerError

REFUSED = 1

# Typer exports no name for it, and its home differs between the versions that we support.
_UsageError: Any = typer.BadParameter.__base__


class Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except _UsageError as error:
            error.message = "\n".join(map(output.plain, _without_keys(error.message).split("\n")))
            raise
        except BrokenPipeError:
            raise  # Typer ends quietly, as `idledger list | head` needs.
        except OSError as error:
            cause = ": ".join(str(part) for part in (error.filename, error.strerror) if part)
            _report(LedgerError("unavailable", cause or str(error)), ctx)
        except LedgerError as error:
            _report(error, ctx)
        raise typer.Exit(REFUSED)


def _report(error: LedgerError, ctx: typer.Context) -> None:
    output.note(f"Error: {_without_keys(str(error))}", color="red")
    if ctx.meta.get(WANTS_JSON):
        members = {"code": error.code, "message": error.message} | error.details
        typer.echo(_without_keys(output.json_text(members)))


def _without_keys(text: str) -> str:
    """A key given in the wrong place would be quoted back, and end up in a log."""
    return KEY.sub("<key>", text)
