import pytest
from starlette.testclient import TestClient

from idledger.api import HonchoMiddleware, connect
from tests.api.honcho.recorder import Recorder
from tests.support import SECRET, host_key


@pytest.fixture
def ids(sqlite_url, time):
    """What the middleware does to a request is the same on both databases."""
    with connect(sqlite_url, secret=SECRET, clock=time.clock) as ledger:
        yield ledger


@pytest.fixture
def minted(acme, time):
    """A time before acme became acme2, alice alicia and s1 chat, and bob was merged into her."""
    before = time.now
    time.sleep(60)
    acme.create("acme", peer="carol")
    acme.rename("acme", to="acme2")
    acme.rename("acme", peer="alice", to="alicia")
    acme.rename("acme", session="s1", to="chat")
    acme.merge("acme", peer="bob", into="alice")
    return before


@pytest.fixture
def honcho():
    return Recorder()


@pytest.fixture
def client(ids, honcho, minted):
    """A caller with a key for acme from before the changes."""
    headers = {"Authorization": f"Bearer {host_key(minted, w='acme')}"}
    return TestClient(HonchoMiddleware(honcho, ids, max_body=1_000_000), headers=headers)
