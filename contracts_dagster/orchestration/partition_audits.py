"""Audits a published table, or some of its partitions."""

from collections.abc import Iterator, Sequence

from contracts_dagster.checks.auditor import Auditor, PartitionResult, Work
from contracts_dagster.model.trees import any_of, grouped
from contracts_dagster.orchestration.partitions import PartitionColumns, PartitionFilter
from contracts_dagster.sources.source import Partition, Source


def audit_partitions(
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
