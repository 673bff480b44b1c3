"""Finds the declared columns of a table in its data, and converts those that have no type of their own."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from sqlglot import exp

from contracts_dagster.checks.columns import MappedTable, Slot
from contracts_dagster.checks.types import blank_type, can_hold
from contracts_dagster.engines.interface import Connection
from contracts_dagster.engines.measures import Rows
from contracts_dagster.model import Column, Table, match_names
from contracts_dagster.model.trees import (
    Expr,
    any_of,
    column,
    named,
    subquery,
    table_named,
    when,
)
from contracts_dagster.model.types import ColumnType
from contracts_dagster.sources.source import Source


def map_table(connection: Connection, table: Table, source: Source, *, hold: bool = False) -> MappedTable:
    """With `hold`, converted values are computed once for many queries. Raises MissingTable or EngineError."""
    rows = Rows(source.relation)
    shown_as = source.relation if source.in_database and not source.conversions else table_named(table.physical_name)
    stored = connection.describe(rows.select())
    dialect = connection.dialect_for(rows, stored)
    mapped = MappedTable(
        connection=connection, dialect=dialect, table=table, rows=rows, shown_as=shown_as, stored=stored, source=source
    )
    conversions = dict(source.conversions)
    names = match_names([declared.physical_name for declared in table.columns], mapped.stored)
    for declared in table.columns:
        name = names.get(declared.physical_name)
        untyped = name is not None and name not in conversions and mapped.stored[name].family == "json"
        if name and untyped and not can_hold(mapped.stored[name], declared.type):
            conversions |= {name: found} if (found := connection.from_json(rows, name, declared)) else {}
    if conversions:
        mapped = _converted(
            replace(mapped, source=replace(source, conversions=conversions)), hold and not source.in_place
        )
        from_json = conversions.keys() - source.conversions.keys()
        mapped = replace(mapped, temporary=frozenset([*mapped.unconverted.values(), *from_json]))
    slots = _find(mapped, table.columns, mapped.stored, None)
    return replace(mapped, slots={slot.column.path: slot for slot in slots})


def typed_query(connection: Connection, source: Source) -> exp.Select:
    """Every column of a source, to publish it: as stored, or as its reader converts it."""
    stored = connection.describe(Rows(source.relation).select())
    conversions = source.conversions
    parts = (named(conversions[name].value, name) if name in conversions else column(name) for name in stored)
    return Rows(source.relation).select(*parts)


def with_originals(mapped: MappedTable) -> tuple[Rows, dict[str, str]]:
    """Its rows with more columns, and by stored name the column that holds each value as it came."""
    if not mapped.source.conversions:
        return mapped.rows, {name: name for name in mapped.stored}
    originals = {name: f"contracts: as it came {position}" for position, name in enumerate(mapped.stored)}
    carried = _converted(mapped, False, {added: column(name) for name, added in originals.items()})
    return Rows(carried.rows.relation, mapped.rows.where), originals


def _converted(mapped: MappedTable, hold: bool, added: Mapping[str, Expr] | None = None) -> MappedTable:
    conversions, parts = mapped.source.conversions, dict(added or {})
    unconverted, written, kept = dict[str, str](), dict[str, str](), dict[str, Expr]()
    relation, ready = mapped.source.relation, dict[str, Expr]()
    if (parsed := mapped.source.parsed) and parsed.of == relation:
        relation, ready = parsed.relation, {name: column(held) for name, held in parsed.columns.items()}
    for name in mapped.stored:
        conversion = conversions.get(name)
        parts[name] = ready.get(name, conversion.value) if conversion else column(name)
        misfits = {path: test for path, test in conversion.misfits.items() if test != exp.false()} if conversion else {}
        for path, test in misfits.items():
            unconverted[path] = f"contracts: misfit {len(unconverted)}"
            parts[unconverted[path]] = exp.false() if name in ready else test
        if misfits:
            original = written[name] = f"contracts: as written {len(written)}"
            parts[original] = column(name)
            failed = any_of(column(unconverted[path]) for path in misfits)
            kept[original] = named(when(failed, column(original)), original)
    query, connection = Rows(relation).select(*map(named, parts.values(), parts)), mapped.connection
    if kept:
        query = Rows(subquery(query, "judged")).select(*(kept.get(name) or column(name) for name in parts))
    rows = Rows(connection.hold(query, "converted") if hold else subquery(query, "converted"))
    stored = {name: type_ for name, type_ in connection.describe(rows.select()).items() if name in mapped.stored}
    stored |= {name: conversion.stored for name, conversion in conversions.items() if conversion.stored}
    return replace(mapped, rows=rows, stored=stored, unconverted=unconverted, written=written)


def _find(
    mapped: MappedTable, columns: Sequence[Column], stored: Mapping[str, ColumnType], container: Slot | None
) -> Iterator[Slot]:
    names = match_names([declared.physical_name for declared in columns], stored)
    taken = set(names.values())
    spare = [name for name in stored if name not in taken]
    for declared in columns:
        name = names.get(declared.physical_name)
        if name is None:
            yield from _absent(declared, "missing", container, spare)
        else:
            yield from _slots(mapped, Slot(declared, "typed", stored[name], container, name))


def _slots(mapped: MappedTable, slot: Slot) -> Iterator[Slot]:
    declared, stored = slot.column, slot.stored
    if not can_hold(stored, declared.type):
        slot = replace(slot, state="mistyped" if mapped.holds_values(slot) else "blank")
    yield slot
    if slot.state != "typed":
        for child in declared.children:
            yield from _absent(child, "blank" if slot.state == "blank" else "missing", slot)
        return
    if declared.properties:
        by_key = stored.family == "map" and stored.item
        fields = {child.physical_name: by_key for child in declared.properties} if by_key else stored.fields
        yield from _find(mapped, declared.properties, fields, slot)
    parts = ((declared.items, "array", stored.item), (declared.map_key, "map", stored.key))
    for part, family, type_ in (*parts, (declared.map_value, "map", stored.item)):
        if part and type_ and stored.family == family:
            yield from _slots(mapped, Slot(part, "typed", type_, slot))
        elif part:
            yield from _absent(part, "missing", slot)


def _absent(
    declared: Column, state: Literal["blank", "missing"], container: Slot | None, unclaimed: Sequence[str] = ()
) -> Iterator[Slot]:
    slot = Slot(declared, state, blank_type(declared.type), container, unclaimed=unclaimed)
    yield slot
    for child in declared.children:
        yield from _absent(child, state, slot)
