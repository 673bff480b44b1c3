"""Whether the guard and `contracts incidents` slow down as the history grows.

    python -m benchmarks.history partitions
    python -m benchmarks.history journal

The events that the history would have left are put straight into a SQLite instance. Each figure is then taken in a
new process, and is the median of 3 after one that warms it up.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from datetime import datetime, timedelta
from io import StringIO
from pathlib import Path
from unittest.mock import patch

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"

import dagster as dg
from dagster_duckdb import DuckDBResource

from contracts_dagster import enforce, load_contracts
from contracts_dagster.cli import main

CONTRACT = """
apiVersion: v3.2.0
kind: DataContract
id: orders
version: 1.0.0
status: active
schema:
  - name: orders
    properties:
      - {name: amount, logicalType: integer, required: true, logicalTypeOptions: {minimum: 0}}
      - {name: at, logicalType: timestamp, partitioned: true}
"""
KEY, QUIET = dg.AssetKey("orders"), {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
START = datetime.fromisoformat("2024-01-01")
ENTRY = Path(__file__).parents[1] / "tests" / "stored" / "incidents-1" / "entry.json"


@contextmanager
def in_bulk(instance):
    """Gives a function that stores an event of an asset and returns its id, with none of Dagster's work for each."""
    storage, made = instance.event_log_storage, []
    caught = patch.object(instance, "handle_new_event", lambda entry, **_: made.append(entry))
    with caught, storage.index_connection() as connection:

        def store(event):
            instance.report_runless_asset_event(event)
            return connection.execute(storage.prepare_insert_event(made.pop())).inserted_primary_key[0]

        yield store


def pipeline(folder, count):
    hours = dg.HourlyPartitionsDefinition(START, end_date=START + timedelta(hours=count))

    @dg.asset(partitions_def=hours)
    def orders(duckdb: DuckDBResource) -> None:
        with duckdb.get_connection() as connection:
            connection.execute("CREATE OR REPLACE TABLE orders AS SELECT 1 AS amount, TIMESTAMP '2024-01-01' AS \"at\"")

    @dg.asset(deps=[orders])
    def total() -> None: ...

    @dg.asset(deps=[orders], partitions_def=hours)
    def hourly() -> None: ...

    jobs = [dg.define_asset_job(f"{name}_job", [name]) for name in ("orders", "total", "hourly")]
    resources = {"duckdb": DuckDBResource(database=f"{folder}/db")}
    plain = dg.Definitions([orders, total, hourly], jobs=jobs, resources=resources)
    return plain, enforce(plain, load_contracts(folder / "contracts")), hours


