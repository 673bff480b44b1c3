"""Where the declared columns of a table are in its data, and the SQL that reaches their values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from sqlglot import exp

from contracts_dagster.checks.types import blank_type, is_absent, misfit, seen_as, typed_value, without_nan
from contracts_dagster.engines.interface import Connection
from contracts_dagster.engines.measures import Rows
from contracts_dagster.model import Column, Dialect, EngineError, Op, Table
from contracts_dagster.model.trees import (
    Expr,
    all_of,
    any_of,
    cast,
    column,
    named,
    negated,
    not_true,
    subquery,
)
from contracts_dagster.model.types import ColumnType
from contracts_dagster.sources.source import ADDED, Source


@dataclass(frozen=True)
class Slot:
    """Where the values of a declared column are."""

    column: Column
    state: Literal["typed", "blank", "mistyped", "missing"]
    """`blank` is stored as the wrong type but holds only NULLs, or lies inside such a column."""
    stored: ColumnType
    container: "Slot | None" = None
    name: str = ""
    """The name of the stored column or field."""
    unclaimed: Sequence[str] = ()
    """For a missing column, the stored names that match no declared one."""

    @property
    def repeated(self) -> bool:
        """Whether it lies inside an array or a map, so that a row may have many values."""
        return any(step.into != "field" for step in self.column.steps)

    @property
    def seen_as(self) -> ColumnType:
        return blank_type(self.column.type) if self.state == "blank" else seen_as(self.stored, self.column.type)

    @property
    def top(self) -> "Slot":
        return self.container.top if self.container else self


@dataclass(frozen=True, kw_only=True)
class MappedTable:
    connection: Connection
    dialect: Dialect
    table: Table
    rows: Rows
    stored: Mapping[str, ColumnType]
    """The data's own columns, after conversion."""
    slots: Mapping[str, Slot] = field(default_factory=dict)
    """By `Column.path`."""
    shown_as: exp.Table
    """The table that a check's query names, since the relation of `rows` may be gone when a user runs it."""
    temporary: frozenset[str] = frozenset()
    """The columns of `rows` that `shown_as` does not have, or not with the same type."""
    unconverted: Mapping[str, str] = field(default_factory=dict)
    """By `Column.path`, the added column that is true where a value could not be converted."""
    written: Mapping[str, str] = field(default_factory=dict)
    """By stored name, the added column that holds what could not be converted."""
    source: Source
    """With the conversions that were found for its JSON columns too."""

    @property
    def undeclared(self) -> list[str]:
        taken = {self.slot(declared).name for declared in self.table.columns}
        return [name for name in self.stored if name not in taken and name not in ADDED]

    def slot(self, declared: Column) -> Slot:
        return self.slots[declared.path]

    def value(self, declared: Column) -> Expr:
        """A row's value: NULL for NaN, and for what does not fit."""
        slot = self.slot(declared)
        if slot.repeated:
            raise EngineError(f"a row may have many values of {declared.path}")
        if slot.state == "blank":
            return cast(exp.Null(), slot.seen_as.name)
        return self.value_of(slot, self._raw(slot))

    def where(self, declared: Column, test: Callable[[Expr], Expr]) -> Expr:
        """True for a row in which some value of the column passes the test, which must not pass NULL."""
        slot = self.slot(declared)
        return exp.false() if slot.state == "blank" else self._reach(slot, lambda raw: test(self.value_of(slot, raw)))

    def where_key(self, key: Sequence[Column], test: Callable[[Sequence[Expr]], Expr]) -> Expr:
        """As `where`, for a key of one or more columns."""
        if len(key) == 1:
            return self.where(key[0], lambda value: test([value]))
        return test([self.value(part) for part in key])

    def null(self, declared: Column) -> Expr:
        """True for a row in which the value is NULL while its container is not. A misfit is not NULL."""
        slot = self.slot(declared)
        test = self._reach(slot, partial(self._absent, slot), held=True)
        flag = self.unconverted.get(declared.path)
        return all_of([test, not_true(column(flag))]) if flag else test

    def misfit(self, declared: Column) -> Expr | None:
        """True for a row with a value that is not of the declared type. None if there can be no such row."""
        slot, tests = self.slot(declared), list[Expr]()
        if flag := self.unconverted.get(declared.path):
            tests.append(column(flag))
        if slot.state == "typed" and self._misfit(slot, exp.Null()) is not None:
            tests.append(self._reach(slot, lambda raw: self._misfit(slot, raw) or exp.false()))
        return any_of(tests) if tests else None

    def each(self, key: Sequence[Column], *beside: Expr) -> tuple[Rows, tuple[Expr, ...]]:
        """Rows in which each of these columns has one value, and those values: an array gives a row for each item.

        The rows keep the columns `beside`.
        """
        slots = [self.slot(declared) for declared in key]
        if not any(slot.repeated for slot in slots):
            return self.rows, tuple(self.value(declared) for declared in key)
        if len(slots) > 1:
            raise EngineError("a key of several columns cannot reach into an array or a map")
        if slots[0].state == "blank":
            return self.rows, (cast(exp.Null(), "TEXT"),)
        rows, raw = self._unnested(slots[0], beside)
        return rows, (self.value_of(slots[0], raw),)

    def holds_values(self, slot: Slot) -> bool:
        return self.connection.has_row(self.rows.only(self._reach(slot, lambda raw: negated(self._absent(slot, raw)))))

    def value_of(self, slot: Slot, raw: Expr) -> Expr:
        return typed_value(self.dialect, raw, slot.stored, slot.column.type)

    def _misfit(self, slot: Slot, raw: Expr) -> Expr | None:
        return misfit(self.dialect, raw, slot.stored, slot.column.type)

    def _absent(self, slot: Slot, raw: Expr) -> Expr:
        return is_absent(self.dialect, without_nan(self.dialect, raw, slot.stored), slot.stored)

    def _raw(self, slot: Slot) -> Expr:
        return self.inside(self._raw(slot.container), slot) if slot.container else column(slot.name)

    def inside(self, container: Expr, slot: Slot) -> Expr:
        """The value of a field, or else the array of the items, keys or values."""
        assert slot.container
        into = slot.column.steps[-1].into
        if into == "field":
            return self.dialect.build(Op.FIELD, container, slot.name, slot.container.stored)
        return self.dialect.build(Op.ENTRIES, container, into, slot.container.stored)

    def _reach(self, slot: Slot, test: Callable[[Expr], Expr], *, held: bool = False) -> Expr:
        if slot.container is None:
            return test(column(slot.name))
        if slot.container.state == "blank":
            return exp.false()

        def within(container: Expr) -> Expr:
            inside = self.inside(container, slot)
            if slot.column.steps[-1].into != "field":
                return self.dialect.build(Op.ANY_ITEM, inside, f"item_{len(slot.column.steps) - 1}_", test)
            assert slot.container
            there = exp.Not(this=self._absent(slot.container, container))
            return all_of([there, test(inside)]) if held else test(inside)

        return self._reach(slot.container, within)

    def _unnested(self, slot: Slot, beside: Sequence[Expr]) -> tuple[Rows, Expr]:
        if slot.container is None:
            return self.rows, column(slot.name)
        rows, container = self._unnested(slot.container, beside)
        inside = self.inside(container, slot)
        if slot.column.steps[-1].into == "field":
            return rows, inside
        items = rows.select(named(self.dialect.build(Op.UNNEST, inside), "item"), *beside)
        return Rows(subquery(items, "items")), column("item")
