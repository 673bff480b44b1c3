from datetime import date, datetime

import dagster as dg
import pandas as pd
import pytest
from dagster_duckdb_pandas import DuckDBPandasIOManager

import contracts_dagster as cd
from tests.orchestration.shop import AMOUNT, ORDER_ID, child

DAYS = dg.DailyPartitionsDefinition("2024-03-09", end_date="2024-03-13")
REGIONS = dg.StaticPartitionsDefinition(["EU", "O'Hare"])
FIRST, SECOND, THIRD = "2024-03-09", "2024-03-10", "2024-03-11"
DAY = {"name": "day", "logicalType": "date", "partitioned": True}
REGION = {"name": "region", "logicalType": "string", "partitioned": True}
SOME_ROWS = {"id": "some_rows", "metric": "rowCount", "mustBeGreaterThan": 0}
RANGE = {"dagster/asset_partition_range_start": FIRST, "dagster/asset_partition_range_end": THIRD}
AT_ONCE = dg.BackfillPolicy.single_run()


def rows(*triples, **more):
    ids, amounts, days = zip(*triples, strict=True)
    return pd.DataFrame(
        {"order_id": ids, "amount": amounts, "day": [d and date.fromisoformat(d) for d in days], **more}
    )


@pytest.fixture
def shop(shop):
    shop.contract(properties=[ORDER_ID, AMOUNT, DAY], quality=[SOME_ROWS])
    return shop


@pytest.mark.slow
def test_a_good_partition_never_hides_a_bad_one(shop):
    shop.data = rows(("a", 1, FIRST), ("b", -1, SECOND), ("c", 1, THIRD), ("d", 1, THIRD))
    back = dg.AssetDep("orders", partition_mapping=dg.TimeWindowPartitionMapping(start_offset=-1, end_offset=-1))
    children = [child("daily", partitions_def=DAYS), child("total"), child("lagged", back, partitions_def=DAYS)]
    shop.enforce(shop.ordinary(partitions_def=DAYS), *children)
    assert shop.run("orders", "daily", partition_key=SECOND).built == {"orders"}
    good = shop.run("orders", "daily", "total", "lagged", partition_key=THIRD)
    assert (good.built, good.failed) == ({"orders", "daily"}, set())
    assert (good.checks["some_rows"].metadata["value"].value, good.checks["some_rows"].partition) == (2, THIRD)
    assert f"amount.range in partition {SECOND}" in shop.run("total").errors
    assert shop.run("daily", partition_key=SECOND).built == set()
    shop.run("orders", partition_key=SECOND, data=shop.data.assign(amount=1))
    assert shop.run("total").built == {"total"}


def test_rows_that_dagster_never_built_are_judged_too(shop):
    shop.write(rows(("a", 1, FIRST), ("b", -1, THIRD)))
    shop.enforce(shop.ordinary(partitions_def=DAYS), child("total"))
    assert f"amount.range in partition {THIRD}" in shop.run("total").errors
    assert [verdict.partition for verdict in shop.verdicts()] == [FIRST, THIRD]


def test_a_row_without_a_partition_is_judged_with_each(shop):
    shop.enforce(shop.ordinary(partitions_def=DAYS))
    assert shop.run("orders", partition_key=FIRST, data=rows(("a", 1, FIRST), ("b", -1, None))).failed == {
        "amount.range"
    }


def test_a_row_of_no_static_partition_is_judged_with_each(shop):
    shop.contract(properties=[{**REGION, "enum": [{"value": "EU"}, {"value": "O'Hare"}]}])
    shop.enforce(shop.ordinary(partitions_def=REGIONS))
    assert shop.run("orders", partition_key="EU", data=pd.DataFrame({"region": ["EU", "eu"]})).failed == {"region.enum"}


def test_a_missing_table_leaves_no_verdict_on_partitions_that_were_never_built(shop):
    shop.enforce(shop.ordinary(partitions_def=DAYS), child("total"))
    assert "does not exist" in shop.run("total").errors
    assert shop.verdicts() == []


@pytest.mark.slow
def test_partitions_of_the_io_manager_are_the_rows_that_it_replaces(shop):
    @dg.asset(partitions_def=NEW_YORK, metadata={"partition_expr": "seen"})
    def orders(context) -> pd.DataFrame:
        just_after_midnight = datetime.fromisoformat(f"{context.partition_key} 00:30")
        return pd.DataFrame({"seen": [just_after_midnight], "amount": -1 if context.partition_key == SECOND else 1})

    shop.contract(properties=[{"name": "seen", "logicalType": "timestamp"}, AMOUNT], quality=[SOME_ROWS])
    shop.enforce(orders, definitions={"resources": {"io_manager": DuckDBPandasIOManager(database=shop.database)}})
    assert [shop.run("orders", partition_key=key).failed for key in (SECOND, FIRST)] == [{"amount.range"}, set()]


