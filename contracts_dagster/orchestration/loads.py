"""The step of a `contract_asset`: it runs the load, and reports its checks, verdicts and materialization."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dagster as dg

from contracts_dagster.checks.auditor import PartitionResult, Work, by_partition
from contracts_dagster.orchestration import check_results, judging
from contracts_dagster.orchestration.bindings import Binding
from contracts_dagster.orchestration.check_results import AuditResult
from contracts_dagster.orchestration.event_log.events import latest_materialization
from contracts_dagster.orchestration.event_log.runs import deliberate_failure
from contracts_dagster.orchestration.guard.refusals import refusal
from contracts_dagster.orchestration.guard.step import Step
from contracts_dagster.orchestration.guard.writes import Writes
from contracts_dagster.orchestration.internals.steps import metadata_and_tags, will_be_retried
from contracts_dagster.orchestration.partition_audits import audit_after_load
from contracts_dagster.orchestration.partition_rechecks import recheck_other_partitions
from contracts_dagster.publishing.load import LoadResult, Partitions, publish


def run_load(step: Step, binding: Binding, produce: Callable[[], object]) -> Iterator[Any]:
    if held := step.holds([binding.key]):
        raise refusal(held.values())
    writes = Writes(step, [binding.asset])
    try:
        returned = produce()
    except BaseException:
        writes.end(binding.asset, "rejected" if binding.block else "skipped")
        raise
    yield from _load(step.context, binding, returned, writes)


def _load(context: dg.OpExecutionContext, binding: Binding, returned: object, writes: Writes) -> Iterator[Any]:
    wrapped = returned if isinstance(returned, dg.MaterializeResult | dg.Output) else None
    partitioned_by = binding.partitioned_by
    partitions = [str(key) for key in context.partition_keys] if partitioned_by else None
    # Every clause, whichever checks the run selected: `.without_checks()` is no way round the audit.
    work = by_partition([clause for clause in binding.clauses if not clause.schedule], partitions)
    parts = None
    if partitioned_by and partitions:
        complete = partial(audit_after_load, partitioned_by=partitioned_by, instance=context.instance)
        parts = Partitions(partitions, lambda *table: partitioned_by.on(*table).rows_of, complete)
    data, opening = wrapped.value if wrapped else returned, judging.opened(context, binding, writing=True)

    def may_commit() -> bool:
        return writes.admit(binding.asset, writes.trace(binding.asset))

    load = publish(opening, binding.table, data, work, partitions=parts, block=binding.block, may_commit=may_commit)
    if not load.published:
        # Where the commit itself raised, it may have gone through.
        writes.end(binding.asset, "skipped" if load.error else "rejected")
    if writes.step.affected:
        raise refusal([*writes.step.affected.values(), "The load was not published."], reported=writes.step.reported)
    if load.error and not load.published and will_be_retried(context):
        # No verdict, so nobody is paged. If the run ends before the next try, that is what pages.
        raise load.error
    if load.published:
        counts = [a.rows or 0 for a in load.audits if (a.partition is None) == (partitions is None)]
        size = {"dagster/partition_row_count" if partitions else "dagster/row_count": counts[0]} if counts else {}
        metadata, tags = metadata_and_tags(wrapped) if wrapped else (None, None)
        yield dg.MaterializeResult(
            asset_key=binding.key,
            metadata={**(size if len(counts) == 1 else {}), **(metadata or {})},
            data_version=wrapped.data_version if wrapped else None,
            tags=tags,
        )
        recheck_other_partitions(context, binding, load.audits)
    scopes: Sequence[str | None] = [None] if partitions is None else partitions
    audits = [
        AuditResult(a.partition, a.checks, a.rows, latest_materialization(context.instance, binding.key, a.partition))
        for a in load.audits or [PartitionResult(key, ()) for key in scopes]
    ]
    ledger, rerun = writes.step.inspection.ledger, []
    if load.published:
        audits = _published(context, binding, writes, work, audits)
        rerun = judging.due_with_load(binding, ledger.state(binding.key))
    for result in audits:
        fault = load.fault if (result.partition is None) == (partitions is None) else None
        about = result if load.published else replace(result, materialization=None)
        judging.record(context, binding, about, "load", published=load.published, fault=fault)
    # They do not reject the load: a table may need several of those before such a rule holds again.
    for result in judging.judge(context, binding, by_partition(rerun, None), ledger=ledger):
        judging.record(context, binding, result, "check")
        audits.append(result)
    not_due = [clause.name for clause in binding.clauses if clause.schedule and clause not in rerun]
    yield from check_results.step_results(
        context, binding, audits, rejected=not load.published, not_due=not_due, quarantine=load.quarantine
    )
    if load.error:
        # Not a verdict on the data, so the asset's retry policy applies.
        raise load.error
    if not load.published:
        raise deliberate_failure("breach", _rejection(binding, load))


def _published(
    context: dg.OpExecutionContext, binding: Binding, writes: Writes, work: Work, audits: list[AuditResult]
) -> list[AuditResult]:
    """Ends the write. The load's audits are those of the table, unless another load may have come after it."""
    ledger = writes.step.inspection.ledger
    ledger.refresh(binding.key)
    state, partitions = ledger.state(binding.key), writes.open[binding.asset].partitions
    overlapped = any(state.changed(partition) > writes.start for partition in partitions or [None])
    writes.end(binding.asset, "complete")
    if overlapped:
        return judging.judge(context, binding, work, ledger=ledger)
    return [judging.placed(audit, ledger.state(binding.key)) for audit in audits]


def _rejection(binding: Binding, load: LoadResult) -> str:
    contract = binding.contract
    lines = [f"- {load.fault.message}"] if load.fault else []
    for result in load.audits:
        where = f" in partition {result.partition}" if result.partition else ""
        lines += [f"- {check.name}{where}: {check.message}" for check in result.checks if check.blocks]
    more = [f"- and {len(lines) - 20:,} more"] if len(lines) > 20 else []
    head = f"This load of {binding.asset} breaks the contract {contract.id} {contract.version} and was not published:"
    return "\n".join([head, *lines[:20], *more, f"The table is as it was. The load is kept in {load.quarantine}."])
