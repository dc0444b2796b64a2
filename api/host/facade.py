"""What can be done with a ledger's host. `idledger host` is a thin skin on this."""

from collections.abc import Callable

from idledger.api.facade import Ledger
from idledger.api.host import adoption, hearing
from idledger.api.host.adoption import Adoption
from idledger.ledger.errors import LedgerError
from idledger.projections.host import locks, sql, store
from idledger.projections.host.map import HostMap

Progress = Callable[[int], None]


class Host:
    """Holds no state of its own: all that it sets is stored, and holds for every process."""

    def __init__(self, ids: Ledger) -> None:
        self._ids = ids
        self._database = ids.parts.database
        self._writer = ids.parts.writer

    def adopt(self, host_map: HostMap, *, progress: Progress | None = None) -> Adoption:
        """Bring the host's entities into the ledger. Run it again to resume, or for a new map."""
        return adoption.adopt(self._database, self._writer, host_map, progress)

    def map(self) -> HostMap | None:
        """The stored map. None if the ledger has no host."""
        with self._database.connect() as connection:
            adopted = store.read(connection)
        return adopted.map if adopted else None

    def ready(self) -> bool:
        """Whether adoption has finished."""
        with self._database.connect() as connection:
            adopted = store.read(connection)
        return adopted is not None and adopted.ready

    def hear(self) -> None:
        """Record now what the host has done by itself. Commands and checks do so on their own."""
        hearing.hear(self._database, self._writer)

    def refuse_changes(self, reason: str | None) -> None:
        """Refuse every rename, merge and unmerge with this reason. None allows them again."""
        with self._database.connect() as connection:
            store.put(connection, store.REFUSAL, reason)

    def await_quiet(self, workspace_uid: str, seconds: float) -> bool:
        """Wait until no command is changing this workspace. False if one still is."""
        try:
            with self._database.transaction(lock=False) as connection:
                connection.allow(2 * seconds + 1)
                sql.wait_for_locks(connection, max(seconds, 0.001))
                locks.lock_workspaces(connection, [workspace_uid], shared=True)
        except LedgerError as error:
            if sql.is_contention(error):
                return False
            raise
        return True

    def opt_in(self, workspace: str | None, *, on: bool = True) -> None:
        """Have the host mint version 2 keys in this workspace, or with None in all."""
        uid = "*" if workspace is None else self._ids.resolve(workspace).uid
        with self._database.transaction(lock=False) as connection:
            store.require(connection)
            if workspace is None:
                connection.query(
                    "DELETE FROM idledger_host_settings WHERE starts_with(name, $1)",
                    store.MINTS_UIDS,
                )
            store.put(connection, store.MINTS_UIDS + uid, "yes" if on else "no")

    def mints_uids(self, workspace_uid: str) -> bool:
        """Whether the workspace has been opted in to version 2 keys."""
        with self._database.connect() as connection:
            rows = connection.query(
                "SELECT value FROM idledger_host_settings WHERE name IN ($1, $2) "
                "ORDER BY name = $2",
                store.MINTS_UIDS + workspace_uid,
                store.MINTS_UIDS + "*",
            )
        return bool(rows) and rows[0][0] == "yes"
