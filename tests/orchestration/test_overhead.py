"""What keeps a small run cheap. `benchmarks/run_overhead.py` times it."""

import gc
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import dagster as dg
import pytest
from sqlalchemy import Engine, event

from contracts_dagster.importing import without_collections
from contracts_dagster.orchestration.event_log.instance import held_open
from tests.orchestration.shop import frame

RUN = """
import sys, dagster as dg, contracts_dagster as cd
from dagster_duckdb import DuckDBResource

@dg.asset
def orders(duckdb: DuckDBResource) -> None: ...

defs = dg.Definitions([orders], resources={"duckdb": DuckDBResource(database=sys.argv[1])})
job = cd.enforce(defs, cd.load_contracts(sys.argv[2])).resolve_implicit_global_asset_job_def()
cd.contract_asset
print(*sys.modules)
assert job.execute_in_process().get_asset_check_evaluations()
print(*sys.modules)
"""


@pytest.fixture
def instance(tmp_path):
    with dg.DagsterInstance.local_temp(str(tmp_path), overrides={"telemetry": {"enabled": False}}) as instance:
        yield instance


@pytest.mark.slow
def test_loading_and_a_step_import_only_what_they_use(shop):
    shop.write(frame())
    command = [sys.executable, "-c", RUN, shop.database, str(shop.folder / "contracts")]
    loading, step = map(str.split, subprocess.run(command, capture_output=True, text=True).stdout.splitlines())

    def among(modules, *ours):
        unwanted = ("pyarrow", "numpy", "pandas", *(f"contracts_dagster.{name}" for name in ours))
        return [name for name in modules if name.startswith(unwanted)]

    assert "contracts_dagster.checks.audit" in step
    assert among(loading, "checks", "orchestration.judging", "orchestration.event_log.ledger") == []
    assert among(step, "publishing", "orchestration.repeats", "orchestration.alerts.tick") == []


@pytest.mark.slow
def test_a_run_makes_no_engine_for_each_query(shop):
    shop.enforce(shop.ordinary())
    engines = []

    def note(connection):
        engines.extend([connection.engine] if connection.engine.url.database.endswith("index.db") else [])

    event.listen(Engine, "engine_connect", note)
    try:
        assert shop.run("orders").result.success
    finally:
        event.remove(Engine, "engine_connect", note)
    assert len(engines) > 20 and len(set(engines)) == 1


def test_a_held_event_log_blocks_nobody_and_is_let_go(instance, tmp_path):
    log = tmp_path / "history" / "runs" / "index.db-wal"
    with held_open(instance, "a-run-without-events"):
        instance.report_runless_asset_event(dg.AssetObservation("a"))
        assert log.stat().st_size
        with closing(sqlite3.connect(log.with_suffix(".db"), timeout=0)) as other:
            assert other.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0)
    assert not log.exists() and not list(log.parent.glob("a-run*"))


@pytest.mark.slow
def test_an_asset_that_backs_up_the_event_log_loses_no_event(shop, tmp_path):
    index = tmp_path / "history" / "runs" / "index.db"
    read = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('PRAGMA schema_version'); db.close()"

    @dg.asset(deps=["orders"])
    def backup(context):
        shutil.copytree(index.parent, tmp_path / "backup")
        for _ in range(3):
            subprocess.run([sys.executable, "-c", read, index], check=True)
            context.instance.report_runless_asset_event(dg.AssetObservation("a"))

    shop.enforce(shop.ordinary(), backup)
    assert shop.run("orders", "backup").result.success
    assert len(shop.instance.fetch_observations(dg.AssetKey("a"), 9).records) == 3


def test_the_collector_stays_on_when_another_thread_ends_its_imports(monkeypatch):
    def was_off():
        gc.enable()
        return False

    monkeypatch.setattr(gc, "isenabled", was_off)
    with without_collections():
        monkeypatch.undo()
    found = gc.isenabled()
    gc.enable()
    assert found


@pytest.mark.slow
@pytest.mark.parametrize("frozen", [False, True])
def test_the_collector_is_left_as_it_was(frozen, monkeypatch):
    if frozen:
        gc.freeze()
    try:
        with without_collections():
            monkeypatch.setitem(sys.modules, "just_imported", sys)
            assert not gc.isenabled()
        assert (gc.isenabled(), gc.get_freeze_count() > 10_000) == (True, frozen)
    finally:
        gc.unfreeze()
