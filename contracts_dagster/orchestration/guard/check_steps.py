"""Runs checks on a published table from inside a step, and reports what they find."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dagster as dg
from sqlglot import exp

from contracts_dagster.checks.auditor import by_partition, cause_of
from contracts_dagster.model import match_names
from contracts_dagster.model.clauses import Clause
from contracts_dagster.orchestration import check_results, judging
from contracts_dagster.orchestration.bindings import Binding, ForeignKeyCheck, parent_check_name
from contracts_dagster.orchestration.event_log import check_rows, events, runs
from contracts_dagster.orchestration.event_log.ledger import Ledger
from contracts_dagster.orchestration.event_log.packing import cut_to
from contracts_dagster.orchestration.guard.step import override_reason
from contracts_dagster.orchestration.internals.steps import run_partitions, will_be_retried
from contracts_dagster.orchestration.internals.subsets import Narrowed
from contracts_dagster.orchestration.partition_rechecks import recheck_other_partitions


def run_checks(
    context: dg.OpExecutionContext, binding: Binding, *, stopping: bool = True, repeatable: bool = False
) -> Iterator[Any]:
    """Runs the selected checks on the published table, and records the verdicts.

    They are `repeatable` if another step will run them, should they raise here.
    """
    audits, not_due = _judge_selected(context, binding)
    broken = [check for audit in audits for check in audit.checks if check.breached]
    repeatable = repeatable or (not isinstance(context, Narrowed) and will_be_retried(context))
    if {check.status for check in broken} == {"error"} and repeatable:
        # No verdict, so nobody is paged. If the run ends before the next try, that is what pages.
        raise dg.Failure(cut_to(f"{binding.asset}: {broken[0].name} {broken[0].message}"))
    recheck_other_partitions(context, binding, audits)
    for audit in audits:
        judging.record(context, binding, audit, "check")
    # Under an override the children go on to the guard, which records it.
    stopping = stopping and binding.block and not override_reason(context)
    yield from check_results.step_results(context, binding, audits, not_due=not_due, stopping=stopping)


def _judge_selected(
    context: dg.OpExecutionContext, binding: Binding
) -> tuple[list[check_results.AuditResult], list[str]]:
    """What the selected checks find, and the names of the scheduled rules among them that are not due."""
    names = {key.name for key in context.selected_asset_check_keys if key.asset_key == binding.key}
    clauses = [clause for clause in binding.clauses if clause.name in names]
    ledger = Ledger(context.instance)
    rerun = judging.due_with_load(binding, ledger.state(binding.key)) if any(it.schedule for it in clauses) else []
    not_due = [clause.name for clause in clauses if clause.schedule and clause not in rerun]
    if not_due and not runs.has_loaded(context.instance, context.run, binding.asset):
        not_due = []
    due = [clause for clause in clauses if clause.name not in not_due]
    partitions, optional = _partitions(context, binding)
    work = by_partition(due, partitions)
    return judging.judge(context, binding, work, optional, ledger=ledger, reading=run_partitions(context)), not_due


def _partitions(context: dg.OpExecutionContext, binding: Binding) -> tuple[Sequence[str] | None, Sequence[str]]:
    """The partitions to judge, and those of them that matter only if they hold rows."""
    if binding.partitioned_by is None or binding.partitions is None:
        return None, ()
    if not any(spec.partitions_def for spec in context.assets_def.check_specs):
        return (), ()
    if (own := run_partitions(context)) is not None:
        return own, ()
    every = [str(key) for key in binding.partitions.get_partition_keys(dynamic_partitions_store=context.instance)]
    built = events.materialization_ids(context.instance, binding.key)
    return every, [key for key in every if key not in built]


def run_key_checks(
    context: dg.OpExecutionContext, binding: Binding, checks: Sequence[ForeignKeyCheck]
) -> Iterator[Any]:
    """The foreign keys to one parent."""
    parent = checks[0].parent
    if dg.AssetCheckKey(parent.key, parent_check_name(binding)) in context.selected_asset_check_keys:
        wanted = [column.steps[0].name for check in checks for column in check.clause.parent.key]
        fault = _missing_key(context, parent, wanted)
        yield dg.AssetCheckResult(
            asset_key=parent.key,
            check_name=parent_check_name(binding),
            passed=fault is None,
            severity=dg.AssetCheckSeverity.WARN,
            description=check_rows.described(fault or f"the table has {', '.join(dict.fromkeys(wanted))}"),
        )
    yield from run_checks(context, binding, stopping=not checks[0].parent_is_downstream)


def _missing_key(context: dg.OpExecutionContext, parent: Binding, wanted: Sequence[str]) -> str | None:
    try:
        with judging.opened(context, parent) as auditor:
            stored = auditor.connection.describe(exp.select("*").from_(auditor.relation))
    except Exception as error:  # noqa: BLE001 - reported as a failed check, so that the foreign keys still run
        return f"could not be checked: {cause_of(error, parent.table)}"
    missing = [name for name in wanted if name not in match_names(wanted, stored)]
    return f"the table lacks {', '.join(missing)}" if missing else None


def run_scheduled(context: dg.OpExecutionContext, due: Mapping[Binding, Sequence[Clause]]) -> Iterator[Any]:
    from contracts_dagster.orchestration.repeats import Repeats

    ledger = Ledger(context.instance)
    repeats = Repeats(context, ledger)
    for binding, clauses in due.items():
        audits = judging.judge(context, binding, {None: clauses}, ledger=ledger)
        if repeats.take(binding, audits):
            continue
        for audit in audits:
            judging.record(context, binding, audit, "check")
        yield from check_results.step_results(context, binding, audits)
    repeats.write()
