"""Dagster's table of check executions, which the Checks tab and `check_failed()` read.

They go by the row that was added last, for each check and partition. But a run's rows are added when the run is
created, and filled in when its checks end, so the last row need not hold the newest result.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import dagster as dg

from contracts_dagster.orchestration.event_log.packing import cut_to
from contracts_dagster.orchestration.internals import storage
from contracts_dagster.orchestration.markdown import escaped

LONGEST_METADATA, _LONGEST_DESCRIPTION = 44_000, 4000
"""In bytes. On MySQL a row holds 64 KB, and it has the description three times."""


@dataclass(frozen=True)
class CheckRow:
    run_id: str
    """Empty for a result that was reported outside any run."""
    partition: str | None
    result: dg.AssetCheckEvaluation | None
    """None while the check is planned, and for good if its run ends without it."""


def described(message: str) -> str:
    """As the description of a result."""
    return cut_to(escaped(message), _LONGEST_DESCRIPTION)


def latest_rows(
    instance: dg.DagsterInstance, key: dg.AssetKey, names: Iterable[str], partition: str | None
) -> dict[str, CheckRow]:
    """By check. The partition None is the whole table."""
    found = storage.latest_check_rows(instance, [dg.AssetCheckKey(key, name) for name in names], [partition])
    return {name: CheckRow(*row) for name, row in found.items()}


def latest_rows_of_any_partition(
    instance: dg.DagsterInstance, key: dg.AssetKey, names: Iterable[str]
) -> dict[str, CheckRow]:
    found = storage.latest_check_rows(instance, [dg.AssetCheckKey(key, name) for name in names], [])
    return {name: CheckRow(*row) for name, row in found.items()}


def last_results(
    instance: dg.DagsterInstance, key: dg.AssetKey, names: Iterable[str]
) -> dict[str, dg.AssetCheckEvaluation]:
    """By check, from the last row that has one."""
    return storage.last_evaluations(instance, [dg.AssetCheckKey(key, name) for name in names])


def put_on_top(
    instance: dg.DagsterInstance, result: dg.AssetCheckEvaluation, latest: CheckRow | None, run_id: str
) -> None:
    """Makes this the result that is shown, in place of the one in the `latest` row."""
    if result.partition is None:
        instance.report_runless_asset_event(result)
    else:
        # The table takes only one row without a run for each partition, ever, and a second one raises. So the
        # result goes into the last row. If there is none, or it has no run, it goes into a row of this run.
        storage.report_evaluation(instance, result, latest.run_id if latest and latest.run_id else run_id)
