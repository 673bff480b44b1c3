"""No row escapes between partitions: not in an odd spelling, outside them all, or in another partition's place."""

import warnings
from datetime import UTC, date, datetime, timedelta

import dagster as dg
import pandas as pd
import pytest

from contracts_dagster.incidents.incident import signal_of
from contracts_dagster.orchestration import partition_rechecks
from tests.orchestration.shop import AMOUNT, ORDER_ID, child
from tests.orchestration.test_automation import EAGER, Daemon
from tests.orchestration.test_partitions import (
    AT_ONCE,
    DAY,
    DAYS,
    FIRST,
    NEW_YORK,
    RANGE,
    REGION,
    SECOND,
    SOME_ROWS,
    THIRD,
    rows,
)

PRODUCERS = pytest.mark.parametrize("producer", ["ordinary", "audited"])
BEFORE, AFTER = "1999-01-01", "2024-03-20"


@pytest.fixture
def shop(shop):
    shop.contract(properties=[ORDER_ID, AMOUNT, DAY])
    return shop


def statuses(verdict):
    return {outcome.status for outcome in verdict.outcomes}


def last_failed(shop):
    return {verdict.partition: {o.name for o in verdict.outcomes if o.breached} for verdict in shop.verdicts()}


@PRODUCERS
@pytest.mark.parametrize("spell", [lambda day: int(day.replace("-", "")), lambda day: f"{day}T23:59:59.999Z"])
def test_numbers_and_iso_text_are_times(shop, producer, spell):
    shop.contract(properties=[AMOUNT, {"name": "day", "partitioned": True}])
    shop.enforce(getattr(shop, producer)(partitions_def=DAYS, backfill_policy=AT_ONCE))
    data = pd.DataFrame({"day": map(spell, [FIRST, SECOND, SECOND, THIRD]), "amount": [1, 1, -1, 1]})
    run = shop.run("orders", tags=RANGE, data=data)
    assert {(e.partition, e.check_name) for e in run.evaluations if not e.passed} == {(SECOND, "amount.range")}
    assert [verdict.rows for verdict in shop.verdicts()] == [1, 2, 1]


def test_a_range_is_split_by_the_values_that_are_published(shop):
    local = {"defaultTimezone": "Asia/Tokyo"}
    at = {"name": "at", "logicalType": "timestamp", "logicalTypeOptions": local, "partitioned": True}
    shop.contract(properties=[AMOUNT, at])
    shop.enforce(shop.audited(partitions_def=DAYS, backfill_policy=AT_ONCE))
    mixed = map(datetime.fromisoformat, ["2024-03-10 08:00", "2024-03-10 00:00+00:00", "2024-03-12 08:00"])
    data = pd.DataFrame({"at": pd.Series(mixed, dtype=object), "amount": [-1, 1, 1]})
    run = shop.run("orders", tags=RANGE, data=data)
    assert {(e.partition, e.check_name) for e in run.evaluations if not e.passed} == {(FIRST, "amount.range")}
    assert [verdict.rows for verdict in shop.verdicts()] == [1, 1, 1]


def test_a_load_replaces_its_rows_however_they_were_spelled(shop):
    shop.contract(properties=[AMOUNT, {"name": "day", "partitioned": True}])
    shop.write(pd.DataFrame({"day": ["20240310", "2024-03-09T23:00-05:00", "2024-03-09T23:00Z"], "amount": [1, 2, 3]}))
    shop.enforce(shop.audited(partitions_def=DAYS))
    shop.run("orders", partition_key=SECOND, data=pd.DataFrame({"day": [SECOND], "amount": [4]}))
    assert shop.sql("SELECT amount FROM orders ORDER BY 1") == [(2,), (3,), (4,)]


@pytest.mark.slow
@PRODUCERS
def test_an_empty_day_neither_passes_nor_holds_nor_alerts(shop, producer):
    shop.enforce(getattr(shop, producer)(partitions_def=DAYS), child("daily", partitions_def=DAYS), child("total"))
    shop.run("orders", partition_key=FIRST, data=rows(("a", 1, FIRST)))
    run = shop.run("orders", "daily", partition_key=SECOND, data=shop.data[: int(producer == "ordinary")])
    assert (run.built, run.evaluations, shop.run("total").built) == ({"orders", "daily"}, [], {"total"})
    verdict = shop.verdicts()[1]
    assert (verdict.partition, verdict.rows, statuses(verdict)) == (SECOND, 0, {"skipped"})
    # Deleting a partition's rows is a repair too, which must resolve its incident.
    signal = signal_of(verdict, 1)
    assert (signal.errors, signal.warnings, "amount.range" in signal.judged) == ((), (), True)


