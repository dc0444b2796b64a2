"""Re-minting a gateway's keys."""

import json

import jwt
import pytest

from idledger.api.host.facade import KeyTable, Pace
from tests.support import SECRET, host_key, refused

KEYS = KeyTable("api_keys")
T = "2024-01-01T00:00:00Z"
SAME = object()


@pytest.fixture
def store(chat, request):
    """Adds a key to the gateway's table, and gives its id."""
    type_ = getattr(request, "param", "jsonb")
    chat(
        f"CREATE TABLE api_keys (id serial PRIMARY KEY, external text, jwt text, "
        f"jwt_params {type_})"
    )

    def store(claims, params=SAME, key=None):
        claims = {"t": T} | claims
        params = claims if params is SAME else params
        insert = (
            "INSERT INTO api_keys (external, jwt, jwt_params) VALUES ('sk-1', %s, %s) RETURNING id"
        )
        return chat.one(insert, key or host_key(**claims), params)

    return store


def read(chat, id_):
    ((key, params),) = chat("SELECT jwt, jwt_params::text FROM api_keys WHERE id = %s", id_)
    return jwt.decode(key, SECRET, ["HS256"], {"verify_exp": False}), params and json.loads(params)


def table(chat):
    return chat("SELECT id, external, jwt, jwt_params::jsonb FROM api_keys ORDER BY id")


@pytest.mark.parametrize("store", ["jsonb", "text"], indirect=True)
def test_name_keys_become_version_2_by_workspace_and_go_back(chat, ids, host, store):
    acme, bob = ids.resolve("acme").uid, ids.resolve("acme", peer="bob").uid
    claims = {"exp": "2999-01-01T00:00:00Z", "ad": False, "w": "acme", "p": "bob", "plan": "pro"}
    first, bare, other = store(claims), store({"w": "acme"}, None), store({"w": "other"})
    ids.merge("acme", peer="bob", into="alice")
    before = table(chat)

    assert host.remint(KEYS, "acme", Pace(dry_run=True)).changed == 2
    assert table(chat) == before
    assert not host.mints_uids(acme)
    assert host.remint(KEYS, "acme", Pace(batch_size=2)).changed == 2
    assert read(chat, first) == (claims | {"t": T, "v": 2, "w": acme, "p": bob},) * 2
    assert read(chat, bare) == ({"t": T, "v": 2, "w": acme}, None)
    assert read(chat, other)[0]["w"] == "other"
    assert (host.mints_uids(acme), host.mints_uids(ids.resolve("other").uid)) == (True, False)
    assert host.status().version_2 == ["acme"]

    again = host.remint(KEYS)
    assert (again.changed, again.unchanged) == (1, 2)
    assert [key.reason for key in host.detach(dry_run=True).keys] == ["it is version 2"] * 3
    assert host.remint(KEYS, "acme", undo=True).changed == 2
    assert host.status().version_2 == ["*", "-acme"]
    assert not host.mints_uids(acme)
    assert host.remint(KEYS, undo=True).changed == 1
    assert table(chat) == before
    assert [(k.id, k.reason) for k in host.detach(dry_run=True).keys] == [
        (str(first), "it spells an old name")
    ]


@pytest.mark.parametrize("wide", [{"w": "acme"}, {"ad": True}])
@pytest.mark.parametrize("wide_side", ["key", "params"])
def test_a_disagreement_is_repaired_to_the_narrower_for_good(
    chat, ids, host, store, wide, wide_side
):
    narrow = {"w": "acme", "p": "bob"}
    id_ = store(wide, narrow) if wide_side == "key" else store(narrow, wide)
    assert host.remint(KEYS).repaired == 1
    bob = ids.resolve("acme", peer="bob")
    by_uid = {"v": 2, "w": bob.workspace_uid, "p": bob.uid}
    assert read(chat, id_) == (by_uid | {"t": T}, by_uid)
    host.remint(KEYS, undo=True)
    for claims in read(chat, id_):
        key = host_key(**claims)
        assert ids.check(key, "acme", peer="bob").caller.key_version == 1
        assert not ids.check(key, "acme", peer="alice")


def test_the_sooner_expiry_wins(chat, host, store):
    id_ = store({"w": "acme", "exp": 4_000_000_000}, {"w": "acme", "exp": 3_000_000_000})
    host.remint(KEYS)
    assert [claims["exp"] for claims in read(chat, id_)] == [3_000_000_000] * 2


def test_what_cannot_be_reminted_safely_is_reported_and_left(chat, ids, host, store):
    bob = {"w": "acme", "p": "bob"}
    ids.rename("acme", peer="carol", to="caz")
    expected = {
        store({"ad": True}): "admin key",
        store(bob | {"exp": 1}): "expired",
        store(bob, bob | {"exp": 1}): "by jwt_params, the key has expired",
        store(bob, key=jwt.encode(bob, "another-secret-0123456789abcdef-0123")): "not signed",
        store(bob, {"w": "acme", "p": "alice"}): "contradict",
        store(bob, {"w": "other"}): "contradict",
        store(bob, {"w": "acme", "s": "r1"}): "contradict",
        store({"w": "acme", "p": "nobody"}): "does not resolve",
        store({"w": "acme", "p": "caz"}): "does not resolve",  # Minted before that name was hers.
        store({"w": "acme"}, {"w": "acme", "p": "nobody"}): "does not resolve",
        store({}): "no scope",
        store(bob, "[1]"): "not a JSON object",
        store({"aud": "idledger", "sub": "sam", "role": "support"}): "staff key",
    }
    before = table(chat)
    done = host.remint(KEYS)
    assert (done.changed, done.left_count, table(chat)) == (0, len(expected), before)
    for left in done.left:
        assert expected[int(left.id)] in left.reason


def test_undo_leaves_a_row_that_has_changed_since(chat, host, store):
    store({"w": "acme"})
    host.remint(KEYS)
    chat("""UPDATE api_keys SET jwt_params = jwt_params || '{"exp": 3000000000}'""")
    before = table(chat)
    assert "has changed" in host.remint(KEYS, undo=True).left[0].reason
    assert table(chat) == before


def test_columns_can_be_named(chat, host):
    chat("CREATE TABLE public.tokens (ref uuid PRIMARY KEY, token text, claims json)")
    chat(
        "INSERT INTO public.tokens VALUES (gen_random_uuid(), %s, %s)",
        host_key(t=T, w="acme"),
        {"w": "acme"},
    )
    with refused("invalid", "no column id"):
        host.remint(KeyTable("public.tokens"))
    assert host.remint(KeyTable("public.tokens", "ref", "token", "claims")).changed == 1
