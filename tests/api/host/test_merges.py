"""Merges settle collisions and are journalled; unmerges take them back."""

import random
from datetime import UTC, datetime

import pytest

from tests.api.host.chat import IDS
from tests.support import sql

ACME = "team = 'acme'"


def member(chat, name, **columns):
    for column, value in columns.items():
        chat(
            f"UPDATE members SET {column} = %s WHERE {ACME} AND room = 'r1' AND person = %s",
            value,
            name,
        )


def test_a_merge_repoints_rows_and_folds_those_that_collide(chat, ids):
    before = chat.dump()
    preview = ids.merge("acme", peer="bob", into="alice", dry_run=True)
    assert chat.dump() == before
    assert preview.rows == {
        "avatars": 1, "dossiers": 5, "findings": 5, "jobs": 3, "members": 2, "people": 3,
        "posts": 2, "visits": 1,
    }  # fmt: skip
    assert "Posts mention people in free text." in preview.notes

    ids.merge("acme", peer="bob", into="alice")
    after = chat.dump()
    for table in ("posts", "findings", "avatars", "visits"):
        assert len(after[table]) == len(before[table])
    assert chat(f"SELECT room FROM members WHERE {ACME} AND person = 'alice' ORDER BY 1") == [
        ("r1",),
        ("r2",),
    ]
    assert chat(f"SELECT keeper, subject, reads FROM dossiers WHERE {ACME} ORDER BY 1, 2") == [
        ("alice", "alice", 4), ("alice", "carol", 1), ("carol", "alice", 2), ("carol", "carol", 1),
    ]  # fmt: skip
    alice, carol = chat.column(f"SELECT notes FROM people WHERE {ACME} ORDER BY name")
    assert alice == {
        "self": ["I am alice", "I am bob", "alice on bob", "bob on alice"], "seen": {"r1": 1},
    }  # fmt: skip
    assert carol["about_alice"] == ["carol on alice", "carol on bob"]
    assert chat(f"SELECT key, payload->'notify' FROM jobs WHERE {ACME} ORDER BY 1") == [
        ("digest:acme:r1:alice", ["alice"]), ("digest:acme:r1:carol", ["alice"]),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("alice", "bob", "merged"),
    [
        (
            {"tracked": True, "a": 1},
            {"tracked": False, "a": 2, "b": 2},
            {"tracked": False, "a": 1, "b": 2},
        ),
        ({"tracked": False}, {"tracked": True, "muted": True}, {"tracked": False, "muted": True}),
        ({"tracked": True}, {}, {}),
        ({}, {"tracked": True, "muted": False}, {}),
        ({"tracked": True}, {"tracked": True}, {"tracked": True}),
    ],
)
def test_the_stricter_setting_is_kept(chat, ids, alice, bob, merged):
    member(chat, "alice", settings=alice, until="2021-01-01Z")
    member(chat, "bob", settings=bob, since="2024-01-01Z")
    ids.merge("acme", peer="bob", into="alice")
    assert chat(
        f"SELECT settings, since, until FROM members "
        f"WHERE {ACME} AND room = 'r1' AND person = 'alice'"
    ) == [(merged, datetime(2024, 1, 1, tzinfo=UTC), None)]


@pytest.mark.parametrize("chat", IDS, indirect=True)
def test_an_unmerge_restores_every_row(chat, ids):
    member(chat, "bob", settings={"tracked": False})
    chat(f"UPDATE people SET settings = 'null' WHERE {ACME} AND name = 'bob'")
    before, key = chat.dump(), ids.mint("acme", peer="bob")
    ids.merge("acme", peer="bob", into="alice")
    preview = ids.unmerge("acme", peer="bob", dry_run=True)
    assert preview.rows["posts"] == 2
    assert "Rows written since the merge stay with the survivor." in preview.notes
    ids.unmerge("acme", peer="bob")
    assert chat.dump() == before
    assert not ids.check(key, "acme", peer="alice")


def test_an_unmerge_follows_the_renames_made_since(chat, ids):
    before = chat.dump()
    ids.merge("acme", peer="bob", into="alice")
    renames = [({"peer": "alice"}, "al"), ({"peer": "carol"}, "caz"), ({"session": "r1"}, "hall")]
    for address, name in renames:
        ids.rename("acme", **address, to=name)
    ids.rename("acme", to="acme2")
    ids.unmerge("acme", peer="bob", to="rob")
    for address, _ in [*renames, ({"peer": "bob"}, ""), ({}, "")]:
        ids.rename("acme", **address, to=next(iter(address.values()), "acme"))
    assert chat.dump() == before


