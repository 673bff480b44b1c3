"""Audits of one table in a pipeline, where the table is judged again and again, and often by partition."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from itertools import chain

from sqlglot import exp

from contracts_dagster.checks.audit import audit, subject_of
from contracts_dagster.checks.drift.history import history_for
from contracts_dagster.checks.judges import unchecked
from contracts_dagster.checks.mapping import typed_query
from contracts_dagster.checks.subject import Subject
from contracts_dagster.engines.interface import Connection, Engine
from contracts_dagster.engines.measures import Rows
from contracts_dagster.model import Check, Contract, ContractError, EngineError, Outcome, Report, Table, Verdict
from contracts_dagster.model.clauses import Clause
from contracts_dagster.model.trees import Expr, count_rows, subquery
from contracts_dagster.sources.source import Locate, Partition, Source

Work = dict[str | None, Sequence[Clause]]
"""The clauses to run on each partition, and under None on the whole table."""


@dataclass(frozen=True)
class PartitionResult:
    partition: str | None
    """None for the whole table."""
    checks: tuple[Check, ...]
    rows: int | None = None
    bytes_billed: int | None = field(default=None, kw_only=True)


@dataclass(frozen=True, kw_only=True)
class Auditor:
    """A contract's table on an open connection."""

    engine: Engine
    connection: Connection
    contract: Contract
    table: Table
    relation: exp.Table
    """Where the table is published."""
    data: Source | None = None
    """Set where it is in no database of the user's, but read for the audit."""
    origin: str | None = None
    """Where `data` was read from, in words."""
    locate: Locate | None = None
    is_unbuilt: Callable[[Table], bool] = lambda _: True
    verdicts: Callable[[], Iterable[Verdict]] = tuple
    """Its earlier verdicts, newest first. They are read only as far as drift rules need."""
    _read: list[Verdict] = field(default_factory=list, init=False)
    _judged: list[Verdict] = field(default_factory=list, init=False)
    """The partitions that it has judged itself, oldest first. None is stored until all those of a range are judged."""

    @property
    def published(self) -> Source:
        return self.data or Source(relation=self.relation)

    @cached_property
    def typed(self) -> exp.Table | exp.Subquery:
        """The published rows, with the types that a partition's predicate expects."""
        source = self.published
        return subquery(typed_query(self.connection, source), "typed") if source.conversions else source.relation

    def audit(self, source: Source, clauses: Sequence[Clause], partition: Partition | None = None) -> PartitionResult:
        """`source` is the published table, or a load that is staged for it."""
        key = partition.key if partition else None
        is_load = source.relation != self.relation and source not in self.published.pieces.values()
        report = audit(
            self.connection,
            self.contract,
            self.table,
            source,
            now=datetime.now(UTC),
            clauses=clauses,
            locate=self.locate,
            stands_for=self.relation if is_load else None,
            partition=partition,
            history=history_for(clauses, chain(reversed(self._judged), self._stored()), key),
            is_unbuilt=self.is_unbuilt,
        )
        if key is not None and any(check.profile for check in report.checks):
            self._judged.append(self._verdict(report, key))
        name = self.table.name
        return PartitionResult(key, report.checks, report.rows.get(name), bytes_billed=report.bytes_billed.get(name))

    def subject(self, load: Source, partition: Partition | None = None) -> Subject:
        """A staged load as `audit` sees it, until the connection's session ends. Raises EngineError."""
        return subject_of(
            self.connection,
            self.contract,
            self.table,
            load,
            now=datetime.now(UTC),
            locate=self.locate,
            stands_for=self.relation,
            partition=partition,
            is_unbuilt=self.is_unbuilt,
        )

    def count(self, rows: Rows) -> int:
        with self.connection.session():
            return int(self.connection.fetch(rows.select(count_rows()))[0][0])

    def has_rows(self, relation: exp.Table | exp.Subquery, test: Expr) -> bool:
        with self.connection.session():
            return self.connection.has_row(Rows(relation, test))

    def _stored(self) -> Iterator[Verdict]:
        """Each is fetched once, however many partitions are compared with it."""
        yield from self._read
        for verdict in self._unread:
            self._read.append(verdict)
            yield verdict

    @cached_property
    def _unread(self) -> Iterator[Verdict]:
        return iter(self.verdicts())

    def _verdict(self, report: Report, partition: str) -> Verdict:
        return Verdict(
            contract=report.contract,
            version=report.version,
            object=self.table.name,
            asset=self.table.physical_name,
            at=datetime.now(UTC),
            outcomes=tuple(map(Outcome.of, report.checks)),
            partition=partition,
        )


def by_partition(clauses: Sequence[Clause], partitions: Sequence[str] | None) -> Work:
    """What follows the clock is about the whole table. Everything else is judged for each partition."""
    if partitions is None:
        return {None: clauses} if clauses else {}
    each = [clause for clause in clauses if not clause.follows_clock]
    work: Work = {**dict.fromkeys(partitions, each), None: [clause for clause in clauses if clause.follows_clock]}
    return {key: own for key, own in work.items() if own}


def unchecked_work(work: Work, cause: str) -> list[PartitionResult]:
    return [PartitionResult(key, unchecked(clauses, cause)) for key, clauses in work.items()]


def cause_of(error: Exception, table: Table) -> str:
    """In words that an alert may carry: none that could quote a classified value, or a driver's connection string."""
    quotes_data = not isinstance(error, EngineError) or error.quotes_data
    if isinstance(error, EngineError | ContractError) and not (quotes_data and any(c.hidden for c in table.walk())):
        return str(error)
    return f"{type(error).__name__} (see the run's log)"
