"""Reads the columns of a Spark table: their types, and their values without collation or padding."""

from dataclasses import replace

from pyspark.sql import types
from sqlglot import exp

from contracts_dagster.engines.spark.dialect import TYPE_MAP
from contracts_dagster.model.trees import Expr, call, cast, column, identifier, not_null, text, when
from contracts_dagster.model.types.vocabulary import TYPES, ColumnType

_WORDS = TYPE_MAP.words | {"time": "time", "variant": "json"}
_DECLARED = "__CHAR_VARCHAR_TYPE_STRING"


def stored(type_: types.DataType) -> ColumnType:
    if isinstance(type_, types.ArrayType):
        item = stored(type_.elementType)
        return ColumnType(family="array", name=f"{item.name}[]", item=item)
    if isinstance(type_, types.MapType):
        return ColumnType(family="map", name="MAP", key=stored(type_.keyType), item=stored(type_.valueType))
    if isinstance(type_, types.StructType):
        return ColumnType(family="object", name="STRUCT", fields={each.name: stored(each.dataType) for each in type_})
    name = type_.simpleString().upper()
    if isinstance(type_, types.DecimalType):
        return ColumnType(family="decimal", name=name, precision=type_.precision, scale=type_.scale)
    return replace(TYPES[_WORDS.get(type_.typeName(), "other")], name=name)


def plain_column(field: types.StructField) -> Expr:
    """Without collations and without the padding of CHAR, at any depth."""
    # A CHAR is a string to Spark, and only the metadata of its column tells that it is padded.
    declared = str(field.metadata.get(_DECLARED) or field.dataType.simpleString())
    if "collate" not in declared.lower() + field.dataType.simpleString() and "char(" not in declared.lower():
        return column(field.name)
    padded = exp.DataType.build(declared, dialect="spark") if "char(" in declared.lower() else None
    return _plain(column(field.name), field.dataType, padded, 0)


def clashes(type_: types.DataType) -> bool:
    """Whether it has names that differ only in case."""
    if isinstance(type_, types.StructType):
        return len({name.lower() for name in type_.names}) < len(type_) or any(clashes(f.dataType) for f in type_)
    inner = getattr(type_, "elementType", None) or getattr(type_, "valueType", None)
    return inner is not None and clashes(inner)


def _plain(value: Expr, type_: types.DataType, declared: Expr | None, depth: int) -> Expr:
    parts = [part.args.get("kind") or part for part in declared.expressions] if declared else []

    def inner(of: Expr, its_type: types.DataType, position: int) -> Expr:
        return _plain(of, its_type, parts[position] if position < len(parts) else None, depth + 1)

    def each(array: Expr, item_type: types.DataType, position: int) -> Expr:
        name = f"plain_{depth}_"
        return call("transform", array, exp.Lambda(this=inner(column(name), item_type, position), expressions=[name]))

    if isinstance(type_, types.ArrayType):
        return each(value, type_.elementType, 0)
    if isinstance(type_, types.MapType):
        keys, values = (
            each(call("map_keys", value), type_.keyType, 0),
            each(call("map_values", value), type_.valueType, 1),
        )
        return call("map_from_arrays", keys, values)
    if isinstance(type_, types.StructType):
        fields = (
            (text(field.name), inner(exp.Dot(this=value, expression=identifier(field.name)), field.dataType, position))
            for position, field in enumerate(type_)
        )
        return when(not_null(value), call("named_struct", *(part for pair in fields for part in pair)))
    if "collate" in type_.simpleString():
        value = cast(value, "TEXT")
    return call("rtrim", value) if declared is not None and declared.this == exp.DataType.Type.CHAR else value