def fill_partitions(instance, folder, count):
    """Each partition of the parent and of its hourly child has been loaded once."""
    from contracts_dagster.incidents import stored
    from contracts_dagster.model.ledger.facts import Write
    from contracts_dagster.orchestration.event_log import ledger, ledger_records, pages, verdicts

    (folder / "contracts").mkdir()
    (folder / "contracts" / "orders.odcs.yaml").write_text(CONTRACT)
    _, guarded, hours = pipeline(folder, count)
    first, *keys = hours.get_partition_keys()
    for name in ("orders", "hourly"):
        guarded.resolve_job_def(f"{name}_job").execute_in_process(QUIET, instance=instance, partition_key=first)
    verdict = next(verdicts.verdicts_of(instance, KEY)).verdict

    def load(store, asset, key):
        write = Write(id=key, run_id="", stage="started", partitions=(key,), causes=())
        for record in (write, replace(write, stage="complete")):
            metadata = {"contracts/write": stored.dumps(record)}
            store(dg.AssetObservation(ledger_records.LEDGER, metadata=metadata, partition=asset))
            if record is write:
                built = store(dg.AssetMaterialization(asset, partition=key))
        if asset == "orders":
            text = replace(verdict, partition=key, materialization=built, position=built + 1).dumps()
            store(dg.AssetObservation(KEY, metadata={verdicts.VERDICT: text}, partition=key))

    # So that the last checkpoints and packs are as far back as they are on average.
    cut = len(keys) - ledger.CHECKPOINT_EVERY // 8
    packed = max(0, cut - (pages.MOST_LOOSE + count // 100) // 2)
    for own in (keys[:packed], keys[packed:cut], keys[cut:]):
        with in_bulk(instance) as store:
            for key in own:
                load(store, "orders", key)
                load(store, "hourly", key)
        with patch.object(ledger, "SETTLING", timedelta()):
            for asset in ("orders", "hourly"):
                ledger.Ledger(instance).state(dg.AssetKey(asset))


def fill_journal(instance, count, every, upgraded):
    """Entries as the first release wrote them, of which one in `every` resolves an incident, and then some of today."""
    from contracts_dagster.incidents import stored
    from contracts_dagster.incidents.state import JournalEntry, LogPosition
    from contracts_dagster.orchestration.event_log import journal

    sample = stored.loads(JournalEntry, ENTRY.read_text(), "entry")
    positions = dict(sample.cursor.positions) | {"observations": LogPosition(count + upgraded, count + upgraded)}
    quiet = replace(sample, alerts=(), resolved=(), cursor=replace(sample.cursor, positions=positions, backlogs={}))
    journal.write_entry(instance, quiet)
    with in_bulk(instance) as store:
        for n in range(count):
            ended = replace(sample.state.open[0], id=f"{n:012}", resolved_at=sample.at + timedelta(seconds=n))
            metadata = {journal.ENTRY: stored.dumps(replace(quiet, resolved=(ended,) * (n % every == 0)))}
            store(dg.AssetObservation(journal.JOURNAL, metadata=metadata, partition=quiet.cursor.journal))
    for _ in range(upgraded):
        journal.write_entry(instance, quiet)


def take(what, count):
    """In the new process: prints CPU seconds and peak MB."""
    if what == "incidents":

        def work():
            with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
                assert main(["incidents"]) == 0

    else:
        name, side = what.split()
        plain, guarded, hours = pipeline(Path(os.environ["DAGSTER_HOME"]), int(count))
        job = (guarded if side == "guarded" else plain).resolve_job_def(f"{name}_job")
        instance = dg.DagsterInstance.get()
        key = None if name == "total" else hours.get_last_partition_key()

        def work():
            job.execute_in_process(QUIET, instance=instance, partition_key=key)

    times = []
    for _ in range(4):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    print(f"{statistics.median(times[1:]):.2f} s, {peak / 1024:.0f} MB")


def taken(folder, what, count=0):
    command = [sys.executable, "-m", "benchmarks.history", "take", what, str(count)]
    return subprocess.check_output(command, env=os.environ | {"DAGSTER_HOME": str(folder)}, text=True).strip()


@contextmanager
def new_instance():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "dagster.yaml").write_text("telemetry: {enabled: false}")
        with dg.DagsterInstance.from_config(folder) as instance:
            yield instance, Path(folder)


def partitions():
    for count in (24, 8760):
        with new_instance() as (instance, folder):
            fill_partitions(instance, folder, count)
            for child in ("hourly", "total", "orders"):
                guarded, bare = (taken(folder, f"{child} {side}", count) for side in ("guarded", "bare"))
                print(f"{count:5,} partitions, {child}: {bare} without the guard, {guarded} with it", flush=True)


def journal():
    for count, every, upgraded in ((200, 2, 1), (20_000, 2, 1), (20_000, 5000, 0), (20_000, 5000, 11)):
        with new_instance() as (instance, folder):
            fill_journal(instance, count, every, upgraded)
            words = f"{count:6,} entries of the first release, 1 in {every:,} resolving, and {upgraded} of today"
            print(f"{words}: {taken(folder, 'incidents')}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"partitions": partitions, "journal": journal, "take": take}[sys.argv[1]](*sys.argv[2:])
