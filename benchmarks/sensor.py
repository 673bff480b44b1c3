"""The time of a `contract_alerts` tick over 500 contracted assets, as their history grows.

    python benchmarks/sensor.py [--assets 500]    exits 1 if an idle tick takes 2 s or more

Each asset has 25 clauses, a latency and a daily rule, on Dagster's SQLite storage. Each figure is one evaluation of
the sensor in this process; those of idle ticks are the median of five.
"""

import argparse
import json
import os
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg

from contracts_dagster import load_contracts
from contracts_dagster.model.verdict import Outcome, Verdict
from contracts_dagster.orchestration.alerts.sensor import alert_sensor
from contracts_dagster.orchestration.bindings import Binding
from contracts_dagster.orchestration.event_log import journal
from contracts_dagster.orchestration.event_log.incidents import read_incidents
from contracts_dagster.orchestration.event_log.verdicts import record


def write_contracts(folder: Path, count: int) -> None:
    columns = [{"name": f"column_{i}", "logicalType": "string", "required": True} for i in range(12)]
    daily = {"id": "reconciled", "type": "sql", "query": "SELECT 0", "mustBe": 0, "schedule": "0 6 * * *"}
    head = {"apiVersion": "v3.2.0", "kind": "DataContract", "version": "1.0.0", "status": "active"}
    for name in (f"table_{i}" for i in range(count)):
        schema = [{"name": name, "properties": columns, "quality": [daily]}]
        contract = head | {"id": name, "schema": schema, "slaProperties": [{"property": "latency", "value": "7d"}]}
        (folder / f"{name}.odcs.yaml").write_text(json.dumps(contract))


def judge(instance: dg.DagsterInstance, binding: Binding, at: datetime, broken: bool = False) -> None:
    outcomes = tuple(
        Outcome(name=clause.name, status="fail" if broken and i == 0 else "pass", value=0)
        for i, clause in enumerate(binding.clauses)
    )
    names = {"contract": binding.contract.id, "object": binding.table.name, "asset": binding.asset}
    record(instance, Verdict(version="1.0.0", at=at, outcomes=outcomes, **names))


def repeat_history(home: Path, last: int, times: int) -> None:
    """Copies the first events by SQL, since Dagster would take an hour to store as many."""
    columns = "run_id, event, dagster_event_type, timestamp, step_key, asset_key, partition"
    with closing(sqlite3.connect(home / "history" / "runs" / "index.db")) as db, db:
        for _ in range(times):
            db.execute(f"INSERT INTO event_logs ({columns}) SELECT {columns} FROM event_logs WHERE id <= ?", [last])


class Ticker:
    def __init__(self, instance: dg.DagsterInstance, folder: Path) -> None:
        registry = load_contracts(folder)
        self.bindings = [Binding(contract=c, table=c.table(), key=dg.AssetKey(c.id)) for c in registry.contracts]
        self.instance, self.cursor, self.now = instance, None, datetime.now(UTC)
        self._sensor = alert_sensor(self.bindings, registry, None, clock=lambda: self.now)

    def tick(self) -> float:
        with dg.build_sensor_context(self.instance, self.cursor) as context:
            context.log.disabled = True
            start = time.perf_counter()
            self.cursor = self._sensor.evaluate_tick(context).cursor
            return time.perf_counter() - start

    def catch_up(self) -> list[float]:
        times = [self.tick()]
        while (cursor := json.loads(self.cursor or "")).keys() & {"history", "sweep"} or any(
            position.get("seen") for position in cursor["positions"].values()
        ):
            times.append(self.tick())
        return times

    def idle(self) -> float:
        self.catch_up()
        return statistics.median(self.tick() for _ in range(5))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assets", type=int, default=500)
    count, idle = parser.parse_args().assets, []
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"

    def show(label: str, seconds: float) -> float:
        print(f"{label:<62}{seconds:6.2f} s", flush=True)
        return seconds

    with tempfile.TemporaryDirectory() as name, dg.DagsterInstance.local_temp(name) as instance:
        home = Path(name)
        (home / "contracts").mkdir()
        write_contracts(home / "contracts", count)
        sensor = Ticker(instance, home / "contracts")
        for binding in sensor.bindings:
            instance.report_runless_asset_event(dg.AssetMaterialization(binding.key, metadata={"rows": 1}))
            judge(instance, binding, sensor.now)
        idle.append(show(f"idle, {count:,} verdicts", sensor.idle()))

        repeat_history(home, 2 * count, 199)
        instance.wipe_assets([journal.JOURNAL])
        sensor.cursor = None
        first = sensor.catch_up()
        show(f"a new sensor reads {200 * count:,} verdicts, in {len(first)} ticks; the longest", max(first))
        idle.append(show(f"idle, {200 * count:,} verdicts", sensor.idle()))

        for binding in sensor.bindings[:200]:
            judge(instance, binding, sensor.now, broken=True)
        show(f"{min(count, 200)} incidents open in one tick, with no channel", sensor.tick())
        idle.append(show("idle, with those open", sensor.idle()))
        start = time.perf_counter()
        read_incidents(instance)
        show("listing them", time.perf_counter() - start)
        print(f"{'the cursor':<62}{len(sensor.cursor or ''):6} bytes")
        sensor.now += timedelta(days=2)
        sweep = sensor.catch_up()
        show(f"{count:,} daily rules miss their window, in {len(sweep)} ticks; the longest", max(sweep))
    return int(max(idle) >= 2)


if __name__ == "__main__":
    sys.exit(main())
