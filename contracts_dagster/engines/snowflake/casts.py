"""Snowflake's types in a load, and the SQL of its receipts and marks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlglot import exp

from contracts_dagster.engines.fitting import SqlType, StoredColumn
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.snowflake.dialect import TYPE_MAP
from contracts_dagster.engines.snowflake.variants import variant
from contracts_dagster.engines.warehouse.casts import MOST_DIGITS, WarehouseCasts
from contracts_dagster.engines.warehouse.writer import WarehouseSql
from contracts_dagster.model import Column, EngineError, Unavailable
from contracts_dagster.model.names import upper_if_bare
from contracts_dagster.model.trees import Expr, call, cast, cast_to, column, not_null, text
from contracts_dagster.model.types import ColumnType

USUAL_SCALE = 9
"""The least scale of a new column of fractions whose contract gives it none. No scale can be changed later."""


def sql_type(spelling: str) -> SqlType:
    return SqlType(spelling, TYPE_MAP.read(spelling))


class SnowflakeCasts(WarehouseCasts):
    text = sql_type("VARCHAR")

    def cast_spelling(self, type_: ColumnType) -> str:
        return type_.name.partition(" COLLATE ")[0]

    def as_json(self, value: Expr, old: ColumnType, new: ColumnType) -> Expr:
        loose = cast_to(value, "ARRAY") if _is_vector(old) or _is_vector(new) else variant(value)
        return self._cast(loose, new)

    def holds(self, rows: Rows, source: StoredColumn, type_: SqlType) -> bool:
        old, new, value = source.type.stored, type_.stored, column(source.name)
        if not old.family == new.family == "json" or new.name == "VARIANT":
            return super().holds(rows, source, type_)
        # A cast to an ARRAY wraps what is none, and one to a structured type or a VECTOR rounds.
        loose = replace(new, name="VARIANT")
        back = self.as_json(self.as_json(value, old, new), new, loose)
        try:
            return not self._connection.has_row(
                rows.only(exp.NullSafeNEQ(this=back, expression=self.as_json(value, old, loose)))
            )
        except Unavailable:
            raise
        except EngineError:
            return not self._connection.has_row(rows.only(not_null(value)))

    def wider(self, old: SqlType, new: SqlType) -> Iterator[SqlType]:
        """Snowflake can only lift a length or a precision. Loads give the greatest, so any other is an owner's."""
        return iter(())

    def for_new_column(self, brought: SqlType, declared: Column | None) -> Iterator[SqlType]:
        stored, logical = brought.stored, declared and declared.type.logical
        if logical in ("array", "object") and stored.family != "json":
            yield sql_type("VARIANT")
        if stored.word in ("string", "binary"):
            # A SELECT gives a constant the length that it happens to have.
            yield sql_type("VARCHAR" if stored.word == "string" else "BINARY")
        elif stored.family in ("time", "timestamp"):
            yield sql_type(f"{brought.spelling.partition('(')[0]}(9)")
        elif stored.family == "decimal":
            free = not (declared and declared.type.precision)
            if free and logical == "number" and not stored.scale:
                yield sql_type("FLOAT")
            if free and (logical == "number" or stored.scale):
                yield sql_type(f"NUMBER({MOST_DIGITS},{max(stored.scale or 0, USUAL_SCALE)})")
            yield sql_type(f"NUMBER({MOST_DIGITS},{stored.scale or 0})")


class SnowflakeSql(WarehouseSql):
    row_id = staticmethod(lambda: exp.Window(this=exp.RowNumber(), order=exp.Order(expressions=[exp.Null()])))

    def stored_name(self, name: str) -> str:
        return upper_if_bare(name)

    def row_hash(self, names: Sequence[str]) -> Expr:
        # Not of their text, in which a float lacks its last digits.
        return call("MD5", cast(call("HASH", text(""), *map(column, names)), "TEXT"))

    def hash_of_all(self, row_hash: Expr) -> Expr:
        return cast(call("HASH_AGG", row_hash), "TEXT")

    def split(self, joined: Expr, separator: Expr) -> Expr:
        return call("SPLIT", joined, separator)

    def blank_list(self, value: Expr, item_type: str) -> Expr:
        """The items of an ARRAY have no type."""
        return value

    def has_item(self, array: Expr, item: str) -> Expr:
        return call("ARRAY_CONTAINS", call("TO_VARIANT", text(item)), array)


def _is_vector(type_: ColumnType) -> bool:
    return type_.name.startswith("VECTOR")
