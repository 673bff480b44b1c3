"""Which of ClickHouse's casts leave a column's values as they are, and the other SQL of a load."""

from collections.abc import Callable, Iterator, Sequence

from sqlglot import exp

from contracts_dagster.engines.clickhouse.connection import ClickHouse
from contracts_dagster.engines.clickhouse.dialect import as_type
from contracts_dagster.engines.clickhouse.faults import ServerError
from contracts_dagster.engines.clickhouse.rewriting import type_spelling
from contracts_dagster.engines.clickhouse.types import bare, nullable, stored_type
from contracts_dagster.engines.fitting import Casts, SqlType, StoredColumn
from contracts_dagster.engines.load_sql import LoadSql
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.staging import WRITTEN
from contracts_dagster.model import Op
from contracts_dagster.model.trees import (
    Expr,
    any_of,
    binary,
    call,
    column,
    lambda_of,
    named,
    not_null,
    number,
    subquery,
    text,
)
from contracts_dagster.model.types import NUMERIC, ColumnType
from contracts_dagster.model.types.widening import comparable, whole_float_limit

_CANNOT_CAST = {6, 26, 27, 36, 38, 41, 43, 44, 48, 53, 69, 70, 72, 131, 190, 321, 349, 376, 386, 407, 675, 676, 691}


def sql_type(spelling: str) -> SqlType:
    """Whether it is Nullable is no part of it."""
    return SqlType(bare(spelling), stored_type(spelling))


class ClickHouseCasts(Casts):
    text = sql_type("String")

    def __init__(self, connection: ClickHouse) -> None:
        self._connection = connection

    def converted(self, source: StoredColumn, type_: SqlType) -> Expr:
        return _converted(column(source.name), source.type, type_)

    def holds(self, rows: Rows, source: StoredColumn, type_: SqlType) -> bool:
        value, old, new = column(source.name), source.type.stored, type_.stored
        # A list without items has its type by chance.
        lists = old.family == new.family == "array"
        changed = self._connection.dialect.build(Op.ANY_ITEM, value, "item", not_null) if lists else not_null(value)
        there = _converted(value, source.type, type_)
        # On a server outside UTC, no timestamp is without a zone.
        if comparable(old, new) or (old.family == new.family == "timestamp" and not self._connection.in_utc):
            tests = [_differs(_converted(there, type_, source.type), value)]
            if "integer" in ((old.item or old).family, (new.item or new).family) and not _has_floats(old, new):
                # An integer that wraps around comes back as it was.
                tests.append(_differs(there, value))
            if old.family in ("integer", "decimal") and new.family == "float":
                tests.append(binary(exp.GT, call("abs", call("toInt256", value)), number(whole_float_limit(new))))
            changed = any_of(tests)
        elif lists:
            changed = any_of([changed, _differs(call("length", there), call("length", value))])
        try:
            return not self._connection.has_row(rows.only(changed))
        except ServerError as error:
            if error.code in _CANNOT_CAST:
                return False
            raise

    def wider(self, old: SqlType, new: SqlType) -> Iterator[SqlType]:
        yield new
        if new.stored.family in NUMERIC:
            scale = max(old.stored.scale or 0, new.stored.scale or 0)
            yield from (sql_type(f"Decimal({p}, {s})") for p, s in ((38, min(scale, 38)), (38, 9), (76, 38)))
        elif new.stored.family in ("string", "label"):
            yield self.text


def _converted(value: Expr, old: SqlType, new: SqlType) -> Expr:
    families = {old.stored.family, new.stored.family}
    if families == {"array"} and not comparable(old.stored, new.stored):
        value = call("arrayMap", lambda_of("item", exp.Null()), value)
    elif families == {"float", "decimal"} or new.stored.family == "string":
        # A float is the number that it reads as.
        value = call("toString", value)
    elif len(families) > 1 and not comparable(old.stored, new.stored):
        value = exp.Null()
    return as_type(value, nullable(new.spelling))


def _has_floats(*types: ColumnType) -> bool:
    return any((type_.item or type_).family == "float" for type_ in types)


def _differs(left: Expr, right: Expr) -> Expr:
    """As text, in which NULL and NaN are values like any other, at any depth."""
    return binary(exp.NEQ, *(call("toString", call("tuple", side)) for side in (left, right)))


class ClickHouseLoadSql(LoadSql):
    row_id = staticmethod(lambda: exp.Window(this=exp.RowNumber()))

    def row_hash(self, names: Sequence[str]) -> Expr:
        return _md5(call("toString", call("tuple", *map(column, names), "")))

    def hash_of_all(self, row_hash: Expr) -> Expr:
        return _md5(call("arrayStringConcat", call("arraySort", call("groupArray", row_hash))))

    def split(self, joined: Expr, separator: Expr) -> Expr:
        return call("splitByString", separator, call("ifNull", joined, ""))

    def has_item(self, array: Expr, item: str) -> Expr:
        return call("has", array, item)

    def among(self, value: Expr, words: Sequence[str]) -> Expr:
        return exp.In(this=value, expressions=list(map(text, words)))

    def constants(self, names: Sequence[str], rows: Sequence[Sequence[str | None]]) -> exp.Select:
        # Not every release casts a time that has an offset.
        plain = (
            [it and it.removesuffix("+00:00" * (name == "published_at")) for name, it in zip(names, row, strict=True)]
            for row in rows
        )
        listed = call("array", *(call("array", *row) for row in plain))
        each_row = exp.Select(expressions=[named(call("arrayJoin", listed), "constants")])
        parts = (named(call("arrayElement", column("constants"), n), name) for n, name in enumerate(names, 1))
        return Rows(subquery(each_row, "listed")).select(*parts)

    def blank_list(self, value: Expr, item_type: str) -> Expr:
        item = type_spelling(exp.DataType.build(item_type))
        return as_type(call("arrayMap", lambda_of("item", exp.Null()), value), f"Array({item})")


def _md5(value: Expr) -> Expr:
    return call("lower", call("hex", call("MD5", value)))


def look_up(outcomes: exp.Table, name: str) -> Callable[[str], Expr]:
    """By position in two arrays, since a subquery among the columns cannot read the row around it."""

    def listed(value: Expr, around: str) -> Expr:
        pairs = call("groupArray", call("tuple", call("assumeNotNull", column(WRITTEN)), value))
        ordered = call("arraySort", lambda_of("pair", call("tupleElement", column("pair"), 1)), pairs)
        part = call("tupleElement", ordered, 1) if around == "keys" else ordered
        return call("assumeNotNull", exp.Subquery(this=Rows(outcomes, not_null(column(WRITTEN))).select(part)))

    keys = listed(number(0), "keys")
    place = call("transform", call("ifNull", column(name), ""), keys, call("arrayEnumerate", keys), call("toUInt32", 0))

    def outcome(wanted: str) -> Expr:
        pair = call("arrayElement", listed(column(wanted), "pairs"), call("if", not_null(column(name)), place, 0))
        return call("tupleElement", pair, 2)

    return outcome
