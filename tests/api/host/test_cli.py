"""The rollout from the command line, as the manual takes an operator through it."""

import json
import shlex

import pytest
from typer.testing import CliRunner

from idledger.api.cli.main import app
from idledger.api.host.facade import load_map
from tests.api.host.chat import MAP_FILE
from tests.support import SECRET, host_key


@pytest.fixture
def run(chat, monkeypatch):
    monkeypatch.setenv("IDLEDGER_DATABASE_URL", chat.url)
    monkeypatch.setenv("IDLEDGER_JWT_SECRET", SECRET)

    def run(line, status=0):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in line else result.output

    return run


def test_the_rollout_and_the_way_back(chat, run):
    chat("CREATE TABLE api_keys (id serial PRIMARY KEY, jwt text, jwt_params jsonb)")
    chat("INSERT INTO api_keys (jwt) VALUES (%s), ('junk')", host_key(1_600_000_000, w="acme"))
    structure = chat.structure()
    assert "visits.inviter_name" in run(f"host adopt --map '{MAP_FILE}' --dry-run")
    assert "not set up" in run("host status", 1)
    assert "2 workspaces, 6 peers, 4 sessions" in run(f"host adopt --map '{MAP_FILE}'")
    assert run("host adopt --json")["events"] == 0
    assert "Next: idledger host reconcile" in run("host status")
    assert "Would fill 8 rows in 2 batches" in run("host reconcile --dry-run --batch-size 5")
    assert run("host reconcile --json")["filled"] == {"posts": 8}
    assert "version 2" in run("host remint --workspace other")
    assert "2: the key is malformed" in run("host remint --table api_keys")
    assert "ON UPDATE CASCADE" in run("host migrate --sql")
    steps = [run("host migrate --json")["migrated"] for _ in range(5)]
    assert steps == ["bridge", "expand", "backfill", "validate", "validate"]
    assert "Done: contract" in run("host migrate --to contract")
    assert "Done: undo contract" in run("host migrate --undo")
    run("host migrate --to sideways", 2)
    run("rename acme --peer bob --to rob")
    assert "posts" in run("merge acme --peer rob --into alice --dry-run")
    losses = run("host detach --dry-run")
    assert "peer bob in acme, now rob" in losses
    assert "api_keys 1: it is version 2" in losses
    run("host detach")
    assert chat.structure() == structure
    assert run("host status --json")["adopted"] is False


def test_honchos_map_takes_honchos_settings(chat, run, monkeypatch):
    monkeypatch.delenv("IDLEDGER_DATABASE_URL")
    monkeypatch.setenv("DB_CONNECTION_URI", chat.url)
    monkeypatch.setenv("DB_SCHEMA", "elsewhere")
    assert "no table workspaces in the schema elsewhere" in run("host adopt --map honcho", 1)
    assert load_map("honcho").entities["peer"].apart
