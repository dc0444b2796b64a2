"""Tangled histories, and ways to damage them."""

import random
from contextlib import suppress

from idledger.api import LedgerError
from tests.support import sql

NAMES = ["ann", "bo", "cy", "di", "ed", "flo"]
TABLES = ("idledger_live_names", "idledger_aliases", "idledger_name_history")


def tangle(ids, time, seed, steps=120):
    """Random commands on a few names in the workspace `w`. Yields after each that succeeds."""
    pick = random.Random(seed).choice
    ids.create("w")
    for _ in range(steps):
        a, b = pick(NAMES), pick(NAMES)
        verb, options = pick(
            [("create", {}), ("rename", {"to": b}), ("merge", {"into": b}), ("unmerge", {})] * 3
            + [("release", {"name": b})] * 4
            + [("add_alias", {"name": b}), ("unmerge", {"to": b}), ("delete", {"release": True})]
        )
        time.sleep(5)
        with suppress(LedgerError):
            getattr(ids, verb)("w", peer=a, **options)
            yield


def projections(ids):
    return [set(sql(ids, f"SELECT * FROM {table}")) for table in TABLES]


def table_names(ids):
    with ids.parts.database.connect() as connection:
        return connection.table_names()


def unguard(ids):
    """What only the database's owner can do."""
    if ids.parts.database.dialect.name == "sqlite":
        for (name,) in sql(ids, "SELECT name FROM sqlite_master WHERE type = 'trigger'"):
            sql(ids, f"DROP TRIGGER {name}")
    else:
        sql(ids, "ALTER TABLE idledger_events DISABLE TRIGGER USER")
