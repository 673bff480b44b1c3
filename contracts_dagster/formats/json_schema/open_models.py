"""Lets a JSON Schema gain a column under `backward` and `full`.

A schema that takes undeclared properties has already allowed any value under every name. Registries therefore refuse a
later one that gives a new name a type, so a column that is new within a major has none.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from contracts_dagster.model import Column, Table
from contracts_dagster.schemas.context import MALFORMED, ExportContext

Schema = dict[str, Any]
_UNCONSTRAINED = "unconstrained, since an earlier version allowed any value under this name"
_REASON = "the earlier schema allowed any value under its name, so a registry would refuse it; --fresh keeps it"


def evolved_row(context: ExportContext, table: Table, write: Callable[[ExportContext, Table], Schema]) -> Schema:
    contract, previous = context.contract, None
    mode, history = contract.compatibility, [c for c in context.earlier if c.version.major == contract.version.major]
    for old in history:
        for same in (same for same in old.tables if same.name == table.name and same.columns):
            row = write(ExportContext(old, [same], context.dialect), same)
            if previous and mode.startswith(("backward", "full")):
                list(_open(row, previous, same.columns))
            previous, mode = row, old.compatibility
    if history or not context.earlier:
        previous = _published(context, table) or previous
    row = write(context, table)
    for column in _open(row, previous, table.columns) if previous and mode.startswith(("backward", "full")) else ():
        inside = set(column.walk())
        for clause in (clause for clause in contract.clauses_of(table) if clause.column in inside):
            context.lose(clause, _REASON)
    return row


def _published(context: ExportContext, table: Table) -> Schema | None:
    try:
        schema = json.loads(context.published or "{}")
        found: Schema = schema if "properties" in schema else schema["definitions"][table.name]
    except MALFORMED:
        return None
    return found


def _open(new: Schema, old: Any, columns: Sequence[Column]) -> Iterator[Column]:
    """Takes the constraints off each optional column that `old` left open, and yields it."""
    if not (isinstance(old, dict) and isinstance(known := old.get("properties"), dict)):
        return
    for column in columns:
        name = column.physical_name
        if (own := new.get("properties", {}).get(name)) is None:
            continue
        before = known.get(name)
        is_new = name not in known and old.get("additionalProperties", True) is True
        if name in new.get("required", ()) or not (is_new or (isinstance(before, dict) and _is_unconstrained(before))):
            yield from _open_inside(own, before, column)
        elif own.keys() - {"description"}:
            new["properties"][name] = {key: own[key] for key in own.keys() & {"description"}} | {
                "$comment": _UNCONSTRAINED
            }
            yield column


def _is_unconstrained(schema: Schema) -> bool:
    return schema.get("$comment") == _UNCONSTRAINED


def _open_inside(new: Schema, old: Any, column: Column) -> Iterator[Column]:
    yield from _open(new, old, column.properties)
    for key, inner in (("items", column.items), ("additionalProperties", column.map_value)):
        if inner and key in new and isinstance(old, dict):
            yield from _open_inside(new[key], old.get(key), inner)
