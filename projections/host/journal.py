"""What each merge changed in the host, kept so that an unmerge can take it back.

The journal spells each name as the id of its row, so later renames do not outdate it.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from idledger.ledger.database import Connection
from idledger.ledger.names import Kind
from idledger.projections.host import embedded, entities
from idledger.projections.host.embedded import Spelling
from idledger.projections.host.layout import Layout
from idledger.projections.host.rows import Values
from idledger.projections.host.sql import loads

MARK = "\x1f"
"""A name is journalled as MARK, id, MARK, name. No adopted name has this character."""


class Outdated(Exception):
    """A row that the journal builds on is gone."""


class Merge(NamedTuple):
    id: int
    peer_uid: str
    peer_id: str
    into_id: str
    mentions: list[str]
    """The ids of the peers that its entries name."""


class Entry(NamedTuple):
    """One changed row, or one that was folded into the row with this key and removed."""

    relation: str
    key: Values
    before: Values
    after: Values | None


def begin(connection: Connection, workspace_uid: str, peer_uid: str, ids: list[str]) -> int:
    for stale in find(connection, "peer_uid = $1", peer_uid):  # It was unmerged while detached.
        forget(connection, stale.id)
    query = (
        "INSERT INTO idledger_host_merges (workspace_uid, peer_uid, peer_id, into_id, mentions) "
        "VALUES ($1, $2, $3, $4, $5) RETURNING id"
    )
    return int(connection.query(query, workspace_uid, peer_uid, *ids, ids)[0][0])


def find(connection: Connection, where: str, *values: object) -> list[Merge]:
    query = f"SELECT {', '.join(Merge._fields)} FROM idledger_host_merges WHERE {where} ORDER BY id"
    return list(map(Merge._make, connection.query(query, *values)))


def forget(connection: Connection, merge: int) -> None:
    connection.query("DELETE FROM idledger_host_journal WHERE merge = $1", merge)
    connection.query("DELETE FROM idledger_host_merges WHERE id = $1", merge)


def sweep(connection: Connection, workspace_uids: Collection[str]) -> None:
    """Forget merges whose survivor or workspace is deleted: no copy of a row outlives it."""
    connection.query(
        """
        WITH over AS (
            DELETE FROM idledger_host_merges m WHERE workspace_uid = ANY($1) AND EXISTS (
                SELECT FROM idledger_live_names n WHERE n.deleted_at IS NOT NULL AND n.uid IN (
                    m.workspace_uid,
                    (SELECT survivor FROM idledger_live_names WHERE uid = m.peer_uid)))
            RETURNING id
        )
        DELETE FROM idledger_host_journal WHERE merge IN (SELECT id FROM over)
        """,
        list(workspace_uids),
    )


def entangled(connection: Connection, workspace_uid: str, peer_uid: str) -> list[Merge]:
    """The peer's merge, and the later ones that build on it. Empty if it has no journal."""
    found = find(connection, "peer_uid = $1", peer_uid)
    if found:
        merged, mentioned = {found[0].peer_id, found[0].into_id}, set(found[0].mentions)
        for later in find(connection, "workspace_uid = $1 AND id > $2", workspace_uid, found[0].id):
            if mentioned & {later.peer_id, later.into_id} or merged & set(later.mentions):
                found.append(later)
                merged |= {later.peer_id, later.into_id}
                mentioned |= set(later.mentions)
    return found


def counts(connection: Connection, merge: int) -> dict[str, int]:
    """How many rows of each table the merge moved or changed."""
    query = (
        "SELECT relation, count(DISTINCT key) FROM idledger_host_journal WHERE merge = $1 "
        "GROUP BY 1 ORDER BY 1"
    )
    return dict(connection.query(query, merge))


def steps(connection: Connection, merge: int) -> dict[int, list[str]]:
    """The merge's steps, last first, with the tables in which each repointed rows in bulk."""
    found: dict[int, list[str]] = {}
    for step, relation, bulk in connection.query(
        "SELECT DISTINCT step, relation, jsonb_typeof(change) = 'array' "
        "FROM idledger_host_journal WHERE merge = $1 ORDER BY 1 DESC",
        merge,
    ):
        found.setdefault(step, []).extend([relation] if bulk else [])
    return found


class Speller:
    """Turns one workspace's names into the journal's spelling, and back."""

    def __init__(self, connection: Connection, layout: Layout, workspace: str) -> None:
        self._connection = connection
        self._layout = layout
        self._workspace = workspace

    def encode(self, entries: list[Entry]) -> tuple[list[Entry], list[str]]:
        """Also gives the ids of the peers that they name."""
        ids = self._look_up(entries, lambda name: name, by_id=False)

        def spelling(kind: Kind, name: str) -> str:
            return f"{MARK}{ids[kind][name]}{MARK}{name}" if name in ids[kind] else name

        return [self._respell(entry, spelling) for entry in entries], list(ids["peer"].values())

    def read(self, merge: Merge, step: int, peer_name: str) -> list[Entry]:
        """A step's entries in today's names, without those whose entities have been deleted."""
        entries = [
            Entry(relation, loads(key), **loads(change))
            for relation, key, change in self._connection.query(
                "SELECT relation, key::text, change::text FROM idledger_host_journal "
                "WHERE merge = $1 AND step = $2 AND jsonb_typeof(change) = 'object'",
                merge.id,
                step,
            )
            if relation in self._layout.tables
        ]
        names = self._look_up(entries, _id_in, by_id=True)
        names["peer"][merge.peer_id] = peer_name

        def spelling(kind: Kind, text: str) -> str:
            return names[kind].get(_id_in(text) or "", text.rpartition(MARK)[2])

        def stands(entry: Entry) -> bool:
            row = entry.key | entry.before
            return all(
                (id_ := _id_in(row.get(column.name) or "")) is None or id_ in names[column.kind]
                for column in self._layout.names.get(entry.relation, {}).values()
            )

        return [self._respell(entry, spelling) for entry in entries if stands(entry)]

    def _look_up(
        self, entries: Iterable[Entry], term: Callable[[str], str | None], *, by_id: bool
    ) -> dict[Kind, dict[str, str]]:
        seen: dict[Kind, set[str]] = defaultdict(set)

        def note(kind: Kind, text: str) -> str:
            if found := term(text):
                seen[kind].add(found)
            return text

        for entry in entries:
            self._respell(entry, note)
        return defaultdict(
            dict,
            {
                kind: entities.look_up(
                    self._connection, self._layout, kind, self._workspace, seen[kind], by_id=by_id
                )
                for kind in self._layout.map.kinds
            },
        )

    def _respell(self, entry: Entry, spelling: Spelling) -> Entry:
        def respell(values: Values) -> Values:
            values = values | {
                column.name: spelling(column.kind, values[column.name])
                for column in self._layout.names.get(entry.relation, {}).values()
                if values.get(column.name) is not None
            }
            for reference in self._layout.references(entry.relation):
                values = embedded.respell(reference, values, spelling)
            return values

        after = entry.after and respell(entry.after)
        return Entry(entry.relation, respell(entry.key), respell(entry.before), after)


def _id_in(text: str) -> str | None:
    return text.split(MARK)[1] if text.startswith(MARK) else None
