"""How fast the event log grows under healthy contracts with a 30-minute latency.

    python -m benchmarks.event_log [--contracts 100] [--storage postgres] [--external]
    python -m benchmarks.event_log --loads --contracts 10

It plays one hour on a moved clock, after a first load and tick, and multiplies by 24. Each table is loaded twice in
that hour, by an asset or, with `--external`, behind Dagster's back. The schedule and the sensor tick as the daemon
would have them. Bytes are those on disk, indexes included. To measure another checkout, run this file from its root.

`--loads` gives what one load adds: without contracts, with as many checks that only pass, and with contracts.
"""

import argparse
import os
import sqlite3
import sys
import tempfile
import warnings
from collections import Counter, defaultdict
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
sys.path.insert(0, str(Path.cwd()))

import dagster as dg
import duckdb
import sqlalchemy
import time_machine
from dagster._core.definitions.run_request import InstigatorType
from dagster._core.scheduler.instigation import TickData, TickStatus
from dagster_duckdb import DuckDBResource

from contracts_dagster import enforce, load_contracts
from tests.postgres import running_server

CONTRACT = """
apiVersion: v3.2.0
kind: DataContract
id: NAME
version: 1.0.0
status: active
slaProperties:
  - {property: latency, value: 30, unit: m, element: NAME.created_at}
schema:
  - name: NAME
    properties:
      - {name: amount, logicalType: integer, required: true, logicalTypeOptions: {minimum: 0}}
      - {name: created_at, logicalType: timestamp}
"""
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
SENSOR_TICKS = 20
"""In five minutes. The first two and the last are evaluated, and the idle ones between are stored as the second was."""
KINDS = {"event_logs": "events", "asset_check_executions": "check rows", "snapshots": "snapshots", "job_ticks": "ticks"}


def bare_asset(name, checks):
    """Its checks pass in its own step, with no description and no metadata: the least that Dagster can store."""

    @dg.asset(name=name, check_specs=[dg.AssetCheckSpec(key.name, asset=name) for key in checks])
    def asset():
        yield dg.Output(None)
        yield from (dg.AssetCheckResult(passed=True, check_name=key.name) for key in checks)

    return asset


class Deployment:
    def __init__(self, folder, instance, count, external, checks="contracts"):
        self.folder, self.instance, self.external, self.cursor = folder, instance, external, None
        self.database, self.names = str(folder / "shop.duckdb"), [f"table_{n}" for n in range(count)]
        (folder / "contracts").mkdir()
        for name in self.names:
            (folder / "contracts" / f"{name}.odcs.yaml").write_text(CONTRACT.replace("NAME", name))
        assets = [dg.AssetSpec(name) if external else dg.asset(name=name)(lambda: None) for name in self.names]
        jobs = [] if external else [dg.define_asset_job("load")]
        plain = dg.Definitions(assets, jobs=jobs, resources={"duckdb": DuckDBResource(database=self.database)})
        self.defs = plain if checks == "none" else enforce(plain, load_contracts(folder / "contracts"))
        if checks == "bare":
            keys = self.defs.resolve_asset_graph().asset_check_keys
            assets = [bare_asset(name, [key for key in keys if key.asset_key.path == [name]]) for name in self.names]
            self.defs = dg.Definitions(assets, jobs=jobs)

    def load(self):
        with duckdb.connect(self.database) as connection:
            for name in self.names:
                query = f"CREATE OR REPLACE TABLE {name} AS SELECT 1 AS amount, ?::TIMESTAMP AS created_at"
                connection.execute(query, [f"{datetime.now(UTC):%F %T}"])
        if not self.external:
            self.run("load")

    def run(self, job, tags=None):
        result = self.defs.resolve_job_def(job).execute_in_process(QUIET, instance=self.instance, tags=tags)
        assert all(check.passed for check in result.get_asset_check_evaluations())
        return result.run_id

    def check(self):
        (schedule,) = self.defs.schedules
        run_id = self.run(schedule.job_name, dg.DagsterRun.tags_for_schedule(schedule))
        self.store_tick(InstigatorType.SCHEDULE, TickStatus.SUCCESS, run_ids=[run_id])

    def sense(self):
        for n in range(SENSOR_TICKS):
            if n in (0, 1, SENSOR_TICKS - 1):
                with dg.build_sensor_context(self.instance, self.cursor, definitions=self.defs) as context:
                    result = self.defs.resolve_sensor_def("contract_alerts").evaluate_tick(context)
                assert result.skip_message.startswith("No open incidents"), result.skip_message
                self.cursor = result.cursor
            self.store_tick(InstigatorType.SENSOR, TickStatus.SKIPPED, cursor=self.cursor, skip_reason="No incidents.")

    def store_tick(self, type_, status, **more):
        now = datetime.now(UTC).timestamp()
        self.instance.create_tick(TickData("0" * 40, type_.value, type_, status, now, selector_id="0" * 40, **more))


