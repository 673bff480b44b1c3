"""Runs clauses on a bound table from inside a step, and turns what they found into verdicts and check results."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain
from typing import Any

import dagster as dg
from sqlglot import exp

from contracts_dagster.checks.audit import unchecked
from contracts_dagster.checks.auditor import Auditor, PartitionResult, Work, cause_of, unchecked_work
from contracts_dagster.engines.registry import require_engine
from contracts_dagster.engines.target import Target
from contracts_dagster.model import Check, EngineError, Occasion, Outcome, Sample, Table, Verdict
from contracts_dagster.model.clauses import Drift
from contracts_dagster.model.trees import any_of, grouped, table_named
from contracts_dagster.orchestration.bindings import Address, Binding
from contracts_dagster.orchestration.event_log import verdicts
from contracts_dagster.orchestration.event_log.events import LogEvent, latest_check_result, latest_materialization
from contracts_dagster.orchestration.internals.assets import quietly
from contracts_dagster.orchestration.internals.steps import CheckTarget, check_outputs, resource_and_config
from contracts_dagster.orchestration.partitions import PartitionColumns, PartitionFilter
from contracts_dagster.sources.source import Partition, Source

_REJECTED = ". This load was not published."
"""The UI shows a rejected load's results beside the last materialization, which they are not about."""


@dataclass(frozen=True)
class AuditResult(PartitionResult):
    materialization: LogEvent | None = None
    provisional: bool = False
    """True for an error about partitions that were never built. It is not stored, since no load would clear it."""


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
                for result in _judge(auditor, binding.partitioned_by, work, unbuilt):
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


def _judge(
    auditor: Auditor, partitioned_by: PartitionColumns | None, work: Work, optional: set[str]
) -> Iterator[PartitionResult]:
    auditor.connection.refresh(auditor.relation)
    source = Source(relation=auditor.relation)
    if None in work:
        yield auditor.audit(source, work[None])
    if partitioned_by is None or not (keys := [key for key in work if key is not None]):
        return
    filter_ = partitioned_by.on(auditor.connection, auditor.relation)
    empty = optional - set(_occupied(auditor, filter_, sorted(optional)))
    # A row that no partition can hold would otherwise escape every verdict.
    unplaced = [filter_.unplaced()] if auditor.has_rows(auditor.relation, filter_.unplaced()) else []
    for key in (key for key in keys if key not in empty):
        rows = grouped(any_of([filter_.rows_of([key]), *unplaced]))
        yield auditor.audit(source, work[key], Partition(rows, key=key))


def _occupied(auditor: Auditor, filter_: PartitionFilter, keys: Sequence[str]) -> list[str]:
    """The partitions that hold rows. Most often none does, which one query shows."""
    if not keys or not auditor.has_rows(auditor.relation, filter_.rows_of(keys)):
        return []
    halves = (keys[: len(keys) // 2], keys[len(keys) // 2 :])
    return list(keys) if len(keys) == 1 else [key for half in halves for key in _occupied(auditor, filter_, half)]


def _relation(context: dg.OpExecutionContext, address: Address) -> exp.Table:
    return address.relation(resource_and_config(context, address.resource)[1] if address.io_schema else {})


def evaluations(
    binding: Binding, audits: Iterable[AuditResult], *, stopping: bool = False, quarantine: str | None = None
) -> Iterator[dg.AssetCheckEvaluation]:
    """One for each clause and partition. With `stopping`, one that blocks ends its step in failure."""
    for audit in audits:
        for check in audit.checks:
            if check.status == "skipped" and isinstance(check.clause, Drift):
                # It is still learning. Without a result Dagster shows it as skipped, which is neither pass nor fail.
                continue
            is_error = check.breached or (check.status == "pass" and check.clause.severity == "error")
            extra = {"quarantine": quarantine} if quarantine and check.status != "pass" else {}
            yield dg.AssetCheckEvaluation(
                asset_key=binding.key,
                check_name=check.name,
                passed=check.status == "pass",
                severity=dg.AssetCheckSeverity.ERROR if is_error else dg.AssetCheckSeverity.WARN,
                description=check.message + (_REJECTED if extra else ""),
                metadata={**_check_metadata(check, audit.rows), **extra, "version": str(binding.contract.version)},
                target_materialization_data=_target(audit.materialization),
                blocking=stopping and check.clause.blocking,
                partition=audit.partition,
            )


def selected_results(
    context: dg.OpExecutionContext, key: dg.AssetKey, *results: Iterable[dg.AssetCheckEvaluation]
) -> Iterator[dg.AssetCheckEvaluation | dg.Output[None]]:
    """Those of an asset's results that the run asked for, and the op's outputs for its checks."""
    outputs = {check.name: name for check, name in check_outputs(context).items() if check.asset_key == key}
    yield from (result for result in chain(*results) if result.check_name in outputs)
    # For a check without a result too: Dagster 1.12 would skip the children that wait for it.
    yield from (dg.Output(None, name) for name in outputs.values())


def repeated_results(
    instance: dg.DagsterInstance, binding: Binding, names: Iterable[str], built: LogEvent | None
) -> Iterator[dg.AssetCheckEvaluation]:
    """The last results of scheduled rules, repeated: Dagster would show each as skipped after every load."""
    note = "As of its last scheduled run: "
    for name in names:
        if last := latest_check_result(instance, dg.AssetCheckKey(binding.key, name)):
            yield dg.AssetCheckEvaluation(
                asset_key=binding.key,
                check_name=name,
                passed=last.passed,
                severity=last.severity,
                description=note + (last.description or "").removeprefix(note),
                # Without its numbers, which would be plotted as new measurements.
                metadata={k: v for k, v in last.metadata.items() if not isinstance(v.value, int | float)},
                target_materialization_data=_target(built),
                blocking=False,
            )


def _target(built: LogEvent | None) -> CheckTarget | None:
    return CheckTarget(storage_id=built.storage_id, run_id=built.run_id, timestamp=built.timestamp) if built else None


def _check_metadata(check: Check, rows: int | None) -> dict[str, Any]:
    value = check.value if check.value is not None and math.isfinite(check.value) else None
    # Dagster's API carries an integer in 32 bits, and plots none that is larger.
    value = float(value) if value is not None and abs(value) >= 2**31 else value
    entries = {
        "value": value,
        "failing_rows": check.failing_rows,
        "rows": rows,
        "sample": _sample_table(check.sample) if check.sample and check.sample.rows else None,
        "query": dg.MetadataValue.text(check.query) if check.query else None,
    }
    return {name: entry for name, entry in entries.items() if entry is not None}


def _sample_table(sample: Sample) -> dg.TableMetadataValue:
    def cell(value: Any) -> Any:
        # The UI reads these as JSON, which has no infinity, and in JavaScript, which rounds past 2**53.
        inexact = isinstance(value, int | float) and not (math.isfinite(value) and abs(value) < 2**53)
        return str(value) if inexact else value

    records = [dg.TableRecord(dict(zip(sample.columns, map(cell, row), strict=True))) for row in sample.rows]
    with quietly():
        return dg.MetadataValue.table(records)
