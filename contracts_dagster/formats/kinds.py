"""The storage types that formats have in common. A format names those that it has; the rest fall back on them."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from contracts_dagster.model.schema import Column

Property = dict[str, Any]
"""An ODCS property or schema object, as plain data."""


@dataclass(frozen=True)
class Kind:
    name: str
    """A key of `_DECLARED`, or `struct`, `list` or `map`."""
    precision: int = 0
    scale: int = 0


_DECLARED: dict[str, tuple[str | None, str | None]] = {
    "any": (None, None),
    "string": ("string", None),
    "uuid": ("string", "UUID"),
    "binary": (None, "BLOB"),
    "json": (None, "JSON"),
    "boolean": ("boolean", None),
    "int8": ("integer", "TINYINT"),
    "int16": ("integer", "SMALLINT"),
    "int32": ("integer", "INTEGER"),
    "int64": ("integer", "BIGINT"),
    "int128": ("integer", "HUGEINT"),
    "uint8": ("integer", "UTINYINT"),
    "uint16": ("integer", "USMALLINT"),
    "uint32": ("integer", "UINTEGER"),
    "uint64": ("integer", "UBIGINT"),
    "uint128": ("integer", "UHUGEINT"),
    "float32": ("number", "REAL"),
    "float64": ("number", "DOUBLE"),
    "decimal": ("number", "DECIMAL({0.precision},{0.scale})"),
    "date": ("date", None),
    "time": ("time", None),
    "timestamp": ("timestamp", None),  # The contract does not say whether it has a zone.
    "timestamptz": ("timestamp", "TIMESTAMPTZ"),
    "timestamp_ntz": ("timestamp", "TIMESTAMP"),
}
_WIDER = {
    "int8": Kind("int16"),
    "uint8": Kind("int16"),
    "int16": Kind("int32"),
    "uint16": Kind("int32"),
    "int32": Kind("int64"),
    "uint32": Kind("int64"),
    "uint64": Kind("decimal", 20),
    "int128": Kind("decimal", 39),
    "uint128": Kind("decimal", 39),
    "float32": Kind("float64"),
    "struct": Kind("json"),
    "list": Kind("json"),
    "map": Kind("json"),
}
_OPAQUE = dict.fromkeys(("blob", "bytea", "binary", "varbinary", "bytes"), "binary")
_OPAQUE |= {"uuid": "uuid", "uniqueidentifier": "uuid", "json": "json", "jsonb": "json", "variant": "json"}
NESTED = ("struct", "list", "map")


def kind_of(column: Column) -> Kind:
    """It reads only what makes two types unequal, so another spelling of a type never changes a binding."""
    type_ = column.type
    match type_.logical:
        case None | "string":
            return Kind(_OPAQUE.get((type_.opaque or "").split("(")[0], type_.logical or "any"))
        case "integer" | "number" if type_.precision is not None:
            return Kind("decimal", type_.precision, type_.scale or 0)
        case "integer" | "number" if type_.integer_bits or type_.logical == "integer":
            return Kind(f"{'u' if type_.unsigned else ''}int{type_.integer_bits or 64}")
        case "number":
            return Kind("float32" if (type_.float_bits or 64) <= 32 else "float64")
        case "timestamp":
            return Kind({None: "timestamp", True: "timestamptz", False: "timestamp_ntz"}[type_.zoned])
        case "object":
            return Kind("struct" if column.properties else "json")
        case "map":
            return Kind("map" if column.map_key and column.map_value else "json")
        case "array" | "vector":
            return Kind("list")
    return Kind(type_.logical)


def nearest_kind(kind: Kind, available: Container[str], digits: int) -> Kind:
    """The narrowest available kind that holds every value. In the end, text holds anything."""
    while kind.name not in available or kind.precision > digits:
        kind = _WIDER.get(kind.name, Kind("string"))
    return kind


def declared(kind: Kind | str) -> Property:
    """The keys of a property that has this kind."""
    kind = Kind(kind) if isinstance(kind, str) else kind
    logical, physical = _DECLARED[kind.name]
    keys: Property = {"logicalType": logical} if logical else {}
    if physical:
        keys["physicalType"] = physical.format(kind)
    if kind.name == "timestamp_ntz":
        keys["logicalTypeOptions"] = {"timezone": False}
    return keys


def object_of(properties: list[Property]) -> Property:
    return {"logicalType": "object", "properties": properties}


def array_of(items: Property) -> Property:
    return {"logicalType": "array", "items": items}


def map_of(key: Property, value: Property) -> Property:
    return {"logicalType": "map", "map": {"key": key, "value": value}}
