"""The triggers on a host's entity tables, which tell the ledger what the host does by itself."""

import hashlib
from importlib.resources import files

from idledger.ledger.database import Connection
from idledger.ledger.names import UID_PATTERN, Kind
from idledger.projections.host import locks
from idledger.projections.host.catalog import OURS, Table
from idledger.projections.host.layout import Layout
from idledger.projections.host.sql import CARRYING, listed, literal, quote

INBOX = "idledger_host_inbox (op, kind, uid, workspace_uid, name, happened_at)"
_THE_HOSTS_OWN = f"coalesce(current_setting('{CARRYING}', true), '') = ''"


def object_name(purpose: str, *parts: str) -> str:
    """A name for something of ours, which PostgreSQL will not cut short or confuse."""
    digest = hashlib.sha256(repr(parts).encode()).hexdigest()[:8]
    return f"{OURS}{purpose}_{'_'.join(parts)}".encode()[:54].decode(errors="ignore") + f"_{digest}"


def search_path(connection: Connection) -> str:
    """Our functions run as their owner and on this path, whatever the host's role and path."""
    return f"pg_catalog, {quote(connection.query('SELECT current_schema()')[0][0])}, pg_temp"


def shared_functions(path: str, salt: str) -> str:
    return (
        (files(__package__) / "functions.sql")
        .read_text(encoding="utf-8")
        .format(
            search_path=path,
            salt=literal(salt),
            uid_pattern=literal(f"^({UID_PATTERN})$"),
            name_lock=locks.NAME_LOCK,
            name_buckets=locks.NAME_BUCKETS - 1,
        )
    )


def function(name: str, path: str, body: str) -> list[str]:
    return [
        f"CREATE OR REPLACE FUNCTION {quote(name)}() RETURNS trigger LANGUAGE plpgsql "
        f"SECURITY DEFINER SET search_path = {path} AS $idledger$\n{body}\n$idledger$",
        f"REVOKE ALL ON FUNCTION {quote(name)} FROM PUBLIC",
    ]


def uid_of(layout: Layout, kind: Kind, row: str) -> str:
    """SQL for the uid of a row of an entity table."""
    return f"idledger_uid('{kind}', {row}.{quote(layout.map.entities[kind].id)}::text)"


def uid_named(layout: Layout, kind: Kind, name: str, workspace: str | None = None) -> str:
    """A query for the uid of the host's row with that name. Both names are given as SQL."""
    entity = layout.map.entities[kind]
    within = (
        f" AND e.{quote(entity.workspace)} = {workspace}" if entity.workspace and workspace else ""
    )
    return (
        f"SELECT {uid_of(layout, kind, 'e')} FROM {layout.entity_table(kind).sql} e "
        f"WHERE e.{quote(entity.name)} = {name}{within}"
    )


def workspace_uid_of(layout: Layout, kind: Kind, row: str) -> str:
    column = layout.map.entities[kind].workspace
    if column is None:
        return uid_of(layout, kind, row)
    return f"({uid_named(layout, 'workspace', f'{row}.{quote(column)}')})"


def created_at_of(layout: Layout, kind: Kind, row: str) -> str:
    moment = time_of(layout.entity_table(kind), layout.map.entities[kind].created_at, row)
    return f"coalesce({moment}, clock_timestamp())"


def time_of(table: Table, column: str, row: str) -> str:
    """SQL for the time in that column, if there is one. A time without a zone is in UTC."""
    type_ = table.columns[column].type if column in table.columns else ""
    if not type_.startswith("timestamp"):
        return "NULL::timestamptz"
    value = f"{row}.{quote(column)}"
    zone = " AT TIME ZONE 'UTC'" if "without" in type_ else ""
    return f"CASE WHEN isfinite({value}) THEN {value}{zone} END"


def watch(layout: Layout, kind: Kind, path: str) -> list[str]:
    """The statements that put triggers on one entity table."""
    entity, table = layout.map.entities[kind], layout.entity_table(kind)
    name, id_ = quote(entity.name), quote(entity.id)
    fixed = [column for column in (entity.id, entity.name, entity.workspace) if column]

    def deleted(row: str, source: str = "") -> str:
        # Without its workspace, the workspace's own delete takes it along.
        workspace = workspace_uid_of(layout, kind, row)
        return (
            f"INSERT INTO {INBOX} SELECT 'delete', '{kind}', {uid_of(layout, kind, row)}, "
            f"{workspace}, {row}.{name}, clock_timestamp() {source} "
            f"WHERE {workspace} IS NOT NULL AND {row}.{name} IS NOT NULL"
        )

    workspace = "NULL"
    if entity.workspace:
        named = f"NEW.{quote(entity.workspace)}::text"
        workspace = f"coalesce({workspace_uid_of(layout, kind, 'NEW')}, {named}, '')"
    body = f"""BEGIN
    IF TG_OP = 'INSERT' THEN
        IF idledger_admit('{kind}', NEW.{id_}::text, {workspace} COLLATE "default",
                          coalesce(NEW.{name}::text, '') COLLATE "default",
                          {created_at_of(layout, kind, "NEW")}) THEN
            {refill(layout, kind, f"NEW.{id_}")};
        END IF;
    ELSIF TG_OP = 'DELETE' THEN
        {deleted("OLD")};
    ELSIF TG_OP = 'TRUNCATE' THEN
        {deleted("t", f"FROM {table.sql} t")};
    ELSE
        RAISE restrict_violation USING MESSAGE = 'a {kind} keeps its id and its workspace, '
            || 'and only idledger may change its name';
    END IF;
    RETURN NULL;
END"""
    call = f"EXECUTE FUNCTION {OURS}watch_{kind}()"
    create = f"CREATE OR REPLACE TRIGGER {OURS}"
    return [
        *function(f"{OURS}watch_{kind}", path, body),
        f"{create}watch AFTER INSERT OR DELETE ON {table.sql} "
        f"FOR EACH ROW WHEN ({_THE_HOSTS_OWN}) {call}",
        f"{create}watch_names AFTER UPDATE ON {table.sql} FOR EACH ROW WHEN ({_THE_HOSTS_OWN} AND "
        f"({listed(fixed, 'OLD')}) IS DISTINCT FROM ({listed(fixed, 'NEW')})) {call}",
        f"{create}watch_truncate BEFORE TRUNCATE ON {table.sql} FOR EACH STATEMENT {call}",
    ]


def refill(layout: Layout, kind: Kind, id_: str) -> str:
    """SQL that has a row's uid column, if it has one, filled again."""
    entity = layout.map.entities[kind]
    return (
        f"UPDATE {layout.entity_table(kind).sql} t "
        f"SET {quote(entity.name)} = t.{quote(entity.name)} WHERE t.{quote(entity.id)} = {id_}"
    )


def installed(connection: Connection) -> dict[str, bool]:
    """Our functions for the host's tables, and whether each has triggers and all are enabled."""
    return dict(
        connection.query(
            """
            SELECT proname::text, bool_and(tgenabled IN ('O', 'A')) IS TRUE
            FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
            LEFT JOIN pg_trigger ON tgfoid = p.oid
            WHERE nspname = current_schema() AND proname ~ '^idledger_(watch|fill)_'
            GROUP BY 1 ORDER BY 1
            """
        )
    )
