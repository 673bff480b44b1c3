"""The row that the Checks tab shows holds the newest result, in whatever order runs are created and end."""

import threading
from datetime import timedelta

import dagster as dg
import pytest
from dagster._core.event_api import PartitionKeyFilter

from contracts_dagster.orchestration import judging
from contracts_dagster.orchestration.event_log.events import latest_materialization
from tests.orchestration.shop import BAD, COLUMNS, GOOD, LATENCY, child, frame

ORDERS = dg.AssetKey("orders")
DAYS = dg.StaticPartitionsDefinition(["mon", "tue"])
DAY = {"name": "day", "logicalType": "string", "partitioned": True}
CHECKS = dg.AssetSelection.all_asset_checks()
UNCHECKED = dg.AssetSelection.assets("orders").without_checks()


def rows(shop, name="amount.range", partition=None):
    key, where = dg.AssetCheckKey(ORDERS, name), PartitionKeyFilter(key=partition)
    return shop.instance.event_log_storage.get_asset_check_execution_history(key, 99, partition_filter=where)


def shown(shop, name="amount.range", partition=None):
    row = rows(shop, name, partition)[0]
    if row.status.value != "PLANNED":
        built = latest_materialization(shop.instance, ORDERS, partition)
        assert row.evaluation.target_materialization_data.storage_id == built.storage_id
    return row.status.value


def plotted(shop, partition=None):
    return sum(
        row.status.value != "PLANNED" and "value" in row.evaluation.metadata for row in rows(shop, partition=partition)
    )


def meanwhile(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


@pytest.fixture(params=[None, "mon"], ids=["whole", "partitioned"])
def day(request, shop):
    shop.contract(properties=[*COLUMNS, {**DAY, "partitioned": bool(request.param)}])
    return request.param


def deploy(shop, day, *, audited=False, **arguments):
    """The functions in the list that it returns are run inside the next load, before it writes."""
    during, partitions = [], DAYS if day else None

    def data():
        own = shop.data
        while during:
            meanwhile(during.pop())
        return own

    orders = (shop.audited if audited else shop.ordinary)(data=data, partitions_def=partitions, **arguments)
    shop.enforce(orders, child(partitions_def=partitions))
    return during


def load(shop, day, amounts, selection="orders"):
    return shop.run(selection, data=frame(amounts, day="mon"), partition_key=day)


@pytest.mark.slow
@pytest.mark.parametrize("audited", [False, True])
def test_runs_that_do_not_overlap_have_one_row_each(shop, day, audited):
    deploy(shop, day, audited=audited)
    for amounts, status in [(GOOD, "SUCCEEDED"), (BAD, "FAILED"), (GOOD, "SUCCEEDED")]:
        load(shop, day, amounts)
        shop.run("revenue", partition_key=day)
        assert shown(shop, partition=day) == status
    assert len(rows(shop, partition=day)) == plotted(shop, day) == 3


@pytest.mark.slow
@pytest.mark.parametrize(("other", "audited"), [("revenue", False), ("orders", False), ("orders", True)])
@pytest.mark.parametrize(("first", "last", "status"), [(GOOD, BAD, "FAILED"), (BAD, GOOD, "SUCCEEDED")])
def test_a_run_that_began_later_and_ended_sooner_hides_nothing(shop, day, other, audited, first, last, status):
    during = deploy(shop, day, audited=audited)
    load(shop, day, GOOD if audited else first, UNCHECKED)
    during.append(lambda: load(shop, day, first, other))
    load(shop, day, last)
    assert shown(shop, partition=day) == status
    # A result that is repeated is not plotted again.
    assert plotted(shop, day) <= len(shop.verdicts())


@pytest.mark.slow
def test_each_verdict_on_the_spot_is_shown(shop, day):
    deploy(shop, day)
    for amounts, status in [(BAD, "FAILED"), (GOOD, "SUCCEEDED"), (BAD, "FAILED")]:
        load(shop, day, amounts, UNCHECKED)
        assert shop.run("revenue", partition_key=day).result.success == (amounts == GOOD)
        assert shown(shop, partition=day) == status


@pytest.mark.slow
@pytest.mark.parametrize(("first", "last", "status"), [(0, 1, "FAILED"), (1, 0, "SUCCEEDED")])
def test_a_slow_schedule_that_judged_the_load_before_hides_nothing(shop, monkeypatch, first, last, status):
    shop.contract({"slaProperties": [LATENCY]})
    shop.enforce(shop.ordinary())
    shop.run("orders", data=frame(age=timedelta(days=first)))
    judge, slow = judging.judge, [lambda: shop.run("orders", data=frame(age=timedelta(days=last)))]

    def slowly(*arguments, **named):
        audits = judge(*arguments, **named)
        while slow:
            meanwhile(slow.pop())
        return audits

    monkeypatch.setattr(judging, "judge", slowly)
    (name,) = shop.on_schedule("*/5 * * * *").checks
    assert shown(shop, name) == status


@pytest.mark.slow
def test_a_schedule_that_runs_during_a_load_hides_nothing(shop):
    shop.contract(quality=[{"id": "nightly", "metric": "rowCount", "mustBe": 9, "schedule": "0 20 * * *"}])
    during = deploy(shop, None)
    shop.run("orders")
    during.append(lambda: shop.on_schedule("0 20 * * *"))
    shop.run("orders")
    assert shown(shop, "nightly") == "FAILED"


@pytest.mark.parametrize(("amounts", "status"), [(BAD, "FAILED"), (GOOD, "PLANNED")])
def test_a_queued_run_hides_a_pass_and_no_failure(shop, amounts, status):
    during = deploy(shop, None)
    during.append(lambda: shop.instance.create_run_for_job(shop.defs.resolve_implicit_global_asset_job_def()))
    shop.run("orders", data=frame(amounts))
    assert shown(shop) == status


@pytest.mark.parametrize(("amounts", "status"), [(BAD, "FAILED"), (GOOD, "PLANNED")])
def test_after_a_run_that_never_checked_the_sensor_shows_a_lasting_failure_again(shop, day, amounts, status):
    def tick(cursor=None):
        with dg.build_sensor_context(shop.instance, cursor, definitions=shop.defs) as context:
            return shop.defs.resolve_sensor_def("contract_alerts").evaluate_tick(context).cursor

    partitions, faults = DAYS if day else None, [False, True]
    raw = dg.asset(name="raw")(lambda: 1 / (not faults.pop(0)))
    shop.enforce(raw, shop.ordinary(deps=["raw"], partitions_def=partitions))
    cursor = tick()
    for _ in range(2):
        shop.run("raw", "orders", data=frame(amounts, day="mon"), partition_key=day)
    assert shown(shop, partition=day) == "PLANNED"
    tick(cursor)
    assert shown(shop, partition=day) == status


@pytest.mark.slow
def test_a_rejected_load_does_not_hide_what_the_published_table_breaks(shop):
    shop.enforce(shop.audited())
    shop.run("orders")
    shop.sql("UPDATE orders SET amount = -1")
    shop.run(CHECKS)
    assert shop.run("orders", data=frame().assign(order_id="same")).failed == {"order_id.unique"}
    assert [shown(shop, name) for name in ("amount.range", "order_id.unique")] == ["FAILED", "FAILED"]
