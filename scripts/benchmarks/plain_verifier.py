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
    """One pooled connection for the four, in autocommit, with prepared statements."""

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

    def check(self, key: str, workspace: str, peer: str) -> bool:
        claims = claims_of(key)
        with self.engine.connect() as connection:

            def uid(scope: str | None, name: str | None) -> str | None:
                return connection.scalar(_UID, {"scope": scope, "name": name})

            own, asked = uid("", claims.w), uid("", workspace)
            return own is not None and own == asked and uid(own, claims.p) == uid(asked, peer)


app = FastAPI()


async def guard(
    workspace: str,
    peer: str,
    credentials: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())],
) -> None:
    if not compare_strings(credentials.credentials, workspace, peer):
        raise HTTPException(403)


@app.get("/v1/check", dependencies=[Depends(guard)])
async def check() -> dict[str, bool]:
    return {"allowed": True}
