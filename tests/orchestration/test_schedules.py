import warnings
from datetime import timedelta

import dagster as dg
import pandas as pd
import pytest

from contracts_dagster import ContractError
from tests.contract_files import custom
from tests.orchestration.shop import LATENCY, child, frame

NIGHTLY = "30 23 * * *"
RECONCILED = {
    "id": "reconciled",
    "type": "sql",
    "query": "SELECT sum(amount) - (SELECT sum(total) FROM ledger) FROM {object}",
    "mustBe": 0,
    "scheduler": "cron",
    "schedule": NIGHTLY,
}


def book(shop, total):
    shop.write(pd.DataFrame({"total": [total]}), "ledger")


@pytest.mark.slow
@pytest.mark.parametrize("producer", ["ordinary", "audited"])
def test_a_scheduled_rule_runs_on_its_cron_and_with_loads_only_while_it_fails(shop, producer):
    shop.contract(quality=[RECONCILED])
    shop.enforce(getattr(shop, producer)(), child())
    book(shop, 5)
    assert "reconciled" not in shop.run("orders").checks
    night = shop.on_schedule(NIGHTLY)
    assert (set(night.checks), night.checks["reconciled"].metadata["value"].value) == ({"reconciled"}, -1)
    load = shop.run("orders", "revenue")
    assert (load.built, load.failed) == ({"orders", "revenue"}, {"reconciled"})
    book(shop, 4)
    assert shop.run("orders").checks["reconciled"].metadata["value"].value == 0
    book(shop, 5)
    for _ in range(2):
        repeated = shop.run("orders").checks["reconciled"]
        assert repeated.passed and repeated.description.count("last scheduled run") == 1
    assert sum(outcome.name == "reconciled" for verdict in shop.verdicts() for outcome in verdict.outcomes) == 3
    assert shop.run(dg.AssetSelection.checks_for_assets("orders")).failed == {"reconciled"}


@pytest.mark.slow
def test_a_blocking_scheduled_rule_is_cleared_only_by_its_own_pass(shop):
    shop.contract(quality=[{**RECONCILED, **custom(blocking=True)}])
    shop.enforce(shop.ordinary(), child())
    book(shop, 5)
    assert shop.run("orders", "revenue").built == {"orders", "revenue"}
    shop.on_schedule(NIGHTLY)
    assert "reconciled" in shop.run("orders", "revenue").errors
    book(shop, 4)
    shop.on_schedule(NIGHTLY)
    assert shop.run("revenue").built == {"revenue"}


@pytest.mark.parametrize("given", ["0 */6 * * *", {"order-events": "0 */6 * * *", "*": "0 0 * * *"}])
def test_the_cadence_of_freshness_can_be_chosen(shop, given):
    shop.contract({"slaProperties": [LATENCY]})
    assert [it.cron_schedule for it in shop.enforce(shop.ordinary(), freshness_cron=given).schedules] == ["0 */6 * * *"]
    shop.write(frame(age=timedelta(hours=1)))
    assert shop.on_schedule("0 */6 * * *").failed == {"created_at.freshness"}


@pytest.mark.parametrize(
    ("given", "words"), [("often", "cannot run"), (6, "cannot run"), ({"x": "0 0 * * *"}, "no contract")]
)
def test_a_cadence_that_is_none_is_refused(shop, given, words):
    with pytest.raises(ContractError, match=words):
        shop.enforce(shop.ordinary(), freshness_cron=given)


def test_loading_says_that_a_schedule_would_keep_a_warehouse_awake(shop):
    server = {"server": "prod", "type": "snowflake", "account": "a", "database": "d", "schema": "s"}
    shop.contract({"slaProperties": [LATENCY], "servers": [server]})
    made_in_a_run = {"resources": {"duckdb": dg.resource(lambda _: None)}}
    with pytest.warns(UserWarning, match="orders is checked every 5 minutes.*queries Snowflake"):
        shop.enforce(dg.AssetSpec("orders"), definitions=made_in_a_run)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*day and night")
        shop.enforce(dg.AssetSpec("orders"), definitions=made_in_a_run, freshness_cron="*/5 * * * *")
        shop.enforce(shop.ordinary())


class Needed(dg.Config):
    source: str


def test_a_pipeline_that_has_stopped_is_noticed(shop):
    def load(config: Needed, upstream):
        raise AssertionError("A schedule must need neither the asset's config nor its inputs.")

    shop.contract({"slaProperties": [LATENCY]})
    shop.enforce(shop.audited(data=load), dg.asset(name="upstream")(lambda: 1))
    assert "does not exist" in shop.on_schedule("*/5 * * * *").checks["created_at.freshness"].description
    shop.write(frame(age=timedelta(hours=2)))
    assert shop.on_schedule("*/5 * * * *").failed == {"created_at.freshness"}
    (schedule,) = shop.defs.schedules
    assert (schedule.name, schedule.default_status.value) == ("contract_checks_every_5_minutes", "RUNNING")
