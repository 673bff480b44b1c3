"""Audits a published table, or some of its partitions, so that no row escapes and no empty partition passes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import dagster as dg
from sqlglot import exp

from contracts_dagster.checks.auditor import Auditor, PartitionResult, Work, cause_of
from contracts_dagster.checks.judges import unchecked
from contracts_dagster.checks.keys import reads_other_partitions
from contracts_dagster.engines.measures import Rows
from contracts_dagster.model import Check, Status, counted
from contracts_dagster.model.clauses import Clause
from contracts_dagster.model.trees import Expr, any_of, grouped
from contracts_dagster.orchestration.bindings import Binding
from contracts_dagster.orchestration.partition_filter import PartitionFilter
from contracts_dagster.orchestration.partitions import PartitionColumns
from contracts_dagster.sources.source import Partition, Source

Absence = Literal["purged", "owed", "empty"]
"""Why a partition has no piece: it was deleted since its last write was judged, as old ones are on purpose; it was
materialized without one; or it is like a table's partition that has no rows."""
_EMPTY = "not checked, as no row of the table is in this partition"
_NOT_FOUND = (
    "no row was found for this partition, but the table has rows whose partition cannot be read. Correct the values of "
    "the partition column, or convert them in the asset's `partition_expr` metadata"
)


def audit_partitions(
    auditor: Auditor,
    partitioned_by: PartitionColumns | None,
    work: Work,
    optional: set[str],
    instance: dg.DagsterInstance,
    absence: Callable[[str], Absence] = lambda _: "purged",
) -> Iterator[PartitionResult]:
    """`optional` partitions are left out if they hold no rows. `absence` tells why one has no piece."""
    auditor.connection.refresh(auditor.relation)
    if None in work and (faults := auditor.published.faults):
        yield PartitionResult(None, unchecked(work[None], cause_of(next(iter(faults.values())), auditor.table)))
    elif None in work:
        yield auditor.audit(auditor.published, work[None])
    if partitioned_by is None or not (keys := [key for key in work if key is not None]):
        return
    table = PartitionedTable(auditor, partitioned_by, instance, keys, absence)
    empty = optional - set(table.occupied([key for key in keys if key in optional]))
    yield from (table.audit(key, work[key]) for key in keys if key not in empty)
    if empty >= set(keys) and table.outside is not None:
        # No partition is left to judge the rows outside them all, so one that was never built answers for them.
        result = table.audit(keys[0], [clause for clause in work[keys[0]] if not clause.measures_volume])
        if any(check.breached for check in result.checks):
            yield result


def audit_after_load(
    auditor: Auditor, loaded: Sequence[PartitionResult], partitioned_by: PartitionColumns, instance: dg.DagsterInstance
) -> list[PartitionResult]:
    """Completes the audits of a load with what only the published table shows."""
    auditor.connection.refresh(auditor.relation)
    keys = [result.partition for result in loaded if result.partition is not None]
    table = PartitionedTable(auditor, partitioned_by, instance, keys)
    return [table.completed(result) for result in loaded]


def partitions_in(
    auditor: Auditor, relation: exp.Table, binding: Binding, instance: dg.DagsterInstance
) -> Sequence[str]:
    """Those of an asset's partitions that another table of the same columns has rows of."""
    assert binding.partitions and binding.partitioned_by
    keys = [str(key) for key in binding.partitions.get_partition_keys(dynamic_partitions_store=instance)]
    return PartitionedTable(
        replace(auditor, relation=relation, data=None), binding.partitioned_by, instance, keys
    ).occupied(keys)


