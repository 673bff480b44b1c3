"""The types of Spark's columns, and how its strings are read without their collation and the padding of CHAR."""

from collections.abc import Mapping
from dataclasses import replace

from sqlglot import exp

from contracts_dagster.engines.spark.dialect import TYPE_MAP
from contracts_dagster.model.trees import Expr, call, column, identifier, lambda_of, not_null, text, when
from contracts_dagster.model.types import TYPES, ColumnType

_WORDS = TYPE_MAP.words | {"int": "int32", "time": "time", "variant": "json"}
_PADDED, _COLLATED = "CHAR", "COLLATE"


def scalar_type(word: str, name: str | None = None) -> ColumnType:
    return replace(TYPES[_WORDS.get(word, "other")], name=(name or word).upper())


def string_type(*, padded: bool = False, collated: bool = False) -> ColumnType:
    """As it is stored. `as_read` forgets the difference."""
    return replace(TYPES["string"], name=f"{_PADDED if padded else 'STRING'}{f' {_COLLATED}' * collated}")


def decimal_type(precision: int, scale: int) -> ColumnType:
    return ColumnType(family="decimal", name=f"DECIMAL({precision},{scale})", precision=precision, scale=scale)


def array_type(item: ColumnType) -> ColumnType:
    return ColumnType(family="array", name=f"{as_read(item).name}[]", item=item)


def map_type(key: ColumnType, value: ColumnType) -> ColumnType:
    return ColumnType(family="map", name="MAP", key=key, item=value)


def struct_type(fields: Mapping[str, ColumnType]) -> ColumnType:
    return ColumnType(family="object", name="STRUCT", fields=fields)


def as_read(stored: ColumnType) -> ColumnType:
    """The type of what `plain` gives."""
    if stored.family == "string":
        return string_type()
    fields = {name: as_read(type_) for name, type_ in stored.fields.items()}
    return replace(
        stored, key=stored.key and as_read(stored.key), item=stored.item and as_read(stored.item), fields=fields
    )


def plain(value: Expr, stored: ColumnType, depth: int = 0) -> Expr:
    """Without collations and padding, at any depth."""

    def each(array: Expr, type_: ColumnType) -> Expr:
        name = f"plain_{depth}_"
        body = plain(column(name), type_, depth + 1)
        return call("transform", array, lambda_of(name, body))

    if stored == as_read(stored):
        return value
    if stored.key and stored.item:
        keys, values = each(call("map_keys", value), stored.key), each(call("map_values", value), stored.item)
        return call("map_from_arrays", keys, values)
    if stored.item:
        return each(value, stored.item)
    if stored.fields:
        fields = (
            (text(name), plain(exp.Dot(this=value, expression=identifier(name)), type_, depth + 1))
            for name, type_ in stored.fields.items()
        )
        return when(not_null(value), call("named_struct", *(part for pair in fields for part in pair)))
    if stored.name.endswith(_COLLATED):
        # Not a cast to STRING, which on Databricks keeps the collation.
        value = with_collation(value, "UTF8_BINARY")
    return call("rtrim", value) if stored.name.startswith(_PADDED) else value


def with_collation(value: Expr, collation: str) -> Expr:
    return exp.Paren(this=exp.Collate(this=value, expression=exp.var(collation)))
