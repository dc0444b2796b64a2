"""A ledger with some weeks of history, and a browser to look at it with."""

import shutil
import time
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from idledger.api import connect
from tests.support import SECRET, FakeTime, need

DAY = 86_400
OFFLINE = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip


def play(url):
    """Returns a key that was minted for acme/alice at the start."""
    fake = FakeTime(time.time() - 60 * DAY)
    with connect(url, secret=SECRET, clock=fake.clock) as ids:

        def later(days, verb, *names, **options):
            fake.sleep(days * DAY + 4321)
            return getattr(ids, verb)(*names, **{"actor": "signup-service"} | options)

        for workspace in ("acme", "globex"):
            later(0, "create", workspace)
            later(0, "create", workspace, peer="alice")
        key = ids.mint("acme", peer="alice", version=1)
        later(1, "create", "acme", peer="bob")
        later(1, "create", "acme", session="onboarding")
        later(6, "create", "acme", peer="a-moreno")
        support = {"actor": "support-desk"}
        later(9, "rename", "acme", peer="alice", to="alicia", reason="Ticket 4711", **support)
        later(4, "add_alias", "acme", peer="a-moreno", name="telegram:42", reason="Linked chat")
        later(7, "rename", "acme", to="acme-corp", reason="Rebrand", **support)
        duplicate = "Ticket 4790: signed up twice"
        later(8, "merge", "acme", peer="a-moreno", into="alicia", reason=duplicate, **support)
        later(5, "rename", "acme", peer="alicia", to="alicia-m", reason="Ticket 4822", **support)
    return key


@contextmanager
def chromium():
    program = need(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=OFFLINE, timeout=120_000)
        yield browser
        browser.close()
