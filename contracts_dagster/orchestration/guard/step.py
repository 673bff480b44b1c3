"""Stops an asset while the published data of a contracted parent breaks a blocking clause."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from contracts_dagster.checks.auditor import Work
from contracts_dagster.model import Outcome, Override
from contracts_dagster.model.clauses import Clause
from contracts_dagster.orchestration import check_results, judging
from contracts_dagster.orchestration.bindings import Binding
from contracts_dagster.orchestration.event_log import events, runs, verdicts
from contracts_dagster.orchestration.guard.table_state import TableState, TableStateReader
from contracts_dagster.orchestration.internals import steps
from contracts_dagster.orchestration.internals.assets import asset_name

VERDICT_WAIT_SECONDS = 300.0
_LISTED = 10

PartitionBreach = tuple[str | None, Outcome]
"""An outcome that blocks, and the partition that it is about."""


@dataclass(frozen=True)
class GuardedParent:
    binding: Binding
    clauses: tuple[Clause, ...]
    """Those of its clauses that hold this child back."""


Readers = Mapping[dg.AssetKey, GuardedParent]
"""The children in one step that read the same parent."""


@dataclass(frozen=True)
class Guard:
    parents: Mapping[dg.AssetKey, Sequence[GuardedParent]]
    """By the child's key."""


@dataclass(frozen=True)
class Step:
    guard: Guard
    context: dg.OpExecutionContext

    def must_judge_before(self, child: dg.AssetKey) -> set[dg.AssetKey]:
        """The contracted assets that this one reads, directly or through views."""
        return {parent.binding.key for parent in self.guard.parents.get(child, ())}

    def holds(self, building: Collection[dg.AssetKey]) -> dict[dg.AssetKey, str]:
        """Those of these assets that read a breach outside `building`, each with the reason in words."""
        context, held = self.context, {}
        readers: dict[Binding, dict[dg.AssetKey, GuardedParent]] = {}
        for child in sorted(building):
            for parent in self.guard.parents.get(child, ()):
                if parent.binding.key not in building:
                    readers.setdefault(parent.binding, {})[child] = parent
        for binding, children in readers.items():
            if not (breaches := _breaches(context, binding, children)):
                continue
            words = _explained(binding, list(children), breaches)
            if reason := override_reason(context):
                context.log.warning(f"{words}\nGoing ahead, by override: {reason}")
                verdicts.record_override(context.instance, _override(context, binding, children, breaches), binding.key)
            else:
                held |= dict.fromkeys(children, words)
        return held

    def build(self, building: Collection[dg.AssetKey], body: Iterator[Any]) -> Iterator[Any]:
        """Runs the body that builds these assets."""
        yield from body


def refusal(reasons: Iterable[str]) -> dg.Failure:
    way_out = f"To run anyway, launch with the run tag `{verdicts.OVERRIDE}`, with your reason as its value."
    return runs.deliberate_failure("refused", "\n".join([*dict.fromkeys(reasons), way_out]))


def override_reason(context: dg.OpExecutionContext) -> str:
    return context.run.tags.get(verdicts.OVERRIDE, "").strip()


def _breaches(context: dg.OpExecutionContext, binding: Binding, children: Readers) -> list[PartitionBreach]:
    clauses = list(dict.fromkeys(clause for parent in children.values() for clause in parent.clauses))
    partitions = None
    if binding.partitions is not None and (binding.partitioned_by or binding.elsewhere):
        read = (steps.parent_partitions(context, child, binding.key) for child in children)
        partitions = list(dict.fromkeys(key for keys in read for key in keys))
    deadline = time.monotonic() + VERDICT_WAIT_SECONDS
    while True:
        # Asked first, so that a verdict which arrives as that run ends is still read.
        coming = binding.address is None and _still_loading(context.instance, binding)
        reader = TableStateReader(context.instance, binding, clauses, context.run.run_id, datetime.now(UTC))
        states = reader.states(partitions)
        known = [(state.partition, outcome) for state in states for outcome in state.breaches]
        uncertain = [state for state in states if state.unsettled]
        if not uncertain or (known and not override_reason(context)):
            return known
        if not coming or time.monotonic() > deadline:
            return known + _judge_now(context, binding, uncertain)
        time.sleep(2)


def _still_loading(instance: dg.DagsterInstance, binding: Binding) -> bool:
    built = events.latest_materialization(instance, binding.key)
    return built is not None and runs.is_running(instance, built.run_id)


def _judge_now(
    context: dg.OpExecutionContext, binding: Binding, uncertain: Sequence[TableState]
) -> list[PartitionBreach]:
    unbuilt = [s.partition for s in uncertain if s.partition and s.materialization is None and not s.last]
    if binding.address is None:
        cause = "the published data has no verdict, and this code location has no resource with which to judge it"
        return [(s.partition, Outcome(name="verdict", status="error", message=cause)) for s in uncertain]
    work: Work = {state.partition: state.unsettled for state in uncertain}
    if binding.partitioned_by is None:
        work, unbuilt = {None: list(dict.fromkeys(c for clauses in work.values() for c in clauses))}, []
    context.log.info(f"Judging {binding.asset} against {binding.contract.key} now: no verdict settles its data.")
    audits = judging.judge(context, binding, work, unbuilt)
    # The copy of a contract here may be older than its owner's, so only the owner's code location keeps verdicts.
    kept = [a for a in audits if not (binding.elsewhere or a.provisional or _unpublished(binding, a))]
    for audit in kept:
        judging.record(context, binding, audit, "guard")
    check_results.show(context, binding, kept)
    return [(audit.partition, Outcome.of(check)) for audit in audits for check in audit.checks if check.blocks]


def _unpublished(binding: Binding, audit: check_results.AuditResult) -> bool:
    """A `contract_asset` has no table before its first good load. That holds a child, but is no breach to page for."""
    return binding.publishes and not audit.materialization and all(c.status == "error" for c in audit.checks)


def _explained(binding: Binding, children: Sequence[dg.AssetKey], breaches: Sequence[PartitionBreach]) -> str:
    contract, names = binding.contract, ", ".join(map(asset_name, children[:_LISTED]))
    owner = f", owned by {contract.owner}" if contract.owner else ""
    lines = [f"{names} reads {binding.asset}, which breaks the contract {contract.id} {contract.version}{owner}:"]
    for partition, outcome in breaches[:_LISTED]:
        lines.append(f"- {outcome.name}{f' in partition {partition}' if partition else ''}: {outcome.message}")
    if len(breaches) > _LISTED:
        lines.append(f"- and {len(breaches) - _LISTED:,} more")
    return "\n".join([*lines, f"It is cleared when {binding.asset} passes these checks again."])


def _override(
    context: dg.OpExecutionContext, binding: Binding, children: Readers, breaches: Sequence[PartitionBreach]
) -> Override:
    return Override(
        contract=binding.contract.id,
        version=str(binding.contract.version),
        asset=binding.asset,
        children=tuple(map(asset_name, children)),
        clauses=tuple(dict.fromkeys(outcome.name for _, outcome in breaches)),
        reason=override_reason(context),
        at=datetime.now(UTC),
        run_id=context.run.run_id,
        user=context.run.tags.get("user"),
    )
