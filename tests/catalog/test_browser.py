import threading
from datetime import timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from contracts_dagster.catalog.output_folder import write_site
from contracts_dagster.catalog.paths import page_path
from contracts_dagster.catalog.site import build_site
from contracts_dagster.model.registry import load_contracts
from contracts_dagster.model.verdict import Override
from tests.browser import browser, page  # noqa: F401
from tests.catalog.records import NOW, history, verdict
from tests.catalog.site_files import MARKUP, write_company, write_markup

# ruff: noqa: F811
pytestmark = pytest.mark.needs("chromium")
ORDERS = "contracts/orders/v1.html"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("catalog")
    marked = write_markup(write_company(root / "contracts"))
    contracts = load_contracts(root / "contracts")
    old, odd = contracts["orders@1"], contracts[marked]
    failure = {"query": {"status": "fail", "value": 2, "message": MARKUP}}
    verdicts = [verdict(old, 50, {"amount.range": "fail"}), verdict(old, 1), verdict(contracts["shipments"], 1)]
    verdicts += [verdict(odd, 9, failure), verdict(odd, 8), verdict(odd, 1, failure, partition=MARKUP, run_id=MARKUP)]
    words = {"asset": MARKUP, "children": (MARKUP,), "clauses": (MARKUP,), "reason": MARKUP, "user": MARKUP}
    record = history(verdicts, overrides=[Override(contract=odd.id, version="1.0.0", at=NOW, run_id="r", **words)])
    assets = {f"{MARKUP} child": [MARKUP]}
    files = build_site(contracts, now=NOW, history=record, assets=assets, dagster_url="https://dagster.example.com")
    write_site(files, root / "site")
    return root / "site", [page_path(odd), ORDERS, "index.html", "lineage.html", "consumers.html"]


@pytest.fixture
def visit(site, page):
    yield lambda path="index.html": page.goto(f"{site[0].as_uri()}/{path}")
    assert (page.errors, page.outside) == ([], [])


def listed(page):
    return [" ".join(link.get_attribute("href").split("/")[1:]) for link in page.locator("tr:visible a.name").all()]


def test_search_and_filters(visit, page):
    visit()
    both, parcels = ["orders v2.html", "orders v1.html"], ["shipments v1.html"]
    searches = {
        "parcels": parcels,
        "TRACKING_code": parcels,
        "cafe": parcels,
        '"without tax"': ["orders v1.html"],
        "finance": both,
        "logistics": parcels,
        "bi-mart": ["orders v1.html"],
        "finance cents": ["orders v2.html"],
        "orders": [*both, *parcels],
        "table:orders": both,
        "tag:logistics": [],
        "((*": [],
    }
    for query, expected in searches.items():
        page.fill("#search", query)
        assert (query, listed(page)) == (query, expected)
    assert page.locator("#nothing").is_visible()
    page.fill("#search", "")
    page.select_option("[name=team]", "checkout")
    page.get_by_label("Healthy", exact=False).first.check()
    assert listed(page) == ["orders v1.html"]
    page.reload()
    assert (listed(page), page.inner_text("#tally")) == (["orders v1.html"], "1 of 4 shown")


def test_a_match_leads_to_its_column_and_pages_to_each_other(visit, page):
    visit("index.html?q=tax")
    page.get_by_role("link", name="orders_v1.amount").click()
    assert "Net value" in page.inner_text("tr:target")
    page.get_by_role("link", name="version 2.0.0").click()
    page.wait_for_url("**/v2.html")
    page.get_by_role("navigation", name="Site").get_by_text("Lineage").click()
    page.locator(".node.consumer", has_text="bi-mart").hover()
    assert sorted(page.locator(".graph:hover .node:not(.faded) text:not(.detail)").all_text_contents()) == [
        "Orders",
        "bi-mart",
        "shop",
    ]
    page.locator(".node.consumer", has_text="bi-mart").click()
    assert "10 days left" in page.inner_text("section:target")


def test_the_keyboard_alone(visit, page):
    visit(ORDERS)
    page.keyboard.press("Tab")
    assert page.inner_text(":focus") == "Skip to the content"
    page.keyboard.press("/")
    page.keyboard.type("checkout\n")
    page.wait_for_url("**/index.html?q=checkout")
    for key in ("ArrowDown", "ArrowDown"):
        page.keyboard.press(key)
    assert page.get_attribute(":focus", "href") == ORDERS
    page.keyboard.press("/")
    page.keyboard.press("Escape")
    assert len(listed(page)) == 4
    page.keyboard.type("parcels\n")
    page.wait_for_url("**/shipments/v1.html")


def test_markup_stays_text_and_no_page_is_wider_than_a_phone(site, visit, page):
    page.set_viewport_size({"width": 360, "height": 740})
    said = []
    page.on("dialog", lambda dialog: (said.append(dialog.message), dialog.dismiss()))
    # The content security policy would stop an injected script, and say so here.
    page.on("console", lambda message: said.append(message.text))
    for path in [*site[1], "index.html?q=onerror"]:
        visit(path)
        page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
        assert path == ORDERS or MARKUP in page.text_content("main")
        assert page.locator("img, [onerror], body script:not(#findable)").count() == 0
        schemes = page.evaluate(
            "[...document.querySelectorAll('a')].map((a) => new URL(a.getAttribute('href'), location).protocol)"
        )
        assert set(schemes) <= {"file:", "https:"}
        assert (path, page.evaluate("document.documentElement.scrollWidth")) == (path, 360)
    assert page.locator(".matches mark").count() > 0
    assert said == []


def test_it_works_under_any_path_of_a_web_server_and_says_when_it_is_old(site, page):
    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=site[0].parent)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            page.clock.set_fixed_time(NOW + timedelta(days=3))
            page.emulate_media(color_scheme="dark")
            page.goto(f"http://127.0.0.1:{server.server_port}/site/{ORDERS}")
            assert "built 3 days ago" in page.inner_text("#outdated")
            assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(14, 17, 22)"
            with page.expect_download() as download:
                page.get_by_role("link", name="orders_v1.avsc").click()
            assert b'"amount"' in download.value.path().read_bytes()
        finally:
            server.shutdown()
    assert (page.errors, page.outside) == ([], [])
