from typing import Annotated

import jwt
from cashews import cache
from fastapi import (
    BackgroundTasks,
    Body,
    Depends,
    FastAPI,
    Form,
    HTTPException,
    Request,
    Response,
    UploadFile,
)
from fastapi.responses import StreamingResponse
from sqlalchemy import delete, select
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.exc import IntegrityError

from tests.api.honcho.standin import work
from tests.api.honcho.standin.storage import Line, Peer, Session, Workspace, settings, tracked_db
from tests.support import host_key

W = "/v3/workspaces/{workspace_id}"
S = W + "/sessions/{session_id}"
Json = Annotated[dict, Body()]

cache.setup("mem://")


async def authorize(request: Request):
    key = request.headers.get("authorization", "").removeprefix("Bearer ")
    try:
        claims = jwt.decode(key, settings.AUTH.JWT_SECRET, ["HS256"])
    except jwt.PyJWTError:
        raise HTTPException(401, "bad key") from None
    named = dict(request.path_params)
    kind = request.url.path.rpartition("/")[2].removesuffix("s")
    if kind in ("workspace", "peer", "session") and "session_id" not in named:
        named[f"{kind}_id"] = (await request.json())["id"]
    narrow = {"session_id": claims.get("s"), "peer_id": claims.get("p")}
    allowed = named.get("workspace_id") == claims.get("w", "") and (
        kind == "workspace" or all(named.get(k) == name for k, name in narrow.items() if name)
    )
    if "exp" in claims or not (allowed or claims.get("ad")):
        raise HTTPException(401, "not yours")


app = FastAPI(dependencies=[Depends(authorize)])


@app.exception_handler(IntegrityError)
async def conflict(*_):
    return Response('{"detail": "conflict"}', 409)


async def run(statement):
    async with tracked_db() as db:
        rows = (await db.scalars(statement)).all()
        await db.commit()
        return rows


async def get_or_create(table, name, **workspace):
    found = select(table).filter_by(name=name, **workspace)
    if not await run(found):
        await run(insert(table).values(name=name, **workspace).returning(table))
    return entity((await run(found))[0])


def entity(row):
    within = {"workspace_id": row.workspace_name} if hasattr(row, "workspace_name") else {}
    return {"id": row.name, "created_at": row.created_at, "is_active": True, **within}


def message(line):
    names = {"workspace_id": line.workspace_name, "session_id": line.room, "peer_id": line.author}
    rest = {"created_at": "2030-01-01T00:00:00Z", "token_count": 1}
    return {"id": str(line.id), "content": line.text, **names, **rest}


def page(items):
    return {"items": items, "total": len(items), "page": 1, "size": 100, "pages": 1}


@app.post("/v3/keys")
async def mint(workspace_id: str, peer_id: str | None = None):
    return {"key": host_key(w=workspace_id, p=peer_id)}


@app.post("/v3/workspaces")
async def workspace(body: Json):
    return await get_or_create(Workspace, body["id"])


@app.post(W + "/peers")
async def peer(workspace_id: str, body: Json):
    return await get_or_create(Peer, body["id"], workspace_name=workspace_id)


@app.post(W + "/peers/list")
async def peers(workspace_id: str):
    rows = await run(select(Peer).filter_by(workspace_name=workspace_id).order_by(Peer.name))
    return page([entity(row) for row in rows])


@app.get(W + "/peers/{peer_id}/card")
@cache(key="v2:workspace:{workspace_id}:peer:{peer_id}", prefix="honcho", ttl=300)
async def card(workspace_id: str, peer_id: str):
    said = select(Line.text).filter_by(workspace_name=workspace_id, author=peer_id)
    return {"peer_card": await run(said.order_by(Line.id))}


@app.post(W + "/peers/{peer_id}/chat")
async def chat(peer_id: str, body: Json):
    events = [f'data: {{"delta": {{"content": "{n}"}}}}\n\n' for n in (peer_id, body["target"])]
    return StreamingResponse([*events, 'data: {"done": true}\n\n'], media_type="text/event-stream")


@app.post(W + "/sessions")
async def session(workspace_id: str, body: Json, response: Response):
    if not await run(select(Session).filter_by(name=body["id"], workspace_name=workspace_id)):
        response.status_code = 201
    return await get_or_create(Session, body["id"], workspace_name=workspace_id)


@app.delete(S, status_code=202)
async def delete_session(workspace_id: str, session_id: str):
    await run(delete(Line).filter_by(workspace_name=workspace_id, room=session_id).returning(Line))
    named = {"workspace_name": workspace_id, "name": session_id}
    await run(delete(Session).filter_by(**named).returning(Session))


@app.post(S + "/messages", status_code=201)
async def say(workspace_id: str, session_id: str, body: Json, later: BackgroundTasks):
    await work.gate("saying")
    authors = [each["peer_id"] for each in body["messages"]]
    for author in authors:
        await get_or_create(Peer, author, workspace_name=workspace_id)
    place = {"workspace_name": workspace_id, "room": session_id}
    lines = [place | {"author": m["peer_id"], "text": m["content"]} for m in body["messages"]]
    stored = await run(insert(Line).values(lines).returning(Line))
    later.add_task(work.enqueue, workspace_id, session_id, authors)
    return [message(line) for line in stored]


@app.post(S + "/messages/upload", status_code=201)
async def upload(
    workspace_id: str,
    session_id: str,
    peer_id: Annotated[str, Form()],
    file: UploadFile,
    later: BackgroundTasks,
):
    said = {"peer_id": peer_id, "content": (await file.read()).decode()}
    return await say(workspace_id, session_id, {"messages": [said]}, later)


@app.post(S + "/messages/list")
async def messages(workspace_id: str, session_id: str, body: Json):
    lines = select(Line).filter_by(workspace_name=workspace_id, room=session_id).order_by(Line.id)
    return page(
        [message(line) for line in await run(lines.filter_by(author=body["filters"]["peer_id"]))]
    )
