"""The ledger as it was at one position. This reads only the log."""

from bisect import bisect_right
from datetime import datetime
from typing import Any

from idledger.ledger import log
from idledger.ledger.database import Connection
from idledger.ledger.errors import LedgerError
from idledger.ledger.events import AnyEvent, Merged, Released, Unmerged, decode
from idledger.ledger.names import WORKSPACES, Address, Kind, quoted, scope_of
from idledger.projections.entities import MOST_ALIASES, Entity
from idledger.projections.periods import Periods

# A `peer.absorbed` comes straight after its `peer.merged`, whose row has the merged peer's uid.
_KIN = """
    WITH RECURSIVE kin (uid) AS (
        SELECT uid FROM idledger_events WHERE uid = $1 AND version = 1
        UNION SELECT (SELECT uid FROM idledger_events WHERE position = e.position - 1)
        FROM kin CROSS JOIN idledger_events e
        WHERE e.uid = kin.uid AND e.type = 'peer.absorbed' AND e.position + 0 <= $2
    )
"""
_EVENTS = f"""{_KIN}
    SELECT e.data FROM kin CROSS JOIN idledger_events e
    WHERE e.uid = kin.uid AND e.position + 0 <= $2
"""
_NEXT_CLAIMS = f"""{_KIN}
    SELECT n.data FROM kin CROSS JOIN idledger_events e CROSS JOIN idledger_events n
    WHERE e.uid = kin.uid AND n.scope = e.scope AND n.name = e.name AND n.tenure = e.tenure + 1
      AND n.position + 0 <= $2
"""


class Past:
    def __init__(self, connection: Connection, when: datetime | int | None = None) -> None:
        """As of this time or position, with the events at it. By default, as of now."""
        self._connection = connection
        self._folded: dict[tuple[str, ...], Periods] = {}
        self.position = head = log.head(connection).position
        if isinstance(when, datetime):
            # Times never go back along the log.
            self.position = bisect_right(range(1, head + 1), when, key=lambda p: self.event(p).at)
        elif when is not None:
            if when > head:
                raise LedgerError(
                    "invalid", f"the log has no position {when}; write a date as 2026-01-05"
                )
            self.position = when

    def event(self, position: int) -> AnyEvent:
        found = self._select("position = $1", position)
        if not found:
            raise log.Damaged(position, "the event there is missing")
        return found[0]

    def turns(self, scope: str, name: str) -> list[AnyEvent]:
        """The claims and releases of a name, oldest first."""
        where = "scope = $1 AND name = $2 AND position + 0 <= $3 ORDER BY position + 0"
        return self._select(where, scope, name, self.position)

    def holder(self, scope: str, reference: str) -> str | None:
        """The uid of whoever had this name or uid.

        A uid means its own entity even where it was once the name of another, so that a caller
        who is pinned to a workspace's uid never sees a different workspace.
        """
        for born in self._select("uid = $1 AND version = 1", reference):
            if born.scope == scope:
                return born.uid if born.position <= self.position else None
        turns = self.turns(scope, reference)
        return turns[-1].uid if turns and not isinstance(turns[-1], Released) else None

    def latest(self, uid: str, *types: str) -> AnyEvent | None:
        """The entity's last event of one of these types."""
        listed = ", ".join(f"'{type_}'" for type_ in types)
        where = f"uid = $1 AND position + 0 <= $2 AND type IN ({listed}) ORDER BY version DESC"
        return next(iter(self._select(f"{where} LIMIT 1", uid, self.position)), None)

    def merges(self, uid: str) -> list[Merged]:
        """The links from a peer to its survivor."""
        links: list[Merged] = []
        while isinstance(link := self.latest(uid, "peer.merged", "peer.unmerged"), Merged):
            links.append(link)
            uid = link.into_uid
        return links

    def survivor(self, uid: str) -> str:
        links = self.merges(uid)
        return links[-1].into_uid if links else uid

    def periods(self, *uids: str) -> Periods:
        """The names and merges of these entities, and of all that were ever merged into them."""
        if uids not in self._folded:
            self._folded[uids] = self._fold(uids)
        return self._folded[uids]

    def _fold(self, uids: tuple[str, ...]) -> Periods:
        found: dict[int, AnyEvent] = {}
        for uid in uids:
            own = self._decode(_EVENTS, uid, self.position)
            if any(type(event) is Unmerged for event in own):
                # A former survivor may have taken a name, which none of these events shows.
                own += self._decode(_NEXT_CLAIMS, uid, self.position)
            found.update((event.position, event) for event in own)
        return Periods(found[position] for position in sorted(found))

    def entity(self, kind: Kind, workspace_uid: str, uid: str, periods: Periods) -> Entity:
        types = ("workspace.created", "workspace.renamed", "workspace.deleted")
        workspace: Any = self.latest(workspace_uid, *types)
        family = set(periods.family(uid))
        aliases = [p.name for p in periods.held.values() if p.role == "alias" and p.uid in family]
        return Entity(
            id=periods.called[uid],
            uid=uid,
            kind=kind,
            workspace_id=workspace.name,
            workspace_uid=workspace_uid,
            aliases=aliases[::-1][:MOST_ALIASES],
            version=periods.versions[uid],
            created_at=periods.created[uid].created_at,
            deleted=uid in periods.deleted or workspace.type == "workspace.deleted",
        )

    def resolve(self, address: Address, workspace_now: str | None = None) -> Entity:
        """The entity that the address led to.

        A peer or session may be asked for under a name that its workspace only took later.
        """
        workspace_uid = self.holder(WORKSPACES, address.workspace) or workspace_now or ""
        uid = self.holder(scope_of(address.kind, workspace_uid), address.reference)
        what = f"{address.kind} {quoted(address.reference)}"
        if uid is None:
            raise LedgerError(
                "not_found",
                f"there was no {what} at that point; "
                "to see what an entity was called then, ask by its uid",
            )
        uid = self.survivor(uid)
        entity = self.entity(address.kind, workspace_uid, uid, self.periods(uid))
        if entity.deleted:
            raise LedgerError("deleted", f"{what} had been deleted by that point")
        return entity

    def _select(self, where: str, *values: object) -> list[AnyEvent]:
        return self._decode(f"SELECT data FROM idledger_events WHERE {where}", *values)

    def _decode(self, query: str, *values: object) -> list[AnyEvent]:
        return [decode(data) for (data,) in self._connection.query(query, *values)]
