"""Reads a type as an engine spells it, nested types included."""

from functools import lru_cache

from sqlglot import exp
from sqlglot.errors import SqlglotError

from contracts_dagster.model.trees import Expr
from contracts_dagster.model.types.type_map import TypeMap
from contracts_dagster.model.types.vocabulary import ColumnType


@lru_cache(maxsize=1024)
def stored_type(spelling: str, dialect: str, types: TypeMap) -> ColumnType:
    """For a dialect whose types sqlglot writes back without loss. For any other, `TypeMap.read` takes plain types."""
    try:
        return _read(exp.DataType.build(spelling, dialect=dialect, udt=True), dialect, types)
    except SqlglotError:
        return ColumnType(family="other", name=spelling.partition("(")[0])


def _read(type_: Expr, dialect: str, types: TypeMap) -> ColumnType:
    outer, parts = getattr(type_.this, "name", ""), type_.expressions
    if outer in ("ARRAY", "LIST") and parts:
        item = _read(parts[0], dialect, types)
        return ColumnType(family="array", name=f"{item.name}[]", item=item)
    if outer == "MAP" and parts:
        key, item = (_read(part, dialect, types) for part in parts[:2])
        return ColumnType(family="map", name="MAP", key=key, item=item)
    if outer == "STRUCT":
        fields = {part.name: _read(part.args["kind"], dialect, types) for part in parts if part.args.get("kind")}
        return ColumnType(family="object", name="STRUCT", fields=fields)
    return ColumnType(family="label", name="ENUM") if outer == "ENUM" else types.read(type_.sql(dialect))
