import getpass
from pathlib import Path

import pytest

from idledger.api import connect
from tests.support import SECRET, log_length


def events():
    with connect(create=False) as ids:
        return log_length(ids)


def test_an_old_key_outlives_renames_and_a_merge(shell, url, monkeypatch):
    monkeypatch.setenv("IDLEDGER_DATABASE_URL", url)
    monkeypatch.setenv("IDLEDGER_JWT_SECRET", SECRET)
    shell("create acme")
    uids = {p: shell.json("create acme --peer", p)["uid"] for p in ("alice", "bob", "carol")}
    key = shell.key("acme --peer alice --version 1")

    assert "Renamed workspace acme to corp" in shell("rename acme --to corp").stdout
    shell("rename corp --peer alice --to alicia")
    assert "Merged peer alicia into bob" in shell("merge corp --peer alicia --into bob").stdout

    assert shell.json("check", key, "corp", "--peer", "bob")["target"]["peer_uid"] == uids["bob"]
    shell("check", key, "corp", "--peer", "carol", status=1)
    found = shell.json("resolve acme --peer alice")
    assert (found["id"], found["workspace_id"]) == ("bob", "corp")
    assert sorted(found["aliases"]) == ["alice", "alicia"]

    assert shell.json("unmerge corp --peer alicia")["uid"] == uids["alice"]
    shell("check", key, "corp", "--peer", "bob", status=1)
    shell("check", key, "corp", "--peer", "alicia")


def test_a_command_that_is_already_true_says_so(cli):
    before = events()
    assert cli("create acme --peer alice").stdout.startswith("Already so: peer acme/alice\n")
    assert events() == before


def test_create_takes_a_uid_and_a_session(cli):
    uid = "V1StGXR8_Z5jdHi6B-myT"
    made = cli.json(f"create acme --session s1 --uid {uid}")
    assert (made["kind"], made["id"], made["uid"]) == ("session", "s1", uid)
    assert cli(f"resolve acme --session {uid}").stdout.startswith("session acme/s1\n")


def test_the_reason_and_the_system_user_are_recorded(cli):
    cli("rename acme --peer alice --to ana --reason 'ticket {7}'")
    with connect() as ids:
        event = ids.history("acme", peer="ana")[-1]
    assert (event.reason, event.actor) == ("ticket {7}", getpass.getuser())


def test_resolve_as_of_a_position(cli):
    cli("rename acme --peer alice --to ana")
    assert cli.json("resolve acme --peer alice --at 3")["id"] == "alice"
    assert cli.json("resolve acme --peer alice --at 4")["id"] == "ana"


def test_previews_say_who_gains_and_loses_and_write_nothing(cli):
    before = events()
    assert cli("merge acme --peer bob --into alice --dry-run").stdout.splitlines() == [
        "Would merge bob into alice",
        "  Names that would lead to alice: bob",
        "  Keys of bob would gain access to alice",
        "  Keys of alice would gain access to bob",
        "Nothing was written.",
    ]
    assert cli.json("merge acme --peer bob --into alice --dry-run")["names"] == ["bob"]
    assert events() == before

    cli("merge acme --peer bob --into alice")
    assert "Already so" in cli("merge acme --peer bob --into alice --dry-run").stdout
    assert "Keys of bob would lose access to alice" in cli("unmerge acme -p bob --dry-run").stdout
    assert cli.json("resolve acme --peer bob")["id"] == "alice"


def test_an_alias_is_added_and_released(cli):
    cli("alias acme --peer alice --name a@example.com")
    assert cli.json("resolve acme --peer a@example.com")["id"] == "alice"
    assert cli.json("release acme --peer alice --name a@example.com")["aliases"] == []
    assert cli.json("resolve acme --peer a@example.com", status=1)["code"] == "not_found"


@pytest.mark.parametrize(("option", "then"), [("", "deleted"), ("--release", "not_found")])
def test_delete_keeps_the_names_unless_told_otherwise(cli, option, then):
    assert cli.json(f"delete acme --peer bob {option}")["deleted"] is True
    assert cli.json("resolve acme --peer bob", status=1)["code"] == then


@pytest.mark.parametrize(
    "line",
    [
        "rename acme -p bob --to b",
        "merge acme -p bob --into alice",
        "alias acme -p bob --name b",
        "delete acme -p bob",
    ],
)
def test_expected_version_makes_a_command_conditional(cli, line):
    assert cli.json(f"{line} --expected-version 2", status=1)["code"] == "version_conflict"
    cli(f"{line} --expected-version 1")


def test_an_empty_peer_never_means_the_workspace(cli):
    assert cli.json("delete acme --peer ''", status=1)["code"] == "invalid"
    assert cli.json("resolve acme")["deleted"] is False


def test_lists_are_tables_and_go_on_by_cursor(cli):
    cli("create acme --session s1")
    assert [line.split()[0] for line in cli("list").stdout.splitlines()] == ["NAME", "acme"]
    assert [e["id"] for e in cli.json("list acme --kind session")["items"]] == ["s1"]

    first = cli("list acme --limit 1")
    second = cli.json("list acme --limit 1", first.stderr.split()[-1])
    assert "alice" in first.stdout
    assert ([e["id"] for e in second["items"]], second["next"]) == (["bob"], None)
    cli("list --kind session", status=2)


@pytest.mark.parametrize(
    "line",
    [
        "list",
        "resolve acme",
        "check key acme",
        "mint --admin",
        "merge acme -p a --into b --dry-run",
        "rename acme --to b",
        "create acme --peer alice",
        "apply - --dry-run",
    ],
)
def test_no_ledger_is_made_by_accident(shell, line):
    assert "idledger init" in shell(line, status=1, stdin="op,workspace").stderr
    assert list(Path().iterdir()) == []


def test_a_bad_name_makes_no_ledger(shell):
    assert "invalid: 'a b' is not a valid name" in shell("create 'a b'", status=1).stderr
    assert list(Path().iterdir()) == []