def sqlite_sizes(deployment):
    """SQLite keeps a file for each run, and a second copy of the events of assets in an index."""
    sizes = Counter()
    for path in (*deployment.folder.glob("history/**/*.db"), *deployment.folder.glob("schedules/*.db")):
        if path.parent.name == "runs" and path.name not in ("index.db", ".db"):
            sizes["files of runs"] += sum(it.stat().st_size for it in path.parent.glob(f"{path.name}*"))
            continue
        with closing(sqlite3.connect(path)) as database:
            query = "SELECT tbl_name, sum(pgsize) FROM dbstat JOIN sqlite_master USING (name) GROUP BY 1"
            for table, size in database.execute(query):
                sizes[KINDS.get(table, "runs and the rest")] += size
    return sizes


def postgres_sizes(deployment):
    sizes = Counter()
    with deployment.instance.event_log_storage.index_connection() as connection:
        # Without the maps of free space, which come in steps.
        size = "pg_relation_size(oid) + pg_indexes_size(oid) + coalesce(pg_relation_size(nullif(reltoastrelid, 0)), 0)"
        query = f"SELECT relname, {size} FROM pg_class WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace"
        for table, size in connection.execute(sqlalchemy.text(query)):
            sizes[KINDS.get(table, "runs and the rest")] += size
    return sizes


def runless_bytes(instance):
    """The text of the events that no purge of runs removes."""
    with instance.event_log_storage.index_connection() as connection:
        query = "SELECT coalesce(sum(length(event)), 0) FROM event_logs WHERE run_id = ''"
        return connection.execute(sqlalchemy.text(query)).scalar()


def play(deployment, sizes_of):
    """By what caused it, the growth of each kind of row in one hour."""
    start, grown = datetime.now(UTC).replace(minute=0, second=0) + timedelta(hours=1), defaultdict(Counter)

    def sizes():
        return sizes_of(deployment) + Counter(runless=runless_bytes(deployment.instance))

    with time_machine.travel(start) as clock:
        for minute in range(0, 95, 5):
            clock.move_to(start + timedelta(minutes=minute))
            actions = {"schedule": deployment.check, "sensor": deployment.sense}
            # Just after a tick of the schedule, so that no table is ever quite 30 minutes old.
            actions = ({"loads": deployment.load} if minute % 30 == 0 else {}) | actions
            for cause, action in actions.items() if minute in (0, 5) or minute >= 30 else ():
                before = sizes()
                action()
                grown[cause] += sizes() - before if minute > 30 else Counter()
    return grown


@contextmanager
def deployed(options, checks="contracts"):
    """A deployment on new storage, and the function that measures that."""
    settings = {"telemetry": {"enabled": False}}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if options.storage == "postgres":
            url = stack.enter_context(running_server())().url.replace("postgresql:", "postgresql+psycopg2:")
            settings["storage"] = {"postgres": {"postgres_url": url}}
        instance = stack.enter_context(dg.DagsterInstance.local_temp(str(folder), overrides=settings))
        if options.storage == "postgres":
            instance.optimize_for_webserver(statement_timeout=60_000, pool_recycle=86_400, max_overflow=10)
        deployment = Deployment(folder, instance, options.contracts, options.external, checks)
        yield deployment, postgres_sizes if options.storage == "postgres" else sqlite_sizes


def loads(options, runs=3):
    print(f"KB a load, in runs of {options.contracts} assets on {options.storage}")
    for checks, words in {"none": "without contracts", "bare": "with bare checks", "contracts": "with them"}.items():
        with deployed(options, checks) as (deployment, sizes_of):
            deployment.load()
            before, runless = sizes_of(deployment), runless_bytes(deployment.instance)
            for _ in range(runs):
                deployment.load()
            grown, runless = sizes_of(deployment) - before, runless_bytes(deployment.instance) - runless
        kb = 1e-3 / runs / options.contracts
        print(f"{words:18}{grown.total() * kb:6.1f}; text of events without a run {runless * kb:.1f}", flush=True)


def day(options):
    with deployed(options) as (deployment, sizes_of):
        grown = play(deployment, sizes_of)
    print(f"MB a day, for {options.contracts} contracts on {options.storage}")
    for cause, sizes in grown.items():
        runless = sizes.pop("runless", 0)
        parts = ", ".join(f"{kind} {size * 24e-6:.1f}" for kind, size in sizes.most_common())
        print(f"{cause:9}{sizes.total() * 24e-6:7.1f}  ({parts}); text of events without a run {runless * 24e-6:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contracts", type=int, default=100)
    parser.add_argument("--storage", choices=["sqlite", "postgres"], default="sqlite")
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--external", action="store_true")
    what.add_argument("--loads", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    (loads if options.loads else day)(options)


if __name__ == "__main__":
    main()
