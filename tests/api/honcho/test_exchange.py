"""Races with a rename, uids in answers, streams and uploads."""

import asyncio
from functools import partial

import httpx
import pytest
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.testclient import TestClient

from idledger.api import HonchoMiddleware, connect
from tests.servers import bearer
from tests.support import SECRET, host_key, sql

W = "/v3/workspaces/acme"
UPLOAD = f"{W}/sessions/s1/messages/upload"
FORM = {"content-type": "multipart/form-data; boundary=b"}
FILE_HEAD = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
PEER = b'\r\n--b\r\nContent-Disposition: form-data; name="peer_id"\r\n\r\n%s\r\n--b--\r\n'


@pytest.fixture
def rename(sqlite_url, time, minted):
    """Renames the session as another process would, unseen by this one's cache."""
    with connect(sqlite_url, secret=SECRET, clock=time.clock) as elsewhere:
        yield lambda name: elsewhere.rename("acme", session="s1", to=name)


def sessions_seen(honcho):
    return [seen.path.split("/")[5] for seen in honcho.seen]


def test_names_are_confirmed_for_every_request(client, honcho, rename):
    client.get(f"{W}/sessions/s1/messages/m")
    rename("talk")
    client.get(f"{W}/sessions/s1/messages/m")
    assert sessions_seen(honcho) == ["chat", "talk"]


@pytest.mark.parametrize("status", [401, 404, 409, 500])
def test_a_request_that_loses_a_race_is_tried_again(client, honcho, rename, status):
    honcho.will_answer(status, after=partial(rename, "talk"))
    honcho.will_answer(201)
    body = {"messages": [{"peer_id": "alicia"}]}
    assert client.post(f"{W}/sessions/s1/messages", json=body).status_code == 201
    assert sessions_seen(honcho) == ["chat", "talk"]
    assert honcho.last.json == body


def test_also_if_the_name_went_and_came_back(client, honcho, rename):
    honcho.will_answer(404, after=lambda: (rename("talk"), rename("chat")))
    assert client.get(f"{W}/sessions/s1/messages/m").status_code == 200


def test_but_only_once(client, honcho, rename):
    honcho.will_answer(404, after=partial(rename, "talk"))
    honcho.will_answer(404, after=partial(rename, "natter"))
    answer = client.get(f"{W}/sessions/s1/messages/m")
    assert (answer.status_code, answer.headers["retry-after"]) == (503, "1")
    assert len(honcho.seen) == 2


def test_a_page_that_a_rename_emptied_is_read_again(client, honcho, rename):
    honcho.will_answer(200, {"items": []}, after=partial(rename, "talk"))
    honcho.will_answer(200, {"items": [1]})
    assert client.post(f"{W}/sessions/s1/messages/list").json() == {"items": [1]}


def test_a_write_that_succeeded_is_never_repeated(client, honcho, rename):
    honcho.will_answer(201, after=partial(rename, "talk"))
    assert client.post(f"{W}/sessions/s1/messages").status_code == 201
    assert len(honcho.seen) == 1


@pytest.mark.parametrize("media_type", ["application/json", "text/event-stream"])
@pytest.mark.parametrize(("taken_by", "status"), [("rename", 401), ("create", 200), (None, 200)])
def test_a_key_for_an_unclaimed_name_reads_only_its_own(
    ids, minted, rename, media_type, taken_by, status
):
    async def honcho(scope, receive, send):
        if taken_by == "rename":
            rename("s2")
        elif taken_by == "create":
            ids.create("acme", session="s2")
        await StreamingResponse(["private"], media_type=media_type)(scope, receive, send)

    client = TestClient(HonchoMiddleware(honcho, ids))
    key = host_key(minted, w="acme", s="s2")
    answer = client.get(f"{W}/sessions/s2/messages/m", headers=bearer(key))
    assert (answer.status_code, "private" in answer.text) == (status, status == 200)


def test_other_failures_pass_as_they_are(client, honcho):
    honcho.will_answer(404, {"detail": "no such message"})
    assert client.get(f"{W}/sessions/s1/messages/m").json() == {"detail": "no such message"}
    honcho.will_answer(500)
    with pytest.raises(RuntimeError):  # For the server to log.
        client.get(f"{W}/sessions/s1/messages/m")
    assert len(honcho.seen) == 2


