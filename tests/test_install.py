"""idledger as people get it: a clone, a wheel, a git URL, a container. Needs a package index."""

import os
import shutil
import site
import sys
import zipfile

import pytest
import yaml

from tests.postgres import free_port
from tests.programs import ROOT, do_the_main_job, printed, run, started
from tests.support import SECRET, need

PACKAGES = ("api", "ledger", "projections")
PIP = (sys.executable, "-m", "pip", "--quiet")


@pytest.fixture(autouse=True)
def _no_way_back_to_the_checkout(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.fixture
def clone(tmp_path):
    """What git would hand out if the work in progress were committed."""
    git = need(shutil.which("git"), "git")
    origin, target = tmp_path / "origin.git", tmp_path / "a clone"
    run(git, "init", "--bare", origin)
    copy = (git, "--git-dir", origin, "--work-tree", ROOT)
    run(*copy, "add", "--all")
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    run(*copy, *author, "commit", "--no-gpg-sign", "--no-verify", "--message", "All")
    run(git, "clone", origin, target)
    return target


def installed(requirement, folder):
    """The command, in a new environment. It borrows our libraries, but not our idledger."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    run(*PIP, "--python", folder / "bin/python", "install", "--no-deps", requirement)
    (libraries,) = folder.glob("lib/python*/site-packages")
    (libraries / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    home = run(folder / "bin/python", "-c", "import idledger.api as a; print(a.__file__)").stdout
    assert home.startswith(str(libraries))
    return folder / "bin/idledger"


def test_a_wheel_holds_every_file_and_does_the_main_job(clone, tmp_path):
    sources = {
        f"idledger/{path.relative_to(clone)}"
        for package in PACKAGES
        for path in (clone / package).rglob("*")
        if path.is_file()
    }
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, clone)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == sources
    shutil.rmtree(clone)

    idledger = installed(wheel, tmp_path / "venv")
    key = do_the_main_job([idledger])
    with started(idledger, "serve", port=free_port()) as server, server.client(key) as client:
        assert client.get("/v1/check?workspace=corp&peer=ana").status_code == 200
        assert client.get("/docs").status_code == 200
        assert (
            client.get("/console", follow_redirects=True)
            .headers["content-type"]
            .startswith("text/html")
        )


def test_an_install_from_a_git_url_does_the_main_job(clone, tmp_path):
    do_the_main_job([installed(f"git+{clone.as_uri()}", tmp_path / "venv")])


def test_start_from_a_fresh_clone_then_again_then_the_demo(clone, monkeypatch):
    monkeypatch.setenv("PYTHON", os.path.realpath(sys.executable))
    start, idledger = clone / "scripts/start", clone / ".venv/bin/idledger"
    assert "--demo" in run(start, "--help").stdout  # Installing may outlast a server's deadline.

    with started(start, port=free_port()) as server:
        assert printed(server, r"serving at (\S+)") == server.url
        admin_key = run(idledger, "mint", "--admin", cwd=clone).stdout.strip()
        with server.client(admin_key) as client:
            uid = client.post("/v1/workspaces", json={"id": "acme"}).json()["uid"]

    with started(start, "--demo", port=free_port()) as server:
        assert printed(server, r"(\w+) +Alice's old key on acme-corp/alice-2") == "allowed"
        assert printed(server, r"(\w+) +a stranger's key") == "denied"
        with server.client(printed(server, r"Bearer (\S+)'")) as client:
            assert client.get(printed(server, r"'(http\S+)'")).json()["allowed"] is True

    run(clone / "scripts/replay")
    with started(start, port=free_port()) as server, server.client(admin_key) as client:
        assert "Installing" not in server.output()
        assert [w["uid"] for w in client.get("/v1/workspaces").json()["items"]] == [uid]
    assert run("git", "status", "--porcelain", cwd=clone).stdout == ""


def test_compose_is_valid_and_has_no_default_secret(tmp_path):
    compose = need(shutil.which("docker-compose"), "docker-compose")
    config = (compose, "--file", shutil.copy(ROOT / "docker-compose.yml", tmp_path), "config")
    secrets = {"IDLEDGER_JWT_SECRET": SECRET, "POSTGRES_PASSWORD": "p@ss/word"}
    bare = {name: value for name, value in os.environ.items() if name not in secrets}

    services = yaml.safe_load(run(*config, env=bare | secrets).stdout)["services"]
    assert services["idledger"]["environment"]["PGPASSWORD"] == "p@ss/word"
    for name in secrets:
        assert name in run(*config, env=bare | secrets | {name: ""}, status=1).stderr
