"""The locks that a command takes before the log's, and in this order."""

from collections.abc import Collection

from idledger.ledger.database import Connection

WORKSPACE_LOCK = 1768189029
NAME_LOCK = 1768189030
"""Classes of PostgreSQL's advisory locks."""
NAME_BUCKETS = 64
"""Names share locks, so that a host's bulk insert cannot fill PostgreSQL's lock table."""
MOST_WORKSPACES = 100
"""For the same reason, a batch over more workspaces than this locks them all at once."""


def lock_workspaces(connection: Connection, uids: Collection[str], *, shared: bool) -> None:
    """Wait for, and then keep out, other commands in these workspaces."""
    if len(uids) > MOST_WORKSPACES:
        lock_all(connection)
        return
    connection.query(
        f"SELECT pg_advisory_xact_lock_shared({WORKSPACE_LOCK}, hashtext(current_schema()))"
    )
    lock = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
    connection.query(
        f"SELECT {lock}({WORKSPACE_LOCK}, hashtext(uid)) FROM unnest($1::text[]) uid",
        sorted(uids),
    )


def lock_all(connection: Connection) -> None:
    connection.query(f"SELECT pg_advisory_xact_lock({WORKSPACE_LOCK}, hashtext(current_schema()))")


def lock_names(connection: Connection, names: list[str]) -> None:
    """Wait for the host's inserts of these names, and make later ones wait for us."""
    connection.query(
        f"SELECT pg_advisory_xact_lock({NAME_LOCK}, bucket) FROM (SELECT DISTINCT "
        f"hashtext(name) & {NAME_BUCKETS - 1} AS bucket FROM unnest($1::text[]) name ORDER BY 1) b",
        names,
    )
