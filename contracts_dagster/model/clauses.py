"""The promises of a contract, one frozen type for each kind. Checks, diffs and the catalog all start from these."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any, ClassVar, Literal

from contracts_dagster.model.document import Pointer
from contracts_dagster.model.durations import duration_words
from contracts_dagster.model.problems import Place
from contracts_dagster.model.schema import Column, DeclaredType, Table
from contracts_dagster.model.thresholds import Threshold
from contracts_dagster.model.types.declared import type_words

Severity = Literal["error", "warning", "info"]
Value = str | bool | Decimal | date | time
"""A value written in a contract, typed by its column. Numbers are exact, and a timestamp carries its zone."""
MetricName = Literal["nullValues", "missingValues", "invalidValues", "duplicateValues", "rowCount"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Clause(ABC):
    kind: ClassVar[str]
    """The `kind` in reports."""

    name: str
    """The check's name: unique in its table, and free of thresholds, since it is the check's history in Dagster."""
    object: str
    """The `name` of its table."""
    column: Column | None = None
    severity: Severity = "error"
    blocking: bool = True
    """Whether a failure stops downstream assets. Never true below the severity `error`."""
    schedule: str | None = None
    """A cron line. In Dagster such a clause runs on it, not with each load."""
    description: str = ""
    """The author's own words for a rule or SLA."""
    consumer: str | None = None
    """Set for a consumer's own rule."""
    place: Place = field(default=Place(""))
    at: Pointer = ()
    """The property, rule, relationship or SLA in the document that it comes from."""

    @property
    @abstractmethod
    def promise(self) -> str:
        """The promise as one plain sentence without a full stop, such as "amount is greater than 0"."""

    @property
    def columns(self) -> tuple[Column, ...]:
        """The columns that it is known to be about. Empty for a clause on the table as a whole."""
        return (self.column,) if self.column else ()

    @property
    def subject(self) -> str:
        paths = [column.path for column in self.columns]
        return f"({', '.join(paths)})" if len(paths) > 1 else "".join(paths) or self.object


@dataclass(frozen=True, kw_only=True, eq=False)
class ColumnClause(Clause):
    column: Column = field()


@dataclass(frozen=True, kw_only=True, eq=False)
class KeyClause(Clause):
    key: tuple[Column, ...]

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.key


@dataclass(frozen=True, kw_only=True, eq=False)
class Type(ColumnClause):
    """Every column has one, even with no declared type: it then promises that the column is there."""

    kind = "type"

    @property
    def type(self) -> DeclaredType:
        return self.column.type

    @property
    def promise(self) -> str:
        return f"{self.subject} is {type_words(self.type) if self.type.logical else 'present'}"


@dataclass(frozen=True, kw_only=True, eq=False)
class Columns(Clause):
    """Absent under `extraColumns: allow`, and from a table that declares no columns."""

    kind = "columns"

    @property
    def promise(self) -> str:
        return f"{self.object} has no undeclared columns"


@dataclass(frozen=True, kw_only=True, eq=False)
class Required(ColumnClause):
    kind = "required"

    @property
    def promise(self) -> str:
        return f"{self.subject} is never null"


@dataclass(frozen=True, kw_only=True, eq=False)
class Enum(ColumnClause):
    kind = "enum"
    values: tuple[Value, ...]

    @property
    def promise(self) -> str:
        return f"{self.subject} is one of {listed(self.values)}"


@dataclass(frozen=True, kw_only=True, eq=False)
class Pattern(ColumnClause):
    kind = "pattern"
    pattern: str
    """Valid ECMA-262."""

    @property
    def promise(self) -> str:
        return f"{self.subject} matches {self.pattern}"


@dataclass(frozen=True, kw_only=True, eq=False)
class Format(ColumnClause):
    kind = "format"
    format: str
    pattern: str
    """An ECMA-262 pattern without lookaround that matches exactly the strings of this format."""

    @property
    def promise(self) -> str:
        return f"{self.subject} is a valid {self.format}"


@dataclass(frozen=True, kw_only=True, eq=False)
class MultipleOf(ColumnClause):
    kind = "multiple_of"
    factor: Decimal

    @property
    def promise(self) -> str:
        return f"{self.subject} is a multiple of {spelled(self.factor)}"


@dataclass(frozen=True)
class Bound:
    value: Value
    exclusive: bool = False


@dataclass(frozen=True, kw_only=True, eq=False)
class Range(ColumnClause):
    kind = "range"
    low: Bound | None = None
    high: Bound | None = None

    @property
    def promise(self) -> str:
        sides = [(self.low, "greater than", "at least"), (self.high, "less than", "at most")]
        parts = [f"{strict if b.exclusive else loose} {spelled(b.value)}" for b, strict, loose in sides if b]
        return f"{self.subject} is {' and '.join(parts)}"


