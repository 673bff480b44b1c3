"""Keeps the result that Dagster shows for each check the same as the one that the guard goes by."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache
from itertools import islice, takewhile

import dagster as dg

from contracts_dagster.model import Outcome
from contracts_dagster.orchestration.event_log import check_rows, events, runs
from contracts_dagster.orchestration.event_log.events import LogEvent
from contracts_dagster.orchestration.event_log.verdicts import verdict_in
from contracts_dagster.orchestration.internals.steps import CheckTarget

Result = dg.AssetCheckEvaluation
_MANY_PARTITIONS = 50
_MOST_EVENTS = 500


def uncover(
    instance: dg.DagsterInstance, key: dg.AssetKey, results: Sequence[Result], run_id: str, *, rejected: bool = False
) -> None:
    """After a step has reported its results: repeats those that the row of another run hides.

    Where they are not about the table as it is now, it is they that may hide something.
    """
    by_partition, running = _by_partition(results), cache(lambda run: runs.is_running(instance, run))
    # A run's rows for all of its partitions are added at once, so one query shows that none is hidden.
    last = check_rows.latest_rows_of_any_partition(instance, key, {result.check_name for result in results})
    on_top = all(row.run_id == run_id and row.partition in by_partition for row in last.values())
    for partition, own in by_partition.items():
        built, names = events.latest_materialization(instance, key, partition), [r.check_name for r in own]
        current = [result for result in own if _is_about(result, built)]
        rows = {} if on_top else check_rows.latest_rows(instance, key, names, partition)
        for result in current:
            row = rows.get(result.check_name)
            # A pass leaves a check that is about to run again as it is: automation waits for it.
            if row and row.run_id != run_id and not (result.passed and not row.result and running(row.run_id)):
                check_rows.put_on_top(instance, echo(result, built), row, run_id)
        if rejected or len(current) < len(own):
            restore(instance, key, names, partition, run_id)


def add(instance: dg.DagsterInstance, key: dg.AssetKey, results: Sequence[Result], run_id: str) -> None:
    """Shows results that no run had planned."""
    by_partition = _by_partition(results)
    for partition, own in by_partition.items():
        built = events.latest_materialization(instance, key, partition)
        rows = check_rows.latest_rows(instance, key, [r.check_name for r in own], partition) if partition else {}
        for result in (result for result in own if _is_about(result, built)):
            row = rows.get(result.check_name)
            # Among thousands of partitions, a pass is worth an event only where it corrects something.
            quiet = len(by_partition) > _MANY_PARTITIONS and partition is not None and result.passed
            if not (quiet and (row is None or (row.result and row.result.passed))):
                check_rows.put_on_top(instance, result, row, run_id)


def restore(
    instance: dg.DagsterInstance, key: dg.AssetKey, names: Collection[str], partition: str | None, run_id: str
) -> None:
    """Shows the table's verdict again where it is hidden: by a result about other data, or by a check that never ran.

    A check that never ran is left as it is if the table keeps the clause.
    """
    built = events.latest_materialization(instance, key, partition)
    standing = _standing(instance, key, partition, built)
    for name, row in check_rows.latest_rows(instance, key, standing.keys() & names, partition).items():
        outcome, shown = standing[name], row.result
        passed = outcome.status == "pass"
        if shown is None:
            hidden = not passed and (row.run_id == run_id or not runs.is_running(instance, row.run_id))
        else:
            hidden = not _is_about(shown, built) or (shown.passed and not passed)
        if hidden and outcome.status != "skipped":
            is_error = outcome.breached or (passed and outcome.severity == "error")
            result = Result(
                asset_key=key,
                check_name=name,
                passed=passed,
                severity=dg.AssetCheckSeverity.ERROR if is_error else dg.AssetCheckSeverity.WARN,
                description=f"As of the table's last verdict: {outcome.message or 'it holds'}",
                target_materialization_data=target_of(built),
                blocking=False,
                partition=partition,
            )
            check_rows.put_on_top(instance, result, row, run_id)


def echo(result: Result, built: LogEvent | None, description: str | None = None) -> Result:
    """The same result again, without its numbers, which would be plotted as new measurements."""
    return Result(
        asset_key=result.asset_key,
        check_name=result.check_name,
        passed=result.passed,
        severity=result.severity,
        description=description or result.description,
        metadata={name: entry for name, entry in result.metadata.items() if not isinstance(entry.value, int | float)},
        target_materialization_data=target_of(built),
        blocking=False,
        partition=result.partition,
    )


def target_of(built: LogEvent | None) -> CheckTarget | None:
    return CheckTarget(storage_id=built.storage_id, run_id=built.run_id, timestamp=built.timestamp) if built else None


def _standing(
    instance: dg.DagsterInstance, key: dg.AssetKey, partition: str | None, built: LogEvent | None
) -> dict[str, Outcome]:
    """Each clause's latest outcome on the data that is published now."""
    found: dict[str, Outcome] = {}
    stored = events.observations(instance, key, asset_partitions=None if partition is None else [partition])
    for event in takewhile(lambda it: not built or it.storage_id > built.storage_id, islice(stored, _MOST_EVENTS)):
        verdict = events.if_readable(verdict_in, event)
        about = (verdict.partition, verdict.materialization) if verdict and verdict.published else None
        if verdict and about == (partition, built.storage_id if built else None):
            found = {outcome.name: outcome for outcome in verdict.outcomes} | found
    return found


def _is_about(result: Result, built: LogEvent | None) -> bool:
    """The UI and automation take no notice of a result about any materialization but the latest."""
    target = result.target_materialization_data
    return built is None or (target is not None and target.storage_id == built.storage_id)


def _by_partition(results: Iterable[Result]) -> dict[str | None, list[Result]]:
    found: dict[str | None, list[Result]] = {}
    for result in results:
        found.setdefault(result.partition, []).append(result)
    return found