@pytest.mark.slow
def test_automation_goes_on_over_an_empty_partition_that_had_failed(shop):
    shop.contract(properties=[AMOUNT, REGION])
    regions = dg.StaticPartitionsDefinition(["EU", "US"])
    shop.enforce(shop.ordinary(partitions_def=regions), child(automation_condition=EAGER, partitions_def=regions))
    daemon = Daemon(shop)
    shop.run("orders", partition_key="US", data=pd.DataFrame({"region": ["EU", "US"], "amount": [1, -1]}))
    assert daemon.tick() == set()
    shop.run("orders", partition_key="US", data=shop.data[:1])
    assert daemon.tick() == {"US"}


@pytest.mark.slow
@pytest.mark.parametrize("days", [["10 March"], [FIRST, "10 March"], [None]])
def test_a_partition_whose_rows_may_be_unreadable_warns_and_they_are_judged(shop, days):
    shop.contract(properties=[AMOUNT, {"name": "day", "partitioned": True}])
    shop.enforce(shop.ordinary(partitions_def=DAYS), child("total"))
    run = shop.run("orders", partition_key=SECOND, data=pd.DataFrame({"day": days, "amount": 1}, dtype=object))
    assert (run.failed, statuses(shop.verdicts()[0])) == (set(shop.check_specs()), {"warn"})
    assert "partition_expr" in run.checks["amount.range"].description
    shop.run("orders", partition_key=SECOND, data=shop.data.assign(amount=-1))
    assert f"amount.range in partition {SECOND}" in shop.run("total").errors


@pytest.mark.slow
@PRODUCERS
@pytest.mark.parametrize("day", [BEFORE, AFTER])
def test_a_bad_row_outside_every_partition_holds_children_until_it_is_gone(shop, producer, day):
    shop.write(table := rows(("a", 1, FIRST), ("b", -1, day)))
    shop.enforce(getattr(shop, producer)(partitions_def=DAYS), child("total"))
    run = shop.run("orders", partition_key=FIRST, data=table if producer == "ordinary" else table[:1])
    assert (run.built, run.failed) == ({"orders"}, {"amount.range"})
    assert "(with 1 row outside every partition)" in shop.run("total").errors
    shop.write(table[:1])
    shop.run("orders", partition_key=FIRST, data=table[:1])
    assert shop.run("total").built == {"total"}


def test_rows_outside_every_partition_are_judged_though_none_was_built(shop):
    shop.write(rows(("b", -1, BEFORE)))
    shop.enforce(dg.AssetSpec("orders", partitions_def=DAYS), child("total"))
    assert "amount.range" in shop.run("total").errors
    shop.write(rows(("b", 1, BEFORE)))
    assert shop.run("total").built == {"total"}


@pytest.mark.slow
def test_a_dynamic_key_that_was_never_added_or_is_deleted_is_outside(shop):
    shop.contract(properties=[AMOUNT, REGION])
    shop.enforce(shop.ordinary(partitions_def=dg.DynamicPartitionsDefinition(name="regions")))
    shop.data = pd.DataFrame({"region": ["EU", "US"], "amount": [1, -1]})

    def failed_after(change, key):
        change("regions", key)
        return shop.run("orders", partition_key="EU").failed

    assert failed_after(shop.instance.add_dynamic_partitions, ["EU"]) == {"amount.range"}
    assert failed_after(shop.instance.add_dynamic_partitions, ["US"]) == set()
    assert failed_after(shop.instance.delete_dynamic_partition, "US") == {"amount.range"}


def test_rows_of_the_day_in_progress_count_in_no_size_and_dilute_no_share(shop):
    total = {"id": "total", "type": "sql", "query": "SELECT sum(amount) FROM {object}", "mustBe": 1}
    large = {"id": "large", "type": "sql", "query": "SELECT count(*) FROM {object} WHERE amount > 9", "mustBe": 0}
    nulls = {"id": "nulls", "metric": "nullValues", "unit": "percent", "mustBeLessThan": 20}
    size = {"id": "size", "metric": "rowCount", "mustBe": 2}
    shop.contract(properties=[{**AMOUNT, "quality": [nulls]}, DAY], quality=[size, total, large])
    today = datetime.now(UTC).date()
    yesterday, tomorrow = (str(today + timedelta(days)) for days in (-1, 1))
    shop.enforce(shop.ordinary(partitions_def=dg.DailyPartitionsDefinition(FIRST)))
    data = rows(("a", 1, yesterday), ("b", None, yesterday), *[("c", 10, tomorrow)] * 9).drop(columns="order_id")
    assert {name.rpartition(".")[2] for name in shop.run("orders", partition_key=yesterday, data=data).failed} == {
        "large",
        "nulls",
    }


@pytest.mark.parametrize(
    ("options", "warns"),
    [({}, True), ({"defaultTimezone": "UTC"}, False), ({"timezone": True}, False)],
)
def test_timestamps_of_no_stated_zone_under_local_partitions_warn_at_load(shop, options, warns):
    at = {"name": "at", "logicalType": "timestamp", "partitioned": True, "logicalTypeOptions": options}
    shop.contract(properties=[at])
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        shop.enforce(shop.ordinary(partitions_def=DAYS))
        shop.enforce(shop.ordinary(partitions_def=NEW_YORK))
    assert ["defaultTimezone: America/New_York" in str(w.message) for w in said if "zone" in str(w.message)] == (
        [True] * warns
    )


