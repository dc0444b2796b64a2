"""Lists of events: an entity's, a workspace's, or the whole log's."""

from idledger.ledger.database import Connection
from idledger.ledger.events import AnyEvent
from idledger.ledger.log import read
from idledger.projections.pages import Page, require_limit

POLL = 0.1
"""Seconds between looks at the log, for those who wait for its next event."""

_ENDLESS = 2**62

# `+ 0` keeps the planner from walking the whole log in order, in the hope of an early finish.
_FAMILY = """
    WITH RECURSIVE family (uid) AS (
        SELECT uid FROM idledger_live_names WHERE uid = $3
        UNION SELECT n.uid FROM family CROSS JOIN idledger_live_names n
        WHERE n.merged_into = family.uid
    )
    SELECT e.data FROM family CROSS JOIN idledger_events e
    WHERE e.uid = family.uid AND e.position + 0 {beyond} $1
    ORDER BY e.position + 0 {order} LIMIT $2
"""
_WORKSPACE = """
    SELECT data FROM idledger_events WHERE workspace_uid = $3 AND position {beyond} $1
    ORDER BY position {order} LIMIT $2
"""
_ALL = """
    SELECT data FROM idledger_events WHERE position {beyond} $1 ORDER BY position {order} LIMIT $2
"""


def events_of(
    connection: Connection, uid: str, after: int, limit: int | None, *, newest_first: bool
) -> Page[AnyEvent]:
    """With those of the peers merged into it. With no limit, all of them."""
    return _page(connection, _FAMILY, after, limit, newest_first, uid)


def feed(
    connection: Connection, within: str | None, after: int, limit: int, *, newest_first: bool
) -> Page[AnyEvent]:
    if within is None:
        return _page(connection, _ALL, after, limit, newest_first)
    return _page(connection, _WORKSPACE, after, limit, newest_first, within)


def touched(connection: Connection, after: int, until: int) -> set[str]:
    """The uids of the workspaces that have events in this stretch of the log."""
    query = (
        "SELECT DISTINCT workspace_uid FROM idledger_events WHERE position > $1 AND position <= $2"
    )
    return {uid for (uid,) in connection.query(query, after, until)}


def _page(
    connection: Connection, query: str, after: int, limit: int | None, backwards: bool, *of: str
) -> Page[AnyEvent]:
    """The events that follow a position, in either direction. 0 is before them all."""
    if limit is not None:
        require_limit(limit)
    most = limit or _ENDLESS
    query = query.format(beyond="<" if backwards else ">", order="DESC" if backwards else "ASC")
    rows = connection.query(query, after or (_ENDLESS if backwards else 0), most + 1, *of)
    events = [read(data) for (data,) in rows[:most]]
    return Page(events, str(events[-1].position) if len(rows) > most else None)
