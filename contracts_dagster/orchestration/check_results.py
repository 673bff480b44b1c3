"""Turns what an audit found into the check results that the Dagster UI shows."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import dagster as dg

from contracts_dagster.checks.auditor import PartitionResult
from contracts_dagster.model import Check, Sample
from contracts_dagster.model.bookmark import Bookmark
from contracts_dagster.model.clauses import Drift
from contracts_dagster.orchestration import shown_checks
from contracts_dagster.orchestration.bindings import Binding
from contracts_dagster.orchestration.event_log.check_rows import LONGEST_METADATA, described, last_results
from contracts_dagster.orchestration.event_log.events import LogEvent, latest_materialization
from contracts_dagster.orchestration.event_log.instance import held_open
from contracts_dagster.orchestration.event_log.packing import cut_to, size_of
from contracts_dagster.orchestration.event_log.verdicts import offsets_metadata
from contracts_dagster.orchestration.internals.assets import quietly
from contracts_dagster.orchestration.internals.steps import check_outputs

_REJECTED = ". This load was not published."
"""The UI shows a rejected load's results beside the last materialization, which they are not about."""
_TOO_LONG = "-- This query is too long for Dagster's event log."


@dataclass(frozen=True)
class AuditResult(PartitionResult):
    materialization: LogEvent | None = None
    position: int = 0
    """The last fact about the table when the audit began."""
    overtaken: bool = False
    """Whether the rows were written while they were being audited, so that it shows nothing of them."""
    failing: frozenset[str] = frozenset()
    """The blocking clauses that failed before it."""
    standing: frozenset[str] = frozenset()
    """What was known to be broken, and that it has not judged."""
    provisional: bool = False
    """True for an error about partitions that were never built. It is not stored, since no load would clear it."""
    rows_of_load: bool = False
    source: str | None = None
    diverted: frozenset[str] = frozenset()
    """The checks that warn only because rows were diverted."""
    bookmark: Bookmark | None = None


def evaluations(
    binding: Binding, audits: Iterable[AuditResult], *, stopping: bool = False, quarantine: str | None = None
) -> Iterator[dg.AssetCheckEvaluation]:
    """One for each clause and partition. With `stopping`, one that blocks ends its step in failure."""
    for audit in audits:
        for check in audit.checks:
            untried = isinstance(check.clause, Drift) or check.clause.needs_load
            if check.status == "skipped" and (untried or (audit.partition and audit.rows == 0)):
                # It is still learning, there is no load, or the partition is empty. Without a result Dagster shows it
                # as skipped, which is neither pass nor fail, and holds no automation.
                continue
            is_error = check.breached or (check.status == "pass" and check.clause.severity == "error")
            extra = {"quarantine": quarantine} if quarantine and check.status != "pass" else {}
            yield dg.AssetCheckEvaluation(
                asset_key=binding.key,
                check_name=check.name,
                passed=check.status == "pass",
                severity=dg.AssetCheckSeverity.ERROR if is_error else dg.AssetCheckSeverity.WARN,
                description=described(check.message) + (_REJECTED if extra else ""),
                metadata={**_check_metadata(check, audit), **extra, "version": str(binding.contract.version)},
                target_materialization_data=shown_checks.target_of(audit.materialization),
                blocking=stopping and check.clause.blocking,
                partition=audit.partition,
            )


def step_results(
    context: dg.OpExecutionContext,
    binding: Binding,
    audits: Sequence[AuditResult],
    *,
    rejected: bool = False,
    not_due: Collection[str] = (),
    stopping: bool = False,
    quarantine: str | None = None,
) -> Iterator[dg.AssetCheckEvaluation | dg.Output[None]]:
    """What a step yields for its checks, once their verdicts are recorded. Run it to its end.

    An asset's step yields the results that the run selected, and their outputs. A plain op yields all results.
    The scheduled rules that are `not_due` repeat their last ones. `rejected` is for a load that was not published.
    """
    instance, selected = context.instance, check_outputs(context)
    outputs = {check.name: name for check, name in (selected or {}).items() if check.asset_key == binding.key}
    fresh = evaluations(binding, audits, stopping=stopping, quarantine=quarantine)
    results = [
        r for r in chain(fresh, _repeated(instance, binding, not_due)) if selected is None or r.check_name in outputs
    ]
    with held_open(instance, context.run.run_id):
        yield from results
    positions = None if rejected else {audit.partition: audit.position for audit in audits}
    shown_checks.uncover(instance, binding.key, results, context.run.run_id, positions)
    # For a check without a result too: Dagster 1.12 would skip the children that wait for it.
    yield from (dg.Output(None, name) for name in outputs.values())


def show(context: dg.OpExecutionContext, binding: Binding, audits: Iterable[AuditResult]) -> None:
    """Puts what was found on the spot, by a step that has no such checks, in the Checks tab."""
    results = evaluations(binding, (audit for audit in audits if not audit.overtaken))
    shown_checks.add(context.instance, binding.key, list(results), context.run.run_id)


def _repeated(instance: dg.DagsterInstance, binding: Binding, names: Collection[str]) -> list[dg.AssetCheckEvaluation]:
    """The last results of scheduled rules: Dagster would show each as skipped after every load."""
    note, built = "As of its last scheduled run: ", latest_materialization(instance, binding.key) if names else None
    return [
        shown_checks.echo(last, built, note + (last.description or "").removeprefix(note))
        for last in last_results(instance, binding.key, names).values()
    ]


def _check_metadata(check: Check, audit: AuditResult) -> dict[str, Any]:
    value = check.value if check.value is not None and math.isfinite(check.value) else None
    # Dagster's API carries an integer in 32 bits, and plots none that is larger.
    value = float(value) if value is not None and abs(value) >= 2**31 else value
    # Without a 0, the plot would stay at the last failure.
    none_fails = check.status == "pass" and (check.counts_rows or check.clause.scope in ("row", "key"))
    entries = {
        "value": value,
        "failing_rows": 0 if none_fails else check.failing_rows,
        "rows": audit.rows,
        "bytes_billed": None if audit.bytes_billed is None else float(audit.bytes_billed),
        "source": audit.source and cut_to(audit.source, 2000),
        **offsets_metadata(audit.bookmark),
    }
    # Part of a query might run, and find other rows.
    query = _TOO_LONG if check.query and size_of(check.query) > LONGEST_METADATA * 3 // 4 else check.query
    if check.sample and check.sample.rows:
        entries["sample"] = _sample_within(check.sample, LONGEST_METADATA - size_of([query, entries]))
    entries["query"] = dg.MetadataValue.text(query) if query else None
    return {name: entry for name, entry in entries.items() if entry is not None}


def _sample_within(sample: Sample, size: int) -> dg.TableMetadataValue | None:
    """If need be with shorter cells, and then with one row."""
    tables = (_sample_table(sample, *limits) for limits in ((None, None), (None, 200), (None, 60), (1, 60)))
    return next((table for table in tables if size_of(table) <= size), None)


def _sample_table(sample: Sample, most_rows: int | None, cell_size: int | None) -> dg.TableMetadataValue:
    def cell(value: Any) -> Any:
        if cell_size and isinstance(value, str):
            return cut_to(value, cell_size)
        # The UI reads these as JSON, which has no infinity, and in JavaScript, which rounds past 2**53.
        inexact = isinstance(value, int | float) and not (math.isfinite(value) and abs(value) < 2**53)
        return str(value) if inexact else value

    rows = sample.rows[:most_rows]
    records = [dg.TableRecord(dict(zip(sample.columns, map(cell, row), strict=True))) for row in rows]
    with quietly():
        return dg.MetadataValue.table(records)
