"""Which of DuckDB's casts leave a column's values as they are."""

from collections.abc import Iterator

import duckdb
from sqlglot import exp

from contracts_dagster.engines.duckdb.connection import DuckDB
from contracts_dagster.engines.duckdb.dialect import DIALECT, stored_type
from contracts_dagster.engines.fitting import Casts, SqlType, StoredColumn
from contracts_dagster.engines.measures import Rows
from contracts_dagster.model import EngineError, Op, without_case
from contracts_dagster.model.trees import Expr, any_of, call, cast, column, not_null, number, spelled_type, text
from contracts_dagster.model.types import NUMERIC, ColumnType
from contracts_dagster.model.types.vocabulary import NESTED
from contracts_dagster.model.types.widening import comparable, whole_float_limit

_REFUSED = (duckdb.ConversionException, duckdb.BinderException, duckdb.DataError, duckdb.InvalidInputException)


def sql_type(spelling: str) -> SqlType:
    return SqlType(spelling, stored_type(spelling))


class DuckDBCasts(Casts):
    """Use it outside a transaction, which a failing cast would abort."""

    text = sql_type("VARCHAR")

    def __init__(self, connection: DuckDB) -> None:
        self._connection = connection

    def converted(self, source: StoredColumn, type_: SqlType) -> Expr:
        return _converted(column(source.name), source.type, type_)

    def holds(self, rows: Rows, source: StoredColumn, type_: SqlType) -> bool:
        value, old, new = column(source.name), source.type.stored, type_.stored
        # A list without items has its type by chance.
        lists = source.type.spelling.endswith("[]") and type_.spelling.endswith("[]")
        filled = exp.GT(this=call("list_count", value), expression=number(0)) if lists else not_null(value)
        if not self._connection.has_row(rows.only(filled)) or (old.family in NESTED and new.family == "json"):
            return True
        back = _converted(self.converted(source, type_), type_, source.type)
        changed = any_of([_changes_kind(value, old, new), exp.NullSafeNEQ(this=back, expression=value)])
        try:
            return not self._connection.has_row(rows.only(changed))
        except EngineError as error:
            if isinstance(error.__cause__, _REFUSED):
                return False
            raise

    def wider(self, old: SqlType, new: SqlType) -> Iterator[SqlType]:
        if comparable(old.stored, new.stored) or old.stored.family == new.stored.family == "array":
            both = f"SELECT CAST(NULL AS {old.spelling}) UNION ALL SELECT CAST(NULL AS {new.spelling})"
            yield sql_type(self._connection.execute(f"DESCRIBE {both}")[0][1])
        yield new
        if "float" in (old.stored.family, new.stored.family):
            yield sql_type("DOUBLE")
        if new.stored.family in NUMERIC:
            # The second has room for 64-bit ids beside fractions.
            yield from map(sql_type, ("HUGEINT", "DECIMAL(38,18)"))


def _converted(value: Expr, old: SqlType, new: SqlType) -> Expr:
    families = old.stored.family, new.stored.family
    # Between floats and decimals, only a cast by way of text is exact.
    if {*families} == {"float", "decimal"}:
        value = cast(value, "TEXT")
    elif families == ("timestamp", "timestamp") and {old.spelling, new.spelling} & {"TIMESTAMP_S", "TIMESTAMP_MS"}:
        # Not every pair of units has a cast.
        value = cast(value, "TIMESTAMPNTZ")
    return exp.Cast(this=value, to=spelled_type(new.spelling))


def _changes_kind(value: Expr, old: ColumnType, new: ColumnType, depth: int = 0) -> Expr:
    """True for a value that a cast there and back would hide a change of, at any depth: 1 is not '1'."""

    def in_any(items: Expr, one: ColumnType, other: ColumnType) -> Expr:
        return DIALECT.build(Op.ANY_ITEM, items, f"item {depth}", lambda it: _changes_kind(it, one, other, depth + 1))

    if old.family == new.family == "object":
        fields, tests = {without_case(name): type_ for name, type_ in new.fields.items()}, []
        for name, type_ in old.fields.items():
            part, other = call("struct_extract", value, text(name)), fields.get(without_case(name))
            tests.append(_changes_kind(part, type_, other, depth) if other else not_null(value))
        return any_of(tests)
    if old.key and old.item and new.key and new.item:
        keys, values = call("map_keys", value), call("map_values", value)
        return any_of([in_any(keys, old.key, new.key), in_any(values, old.item, new.item)])
    if old.family == new.family and old.item and new.item:
        return in_any(value, old.item, new.item)
    if (old.family, new.family) == ("decimal", "float"):
        return exp.GT(this=call("abs", value), expression=number(whole_float_limit(new)))
    same_kind = comparable(old, new) and (old.family != "other" or old.name == new.name)
    return exp.false() if same_kind else not_null(value)
