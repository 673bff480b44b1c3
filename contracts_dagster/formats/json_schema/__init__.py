"""JSON Schema for one row. Exports are draft 7, the newest that both kinds of registry take; any draft imports."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any
from urllib.parse import quote

from contracts_dagster.formats.exporting.constraints import hard_clauses, json_value
from contracts_dagster.formats.exporting.ledger import Ledger
from contracts_dagster.formats.importing.draft import to_json
from contracts_dagster.formats.json_schema.reader import IMPLIED, read
from contracts_dagster.formats.kinds import Kind
from contracts_dagster.model import clauses as c
from contracts_dagster.model.patterns.string_formats import STRING_FORMATS
from contracts_dagster.model.schema import Column, Table

__all__ = ["read", "write"]

Schema = dict[str, Any]

_INTEGERS = {f"{sign}int{bits}": "integer" for sign in ("", "u") for bits in (8, 16, 32, 64, 128)}
_TEXTS = ("string", "uuid", "binary", "date", "time", "timestamp", "timestamptz", "timestamp_ntz")
_TYPES = _INTEGERS | dict.fromkeys(_TEXTS, "string") | dict.fromkeys(("float32", "float64", "decimal"), "number")
_TYPES |= {"boolean": "boolean", "struct": "object", "map": "object", "list": "array", "any": "", "json": ""}
_FORMATS = {"uuid": "uuid", "date": "date", "timestamp": "date-time", "timestamptz": "date-time"}
_DATE = STRING_FORMATS["date"].removeprefix("^").removesuffix("$")
_CLOCK = r"(?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:\.[0-9]+)?)?"
_SHAPES = {kind: STRING_FORMATS[name] for kind, name in _FORMATS.items()}
_SHAPES |= {"time": f"^{_CLOCK}$", "timestamp_ntz": f"^{_DATE}[T ]{_CLOCK}$"}
_COUNTS = {"characters": "Length", "items": "Items", "properties": "Properties"}


def write(ledger: Ledger) -> str:
    head = {"$schema": "http://json-schema.org/draft-07/schema#"}
    rows = {table.name: _row(ledger, table) for table in ledger.tables}
    if len(rows) == 1:
        return to_json(head | rows[ledger.tables[0].name])
    links = [{"$ref": f"#/definitions/{quote(name.replace('~', '~0').replace('/', '~1'), safe='')}"} for name in rows]
    return to_json(head | {"title": ledger.contract.id, "anyOf": links, "definitions": rows})


def _row(ledger: Ledger, table: Table) -> Schema:
    schema: Schema = {"title": table.name, **_described(ledger, table), "type": "object"}
    schema |= _object(ledger, table.columns)
    for clause in ledger.clauses(table, c.Columns):
        if clause.blocking:
            ledger.carry(clause)
            schema["additionalProperties"] = False
        else:
            ledger.excuse(clause, "it only warns")
    return schema


def _described(ledger: Ledger, subject: Column | Table) -> Schema:
    return {"description": text} if (text := ledger.description(subject)) else {}


def _object(ledger: Ledger, columns: tuple[Column, ...]) -> Schema:
    values = {column.physical_name: _value(ledger, column) for column in columns}
    required = [name for name, (_, never_null) in values.items() if never_null]
    schema: Schema = {"properties": {name: value for name, (value, _) in values.items()}}
    return schema | ({"required": required} if required else {})


def _value(ledger: Ledger, column: Column, *, key: bool = False) -> tuple[Schema, bool]:
    """A column's schema, and whether it is never null."""
    types = {"string": "string"} if key or column.type.format else _TYPES
    kind = ledger.store(column, types, also=("length", "dimensions", "nanoseconds", "exact"), digits=1000)
    word = column.type.logical if column.type.logical in ("integer", "object") and not key else types[kind.name]
    schema = _described(ledger, column) | ({"type": word} if word else {}) | _nested(ledger, column, kind)
    implied = dict(_implied(ledger, column, kind))
    schema |= {"format": _FORMATS[kind.name]} if kind.name in _FORMATS else {}
    schema |= {"contentEncoding": "base64"} if kind.name == "binary" else {}
    schema |= {"x-physicalType": column.type.physical} if column.type.physical and not key else {}
    schema |= {"x-logicalType": kind.name} if kind.name in ("time", "timestamp", "timestamp_ntz") else {}
    required, further = ledger.required(column) or key, []
    for clause, parts in hard_clauses(ledger, column):
        stated = [_keywords(part, word) for part in parts]
        if None in stated:
            continue
        ledger.carry(clause)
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


def _nested(ledger: Ledger, column: Column, kind: Kind) -> Schema:
    if kind.name == "struct":
        return _object(ledger, column.properties)
    if kind.name == "list":
        return {"items": _value(ledger, ledger.items(column))[0]}
    if kind.name == "map" and column.map_key and column.map_value:
        keys = _value(ledger, column.map_key, key=True)[0]
        names = {} if keys == {"type": "string"} else {"propertyNames": keys}
        return names | {"additionalProperties": _value(ledger, column.map_value)[0]}
    return {}


def _implied(ledger: Ledger, column: Column, kind: Kind) -> Iterator[tuple[str, Any]]:
    type_ = column.type
    if kind.name in _SHAPES:
        yield "pattern", _SHAPES[kind.name]
    if kind.name == "timestamp":
        ledger.note(column, "a `date-time` needs its offset from UTC, which the contract does not demand")
    if type_.length is not None:
        yield "maxLength", type_.length
    if type_.dimensions is not None:
        yield from (("minItems", type_.dimensions), ("maxItems", type_.dimensions))
    if type_.integer_bits and kind.name in _INTEGERS:
        least = 0 if type_.unsigned else -(2 ** (type_.integer_bits - 1))
        yield from (("minimum", least), ("maximum", least + 2**type_.integer_bits - 1))
    if kind.name == "decimal":
        limit = 10 ** (kind.precision - kind.scale)
        yield from (("exclusiveMinimum", -limit), ("exclusiveMaximum", limit))
        if not kind.scale:
            yield "multipleOf", 1
        for clause in ledger.clauses(column, c.Type) if kind.scale else ():
            ledger.excuse(clause, "without its scale: validators that divide floats would reject 19.99")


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
