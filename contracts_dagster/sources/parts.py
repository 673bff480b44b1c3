"""Rows that were read apart, joined into one view whose columns are matched by name and never narrowed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from duckdb.sqltypes import DuckDBPyType
from sqlglot import exp

from contracts_dagster.model.names import folded, match_names
from contracts_dagster.model.schema import Column
from contracts_dagster.sources.conversions.columns import Untyped, find_conversions
from contracts_dagster.sources.reading import Reading
from contracts_dagster.sources.source import Source
from contracts_dagster.sources.trees import (
    call,
    case,
    cast,
    column,
    is_null,
    named,
    negated,
    select,
    struct,
    union,
)
from contracts_dagster.sources.widening import common_type, widened

Storage = Literal["text", "json"] | DuckDBPyType
"""Text and JSON get their types from the contract."""


@dataclass(frozen=True)
class Part:
    """Rows with one set of columns."""

    rows: exp.Expr
    """What to select from."""
    columns: Mapping[str, Storage]
    partition: Mapping[str, exp.Expr] = field(default_factory=dict)
    """Text columns that come from the names of folders."""
    computed: Mapping[str, exp.Expr] = field(default_factory=dict)
    """The value of each column that is not taken as it is stored."""
    separator: str | None = None
    typed_dates: bool = False
    """Whether the reader itself wrote dates as ISO text, to which the contract's `format` does not apply."""


_Held = dict[int, tuple[exp.Expr, Storage]]
"""One column: its value and storage in each part that has it."""


def combine(reading: Reading, parts: Sequence[Part]) -> Source:
    held = _columns(reading, parts)
    names = reading.column_names(list(held), reading.place)
    matched = match_names(reading.wanted, names)
    declared = {matched[c.physical_name]: c for c in reading.table.columns if c.physical_name in matched}
    selected: list[list[exp.Expr]] = [[] for _ in parts]
    untyped = []
    separators = list(dict.fromkeys(part.separator for part in parts))
    separator = separators[0] if len(separators) == 1 else ","
    for name, values in zip(names, held.values(), strict=True):
        if len(values) < len(parts):
            reading.note(f"Some files have no column `{name}`: it is NULL in their rows.")
        storage, unified = _unify(reading, parts, name, values, declared.get(name))
        for position, columns in enumerate(selected):
            columns.append(named(unified.get(position), name))
        if isinstance(storage, str) and name in declared:
            typed_dates = any(parts[p].typed_dates or not isinstance(s, str) for p, (_, s) in values.items())
            # DuckDB binds all columns of a view for each query, so a wide table's texts are taken from beneath it.
            alone = select([named(unified[0], name)], parts[0].rows) if len(parts) == 1 else None
            untyped.append(
                Untyped(
                    alone or exp.table_(reading.name, quoted=True),
                    name,
                    declared[name],
                    storage == "json",
                    separator,
                    typed_dates,
                )
            )
    queries: list[exp.Query] = [select(columns, part.rows) for columns, part in zip(selected, parts, strict=True)]
    if len(separators) > 1:
        groups = {mark: [q for q, p in zip(queries, parts, strict=True) if p.separator == mark] for mark in separators}
        queries = [_respelled(reading, union(group), names, untyped, mark) for mark, group in groups.items()]
    view = reading.create("VIEW", reading.name, union(queries))
    found = find_conversions(reading, untyped)
    return Source(relation=view, conversions=found, notes=tuple(reading.notes), files=tuple(reading.files))


def _respelled(
    reading: Reading, rows: exp.Query, names: Sequence[str], untyped: Sequence[Untyped], separator: str | None
) -> exp.Query:
    """Files with different separators come from different writers, each with its own way to spell numbers and dates."""
    detected = ["date", "timestamp", *([] if reading.table.decimal_separator else ["integer", "number"])]
    own = [
        replace(each, rows=rows, separator=separator)
        for each in untyped
        if each.column.type.logical in detected and not each.column.type.format
    ]
    found = find_conversions(reading, own)
    plain = {name: call("coalesce", cast(each.value, "VARCHAR"), column(name)) for name, each in found.items()}
    return select([named(plain.get(name) or column(name), name) for name in names], rows)


def _columns(reading: Reading, parts: Sequence[Part]) -> dict[str, _Held]:
    held: dict[str, _Held] = {}
    for position, part in enumerate(parts):
        values: dict[str, tuple[exp.Expr, Storage]] = {
            n: (part.computed.get(n) or column(n), storage) for n, storage in part.columns.items()
        }
        stored = {folded(name) for name in values}
        values |= {key: (value, "text") for key, value in part.partition.items() if folded(key) not in stored}
        earlier = match_names(list(values), held)
        for name, value in values.items():
            held.setdefault(earlier.get(name, name), {})[position] = value
    return held


def _unify(
    reading: Reading, parts: Sequence[Part], name: str, values: _Held, declared: Column | None
) -> tuple[Storage, dict[int, exp.Expr]]:
    """One storage for a column, and its value in each part. DuckDB's own union would round, or turn numbers to text."""
    if len({str(storage) for _, storage in values.values()}) > 1:
        filled = {p: v for p, v in values.items() if reading.rows(select([call("count", v[0])], parts[p].rows))[0][0]}
        values = filled or dict([next(iter(values.items()))])
    storages = list({str(storage): storage for _, storage in values.values()}.values())
    if len(storages) == 1:
        return storages[0], {position: value for position, (value, _) in values.items()}
    types = [storage for storage in storages if not isinstance(storage, str)]
    spelled = ", ".join(sorted(map(str, storages)))
    if len(types) == len(storages) and (common := common_type(types)):
        reading.note(f"The files store `{name}` as {spelled}; it is read as {common}.")
        zone = declared.type.default_timezone if declared else "UTC"
        return common, {p: widened(v, s, common, zone) for p, (v, s) in values.items() if not isinstance(s, str)}
    if "text" in map(str, storages):
        return "text", {position: cast(value, "VARCHAR") for position, (value, _) in values.items()}
    reading.note(f"The files store `{name}` as {spelled}; each value is judged by its own type.")
    return "json", {position: _as_json(value, storage, declared) for position, (value, storage) in values.items()}


def _as_json(value: exp.Expr, storage: Storage, declared: Column | None) -> exp.Expr:
    """JSON has one type for text and dates, so either is marked where the other is promised."""
    logical = declared.type.logical if declared else None
    is_temporal = str(storage).startswith(("DATE", "TIME"))
    if (logical == "string" and is_temporal) or (
        logical in ("date", "time", "timestamp") and str(storage) == "VARCHAR"
    ):
        value = case((negated(is_null(value)), struct({str(storage): value})))
    return call("to_json", value)