@pytest.mark.slow
@PRODUCERS
def test_drift_sees_each_day_of_a_range_and_later_runs_learn_from_it(shop, producer):
    drift = {"measure": "rowCount", "minHistory": 3}
    shop.contract(properties=[DAY], quality=[{"id": "d", "type": "custom", "engine": "drift", "implementation": drift}])
    days = dg.DailyPartitionsDefinition("2024-03-01", end_date="2024-03-09")
    shop.enforce(getattr(shop, producer)(partitions_def=days, backfill_policy=AT_ONCE))

    def load(first, *sizes):
        dates = [date(2024, 3, first + i) for i in range(len(sizes))]
        data = pd.DataFrame({"day": [day for day, size in zip(dates, sizes, strict=True) for _ in range(size)]})
        run = shop.run("orders", tags=dict(zip(RANGE, (str(dates[0]), str(dates[-1])), strict=True)), data=data)
        return {int(e.partition[-2:]): e.passed for e in run.evaluations if e.check_name == "d"}

    assert load(1, 100, 100) == {}
    assert load(3, 100, 100, 3, 100) == {4: True, 5: False, 6: True}
    assert load(7, 3, 100) == {7: False, 8: True}


@pytest.mark.slow
@pytest.mark.parametrize("remembered", [partition_rechecks.RECENT_VERDICTS, 1])
def test_a_run_that_spoils_another_partition_has_it_judged_again(shop, monkeypatch, remembered):
    monkeypatch.setattr(partition_rechecks, "RECENT_VERDICTS", remembered)
    shop.enforce(shop.ordinary(partitions_def=DAYS), child("daily", partitions_def=DAYS), child("total"))
    good = rows(("a", 1, FIRST), ("b", 1, SECOND), ("c", 1, THIRD))
    for key in (FIRST, SECOND):
        shop.run("orders", partition_key=key, data=good)
    run = shop.run("orders", "daily", partition_key=THIRD, data=good.assign(amount=[-1, 1, 1]))
    assert run.built == {"orders", "daily"}
    assert [verdict.partition for verdict in shop.verdicts()] == [FIRST, SECOND, FIRST, THIRD]
    assert f"amount.range in partition {FIRST}" in shop.run("total").errors
    assert shop.run("daily", partition_key=FIRST).built == set()


@pytest.mark.slow
def test_rows_added_to_another_partition_meet_all_its_clauses_and_the_same_run_can_repair_it(shop):
    shop.contract(properties=[ORDER_ID, AMOUNT, DAY], quality=[{"id": "size", "metric": "rowCount", "mustBe": 1}])
    shop.enforce(shop.ordinary(partitions_def=DAYS), child("total"))
    good = rows(("a", 1, FIRST), ("b", 1, SECOND))
    shop.run("orders", partition_key=FIRST, data=good)
    shop.run("orders", partition_key=SECOND, data=pd.concat([good, good[:1]]))
    assert last_failed(shop) == {FIRST: {"size", "order_id.unique"}, SECOND: set()}
    shop.run("orders", partition_key=SECOND, data=good)
    assert (last_failed(shop), shop.run("total").built) == ({FIRST: set(), SECOND: set()}, {"total"})


@pytest.mark.slow
def test_a_purged_partition_is_no_breach(shop):
    shop.contract(properties=[ORDER_ID, AMOUNT, DAY], quality=[SOME_ROWS])
    shop.enforce(shop.ordinary(partitions_def=DAYS))
    for key in (FIRST, SECOND):
        shop.run("orders", partition_key=key, data=rows(("a", 1, key)))
    assert [(verdict.partition, statuses(verdict)) for verdict in shop.verdicts()] == [
        (FIRST, {"pass"}),
        (SECOND, {"pass"}),
    ]


@pytest.mark.slow
@PRODUCERS
def test_one_run_clears_each_partition_that_a_deleted_outside_row_had_failed(shop, producer):
    shop.write(table := rows(("a", 1, FIRST), ("b", 1, SECOND), ("c", -1, BEFORE)))
    shop.enforce(getattr(shop, producer)(partitions_def=DAYS), child("total"))

    def load(key):
        own = table[table.day == date.fromisoformat(key)]
        shop.run("orders", partition_key=key, data=table if producer == "ordinary" else own)
        return last_failed(shop)

    load(FIRST)
    assert load(SECOND) == {FIRST: {"amount.range"}, SECOND: {"amount.range"}}
    shop.write(table := table[:2])
    assert (load(SECOND), shop.run("total").built) == ({FIRST: set(), SECOND: set()}, {"total"})
