"""The peer of writes and replay: eventsourcing as it comes, with its own recorders.

It keeps no name unique and hashes nothing, and its projection is one table.
"""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event
from eventsourcing.persistence import Tracking
from eventsourcing.postgres import PostgresTrackingRecorder
from eventsourcing.sqlite import SQLiteTrackingRecorder
from sqlalchemy import make_url


class Peer(Aggregate):
    @event("Created")
    def __init__(self, workspace: str, name: str) -> None:
        self.workspace = workspace
        self.name = name

    @event("Renamed")
    def rename(self, name: str) -> None:
        self.name = name


class Stock:
    def __init__(self, url: str, writers: int = 1) -> None:
        parts = make_url(url)
        postgres = parts.get_backend_name() == "postgresql"
        if postgres:
            env = {
                "PERSISTENCE_MODULE": "eventsourcing.postgres",
                "POSTGRES_DBNAME": parts.database,
                "POSTGRES_HOST": parts.host,
                "POSTGRES_PORT": str(parts.port or 5432),
                "POSTGRES_USER": parts.username,
                "POSTGRES_PASSWORD": parts.password or "none",
                "POSTGRES_POOL_SIZE": str(writers + 1),
                # Quicker, but takes no lock: with several writers its follower skips events.
                "POSTGRES_ENABLE_DB_FUNCTIONS": "y" if writers == 1 else "n",
            }
        else:
            env = {
                "PERSISTENCE_MODULE": "eventsourcing.sqlite",
                "SQLITE_DBNAME": parts.database,
                "SQLITE_LOCK_TIMEOUT": "60",
            }
        self.app = Application[UUID](env)
        self._store = self.app.factory.datastore
        if postgres:
            self._store.pool.open(wait=True)  # So that no connecting is timed.
        else:
            self._store.pool.max_overflow, self._store.pool.pool_timeout = 40, 60
        recorder = PostgresTrackingRecorder if postgres else SQLiteTrackingRecorder
        self._tracking = recorder(self._store)
        self._tracking.create_table()
        mark = "%s" if postgres else "?"
        self._insert = f"INSERT INTO stock_names VALUES ({mark}, {mark})"
        self._follower = "names"
        self.projected = 0
        self._run("CREATE TABLE stock_names (name text PRIMARY KEY, uid text NOT NULL)")

    def __enter__(self) -> "Stock":
        return self

    def __exit__(self, *_: object) -> None:
        self.app.close()

    def create(self, workspace: str, name: str, then: Callable[[Any, int], None]) -> UUID:
        peer = Peer(workspace, name)
        (saved,) = self.app.save(peer)
        then(saved.domain_event, saved.notification.id)
        return peer.id

    def rename(self, uid: UUID, name: str, then: Callable[[Any, int], None]) -> str:
        peer = self.app.repository.get(uid)
        peer.rename(name)
        (saved,) = self.app.save(peer)
        then(saved.domain_event, saved.notification.id)
        return peer.name

    def project(self, happened: Any, position: int) -> None:
        """One transaction for each event, with its tracking record, as the library prescribes."""
        with self._store.transaction(commit=True) as cursor:
            self._tracking._insert_tracking(cursor, Tracking(self._follower, position))
            cursor.execute(self._insert, (happened.name, str(happened.originator_id)))
        self.projected = position

    def follow(self) -> int:
        """Project the next page of the log, and say how long it was."""
        page = self.app.recorder.select_notifications(self.projected + 1, 500)
        for notification in page:
            self.project(self.app.mapper.to_domain_event(notification), notification.id)
        return len(page)

    def forget(self) -> None:
        self._run("DELETE FROM stock_names")
        self._follower, self.projected = f"{self._follower}+", 0

    def names(self) -> int:
        with self._store.transaction(commit=False) as cursor:
            cursor.execute("SELECT count(*) AS names FROM stock_names")
            return cursor.fetchone()["names"]

    def _run(self, sql: str) -> None:
        with self._store.transaction(commit=True) as cursor:
            cursor.execute(sql)
