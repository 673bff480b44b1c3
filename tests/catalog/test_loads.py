"""How the catalog shows `divertUpTo`, `immutable`, `window` and `volatile`."""

from dataclasses import replace

import pytest

from contracts_dagster.catalog.site import build_site
from contracts_dagster.model.registry import Registry
from tests.catalog.records import NOW, history, page_of, verdict
from tests.catalog.site_files import MARKUP, Page
from tests.contract_files import contract, custom

ID = {"name": "id", "logicalType": "integer", "primaryKey": True}
AMOUNT = {"name": "amount", "logicalType": "number", "logicalTypeOptions": {"minimum": 0}, **custom(immutable=True)}
AT = {"name": "at", "logicalType": "timestamp", **custom(volatile=True)}
C = contract(properties=[ID, AMOUNT, AT], **custom(divertUpTo=5))
OF_THE_TABLE = [clause.name for clause in C.clauses if not clause.needs_load]


def page(of, verdicts=None):
    site = build_site(Registry(contracts=(of,)), now=NOW, history=history(verdicts) if verdicts else None)
    return Page(site["contracts/c/v1.html"])


def diverting(rows, hours_ago):
    warning = {"status": "warn", "value": rows, "message": f"{rows} rows have amount < 0", "diverted": True}
    changes = {"diverted": {"value": rows}} | ({"amount.range": warning} if rows else {})
    return verdict(C, hours_ago, changes, occasion="load")


@pytest.mark.parametrize(
    "words",
    [
        "A load may be published without its bad rows: at most 5 of the rows of a load are diverted.",
        "amount is at least 0 amount.range Enforced Diverts the row and warns, up to the limit",
        "amount never changes once it is published amount.immutable Enforced A contract_asset rejects the load",
        "Never, once its row is published.",
        "It may differ between two builds of the same data.",
    ],
)
def test_each_is_shown_in_words(words):
    assert words in page(C).text


def test_diverted_rows_are_plotted_against_the_limit():
    shown = page_of(C, [diverting(rows, 9 - hour) for hour, rows in enumerate([0, 4, 2])])
    (plot,) = (plot for plot in shown.plots(C.table()) if "diverted" in plot.title)
    assert [dot.words.rpartition(": ")[2] for dot in plot.dots] == ["0 rows", "4 rows", "2 rows"]
    assert len(plot.limits) == 1


def test_the_size_of_an_append_is_not_shown_as_that_of_the_table():
    verdicts = [replace(diverting(0, 2), rows=10, rows_of_load=True), replace(verdict(C, 1), rows=500)]
    plot = next(iter(page_of(C, verdicts).plots(C.table())))
    assert (plot.title, [dot.words.rpartition(": ")[2] for dot in plot.dots]) == ("Rows in each load of t", ["10 rows"])


def test_a_rule_that_diverted_warns_until_a_clean_load():
    shown = page_of(C, [diverting(2, 1)])
    (status,) = (status for status in shown.statuses if status.state != "holds")
    assert (status.clause.name, status.note, shown.health.state) == (
        "amount.range",
        "2 rows have amount < 0",
        "warning",
    )
    assert page_of(C, [diverting(2, 2), diverting(0, 1)]).health.state == "holds"


def test_a_later_check_of_the_table_leaves_what_the_load_showed():
    skipped = {name: {"status": "skipped", "value": None} for name in ("diverted", "amount.immutable")}
    assert page_of(C, [diverting(0, 2), verdict(C, 1, skipped)]).health.state == "holds"
    assert page_of(C, [verdict(C, 1, skipped)]).health.state == "unknown"


def test_on_an_ordinary_asset_they_are_not_enforced():
    verdicts = [verdict(C, 1, only=OF_THE_TABLE)]
    text = page(C, verdicts).text
    assert text.count("Not enforced Only a contract_asset can enforce it") == 2
    assert "Diverts" not in text and "Immutable" not in text
    assert page_of(C, verdicts).health.reason == f"{len(OF_THE_TABLE)} promises kept"


def test_a_window_stands_beside_each_promise_that_it_weakens_and_stays_text():
    windowed = contract(
        properties=[ID, AMOUNT, AT | {"name": MARKUP}], **custom(window={"column": MARKUP, "last": "7d"})
    )
    verdicts = [verdict(windowed, 1, {"amount.range": {"status": "fail", "value": 3, "message": "3 rows"}})]
    shown, rows = page(windowed, verdicts), f"rows whose {MARKUP} is in the last 7 days, or null"
    assert shown.text.count(f"cover only {rows}. Older rows may break them.") == 2
    # In the promises, the plot and the incident.
    assert shown.text.count(f"amount is at least 0 (in {rows})") == 3
    assert f"amount is a number (in {rows})" in shown.text
    assert "unique and never null (in" not in shown.text
    assert not shown.values("onerror")