@pytest.mark.slow
def test_a_key_must_be_unique_in_the_whole_table_and_either_side_may_repair_it(shop):
    shop.enforce(shop.ordinary(partitions_def=DAYS), child("total"))
    twice = rows(("a", 1, FIRST), ("a", 1, SECOND))
    assert shop.run("orders", partition_key=SECOND, data=twice).failed == {"order_id.unique"}
    shop.run("orders", partition_key=FIRST, data=twice.assign(order_id=["z", "a"]))
    assert shop.run("total").built == {"total"}


@pytest.mark.slow
def test_a_producer_that_died_after_writing_a_partition_voids_its_verdict(shop):
    @dg.asset(partitions_def=DAYS)
    def orders():
        shop.write(shop.data)
        assert shop.data.amount.min() > 0

    shop.enforce(orders, child("total"))
    shop.run("orders", partition_key=FIRST, data=rows(("a", 1, FIRST)))
    shop.run("orders", partition_key=FIRST, data=rows(("a", -1, FIRST)))
    assert "amount.range" in shop.run("total").errors


@pytest.mark.slow
def test_a_range_gives_a_verdict_and_results_for_each_partition(shop):
    daily = child("daily", partitions_def=DAYS, backfill_policy=AT_ONCE)
    shop.enforce(shop.ordinary(partitions_def=DAYS, backfill_policy=AT_ONCE), daily)
    run = shop.run("orders", "daily", tags=RANGE, data=rows(("a", 1, FIRST), ("b", -1, SECOND)))
    assert run.built == {"orders"}
    assert {(e.partition, e.check_name) for e in run.evaluations if not e.passed} == {
        (SECOND, "amount.range"),
        (THIRD, "some_rows"),
    }
    assert [(verdict.partition, verdict.rows) for verdict in shop.verdicts()] == [(FIRST, 1), (SECOND, 1), (THIRD, 0)]
    assert (shop.run("daily", partition_key=FIRST).built, shop.run("daily", tags=RANGE).built) == ({"daily"}, set())


def test_without_a_partition_column_the_whole_table_is_judged(shop):
    shop.contract(properties=[ORDER_ID, AMOUNT])
    shop.enforce(shop.ordinary(partitions_def=DAYS), child("daily", partitions_def=DAYS))
    assert "amount.range" in shop.run("orders", partition_key=FIRST, data=rows(("b", -1, SECOND))).failed
    assert shop.run("daily", partition_key=FIRST).built == set()


@pytest.mark.slow
def test_freshness_is_about_the_whole_table(shop):
    latency = {"property": "latency", "value": 100, "unit": "y", "element": "orders.day"}
    shop.contract({"slaProperties": [latency]}, properties=[ORDER_ID, AMOUNT, DAY])
    for producer in (shop.ordinary, shop.audited):
        shop.enforce(producer(partitions_def=DAYS))
        run = shop.run("orders", partition_key=FIRST, data=rows(("a", 1, FIRST)))
        assert (run.built, run.failed, run.checks["day.freshness"].partition) == ({"orders"}, set(), None)
    assert shop.on_schedule("0 * * * *").checks["day.freshness"].passed


NEW_YORK = dg.DailyPartitionsDefinition("2024-03-09", end_date="2024-03-13", timezone="America/New_York")
HOURS = dg.HourlyPartitionsDefinition("2024-03-10-00:00", end_date="2024-03-11-00:00")
COMPACT = dg.DailyPartitionsDefinition("20240309", end_date="20240313", fmt="%Y%m%d")
MONTHS = dg.MonthlyPartitionsDefinition("2024-02-01", end_date="2024-05-01")
IN_TOKYO = {"logicalTypeOptions": {"defaultTimezone": "Asia/Tokyo"}, "logicalType": "timestamp"}
SLICES = [
    # The day on which New York's clocks go forward runs from 05:00 to 04:00 UTC.
    (NEW_YORK, SECOND, {}, "TIMESTAMPTZ", ["2024-03-10 05:00:00Z", "2024-03-11 03:59:00Z"], ["2024-03-11 04:00:00Z"]),
    (NEW_YORK, SECOND, {}, "TIMESTAMP", ["2024-03-11 03:59:00"], ["2024-03-10 04:59:00"]),
    (NEW_YORK, SECOND, {}, "DATE", [SECOND], [FIRST, THIRD]),
    (DAYS, SECOND, IN_TOKYO, "TIMESTAMP", ["2024-03-11 08:59:00"], ["2024-03-10 08:59:00"]),
    (DAYS, SECOND, {}, "TEXT", [SECOND, "2024-03-10T23:00"], [THIRD]),
    (HOURS, "2024-03-10-07:00", {}, "TIMESTAMP", ["2024-03-10 07:59:59"], ["2024-03-10 08:00:00"]),
    (MONTHS, "2024-03-01", {}, "DATE", ["2024-03-01", "2024-03-31"], ["2024-04-01"]),
    (COMPACT, "20240310", {}, "INT", ["20240310"], ["20240311"]),
    (REGIONS, "O'Hare", {}, "TEXT", ["O'Hare"], ["EU"]),
    (dg.StaticPartitionsDefinition(["1", "2"]), "2", {}, "INT", ["2"], ["1"]),
]


