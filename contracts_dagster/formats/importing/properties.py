"""Builds ODCS properties as plain data, also from a database's name for a type."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError

from contracts_dagster.model import folded
from contracts_dagster.model.registrations import registrations, server_types
from contracts_dagster.model.trees import Expr
from contracts_dagster.model.types import COMMON_TYPES, LOGICAL_TYPES, TYPES, ColumnType, TypeMap, declared_type

Property = dict[str, Any]
"""An ODCS property or schema object."""
_UNKNOWN = TypeMap({"float64": "float"})
"""In a database that nothing is known of, a FLOAT may have 64 bits."""


def type_keys(type_: ColumnType | str) -> Property:
    """The keys that give a property this type, or the type of this word."""
    type_ = TYPES[type_] if isinstance(type_, str) else type_
    logical = "string" if type_.word == "uuid" else LOGICAL_TYPES.get(type_.family)
    keys: Property = {"logicalType": logical} if logical else {}
    if type_.word not in ("any", logical):
        keys["physicalType"] = COMMON_TYPES.spell(type_)
    return keys | ({"logicalTypeOptions": {"timezone": False}} if type_.word == "timestamp_ntz" else {})


def object_of(properties: list[Property]) -> Property:
    return {"logicalType": "object", "properties": properties}


def array_of(items: Property) -> Property:
    return {"logicalType": "array", "items": items}


def map_of(key: Property, value: Property) -> Property:
    return {"logicalType": "map", "map": {"key": key, "value": value}}


def with_custom(entry: Property, **values: Any) -> Property:
    added = [{"property": name, "value": value} for name, value in values.items() if value not in (None, [])]
    return entry | {"customProperties": [*entry.get("customProperties", ()), *added]} if added else entry


def enum_of(values: Sequence[Any]) -> list[Property]:
    return [{"value": value} for value in dict.fromkeys(values) if value is not None]


def mark_primary_key(key: Sequence[Property]) -> None:
    for position, column in enumerate(key, 1):
        column |= {"primaryKey": True} | ({"primaryKeyPosition": position} if len(key) > 1 else {})


def unique_together(names: Any) -> Property:
    """The quality rule that no two rows are equal in all of these columns."""
    return {"metric": "duplicateValues", "arguments": {"properties": names}, "mustBe": 0}


def unenforced_rule(engine: str, implementation: Any) -> Property:
    """A constraint in its source's own terms. Reports list it as not enforced, and `diff` sees it change."""
    return {"type": "custom", "engine": engine, "implementation": implementation}


def duckdb_rule(query: str, keys: Property) -> Property:
    """A SQL rule that says its dialect. BigQuery would run it as it stands, and take each `"column"` for a string."""
    return with_custom({"type": "sql", "query": query} | keys, dialect="duckdb")


def no_rows_where(name: str, condition: str) -> Property:
    """The quality rule that no row meets a condition in DuckDB's SQL."""
    return {"name": name} | duckdb_rule(f"SELECT count(*) FROM {{object}} WHERE {condition}", {"mustBe": 0})


def find_column(columns: Sequence[Property], name: str) -> Property | None:
    """By its exact name, or else by one that differs only in case."""
    alike = [column for column in columns if folded(column["name"]) == folded(name)]
    return next((column for column in alike if column["name"] == name), alike[0] if alike else None)


def walk(entry: Property) -> Iterator[Property]:
    """Every property beneath an object or a property."""
    nested = [*entry.get("properties", ()), *entry.get("map", {}).values()]
    for child in [*nested, entry["items"]] if "items" in entry else nested:
        yield child
        yield from walk(child)


def declared_sql(written: str, dialect: str) -> Property:
    """`dialect` may be any of dbt's adapter names. A type that is not known promises only that the column is there."""
    known = dialect if Dialect.get(dialect) else "duckdb"
    if re.search(r"[<\[]|^\s*(struct|map|enum|row|array)\b", written, re.IGNORECASE):
        with suppress(SqlglotError):
            if nested := _nested(exp.DataType.build(written, dialect=known, udt=True), known):
                return nested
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
