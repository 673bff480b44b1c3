from datetime import UTC, date, datetime, timedelta

import dagster as dg
import pandas as pd
import pytest

from tests.orchestration.shop import AMOUNT, BAD, GOOD, LATENCY, child, frame

EAGER = dg.AutomationCondition.eager()


class Daemon:
    """Evaluates automation conditions as the daemon does, one tick at a time."""

    def __init__(self, shop, at=None):
        self.shop, self.cursor = shop, None
        self.tick(at)

    def tick(self, at=None):
        shop = self.shop
        result = dg.evaluate_automation_conditions(shop.defs, shop.instance, evaluation_time=at, cursor=self.cursor)
        self.cursor = result.cursor
        return result.get_requested_partitions(dg.AssetKey("revenue"))


@pytest.mark.slow
def test_eager_holds_during_a_breach_and_resumes_after_the_repair(shop):
    shop.enforce(shop.ordinary(), child(automation_condition=EAGER))
    daemon = Daemon(shop)
    shop.run("orders", data=frame(BAD))
    assert daemon.tick() == daemon.tick() == set()
    shop.write(frame(GOOD))
    shop.run(dg.AssetSelection.checks_for_assets("orders"))
    assert daemon.tick() == {None}
    assert shop.run("revenue").built == {"revenue"}
    assert daemon.tick() == set()
    shop.run("orders", data=frame(GOOD, surprise="only a warning"))
    assert daemon.tick() == {None}


@pytest.mark.slow
def test_eager_holds_only_the_bad_partition(shop):
    regions = dg.StaticPartitionsDefinition(["EU", "US"])
    shop.contract(properties=[AMOUNT, {"name": "region", "partitioned": True}])
    shop.enforce(shop.ordinary(partitions_def=regions), child(automation_condition=EAGER, partitions_def=regions))
    daemon = Daemon(shop)
    for region in ("US", "EU"):
        shop.run("orders", partition_key=region, data=pd.DataFrame({"amount": BAD, "region": ["EU", "US"]}))
    assert daemon.tick() == {"EU"}
    shop.run("orders", partition_key="US", data=shop.data.assign(amount=1))
    assert daemon.tick() == {"US"}


@pytest.mark.slow
def test_a_rejected_load_does_not_hold_what_another_parent_sets_off(shop):
    revenue = dg.asset(name="revenue", deps=["orders", "rates"], automation_condition=EAGER)(lambda: None)
    shop.enforce(shop.audited(), dg.asset(name="rates")(lambda: None), revenue)
    shop.run("orders", "rates", "revenue")
    daemon = Daemon(shop)
    shop.run("orders", data=frame(BAD))
    assert daemon.tick() == set()
    shop.run("rates")
    assert daemon.tick() == {None}


@pytest.mark.slow
def test_verdicts_on_a_source_do_not_set_its_children_off(shop):
    shop.contract({"slaProperties": [LATENCY]})
    shop.write(frame())
    for source in (dg.AssetSpec("orders"), dg.observable_source_asset(name="orders")(lambda: dg.DataVersion("1"))):
        shop.enforce(source, child(automation_condition=EAGER))
        if isinstance(source, dg.SourceAsset):
            shop.run("orders")
        shop.run("revenue")
        daemon = Daemon(shop)
        shop.on_schedule("*/5 * * * *")
        assert daemon.tick() == set()


@pytest.mark.slow
def test_a_trigger_that_lasts_one_tick_is_put_off_and_not_lost(shop):
    shop.enforce(shop.ordinary(), child(automation_condition=dg.AutomationCondition.cron_tick_passed("0 * * * *")))
    hour = datetime(2024, 1, 1, 12, tzinfo=UTC)
    daemon = Daemon(shop, hour - timedelta(minutes=1))
    shop.run("orders", data=frame(BAD))
    assert daemon.tick(hour + timedelta(minutes=1)) == set()
    shop.run("orders", data=frame(GOOD))
    assert daemon.tick(hour + timedelta(minutes=2)) == {None}
    assert daemon.tick(hour + timedelta(minutes=3)) == set()


@pytest.mark.slow
def test_eager_resumes_for_a_partition_that_is_no_longer_the_latest(shop):
    days = dg.DailyPartitionsDefinition(start_date="2024-01-01")
    shop.contract(properties=[AMOUNT, {"name": "day", "logicalType": "date", "partitioned": True}])
    shop.enforce(shop.ordinary(partitions_def=days), child(automation_condition=EAGER, partitions_def=days))
    morning = datetime(2024, 1, 2, 6, tzinfo=UTC)
    daemon = Daemon(shop, morning)
    shop.run("orders", partition_key="2024-01-01", data=pd.DataFrame({"amount": BAD, "day": date(2024, 1, 1)}))
    assert daemon.tick(morning + timedelta(hours=1)) == set()
    shop.run("orders", partition_key="2024-01-01", data=shop.data.assign(amount=1))
    assert daemon.tick(morning + timedelta(days=2)) == {"2024-01-01"}