@pytest.mark.parametrize(("partitions", "key", "declared", "stored", "inside", "outside"), SLICES)
def test_which_rows_a_partition_holds(shop, partitions, key, declared, stored, inside, outside):
    shop.contract(properties=[{"name": "at", "partitioned": True, **declared}, AMOUNT])
    data = pd.DataFrame({"x": inside + outside, "amount": [1] * len(inside) + [-1] * len(outside)})
    shop.sql(f'CREATE TABLE orders AS SELECT x::{stored} AS "AT", amount FROM data', data)
    shop.enforce(dg.asset(name="orders", partitions_def=partitions)(lambda: None))
    assert shop.run("orders", partition_key=key).failed == set()
    assert shop.verdicts()[0].rows == len(inside)


def test_dynamic_partitions_and_a_partition_expression(shop):
    shop.contract(properties=[ORDER_ID, AMOUNT, {**DAY, "partitioned": False}])
    years = dg.DynamicPartitionsDefinition(name="years")
    shop.instance.add_dynamic_partitions("years", ["2023", "2024"])
    orders = shop.ordinary(partitions_def=years, metadata={"partition_expr": "year(day)"})
    shop.enforce(orders, child("yearly", partitions_def=years), child("total"))
    data = rows(("a", 1, FIRST), ("b", -1, "2023-01-01"))
    assert shop.run("orders", "yearly", "total", partition_key="2024", data=data).built == {"orders", "yearly"}


@pytest.mark.slow
@pytest.mark.parametrize("producer", ["ordinary", "audited"])
def test_multi_partitions(shop, producer):
    shop.contract(properties=[ORDER_ID, AMOUNT, DAY, REGION])
    both = dg.MultiPartitionsDefinition({"when": DAYS, "area": REGIONS})
    shop.enforce(getattr(shop, producer)(partitions_def=both), child("daily", partitions_def=DAYS))
    for region, amount in (("EU", 1), ("O'Hare", -1)):
        key = dg.MultiPartitionKey({"when": FIRST, "area": region})
        run = shop.run("orders", partition_key=key, data=rows((region, amount, FIRST), region=region))
        assert run.failed == ({"amount.range"} if amount < 0 else set())
    assert [verdict.partition for verdict in shop.verdicts()] == [f"EU|{FIRST}", f"O'Hare|{FIRST}"]
    assert shop.run("daily", partition_key=FIRST).built == ({"daily"} if producer == "audited" else set())


@pytest.mark.slow
def test_another_code_location_sees_each_partition(shop):
    shop.enforce(shop.ordinary(partitions_def=DAYS))
    shop.data = rows(("a", -1, FIRST), ("b", 1, SECOND))
    for key in (FIRST, SECOND):
        shop.run("orders", partition_key=key)
    daily = child("daily", partitions_def=DAYS)
    blind, told = (
        cd.enforce(dg.Definitions([daily, *more]), shop.contracts, elsewhere=["order-events@1"])
        for more in ([], [dg.AssetSpec("orders", partitions_def=DAYS)])
    )
    assert f"in partition {FIRST}" in shop.run("daily", partition_key=SECOND, defs=blind).errors
    assert shop.run("daily", partition_key=SECOND, defs=told).built == {"daily"}
    assert shop.run("daily", partition_key=FIRST, defs=told).built == set()


