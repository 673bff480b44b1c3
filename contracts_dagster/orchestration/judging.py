"""Runs clauses on a bound table from inside a step, and records what they found as verdicts."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import chain, islice

import dagster as dg

from contracts_dagster.checks.auditor import Auditor, PartitionResult, Work, cause_of, unchecked_work
from contracts_dagster.checks.judges import unchecked
from contracts_dagster.checks.keys import columns_read_elsewhere, reads_other_partitions
from contracts_dagster.checks.subject import judge_without_load
from contracts_dagster.model import EngineError, Occasion, Outcome, Verdict
from contracts_dagster.model.clauses import Clause
from contracts_dagster.model.ledger.facts import Move, Shape
from contracts_dagster.model.ledger.state import TableState
from contracts_dagster.orchestration.addresses import InDatabase
from contracts_dagster.orchestration.bindings import Binding
from contracts_dagster.orchestration.check_results import AuditResult
from contracts_dagster.orchestration.event_log import dead_writes, ledger_records, verdicts
from contracts_dagster.orchestration.event_log.events import latest_materialization
from contracts_dagster.orchestration.event_log.ledger import Ledger
from contracts_dagster.orchestration.internals.assets import asset_name
from contracts_dagster.orchestration.opening import Opened, Opener, was_outside
from contracts_dagster.orchestration.other_tables import fetch_ahead, is_unbuilt, locator
from contracts_dagster.orchestration.partition_audits import Absence, audit_partitions
from contracts_dagster.orchestration.pieces import Wanted
from contracts_dagster.orchestration.views import Relations, declared_view

_MOST_TRIES = 3
_VERDICTS_SEARCHED = 50


@contextmanager
def opened(
    context: dg.OpExecutionContext, binding: Binding, work: Work | None = None, *, writing: bool = False
) -> Iterator[Auditor]:
    """Of data that is stored in pieces it reads those that `work` needs, or all."""
    if binding.address is None:
        raise EngineError("this code location has no resource for its database")
    if binding.elsewhere and isinstance(binding.address, InDatabase) and was_outside(context.instance, binding.key):
        fix = f'To judge its server here, pass resource={{"{binding.contract.id}": None}}'
        raise EngineError(f"its owner keeps it in no database. {fix}")
    with ExitStack() as stack:
        opener = Opener(context, stack, contract=binding.contract)
        fetch_ahead(opener, binding, binding.clauses if writing else chain(*(work or {}).values()))
        found = opener.open(binding.address, _wanted(binding, work), writing=writing)
        yield auditor_of(context, binding, opener, found)


def auditor_of(context: dg.OpExecutionContext, binding: Binding, opener: Opener, found: Opened) -> Auditor:
    in_database = isinstance(found.address, InDatabase)
    return Auditor(
        engine=found.engine,
        connection=found.connection,
        contract=binding.contract,
        table=binding.table,
        relation=found.source.relation,
        data=None if in_database else found.source,
        origin=None if in_database else str(found.address),
        locate=locator(opener, binding, found),
        is_unbuilt=partial(is_unbuilt, context, binding, found),
        verdicts=lambda: (entry.verdict for entry in verdicts.verdicts_of(context.instance, binding.key)),
    )


def _wanted(binding: Binding, work: Work | None) -> Wanted:
    if work is None:
        return Wanted()
    clauses = {clause for own in work.values() for clause in own}
    compared = [clause for clause in clauses if reads_other_partitions(clause, binding.table)]
    columns = columns_read_elsewhere([*compared, *work.get(None, ())])
    return Wanted(
        [key for key in work if key is not None], None in work or bool(compared), columns, partial=True, following=True
    )


def judge(
    context: dg.OpExecutionContext,
    binding: Binding,
    work: Work,
    optional: Collection[str] = (),
    *,
    ledger: Ledger | None = None,
    reading: Sequence[str] | None = (),
) -> list[AuditResult]:
    """Judges the published table, and again if it is written meanwhile. What cannot be reached gives `error` checks.

    `optional` partitions are left out if they hold no rows. Where a partitioned table is judged as a whole, only
    writes to the partitions in `reading` make it start again, or a backfill would keep it from ever ending.
    """
    ledger, done = ledger or Ledger(context.instance), []
    for tries_left in reversed(range(_MOST_TRIES)) if work else ():
        ledger.refresh(binding.key)
        dead_writes.end_abandoned(ledger, binding.key)
        position = ledger.state(binding.key).head
        audits = _audit(context, binding, work, {key for key in optional if key in work}, ledger)
        ledger.refresh(binding.key)
        state, again = ledger.state(binding.key), {}
        for audit in audits:
            watched: Sequence[str | None] = [audit.partition]
            if audit.partition is None and binding.partitions is not None and reading is not None:
                watched = () if binding.partitioned_by else reading
            overtaken = max([state.rewritten, *map(state.changed, watched)]) > position
            overtaken |= bool(state.bookmark and audit.bookmark and state.bookmark.outdates(audit.bookmark))
            # A load of any partition may have repaired what the whole table was found to break.
            outdated = any(c.breached for c in audit.checks) and state.changed(audit.partition) > position
            if (overtaken or outdated) and tries_left and audit.partition in work and not audit.provisional:
                again[audit.partition] = work[audit.partition]
            # A breach must not get lost in a table that is always being written.
            elif any(check.status == "fail" for check in audit.checks):
                done.append(placed(audit, state))
            else:
                done.append(replace(placed(audit, state), position=position, overtaken=overtaken))
        if not (work := again):
            break
    return done


def placed(audit: AuditResult, state: TableState) -> AuditResult:
    """As an audit of the data that the table holds in this state."""
    failures = state.part(audit.partition).failures
    judged = {check.name for check in audit.checks if check.status != "skipped" or audit.rows == 0}
    standing = {name for name, it in failures.items() if it.outcome.breached and name not in judged}
    for key, part in state.parts(skip=lambda page: not page.summary.breached) if audit.partition is None else ():
        standing |= {name for name, it in part.failures.items() if key is not None and it.outcome.breached}
    failing = frozenset(name for name, it in failures.items() if it.outcome.blocks)
    return replace(audit, position=state.head, failing=failing, standing=frozenset(standing))


def due_with_load(binding: Binding, state: TableState) -> list[Clause]:
    """The scheduled rules that a load runs: those that have failed, so that a repair clears them."""
    failed = {name for name, failure in state.whole.failures.items() if failure.outcome.status != "skipped"}
    return [clause for clause in binding.clauses if clause.schedule and clause.name in failed]


def verdict_of(context: dg.OpExecutionContext, binding: Binding, result: AuditResult, occasion: Occasion) -> Verdict:
    return Verdict(
        contract=binding.contract.id,
        version=str(binding.contract.version),
        content_hash=binding.content_hash,
        object=binding.table.name,
        asset=binding.asset,
        at=datetime.now(UTC),
        outcomes=tuple(replace(Outcome.of(c), diverted=c.name in result.diverted) for c in result.checks),
        partition=result.partition,
        materialization=result.materialization.storage_id if result.materialization else None,
        position=result.position,
        rows=result.rows,
        rows_of_load=result.rows_of_load,
        source=result.source,
        run_id=context.run.run_id,
        occasion=occasion,
        bookmark=result.bookmark,
    )


def record(
    context: dg.OpExecutionContext,
    binding: Binding,
    result: AuditResult,
    occasion: Occasion,
    *,
    published: bool = True,
    fault: Outcome | None = None,
) -> None:
    if result.provisional:
        return
    verdict = verdict_of(context, binding, result, occasion)
    verdict = replace(verdict, published=published, outcomes=(*verdict.outcomes, *([fault] if fault else [])))
    verdicts.record(context.instance, verdict, binding.key, result.standing)
    _record_move(context, binding, result)
    # Wiping an asset hides its verdicts, and must neither clear a breach nor bring one back.
    decisive = [replace(o, profile=None) for o in verdict.outcomes if o.blocks or o.name in result.failing]
    if published and decisive:
        ledger_records.append(context.instance, binding.key, replace(verdict, outcomes=tuple(decisive)))


def _record_move(context: dg.OpExecutionContext, binding: Binding, result: AuditResult) -> None:
    address, outside = binding.address, result.source is not None
    movable = outside or (isinstance(address, InDatabase) and (address.otherwise or address.named))
    if movable and result.rows is not None and Ledger(context.instance).state(binding.key).outside != outside:
        ledger_records.append(context.instance, binding.key, Move(outside))


def _audit(
    context: dg.OpExecutionContext, binding: Binding, work: Work, unbuilt: set[str], ledger: Ledger
) -> list[AuditResult]:
    # Read first: if a load slips in before the audit, its materialization is then seen to have no verdict yet.
    built = {key: latest_materialization(context.instance, binding.key, key) for key in work.keys() - unbuilt}
    found: list[PartitionResult] = []
    provisional, source = [], None
    try:
        with opened(context, binding, work) as auditor:
            source = auditor.origin
            if stream := auditor.published.stream:
                from contracts_dagster.orchestration.stream_audits import audit_stream

                return [audit_stream(context, binding, auditor, stream, work, ledger, built.get(None))]
            _log_notes(context, binding, auditor.published.notes)
            absence = partial(_absence, context.instance, binding, ledger.state(binding.key))
            tried: Work = {key: [c for c in own if not binding.needs_load(c)] for key, own in work.items()}
            for result in audit_partitions(auditor, binding.partitioned_by, tried, unbuilt, context.instance, absence):
                untried = (judge_without_load(c) for c in work[result.partition] if binding.needs_load(c))
                # With what it cost to find the partition's rows, and those outside every partition.
                total, before = auditor.connection.bytes_billed, sum(each.bytes_billed or 0 for each in found)
                found.append(replace(result, checks=(*result.checks, *untried), bytes_billed=total and total - before))
            _record_views(auditor, binding, ledger, any(c.blocks for result in found for c in result.checks))
    # Whatever a driver or a rule raises becomes failed checks, so that none is left pending and the owner is told.
    except Exception as error:
        context.log.exception(f"{binding.asset} could not be checked")
        cause, done = cause_of(error, binding.table), {result.partition for result in found}
        left = {key: own for key, own in work.items() if key not in done and key not in unbuilt}
        found += unchecked_work(left, cause)
        if unbuilt:
            provisional.append(AuditResult(None, unchecked(work[min(unbuilt)], cause), provisional=True))
    return [
        AuditResult(r.partition, r.checks, r.rows, built.get(r.partition), source=source, bytes_billed=r.bytes_billed)
        for r in found
    ] + provisional


def _absence(instance: dg.DagsterInstance, binding: Binding, state: TableState, partition: str) -> Absence:
    if state.writing(partition):
        return "empty"
    recent = islice(verdicts.verdicts_of(instance, binding.key, partitions=[partition]), _VERDICTS_SEARCHED)
    since = [entry.verdict for entry in recent if entry.verdict.write >= state.changed(partition)]
    live = [build for build in state.part(partition).builds if build.until is None]
    claimed = bool(live) and live[-1].stage == "complete" and not live[-1].unguarded
    if claimed and latest_materialization(instance, binding.key, partition):
        # While its data is owed, no verdict has a count of rows.
        return "owed" if all(verdict.rows is None for verdict in since) else "purged"
    # An earlier absence has left no row and no pass.
    had_data = any(it.rows or (it.rows == 0 and any(o.status == "pass" for o in it.outcomes)) for it in since)
    return "purged" if had_data else "empty"


def _log_notes(context: dg.OpExecutionContext, binding: Binding, notes: Sequence[str]) -> None:
    for note in notes:
        (context.log.warning if " left out" in note else context.log.info)(f"{binding.asset}: {note}")


def _record_views(auditor: Auditor, binding: Binding, ledger: Ledger, breached: bool) -> None:
    """Whether it is a view, whose verdicts do not last. In a breach, also which of the assets below it are views: a
    reader in another code location may have no way to ask."""
    if binding.elsewhere or auditor.data or (binding.publishes and not breached):
        return
    relations = Relations(auditor.connection, auditor.relation.db, None if breached else auditor.relation)
    view = relations.is_view(auditor.relation.name, auditor.relation.db)
    if view != ledger.state(binding.key).is_view:
        ledger.append(binding.key, Shape(view=view))
    for spec in binding.descendants() if breached else ():
        declared = declared_view(spec)
        if (relations.has_view(spec) if declared is None else declared) and not ledger.state(spec.key).is_view:
            ledger.append(spec.key, Shape(view=True, parents=tuple(asset_name(dep.asset_key) for dep in spec.deps)))
