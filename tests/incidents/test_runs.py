"""Real runs under `enforce`: what pages, and what is part of another asset's incident."""

from datetime import UTC, datetime

import dagster as dg
import pandas as pd
import pytest
from dagster._core.events import StepMaterializationData
from dagster_duckdb import DuckDBResource

from contracts_dagster import Webhook, contract_asset, enforce, load_contracts
from contracts_dagster.orchestration.event_log.journal import JOURNAL
from contracts_dagster.orchestration.event_log.requests import close_incident
from tests.contract_files import write_contract
from tests.incidents.shop import AMOUNT, TOP, Sensor

DIED = [("opened", ["run:died"]), ("resolved", [])]


class Pipeline(Sensor):
    """raw -> orders -> revenue -> board. `orders` and `revenue` are under contract."""

    def __init__(self, folder, instance, hook, audited=False, partitions=None):
        self.instance, self.cursor, self.now, self.fault = instance, None, None, None
        day = {"name": "day", "logicalType": "string", "partitioned": True}
        for name in ("orders", "revenue"):
            write_contract(folder / f"{name}.odcs.yaml", {name: {"properties": [AMOUNT, day]}}, TOP | {"id": name})
        contracts = load_contracts(folder)

        def frame(name):
            if self.fault == name:
                raise KeyError("password=hunter2")
            return pd.DataFrame({"amount": [-1.0 if self.fault == f"bad {name}" else 1.0], "day": ["mon"]})

        def table(name, parent):
            def store(duckdb: DuckDBResource):
                rows = frame(name)
                with duckdb.get_connection() as db:
                    db.register("rows", rows)
                    db.execute(f"CREATE OR REPLACE TABLE {name} AS FROM rows")

            return dg.asset(name=name, deps=[parent], partitions_def=partitions)(store)

        @dg.asset
        def raw():
            frame("raw")

        @contract_asset(contracts["orders"], deps=[raw])
        def orders():
            return frame("orders")

        @dg.asset(deps=["revenue"])
        def board():
            frame("board")

        assets = [raw, orders if audited else table("orders", "raw"), table("revenue", "orders"), board]
        plain = dg.Definitions(assets, resources={"duckdb": DuckDBResource(database=str(folder / "shop.duckdb"))})
        self.definitions = enforce(plain, contracts, channels={"oncall": Webhook(hook.url)})
        self.sensor = self.definitions.resolve_sensor_def("contract_alerts")

    def job(self, *names):
        job = dg.define_asset_job("job", dg.AssetSelection.assets(*names or ["raw", "orders", "revenue", "board"]))
        return dg.Definitions.merge(self.definitions, dg.Definitions(jobs=[job])).resolve_job_def("job")

    def run(self, *names, fault=None, tick=True, **options):
        self.fault = fault
        self.job(*names).execute_in_process(instance=self.instance, raise_on_error=False, **options)
        if tick:
            self.tick()

    def outlast(self, fault, meanwhile):
        """A run in which a step crashes, and which ends only after `meanwhile`."""
        self.run("orders")
        self.fault, handle = fault, self.instance.handle_new_event

        def late(entry, **options):
            if entry.dagster_event_type == dg.DagsterEventType.RUN_FAILURE:
                del self.instance.handle_new_event
                meanwhile()
            handle(entry, **options)

        self.instance.handle_new_event = late
        self.job().execute_in_process(instance=self.instance, raise_on_error=False)
        self.tick()

    def die(self, *, built, cancelled=False):
        """Leaves what a run leaves whose process is gone."""
        run = self.instance.create_run_for_job(self.job("orders", "revenue"))
        if built:
            event = dg.DagsterEvent(
                "ASSET_MATERIALIZATION",
                "job",
                step_key="orders",
                event_specific_data=StepMaterializationData(dg.AssetMaterialization("orders")),
            )
            self.instance.report_dagster_event(event, run.run_id)
        (self.instance.report_run_canceled if cancelled else self.instance.report_run_failed)(run)


@pytest.mark.slow
@pytest.mark.parametrize("audited", [False, True])
def test_a_breach_and_the_children_that_it_stops_are_one_incident(tmp_path, instance, hook, audited, monkeypatch):
    monkeypatch.setenv("CONTRACTS_DAGSTER_URL", "https://dagster.example/")
    pipeline = Pipeline(tmp_path, instance, hook, audited)
    pipeline.run("orders")
    pipeline.run(fault="bad orders")
    pipeline.run("revenue", "board")
    assert hook.events == [("opened", ["amount.range"])]
    pipeline.run("orders")
    opened, resolved = hook.taken
    assert (opened["asset"], opened["owner"], opened["held_back"]) == ("orders", "orders-team", ["revenue", "board"])
    assert opened["link"] == "https://dagster.example/assets/orders?view=checks&checkDetail=amount.range"
    assert ("rejected" in opened["summary"]) == audited
    assert (resolved["event"], resolved["incident"]) == ("resolved", opened["incident"])


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "audited"), [("raw", False), ("orders", True)])
def test_a_crash_pages_the_first_contracted_asset_that_it_lets_down(tmp_path, instance, hook, fault, audited):
    pipeline = Pipeline(tmp_path, instance, hook, audited)
    pipeline.run("orders")
    pipeline.run(fault=fault)
    pipeline.run("revenue")
    [page] = hook.taken
    assert page["asset"] == "orders" and f"KeyError in step {fault}" in page["summary"]
    assert page["summary"].startswith("a run of orders died") and "hunter2" not in str(page)
    pipeline.run("orders")
    assert hook.events == DIED