@dataclass(frozen=True)
class PartitionedTable:
    auditor: Auditor
    partitioned_by: PartitionColumns
    instance: dg.DagsterInstance
    keys: Sequence[str]
    """The partitions that are asked for."""
    absence: Callable[[str], Absence] = lambda _: "purged"

    @cached_property
    def filter(self) -> PartitionFilter:
        table = (self.auditor.connection, self.auditor.typed)
        return self.partitioned_by.on(*table).narrowed(*table)

    @cached_property
    def outside(self) -> Expr | None:
        """The test for the rows that no partition holds, if there are any."""
        test = self.filter.outside(self.instance, self.keys)
        return test if self._has(test) else None

    def audit(self, key: str, clauses: Sequence[Clause]) -> PartitionResult:
        whole, rows = self.auditor.published, self.filter.rows_of([key])
        if key in whole.faults:
            return PartitionResult(key, unchecked(clauses, cause_of(whole.faults[key], self.auditor.table)))
        if piece := whole.pieces.get(key):
            return self._audit_piece(key, piece, clauses)
        if not whole.pieces or key in whole.pieces:
            return self.completed(self.audit_rows(rows, clauses, key))
        if (absence := self.absence(key)) == "owed":
            return PartitionResult(key, unchecked(clauses, f"{self.auditor.origin} has no data for this partition"))
        sizes = [it for it in clauses if it.measures_volume and absence == "empty"]
        broken = {it.clause: it for it in self.audit_rows(rows, sizes, key).checks if it.breached} if sizes else {}
        skipped = (broken.get(it) or Check(clause=it, status="skipped", message=_EMPTY) for it in clauses)
        empty = PartitionResult(key, tuple(skipped), 0)
        return replace(empty, checks=tuple(self._with_outside_rows(key, empty)))

    def _audit_piece(self, key: str, piece: Source, clauses: Sequence[Clause]) -> PartitionResult:
        auditor, whole = self.auditor, self.auditor.published
        fault = next(iter(whole.faults.values()), None)
        blind = [it for it in clauses if fault and reads_other_partitions(it, auditor.table)]
        part = Partition(self.filter.rows_of([key]), published=whole, key=key)
        result = auditor.audit(piece, [it for it in clauses if it not in blind], part)
        errors = unchecked(blind, f"other partitions cannot be read: {cause_of(fault, auditor.table)}") if fault else ()
        return replace(result, checks=(*self._with_outside_rows(key, result), *errors))

    def audit_rows(self, rows: Expr, clauses: Sequence[Clause], key: str | None = None) -> PartitionResult:
        return self.auditor.audit(self.auditor.published, clauses, Partition(rows, key=key))

    def completed(self, result: PartitionResult) -> PartitionResult:
        """The result of a partition's own rows, and of those outside every partition."""
        if (key := result.partition) is None:
            return result
        checks = self._with_outside_rows(key, result)
        if result.rows == 0 and self._has(exp.true()):
            unread = self._has(self.filter.possibly_of(self.instance, key)) or not self._has(self.filter.labelled())
            status: Status = "warn" if unread else "skipped"
            message = _NOT_FOUND if unread else _EMPTY
            void = [check for check in checks if check.status == "pass" and not check.clause.needs_load]
            checks = [replace(c, status=status, message=message) if c in void else c for c in checks]
        return replace(result, checks=tuple(checks))

    def occupied(self, keys: Sequence[str]) -> list[str]:
        """The partitions that hold rows, or have a piece of their own."""
        if (whole := self.auditor.published).pieces:
            return [key for key in keys if key in whole.pieces or key in whole.faults]
        return bisected(keys, lambda some: self._has(self.filter.rows_of(some)))

    def count(self, keys: Sequence[str]) -> int:
        return self.auditor.count(Rows(self.auditor.typed, self.filter.rows_of(keys)))

    def _with_outside_rows(self, key: str, own: PartitionResult) -> Sequence[Check]:
        """They can break a clause, but never make up for the partition's rows, nor count in its size."""
        clauses = [
            check.clause for check in own.checks if not (check.clause.measures_volume or check.clause.needs_load)
        ]
        if not clauses or self.outside is None:
            return own.checks
        wider = self.audit_rows(grouped(any_of([self.filter.rows_of([key]), self.outside])), clauses)
        broken = {check.clause: check for check in wider.checks if check.status != "pass"}
        note = f" (with {counted((wider.rows or 0) - (own.rows or 0), 'row')} outside every partition)"

        def worse(check: Check) -> Check:
            other = broken.get(check.clause, check)
            if (other.status, other.value) == (check.status, check.value):
                return check
            return replace(other, message=other.message + note * bool(wider.rows))

        return [worse(check) for check in own.checks]

    def _has(self, test: Expr) -> bool:
        return self.auditor.has_rows(self.auditor.typed, test)


def bisected(keys: Sequence[str], holds_for_any: Callable[[Sequence[str]], bool]) -> list[str]:
    """The keys for which something holds. Most often there is none, which one question about them all shows."""
    if not keys or not holds_for_any(keys):
        return []
    halves = (keys[: len(keys) // 2], keys[len(keys) // 2 :])
    return list(keys) if len(keys) == 1 else [key for half in halves for key in bisected(half, holds_for_any)]
