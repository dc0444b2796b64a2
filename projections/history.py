"""An entity's events, with those of the peers merged into it."""

from idledger.ledger.database import Connection
from idledger.ledger.events import AnyEvent, decode
from idledger.projections.pages import Page, position_in, require_limit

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
    rows = connection.query(_EVENTS, uid, position_in(cursor), most + 1)
    events = [decode(data) for (data,) in rows[:most]]
    return Page(events, str(events[-1].position) if len(rows) > most else None)
