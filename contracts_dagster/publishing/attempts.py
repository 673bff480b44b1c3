"""Compares a load with the receipts of its run's earlier attempts, so that a retry adds nothing twice."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from contracts_dagster.checks.auditor import Auditor
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.writing import Addition, Mode, Writer
from contracts_dagster.model import Column, Outcome, counted
from contracts_dagster.model.trees import Expr
from contracts_dagster.publishing import receipts
from contracts_dagster.publishing.partitions import PartitionFilters
from contracts_dagster.publishing.quarantine import SideTables, side_tables
from contracts_dagster.publishing.receipts import Receipt, Run
from contracts_dagster.publishing.scratch import Scratch
from contracts_dagster.sources.source import Source

_NO_KEY = (
    "and no enforced primary key tells which are new. If they all are, launch a new run. If a column differs from try "
    "to try, mark it `volatile`"
)


@dataclass
class Attempts:
    """By partition, since a range may be retried in other pieces. A whole table is the partition None."""

    auditor: Auditor
    writer: Writer
    staged: Source
    filters: PartitionFilters | None
    run: Run
    mode: Mode
    pending: dict[str | None, Receipt] = field(default_factory=dict)
    """What is still to be published, with the receipt that it will get."""
    repeated: dict[str | None, Receipt] = field(default_factory=dict)
    """What is published already, with the receipt that it got."""

    def compare(self, key: Sequence[Column], *, table_exists: bool) -> Outcome | None:
        """Sorts the partitions into `pending` and `repeated`, and returns a fault if rows could be added twice.

        `key` is the primary key, where it is enforced.
        """
        fault = None
        partitions: Sequence[str | None] = self.filters.keys if self.filters else (None,)
        for partition in partitions:
            own = Receipt(run_id=self.run.id, partition=partition)
            if self.mode == "replace":
                self.pending[partition] = own
                continue
            rows = Rows(self.staged.relation, self.filter_for([partition]))
            loaded, digest = receipts.digest_of(self.auditor.connection, self.writer.load_sql, self.auditor.table, rows)
            earlier = self.earlier.get(partition, []) if table_exists and loaded else []
            # A later try of a merge may have written over these rows.
            if same := [it for it in (earlier[-1:] if self.mode == "merge" else earlier) if it.digest == digest]:
                self.repeated[partition] = same[0]
                continue
            self.pending[partition] = Receipt(run_id=self.run.id, partition=partition, loaded=loaded, digest=digest)
            if earlier and self.mode == "append" and (not key or any(part.volatile for part in key)):
                fault = fault or _other_rows(earlier[-1], _NO_KEY)
        return fault

    def filter_for(self, partitions: Sequence[str | None]) -> Expr | None:
        """The test for the load's rows that count with these partitions. None is all of them."""
        return self.filters.counted_with([key for key in partitions if key is not None]) if self.filters else None

    def new_rows(self, scratch: Scratch) -> Source:
        test = self.filter_for(list(self.pending))
        return self.staged if test is None else scratch.only(self.staged, test)

    def diverted_before(self, partition: str | None) -> set[str]:
        """The tags of the rows that earlier tries have diverted."""
        return {tag for it in self.earlier.get(partition, ()) for tag in it.diverted_rows.split(",") if tag}

    def repeated_keys(self, key_check: str) -> Outcome | None:
        """A fault if a retry repeats keys that an earlier attempt appended. Such rows must not be diverted as bad."""
        for partition, own in self.pending.items() if self.mode == "append" else ():
            if key_check in own.failed and (earlier := self.earlier.get(partition)):
                return _other_rows(earlier[-1], "and some repeat a key. Launch a new run with the new ones")
        return None

    def additions(self, now: datetime) -> list[Addition]:
        """A replacement adds nothing twice, so it needs a receipt only for what it diverts."""
        written = [it for it in self.pending.values() if (it.diverted if self.mode == "replace" else it.loaded)]
        return [receipts.addition(self.writer.load_sql, self.tables, self.run, written, now)] if written else []

    @cached_property
    def earlier(self) -> dict[str | None, list[Receipt]]:
        return receipts.earlier_receipts(self.auditor.connection, self.tables.receipts, self.run)

    @cached_property
    def tables(self) -> SideTables:
        return side_tables(self.auditor.connection, self.writer, self.auditor.relation)


def _other_rows(earlier: Receipt, rest: str) -> Outcome:
    where = f" to the partition {earlier.partition}" if earlier.partition else ""
    message = (
        f"the run {earlier.run_id}, which this one repeats, has appended {counted(earlier.loaded, 'row')}{where}. "
        f"These rows differ from those, {rest}"
    )
    return Outcome(name="publish", status="fail", message=message)
