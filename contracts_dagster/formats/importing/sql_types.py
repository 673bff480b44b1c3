"""A database's name for a type, as the keys of a property."""

import re

from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError

from contracts_dagster.formats.importing.properties import Property, array_of, enum_of, map_of, object_of, type_keys
from contracts_dagster.model.registrations import registrations, server_types
from contracts_dagster.model.trees import Expr
from contracts_dagster.model.types.declared import declared_type
from contracts_dagster.model.types.type_map import TypeMap

_UNKNOWN = TypeMap({"float64": "float"})
"""Of a database that nothing is known of, a FLOAT may have 64 bits."""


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
    def inner(part: Expr) -> Property:
        return (isinstance(part, exp.DataType) and _nested(part, dialect)) or _scalar(part.sql(dialect), dialect)

    parts = type_.expressions
    if type_.is_type("struct") and parts and all(isinstance(part, exp.ColumnDef) for part in parts):
        return object_of([{"name": part.name} | inner(part.args["kind"]) for part in parts])
    if type_.is_type("array") and len(parts) == 1:
        return array_of(inner(parts[0]))
    if type_.is_type("map") and len(parts) == 2:
        return map_of(inner(parts[0]), inner(parts[1]))
    if type_.is_type("enum") and parts:
        return {"logicalType": "string", "enum": enum_of([part.name for part in parts])}
    return None


def _scalar(written: str, dialect: str) -> Property:
    # The contract may come to have no server, so a name that means something else without one is replaced.
    usual = declared_type(None, written, {})
    meant = declared_type(None, written, {}, [server_types(dialect, {}) or _engine_types(dialect)])
    if meant.storage != usual.storage:
        return type_keys(meant.storage)
    logical = "string" if written.strip().lower() == "uuid" else usual.logical
    # ODCS demands the keys and values of a map, and here they are not known.
    return ({"logicalType": logical} if logical not in (None, "map") else {}) | {"physicalType": written.strip()}


def _engine_types(dialect: str) -> TypeMap:
    return next((each.dialect.types for each in registrations().values() if each.dialect.name == dialect), _UNKNOWN)
