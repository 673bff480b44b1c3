"""One load of a `contract_asset`: staged, audited, and then published or quarantined."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import dagster as dg
from sqlglot import exp

from contracts_dagster.engine.audit import typed_query
from contracts_dagster.engine.backends.interface import BackendError, MissingTable
from contracts_dagster.engine.source import Partition, Source
from contracts_dagster.engine.trees import not_true
from contracts_dagster.model.verdict import Outcome
from contracts_dagster.orchestration import judging, results, verdicts
from contracts_dagster.orchestration.bindings import Binding
from contracts_dagster.orchestration.judging import Judgement, Session, Work
from contracts_dagster.orchestration.stops import stop

QUARANTINED_LOADS = 3


@dataclass
class Load:
    judgements: list[Judgement] = field(default_factory=list)
    fault: Outcome | None = None
    """What stopped it, other than a clause."""
    error: Exception | None = None
    published: bool = False
    quarantine: str | None = None


def run_load(context: dg.OpExecutionContext, binding: Binding, returned: object) -> Iterator[Any]:
    wrapped = returned if isinstance(returned, dg.MaterializeResult | dg.Output) else None
    partitions = [str(key) for key in context.partition_keys] if binding.slicing else None
    # Every clause, whichever checks the run selected: `.without_checks()` is no way round the audit.
    work = judging.divided([clause for clause in binding.clauses if not clause.schedule], partitions)
    load = _attempt(context, binding, wrapped.value if wrapped else returned, work, partitions)
    if load.published:
        counts = [j.rows or 0 for j in load.judgements if (j.partition is None) == (partitions is None)]
        size = {"dagster/partition_row_count" if partitions else "dagster/row_count": counts[0]} if counts else {}
        yield dg.MaterializeResult(
            asset_key=binding.key,
            metadata={**(size if len(counts) == 1 else {}), **((wrapped and wrapped.metadata) or {})},
            data_version=wrapped.data_version if wrapped else None,
            tags=wrapped.tags if wrapped else None,
        )
    judgements = [
        replace(j, materialization=verdicts.latest_materialization(context.instance, binding.key, j.partition))
        for j in load.judgements or [Judgement(key, ()) for key in partitions or [None]]
    ]
    for judgement in judgements:
        fault = load.fault if (judgement.partition is None) == (partitions is None) else None
        about = judgement if load.published else replace(judgement, materialization=None)
        judging.record(context, binding, about, "load", published=load.published, fault=fault)
    yield from results.selected(context, results.evaluations(binding, judgements, quarantine=load.quarantine))
    resting = [clause.name for clause in binding.clauses if clause.schedule]
    built = verdicts.latest_materialization(context.instance, binding.key)
    yield from results.selected(context, results.carried(context.instance, binding, resting, built))
    if load.error:
        # Not a verdict on the data, so the asset's retry policy applies.
        raise load.error
    if not load.published:
        raise stop("breach", _rejection(binding, load))


def _attempt(
    context: dg.OpExecutionContext, binding: Binding, data: object, work: Work, partitions: Sequence[str] | None
) -> Load:
    load = Load()
    try:
        with ExitStack() as stack:
            session = stack.enter_context(judging.opened(context, binding, create=True))
            staged = stack.enter_context(session.warehouse.stage(data, binding.table))
            views = [staged.relation]
            if partitions is None:
                load.judgements, replacing = [session.audit(staged, work.get(None, ()))], None
            else:
                replacing = _audit_partitions(session, staged, work, partitions, load, views)
            if load.fault or (binding.block and any(check.blocks for j in load.judgements for check in j.checks)):
                suffix = f"__{datetime.now(UTC):%Y%m%d_%H%M%S_%f}"
                prefix = "__".join(filter(None, (session.relation.db, session.relation.name)))
                home = session.warehouse.quarantine(staged, prefix, suffix, QUARANTINED_LOADS)
                load.quarantine = f"{home.db}.{home.name}"
            else:
                home = session.relation
                session.warehouse.publish(
                    typed_query(session.warehouse.backend, binding.table, staged), home, replacing
                )
                load.published = True
            sql = session.warehouse.backend.sql
            moved = {sql(view): sql(home) for view in views}
            load.judgements = [results.pointed_at(judgement, moved) for judgement in load.judgements]
    # Whatever went wrong is reported as failed checks and a verdict first; `run_load` then raises it.
    except Exception as error:  # noqa: BLE001
        load.error = error
        if not load.judgements:
            load.judgements = judging.unjudged(work, judging.cause_of(error, binding.table))
        elif not load.published:
            cause = f"The load could not be stored: {judging.cause_of(error, binding.table)}"
            load.fault = load.fault or Outcome(name="publish", status="error", message=cause)
    return load


def _audit_partitions(
    session: Session, staged: Source, work: Work, partitions: Sequence[str], load: Load, views: list[exp.Table]
) -> exp.Expr | None:
    """Judges each partition within the table as it would be. Gives the test for the rows that the load replaces."""
    warehouse, slicing = session.warehouse, session.binding.slicing
    assert slicing is not None
    try:
        typed = warehouse.view(typed_query(warehouse.backend, session.binding.table, staged))
        slicer = slicing.on(warehouse.backend, typed)
        covered = slicer.rows_of(partitions)
        cause = "Some rows lie outside the partitions of this run" if session.has_rows(typed, not_true(covered)) else ""
    except BackendError as error:
        cause = f"The rows' partitions cannot be told: {judging.cause_of(error, session.binding.table)}"
    if cause:
        load.fault = Outcome(name="partition", status="fail", message=cause)
        whole = {key: session.audit(staged, work[key]) for key in (partitions[0], None) if key in work}
        load.judgements = [replace(whole[key and partitions[0]], partition=key) for key in work]
        return None
    future = exp.select("*").from_(typed)
    try:
        replacing = slicing.on(warehouse.backend, session.relation).rows_of(partitions)
        rest = exp.select("*").from_(session.relation).where(not_true(replacing))
        after = Source(relation=warehouse.view(exp.Union(this=rest, expression=future, distinct=False, by_name=True)))
    except MissingTable:
        replacing, after = covered, Source(relation=typed)
    sliced = slicing.on(warehouse.backend, after.relation)
    judgements = []
    for key, clauses in work.items():
        keys, part = partitions if key is None else [key], staged
        if len(keys) < len(partitions):
            rows = slicing.on(warehouse.backend, staged.relation).rows_of(keys)
            part = replace(staged, relation=warehouse.view(exp.select("*").from_(staged.relation).where(rows)))
            views.append(part.relation)
        judgements.append(session.audit(part, clauses, key, Partition(sliced.rows_of(keys), published=after, key=key)))
    load.judgements = judgements
    return replacing


def _rejection(binding: Binding, load: Load) -> str:
    contract = binding.contract
    lines = [f"- {load.fault.message}"] if load.fault else []
    for judgement in load.judgements:
        where = f" in partition {judgement.partition}" if judgement.partition else ""
        lines += [f"- {check.name}{where}: {check.message}" for check in judgement.checks if check.blocks]
    more = [f"- and {len(lines) - 20:,} more"] if len(lines) > 20 else []
    head = f"This load of {binding.asset} breaks the contract {contract.id} {contract.version} and was not published:"
    return "\n".join([head, *lines[:20], *more, f"The table is as it was. The load is kept in {load.quarantine}."])
