"""Exports the schema of one row, in draft 7: the newest that both kinds of registry take."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any
from urllib.parse import quote

from contracts_dagster.formats.json_schema.open_models import evolved_row
from contracts_dagster.formats.json_schema.references import IMPLIED
from contracts_dagster.formats.serialization import json_value, to_json
from contracts_dagster.model import Column, Table
from contracts_dagster.model import clauses as c
from contracts_dagster.model.patterns.string_formats import HOUR_AND_MINUTE, ISO_DATE, STRING_FORMATS
from contracts_dagster.model.types import ColumnType, TypeMap
from contracts_dagster.schemas.context import ExportContext

Schema = dict[str, Any]

_INTEGERS = {f"{sign}int{bits}": "integer" for sign in ("", "u") for bits in (8, 16, 32, 64, 128)}
_TEXTS = ("string", "uuid", "binary", "date", "time", "timestamp", "timestamptz", "timestamp_ntz")
_NAMES = _INTEGERS | dict.fromkeys(_TEXTS, "string") | dict.fromkeys(("float32", "float64", "decimal"), "number")
_NAMES |= {"boolean": "boolean", "object": "object", "map": "object", "array": "array", "any": "", "json": ""}
_TYPES, _ONLY_TEXT = TypeMap(_NAMES, max_precision=1000), TypeMap({"string": "string"})
_FORMATS = {"uuid": "uuid", "date": "date", "timestamp": "date-time", "timestamptz": "date-time"}
_CLOCK = HOUR_AND_MINUTE + r"(?::[0-5][0-9](?:\.[0-9]+)?)?"
_SHAPES = {word: STRING_FORMATS[name] for word, name in _FORMATS.items()}
_SHAPES |= {"time": f"^{_CLOCK}$", "timestamp_ntz": f"^(?:{ISO_DATE})[T ]{_CLOCK}$"}
_COUNTS = {"characters": "Length", "items": "Items", "properties": "Properties"}


def write(context: ExportContext) -> str:
    head = {"$schema": "http://json-schema.org/draft-07/schema#"}
    rows = {table.name: evolved_row(context, table, _row) for table in context.tables}
    if len(rows) == 1:
        return to_json(head | rows[context.tables[0].name])
    links = [{"$ref": f"#/definitions/{quote(name.replace('~', '~0').replace('/', '~1'), safe='')}"} for name in rows]
    return to_json(head | {"title": context.contract.id, "anyOf": links, "definitions": rows})


def _row(context: ExportContext, table: Table) -> Schema:
    schema: Schema = {"title": table.name, **context.described(table), "type": "object"}
    schema |= _object(context, table.columns)
    for clause in context.clauses(table, c.Columns):
        if clause.blocking:
            context.carry(clause)
            schema["additionalProperties"] = False
        else:
            context.lose(clause, "it only warns")
    return schema


def _object(context: ExportContext, columns: tuple[Column, ...]) -> Schema:
    values = {column.physical_name: _value(context, column) for column in columns}
    required = [name for name, (_, never_null) in values.items() if never_null]
    schema: Schema = {"properties": {name: value for name, (value, _) in values.items()}}
    return schema | ({"required": required} if required else {})


def _value(context: ExportContext, column: Column, *, key: bool = False) -> tuple[Schema, bool]:
    """A column's schema, and whether it is never null."""
    types = _ONLY_TEXT if key or column.type.format else _TYPES
    stored = context.choose_type(column, types, also=("length", "dimensions", "nanoseconds", "exact", "range"))
    word = column.type.logical if column.type.logical in ("integer", "object") and not key else types.spell(stored)
    schema = context.described(column) | ({"type": word} if word else {}) | _nested(context, column, stored)
    implied = dict(_implied(context, column, stored))
    schema |= {"format": _FORMATS[stored.word]} if stored.word in _FORMATS else {}
    schema |= {"contentEncoding": "base64"} if stored.word == "binary" else {}
    schema |= {"x-physicalType": column.type.physical} if column.type.physical and not key else {}
    schema |= {"x-logicalType": stored.word} if stored.word in ("time", "timestamp", "timestamp_ntz") else {}
    required, further = context.required(column) or key, []
    for clause, parts in context.blocking_clauses(column):
        stated = [_keywords(part, word) for part in parts]
        if None in stated:
            continue
        context.carry(clause)
        required = required or any(isinstance(part, c.Required) for part in parts)
        for keywords in filter(None, stated):
            if keywords.keys() & schema.keys():
                further.append(keywords)
            else:
                schema |= keywords
        if isinstance(clause, c.StringFormat):
            further.append({"$comment": IMPLIED, "pattern": clause.pattern})
    further += [{"$comment": IMPLIED} | implied] if implied else []
    if not required:
        for part in (part for part in (schema, *further) if "enum" in part):
            part["enum"].append(None)
        schema |= {"type": [word, "null"]} if word else {}
    elif not word:
        schema["not"] = {"type": "null"}
    return schema | ({"allOf": further} if further else {}), required


