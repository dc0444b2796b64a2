import os

import pytest

from idledger.api import connect
from tests import postgres
from tests.support import SECRET, FakeTime, need


@pytest.fixture(autouse=True)
def _no_stray_settings(monkeypatch, tmp_path):
    """No test reads the developer's settings, or writes into the checkout."""
    for name in list(os.environ):
        if name.startswith("IDLEDGER_") and not name.startswith("IDLEDGER_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def postgres_server():
    if url := os.environ.get("IDLEDGER_TEST_POSTGRES"):
        yield url
        return
    need(postgres.binaries(), "PostgreSQL")
    with postgres.Cluster() as cluster:
        yield cluster.url


@pytest.fixture
def postgres_url(postgres_server):
    with postgres.new_database(postgres_server) as url:
        yield url


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/ledger.db"


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    """An empty database of each kind."""
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def time():
    return FakeTime()


@pytest.fixture
def ids(url, time):
    """An empty ledger on a fake clock."""
    with connect(url, secret=SECRET, clock=time.clock) as ledger:
        yield ledger


@pytest.fixture
def acme(ids):
    """The ledger with workspaces acme and other, each with alice, bob and the session s1."""
    for workspace in ("acme", "other"):
        ids.create(workspace)
        ids.create(workspace, peer="alice")
        ids.create(workspace, peer="bob")
        ids.create(workspace, session="s1")
    return ids
