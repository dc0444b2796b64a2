"""What Honcho is shown in place of a key, and the keys that it hands out."""

import jwt
import pytest

from tests.servers import bearer
from tests.support import SECRET, host_key

W = "/v3/workspaces/acme"


@pytest.fixture
def shown(client, honcho):
    def claims(key, path=f"{W}/peers"):
        client.post(path, json={"id": "dave"}, headers=bearer(key))
        return honcho.last.claims

    return claims


@pytest.mark.parametrize(
    ("claims", "live"),
    [
        ({"w": "acme"}, {"w": "acme2"}),
        ({"w": "acme", "p": "bob", "exp": "2099-01-01T00:00:00Z"}, {"w": "acme2", "p": "alicia"}),
        ({"w": "acme", "s": "s1", "exp": 4e9}, {"w": "acme2", "s": "chat"}),
        ({"w": "acme", "p": "alice", "s": "s1"}, {"w": "acme2", "p": "alicia", "s": "chat"}),
        ({"w": "acme", "p": "unborn"}, {"w": "acme2", "p": "unborn"}),
        ({"ad": True}, {"ad": True}),
        ({"ad": True, "w": "acme", "p": "bob"}, {"ad": True, "w": "acme2", "p": "alicia"}),
        ({"ad": False, "w": ""}, {}),
    ],
)
def test_a_name_key_keeps_its_reach(shown, minted, claims, live):
    assert shown(host_key(minted, **claims)) == live


def test_a_version_2_key_becomes_names(shown, ids):
    assert shown(ids.mint("acme", peer="bob")) == {"w": "acme2", "p": "alicia"}


@pytest.mark.parametrize("path", [f"{W}/peers", "/v3/workspaces", "/v3/not/known", "/health"])
def test_a_denied_key_never_arrives_as_a_valid_one(shown, ids, minted, time, path):
    of_deleted = [ids.mint("acme", session="s1"), host_key(time.now, w="acme2", s="chat")]
    ids.delete("acme", session="s1", release=True)
    ids.create("acme", session="chat")
    denied = [
        *of_deleted,
        ids.mint(operator="ana"),
        ids.mint("acme", support="ana"),
        host_key(minted, w="acme", exp=minted),
        host_key(minted, w="acme", exp="2001-01-01T00:00:00Z"),
        host_key(minted, w="acme2"),  # Minted before that name meant this workspace.
        host_key(minted, v=2, w="acme"),
        host_key(minted, v=2, w=ids.resolve("acme").uid, p=ids.resolve("other", peer="bob").uid),
        host_key(minted, v=3, w="acme"),
        host_key(minted, ad="yes"),
        host_key(minted, p="alice"),
        jwt.encode({"ad": True}, "another-secret-" * 3),
    ]
    assert [shown(key, path) for key in denied] == [None] * len(denied)


def test_a_second_authorization_header_is_not_a_way_round(client, honcho, minted):
    expired = host_key(minted, w="acme", exp=minted)
    client.post(f"{W}/peers", headers=[("authorization", f"Bearer {expired}")] * 2)
    assert honcho.last.claims is None


def test_a_wider_claim_that_leads_nowhere_still_restricts(shown, ids, minted):
    ids.delete("acme", peer="carol")
    claims = shown(host_key(minted, w="acme", p="carol", s="s1"))
    assert claims["s"] == "chat"
    assert claims["p"].startswith("nobody/")


def test_a_key_for_another_workspace_is_told_so(client, honcho, minted):
    honcho.will_answer(401, {"detail": "bad key"})
    answer = client.post(f"{W}/sessions", headers=bearer(host_key(minted, w="other")))
    assert honcho.last.claims is None
    assert answer.json() == {"detail": "the key is for another workspace"}


@pytest.fixture
def mint(client, honcho, time):
    """Honcho agrees to mint these claims. Returns those of the key that the caller gets."""

    def mint(**claims):
        honcho.will_answer(200, {"key": host_key(time.now, **claims)})
        key = client.post("/v3/keys").json()["key"]
        return jwt.decode(key, SECRET, ["HS256"], options={"verify_exp": False})

    return mint


@pytest.mark.parametrize(
    ("asked", "given"),
    [
        ({"w": "acme"}, {"w": "acme2"}),
        ({"w": "acme", "p": "alice", "s": "s1"}, {"w": "acme2", "p": "alicia", "s": "chat"}),
        ({"w": "acme", "p": "bob"}, {"w": "acme2", "p": "bob"}),
        ({"w": "new", "s": "s1"}, {"w": "new", "s": "s1"}),
        ({"w": "acme", "exp": "2100-01-01T00:00:00Z"}, {"w": "acme2", "exp": 4102444800}),
    ],
)
def test_minting_gives_name_keys(mint, asked, given):
    claims = mint(**asked)
    assert claims == given | {"t": claims["t"]}


def test_a_key_minted_just_after_a_release_is_for_the_next_owner(mint, ids):
    ids.delete("acme", session="chat", release=True)
    key = host_key(**mint(w="acme", s="chat"))
    namesake = ids.create("acme", session="chat")
    assert ids.check(key, "acme", session="chat").target.session_uid == namesake.uid


def test_nothing_is_minted_unless_honcho_agrees(client, honcho):
    honcho.will_answer(401, {"detail": "admins only"})
    assert client.post("/v3/keys?workspace_id=acme").json() == {"detail": "admins only"}
