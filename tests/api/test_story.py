"""The main job, from the first key to the last unmerge."""

import pytest

from tests.support import refused, sql


@pytest.mark.parametrize("version", [1, 2])
def test_an_old_key_follows_renames_and_a_merge(acme, version):
    key = acme.mint("acme", peer="alice", version=version)
    acme.create("acme", peer="carol")
    acme.rename("acme", to="acme-corp")
    acme.rename("acme-corp", peer="alice", to="alicia")
    survivor = acme.merge("acme-corp", peer="alicia", into="carol")

    assert survivor.aliases == ["alicia", "alice"]
    for workspace, peer in [("acme-corp", "carol"), ("acme", "alice"), ("acme", survivor.uid)]:
        decision = acme.check(key, workspace, peer=peer)
        assert decision
        assert decision.target.peer_uid == decision.caller.peer_uid == survivor.uid
        assert (decision.target.workspace_name, decision.target.peer_name) == ("acme-corp", "carol")
    for workspace, peer in [("acme-corp", "bob"), ("other", "alice"), ("acme-corp", None)]:
        assert acme.check(key, workspace, peer=peer).code == "out_of_scope"


def test_a_released_name_goes_to_a_stranger_and_its_old_key_does_not(acme):
    old = acme.mint("acme", peer="alice", version=1)
    acme.rename("acme", peer="alice", to="alicia")
    with refused("name_retired"):
        acme.create("acme", peer="alice")
    acme.release("acme", peer="alicia", name="alice")
    acme.create("acme", peer="alice")
    new = acme.mint("acme", peer="alice", version=1)

    reach = [[bool(acme.check(k, "acme", peer=p)) for p in ("alicia", "alice")] for k in (old, new)]
    assert reach == [[True, False], [False, True]]


def test_unmerging_the_middle_of_a_chain_takes_its_own_merged_peers_along(acme):
    acme.create("acme", peer="carol")
    key = acme.mint("acme", peer="carol")
    acme.merge("acme", peer="carol", into="bob")
    acme.merge("acme", peer="bob", into="alice")
    assert acme.check(key, "acme", peer="alice")

    preview = acme.unmerge("acme", peer="bob", dry_run=True)
    assert preview.names == ["bob", "carol"]
    assert acme.unmerge("acme", peer="bob").aliases == ["carol"]
    assert acme.check(key, "acme", peer="bob")
    assert not acme.check(key, "acme", peer="alice")


def test_replay_gives_the_same_rows(acme):
    acme.add_alias("acme", peer="bob", name="bob@example.com")
    acme.merge("acme", peer="bob", into="alice")
    acme.rename("acme", peer="alice", to="bob")
    acme.delete("other", release=True)
    tables = ("idledger_live_names", "idledger_aliases", "idledger_name_history")
    before = [set(sql(acme, f"SELECT * FROM {table}")) for table in tables]

    sql(acme, "DELETE FROM idledger_live_names")
    with refused("unavailable", "replay"):
        acme.resolve("acme")
    acme.replay()

    assert [set(sql(acme, f"SELECT * FROM {table}")) for table in tables] == before
    assert [entity.name for entity in acme.list("acme")] == ["bob"]
    assert [event.type for event in acme.history("acme", peer="bob")][-3:] == [
        "peer.merged",
        "peer.absorbed",
        "peer.renamed",
    ]
