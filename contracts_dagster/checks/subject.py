"""The table under audit, and what judging a clause gives: a finished check, or measures to take."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from sqlglot import exp

from contracts_dagster.checks.columns import MappedTable
from contracts_dagster.checks.comparisons import one_of
from contracts_dagster.checks.elsewhere import Elsewhere
from contracts_dagster.checks.mapping import map_table
from contracts_dagster.engines.interface import Connection
from contracts_dagster.engines.measures import Measure, Rows
from contracts_dagster.model import Check, Column, Contract, Dialect, EngineError, Status, Table, Verdict
from contracts_dagster.model.clauses import Clause, Parent, Value
from contracts_dagster.model.trees import Expr, count_rows
from contracts_dagster.model.types import ColumnType
from contracts_dagster.sources.source import Locate

WITHHELD = "it failed on the data, with words that are withheld as they may hold classified values"


@dataclass(kw_only=True)
class Subject:
    contract: Contract
    mapped: MappedTable
    """Over the rows that are audited: the partition, if there is one."""
    other_partitions: MappedTable | None
    """Over the table's other partitions."""
    names: tuple[exp.Table, ...]
    """The names by which a SQL rule may refer to it: its relation, and the table that it is staged for."""
    locate: Locate
    now: datetime
    history: Sequence[Verdict]
    partition_key: str | None
    is_unbuilt: Callable[[Table], bool]
    """Whether a parent that is missing may only be yet to be built, so that its foreign key warns."""
    unwindowed: MappedTable | None = None
    """Set where `mapped` holds only the rows within the table's window."""
    rule_dialects: dict[Clause, str] = field(default_factory=dict)
    """For each SQL rule that has run, the dialect that it was read in."""
    _others: dict[Table, MappedTable | None] = field(default_factory=dict)

    @property
    def connection(self) -> Connection:
        return self.mapped.connection

    @property
    def dialect(self) -> Dialect:
        return self.mapped.dialect

    @property
    def table(self) -> Table:
        return self.mapped.table

    @property
    def rows(self) -> Rows:
        return self.mapped.rows

    @property
    def tables_read(self) -> list[MappedTable]:
        """Every table that the audit has read so far."""
        return [each for each in (self.mapped, self.other_partitions, *self._others.values()) if each]

    @cached_property
    def row_count(self) -> int:
        return int(self.connection.fetch(self.rows.select(count_rows()))[0][0])

    def stored(self, column: Column) -> ColumnType:
        """The type that checks see a column's values as."""
        return self.mapped.slot(column).seen_as

    def one_of(self, column: Column, values: Sequence[Value]) -> Callable[[Expr], Expr]:
        """The test for whether a value of the column is one of these."""
        return lambda value: one_of(self.dialect, value, self.stored(column), column.type.default_timezone, values)

    def is_own(self, parent: Parent) -> bool:
        """Whether a foreign key refers to this very table."""
        return parent.contract == self.contract.id and parent.table.physical_name == self.table.physical_name

    def others_with(self, columns: Sequence[Column]) -> MappedTable | None:
        """The other partitions, unless they were written before the table had these columns."""
        rest = self.other_partitions
        return rest if rest and all(rest.slot(column).state == "typed" for column in columns) else None

    def other(self, table: Table, contract: str | None) -> MappedTable | None:
        """Another table, or None if no data was given for it. Raises MissingTable."""
        if table not in self._others:
            if isinstance(source := self.locate(table, contract), Elsewhere):
                try:
                    source = source.copied_to(self.connection)
                except EngineError as error:
                    if error.quotes_data and any(each.hidden for each in table.walk()):
                        raise EngineError(WITHHELD) from None
                    raise
            if source and source.unread:
                raise EngineError(source.unread.words)
            self._others[table] = map_table(self.connection, table, source) if source else None
        return self._others[table]


@dataclass(frozen=True, kw_only=True)
class PendingCheck:
    """What a clause needs measured. The measures of all clauses are answered together."""

    measures: tuple[Measure, ...]
    judge: Callable[..., Check]
    """Makes the check from the measures' values, in order. Sample rows are added if it has failing rows."""
    private: bool = False
    """Whether its SQL holds values from the data, and so is never shown."""


def judged(
    clause: Clause, holds: bool, value: int | float | None, message: str, failing_rows: int | None = None
) -> Check:
    if holds:
        return Check(clause=clause, status="pass", value=value, message=message, counts_rows=failing_rows is not None)
    status: Status = "fail" if clause.severity == "error" else "warn"
    return Check(clause=clause, status=status, value=value, message=message, failing_rows=failing_rows)


def judge_without_load(clause: Clause, subject: Subject | None = None) -> Check:
    return Check(clause=clause, status="skipped", message="not checked: only a contract_asset judges it, on each load")


def some_rows(count: int, total: int, verb: str = "have") -> str:
    """Such as "41 of 25,902 rows have"."""
    singular = "has" if verb == "have" else f"{verb}s"
    return f"{count:,} of {total:,} row{'' if total == 1 else 's'} {singular if 1 in (count, total) else verb}"
