"""Which casts leave a column's values as they are. No value can make the server raise on these tests."""

from abc import abstractmethod
from collections.abc import Iterable

from sqlglot import exp

from contracts_dagster.engines.fitting import Casts, SqlType, StoredColumn
from contracts_dagster.engines.interface import Connection
from contracts_dagster.engines.measures import Rows
from contracts_dagster.model import Column, Op, match_names
from contracts_dagster.model.trees import (
    Expr,
    all_of,
    any_of,
    call,
    case,
    cast,
    cast_to,
    column,
    equal,
    not_null,
    number,
    when,
)
from contracts_dagster.model.types import NESTED, NUMERIC, ColumnType
from contracts_dagster.model.types.type_map import split_spelling
from contracts_dagster.model.types.widening import comparable, holds_numbers, whole_digits, whole_float_limit

MOST_DIGITS = 38


class WarehouseCasts(Casts):
    retypes_in_commit = False

    def __init__(self, connection: Connection) -> None:
        self._connection, self._build = connection, connection.dialect.build

    @abstractmethod
    def cast_spelling(self, type_: ColumnType) -> str: ...

    @abstractmethod
    def as_json(self, value: Expr, old: ColumnType, new: ColumnType) -> Expr:
        """A nested value, for a column of the family `json`."""

    @abstractmethod
    def for_new_column(self, brought: SqlType, declared: Column | None) -> Iterable[SqlType]:
        """Types that leave later loads more room than the load's own, best first."""

    def converted(self, source: StoredColumn, type_: SqlType) -> Expr:
        return self._converted(column(source.name), source.type.stored, type_.stored)

    def holds(self, rows: Rows, source: StoredColumn, type_: SqlType) -> bool:
        value, old, new = column(source.name), source.type.stored, type_.stored
        changed = self._changed(value, old, new)
        if old.word == new.word and old.word in ("string", "binary"):
            longest, room = (split_spelling(each.spelling)[1] for each in (source.type, type_))
            if room and (longest is None or longest > room):
                changed = exp.GT(this=call("LENGTH", value), expression=number(room))
        return changed == exp.false() or not self._connection.has_row(rows.only(changed))

    def _cast(self, value: Expr, type_: ColumnType) -> Expr:
        return cast_to(value, self.cast_spelling(type_))

    def _converted(self, value: Expr, old: ColumnType, new: ColumnType, depth: int = 0) -> Expr:
        if new.family == "json" and old.family in (*NESTED, "json"):
            return self.as_json(value, old, new)
        if old.family == new.family == "array" and old.item and new.item:
            name = f"item_{depth}_"
            items = self._converted(column(name), old.item, new.item, depth + 1)
            return self._build(Op.WITH_ITEMS, value, name, items, new)
        if old.family == new.family == "object":
            fields = {name: self._cast(exp.Null(), type_) for name, type_ in new.fields.items()}
            for own, name in match_names(list(old.fields), new.fields).items():
                part = self._build(Op.FIELD, value, own, old)
                fields[name] = self._converted(part, old.fields[own], new.fields[name], depth)
            return self._build(Op.WITH_FIELDS, value, fields, new)
        if not _alike(old, new):
            # It holds only if every value is NULL, and the server may have no such cast.
            return self._cast(exp.Null(), new)
        if (old.family, new.family) == ("float", "decimal"):
            return shortest_decimal(value, self._cast(value, new), new.scale or 0)
        return value if old.word in ("string", "binary") else self._cast(value, new)

    def _changed(self, value: Expr, old: ColumnType, new: ColumnType, depth: int = 0) -> Expr:
        if new.family == "json" and old.family in (*NESTED, "json"):
            return exp.false()
        if old.family == new.family == "array" and (one := old.item) and (other := new.item):
            if self._changed(value, one, other) == exp.false():
                return exp.false()
            return self._build(
                Op.ANY_ITEM, value, f"item_{depth}_", lambda it: self._changed(it, one, other, depth + 1)
            )
        if old.family == new.family == "object":
            names, tests = match_names(list(old.fields), new.fields), []
            for own, type_ in old.fields.items():
                part = self._build(Op.FIELD, value, own, old)
                tests.append(
                    self._changed(part, type_, new.fields[names[own]], depth) if own in names else not_null(part)
                )
            return any_of(test for test in tests if test != exp.false())
        if not _alike(old, new):
            return not_null(value)
        if old.family in NUMERIC:
            return self._number_changed(value, old, new)
        if old.family in ("time", "timestamp") and old.name != new.name:
            return exp.NEQ(this=self._cast(value, new), expression=value)
        return exp.false()

    def _number_changed(self, value: Expr, old: ColumnType, new: ColumnType) -> Expr:
        if old.family == new.family == "float" or (new.family != "float" != old.family and holds_numbers([new], [old])):
            return exp.false()
        if new.family == "float":
            low = -(high := whole_float_limit(new) + 1)
        elif new.family == "integer":
            low, high = -(2**63) - 1, 2**63
        else:
            low = -(high := 10 ** min(whole_digits(new), MOST_DIGITS))
        same: Expr = equal(call("ROUND", value, new.scale or 0), value)
        if "float" in (old.family, new.family):
            there = self._converted(value, old, new)
            same = equal(self._converted(there, new, old), value)
        if old.family == "float":
            ends = [self._build(Op.FLOAT, repr(float(end)), 64) for end in (low, high)]
        elif high < 10**MOST_DIGITS:
            ends = [self._build(Op.DECIMAL, str(end)) for end in (low, high)]
        else:
            return exp.Not(this=same)
        # NaN is not within them, wherever the server sorts it.
        within = all_of([exp.GT(this=value, expression=ends[0]), exp.LT(this=value, expression=ends[1])])
        return when(within, exp.Not(this=same), not_null(value))


def shortest_decimal(value: Expr, nearest: Expr, scale: int) -> Expr:
    """A float as the decimal that it reads as: 0.1, where a cast gives 0.10000000000000000555.

    A cast by way of text would do that elsewhere, but neither vendor promises every digit of a float's text.
    """
    shorter = (call("ROUND", nearest, digits) for digits in range(scale))
    return (
        case(*((equal(cast(each, "DOUBLE"), value), each) for each in shorter), otherwise=nearest) if scale else nearest
    )


def _alike(old: ColumnType, new: ColumnType) -> bool:
    return comparable(old, new) and (old.family != "other" or (old.subtype or old.name) == (new.subtype or new.name))