@pytest.mark.slow
def test_a_load_that_cannot_be_stored_is_one_incident(tmp_path, instance, hook, monkeypatch):
    pipeline = Pipeline(tmp_path, instance, hook, audited=True)
    with monkeypatch.context() as patch:
        patch.setattr("contracts_dagster.publishing.load._Load._commit", lambda *_: 1 / 0)
        pipeline.run("orders", "revenue")
    pipeline.run("orders")
    assert hook.events == [("opened", ["publish"]), ("resolved", [])]


@pytest.mark.slow
def test_a_crash_after_the_checks_or_before_a_retry_pages_nobody(tmp_path, instance, hook):
    pipeline = Pipeline(tmp_path, instance, hook)
    pipeline.tick()
    pipeline.run(fault="board")
    pipeline.run("orders", fault="orders", tags={"dagster/will_retry": "true"})
    assert hook.events == []


@pytest.mark.parametrize(
    ("built", "cancelled", "words"),
    [
        (True, False, "failed before its checks"),
        (False, False, "failed before it built"),
        (True, True, "was cancelled before its checks"),
        (False, True, None),
    ],
)
def test_a_run_that_is_killed_or_cancelled(tmp_path, instance, hook, built, cancelled, words):
    pipeline = Pipeline(tmp_path, instance, hook)
    pipeline.tick()
    pipeline.die(built=built, cancelled=cancelled)
    pipeline.tick()
    assert [(page["asset"], words in page["summary"]) for page in hook.taken] == ([("orders", True)] if words else [])


@pytest.mark.slow
@pytest.mark.parametrize("repaired", [False, True])
def test_a_first_tick_sees_a_crash_unless_a_later_run_made_it_good(tmp_path, instance, hook, repaired):
    pipeline = Pipeline(tmp_path, instance, hook)
    pipeline.run("orders", fault="orders", tick=False)
    if repaired:
        pipeline.run("orders", tick=False)
    pipeline.tick()
    assert hook.events == ([] if repaired else DIED[:1])


@pytest.mark.slow
def test_a_crashed_partition_is_made_good_only_by_itself(tmp_path, instance, hook):
    pipeline = Pipeline(tmp_path, instance, hook, partitions=dg.StaticPartitionsDefinition(["mon", "tue"]))
    pipeline.tick()
    pipeline.run("orders", fault="orders", partition_key="mon")
    pipeline.run("orders", partition_key="tue")
    assert [page["details"][0]["partitions"] for page in hook.taken] == [["mon"]]
    pipeline.run("orders", partition_key="mon")
    assert hook.events == DIED


@pytest.mark.slow
def test_a_first_tick_sees_a_crashed_partition_behind_a_later_good_one(tmp_path, instance, hook):
    pipeline = Pipeline(tmp_path, instance, hook, partitions=dg.StaticPartitionsDefinition(["mon", "tue"]))
    pipeline.run("orders", fault="orders", partition_key="tue", tick=False)
    pipeline.run("orders", partition_key="mon")
    assert [page["details"][0]["partitions"] for page in hook.taken] == [["tue"]]


@pytest.mark.slow
def test_a_crash_that_was_closed_is_not_paged_by_a_sensor_that_starts_over(tmp_path, instance, hook):
    pipeline = Pipeline(tmp_path, instance, hook)
    pipeline.run("orders", fault="orders")
    close_incident(instance, hook.taken[0]["incident"], "Given up", datetime.now(UTC))
    pipeline.tick()
    instance.wipe_assets([JOURNAL])
    pipeline.cursor = None
    pipeline.tick()
    assert hook.events == DIED


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "audited"), [("raw", False), ("orders", False), ("orders", True)])
def test_a_crash_that_was_repaired_before_its_run_ended_pages_nobody(tmp_path, instance, hook, fault, audited):
    pipeline = Pipeline(tmp_path, instance, hook, audited)
    pipeline.outlast(fault, lambda: pipeline.run("orders"))
    assert hook.events == []


@pytest.mark.slow
def test_a_load_that_was_not_checked_repairs_no_crash(tmp_path, instance, hook):
    pipeline = Pipeline(tmp_path, instance, hook)
    pipeline.outlast("orders", lambda: instance.report_runless_asset_event(dg.AssetMaterialization("orders")))
    assert hook.events == DIED[:1]


@pytest.mark.slow
def test_a_crash_that_was_repaired_after_its_run_ended_is_told_however_late_the_sensor_is(tmp_path, instance, hook):
    pipeline = Pipeline(tmp_path, instance, hook)
    pipeline.run("orders")
    pipeline.run("orders", fault="orders", tick=False)
    pipeline.run("orders")
    assert hook.events == DIED


@pytest.mark.slow
def test_a_load_after_the_end_of_a_run_does_not_undo_the_repair_of_its_crash(tmp_path, instance, hook):
    pipeline = Pipeline(tmp_path, instance, hook)
    tick, pipeline.tick = pipeline.tick, lambda: None
    tick()
    pipeline.outlast("orders", lambda: pipeline.run("orders"))
    instance.report_runless_asset_event(dg.AssetMaterialization("orders"))
    tick()
    assert hook.events == []
