import os
import secrets
from datetime import UTC, datetime
from types import SimpleNamespace as HonchoSettings

from sqlalchemy import DateTime, ForeignKey, ForeignKeyConstraint, NullPool, UniqueConstraint
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

settings = HonchoSettings(
    DB=HonchoSettings(CONNECTION_URI=os.getenv("DB_CONNECTION_URI"), SCHEMA="public"),
    AUTH=HonchoSettings(USE_AUTH=True, JWT_SECRET=os.getenv("AUTH_JWT_SECRET")),
    VECTOR_STORE=HonchoSettings(TYPE=os.getenv("VECTOR_STORE_TYPE", "pgvector")),
    MAX_FILE_SIZE=1000,
)


class HonchoException(Exception):
    pass


def tracked_db(_=None):
    engine = create_async_engine(settings.DB.CONNECTION_URI, poolclass=NullPool)
    return AsyncSession(engine, expire_on_commit=False)


class Table(DeclarativeBase):
    pass


class Named:
    id: Mapped[str] = mapped_column(primary_key=True, default=lambda: secrets.token_hex(11)[:21])
    name: Mapped[str]
    created_at = mapped_column(DateTime(timezone=True), default=lambda: datetime.now(UTC))


class InWorkspace:
    workspace_name: Mapped[str] = mapped_column(ForeignKey("tenants.name"))


class Workspace(Named, Table):
    __tablename__ = "tenants"
    __table_args__ = (UniqueConstraint("name"),)


class Peer(Named, InWorkspace, Table):
    __tablename__ = "people"
    __table_args__ = (UniqueConstraint("name", "workspace_name"),)


class Session(Named, InWorkspace, Table):
    __tablename__ = "rooms"
    __table_args__ = (UniqueConstraint("name", "workspace_name"),)


class Line(InWorkspace, Table):
    __tablename__ = "lines"
    __table_args__ = (
        ForeignKeyConstraint(["author", "workspace_name"], [Peer.name, Peer.workspace_name]),
        ForeignKeyConstraint(["room", "workspace_name"], [Session.name, Session.workspace_name]),
    )
    id: Mapped[int] = mapped_column(primary_key=True)
    author: Mapped[str]
    room: Mapped[str]
    text: Mapped[str]


class QueueItem(InWorkspace, Table):
    __tablename__ = "jobs"
    id: Mapped[int] = mapped_column(primary_key=True)
    task_type: Mapped[str] = mapped_column(default="study")
    work_unit_key: Mapped[str]
    payload = mapped_column(JSONB)
    processed: Mapped[bool] = mapped_column(default=False)
