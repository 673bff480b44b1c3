"""One load of a `contract_asset`: staged, audited, and then published or quarantined."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import dagster as dg
from sqlglot import exp

from contracts_dagster.checks.audit import typed_query
from contracts_dagster.engines.interface import Connection
from contracts_dagster.model.errors import EngineError, MissingTable
from contracts_dagster.model.names import match_names
from contracts_dagster.model.trees import column, named, not_true
from contracts_dagster.model.verdict import Outcome
from contracts_dagster.orchestration import judging, results
from contracts_dagster.orchestration.bindings import Binding
from contracts_dagster.orchestration.event_log import verdicts
from contracts_dagster.orchestration.event_log.runs import stop
from contracts_dagster.orchestration.judging import Judgement, Session, Work
from contracts_dagster.publishing.casting import published_rows
from contracts_dagster.sources.source import Partition, Source

QUARANTINED_LOADS = 3


@dataclass
class Load:
    judgements: list[Judgement] = field(default_factory=list)
    fault: Outcome | None = None
    """What stopped it, other than a clause."""
    error: Exception | None = None
    staged: list[exp.Table] = field(default_factory=list)
    replacing: exp.Expr | None = None
    """The test for the published rows that it replaces; None is all of them."""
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
    scopes: Sequence[str | None] = [None] if partitions is None else partitions
    judgements = [
        replace(j, materialization=verdicts.latest_materialization(context.instance, binding.key, j.partition))
        for j in load.judgements or [Judgement(key, ()) for key in scopes]
    ]
    for judgement in judgements:
        fault = load.fault if (judgement.partition is None) == (partitions is None) else None
        about = judgement if load.published else replace(judgement, materialization=None)
        judging.record(context, binding, about, "load", published=load.published, fault=fault)
    fresh = results.evaluations(binding, judgements, quarantine=load.quarantine)
    resting = [clause.name for clause in binding.clauses if clause.schedule]
    built = verdicts.latest_materialization(context.instance, binding.key)
    yield from results.selected(
        context, binding.key, fresh, results.repeated(context.instance, binding, resting, built)
    )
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
        if data is None:
            raise EngineError("the asset's function returned None, not a frame, an Arrow table or a SELECT")
        with (
            judging.opened(context, binding, create=True) as session,
            session.warehouse.stage(data, binding.table) as staged,
        ):
            load.staged = [staged.relation]
            if partitions is None:
                load.judgements = [session.audit(staged, work.get(None, ()))]
            else:
                _audit_partitions(session, staged, work, partitions, load)
            _store(session, staged, load)
    # Whatever went wrong is reported as failed checks and a verdict first; `run_load` then raises it.
    except Exception as error:  # noqa: BLE001
        load.error, cause = error, judging.cause_of(error, binding.table)
        if not load.judgements:
            load.judgements = judging.unjudged(work, cause)
        elif not load.published:
            unstored = Outcome(name="publish", status="error", message=f"the load could not be stored: {cause}")
            load.fault = load.fault or unstored
    return load


def _store(session: Session, staged: Source, load: Load) -> None:
    warehouse, binding, home = session.warehouse, session.binding, session.relation
    checks = [check for judgement in load.judgements for check in judgement.checks]
    if load.fault or (binding.block and any(check.blocks for check in checks)):
        prefix, suffix = "__".join(filter(None, (home.db, home.name))), f"__{datetime.now(UTC):%Y%m%d_%H%M%S_%f}"
        home = warehouse.quarantine(staged, prefix, suffix, QUARANTINED_LOADS)
        load.quarantine = warehouse.backend.sql(exp.table_(home.name, home.db))
    else:
        misfits = {check.clause.column for check in checks if check.kind == "type" and check.status != "pass"}
        fitting = [declared for declared in binding.table.columns if declared not in misfits]
        warehouse.publish(published_rows(warehouse.backend, binding.table, staged, fitting), home, load.replacing)
        load.published = True
    moved = {warehouse.backend.sql(relation): warehouse.backend.sql(home) for relation in load.staged}
    load.judgements = [results.with_tables_renamed(judgement, moved) for judgement in load.judgements]


def _audit_partitions(session: Session, staged: Source, work: Work, partitions: Sequence[str], load: Load) -> None:
    """Judges each partition within the table as it would be after this load."""
    warehouse, backend, slicing = session.warehouse, session.warehouse.backend, session.binding.slicing
    assert slicing is not None
    try:
        typed = warehouse.view(typed_query(backend, session.binding.table, staged))
        load.replacing = slicing.on(backend, typed).rows_of(partitions)
        stray = session.has_rows(typed, not_true(load.replacing))
        cause = "some rows lie outside the partitions of this run" if stray else None
    except EngineError as error:
        cause = f"the rows' partitions cannot be told: {judging.cause_of(error, session.binding.table)}"
    if cause:
        load.fault = Outcome(name="partition", status="fail", message=cause)
        whole = {key is None: session.audit(staged, work[key]) for key in (partitions[0], None) if key in work}
        load.judgements = [replace(whole[key is None], partition=key) for key in work]
        return
    try:
        load.replacing = slicing.on(backend, session.relation).rows_of(partitions)
        others = session.relation
        if len(partitions) > 1:
            # The other partitions of this load count too: a key may be repeated between two of them.
            kept = exp.select("*").from_(others).where(not_true(load.replacing))
            others = warehouse.view(_union_by_name(backend, kept, exp.select("*").from_(typed)))
    except MissingTable:
        others = typed
    slicer, judgements = slicing.on(backend, others), []
    for key, clauses in work.items():
        keys, part = partitions if key is None else [key], staged
        if len(keys) < len(partitions):
            rows = slicing.on(backend, staged.relation).rows_of(keys)
            part = replace(staged, relation=warehouse.view(exp.select("*").from_(staged.relation).where(rows)))
            load.staged.append(part.relation)
        partition = Partition(slicer.rows_of(keys), published=Source(relation=others), key=key)
        judgements.append(session.audit(part, clauses, key, partition))
    load.judgements = judgements


def _union_by_name(backend: Connection, kept: exp.Select, loaded: exp.Select) -> exp.Query:
    names = list(backend.describe(loaded))
    stored = match_names(names, backend.describe(kept))
    aligned = (named(column(stored[name]) if name in stored else exp.Null(), name) for name in names)
    return exp.union(kept.select(*aligned, append=False), loaded, distinct=False)


def _rejection(binding: Binding, load: Load) -> str:
    contract = binding.contract
    lines = [f"- {load.fault.message}"] if load.fault else []
    for judgement in load.judgements:
        where = f" in partition {judgement.partition}" if judgement.partition else ""
        lines += [f"- {check.name}{where}: {check.message}" for check in judgement.checks if check.blocks]
    more = [f"- and {len(lines) - 20:,} more"] if len(lines) > 20 else []
    head = f"This load of {binding.asset} breaks the contract {contract.id} {contract.version} and was not published:"
    return "\n".join([head, *lines[:20], *more, f"The table is as it was. The load is kept in {load.quarantine}."])
