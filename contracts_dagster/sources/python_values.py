"""Python objects of mixed types, written as JSON that keeps each value's own type and every digit."""

import cmath
import datetime as dt
import json
import uuid
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from contracts_dagster.model.names import folded
from contracts_dagster.model.schema import Column
from contracts_dagster.sources.conversions.json_values import LONG_NUMBER

MAX_DEPTH = 100
_TEMPORAL = ("date", "time", "timestamp")


def is_uniform(values: Iterable[Any], declared: Column | None, depth: int = 0) -> bool:
    """Whether Arrow can hold the values without changing any."""
    values = list(values)
    types = set(map(type, values)) - {type(None)}
    if len(types) <= 1 and types <= {str, bool, int, float, Decimal, dt.date, dt.time}:
        return True
    values = [value for value in map(_plain, values) if value is not None]
    kinds = {_type_name(value) for value in values}
    if len(kinds) > 1 or depth > MAX_DEPTH:
        return False
    if kinds == {"array"}:
        return is_uniform((item for value in values for item in value), declared and declared.items, depth + 1)
    if kinds != {"object"}:
        return kinds != {"other"}
    # Arrow makes a struct of dicts, which lacks a field that no row fills, and is not what a map is.
    if declared and declared.type.logical in ("map", "object"):
        return False
    fields: dict[Any, list[Any]] = {}
    for value in values:
        for key, item in value.items():
            fields.setdefault(key, []).append(item)
    return bool(fields) and all(is_uniform(items, None, depth + 1) for items in fields.values())


def _plain(value: Any) -> Any:
    """None for every spelling of a missing value, and Python's own types for NumPy's."""
    name = type(value).__name__
    if name == "datetime64":
        value = value.astype("datetime64[us]").item()
    elif name in ("float32", "float16"):
        value = float(str(value))
    elif type(value).__module__ == "numpy":
        value = value.tolist()
    if name in ("NAType", "NaTType") or (isinstance(value, Decimal) and value.is_nan()):
        return None
    return None if isinstance(value, float | complex) and cmath.isnan(value) else value


def _type_name(value: Any) -> str:
    # Arrow would cut a pandas Timestamp to the microsecond.
    if getattr(value, "nanosecond", None):
        return "other"
    if isinstance(value, dt.datetime):
        return "timestamp" if value.tzinfo is None else "zoned timestamp"
    return next((kind for types, kind in _TYPE_NAMES if isinstance(value, types)), "other")


_TYPE_NAMES: list[tuple[type | tuple[type, ...], str]] = [
    (str, "string"),
    (bool, "boolean"),
    (int, "integer"),
    (float, "float"),
    (Decimal, "decimal"),
    (dt.date, "date"),
    (dt.time, "time"),
    (dt.timedelta, "interval"),
    (bytes, "bytes"),
    (Mapping, "object"),
    ((list, tuple, set, frozenset), "array"),
]


def as_json(value: Any, declared: Column | None, depth: int = 0) -> str | None:
    value = _plain(value)
    if value is None:
        return None
    kind, logical = _type_name(value), declared.type.logical if declared else None
    if kind == "boolean":
        return json.dumps(value)
    if kind in ("integer", "float", "decimal"):
        written = json.dumps(value) if kind == "float" else str(Decimal(value))
        return f'{LONG_NUMBER}{written}"}}' if len(written) > 16 and logical else written
    if kind == "array" and depth < MAX_DEPTH:
        return f"[{','.join(as_json(item, declared and declared.items, depth + 1) or 'null' for item in value)}]"
    if kind == "object" and depth < MAX_DEPTH:
        children = {folded(child.physical_name): child for child in declared.properties} if declared else {}
        other = declared.map_value if declared else None
        pairs = ((str(k), as_json(v, children.get(folded(str(k)), other), depth + 1)) for k, v in value.items())
        return "{" + ",".join(f"{_quoted(key)}:{item or 'null'}" for key, item in pairs) + "}"
    written = _quoted("..." if kind in ("array", "object") else str(value))
    # JSON has one type for text, dates and all else, so a value of the wrong type is wrapped in an object.
    is_temporal = isinstance(value, dt.date | dt.time)
    is_text = kind == "string" or isinstance(value, uuid.UUID)
    if logical in ("string", *_TEMPORAL) and not (is_text if logical == "string" else is_temporal):
        return f"{{{_quoted(type(value).__name__)}:{written}}}"
    return written


def _quoted(text: str) -> str:
    return json.dumps(text.encode("utf-8", "backslashreplace").decode(), ensure_ascii=False)
