"""The log, its guards, and snapshots. Projection tables are not here: replay makes them."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
POSITION = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
REFUSAL = "'idledger_events is append-only'"


def upgrade() -> None:
    op.create_table(
        "idledger_events",
        sa.Column("position", POSITION, primary_key=True, autoincrement=False),
        sa.Column("type", sa.Text, nullable=False),
        sa.Column("uid", KEY, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("workspace_uid", KEY, nullable=False),
        sa.Column("scope", KEY),
        sa.Column("name", KEY),
        sa.Column("tenure", sa.Integer),
        sa.Column("data", sa.Text, nullable=False),
        sa.Column("hash", sa.Text, nullable=False),
    )
    op.create_index("idledger_events_by_uid", "idledger_events", ["uid", "version"], unique=True)
    # One claim and one release for each tenure: a name cannot have two owners.
    op.execute(
        "CREATE UNIQUE INDEX idledger_events_by_name ON idledger_events "
        "(scope, name, tenure, (type LIKE '%.released')) WHERE name IS NOT NULL"
    )
    op.create_table(
        "idledger_snapshots",
        sa.Column("uid", KEY, primary_key=True),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
    )
    if op.get_bind().dialect.name == "sqlite":
        _guard_sqlite()
    else:
        _guard_postgresql()


def _guard_sqlite() -> None:
    refuse = f"BEGIN SELECT RAISE(ABORT, {REFUSAL}); END"
    for verb in ("update", "delete"):
        op.execute(
            f"CREATE TRIGGER idledger_events_no_{verb} BEFORE {verb} ON idledger_events {refuse}"
        )
    # INSERT OR REPLACE removes the rows in its way without firing the delete trigger.
    op.execute(
        f"""
        CREATE TRIGGER idledger_events_no_replace BEFORE INSERT ON idledger_events
        WHEN NEW.position <= (SELECT max(position) FROM idledger_events)
          OR EXISTS (SELECT 1 FROM idledger_events WHERE uid = NEW.uid AND version = NEW.version)
          OR EXISTS (SELECT 1 FROM idledger_events
                     WHERE scope = NEW.scope AND name = NEW.name AND tenure = NEW.tenure
                       AND (type LIKE '%.released') = (NEW.type LIKE '%.released'))
        {refuse}
        """
    )


def _guard_postgresql() -> None:
    op.execute(
        "CREATE OR REPLACE FUNCTION idledger_refuse() RETURNS trigger LANGUAGE plpgsql "
        f"AS $$ BEGIN RAISE EXCEPTION {REFUSAL}; END $$"
    )
    op.execute(
        "CREATE TRIGGER idledger_events_append_only "
        "BEFORE UPDATE OR DELETE OR TRUNCATE ON idledger_events "
        "FOR EACH STATEMENT EXECUTE FUNCTION idledger_refuse()"
    )
