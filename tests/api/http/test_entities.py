import jwt
import pytest

from tests.api.http.calls import ALICE, admin_client, refusal
from tests.servers import bearer
from tests.support import SECRET, log_length


@pytest.fixture
def api(acme):
    with admin_client(acme) as client:
        yield client


def test_an_old_key_follows_renames_and_a_merge(api):
    minted = api.post("/v1/keys", json={"workspace_id": "acme", "peer_id": "alice", "version": 1})
    assert minted.headers["cache-control"] == "no-store"
    key = bearer(minted.json()["key"])
    api.post("/v1/workspaces/acme/rename", json={"to": "corp"})
    api.post(f"{ALICE}/rename", json={"to": "alicia"})
    survivor = api.post(f"{ALICE}/merge", json={"into": "bob"}).json()

    assert (survivor["id"], survivor["workspace_id"]) == ("bob", "corp")
    assert api.get(ALICE).json() == survivor
    answer = api.get("/v1/check?workspace=corp&peer=bob", headers=key).json()
    assert answer["target"]["peer_uid"] == answer["caller"]["peer_uid"] == survivor["uid"]
    assert api.get("/v1/check?workspace=other&peer=alice", headers=key).status_code == 403


@pytest.mark.parametrize("collection", ["", "/acme/peers", "/acme/sessions"])
def test_the_life_of_a_name(api, acme, collection):
    home, why = f"/v1/workspaces{collection}", {"reason": "ticket 7"}
    before = log_length(acme)
    created = api.post(home, json={"id": "x", **why})
    again = api.post(home, json={"id": "x"})
    assert (created.status_code, again.status_code, again.json()) == (201, 200, created.json())

    stale = api.post(f"{home}/x/rename", json={"to": "y", "expected_version": 9})
    assert refusal(stale) == (409, "version_conflict")
    api.post(f"{home}/x/rename", json={"to": "y", "expected_version": 1, **why})
    assert refusal(api.post(home, json={"id": "x"})) == (409, "name_retired")
    assert api.get(f"{home}/x", params={"at": before + 1}).json()["id"] == "x"
    api.post(f"{home}/y/aliases", json={"name": "é @b", **why})
    assert api.get(f"{home}/é @b").json()["aliases"] == ["é @b", "x"]
    assert api.post(f"{home}/y/release", json={"name": "x", **why}).json()["aliases"] == ["é @b"]
    assert refusal(api.get(f"{home}/x")) == (404, "not_found")

    deleted = api.delete(f"{home}/y", params=why)
    assert (deleted.status_code, deleted.content) == (204, b"")
    assert refusal(api.get(f"{home}/y")) == (410, "deleted")
    events = acme.events(after=before)
    assert [event.reason for event in events] == ["ticket 7"] * 5
    assert all(event.actor.startswith("admin:") for event in events)


class TestOnOneDatabase:
    @pytest.fixture
    def url(self, sqlite_url):
        return sqlite_url

    def test_delete_can_release_the_names(self, api):
        api.delete(ALICE, params={"release": True})
        assert api.post("/v1/workspaces/acme/peers", json={"id": "alice"}).status_code == 201

    def test_previews_write_nothing(self, api, acme):
        before = log_length(acme)
        preview = api.post(f"{ALICE}/merge", json={"into": "bob", "dry_run": True})
        assert preview.json()["names"] == ["alice"]
        assert log_length(acme) == before

        api.post(f"{ALICE}/merge", json={"into": "bob"})
        assert api.post(f"{ALICE}/unmerge", json={"dry_run": True}).json()["op"] == "unmerge"
        merged = api.post(f"{ALICE}/rename", json={"to": "x"})
        assert refusal(merged) == (409, "merged")
        assert "survivor" in merged.json()
        assert api.post(f"{ALICE}/unmerge").json()["id"] == "alice"

    def test_lists_come_in_pages(self, api):
        first = api.get("/v1/workspaces/acme/peers?limit=1").json()
        last = api.get("/v1/workspaces/acme/peers", params={"cursor": first["next"]}).json()
        assert [item["id"] for item in first["items"] + last["items"]] == ["alice", "bob"]
        assert last["next"] is None
        assert [s["id"] for s in api.get("/v1/workspaces/acme/sessions").json()["items"]] == ["s1"]

    def test_a_name_with_a_slash_is_not_taken_for_a_path(self, api, acme):
        acme.add_alias("other", name="acme/peers/alice")
        assert refusal(api.delete("/v1/workspaces/acme%2Fpeers%2Falice")) == (422, "invalid")
        assert api.get("/v1/resolve?workspace=acme/peers/alice").json()["id"] == "other"

    def test_a_slip_writes_nothing(self, api, acme):
        before = log_length(acme)
        slips = [
            api.post(f"{ALICE}/merge", json={"into": "bob", "dryrun": True}),
            api.post(f"{ALICE}/merge?dry_run=true", json={"into": "bob"}),
            api.post(f"{ALICE}/merge", json={"into": "bob", "dry_run": None}),
            api.delete(f"{ALICE}?dry_run=true"),
            api.delete(f"{ALICE}?release=false&release=true"),
            api.request("DELETE", ALICE, json={"expected_version": 9}),
            api.post(f"{ALICE}/rename", json={"to": "no spaces"}),
            api.post(f"{ALICE}/rename", content=b'{"to": "\\ud800"}'),
            api.post(f"{ALICE}/rename", content=b"to=x"),
            api.post(f"{ALICE}/rename"),
            api.get("/v1/resolve?workspace=acme&peer=alice&session=s1"),
            api.get("/v1/resolve?workspace=acme&peer="),
            api.get("/v1/resolve?workspace=%ff"),
            api.post("/v1/keys", json={"workspace_id": "acme", "peer_id": ""}),
        ]
        assert [refusal(slip) for slip in slips] == [(422, "invalid")] * len(slips)
        assert refusal(api.delete("/v1/workspaces/acme/")) == (404, "not_found")
        assert refusal(api.put(ALICE)) == (405, "invalid")
        assert log_length(acme) == before

    def test_admin_and_staff_keys_are_minted(self, api, acme):
        def claims(**body):
            key = api.post("/v1/keys", json=body).json()["key"]
            return jwt.decode(key, SECRET, ["HS256"], options={"verify_aud": False})

        assert claims(admin=True, expires_at="2100-01-01T00:00:00Z")["exp"] == 4102444800
        staff = claims(support="sam", workspace_id="acme")
        assert (staff["role"], staff["w"]) == ("support", acme.resolve("acme").uid)
        assert refusal(api.post("/v1/keys", json={})) == (422, "invalid")

    def test_a_batch_is_all_or_nothing(self, api, acme):
        before = log_length(acme)
        good = [
            {"op": "create", "workspace": "acme", "peer": "carol", "reason": "her own"},
            {"op": "merge", "workspace": "acme", "peer": "carol", "to": "bob"},
        ]
        taken = {"op": "rename", "workspace": "acme", "to": "other"}
        for bad, code in [(taken, "name_taken"), ({"op": "fly"}, "invalid"), (3, "invalid")]:
            answer = api.post("/v1/batch", json={"commands": [*good, bad]}).json()
            assert (answer["code"], answer["row"]) == (code, 3)
        rehearsed = api.post("/v1/batch", json={"commands": good, "dry_run": True}).json()
        assert log_length(acme) == before

        applied = api.post("/v1/batch", json={"commands": good, "reason": "tidying"}).json()
        for answer in (rehearsed, applied):
            assert [item["id"] for item in answer["items"]] == ["carol", "bob"]
        assert [e.reason for e in acme.events(after=before)] == ["her own", "tidying", "tidying"]
