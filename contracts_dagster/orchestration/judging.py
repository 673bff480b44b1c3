"""Runs clauses on a bound table from inside a step, and records what they found as verdicts."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import dagster as dg
from sqlglot import exp

from contracts_dagster.checks.audit import unchecked
from contracts_dagster.checks.auditor import Auditor, PartitionResult, Work, cause_of, unchecked_work
from contracts_dagster.engines.registry import require_engine
from contracts_dagster.engines.target import Target
from contracts_dagster.model import EngineError, Occasion, Outcome, Table, Verdict
from contracts_dagster.model.trees import table_named
from contracts_dagster.orchestration.bindings import Address, Binding
from contracts_dagster.orchestration.check_results import AuditResult
from contracts_dagster.orchestration.event_log import verdicts
from contracts_dagster.orchestration.event_log.events import latest_materialization
from contracts_dagster.orchestration.internals.steps import resource_and_config
from contracts_dagster.orchestration.partition_audits import audit_partitions
from contracts_dagster.sources.source import Source


@contextmanager
def opened(context: dg.OpExecutionContext, binding: Binding, *, writing: bool = False) -> Iterator[Auditor]:
    if binding.address is None:
        raise EngineError("this code location has no resource for its database")
    resource, config = resource_and_config(context, binding.address.resource)
    engine, relation = require_engine(resource), _relation(context, binding.address)

    def locate(table: Table, _contract: str | None) -> Source:
        beside = table_named(table.physical_name, relation.db, relation.catalog)
        found = _relation(context, binding.parents[table]) if table in binding.parents else beside
        connection.refresh(found)
        return Source(relation=found)

    with engine.connect(Target(resource=resource, config=config, writing=writing)) as connection:
        yield Auditor(
            engine=engine,
            connection=connection,
            contract=binding.contract,
            table=binding.table,
            relation=relation,
            locate=locate,
            verdicts=lambda: (entry.verdict for entry in verdicts.verdicts_of(context.instance, binding.key)),
        )


def judge(
    context: dg.OpExecutionContext, binding: Binding, work: Work, optional: Iterable[str] = ()
) -> list[AuditResult]:
    """Judges the published table. What cannot be reached gives `error` checks that say why.

    `optional` partitions are left out if they hold no rows.
    """
    # Read first: if a load slips in before the audit, its materialization is then seen to have no verdict yet.
    unbuilt = {key for key in optional if key in work}
    built = {key: latest_materialization(context.instance, binding.key, key) for key in work.keys() - unbuilt}
    found: list[PartitionResult] = []
    provisional = []
    try:
        if work:
            with opened(context, binding) as auditor:
                for result in audit_partitions(auditor, binding.partitioned_by, work, unbuilt, context.instance):
                    found.append(result)
    # Whatever a driver or a rule raises becomes failed checks, so that none is left pending and the owner is told.
    except Exception as error:
        context.log.exception(f"{binding.asset} could not be checked")
        cause, done = cause_of(error, binding.table), {result.partition for result in found}
        left = {key: own for key, own in work.items() if key not in done and key not in unbuilt}
        found += unchecked_work(left, cause)
        if unbuilt:
            provisional.append(AuditResult(None, unchecked(work[min(unbuilt)], cause), provisional=True))
    return [AuditResult(r.partition, r.checks, r.rows, built.get(r.partition)) for r in found] + provisional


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
    verdict = Verdict(
        contract=binding.contract.id,
        version=str(binding.contract.version),
        content_hash=binding.content_hash,
        object=binding.table.name,
        asset=binding.asset,
        at=datetime.now(UTC),
        outcomes=(*map(Outcome.of, result.checks), *([fault] if fault else [])),
        partition=result.partition,
        materialization=result.materialization.storage_id if result.materialization else None,
        published=published,
        rows=result.rows,
        run_id=context.run.run_id,
        occasion=occasion,
    )
    verdicts.record(context.instance, verdict, binding.key)


def _relation(context: dg.OpExecutionContext, address: Address) -> exp.Table:
    return address.relation(resource_and_config(context, address.resource)[1] if address.io_schema else {})
