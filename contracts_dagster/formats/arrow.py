"""Arrow schemas, as an IPC file with no rows. Descriptions and enums are field metadata."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa

from contracts_dagster.formats import kinds
from contracts_dagster.formats.exporting.constraints import json_value
from contracts_dagster.formats.exporting.ledger import Ledger
from contracts_dagster.formats.importing.draft import Draft, Origin, contract_id, enum_of
from contracts_dagster.formats.kinds import Kind, Property
from contracts_dagster.model.clauses import Enum
from contracts_dagster.model.problems import refusal
from contracts_dagster.model.schema import Column

_SCALARS = {
    **{name: pa.type_for_alias(name) for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")},
    "string": pa.string(),
    "uuid": pa.uuid(),
    "binary": pa.binary(),
    "boolean": pa.bool_(),
    "float32": pa.float32(),
    "float64": pa.float64(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp_ntz": pa.timestamp("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}
_TYPES = {kind: str(type_) for kind, type_ in _SCALARS.items()} | {name: name for name in ("decimal", *kinds.NESTED)}
_KINDS = {type_: kind for kind, type_ in _SCALARS.items()} | {pa.float16(): "float32", pa.date64(): "date"}
_KINDS |= {pa.large_string(): "string", pa.string_view(): "string", pa.json_(): "json", pa.null(): "any"}
_KINDS |= {pa.large_binary(): "binary", pa.binary_view(): "binary"}


def write(ledger: Ledger) -> bytes:
    sink = pa.BufferOutputStream()
    pa.ipc.new_file(sink, schema_of(ledger)).close()
    return bytes(sink.getvalue())


def schema_of(ledger: Ledger) -> pa.Schema:
    table = ledger.tables[0]
    metadata = {"name": table.name} | ({"description": text} if (text := ledger.description(table)) else {})
    return pa.schema([_field(ledger, column, column.physical_name) for column in table.columns], metadata)


def _field(ledger: Ledger, column: Column, name: str) -> pa.Field:
    metadata = {"description": text} if (text := ledger.description(column)) else {}
    for enum in ledger.clauses(column, Enum):
        ledger.carry(enum)
        metadata["enum"] = json.dumps([json_value(value) for value in enum.values], ensure_ascii=False)
    return pa.field(name, _type(ledger, column), not ledger.required(column), metadata or None)


def _type(ledger: Ledger, column: Column) -> pa.DataType:
    kind = ledger.store(column, _TYPES, also=("dimensions", "nanoseconds"), digits=76)
    if kind.name == "struct":
        return pa.struct([_field(ledger, child, child.physical_name) for child in column.properties])
    if kind.name == "list":
        return pa.list_(_field(ledger, ledger.items(column), "element"), column.type.dimensions or -1)
    if kind.name == "map" and column.map_key and column.map_value:
        key = _field(ledger, column.map_key, "key").with_nullable(False)
        return pa.map_(key, _field(ledger, column.map_value, "value"))
    if kind.name == "decimal":
        return (pa.decimal128 if kind.precision <= 38 else pa.decimal256)(kind.precision, kind.scale)
    if kind.name.startswith("timestamp") and (column.type.physical or "").lower() in ("timestamp_ns", "timestamp(9)"):
        return pa.timestamp("ns", _SCALARS[kind.name].tz)
    return _SCALARS[kind.name]


def read(origin: Origin) -> Draft:
    """From an IPC file, a Feather file or an IPC stream."""
    try:
        with Path(origin.source).open("rb") as file:
            opener = pa.ipc.open_file if file.read(6) == b"ARROW1" else pa.ipc.open_stream
        rows = opener(pa.memory_map(origin.source)).read_all()
    except (OSError, pa.ArrowException) as error:
        raise refusal(origin.source, f"Cannot read it as Arrow: {error}.", "Check the path and the format.") from None
    draft = draft_of(rows.schema, origin)
    draft.data[draft.objects[0]["name"]] = lambda: rows
    return draft


def draft_of(schema: pa.Schema, origin: Origin) -> Draft:
    """One object. With --object, that is its name."""
    name = origin.objects[0] if origin.objects else _said(schema, "name") or origin.stem
    draft = Draft(contract_id(name))
    properties = [{"name": field.name} | _property(field, f"{name}.{field.name}", draft) for field in schema]
    draft.objects.append({"name": name, "description": _said(schema, "description"), "properties": properties})
    return draft


def _said(subject: Any, key: str) -> str:
    return bytes((subject.metadata or {}).get(key.encode(), b"")).decode(errors="replace")


def _property(field: pa.Field, path: str, draft: Draft) -> Property:
    entry = {"description": _said(field, "description") or _said(field, "doc"), "required": not field.nullable}
    try:
        entry["enum"] = enum_of(json.loads(_said(field, "enum") or "[]"))
    except (ValueError, TypeError):
        draft.notes.append(f"{path}: its `enum` metadata is not a JSON list of values, and is left out")
    return entry | _declared(field.type, path, draft)


def _declared(type_: pa.DataType, path: str, draft: Draft) -> Property:
    if pa.types.is_dictionary(type_) or pa.types.is_run_end_encoded(type_):
        return _declared(type_.value_type, path, draft)
    if pa.types.is_struct(type_):
        return kinds.object_of([{"name": f.name} | _property(f, f"{path}.{f.name}", draft) for f in type_])
    if pa.types.is_map(type_):
        key = _property(type_.key_field, f"{path}{{key}}", draft) | {"required": False}
        return kinds.map_of(key, _property(type_.item_field, f"{path}{{}}", draft))
    if hasattr(type_, "value_field"):
        size = getattr(type_, "list_size", None)
        options = {"logicalTypeOptions": {"minItems": size, "maxItems": size}} if size else {}
        return kinds.array_of(_property(type_.value_field, f"{path}[]", draft)) | options
    if pa.types.is_decimal(type_) and 0 <= type_.scale <= type_.precision:
        return kinds.declared(Kind("decimal", type_.precision, type_.scale))
    if pa.types.is_timestamp(type_):
        return kinds.declared("timestamptz" if type_.tz else "timestamp_ntz")
    if pa.types.is_time(type_) or pa.types.is_fixed_size_binary(type_):
        return kinds.declared("time" if pa.types.is_time(type_) else "binary")
    if kind := next((kind for known, kind in _KINDS.items() if known == type_), None):
        return kinds.declared(kind)
    draft.notes.append(f"{path}: ODCS has no type for {type_}, so only its presence is promised")
    return {}
