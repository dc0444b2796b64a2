import jwt
import pytest

from tests.support import SECRET, host_key


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("acme --peer alice --version 1", {"w": "acme", "p": "alice"}),
        ("acme --session later --version 1", {"w": "acme", "s": "later"}),
        ("--admin", {"ad": True}),
        ("--admin --expires 2100-01-01", {"ad": True, "exp": 4102444800}),
        ("--support dana", {"aud": "idledger", "sub": "dana", "role": "support"}),
        ("--operator omar", {"aud": "idledger", "sub": "omar", "role": "operator"}),
    ],
)
def test_mint_prints_only_the_key(cli, line, expected):
    claims = jwt.decode(cli.key(line), SECRET, ["HS256"], options={"verify_aud": False})
    del claims["t"]
    assert claims == expected


def test_keys_hold_uids_by_default(cli):
    claims = jwt.decode(cli.json("mint acme")["key"], SECRET, ["HS256"])
    assert (claims["v"], claims["w"]) == (2, cli.json("resolve acme")["uid"])


@pytest.mark.parametrize(
    "line", ["", "acme --admin", "--admin --expires soon", "--admin --expires 2001-01-01"]
)
def test_mint_refuses(cli, line):
    assert cli.json(f"mint {line}", status=1)["code"] == "invalid"


def test_mint_says_that_the_secret_is_missing(cli, monkeypatch):
    monkeypatch.delenv("IDLEDGER_JWT_SECRET")
    result = cli("mint --admin", status=1)
    assert "IDLEDGER_JWT_SECRET" in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("saved_as", ["{}", "{}\r\n", "\ufeff{}\n", "Bearer {}\n"])
def test_check_reads_a_key_from_standard_input(cli, saved_as):
    stdin = saved_as.format(cli.key("acme --peer alice")).encode()
    assert cli("check - acme --peer alice", stdin=stdin).stdout.startswith("allowed\n")


def test_a_denial_gives_its_code_and_whose_key_it_was(cli):
    key = cli.key("acme --peer alice")
    shown = cli(f"check {key} acme --peer bob", status=1).stdout
    assert shown.startswith("denied: out_of_scope")
    assert "peer alice" in shown
    denial = cli.json(f"check {key} acme --peer bob", status=1)
    assert (denial["allowed"], denial["caller"]["peer_name"]) == (False, "alice")


def test_other_denials(cli):
    assert cli.json("check - acme", stdin=b"\xff", status=1)["code"] == "invalid_key"
    assert cli.json("check", host_key(w="acme", exp=1), "acme", status=1)["code"] == "expired_key"
    assert cli.json("check", cli.key("acme"), "acme", "--admin", status=1)["code"] == "out_of_scope"


@pytest.mark.parametrize("option", ["", "--json"])
@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("{key}", 2),
        ("check acme {key}", 2),
        ("check {key} {key}", 2),
        ("check {key} acme --peer {key}", 2),
        ("check Bearer {key} acme", 2),
        ("check - acme {key}", 2),
        ("check --key={key} acme", 2),
        ("explain {key} {key}", 2),
        ("resolve {key}", 2),
        ("rename acme --to {key}", 1),
        ("list --limit {key}", 2),
        ("apply {key}", 1),
    ],
)
def test_a_key_in_the_wrong_place_is_not_echoed(cli, line, status, option):
    key = cli.key("acme")
    printed = cli(f"{line.format(key=key)} {option}", status=status).output
    assert not [part for part in key.split(".") if part[:20] in printed]
