"""What the Dagster UI is given to show is true, and fits where it is shown."""

import html
import random
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
from markdown_it import MarkdownIt

from contracts_dagster.orchestration import markdown
from contracts_dagster.orchestration.event_log import verdicts
from tests.contract_files import custom
from tests.orchestration.shop import AMOUNT, BAD, COLUMNS, CREATED_AT, GOOD, LATENCY, ORDER_ID, child, frame

EVERY_5_MINUTES = "*/5 * * * *"
NO_REFUND = {
    "id": "no_refund",
    "type": "sql",
    "description": "No order is a refund.",
    "query": "SELECT count(*) FROM {object} WHERE amount < 0",
    "mustBe": 0,
}
RENDERER = MarkdownIt("commonmark").enable(["strikethrough", "table"])


def newest(shop, key="orders", **where):
    (record,) = shop.instance.fetch_observations(dg.AssetRecordsFilter(dg.AssetKey(key), **where), 1).records
    return record.asset_observation


def everything_shown(shop, run):
    found = shop.instance.fetch_observations(dg.AssetKey("orders"), 100).records
    return repr([*run.evaluations, *(record.asset_observation for record in found)])


@pytest.mark.slow
def test_a_broken_tables_newest_event_says_so_after_a_scheduled_pass(shop):
    shop.contract({"slaProperties": [LATENCY]})
    shop.enforce(shop.ordinary())
    run = shop.run("orders", data=frame(BAD))
    broken = newest(shop)
    assert broken.description == "order-events 1.0.0: the table breaks amount.range; it passes 7 checks"
    assert "- amount.range: 1 of 2 rows has amount <= 0" in broken.metadata[verdicts.RESULT].value
    assert broken.metadata[verdicts.FAILED_IN].value == run.result.run_id
    shop.on_schedule(EVERY_5_MINUTES)
    assert newest(shop).description.endswith("the table still breaks amount.range; it passes created_at.freshness")
    shop.run("orders", data=frame(GOOD))
    assert newest(shop).description.endswith(": the table passes 8 checks")


def test_a_rejected_load_is_not_called_the_table(shop):
    shop.enforce(shop.audited())
    shop.run("orders", data=frame(BAD))
    assert ": a rejected load breaks amount.range" in newest(shop).description


@pytest.mark.slow
def test_failing_rows_plots_back_to_zero(shop):
    nulls = {"id": "few", "metric": "nullValues", "mustBeLessThan": 2}
    size = {"id": "size", "metric": "rowCount", "mustBeGreaterThan": 0}
    total = {"id": "total", "type": "sql", "query": "SELECT sum(amount) FROM {object}", "mustBeGreaterThan": -1}
    shop.contract(properties=[ORDER_ID, AMOUNT | {"quality": [nulls]}, CREATED_AT], quality=[NO_REFUND, size, total])
    shop.enforce(shop.ordinary())

    def plotted(amounts):
        checks = shop.run("orders", data=frame(amounts)).checks
        return {name: it.metadata["failing_rows"].value for name, it in checks.items() if "failing_rows" in it.metadata}

    bad, good = plotted([None, None, -9.0]), plotted(GOOD)
    assert {name: count for name, count in bad.items() if count} == {"amount.range": 1, "amount.few": 2, "no_refund": 1}
    assert good == dict.fromkeys(bad, 0) and not {"size", "total"} & good.keys()


def test_a_check_speaks_of_no_other_table_than_its_own(shop):
    size = {"id": "size", "metric": "rowCount", "mustBeGreaterThan": 5}
    shop.contract({"slaProperties": [LATENCY]}, physicalName="sales_v2", quality=[NO_REFUND, size])
    shop.enforce(shop.ordinary("sales_v2"))
    run = shop.run("sales_v2", data=frame([], extra=[]))
    texts = [it.description for it in (*run.evaluations, *shop.check_specs().values())]
    assert {"size", "created_at.freshness", "columns"} <= run.failed
    assert [text for text in texts if "orders" in text] == []


def test_a_rule_is_described_in_its_authors_words_first(shop):
    shop.contract(quality=[NO_REFUND])
    shop.enforce(shop.ordinary())
    about = shop.check_specs()["no_refund"].description
    assert about == "No order is a refund (the result of its query is 0). Promised by order-events@1."


