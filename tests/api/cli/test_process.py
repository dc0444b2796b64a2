"""What only a real process shows: terminals, pipes, signals and imports."""

import json
import os
import pty
import re
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from tests.postgres import free_port
from tests.programs import IDLEDGER, PATIENCE, ROOT, do_the_main_job, printed, run, started
from tests.servers import listening
from tests.support import SECRET


def on_a_terminal(*arguments, typed=b""):
    ours, its = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        [IDLEDGER, *arguments], stdin=its, stdout=its, stderr=its, env=environment
    ) as process:
        os.close(its)
        os.write(ours, typed)
        screen = b""
        with suppress(OSError):  # How Linux says that the other end has closed.
            while chunk := os.read(ours, 65536):
                screen += chunk
    os.close(ours)
    return process.returncode, screen.decode()


def test_help_loads_nothing_heavy():
    imports = run(IDLEDGER, "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    loaded = set(re.findall(r"\| +(\w+)", imports))
    assert "typer" in loaded
    assert not loaded & {"sqlalchemy", "pydantic", "fastapi", "psycopg", "jwt", "alembic"}


def test_a_progress_bar_shows_on_a_terminal_only(cli):
    Path("peers.csv").write_text("op,workspace,peer\n" + "create,acme,p\n" * 30)
    status, screen = on_a_terminal("apply", "peers.csv")
    assert (status, "30/30" in screen) == (0, True)
    assert run(IDLEDGER, "apply", "peers.csv").stderr == ""


def test_a_terminal_is_asked_before_a_workspace_is_deleted(cli):
    assert on_a_terminal("delete", "acme", typed=b"\n")[0] == 1
    cli("resolve acme")
    assert on_a_terminal("delete", "acme", typed=b"y\n")[0] == 0
    assert cli.json("resolve acme", status=1)["code"] == "deleted"


def test_a_terminal_that_cannot_spell_an_alias(cli):
    cli("alias acme --peer bob --name 李")
    latin = os.environ | {"PYTHONIOENCODING": "latin-1"}
    assert "\\u674e" in run(IDLEDGER, "list", "acme", env=latin).stdout


def test_a_reader_that_leaves_early_causes_no_complaint(cli):
    with subprocess.Popen(
        [IDLEDGER, "list"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_serve_says_where_it_is_and_stops_cleanly(cli):
    key = cli.key("acme")
    with started(IDLEDGER, "serve", port=free_port()) as server, server.client(key) as client:
        assert printed(server, r"serving at (\S+)") == server.url
        assert printed(server, r"admin key +run `(.*)`") == "idledger mint --admin"
        assert client.get("/v1/check?workspace=acme").json()["allowed"] is True
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0


def test_serve_refuses_a_taken_port_and_a_missing_secret(cli, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refusal = run(IDLEDGER, "serve", "--port", taken.getsockname()[1], status=1)
    assert (refusal.stdout, "cannot listen" in refusal.stderr) == ("", True)
    monkeypatch.delenv("IDLEDGER_JWT_SECRET")
    assert "IDLEDGER_JWT_SECRET" in run(IDLEDGER, "serve", "--port", 0, status=1).stderr


@pytest.mark.parametrize("workers", [1, 2])
def test_the_demo_serves_a_scratch_ledger_and_removes_it(monkeypatch, workers):
    scratch = Path("scratch").absolute()
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setenv("IDLEDGER_DATABASE_URL", "sqlite:///real.db")
    command = (IDLEDGER, "serve", "--demo", "--json", "--workers", workers)
    with started(*command, port=free_port()) as server:
        demo = json.loads(printed(server, r'(\{"url".*)\n'))
        verdicts = [check["allowed"] for step in demo["story"] for check in step["checks"]]
        assert verdicts == [True] * 4 + [False] * 3
        with server.client(demo["old_key"]) as client:
            assert client.get("/v1/check?workspace=acme-corp&peer=alice-2").status_code == 200
            assert client.get("/v1/check?workspace=acme-corp&peer=bob").status_code == 403
        with server.client() as browser:
            assert browser.get(demo["console"]).status_code < 400
    assert list(Path().rglob("*")) == [Path("scratch")]


def test_the_containers_commands_start_a_healthy_service(postgres_url, monkeypatch):
    monkeypatch.setenv("IDLEDGER_DATABASE_URL", postgres_url)
    monkeypatch.setenv("IDLEDGER_JWT_SECRET", SECRET)
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    port = free_port()

    def here(words):
        return [w.replace("0.0.0.0", "127.0.0.1").replace("8000", str(port)) for w in words]

    _, _, *probe = here(services["idledger"]["healthcheck"]["test"])
    run(IDLEDGER, *services["init"]["command"])
    with listening([IDLEDGER, *here(services["idledger"]["command"])], port):
        run(sys.executable, *probe, env=os.environ | {"no_proxy": "*"})
        do_the_main_job([IDLEDGER])
    assert list(Path().iterdir()) == []  # The container's file system is read-only.


def test_closed_standard_input_is_empty_input(cli):
    assert "is empty" in run("sh", "-c", '"$0" apply - <&-', IDLEDGER, status=1).stderr


@pytest.mark.parametrize("command", ["history", "story", "events"])
def test_json_from_a_process_that_has_only_read_events(cli, command):
    assert '"workspace.created"' in run(IDLEDGER, command, "acme", "--json").stdout
