"""Rebuilds the projections from the log, beside the tables in service, and then swaps them in."""

import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass

from idledger.ledger import log
from idledger.ledger.database import Connection, Database
from idledger.ledger.errors import LedgerError
from idledger.projections.projector import Effects, Projector
from idledger.projections.tables import LIVE, Tables

Progress = Callable[[int, int], None]
"""Told how many events are done, and of how many."""

_SPARE = re.compile(rf"({'|'.join(table.name for table in LIVE.all)})_(new|old)_[0-9a-f]{{8}}")


@dataclass(frozen=True)
class Replayed:
    events: int
    head: str


def replay(database: Database, progress: Progress | None = None) -> Replayed:
    shadow = Tables(f"_new_{secrets.token_hex(4)}")
    projector, chain = Projector(shadow), log.Chain()
    with database.transaction() as connection:
        shadow.create(connection)
        total = log.head(connection).position
    try:
        for events in chain.pages(database):
            effects = Effects(events)
            with database.transaction(lock=False) as connection:
                projector.write(connection, effects)
            if progress:
                progress(chain.position, max(total, chain.position))
        with database.transaction() as connection:
            while rows := log.rows_after(connection, chain.position):
                projector.apply(connection, chain.follow_rows(rows))
            _swap(connection, shadow)
    except LedgerError:
        _drop(database, {table.name for table in shadow.all})
        raise
    with database.connect() as connection:
        spare = set(filter(_SPARE.fullmatch, connection.table_names()))
    _drop(database, spare)
    return Replayed(chain.position, chain.hash)


def _swap(connection: Connection, shadow: Tables) -> None:
    present = [table.name for table in LIVE.all if table.name in connection.table_names()]
    connection.dialect.lock_tables(connection.driver, present)
    for name in present:
        connection.query(f"ALTER TABLE {name} RENAME TO {name}_old_{shadow.generation}")
    for new, live in zip(shadow.all, LIVE.all, strict=True):
        connection.query(f"ALTER TABLE {new.name} RENAME TO {live.name}")
    connection.query("DELETE FROM idledger_snapshots")


def _drop(database: Database, names: set[str]) -> None:
    for name in names:
        with database.transaction(lock=False) as connection:
            connection.query(f"DROP TABLE IF EXISTS {name}")
