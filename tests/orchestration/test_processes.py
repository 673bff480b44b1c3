"""With real processes: the multiprocess executor, and the daemon with its run queue and pools."""

import os
import signal
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

import dagster as dg
import pytest

from contracts_dagster.orchestration.event_log.runs import step_failures
from tests.orchestration import children, location
from tests.orchestration.shop import OVERRIDE, child, frame

ROOT = Path(__file__).parents[2]
SETTINGS = """
telemetry: {enabled: false}
concurrency: {pools: {default_limit: 1, granularity: op}}
run_queue: {dequeue_interval_seconds: 1}
"""


@pytest.fixture
def instance(tmp_path, monkeypatch):
    (tmp_path / "dagster.yaml").write_text(SETTINGS)
    monkeypatch.setenv("SHOP", str(tmp_path))
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
    with dg.DagsterInstance.from_config(str(tmp_path)) as instance:
        yield instance


@pytest.mark.slow
def test_the_guard_holds_under_the_multiprocess_executor(shop):
    preloaded = {
        "forkserver": {"preload_modules": [location.__name__, "contracts_dagster.orchestration.definitions.enforcing"]}
    }
    config = {"execution": {"config": {"start_method": preloaded, "max_concurrent": 2}}}

    def run(keys, **arguments):
        selection = [dg.AssetKey(key) for key in keys]
        # A fork server keeps the environment in which it was started, perhaps by another test.
        job = dg.build_reconstructable_job(location.__name__, "every_kind", (str(shop.folder),))
        with dg.execute_job(job, shop.instance, config, asset_selection=selection, **arguments) as result:
            built = {event.asset_key.to_user_string() for event in result.get_asset_materialization_events()}
            return built, [failure.cause for failure in step_failures(shop.instance, result.run_id)]

    assert run(["orders", "generator"]) == ({"orders"}, ["breach"])
    assert run(children.KEYS) == (set(), ["refused"] * len(children.ASSETS))
    assert run(["coroutine"], tags=OVERRIDE) == ({"coroutine"}, [])


@pytest.mark.slow
def test_a_commit_that_is_slower_than_the_next_process_is_checked(shop):
    shop.write(frame())
    job = dg.build_reconstructable_job(location.__name__, "slow_commit", (str(shop.folder),))
    assert dg.execute_job(job, shop.instance).success
    assert [any(outcome.breached for outcome in verdict.outcomes) for verdict in shop.verdicts()] == [False, True]
    shop.enforce(shop.ordinary(), child())
    assert "amount.range" in shop.run("revenue").errors


@pytest.mark.slow
def test_four_runs_at_once_on_one_file_under_the_daemon(shop):
    location.regional(shop)
    command = [Path(sys.executable).with_name("dagster-daemon"), "run", "-m", location.__name__, "-a", "concurrent"]
    log = shop.folder / "daemon.log"
    with (
        log.open("w") as out,
        subprocess.Popen(command, cwd=ROOT, stdout=out, stderr=out, start_new_session=True) as daemon,
    ):
        try:
            deadline = time.monotonic() + 600
            while sum(run.is_finished for run in shop.instance.get_runs()) < 4:
                assert daemon.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
                time.sleep(1)
        finally:
            os.killpg(daemon.pid, signal.SIGKILL)

    records = shop.instance.get_run_records()
    assert max(record.start_time for record in records) < max(record.end_time for record in records)
    for run in (record.dagster_run for record in records):
        good = location.AMOUNTS[run.tags["dagster/partition"]] > 0
        assert [failure.cause for failure in step_failures(shop.instance, run.run_id)] == (
            [] if good else ["breach", "breach"]
        )
    expected = {region: [] if amount > 0 else [("amount.range", "fail")] for region, amount in location.AMOUNTS.items()}
    for asset in ("orders", "refunds"):
        verdicts = shop.verdicts(asset)
        assert len(verdicts) == 4
        assert {v.partition: [(o.name, o.status) for o in v.outcomes if o.breached] for v in verdicts} == expected
    assert shop.sql("SELECT region FROM refunds ORDER BY 1") == [("AP",), ("EU",)]
    assert shop.instance.get_materialized_partitions(dg.AssetKey("revenue")) == {"AP", "EU"}
    steps = (step for record in records for step in shop.instance.get_run_step_stats(record.dagster_run.run_id))
    turns = sorted((step.start_time, step.end_time) for step in steps if step.step_key != "revenue" and step.start_time)
    assert len(turns) == 10 and all(before[1] <= after[0] for before, after in pairwise(turns))
