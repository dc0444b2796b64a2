import asyncio
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from fastapi.testclient import TestClient

from idledger.api import connect
from idledger.api.http.app import create_app
from tests.servers import bearer, serving, wait_until
from tests.support import SECRET

ALICE = "/v1/workspaces/acme/peers/alice"
READS = [
    f"{ALICE}/history",
    f"{ALICE}/story",
    "/v1/names?workspace=acme",
    "/v1/events",
    "/v1/search?q=a",
]


def client_of(ids, key):
    return TestClient(create_app(ids), headers=bearer(key))


@pytest.fixture
def support(acme):
    return client_of(acme, acme.mint(support="sam"))


def test_history_comes_in_pages_and_as_csv(acme, support):
    acme.rename("acme", peer="alice", to="alicia", actor="sam", reason="=1+1")

    first = support.get(f"{ALICE}/history?limit=1").json()
    (event,) = support.get(f"{ALICE}/history", params={"cursor": first["next"]}).json()["items"]
    assert event.items() >= {"position": 9, "type": "peer.renamed", "name": "alicia"}.items()
    assert (event["previous_name"], event["actor"], event["reason"]) == ("alice", "sam", "=1+1")
    sheet = support.get(f"{ALICE}/history?format=csv&limit=1")
    assert sheet.headers["content-type"].startswith("text/csv")
    assert ",alicia,alice,,,sam,'=1+1," in sheet.text.splitlines()[2]
    assert support.get(f"{ALICE}/history", headers={"Accept": "text/csv"}).text == sheet.text


def test_stories_search_and_explain(acme, support):
    key = acme.mint("acme", peer="alice", version=1)
    bob = acme.merge("acme", peer="alice", into="bob")

    story = support.get(f"{ALICE}/story").json()
    assert (story["entity"]["uid"], story["merges"][0]["began"]["name"]) == (bob.uid, "alice")
    name = support.get("/v1/names?workspace=acme&peer=alice").json()
    assert [period["role"] for period in name["periods"]] == ["live", "alias"]
    matches = support.get("/v1/search?q=ALI&workspace=acme").json()["items"]
    assert [(match["name"], match["id"]) for match in matches] == [("alice", "bob")]
    for given in ({"key": key}, {"claims": {"w": "acme", "p": "alice"}}):
        told = support.post("/v1/explain", json=given | {"workspace": "acme", "peer": "bob"})
        assert (told.json()["allowed"], told.json()["event"]["type"]) == (True, "peer.merged")
        assert key not in told.text
    assert support.post("/v1/explain", json={"key": "junk"}).json()["code"] == "invalid_key"
    for body in ({}, {"key": key, "claims": {}}):
        assert support.post("/v1/explain", json=body).status_code == 422


def test_narrow_keys_and_strangers_may_not_audit(acme):
    for key, status in [(acme.mint("acme", peer="alice"), 403), ("junk", 401)]:
        client = client_of(acme, key)
        assert {client.get(path).status_code for path in READS} == {status}
        assert client.post("/v1/explain", json={"key": key}).status_code == status


@pytest.mark.parametrize("staff", [{}, {"support": "sam"}])
def test_a_confined_caller_learns_nothing_of_those_who_had_or_have_its_name(acme, staff):
    earlier, later = acme.rename("other", to="secret-1"), acme.create("secret-2")
    acme.release("secret-1", name="other")
    acme.rename("acme", to="other")
    acme.release("other", name="acme")
    acme.rename("secret-2", to="acme")
    client = client_of(acme, acme.mint("other", **staff))

    answers = [
        client.get(path)
        for path in (
            "/v1/events", "/v1/search?q=e", f"/v1/search?q={earlier.uid}",
            "/v1/names?workspace=other", "/v1/names?workspace=other&peer=alice",
            "/v1/workspaces/other/story", "/v1/workspaces/other/history",
            "/v1/workspaces/other?at=8", "/v1/resolve?workspace=other&peer=bob&at=8",
        )
    ] + [
        client.post("/v1/explain", json={"claims": claims, "workspace": "other"})
        for claims in ({"w": "other", "t": "2020-01-01"}, {"w": "other"}, {"w": "acme"},
                       {"w": "acme", "t": "2020-01-01"},
                       {"w": "acme", "t": "2099-01-01", "ad": True})
    ]  # fmt: skip
    for answer in answers:
        assert answer.status_code == 200, answer.text
        assert not [word for word in ("secret", earlier.uid, later.uid) if word in answer.text]
    for name in ("acme", "secret-1", "never"):
        for path in ("/v1/events?", "/v1/search?q=a&", "/v1/names?"):
            assert client.get(f"{path}workspace={name}").status_code == 403
        assert client.get(f"/v1/workspaces/{name}/history").status_code == 403
        body = {"claims": {"ad": True}, "workspace": name}
        assert client.post("/v1/explain", json=body).status_code == 403


def test_as_of_stays_in_the_workspace_whose_uid_was_once_the_name_of_another(acme):
    uid = "3f2b8c1e-7d4a-4e69-9a55-0c1d2e3f4a5b"
    acme.add_alias("other", name=uid)
    then = acme.position()
    acme.release("other", name=uid)
    acme.create("new", uid=uid)
    client = client_of(acme, acme.mint("new"))

    for path in ("/v1/workspaces/new", "/v1/workspaces/new/peers/alice"):
        assert client.get(path, params={"at": then}).status_code == 404


def test_the_feed_resumes_and_a_wait_ends_empty(support):
    page = support.get("/v1/events?after=6").json()
    assert ([event["position"] for event in page["items"]], page["next"]) == ([7, 8], None)
    assert support.get("/v1/events?after=8&wait=0.2").json() == {"items": [], "next": None}


def test_hundreds_wait_without_a_thread_each_and_wake_for_their_own_workspace(acme):
    app = create_app(acme)
    keys = [acme.mint(name) for name in ("acme", "other")]

    async def scenario():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://x") as c:

            def poll(key):
                return asyncio.create_task(c.get("/v1/events?after=8&wait=60", headers=bearer(key)))

            ours, theirs = [poll(keys[0]) for _ in range(120)], poll(keys[1])
            await asyncio.to_thread(
                wait_until,
                lambda: hasattr(app.state, "watch") and len(app.state.watch._waiters) == 121,
                "all to wait",
            )
            assert (await c.get(f"{ALICE}/history", headers=bearer(keys[0]))).status_code == 200
            await asyncio.to_thread(acme.rename, "acme", peer="alice", to="alicia")
            answers = await asyncio.gather(*ours)
            assert {answer.json()["items"][0]["name"] for answer in answers} == {"alicia"}
            assert not theirs.done()
            await asyncio.to_thread(acme.delete, "other")
            assert (await theirs).status_code == 403

    asyncio.run(scenario())


def test_a_waiter_is_answered_at_shutdown_and_no_key_is_logged(sqlite_url):
    with connect(sqlite_url, secret=SECRET) as ids:
        key = ids.mint(support="sam")
    with serving(sqlite_url) as server, server.client(key) as client, ThreadPoolExecutor() as pool:
        sent = []
        trace = {"trace": lambda step, _: sent.append(step)}
        waiting = pool.submit(client.get, "/v1/events?wait=60", extensions=trace)
        wait_until(lambda: "http11.receive_response_headers.started" in sent, "the request")
        assert client.post("/v1/explain", json={"key": key}).status_code == 200
        server.process.terminate()
        # Had it waited on, the server would have cancelled it when the grace ran out.
        assert waiting.result().json() == {"items": [], "next": None}
        assert key not in server.output()
