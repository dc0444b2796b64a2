"""Backfills the uids of a host's old rows."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

from idledger.api.facade import Parts
from idledger.api.host import hearing
from idledger.api.host.batches import Batches, Pace
from idledger.projections.host import backfill, store
from idledger.projections.host.layout import Layout

MOST_NAMES = 1000
"""Distinct unresolved names that are kept for the report. All are counted."""


@dataclass(frozen=True)
class Unresolved:
    place: str
    workspace: str | None
    name: str
    rows: int


@dataclass(frozen=True)
class Reconciled:
    """What this instance did, or in a dry run would do."""

    filled: dict[str, int]
    """Rows, by table."""
    batches: int
    unresolved_count: int
    unresolved: list[Unresolved]


def reconcile(parts: Parts, pace: Pace) -> Reconciled:
    hearing.hear(parts.database, parts.writer)
    with parts.database.connect() as connection:
        adopted = store.require(connection, ready=True)
        jobs = backfill.jobs(Layout(connection, adopted.map, adopted.settings))
    batches = Batches(parts.database, parts.clock, pace, [job for job, _ in jobs])
    filled: Counter[str] = Counter()
    names: Counter[tuple[str, str | None, str]] = Counter()
    unresolved = 0
    for job, gaps in jobs:
        for done in batches.drain(job, partial(backfill.fill, job, gaps, dry_run=pace.dry_run)):
            filled[job.table.relation] += done.rows
            for place, workspace, name, rows in done.unresolved:
                unresolved += rows
                if len(names) < MOST_NAMES or (place, workspace, name) in names:
                    names[place, workspace, name] += rows
    listed = [Unresolved(*name, rows) for name, rows in names.most_common()]
    return Reconciled(dict(+filled), batches.count, unresolved, listed)
