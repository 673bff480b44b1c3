"""A schedule's passes that are no news are stored in short, and nothing is noticed later for it."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
import pytest
import time_machine

from contracts_dagster.incidents import stored
from contracts_dagster.orchestration.event_log import events, repeated_passes
from contracts_dagster.orchestration.event_log.history import read_history
from contracts_dagster.orchestration.event_log.incidents import read_incidents
from contracts_dagster.orchestration.event_log.ledger_records import LEDGER
from tests.orchestration.shop import LATENCY, child, frame

START = datetime(2030, 1, 1, 12, 1, tzinfo=UTC)
FRESHNESS, KEY = "created_at.freshness", dg.AssetKey("orders")


class Daemon:
    def __init__(self, shop, clock):
        self.shop, self.clock, self.cursor = shop, clock, None

    def check(self, minutes=5, age=0):
        """The results of a scheduled run, some minutes on, when the newest row is this many minutes old."""
        self.clock.shift(timedelta(minutes=minutes))
        if age is not None:
            self.shop.write(frame(age=timedelta(minutes=age)))
        run = self.shop.on_schedule(self.shop.defs.schedules[0].cron_schedule, by_daemon=True)
        assert run.result.success
        return [it.passed for it in run.evaluations]

    def open_incidents(self, minutes=0):
        self.clock.shift(timedelta(minutes=minutes))
        with dg.build_sensor_context(self.shop.instance, self.cursor, definitions=self.shop.defs) as context:
            self.cursor = self.shop.defs.resolve_sensor_def("contract_alerts").evaluate_tick(context).cursor
        return [breach.message for it in read_incidents(self.shop.instance) for breach in it.breaches]


@pytest.fixture
def daemon(shop):
    shop.contract({"slaProperties": [LATENCY]})
    shop.enforce(dg.AssetSpec("orders"))
    with time_machine.travel(START) as clock:
        yield Daemon(shop, clock)


@pytest.mark.slow
def test_only_news_gets_a_verdict_and_a_result(shop, daemon):
    results = [daemon.check(age=age) for age in (0, 0, 29, 31, 31, 0, 0)]
    assert results == [[True], [], [], [False], [False], [True], []]
    assert len(shop.verdicts()) == 4
    shop.sql("DROP TABLE orders")
    assert daemon.check(age=None) == [False]


@pytest.mark.slow
def test_the_catalog_counts_every_check(shop, daemon):
    for age in (1, 2, 40, 3, 4):
        daemon.check(age=age)
    found = read_history(shop.instance, START).verdicts
    assert [(it.outcomes[0].value // 60, it.rows) for it in found] == [(age, 2) for age in (1, 2, 40, 3, 4)]
    assert [(it.at - START) // timedelta(minutes=5) for it in found] == [1, 2, 3, 4, 5]
    assert len({it.run_id for it in found}) == 5


def test_a_run_by_hand_shows_its_results(shop, daemon):
    daemon.check()
    assert shop.on_schedule("*/5 * * * *").checks[FRESHNESS].passed


@pytest.mark.slow
def test_a_result_is_renewed_every_twelve_hours(daemon):
    assert [daemon.check(49) for _ in range(16)] == [[True], *[[]] * 14, [True]]


@pytest.mark.slow
def test_a_stopped_schedule_is_noticed_and_its_incident_ends_with_the_next_run(daemon):
    daemon.check()
    for _ in range(4):
        assert (daemon.check(30), daemon.open_incidents()) == ([], [])
    assert daemon.open_incidents(113) == []
    assert daemon.open_incidents(2) == ["it was due to run at 2030-01-01 15:00 UTC and has not"]
    assert (daemon.check(), daemon.open_incidents()) == ([True], [])


def test_a_pass_that_was_stored_too_late_for_the_sensor_does_not_keep_its_incident_open(shop, daemon, monkeypatch):
    held = []
    daemon.open_incidents()
    daemon.check(50)
    with monkeypatch.context() as patch:
        patch.setattr(repeated_passes, "write", lambda *arguments: held.append(arguments))
        assert daemon.check(49) == []
    assert daemon.open_incidents(21) == ["it was due to run at 2030-01-01 13:00 UTC and has not"]
    repeated_passes.write(*held[0])
    assert (daemon.check(), daemon.open_incidents()) == ([True], [])


def test_the_guard_hears_of_a_table_that_has_lost_its_newest_rows(shop, daemon):
    shop.contract({"slaProperties": [LATENCY | {"customProperties": [{"property": "blocking", "value": True}]}]})
    shop.enforce(shop.ordinary(), child())
    shop.run("orders", data=frame())
    daemon.check(age=28)
    daemon.clock.shift(timedelta(minutes=4))
    assert FRESHNESS in shop.run("revenue").errors


@pytest.mark.parametrize(("cron", "due", "quiet"), [("0 */6 * * *", "18:00", 410), ("59 15 * * *", "15:59", 290)])
def test_freshness_is_missed_only_at_the_cadence_that_was_chosen(shop, daemon, cron, due, quiet):
    shop.enforce(dg.AssetSpec("orders"), freshness_cron=cron)
    daemon.check()
    assert daemon.open_incidents() == daemon.open_incidents(150) == daemon.open_incidents(quiet - 150) == []
    assert daemon.open_incidents(5) == [f"it was due to run at 2030-01-01 {due} UTC and has not"]


@pytest.mark.slow
@pytest.mark.parametrize("change", ["edit", "wipe", "materialization", "failed result", "damaged verdict"])
def test_a_pass_is_news_after(shop, daemon, change):
    daemon.check()
    if change == "edit":
        shop.contract({"slaProperties": [LATENCY | {"value": 20}]})
        shop.enforce(dg.AssetSpec("orders"))
    elif change == "wipe":
        shop.instance.wipe_assets([KEY])
    else:
        event = {
            "materialization": dg.AssetMaterialization(KEY),
            "failed result": dg.AssetCheckEvaluation(KEY, FRESHNESS, passed=False),
            "damaged verdict": dg.AssetObservation(KEY, metadata={"contracts/verdict": "{"}),
        }
        shop.instance.report_runless_asset_event(event[change])
    assert [daemon.check(), daemon.check()] == [[True], []]


@pytest.mark.slow
@pytest.mark.parametrize("producer", ["ordinary", "audited"])
def test_the_verdict_of_a_load_is_repeated(shop, daemon, producer):
    shop.enforce(getattr(shop, producer)())
    assert shop.run("orders", data=frame()).checks[FRESHNESS].passed
    assert [daemon.check(minutes, age=None) for minutes in (5, 24, 2)] == [[], [], [False]]


def test_a_rule_with_a_schedule_of_its_own_always_gets_a_verdict(shop, daemon):
    rule = {"id": "nothing", "type": "sql", "query": "SELECT 0", "mustBe": 0, "schedule": "*/5 * * * *"}
    shop.contract(quality=[rule | {"scheduler": "cron"}])
    shop.enforce(dg.AssetSpec("orders"))
    assert [daemon.check(), daemon.check()] == [[True], [True]]


def test_the_stored_sample_is_read_with_nothing_lost(instance):
    sample = (Path(__file__).parents[1] / "stored" / "ledger-1" / "repeated_passes.json").read_text()
    instance.report_runless_asset_event(dg.AssetObservation(LEDGER, metadata={"contracts/repeated_passes": sample}))
    (event,) = events.observations(instance, LEDGER)
    assert json.loads(stored.dumps(repeated_passes.passes_in(event))) == json.loads(sample)
