"""Finds the published row that a loaded row stands for, and compares their values, whatever types each side has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from contracts_dagster.checks.mapping import typed_query
from contracts_dagster.checks.types import is_absent, without_nan
from contracts_dagster.engines.interface import Connection
from contracts_dagster.engines.measures import Rows
from contracts_dagster.model import Column, Dialect, Op, Table, match_names
from contracts_dagster.model.trees import Expr, all_of, any_of, case, cast, column, equal, not_true, subquery, when
from contracts_dagster.model.types import NUMERIC, ColumnType
from contracts_dagster.sources.source import Source

_TIMES = {"date", "timestamp"}


@dataclass(frozen=True)
class Side:
    """The published table or the load, under its name in a join."""

    relation: exp.Subquery
    dialect: Dialect
    stored: Mapping[str, ColumnType]
    names: Mapping[str, str]
    """The stored name of each declared column that it has."""

    @classmethod
    def of(cls, connection: Connection, table: Table, source: Source, alias: str) -> "Side":
        """Raises MissingTable."""
        rows = typed_query(connection, source) if source.conversions else Rows(source.relation).select()
        relation, stored = subquery(rows, alias), connection.describe(rows)
        names = match_names([declared.physical_name for declared in table.columns], stored)
        return cls(relation, connection.dialect_for(Rows(relation), stored), stored, names)

    def has(self, columns: Sequence[Column]) -> bool:
        return all(each.physical_name in self.names for each in columns)

    def column(self, name: str) -> Expr:
        return column(name, self.relation.alias)

    def value(self, declared: Column) -> Expr:
        return self.column(self.names[declared.physical_name])

    def type(self, declared: Column) -> ColumnType:
        return self.stored[self.names[declared.physical_name]]


def by_key(left: Side, right: Side, key: Sequence[Column], parts: Sequence[Expr], *, outer: bool = False) -> exp.Select:
    """Selects from the pairs of rows that have one key. With `outer`, from the `left` rows without a partner too."""
    query = Rows(left.relation).select(*parts)
    same = all_of(_same(left, right, part) for part in key)
    query.set("joins", [exp.Join(this=right.relation, on=same, side="LEFT" if outer else None)])
    return query


def differs(left: Side, right: Side, declared: Column) -> Expr:
    """NULL is a value like any other, and NaN is NULL."""
    dialect = left.dialect
    a, b = (
        is_absent(dialect, without_nan(dialect, side.value(declared), side.type(declared)), side.type(declared))
        for side in (left, right)
    )
    changed = not_true(_same(left, right, declared))
    return case((all_of([a, b]), False), (any_of([a, b]), True), otherwise=changed)


def _same(left: Side, right: Side, declared: Column) -> Expr:
    """Of two values that are not NULL. It holds a plain equality where it can, which an engine can join by."""
    sides = [(side.value(declared), side.type(declared)) for side in (left, right)]
    families = {type_.family for _, type_ in sides}
    if families <= set(NUMERIC):
        return _same_number(*sorted(sides, key=lambda side: (side[1].family == "float", side[1].bits or 64)))
    if families <= _TIMES and any(type_.zoned for _, type_ in sides):
        dialect, zone = left.dialect, declared.type.default_timezone
        return equal(*(value if type_.zoned else dialect.build(Op.TO_INSTANT, value, zone) for value, type_ in sides))
    (a, a_type), (b, b_type) = sides
    if families == {"string"}:
        return equal(left.dialect.build(Op.STRING, a, a_type), right.dialect.build(Op.STRING, b, b_type))
    items = {type_.item.family if type_.item else None: value for value, type_ in sides}
    if families == {"array"} and items.keys() == {"integer", "float"}:
        near = equal(*(cast(value, "ARRAY<DOUBLE>") for value in (a, b)))
        return when(near, equal(cast(items["float"], "ARRAY<BIGINT>"), cast(items["integer"], "ARRAY<BIGINT>")), False)
    plain = a_type.name == b_type.name or families.isdisjoint(("label", "other"))
    if families <= _TIMES or (len(families) == 1 and plain and families != {"json"}):
        return equal(a, b)
    return equal(cast(a, "TEXT"), cast(b, "TEXT"))


def _same_number(narrow: tuple[Expr, ColumnType], wide: tuple[Expr, ColumnType]) -> Expr:
    """A float is `wide`. SQL would turn the other number into a float too, and so take 2**53 + 1 for 2**53."""
    (a, a_type), (b, b_type) = narrow, wide
    if b_type.family != "float" or a_type.word == b_type.word:
        return equal(a, b)
    as_written = equal(cast(cast(a, "TEXT"), "DOUBLE"), cast(cast(b, "TEXT"), "DOUBLE"))
    if a_type.family == "float":
        # An engine may widen the 32 bits of 0.1 by their value or by their spelling.
        return any_of([equal(a, b), as_written])
    if a_type.family == "integer" and (a_type.bits or 64) + a_type.unsigned <= 64:
        near, back = equal(cast(a, "DOUBLE"), cast(b, "DOUBLE")), cast(b, "BIGINT")
    else:
        digits = f"({a_type.precision or 38}, {a_type.scale or 0})" if a_type.span else ""
        near, back = as_written, cast(cast(b, "TEXT"), f"DECIMAL{digits}")
    # Only a float that is near can be cast back without an overflow.
    return all_of([near, when(near, equal(back, a), False)])
