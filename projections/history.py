"""Lists of events: an entity's, a workspace's, or the whole log's."""

from idledger.ledger.database import Connection
from idledger.ledger.events import AnyEvent, decode
from idledger.projections.pages import Page, position_in, require_limit

POLL = 0.1
"""Seconds between looks at the log, for those who wait for its next event."""

_EVENTS = """
    WITH RECURSIVE family (uid) AS (
        SELECT uid FROM idledger_live_names WHERE uid = $1
        UNION SELECT n.uid FROM family CROSS JOIN idledger_live_names n
        WHERE n.merged_into = family.uid
    )
    SELECT e.data FROM family CROSS JOIN idledger_events e
    WHERE e.uid = family.uid AND e.position + 0 > $2
    ORDER BY e.position + 0 LIMIT $3
"""


def events_of(
    connection: Connection, uid: str, limit: int | None, cursor: str | None
) -> Page[AnyEvent]:
    """Oldest first. With no limit, all of them."""
    if limit is not None:
        require_limit(limit)
    most = limit or 2**62
    return _page(connection.query(_EVENTS, uid, position_in(cursor), most + 1), most)


def feed(
    connection: Connection, within: str | None, after: int, limit: int, *, newest_first: bool
) -> Page[AnyEvent]:
    """The events that follow a position, in either direction. 0 is before them all."""
    require_limit(limit)
    beyond, order = ("<", "DESC") if newest_first else (">", "ASC")
    start = after or (2**62 if newest_first else 0)
    scope, values = ("", []) if within is None else ("AND workspace_uid = $3", [within])
    rows = connection.query(
        f"SELECT data FROM idledger_events WHERE position {beyond} $1 {scope} "
        f"ORDER BY position {order} LIMIT $2",
        start,
        limit + 1,
        *values,
    )
    return _page(rows, limit)


def touched(connection: Connection, after: int, until: int) -> set[str]:
    """The uids of the workspaces that have events in this stretch of the log."""
    query = (
        "SELECT DISTINCT workspace_uid FROM idledger_events WHERE position > $1 AND position <= $2"
    )
    return {uid for (uid,) in connection.query(query, after, until)}


def _page(rows: list[tuple[str]], most: int) -> Page[AnyEvent]:
    events = [decode(data) for (data,) in rows[:most]]
    return Page(events, str(events[-1].position) if len(rows) > most else None)
