"""Turns what a host has done by itself into commands."""

from idledger.ledger.commands import Command
from idledger.ledger.database import Connection, Database
from idledger.ledger.errors import LedgerError
from idledger.ledger.names import Address, quoted
from idledger.ledger.writer import CHUNK, Call, Store, Writer
from idledger.projections.host import inbox, journal, store
from idledger.projections.host.inbox import News

ACTOR = "host"


def hear(database: Database, writer: Writer, *, briefly: bool = False) -> None:
    """Record all that is in the inbox now. `briefly` stops after one page, or the last delete."""
    with database.connect() as connection:
        until = inbox.newest(connection)
        if until and briefly:
            until = inbox.newest(connection, deletes_only=True) or 1
    # Each page is a transaction of its own, so that a backlog does not keep other writers out.
    while until and 0 < writer.transact(record_page, 0, lock=True) < until:
        pass


def record_page(connection: Connection, record: Store) -> int:
    """Record the oldest news, under the log's lock. Gives the last id, or 0 if that was all."""
    taken = inbox.take(connection, CHUNK)
    heard, calls, refusals = [], [], []
    for news in taken:
        try:
            calls.append(Call(_commands(news), ACTOR, batch=True))
            heard.append(news)
        except LedgerError as refusal:
            refusals.append((news, refusal))
    if calls:
        # With company, a refused call does not end the transaction.
        results = record([*calls, Call([], ACTOR, batch=True)], hosted=True)
        refusals += [
            (n, r) for n, r in zip(heard, results, strict=False) if isinstance(r, LedgerError)
        ]
    for news, error in refusals:
        if news.op == "create" or error.code not in ("not_found", "deleted"):
            cause = error.details.get("cause", error.message)
            store.report(connection, f"{news.kind} {quoted(news.name)} ({news.uid})", cause)
    if deletes := {news.workspace_uid for news in taken if news.op == "delete"}:
        journal.sweep(connection, deletes)
        if len(taken) == CHUNK:
            inbox.drop_moot(connection)
    return taken[-1].id if len(taken) == CHUNK else 0


def _commands(news: News) -> list[Command]:
    _, op, kind, uid, workspace, name, at = news
    if op == "create":
        address = Address(name if kind == "workspace" else workspace, kind, name)
        return [Command("create", address, uid=uid, happened_at=at)]
    # Hosts re-create names, so the live one is released. Earlier ones stay retired.
    address = Address(workspace, kind, uid)
    return [
        Command("delete", address, happened_at=at),
        Command("release", address, name, happened_at=at),
    ]