@dataclass(frozen=True, kw_only=True, eq=False)
class Length(ColumnClause):
    kind = "length"
    of: Literal["characters", "items", "properties"]
    minimum: int | None = None
    maximum: int | None = None

    @property
    def promise(self) -> str:
        sides = [("at least", self.minimum), ("at most", self.maximum)]
        span = " and ".join(f"{words} {limit}" for words, limit in sides if limit is not None)
        return f"{self.subject} has {f'exactly {self.minimum}' if self.minimum == self.maximum else span} {self.of}"


@dataclass(frozen=True, kw_only=True, eq=False)
class Unique(ColumnClause):
    kind = "unique"

    @property
    def promise(self) -> str:
        return f"{self.subject} is unique"


@dataclass(frozen=True, kw_only=True, eq=False)
class UniqueItems(ColumnClause):
    kind = "unique"

    @property
    def promise(self) -> str:
        return f"{self.subject} holds no item twice"


@dataclass(frozen=True, kw_only=True, eq=False)
class PrimaryKey(KeyClause):
    kind = "primary_key"

    @property
    def promise(self) -> str:
        return f"{self.subject} is the primary key: unique and never null"


@dataclass(frozen=True, kw_only=True, eq=False)
class Parent:
    """What a foreign key points to."""

    table: Table
    key: tuple[Column, ...]
    contract: str | None
    """The id of the contract that has the table. None if no contract has it: `table` then holds only the names
    from the reference, which may still be those of a table in the same database."""
    major: int | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class ForeignKey(KeyClause):
    kind = "foreign_key"
    to: tuple[str, ...]
    """The references as written."""
    parent: Parent

    @property
    def promise(self) -> str:
        return f"{self.subject} is found in {self.parent.table.name} ({', '.join(c.path for c in self.parent.key)})"


@dataclass(frozen=True, kw_only=True, eq=False)
class Metric(KeyClause):
    """`key` is the rule's column, or its `arguments.properties`. It is empty for `rowCount`, and holds every
    top-level column for a `duplicateValues` on a table that names none."""

    kind = "metric"
    metric: MetricName
    threshold: Threshold
    percent: bool = False
    values: tuple[Value, ...] | None = None
    """`validValues` or `missingValues`, without NULL, which is always missing and never invalid."""
    pattern: str | None = None
    """For `invalidValues`. With `values` too, a valid value satisfies both."""

    @property
    def promise(self) -> str:
        measure = {
            "nullValues": f"null values in {self.subject}",
            "missingValues": f"missing values in {self.subject}",
            "invalidValues": f"invalid values in {self.subject}",
            "duplicateValues": f"duplicates of {self.subject}",
            "rowCount": f"rows in {self.object}",
        }[self.metric]
        limit = self.threshold.words("%" if self.percent else "")
        return f"the {'share' if self.percent else 'number'} of {measure} is {limit}"


@dataclass(frozen=True, kw_only=True, eq=False)
class SqlRule(Clause):
    kind = "sql"
    query: str
    """As written, in DuckDB's dialect. `model.queries.parse_rule` gives its tree."""
    threshold: Threshold
    unit: str | None = None

    @property
    def promise(self) -> str:
        return f"the result of its query on {self.subject} is {self.threshold.words()}"


@dataclass(frozen=True, kw_only=True, eq=False)
class Expectation(Clause):
    """A Great Expectations rule."""

    kind = "custom"
    expectation: str
    """In snake case, such as `expect_column_mean_to_be_between`."""
    kwargs: Mapping[str, Any]
    """With keys in snake case. `column` is absent where the author left it to the property that holds the rule."""

    @property
    def promise(self) -> str:
        arguments = ", ".join(f"{key}={value}" for key, value in self.kwargs.items())
        return f"{self.subject} meets {self.expectation}({arguments})"


@dataclass(frozen=True, kw_only=True, eq=False)
class Freshness(ColumnClause):
    kind = "freshness"
    limit: timedelta

    @property
    def promise(self) -> str:
        return f"the newest {self.subject} is at most {duration_words(self.limit)} old"


@dataclass(frozen=True, kw_only=True, eq=False)
class Retention(ColumnClause):
    kind = "retention"
    limit: timedelta

    @property
    def promise(self) -> str:
        return f"the oldest {self.subject} is at most {duration_words(self.limit)} old"


@dataclass(frozen=True, kw_only=True, eq=False)
class Unenforced(Clause):
    """A promise that nothing can evaluate. It is listed as such, and never passes."""

    words: str
    reason: str
    reported_kind: str
    dangling: bool = False
    """Whether it was meant to run but names what is not there. Its check is then an `error`, not `skipped`."""

    @property
    def kind(self) -> str:  # type: ignore[override]
        return self.reported_kind

    @property
    def promise(self) -> str:
        return self.words


def spelled(value: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Decimal):
        return f"{value:f}" if abs(value.adjusted()) < 30 else str(value)
    return value if isinstance(value, str) else value.isoformat()


def listed(values: tuple[Value, ...], most: int = 12) -> str:
    shown = ", ".join(spelled(value) or '""' for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"
