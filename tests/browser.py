"""A real browser. Import the fixtures `browser` and `page`, and mark the test with `needs("chromium")`."""

import shutil
from urllib.parse import urlsplit

import pytest

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    # For one module only: while Playwright runs, this thread has an event loop, and `asyncio.run` fails in it.
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """A new tab. It refuses requests beyond loopback and lists them in `outside`; script errors are in `errors`."""
    context = browser.new_context(viewport={"width": 1280, "height": 900})
    context.set_default_timeout(90_000)
    tab = context.new_page()
    tab.outside, tab.errors = [], []

    def leaves(url):
        return urlsplit(url).hostname not in (None, "127.0.0.1", "localhost")

    def refuse(route):
        tab.outside.append(route.request.url)
        route.abort()

    context.route(leaves, refuse)
    tab.on("pageerror", lambda error: tab.errors.append(str(error)))
    yield tab
    context.close()
