import pytest

from idledger.api import connect
from idledger.api.host.facade import Host
from tests.api.host.chat import MAP, Chat
from tests.support import SECRET


@pytest.fixture
def chat(postgres_url, request):
    """The host, with its rows. Parametrise it indirectly to choose its kind of ids."""
    host = Chat(postgres_url)
    host.create(getattr(request, "param", "nanoid"))
    with host.connection:
        yield host


@pytest.fixture
def unadopted(chat):
    """A ledger in the host's database, on the real clock, which the host's times share."""
    with connect(chat.url, secret=SECRET) as ledger:
        yield ledger


@pytest.fixture
def host(unadopted):
    host = Host(unadopted)
    assert host.adopt(MAP).problems == []
    return host


@pytest.fixture
def ids(unadopted, host):
    return unadopted