def test_what_is_written_after_a_merge_stays_with_the_survivor(chat, ids):
    ids.merge("acme", peer="bob", into="alice")
    post = chat.post("alice")
    # This dossier was bob's alone, and now the survivor has a finding in it too.
    chat("INSERT INTO findings (team, keeper, subject) VALUES ('acme', 'alice', 'carol')")
    chat(f"UPDATE people SET notes = jsonb_insert(notes, '{{self,9}}', '\"new\"') WHERE {ACME}")
    chat(f"DELETE FROM posts WHERE {ACME} AND room = 'r2'")
    chat(f"DELETE FROM rooms WHERE {ACME} AND name = 'r2'")
    chat("INSERT INTO rooms (team, name) VALUES ('acme', 'r2')")
    chat("INSERT INTO members (team, room, person) VALUES ('acme', 'r2', 'alice')")

    ids.unmerge("acme", peer="bob")
    assert chat.one("SELECT author_name FROM posts WHERE id = %s", post) == "alice"
    keepers = f"SELECT keeper FROM findings WHERE {ACME} AND subject = 'carol' ORDER BY 1"
    assert chat.column(keepers) == ["alice", "bob", "carol"]
    assert chat.column(f"SELECT notes->'self' FROM people WHERE {ACME} ORDER BY name")[:2] == [
        ["I am alice", "new"], ["I am bob"],
    ]  # fmt: skip
    assert chat.column(f"SELECT person FROM members WHERE {ACME} AND room = 'r2'") == ["alice"]


def test_unmerging_one_peer_keeps_the_privacy_of_another(chat, ids):
    chat(f"UPDATE people SET settings = '{{\"tracked\": false}}' WHERE {ACME} AND name <> 'alice'")
    ids.merge("acme", peer="bob", into="alice")
    ids.merge("acme", peer="carol", into="alice")
    ids.unmerge("acme", peer="bob")
    settings = chat.one(f"SELECT settings FROM people WHERE {ACME} AND name = 'alice'")
    assert settings == {"tracked": False}


@pytest.mark.parametrize("seed", range(4))
def test_merges_can_be_taken_back_in_any_order(chat, ids, host, seed):
    chat.add_person("dave")
    chat("INSERT INTO dossiers (team, keeper, subject) VALUES ('acme', 'bob', 'dave')")
    chat("INSERT INTO findings (team, keeper, subject) VALUES ('acme', 'bob', 'dave')")
    before, chance = chat.dump(), random.Random(seed)
    live, merged = ["alice", "bob", "carol", "dave"], []
    for _ in range(9):
        if len(live) > 1 and (not merged or chance.random() < 0.65):
            peer, into = chance.sample(live, 2)
            ids.merge("acme", peer=peer, into=into)
            live.remove(peer)
            merged.append(peer)
        else:
            live.append(merged.pop(chance.randrange(len(merged))))
            ids.unmerge("acme", peer=live[-1])
    for peer in merged:
        ids.unmerge("acme", peer=peer)
    assert chat.dump() == before


def test_an_unmerge_separates_the_keys_even_if_the_rows_cannot_go_back(chat, ids, host):
    key = ids.mint("acme", peer="bob")
    ids.merge("acme", peer="bob", into="alice")
    chat("ALTER TABLE posts ADD CHECK (author_name <> 'bob') NOT VALID")
    ids.unmerge("acme", peer="bob")
    assert not ids.check(key, "acme", peer="alice")
    assert (
        chat.one(f"SELECT id FROM people WHERE {ACME} AND name = 'bob'")
        == ids.resolve("acme", peer="bob").uid
    )
    assert "its rows stay with the survivor" in host.status().problems[0]


@pytest.mark.parametrize("deleted", ["by the host", "by a command"])
def test_no_journal_outlives_the_survivor(chat, ids, host, deleted):
    for name in ("dave", "erin"):
        chat.add_person(name)
    ids.merge("acme", peer="bob", into="alice")
    kept = sql(ids, "SELECT count(*) FROM idledger_host_journal")
    ids.merge("acme", peer="dave", into="erin")
    assert sql(ids, "SELECT count(*) FROM idledger_host_journal") > kept
    if deleted == "by the host":
        chat("DELETE FROM people WHERE name = 'erin'")
        host.hear()
    else:
        ids.delete("acme", peer="erin")
    assert sql(ids, "SELECT count(*) FROM idledger_host_journal") == kept
