"""Keeps the result that Dagster shows for each check the same as the one that the guard goes by."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache

import dagster as dg

from contracts_dagster.model.ledger.parts import Part
from contracts_dagster.orchestration.event_log import check_rows, events, runs
from contracts_dagster.orchestration.event_log.events import LogEvent
from contracts_dagster.orchestration.event_log.ledger import Ledger
from contracts_dagster.orchestration.internals.steps import CheckTarget, target_id

Result = dg.AssetCheckEvaluation
_MANY_PARTITIONS = 50


def uncover(
    instance: dg.DagsterInstance,
    key: dg.AssetKey,
    results: Sequence[Result],
    run_id: str,
    positions: Mapping[str | None, int] | None,
) -> None:
    """After a step has reported its results: repeats those that the row of another run hides.

    Where they are not about the table as it is now, it is they that may hide something. `positions` has the last
    fact that the audit of each partition had seen, and is None for a rejected load.
    """
    if not results:
        return
    state = Ledger(instance, checkpoints=False).state(key)
    by_partition, running = _by_partition(results), cache(lambda run: runs.is_running(instance, run))
    # A run's rows for all of its partitions are added at once, so one query shows that none is hidden.
    last = check_rows.latest_rows_of_any_partition(instance, key, {result.check_name for result in results})
    on_top = all(row.run_id == run_id and row.partition in by_partition for row in last.values())
    for partition, own in by_partition.items():
        built, names = events.latest_materialization(instance, key, partition), [r.check_name for r in own]
        stale = (positions or {}).get(partition, state.head) < state.changed(partition)
        current = [result for result in own if not stale and _is_about(result, built)]
        rows = {} if on_top else check_rows.latest_rows(instance, key, names, partition)
        for result in current:
            row = rows.get(result.check_name)
            # A pass leaves a check that is about to run again as it is: automation waits for it.
            if row and row.run_id != run_id and not (result.passed and not row.result and running(row.run_id)):
                check_rows.put_on_top(instance, echo(result, built), row, run_id)
        if positions is None or len(current) < len(own):
            restore(instance, key, state.part(partition), names, partition, run_id, stale=stale)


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
    instance: dg.DagsterInstance,
    key: dg.AssetKey,
    part: Part,
    names: Collection[str],
    partition: str | None,
    run_id: str,
    *,
    stale: bool = False,
) -> None:
    """Shows the table's state again where it is hidden: by a result about other data, or by a check that never ran.

    A check that never ran is left as it is if the table keeps the clause. With `stale`, the results of this run are
    about an older write, whichever materialization they name.
    """
    built = events.latest_materialization(instance, key, partition)
    since = built.storage_id if built else 0
    failures = {name: it.outcome for name, it in part.failures.items() if it.position > since}
    known = {name for name, outcome in failures.items() if outcome.status != "skipped"} | part.passed.keys()
    for name, row in check_rows.latest_rows(instance, key, known.intersection(names), partition).items():
        failure, shown = failures.get(name), row.result
        if shown is None:
            hidden = failure is not None and (row.run_id == run_id or not runs.is_running(instance, row.run_id))
        elif failure:
            hidden = shown.passed or not _is_about(shown, built)
        else:
            # A rejected load's failure stays, though the table keeps the clause.
            hidden = not _is_about(shown, built) or (stale and row.run_id == run_id and not shown.passed)
        if hidden:
            is_error = failure.breached if failure else True
            words = check_rows.described(failure.message) if failure else "it holds"
            result = Result(
                asset_key=key,
                check_name=name,
                passed=failure is None,
                severity=dg.AssetCheckSeverity.ERROR if is_error else dg.AssetCheckSeverity.WARN,
                description=f"As of the table's last verdict: {words}",
                target_materialization_data=target_of(built),
                blocking=False,
                partition=partition,
            )
            check_rows.put_on_top(instance, result, row, run_id)


def shows_passes(instance: dg.DagsterInstance, key: dg.AssetKey, names: Sequence[str], built: LogEvent | None) -> bool:
    """Whether each of these checks of the whole table is shown to pass, or is about to run again."""
    rows = check_rows.latest_rows(instance, key, names, None).values()
    return len(rows) == len(names) and all(
        row.result.passed and _is_about(row.result, built) if row.result else runs.is_running(instance, row.run_id)
        for row in rows
    )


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


def _is_about(result: Result, built: LogEvent | None) -> bool:
    """The UI and automation take no notice of a result about any materialization but the latest."""
    return built is None or target_id(result) == built.storage_id


def _by_partition(results: Iterable[Result]) -> dict[str | None, list[Result]]:
    found: dict[str | None, list[Result]] = {}
    for result in results:
        found.setdefault(result.partition, []).append(result)
    return found
