"""A database's name for a type, as the keys of a property."""

import re

from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError

from contracts_dagster.formats import kinds
from contracts_dagster.formats.importing.draft import enum_of
from contracts_dagster.formats.kinds import Property
from contracts_dagster.model.types.declared import declared_type

# Where FLOAT has 32 bits, and INTEGER no more than that.
_NARROW_FLOAT = ("duckdb", "spark", "databricks", "mysql")
_WIDE_INTEGER = ("snowflake", "bigquery")


def declared_sql(written: str, dialect: str) -> Property:
    """`dialect` may be any of dbt's adapter names. A type that is not known promises only that the column is there."""
    known = dialect if Dialect.get(dialect) else "duckdb"
    if re.search(r"[<\[]|^\s*(struct|map|enum|row|array)\b", written, re.IGNORECASE):
        try:
            return _nested(exp.DataType.build(written, dialect=known, udt=True), known) or _scalar(written, dialect)
        except SqlglotError:
            return _scalar(written, dialect)
    return _scalar(written, dialect)


def _nested(type_: exp.DataType, dialect: str) -> Property | None:
    def inner(part: exp.Expr) -> Property:
        return (isinstance(part, exp.DataType) and _nested(part, dialect)) or _scalar(part.sql(dialect), dialect)

    parts = type_.expressions
    if type_.is_type("struct") and parts and all(isinstance(part, exp.ColumnDef) for part in parts):
        return kinds.object_of([{"name": part.name} | inner(part.args["kind"]) for part in parts])
    if type_.is_type("array") and len(parts) == 1:
        return kinds.array_of(inner(parts[0]))
    if type_.is_type("map") and len(parts) == 2:
        return kinds.map_of(inner(parts[0]), inner(parts[1]))
    if type_.is_type("enum") and parts:
        return {"logicalType": "string", "enum": enum_of([part.name for part in parts])}
    return None


def _scalar(written: str, dialect: str) -> Property:
    word = written.strip().lower()
    if word == "float" and dialect not in _NARROW_FLOAT:
        return kinds.declared("float64")
    if word in ("int", "integer", "smallint", "tinyint") and dialect in _WIDE_INTEGER:
        return kinds.declared("int64")
    logical = "string" if word == "uuid" else declared_type(None, written, {}).logical
    # ODCS demands the keys and values of a map, and here they are not known.
    return ({"logicalType": logical} if logical not in (None, "map") else {}) | {"physicalType": written.strip()}
