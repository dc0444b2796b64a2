"""The console in Chromium, served by two workers. Screenshots land in the test's folder."""

from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from idledger.api import connect
from idledger.api.console.sessions import sign_in_link
from tests.api.console.scene import chromium, play
from tests.servers import serving
from tests.support import SECRET

PATIENCE = 60_000
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('console')}/ledger.db"
    key = play(url)
    with connect(url, secret=SECRET) as ids, serving(url, workers=2) as server, chromium() as web:
        yield SimpleNamespace(ids=ids, key=key, browser=web, url=f"{server.url}/console")


@pytest.fixture
def page(site):
    """Fails if a page breaks its own policy, raises, or asks for anything outside the console."""
    faults = []
    with site.browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        context.set_default_timeout(PATIENCE)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        page.on(
            "request",
            lambda r: (r.url.startswith(site.url) and "eyJ" not in r.url) or faults.append(r.url),
        )
        yield page
        page.screenshot(path="last.png", full_page=True)
    assert not faults


def enter(site, page, **role):
    link = sign_in_link(site.ids, site.ids.mint(**role), site.url)
    page.goto(link)
    expect(page.get_by_role("heading", name="Recent activity")).to_be_visible()
    return link


def search(page, text):
    page.wait_for_load_state()
    page.keyboard.press("/")
    page.keyboard.insert_text(text)
    page.keyboard.press("Enter")


def test_support_finds_what_happened_by_keyboard_and_shares_the_link(site, page):
    link = enter(site, page, support="sam")
    search(page, "MORENO")
    page.get_by_role("link", name="a-moreno is an alias of alicia-m").press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("alicia-m")
    expect(page.locator(".timeline rect.live")).to_have_count(4)
    expect(page.locator(".timeline g.join")).to_have_count(1)
    expect(page.get_by_role("link", name="Rename", exact=True)).to_have_count(0)

    page.get_by_label("As of").fill(site.ids.events()[6].at.isoformat())
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("was called alice, in acme")
    page.get_by_role("button", name="Copy link").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    shared = page.evaluate("navigator.clipboard.readText()")

    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("**/sign-in")
    page.goto(link)
    expect(page.get_by_role("alert")).to_contain_text("has been used")
    page.goto(shared)
    page.get_by_label("Staff, workspace or admin key").fill(site.ids.mint(support="kim"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("was called alice, in acme")


def test_a_key_pasted_into_the_search_box_is_explained(site, page):
    enter(site, page, support="sam")
    search(page, site.key)
    expect(page.get_by_role("status")).to_contain_text("Allowed")
    expect(page.locator("#result dl")).to_contain_text("Ticket 4711")
    assert site.key not in page.content()

    page.get_by_label("Peer in the request").fill("bob")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Denied")
    expect(page.locator("#result dl")).to_contain_text("Remedy")


def test_an_operator_renames_merges_and_unmerges(site, page):
    def submit(button, **fields):
        for label, text in fields.items():
            page.get_by_label(label.replace("_", " ")).first.fill(text)
        page.get_by_role("button", name=button).click()

    site.ids.create("globex", peer="cy")
    enter(site, page, operator="olga")
    page.goto(f"{site.url}/entity?workspace=globex&peer=cy")
    page.get_by_role("link", name="Rename", exact=True).click()
    submit("Rename", New_name="alice", Reason="one")
    expect(page.get_by_role("alert")).to_contain_text("live name of another")
    submit("Rename", New_name="cyril")
    page.get_by_role("link", name="Merge", exact=True).click()
    submit("Preview", Merge_into="alice", Reason="two")
    expect(page.get_by_text("Keys of cyril gain access to alice")).to_be_visible()
    submit("Confirm merge")
    page.get_by_role("link", name="Unmerge cyril").click()
    submit("Preview", Reason="three")
    submit("Confirm unmerge")
    expect(page.get_by_role("heading", level=1)).to_have_text("cyril")

    events = site.ids.history("globex", peer="cy")[1:]
    assert [(e.actor, e.reason) for e in events] == [("olga", r) for r in ("one", "two", "three")]


def test_markup_stays_text_and_long_names_fit_a_narrow_screen(site, page):
    markup = '"><img src=x onerror=alert(1)></title></svg>'
    site.ids.create("w" * 200, reason=markup, actor=markup)
    site.ids.add_alias("w" * 200, name=markup, reason="r" * 500)
    page.set_viewport_size({"width": 360, "height": 700})
    enter(site, page, support=markup)
    where = f"workspace={'w' * 200}"

    for path in ("/", "/?q=img", f"/entity?{where}", f"/name?{where}", "/explain", "/?q=none"):
        page.goto(site.url + path)
        expect(page.locator("body")).to_contain_text(markup)
        expect(page.locator("img")).to_have_count(1)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
