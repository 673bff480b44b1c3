"""What every clause has, the classes that its kinds share, and how a promise spells a value."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from datetime import date, time
from decimal import Decimal
from typing import ClassVar, Literal, dataclass_transform

from contracts_dagster.model.document import Pointer
from contracts_dagster.model.problems import Place
from contracts_dagster.model.schema import Column

Severity = Literal["error", "warning", "info"]
Scope = Literal["schema", "row", "key", "table"]
Value = str | bool | Decimal | date | time
"""A value written in a contract, typed by its column. Numbers are exact, and a timestamp carries its zone."""


@dataclass(frozen=True, kw_only=True, eq=False)
@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False, field_specifiers=(field,))
class Clause(ABC):
    """One promise of a contract. Every subclass is a frozen dataclass too, and must give `scope` and `promise`."""

    kind: ClassVar[str]
    """The `kind` in reports."""
    enforced: ClassVar[bool] = True
    reads_other_tables: ClassVar[bool] = False
    """Whether a change to another table can break or repair it."""
    has_measure: ClassVar[bool] = False
    """Whether its check's value is a measure that is held to a limit, and not a count of violations."""
    free_form: ClassVar[bool] = False
    """Whether the author says what to compute, so that it may read any column and give one of its values."""
    needs_load: ClassVar[bool] = False
    """Whether it is about a load and not a table, so that only a `contract_asset` can judge it."""
    quotes_values: ClassVar[bool] = False
    """Whether its promise may list values of its column."""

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

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True, eq=False)(cls)

    @property
    @abstractmethod
    def scope(self) -> Scope:
        """What breaks it: the set of columns, a row whatever the table's other rows are, rows that share a key, or
        the table as a whole. Only for `row` and `key` does leaving out the rows at fault make it hold."""

    @property
    @abstractmethod
    def promise(self) -> str:
        """The promise as one plain sentence without a full stop, such as "amount is greater than 0"."""

    @property
    def labels(self) -> tuple[str, ...]:
        """The promise in a few words for each of its parts, to stand beside its column's name."""
        return (self.promise.removeprefix(f"{self.subject} ").removeprefix("is "),)

    @property
    def explained(self) -> str:
        """The promise, after the author's own words for it if there are any."""
        own = " ".join(self.description.split()).rstrip(". ")
        return f"{own} ({self.promise})" if own else self.promise

    @property
    def columns(self) -> tuple[Column, ...]:
        """The columns that it is known to be about. Empty for a clause on the table as a whole."""
        return (self.column,) if self.column else ()

    @property
    def subject(self) -> str:
        """Its columns in words, or "the table". That has no name here, since it may be stored under another."""
        paths = [column.path for column in self.columns]
        return f"({', '.join(paths)})" if len(paths) > 1 else "".join(paths) or "the table"

    @property
    def follows_clock(self) -> bool:
        """Whether it can break while the data stands still. It then runs on a schedule, on the whole table."""
        return self.schedule is not None

    @property
    def measures_volume(self) -> bool:
        """Whether it is about a load's size or profile, which rows from outside its partition would falsify."""
        return False

    @property
    def can_fail(self) -> bool:
        """Whether its check can be anything but `skipped`. Only such a clause is an asset check in Dagster."""
        return True

    @property
    def counts_nulls(self) -> bool:
        """Whether it asks only if values are null, which can be told of a column of any type."""
        return False

    @property
    def ignores_nulls(self) -> bool:
        """Whether it is sure to hold for a column that has only nulls."""
        return False


class ColumnClause(Clause):
    column: Column = field()


class ValueConstraint(ColumnClause):
    """A limit on each value of a column that is not null."""

    scope = "row"
    ignores_nulls = True


class KeyClause(Clause):
    key: tuple[Column, ...]

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.key


def spelled(value: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Decimal):
        return f"{value:f}" if abs(value.adjusted()) < 30 else str(value)
    return value if isinstance(value, str) else value.isoformat()


def listed(values: tuple[Value, ...], most: int = 12) -> str:
    shown = ", ".join(spelled(value) or '""' for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"
