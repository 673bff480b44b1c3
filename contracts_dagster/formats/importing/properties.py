"""Builds ODCS properties as plain data."""

from collections.abc import Iterator, Sequence
from typing import Any

from contracts_dagster.model.types.declared import LOGICAL_TYPES
from contracts_dagster.model.types.type_map import COMMON_TYPES
from contracts_dagster.model.types.vocabulary import TYPES, ColumnType

Property = dict[str, Any]
"""An ODCS property or schema object."""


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


def walk(entry: Property) -> Iterator[Property]:
    """Every property beneath an object or a property."""
    nested = [*entry.get("properties", ()), *entry.get("map", {}).values()]
    for child in [*nested, entry["items"]] if "items" in entry else nested:
        yield child
        yield from walk(child)
