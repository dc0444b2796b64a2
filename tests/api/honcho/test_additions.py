"""Rename, merge, history and the console, under Honcho's paths."""

import pytest
from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware
from starlette.testclient import TestClient

from idledger.api import HonchoMiddleware
from tests.servers import bearer
from tests.support import host_key, refused

W = "/v3/workspaces/acme"


def test_commands_and_history(client, honcho, ids):
    assert client.post(f"{W}/sessions/s1/rename", json={"to": "talk"}).json()["id"] == "talk"
    client.post(
        f"{W}/peers/carol/merge", json={"into": "alice", "dry_run": True}
    ).raise_for_status()
    assert ids.resolve("acme", peer="carol").name == "carol"
    assert client.post(f"{W}/peers/carol/merge", json={"into": "alice"}).json()["id"] == "alicia"
    assert client.post(f"{W}/peers/carol/unmerge").json()["id"] == "carol"
    types = [event["type"] for event in client.get(f"{W}/peers/carol/history").json()["items"]]
    assert types == ["peer.created", "peer.merged", "peer.unmerged"]
    assert not honcho.seen


def test_refusals_look_like_honchos(client, minted):
    peer_key = bearer(host_key(minted, w="acme", p="alice"))
    answers = [
        client.post(f"{W}/rename", json={"to": "mine"}),
        client.post(f"{W}/peers/alice/rename", json={"to": "mine"}, headers=peer_key),
        client.get("/v3/workspaces/other/history"),
        client.get(f"{W}/history", headers={"Authorization": ""}),
        client.post(f"{W}/peers/carol/rename", json={"to": "alice"}),
    ]
    assert [answer.status_code for answer in answers] == [401, 401, 401, 401, 409]
    for answer in answers:
        assert answer.headers["content-type"] == "application/json"
        assert isinstance(answer.json()["detail"], str)


def test_with_auth_off_no_key_is_needed(ids, honcho, minted):
    client = TestClient(HonchoMiddleware(honcho, ids, auth=False))
    client.post(f"{W}/rename", json={"to": "acme3"}).raise_for_status()
    assert list(ids.history("acme"))[-1].actor == "anonymous"
    client.get(f"{W}/peers/bob/card")
    assert honcho.last.path == "/v3/workspaces/acme3/peers/alicia/card"


def test_with_auth_on_a_stranger_costs_no_query(ids, honcho, minted):
    queries = ids.parts.cache.queries
    TestClient(HonchoMiddleware(honcho, ids, auth=True)).get(f"{W}/peers/bob/card")
    assert (honcho.last.path, ids.parts.cache.queries) == (f"{W}/peers/bob/card", queries)


def test_browsers_get_honchos_cors_headers(ids):
    app = FastAPI()
    app.add_middleware(CORSMiddleware, allow_origins=["https://app.example"])
    origin = {"Origin": "https://app.example"}
    client = TestClient(HonchoMiddleware(app, ids, max_body=1), headers=origin)
    for answer in (client.get(f"{W}/history"), client.post(f"{W}/peers", json={})):
        assert answer.headers["access-control-allow-origin"] == "https://app.example"


def test_the_console_is_served_only_when_asked_for(ids, honcho):
    page = TestClient(HonchoMiddleware(honcho, ids, console="/support")).get("/support")
    assert "<form" in page.text
    assert not honcho.seen
    TestClient(HonchoMiddleware(honcho, ids)).get("/console/")
    assert honcho.last.path == "/console/"


@pytest.mark.parametrize("path", ["/", "v3", "/docs/"])
def test_the_console_does_not_hide_honcho(ids, honcho, path):
    with refused("invalid", "elsewhere"):
        HonchoMiddleware(honcho, ids, console=path)