def test_constraints_are_not_cut_before_their_point(shop):
    options = {"pattern": "^[A-Z]{2}-[0-9]{4}-[a-z]{3}-(x|y)$", "minLength": 3, "maxLength": 40}
    rules = [
        {"id": "few", "metric": "nullValues", "mustBeLessThan": 0.5, "unit": "percent"},
        {"id": "known", "metric": "invalidValues", "arguments": {"validValues": ["a"]}, "mustBe": 0},
        NO_REFUND | {"description": "Finance has reconciled every code with the ledger"},
    ]
    code = {"name": "code", "logicalType": "string", "logicalTypeOptions": options, "quality": rules}
    amount = AMOUNT | {"logicalTypeOptions": {"minimum": 0.01, "exclusiveMaximum": 100000}}
    shop.contract({"slaProperties": [LATENCY]}, properties=[code, amount, CREATED_AT])
    shop.enforce(shop.ordinary())
    shown = {it.name: set(it.constraints.other) for it in shop.spec().metadata["dagster/column_schema"].columns}
    assert shown == {
        "code": {"matches a pattern", "≥ 3 characters", "≤ 40 characters", "nulls: under 0.5%", "no invalid values"}
        | {"see the check no_refund"},
        "amount": {"≥ 0.01", "< 100000"},
        "created_at": {"fresh within 30 minutes"},
    }


@pytest.mark.parametrize(
    ("name", "arguments", "labels"),
    [
        ("median_to_be_between", {"min_value": 10, "max_value": 90}, ["median ≥ 10", "median ≤ 90"]),
        ("values_to_be_between", {"min_value": 10, "mostly": 0.9}, ["see the check usual"]),
        ("values_to_be_increasing", {}, ["increasing"]),
    ],
)
def test_an_expectation_is_shown_with_its_limits_or_by_its_name(shop, name, arguments, labels):
    implementation = {"type": f"expect_column_{name}", "kwargs": arguments}
    rule = {"id": "usual", "type": "custom", "engine": "greatExpectations", "implementation": implementation}
    shop.contract(properties=[{"name": "amount", "quality": [rule]}])
    shop.enforce(shop.ordinary())
    assert shop.spec().metadata["dagster/column_schema"].columns[0].constraints.other == labels


def test_a_check_job_says_what_it_is_for(shop):
    shop.contract({"slaProperties": [LATENCY]})
    (schedule,) = shop.enforce(shop.ordinary()).schedules
    for about in (schedule.description, schedule.job.description):
        assert "can break between loads" in about and "orders: created_at.freshness" in about


@pytest.mark.parametrize("promise", ["retention", "latency"])
@pytest.mark.parametrize("years", [30, 50])
def test_an_age_does_not_give_away_a_classified_date(shop, promise, years):
    born = {"name": "born", "logicalType": "timestamp", "classification": "restricted"}
    limit = {"property": promise, "value": years, "unit": "y", "element": "orders.born"}
    shop.contract({"slaProperties": [limit]}, properties=[*COLUMNS, born])
    shop.enforce(shop.ordinary())
    age = timedelta(days=41 * 365 + 17)
    run = shop.run("orders", data=frame(born=datetime.now(UTC) - age))
    (check,) = (it for name, it in run.checks.items() if name.startswith("born.") and name != "born.type")
    assert check.passed == (years == 50) and "value" not in check.metadata
    for hint in ("41 years", f"{age.days:,}", str(int(age.total_seconds()) // 1000)):
        assert hint not in everything_shown(shop, run)


@pytest.mark.slow
def test_the_guard_looks_again_at_an_age_that_is_not_stored(shop):
    columns = [ORDER_ID, AMOUNT, CREATED_AT | {"classification": "restricted"}]
    shop.contract({"slaProperties": [LATENCY | custom(blocking=True)]}, properties=columns)
    shop.enforce(shop.ordinary(), child())
    shop.run("orders")
    assert shop.run("revenue").built == {"revenue"}
    shop.write(frame(age=timedelta(minutes=31)))
    assert "created_at is more than 30 minutes old" in shop.run("revenue").errors


def test_a_name_from_the_data_is_not_markup(shop):
    shop.enforce(shop.ordinary())
    run = shop.run("orders", data=frame(**{"![x](http://127.0.0.1/x.png)": 1}))
    for text in (run.checks["columns"].description, newest(shop).metadata[verdicts.RESULT].value):
        assert "![x](http://127.0.0.1/x.png)" in RENDERER.render(text) and "<img" not in RENDERER.render(text)


@pytest.mark.slow
def test_escaped_text_is_rendered_as_it_is_written():
    chance = random.Random(7)
    pieces = [*"\\`*_~[]()<>&#!|-+=.:;@/ a1é", "amp;", "<b>", "http:", "__", "](", "1. "]
    for _ in range(5000):
        text = "".join(chance.choices(pieces, k=chance.randint(1, 9))).strip()
        plain = html.escape(text, quote=False)
        if text:
            assert RENDERER.render(markdown.escaped(text)) == f"<p>{plain}</p>\n", text
            assert RENDERER.render(markdown.link(text, "/a(b")) == f'<p><a href="/a%28b">{plain}</a></p>\n', text


def test_plain_messages_are_left_as_they_are():
    for text in ("41 of 25,902 rows have amount <= 0", "order_id matches ^[A-Z]{3}\\d$", "a & b"):
        assert markdown.escaped(text) == text
