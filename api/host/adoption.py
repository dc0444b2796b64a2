"""Brings a host's entities into the ledger, and takes the ledger out of the host again."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from idledger.api.host import hearing
from idledger.api.host.writes import patiently
from idledger.ledger import log
from idledger.ledger.database import Connection, Database
from idledger.ledger.errors import LedgerError
from idledger.ledger.names import Kind
from idledger.ledger.writer import CHUNK, Writer
from idledger.projections.host import filling, inbox, sql, store, triggers
from idledger.projections.host.layout import Layout
from idledger.projections.host.map import HostMap

DDL_PATIENCE = 0.5
"""Seconds to wait for a table's lock. The host's own queries queue behind us meanwhile."""
MOST_SHOWN = 50
VACUUM_EVERY = 100_000


@dataclass(frozen=True)
class Adoption:
    rows: dict[Kind, int]
    """The host's entities."""
    events: int
    """Events that the log gained meanwhile."""
    problem_count: int
    problems: list[str]


def with_schema(connection: Connection, host_map: HostMap) -> HostMap:
    if connection.dialect.name != "postgresql":
        raise LedgerError(
            "invalid", "a host needs the ledger in its own PostgreSQL database, and this is SQLite"
        )
    schema = host_map.schema_name or connection.query("SELECT current_schema()")[0][0]
    return host_map.model_copy(update={"schema_name": schema})


def briefly_locking(database: Database, statements: list[str]) -> None:
    """Run DDL in one transaction, which gives way and tries again rather than hold up the host."""

    def attempt() -> None:
        with database.transaction(lock=False) as connection:
            sql.wait_for_locks(connection, DDL_PATIENCE)
            for statement in statements:
                connection.query(statement)

    patiently(attempt)


def adopt(
    database: Database, writer: Writer, host_map: HostMap, progress: Callable[[int], None] | None
) -> Adoption:
    layout, settings, start = _install(database, host_map)
    first, detached = int(settings[store.FIRST_ADOPTED]), settings.get(store.LAST_DETACHED)
    counts: dict[Kind, int] = {}

    def run(work: Callable[[Connection], tuple[int, str | None] | None]) -> tuple[int, str | None]:
        def attempt() -> tuple[int, str | None]:
            with database.transaction(lock=False) as connection:
                connection.allow(sql.LONGEST_STATEMENT)
                sql.wait_for_locks(connection, DDL_PATIENCE)
                return work(connection) or (0, None)

        result = patiently(attempt)
        hearing.hear(database, writer)
        return result

    for kind in layout.map.kinds:
        if detached:
            run(
                partial(
                    inbox.queue_missing, layout=layout, kind=kind, first=first, last=int(detached)
                )
            )
        if first:
            run(partial(inbox.link_namesakes, layout=layout, kind=kind, until=first))
        with database.connect() as connection:
            # What is still wrong is found again, and what only came too early is now in order.
            connection.query(
                "DELETE FROM idledger_host_problems WHERE subject LIKE $1", f"{kind} %"
            )
        counts[kind], count, last = 0, CHUNK, None
        while count == CHUNK:
            count, last = run(
                partial(inbox.queue_rows, layout=layout, kind=kind, after=last, limit=CHUNK)
            )
            counts[kind] += count
            if counts[kind] % VACUUM_EVERY == 0 or count < CHUNK:
                _vacuum_inbox(database)
            if progress:
                progress(sum(counts.values()))
    with database.transaction() as connection:
        connection.query("UPDATE idledger_host SET ready = true WHERE NOT ready")
        store.put(connection, store.LAST_DETACHED, None)
        events = log.head(connection).position - start
        return Adoption(counts, events, *store.problems(connection, MOST_SHOWN))


def _install(database: Database, host_map: HostMap) -> tuple[Layout, dict[str, str], int]:
    """Store the map and put the triggers in place, so that nothing is missed from here on."""
    with database.transaction() as connection:
        host_map, before = with_schema(connection, host_map), store.read(connection)
        if before and _tables(before.map) != _tables(host_map):
            raise LedgerError("invalid", "this ledger has adopted other tables: detach them first")
        start = log.head(connection).position
        store.put(connection, store.SALT, secrets.token_hex(16), once=True)
        store.put(connection, store.FIRST_ADOPTED, str(start), once=True)
        store.save_map(connection, host_map)
        settings = store.require(connection).settings
        layout = Layout(connection, host_map, settings)
        path, present = triggers.search_path(connection), triggers.installed(connection)
        connection.query(triggers.shared_functions(path, settings[store.SALT]))
    for kind in host_map.kinds:
        briefly_locking(database, triggers.watch(layout, kind, path))
    functions = {function for _, _, function in present}
    for relation in layout.tables:
        if (
            relation in layout.names
            or filling.function_name(relation) in functions
            or layout.references(relation)
        ):
            briefly_locking(database, filling.fill(layout, relation, path))
    return layout, settings, start


def _tables(host_map: HostMap) -> object:
    entities = host_map.entities.items()
    return host_map.schema_name, {kind: (entity.table, entity.id) for kind, entity in entities}


def _vacuum_inbox(database: Database) -> None:
    """Every verifier looks into the inbox, and would have to step over the dead rows."""
    with database.connect() as connection:
        connection.allow(sql.LONGEST_STATEMENT)
        connection.query("VACUUM (SKIP_LOCKED, TRUNCATE false) idledger_host_inbox")
