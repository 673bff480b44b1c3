"""The promises about a table's columns, and about each value in one."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from contracts_dagster.model.clauses.clause import Clause, ColumnClause, Value, ValueConstraint, listed, spelled
from contracts_dagster.model.problems import counted
from contracts_dagster.model.types import DeclaredType, type_words

LABEL_LENGTH = 30
"""Dagster cuts a column's constraint after this many characters."""


class Type(ColumnClause):
    """Every column has one, even with no declared type: it then promises that the column is there.

    A row breaks it with a value that does not fit the type. A missing or mistyped column breaks it for all rows.
    """

    kind = "type"
    scope = "row"

    @property
    def type(self) -> DeclaredType:
        return self.column.type

    @property
    def promise(self) -> str:
        return f"{self.subject} is {type_words(self.type) if self.type.logical else 'present'}"


class Columns(Clause):
    """No undeclared columns. Absent under `extraColumns: allow`, and from a table that declares no columns."""

    kind = "columns"
    scope = "schema"

    @property
    def promise(self) -> str:
        return "the table has no undeclared columns"


class Required(ColumnClause):
    kind = "required"
    scope = "row"
    counts_nulls = True

    @property
    def promise(self) -> str:
        return f"{self.subject} is never null"


class Enum(ValueConstraint):
    kind = "enum"
    quotes_values = True
    values: tuple[Value, ...]

    @property
    def promise(self) -> str:
        return f"{self.subject} is one of {listed(self.values)}"

    @property
    def labels(self) -> tuple[str, ...]:
        every = f"one of {listed(self.values)}"
        return (every if len(every) <= LABEL_LENGTH else f"one of {counted(len(self.values), 'value')}",)


class Pattern(ValueConstraint):
    kind = "pattern"
    pattern: str
    """Valid ECMA-262."""

    @property
    def promise(self) -> str:
        return f"{self.subject} matches {self.pattern}"

    @property
    def labels(self) -> tuple[str, ...]:
        whole = f"matches {self.pattern}"
        return (whole if len(whole) <= LABEL_LENGTH else "matches a pattern",)


class StringFormat(ValueConstraint):
    kind = "format"
    format: str
    pattern: str
    """An ECMA-262 pattern without lookaround that matches exactly the strings of this format."""

    @property
    def promise(self) -> str:
        return f"{self.subject} is a valid {self.format}"


class MultipleOf(ValueConstraint):
    kind = "multiple_of"
    factor: Decimal

    @property
    def promise(self) -> str:
        return f"{self.subject} is a multiple of {spelled(self.factor)}"


@dataclass(frozen=True)
class Bound:
    value: Value
    exclusive: bool = False


class Range(ValueConstraint):
    kind = "range"
    low: Bound | None = None
    high: Bound | None = None

    @property
    def promise(self) -> str:
        sides = [(self.low, "greater than", "at least"), (self.high, "less than", "at most")]
        parts = [f"{strict if b.exclusive else loose} {spelled(b.value)}" for b, strict, loose in sides if b]
        return f"{self.subject} is {' and '.join(parts)}"

    @property
    def labels(self) -> tuple[str, ...]:
        sides = [(self.low, ">", "≥"), (self.high, "<", "≤")]
        return tuple(f"{strict if b.exclusive else loose} {spelled(b.value)}" for b, strict, loose in sides if b)


class Length(ValueConstraint):
    kind = "length"
    of: Literal["characters", "items", "properties"]
    minimum: int | None = None
    maximum: int | None = None

    @property
    def promise(self) -> str:
        sides = [("at least", self.minimum), ("at most", self.maximum)]
        span = " and ".join(f"{words} {limit}" for words, limit in sides if limit is not None)
        return f"{self.subject} has {f'exactly {self.minimum}' if self.minimum == self.maximum else span} {self.of}"

    @property
    def labels(self) -> tuple[str, ...]:
        if self.minimum == self.maximum:
            return (f"{self.minimum} {self.of}",)
        sides = [("≥", self.minimum), ("≤", self.maximum)]
        return tuple(f"{sign} {limit} {self.of}" for sign, limit in sides if limit is not None)


class UniqueItems(ValueConstraint):
    kind = "unique"

    @property
    def promise(self) -> str:
        return f"{self.subject} holds no item twice"
