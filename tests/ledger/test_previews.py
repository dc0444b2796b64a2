"""A preview says which names move and whose keys gain or lose what, and writes nothing."""

import pytest

from tests.support import log_length, refused


@pytest.fixture
def chain(acme):
    acme.create("acme", peer="carol")
    acme.add_alias("acme", peer="carol", name="carol@example.com")
    acme.merge("acme", peer="carol", into="bob")
    return acme


def changes(preview):
    return {(change.keys_of.name, change.effect, change.access_to.name) for change in preview.keys}


def test_a_merge(chain):
    before = log_length(chain)
    preview = chain.merge("acme", peer="bob", into="alice", dry_run=True)

    assert (preview.changed, preview.peer.name, preview.survivor.name) == (True, "bob", "alice")
    assert preview.names == ["bob", "carol", "carol@example.com"]
    assert changes(preview) == {
        ("bob", "gain", "alice"),
        ("carol", "gain", "alice"),
        ("alice", "gain", "bob"),
    }
    assert log_length(chain) == before
    assert chain.resolve("acme", peer="carol").name == "bob"


def test_an_unmerge_at_the_far_end_of_a_chain(chain):
    chain.merge("acme", peer="bob", into="alice")
    before = log_length(chain)
    preview = chain.unmerge("acme", peer="carol", dry_run=True)

    assert (preview.peer.name, preview.survivor.name) == ("carol", "alice")
    assert preview.names == ["carol", "carol@example.com"]
    assert changes(preview) == {
        ("carol", "lose", "alice"),
        ("alice", "lose", "carol"),
        ("bob", "lose", "carol"),
    }
    assert log_length(chain) == before


def test_what_is_already_true_changes_nothing(chain):
    preview = chain.merge("acme", peer="carol", into="bob", dry_run=True)
    assert (preview.changed, preview.names, preview.keys) == (False, [], [])


def test_a_preview_refuses_what_the_command_would(chain):
    with refused("merged"):
        chain.merge("acme", peer="alice", into="carol", dry_run=True)
    with refused("name_taken"):
        chain.unmerge("acme", peer="carol", to="alice", dry_run=True)


def test_a_preview_does_not_wait_for_a_released_name(chain, time):
    chain.delete("acme", peer="alice", release=True)
    now = time.now
    assert chain.unmerge("acme", peer="carol", to="alice", dry_run=True).peer.name == "alice"
    assert time.now == now
