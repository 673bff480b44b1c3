"""The types in which a lake table can hold what DuckDB has. Both formats have fewer."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

import duckdb
from sqlglot import exp

from contracts_dagster.engines.duckdb.casts import DuckDBCasts, sql_type
from contracts_dagster.engines.duckdb.definition import layout_of
from contracts_dagster.engines.duckdb.lakes.connection import LakeConnection
from contracts_dagster.engines.fitting import Layout, SqlType, StoredColumn, declared_columns
from contracts_dagster.engines.measures import Rows
from contracts_dagster.model import EngineError, Table
from contracts_dagster.model.trees import Expr, cast, column, identifier, named, spelled_type, subquery

if TYPE_CHECKING:
    from duckdb.sqltypes import DuckDBPyType

_KEPT = ("BOOLEAN", "TINYINT", "SMALLINT", "INTEGER", "BIGINT", "FLOAT", "DOUBLE", "VARCHAR", "BLOB", "DATE", "TIME")
_SPELLINGS: dict[str, str | None] = {
    **{each: each for each in (*_KEPT, "TIMESTAMP", "TIMESTAMP WITH TIME ZONE")},
    **dict.fromkeys(("TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), "TIMESTAMP"),
    **dict.fromkeys(("UTINYINT", "USMALLINT", '"NULL"'), "INTEGER"),
    **dict.fromkeys(("HUGEINT", "UHUGEINT"), "DECIMAL(38,0)"),
    "TIMESTAMPTZ_NS": "TIMESTAMP WITH TIME ZONE",
    "UINTEGER": "BIGINT",
    "UBIGINT": "DECIMAL(20,0)",
    "UUID": "VARCHAR",
}


class LakeCasts(DuckDBCasts):
    def __init__(self, connection: LakeConnection) -> None:
        super().__init__(connection)
        self._lake = connection.lake

    def wider(self, old: SqlType, new: SqlType) -> Iterator[SqlType]:
        return (found for each in super().wider(old, new) if (found := self.nearest(each)))

    def nearest(self, type_: SqlType) -> SqlType | None:
        """The type that the format has for these values, which may still not hold each exactly."""
        spelling = self._spelled(self._connection.client.sqltype(type_.spelling))
        if spelling is None or spelling == type_.spelling:
            return None if spelling is None else type_
        return sql_type(str(duckdb.sqltype(spelling)))

    def storable(self, rows: Rows, promised: Table | None, held: Collection[tuple[str, str]] = ()) -> Layout:
        """The rows in the format's types. `promised` is None for a table of our own, which takes anything, as text.

        `held` has the names and types of the table's columns, which need no other.
        """
        load, values = layout_of(self._connection, rows), []
        declared = declared_columns(promised, load)
        for each in load.columns.values():
            type_ = each.type if (each.name, each.type.spelling) in held else self.nearest(each.type)
            value: Expr = column(each.name)
            if type_ is None and not self._connection.has_row(rows.only(exp.not_(value.is_(exp.null())))):
                value = cast(exp.Null(), "TEXT")
            elif type_ and self._is_exact(rows, each, type_):
                value = value if type_ is each.type else self.converted(each, type_)
            elif promised is None or (each.type.spelling == "JSON" and each.name not in declared):
                value = cast(value, "TEXT")
            else:
                raise EngineError(self._unstorable(each, type_))
            values.append(named(value, each.name))
        return layout_of(self._connection, Rows(subquery(rows.select(*values), "storable")))

    def _is_exact(self, rows: Rows, source: StoredColumn, type_: SqlType) -> bool:
        if type_ is source.type:
            return True
        back = exp.Cast(this=self.converted(source, type_), to=spelled_type(source.type.spelling))
        try:
            return not self._connection.has_row(rows.only(exp.NullSafeNEQ(this=back, expression=column(source.name))))
        except EngineError as error:
            if isinstance(error.__cause__, duckdb.ConversionException):
                return False
            raise

    def _unstorable(self, source: StoredColumn, nearest: SqlType | None) -> str:
        start = f"{source.name} is {source.type.stored.name} in this load, and {self._lake.title}"
        if nearest is None:
            return f"{start} has no such type. Cast the column to one that it has"
        return f"{start} has only {nearest.stored.name}, which cannot hold its values exactly. Round or cast them"

    def _spelled(self, type_: "DuckDBPyType") -> str | None:
        if type_.id in ("decimal", "enum"):
            return str(type_) if type_.id == "decimal" else "VARCHAR"
        if type_.id not in ("list", "array", "struct", "map"):
            return (_SPELLINGS | dict(self._lake.spellings)).get(str(type_))
        children = type_.children[:1] if type_.id == "array" else type_.children
        parts = [self._spelled(child) for _, child in children]  # type: ignore[arg-type]
        if None in parts:
            return None
        if parts == [str(child) for _, child in type_.children]:
            return str(type_)
        if type_.id == "struct":
            names = (identifier(name).sql("duckdb") for name, _ in children)
            return f"STRUCT({', '.join(f'{name} {part}' for name, part in zip(names, parts, strict=True))})"
        return f"MAP({parts[0]}, {parts[1]})" if type_.id == "map" else f"{parts[0]}[]"
