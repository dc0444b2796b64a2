"""Sets a database up, and refuses one that this release cannot read."""

import threading
from collections.abc import Callable
from pathlib import Path

from idledger.ledger.database import Connection, Database
from idledger.ledger.errors import LedgerError
from idledger.ledger.names import quoted

VERSION_TABLE = "idledger_schema_version"
REVISIONS = ("0001",)
"""Every migration, in order. Listed here so that opening a ledger need not import Alembic."""


_ALEMBIC = threading.Lock()  # It keeps the migration in progress in module globals.


def prepare(database: Database, *, create: bool, then: Callable[[Connection], None]) -> None:
    """Check the schema. With `create`, bring it up to date, running `then` on a new ledger."""
    with database.connect() as connection:
        if _revision(connection) == REVISIONS[-1]:
            return
    if not create:
        raise LedgerError("unavailable", "this database is not set up: run `idledger init`")
    with database.transaction() as connection:
        new = _revision(connection) is None
        _upgrade(connection)
        if new:
            then(connection)


def _revision(connection: Connection) -> str | None:
    if VERSION_TABLE not in connection.table_names():
        return None
    rows = connection.query(f"SELECT version_num FROM {VERSION_TABLE}")
    revision: str | None = rows[0][0] if rows else None
    if revision not in REVISIONS:
        raise LedgerError(
            "unavailable",
            f"the database has schema {quoted(revision)}, from a newer release: upgrade idledger",
        )
    return revision


def _upgrade(connection: Connection) -> None:
    from alembic import command, config  # noqa: PLC0415 - slow to import, and seldom needed

    settings = config.Config(attributes={"connection": connection.core})
    folder = Path(__file__).resolve().with_name("migrations")
    settings.set_main_option("script_location", str(folder).replace("%", "%%"))
    with _ALEMBIC:
        command.upgrade(settings, "head")