def _nested(context: ExportContext, column: Column, stored: ColumnType) -> Schema:
    if stored.word == "object":
        return _object(context, column.properties)
    if stored.word == "array":
        return {"items": _value(context, context.items(column))[0]}
    if stored.word == "map" and column.map_key and column.map_value:
        keys = _value(context, column.map_key, key=True)[0]
        names = {} if keys == {"type": "string"} else {"propertyNames": keys}
        return names | {"additionalProperties": _value(context, column.map_value)[0]}
    return {}


def _implied(context: ExportContext, column: Column, stored: ColumnType) -> Iterator[tuple[str, Any]]:
    type_ = column.type
    if stored.word in _SHAPES:
        yield "pattern", _SHAPES[stored.word]
    if stored.word == "timestamp":
        context.note(column, "a `date-time` needs its offset from UTC, which the contract does not demand")
    if type_.length is not None:
        yield "maxLength", type_.length
    if type_.dimensions is not None:
        yield from (("minItems", type_.dimensions), ("maxItems", type_.dimensions))
    if stored.family == "integer" and (width := type_.limit("integer")) and width.span:
        yield from zip(("minimum", "maximum"), width.span[1:], strict=True)
    if stored.precision:
        limit = 10 ** (stored.precision - (stored.scale or 0))
        yield from (("exclusiveMinimum", -limit), ("exclusiveMaximum", limit))
        if not stored.scale:
            yield "multipleOf", 1
        for clause in context.clauses(column, c.Type) if stored.scale else ():
            context.lose(clause, "without its scale: validators that divide floats would reject 19.99")


def _keywords(clause: c.Clause, type_: str) -> Schema | None:
    """None for a clause that JSON Schema cannot state for a value of this type."""
    numeric = type_ in ("integer", "number")
    match clause:
        case c.Required():
            return {}
        case c.Enum() if type_ != "string" or all(isinstance(value, str) for value in clause.values):
            return {"enum": [json_value(value) for value in clause.values]}
        case c.Enum() if clause.column.type.logical == "date" and not clause.column.type.format:
            return {"enum": [json_value(value) for value in clause.values]}
        case c.Pattern() if type_ == "string":
            return {"pattern": clause.pattern}
        case c.StringFormat():
            return {"format": clause.format}
        case c.UniqueItems():
            return {"uniqueItems": True}
        # Only a fraction that floats hold exactly divides the same way in every validator.
        case c.MultipleOf() if numeric and Decimal(float(clause.factor)) == clause.factor:
            return {"multipleOf": json_value(clause.factor)}
        case c.Length():
            limits = {"min": clause.minimum, "max": clause.maximum}
            return {side + _COUNTS[clause.of]: limit for side, limit in limits.items() if limit is not None}
        case c.Range() if numeric:
            bounds = {"Minimum": clause.low, "Maximum": clause.high}
            return {f"exclusive{s}" if b.exclusive else s.lower(): json_value(b.value) for s, b in bounds.items() if b}
    return None
