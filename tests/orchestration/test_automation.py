import dagster as dg
import pandas as pd

from tests.orchestration.shop import AMOUNT, BAD, GOOD, LATENCY, child, frame

EAGER = dg.AutomationCondition.eager()


class Daemon:
    """Evaluates automation conditions as the daemon does, one tick at a time."""

    def __init__(self, shop):
        self.shop, self.cursor = shop, None
        self.tick()

    def tick(self):
        result = dg.evaluate_automation_conditions(self.shop.defs, self.shop.instance, cursor=self.cursor)
        self.cursor = result.cursor
        return result.get_requested_partitions(dg.AssetKey("revenue"))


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


def test_a_rejected_load_does_not_hold_what_another_parent_sets_off(shop):
    revenue = dg.asset(name="revenue", deps=["orders", "rates"], automation_condition=EAGER)(lambda: None)
    shop.enforce(shop.audited(), dg.asset(name="rates")(lambda: None), revenue)
    shop.run("orders", "rates", "revenue")
    daemon = Daemon(shop)
    shop.run("orders", data=frame(BAD))
    assert daemon.tick() == set()
    shop.run("rates")
    assert daemon.tick() == {None}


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
