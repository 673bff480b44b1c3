"""Gives a message's fields the contract's spelling. Each is matched by itself, so no other message changes its fate."""

import json
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from contracts_dagster.model import Column, match_names

Respell = Callable[[Any], bool]
"""Renames in place, at every depth, and says whether there was anything to rename."""


def respeller(columns: Sequence[Column]) -> Respell:
    declared = [column.physical_name for column in columns]
    nested = {column.physical_name: own for column in columns if (own := _inside(column))}

    @lru_cache(maxsize=256)
    def renames(keys: tuple[Any, ...]) -> list[tuple[str, str]]:
        matches = match_names(declared, (key for key in keys if isinstance(key, str)))
        return [(name, key) for name, key in matches.items() if name != key]

    def respell(value: Any) -> bool:
        if not isinstance(value, dict):
            return False
        changed = False
        for name, key in renames(tuple(value)):
            value[name], changed = value.pop(key), True
        for name, own in nested.items():
            changed |= own(value.get(name))
        return changed

    return respell


def respelled_json(text: str, respell: Respell) -> str:
    """Its numbers stay as they were written."""
    respell(record := json.loads(text, parse_int=str.encode, parse_float=str.encode))
    return _written(record)


def _inside(column: Column) -> Respell | None:
    if column.properties:
        return respeller(column.properties)
    inner = column.items or column.map_value
    if not (own := _inside(inner) if inner else None):
        return None

    def respell(value: Any) -> bool:
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        return sum(map(own, items)) > 0

    return respell


def _written(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_written(key)}:{_written(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_written, value))}]"
    return value.decode() if isinstance(value, bytes) else json.dumps(value, ensure_ascii=False)
