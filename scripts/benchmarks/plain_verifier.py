"""The peers of `check`: what hosts do today, and the obvious way to make that follow renames."""

from typing import Annotated

import jwt
import sqlalchemy as sa
from fastapi import Depends, FastAPI, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel

from scripts.benchmarks.world import Holder
from tests.support import SECRET


class Claims(BaseModel):
    t: str | None = None
    ad: bool | None = None
    w: str | None = None
    p: str | None = None
    s: str | None = None


def claims_of(key: str) -> Claims:
    return Claims.model_validate(jwt.decode(key, SECRET, ["HS256"]))


def compare_strings(key: str, workspace: str, peer: str) -> bool:
    claims = claims_of(key)
    return bool(claims.ad) or (claims.w == workspace and claims.p in (None, peer))


names = sa.Table(
    "plain_names",
    sa.MetaData(),
    sa.Column("scope", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("uid", sa.Text),
)
_UID = sa.select(names.c.uid).where(
    names.c.scope == sa.bindparam("scope"), names.c.name == sa.bindparam("name")
)


class FourLookups:
    """In autocommit, with prepared statements: from a pool, or on one cursor that stays open."""

    def __init__(self, url: str, holders: list[Holder]) -> None:
        url = url.replace("postgresql://", "postgresql+psycopg://")
        self.engine = sa.create_engine(url, isolation_level="AUTOCOMMIT")
        rows = {("", h.workspace, h.workspace) for h in holders}
        rows |= {(h.workspace, name, h.uid) for h in holders for name in (h.peer, h.first_name)}
        with self.engine.connect().execution_options(isolation_level="SERIALIZABLE") as connection:
            names.create(connection)
            columns = ("scope", "name", "uid")
            connection.execute(names.insert(), [dict(zip(columns, r, strict=True)) for r in rows])
            connection.exec_driver_sql("ANALYZE plain_names")
            connection.commit()
        self._held = self.engine.raw_connection()
        self._cursor = self._held.cursor()
        mark = "?" if self.engine.name == "sqlite" else "%s"
        self._sql = f"SELECT uid FROM plain_names WHERE scope = {mark} AND name = {mark}"

    def through_core(self, key: str, workspace: str, peer: str) -> bool:
        with self.engine.connect() as connection:
            return _look_up(
                lambda scope, name: connection.scalar(_UID, {"scope": scope, "name": name}),
                key, workspace, peer,
            )  # fmt: skip

    def on_driver(self, key: str, workspace: str, peer: str) -> bool:
        return _look_up(self._uid, key, workspace, peer)

    def _uid(self, scope: str, name: str | None) -> str | None:
        row = self._cursor.execute(self._sql, (scope, name)).fetchone()
        return row and row[0]

    def close(self) -> None:
        self._held.close()
        self.engine.dispose()


def _look_up(uid, key: str, workspace: str, peer: str) -> bool:
    claims = claims_of(key)
    own, asked = uid("", claims.w), uid("", workspace)
    if own is None or own != asked:
        return False
    own = uid(own, claims.p)
    return own is not None and own == uid(asked, peer)


app = FastAPI()


async def guard(
    workspace: str,
    peer: str,
    credentials: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())],
) -> None:
    try:
        if not compare_strings(credentials.credentials, workspace, peer):
            raise HTTPException(403)
    except jwt.PyJWTError:
        raise HTTPException(401) from None


@app.get("/v1/check", dependencies=[Depends(guard)])
async def check() -> dict[str, bool]:
    return {"allowed": True}
