"""Runs the example in this process, as the Dagster daemon would."""

import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import dagster as dg

ROOT = Path(__file__).parent.parent
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass
class Shop:
    defs: dg.Definitions
    instance: dg.DagsterInstance
    cursor: str | None = None

    def load(self, faulty: bool = False) -> dg.ExecuteInProcessResult:
        config = {"ops": {"shop": {"config": {"faulty": faulty}}}}
        return self._run(self.defs.resolve_job_def("load"), config)

    def build(self, asset: str, **config: object) -> dg.ExecuteInProcessResult:
        job = self.defs.resolve_implicit_global_asset_job_def()
        return self._run(
            job.get_subset(asset_selection={dg.AssetKey(asset)}), {"ops": {asset: {"config": config}}} if config else {}
        )

    def run_scheduled_checks(self) -> list[dg.ExecuteInProcessResult]:
        names = [schedule.job_name for schedule in self.defs.schedules or () if schedule.job_name != "load"]
        return [self._run(self.defs.resolve_job_def(name), {}) for name in names]

    def tick(self) -> None:
        """One tick of the sensor that sends alerts."""
        context = dg.build_sensor_context(instance=self.instance, cursor=self.cursor, definitions=self.defs)
        self.cursor = self.defs.resolve_sensor_def("contract_alerts").evaluate_tick(context).cursor or self.cursor

    def _run(self, job: dg.JobDefinition, config: dict[str, object]) -> dg.ExecuteInProcessResult:
        return job.execute_in_process(config | _QUIET, instance=self.instance, raise_on_error=False)


@contextmanager
def shop_in(home: Path) -> Iterator[Shop]:
    """The example, with its Dagster instance and its warehouse in `home`."""
    home.mkdir(exist_ok=True)
    shutil.copy(ROOT / "dagster.yaml", home)
    os.environ.update(DAGSTER_HOME=str(home), WAREHOUSE=str(home / "warehouse.duckdb"))
    with warnings.catch_warnings(action="ignore"), dg.DagsterInstance.get() as instance:
        yield Shop(import_module("definitions").defs, instance)