def test_without_the_ledger_nothing_reaches_honcho(client, honcho, ids):
    sql(ids, "DELETE FROM idledger_live_names")
    answer = client.get(f"{W}/sessions/s1/messages/m")
    assert (answer.status_code, answer.json()["code"]) == (503, "unavailable")
    assert not honcho.seen
    assert client.get("/health").status_code == 200


def test_answers_gain_uids(client, honcho, ids):
    peers = [{"id": name, "workspace_id": "acme2"} for name in ("alicia", "carol")]
    expected = [peer | {"uid": ids.resolve("acme", peer=peer["id"]).uid} for peer in peers]
    honcho.will_answer(200, {"items": peers, "total": 2})
    assert client.post(f"{W}/peers/list").json() == {"items": expected, "total": 2}
    honcho.will_answer(201, {"id": "new"}, after=partial(ids.create, "new"))
    answer = client.post("/v3/workspaces", json={"id": "new"})
    assert answer.json() == {"id": "new", "uid": ids.resolve("new").uid}
    assert answer.headers["content-length"] == str(len(answer.content))


def post(app, path, content, headers=None):
    """Unlike Starlette's test client, this one sends a body piece by piece."""

    async def send():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            return await client.post(f"http://honcho{path}", content=content, headers=headers)

    return asyncio.run(send())


def test_a_stream_is_not_held_back(ids, minted):
    order = []

    async def events():
        for text in ("one", "two"):
            order.append("made")
            yield text

    async def watched(scope, receive, send):
        async def watch(message):
            order.extend(["sent"] if message.get("body") else [])
            await send(message)

        stream = StreamingResponse(events(), media_type="text/event-stream")
        await HonchoMiddleware(stream, ids)(scope, receive, watch)

    assert TestClient(watched).post(f"{W}/peers/bob/chat").text == "onetwo"
    assert order == ["made", "sent", "made", "sent"]


def test_an_upload_is_not_held_back(ids, minted):
    arrived = bytearray()

    async def honcho(scope, receive, send):
        async for chunk in Request(scope, receive).stream():
            arrived.extend(chunk)
        await StreamingResponse([], 201)(scope, receive, send)

    async def body():
        yield FILE_HEAD + b"x" * 1000
        assert b"x" * 900 in arrived
        yield PEER % b"bob"

    assert post(HonchoMiddleware(honcho, ids), UPLOAD, body(), FORM).status_code == 201
    assert arrived == FILE_HEAD + b"x" * 1000 + PEER % b"alicia"


@pytest.mark.parametrize("size", [1, 7, 100_000])
def test_an_upload_changes_only_in_its_name_however_it_is_cut(ids, honcho, minted, size):
    content = bytes(range(256)) + b'\r\n--bb\r\nname="peer_id"\r\n\r\nbob\r\n--'
    sent = FILE_HEAD + content + PEER % b"bob"

    async def body():
        for start in range(0, len(sent), size):
            yield sent[start : start + size]

    post(HonchoMiddleware(honcho, ids), UPLOAD, body(), FORM)
    assert honcho.last.body == FILE_HEAD + content + PEER % b"alicia"


def test_a_rename_during_an_upload_starts_it_again(ids, honcho, rename):
    content = b"0123456789" * 300_000

    async def body():
        yield FILE_HEAD + content
        rename("talk")
        yield PEER % b"bob"

    assert post(HonchoMiddleware(honcho, ids), UPLOAD, body(), FORM).status_code == 200
    assert sessions_seen(honcho) == ["talk"]
    assert honcho.last.body == FILE_HEAD + content + PEER % b"alicia"


def test_bad_uploads(client, honcho):
    too_large = client.post(UPLOAD, content=iter([FILE_HEAD + b"x" * 1_000_000]), headers=FORM)
    malformed = client.post(UPLOAD, content=b"--b\r\nnot a header\r\n", headers=FORM)
    assert (too_large.status_code, malformed.status_code) == (413, 400)
    assert not honcho.seen
