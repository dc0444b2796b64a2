"""Filterable JSON, and the backfill of old rows."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from idledger.api import connect
from idledger.api.host.facade import Host, Pace
from tests.api.host.chat import MAP
from tests.support import FakeTime, sql


def old_posts(chat, count, tags='{"reviewer": "bob"}', at="2024-01-01Z"):
    """Rows as they were written before the triggers."""
    chat("SET session_replication_role = replica")
    chat(
        "INSERT INTO posts (team, room, author_name, tags, created_at) "
        "SELECT 'acme', 'r1', 'bob', %s, %s FROM generate_series(1, %s)",
        tags, at, count,
    )  # fmt: skip
    chat("RESET session_replication_role")


def tags(chat, post):
    return chat.one("SELECT tags FROM posts WHERE id = %s", post)


def test_new_writes_gain_the_uid_beside_the_name(chat, ids):
    bob, room = ids.resolve("acme", peer="bob").uid, ids.resolve("acme", session="r2").uid
    ids.rename("acme", peer="bob", to="rob")
    for given, stored in [
        ({"reviewer": "rob"}, {"reviewer_uid": bob}),
        ({"reviewer": "bob", "reviewer_uid": "made up"}, {"reviewer_uid": bob}),
        ({"origin": {"room": "r2"}}, {"origin": {"room": "r2", "room_uid": room}}),
        ({"reviewer": "nobody"}, {}),
        ({"reviewer": ["rob"], "origin": "r2"}, {}),
        ({"origin": ["r2"]}, {}),
    ]:
        assert tags(chat, chat.post("alice", given)) == given | stored
    assert tags(chat, chat.post("alice", '"only text"')) == "only text"


def test_a_row_keeps_its_uid_when_the_name_changes_hands(chat, ids):
    bob, post = ids.resolve("acme", peer="bob").uid, chat.post("alice", {"reviewer": "bob"})
    ids.rename("acme", peer="bob", to="rob")
    ids.release("acme", peer="rob", name="bob")
    chat.add_person("bob")
    chat("UPDATE posts SET tags = %s WHERE id = %s", {"reviewer": "bob", "seen": 1}, post)
    assert tags(chat, post)["reviewer_uid"] == bob


def test_the_filter_finds_renamed_and_merged_peers(chat, ids, host):
    host.reconcile()
    ids.merge("acme", peer="bob", into="alice")
    ids.rename("acme", peer="alice", to="alicia")
    chat.post("carol", {"reviewer": "alicia"})
    posts = sa.table("posts", sa.column("tags"), schema="Chat App")

    def reviewers(peer):
        found = sa.select(posts).where(host.filter(posts.c.tags, "reviewer", "acme", peer=peer))
        with ids.parts.database.connect() as connection:
            return sorted(row.tags["reviewer"] for row in connection.core.execute(found))

    assert reviewers("alicia") == ["alice", "alicia", "bob", "bob"]
    ids.unmerge("acme", peer="bob")
    assert reviewers("bob") == ["bob", "bob"]


def test_reconcile_fills_reports_and_is_idempotent(chat, ids, host):
    old_posts(chat, 3, '{"reviewer": "ghost", "n": 1.10}')
    before = chat.dump()
    rehearsed = host.reconcile(Pace(batch_size=4, dry_run=True))
    assert chat.dump() == before
    done = host.reconcile(Pace(batch_size=4))
    assert done == rehearsed
    assert (done.filled, done.batches, done.unresolved_count) == ({"posts": 8}, 3, 3)
    assert list(vars(done.unresolved[0]).values()) == ["posts.tags.reviewer", "acme", "ghost", 3]
    sizes = "SELECT count(*) FROM posts WHERE tags ? 'reviewer_uid' GROUP BY xmin::text"
    assert chat.column(sizes) == [4, 4]
    assert host.reconcile().filled == {}
    assert host.status().backlog == {"posts": 3}


def test_an_old_row_gets_the_owner_that_its_name_had_then(chat, ids, host):
    first = chat.add_person("dave")
    chat("DELETE FROM people WHERE name = 'dave'")
    second = chat.add_person("dave")
    old_posts(chat, 1, '{"reviewer": "dave"}')
    old_posts(chat, 1, '{"reviewer": "dave"}', at="2999-01-01Z")
    host.reconcile()
    uids = "SELECT tags->>'reviewer_uid' FROM posts WHERE tags->>'reviewer' = 'dave' ORDER BY id"
    assert chat.column(uids) == [first, second]


def test_the_rate_is_kept(chat, host):
    old_posts(chat, 92)
    time = FakeTime()
    started, seen = time.now, []
    with connect(chat.url, clock=time.clock) as ids:
        Host(ids).reconcile(
            Pace(30, rate=10, progress=lambda *at: seen.append((*at, time.now - started)))
        )
    assert seen == [(30, 100, 0), (60, 100, 3), (90, 100, 6), (100, 100, 9)]
    assert time.now - started == 10


def test_a_hosts_concurrent_update_is_not_overwritten(chat, ids, host):
    with chat.connect() as editing, ThreadPoolExecutor(1) as pool:
        editing.execute("""UPDATE posts SET tags = tags || '{"edited": true}' WHERE id = 1""")
        editing.execute("""UPDATE posts SET tags = '{"reviewer": "carol"}' WHERE id = 2""")
        running = pool.submit(host.reconcile)
        chat.await_blocked()
        editing.commit()
        assert running.result().filled == {"posts": 7}
    alice, carol = (ids.resolve("acme", peer=name).uid for name in ("alice", "carol"))
    assert tags(chat, 1) == {"reviewer": "alice", "reviewer_uid": alice, "edited": True}
    assert tags(chat, 2) == {"reviewer": "carol", "reviewer_uid": carol}


def test_four_reconcilers_two_of_them_killed_do_each_row_once(chat, ids):
    old_posts(chat, 992)
    chat(
        """
        CREATE TABLE touched (id bigint);
        CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO "Chat App".touched VALUES (NEW.id);
            SET LOCAL lock_timeout = 0;
            PERFORM pg_advisory_xact_lock_shared(1);
            RETURN NULL;
        END $$;
        CREATE TRIGGER touch AFTER UPDATE ON posts FOR EACH ROW EXECUTE FUNCTION touch();
        SELECT pg_advisory_lock(1)
        """
    )
    command = [sys.executable, "-c", "from idledger.api.cli.main import main; main()"]
    command += ["host", "reconcile", "--batch-size", "25"]
    environment = os.environ | {"IDLEDGER_DATABASE_URL": chat.url}
    running = [
        subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) for _ in range(4)
    ]
    try:
        chat.await_blocked(4)  # Each is in the middle of a batch.
        for victim in running[:2]:
            victim.kill()
            victim.wait()
        chat("SELECT pg_advisory_unlock(1)")
        assert [survivor.wait(120) for survivor in running[2:]] == [0, 0]
    finally:
        for process in running:
            process.kill()
    assert chat("SELECT count(*), count(DISTINCT id) FROM touched") == [(1000, 1000)]
    assert chat.one("SELECT count(*) FROM posts WHERE tags ? 'reviewer_uid'") == 1000
    assert (
        sql(ids, "SELECT job FROM idledger_host_claims UNION SELECT job FROM idledger_host_jobs")
        == []
    )


@pytest.mark.parametrize("escape", [r"\u0000", r"\ud83d"])
def test_json_that_postgresql_cannot_look_into_is_stored_as_it_is(chat, unadopted, escape):
    document = f'{{"reviewer": "bob", "text": "{escape}"}}'
    chat("ALTER TABLE posts ALTER tags TYPE json")
    old, host = chat.post("bob", document), Host(unadopted)
    host.adopt(MAP)
    new = chat.post("bob", document)
    host.reconcile()
    assert host.status().problems == []
    stored = dict(chat("SELECT id, tags::text FROM posts"))
    assert [stored.pop(old), stored.pop(new)] == [document, document]
    assert all("reviewer_uid" in tags for tags in stored.values())