@pytest.mark.slow
def test_a_load_replaces_its_own_partition_by_column_name(shop):
    @dg.asset(partitions_def=DAYS)
    def daily(orders: pd.DataFrame):
        return list(orders.order_id)

    shop.enforce(shop.audited(partitions_def=DAYS), daily)
    shop.run("orders", partition_key=FIRST, data=rows(("a", 1, FIRST), gone=1, late=None))
    shop.run("orders", partition_key=SECOND, data=rows(("old", 1, SECOND)))
    again = rows(("old", 2.6, SECOND), ("b", 3, SECOND), new="x", late=datetime(2024, 1, 1)).iloc[:, ::-1]
    assert shop.run("orders", "daily", partition_key=SECOND, data=again).result.output_for_node("daily") == ["old", "b"]
    assert shop.sql("SELECT order_id, amount, gone, new, year(late) FROM orders ORDER BY 1") == [
        ("a", 1, 1, None, None),
        ("b", 3, None, "x", 2024),
        ("old", 2.6, None, "x", 2024),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("load", "cause"),
    [
        (rows(("b", -1, SECOND)), "amount.range"),
        (rows(("a", 1, SECOND)), "order_id.unique"),
        (rows(("b", 1, SECOND)).iloc[:0], "some_rows"),
        (rows(("b", 1, SECOND), ("c", 1, THIRD)), "outside the partitions"),
        (rows(("b", 1, SECOND), ("c", 1, None)), "outside the partitions"),
        (rows(("b", 1, SECOND)).drop(columns="day"), "day.type"),
        (rows(("b", 1, SECOND)).drop(columns="amount"), "amount.type"),
        (rows(("b", "1", SECOND)), "amount.type"),
        (rows(("b", 1, SECOND), extra="text"), "in the other partitions"),
    ],
)
def test_a_rejected_partition_changes_nothing(shop, load, cause):
    shop.enforce(shop.audited(partitions_def=DAYS), child("total"))
    shop.run("orders", partition_key=FIRST, data=rows(("a", 1, FIRST), extra=1))
    run = shop.run("orders", partition_key=SECOND, data=load)
    assert (run.built, set(run.checks)) == (set(), set(shop.check_specs()))
    assert cause in run.errors
    assert shop.sql("SELECT order_id, amount, extra FROM orders") == [("a", 1, 1)]
    assert shop.run("total").built == {"total"}


@pytest.mark.slow
def test_a_range_is_published_whole_or_not_at_all(shop):
    shop.enforce(shop.audited(partitions_def=DAYS, backfill_policy=AT_ONCE), child("total"))
    rejected = shop.run("orders", tags=RANGE, data=rows(("a", 1, FIRST), ("b", -1, SECOND), ("a", 1, THIRD)))
    failed = {(e.partition, e.check_name): e for e in rejected.evaluations if not e.passed}
    assert set(failed) == {(FIRST, "order_id.unique"), (SECOND, "amount.range"), (THIRD, "order_id.unique")}
    assert shop.sql(f"SELECT order_id FROM ({failed[SECOND, 'amount.range'].metadata['query'].value})") == [("b",)]
    assert rejected.built == set()
    assert shop.run("orders", tags=RANGE, data=shop.data.assign(order_id=list("abc"), amount=1)).built == {"orders"}
    assert shop.run("total").built == {"total"}
    assert [(v.partition, v.published) for v in shop.verdicts()[3:]] == [(FIRST, True), (SECOND, True), (THIRD, True)]


@pytest.mark.slow
def test_a_run_that_is_for_no_partition_of_a_table_checks_all_that_hold_rows(shop):
    shop.write(rows(("a", 1, FIRST), ("b", -1, SECOND)))
    shop.enforce(dg.AssetSpec("orders", partitions_def=DAYS))
    assert shop.run(dg.AssetSelection.checks_for_assets("orders")).failed == {"amount.range"}
    assert {v.partition: any(o.breached for o in v.outcomes) for v in shop.verdicts()} == {FIRST: False, SECOND: True}


@pytest.mark.slow
def test_a_week_is_held_only_by_its_own_days(shop):
    span = {"start_date": "2024-01-07", "end_date": "2024-01-22"}
    shop.contract(properties=[AMOUNT, {"name": "day", "logicalType": "date", "partitioned": True}])
    days, weeks = dg.DailyPartitionsDefinition(**span), dg.WeeklyPartitionsDefinition(**span)
    shop.enforce(shop.ordinary(partitions_def=days), child(partitions_def=weeks))
    rows = pd.DataFrame({"amount": [-1.0, 1.0], "day": pd.to_datetime(["2024-01-13", "2024-01-14"]).date})
    shop.run("orders", partition_key="2024-01-13", data=rows)
    assert "in partition 2024-01-13" in shop.run("revenue", partition_key="2024-01-07").errors
    assert shop.run("revenue", partition_key="2024-01-14").built == {"revenue"}
