"""Commands against a host that is writing at the same time."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import IsolationLevel, errors

from tests.api.host.chat import eventually
from tests.support import refused

ADD_PERSON = "INSERT INTO people (team, name, plan) VALUES ('acme', %s, 'free')"


@pytest.fixture
def pool():
    with ThreadPoolExecutor(4) as threads:
        yield threads


@pytest.fixture
def stalled_rename(chat, ids, pool):
    """A rename of acme's bob that has locked his row, and goes on when this is called."""
    blocker = chat.connect()
    blocker.execute("SELECT FROM posts WHERE team = 'acme' AND author_name = 'bob' FOR UPDATE")
    rename = pool.submit(ids.rename, "acme", peer="bob", to="rob")
    chat.await_blocked()

    def finish():
        blocker.close()
        return rename.result()

    yield finish
    blocker.close()


def alone(chat, statement, *values):
    with chat.connect() as connection:
        connection.execute(statement, values or None)


def test_rows_that_race_a_rename_fail_cleanly_or_follow_it(chat, ids, pool, stalled_rename):
    insert = "INSERT INTO posts (team, room, author_name) VALUES ('acme', 'r1', 'bob')"
    post = pool.submit(alone, chat, insert)
    visit = pool.submit(alone, chat, "INSERT INTO visits (team, visitor) VALUES ('acme', 'bob')")
    twin = pool.submit(alone, chat, ADD_PERSON, "bob")
    chat.await_blocked(3)
    stalled_rename()
    assert isinstance(post.exception(), errors.ForeignKeyViolation)
    assert isinstance(twin.exception(), errors.UniqueViolation)
    visit.result()
    assert (
        chat.column("SELECT visitor FROM visits WHERE team = 'acme' AND visitor LIKE '_ob'")
        == ["rob"] * 2
    )


def test_a_long_rewrite_holds_up_no_other_workspace(chat, ids, host, stalled_rename):
    ids.rename("other", peer="bob", to="robert")
    chat.add_person("dave")
    assert ids.resolve("acme", peer="dave")
    acme = ids.resolve("acme").uid
    assert host.await_quiet(ids.resolve("other").uid, 5)
    assert not host.await_quiet(acme, 0.05)
    assert stalled_rename().name == "rob"
    assert host.await_quiet(acme, 5)


@pytest.mark.parametrize("level", [IsolationLevel.REPEATABLE_READ, IsolationLevel.SERIALIZABLE])
def test_an_old_snapshot_cannot_recreate_a_retired_name(chat, ids, level):
    with chat.connect() as old:
        old.isolation_level = level
        old.execute(ADD_PERSON, ["dave"])
        ids.rename("acme", peer="bob", to="rob")
        with pytest.raises(errors.SerializationFailure):
            old.execute(ADD_PERSON, ["bob"])


@pytest.mark.parametrize("verb", ["add_alias", "rename"])
def test_a_name_that_the_host_is_inserting_is_not_given_away(chat, ids, pool, verb):
    with chat.connect() as inserting:
        inserting.execute(ADD_PERSON, ["dave"])
        argument = {"name" if verb == "add_alias" else "to": "dave"}
        command = pool.submit(getattr(ids, verb), "acme", peer="bob", **argument)
        chat.await_blocked()
    with refused("name_taken"):
        command.result()


def test_concurrent_creates_of_one_name_agree(chat, ids, pool):
    uids = set(pool.map(lambda _: ids.create("acme", peer="dave").uid, range(4)))
    assert uids == set(chat.column("SELECT id FROM people WHERE name = 'dave'"))


@pytest.mark.parametrize("step", ["none", "contract"])
def test_random_changes_under_a_writer_lose_nothing(chat, ids, host, pool, step):
    host.migrate(step)
    peers = [ids.create("acme", peer=f"p{number}").uid for number in range(6)]
    acme, room = ids.resolve("acme").uid, ids.resolve("acme", session="r1").uid
    snapshots = "SELECT id, body, snapshot::text FROM posts ORDER BY id"
    before, written, stop = chat(snapshots), {}, threading.Event()

    def write(seed):
        chance = random.Random(seed)
        with chat.connect(autocommit=True) as connection:
            while not stop.is_set():
                uid = chance.choice(peers)
                peer = ids.resolve(acme, peer=uid)
                names = [peer.workspace_id, ids.resolve(acme, session=room).name, peer.name]
                snapshot = f'{{"by":   "{peer.name}"}}'
                try:
                    with connection.transaction():
                        connection.execute(
                            "INSERT INTO members (team, room, person) VALUES (%s, %s, %s) "
                            "ON CONFLICT DO NOTHING",
                            names,
                        )
                        (post,) = connection.execute(
                            "INSERT INTO posts (team, room, author_name, snapshot) "
                            "VALUES (%s, %s, %s, %s) RETURNING id",
                            [*names, snapshot],
                        ).fetchone()
                        connection.execute(
                            "INSERT INTO visits (team, visitor) VALUES (%s, %s)", names[::2]
                        )
                    written[post] = (peer.uid, snapshot)
                except (errors.ForeignKeyViolation, errors.DeadlockDetected):
                    pass

    writers, chance, live = (
        [pool.submit(write, seed) for seed in (1, 2)],
        random.Random(7),
        peers[:],
    )
    try:
        for number in range(16):
            count = len(written)
            eventually(lambda count=count: len(written) > count or any(w.done() for w in writers))
            if number % 4 == 3:
                merged = live.pop(chance.randrange(len(live)))
                ids.merge(acme, peer=merged, into=chance.choice(live))
            else:
                address = chance.choice([{}, {"session": room}, {"peer": chance.choice(live)}])
                ids.rename(acme, **address, to=f"name{number}")
    finally:
        stop.set()
    for writer in writers:
        writer.result()

    assert chat(snapshots) == before + [(id_, "", written[id_][1]) for id_ in sorted(written)]
    authors = dict(
        chat(
            "SELECT s.id, p.id FROM posts s "
            "JOIN people p ON (p.team, p.name) = (s.team, author_name)"
        )
    )
    survivors = {uid: ids.resolve(acme, peer=uid).uid for uid in peers}
    assert all(authors[id_] == survivors[uid] for id_, (uid, _) in written.items())
    visitors = "SELECT count(*) FROM visits v JOIN people p ON (p.team, p.name) = (v.team, visitor)"
    assert chat.one(visitors) == 6 + len(written)


def test_a_merge_does_not_mistake_a_namesake_for_the_peer(chat, ids, pool):
    chat.add_person("dave")
    with chat.connect() as replacing:
        replacing.execute("SELECT FROM people WHERE name = 'dave' FOR UPDATE")
        merge = pool.submit(ids.merge, "acme", peer="dave", into="alice")
        chat.await_blocked()
        replacing.execute("DELETE FROM people WHERE name = 'dave'")
        (namesake,) = replacing.execute(f"{ADD_PERSON} RETURNING id", ["dave"]).fetchone()
    merge.result()
    assert ids.unmerge("acme", peer="dave").uid == namesake
    assert chat.column("SELECT id FROM people WHERE name = 'dave'") == [namesake]


def test_a_workspace_rename_does_not_wait_for_anothers_rows(chat, ids):
    chat("INSERT INTO jobs (key, team) VALUES ('sweep:acme:other', 'other')")
    with chat.connect() as worker:
        worker.execute("SELECT FROM jobs WHERE team = 'other' FOR UPDATE")
        ids.rename("acme", to="acme2")
    assert chat.column("SELECT key FROM jobs WHERE key ~ 'sweep'") == ["sweep:acme:other"]
