"""Joins the files of a table into one view. Columns are matched by name, and their types are never narrowed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, TypeAlias

import duckdb
from sqlglot import exp

from contracts_dagster.model import Column, folded, match_names, refusal
from contracts_dagster.model.trees import (
    LONGEST_UNION,
    Expr,
    Operand,
    call,
    column,
    named,
    not_null,
    select,
    spelled_type,
    table_named,
    union_all,
    when,
)
from contracts_dagster.model.types import COMMON_TYPES, TYPES, ColumnType
from contracts_dagster.model.types.vocabulary import NESTED
from contracts_dagster.model.types.widening import common_type
from contracts_dagster.sources.context import ReadContext
from contracts_dagster.sources.conversions.columns import find_conversions
from contracts_dagster.sources.conversions.json_values import plain_text
from contracts_dagster.sources.conversions.raw_columns import RawColumn, Survey
from contracts_dagster.sources.duckdb_sql import struct_pack, try_cast
from contracts_dagster.sources.old_duckdb import LOSES_ROWS_OF_NESTED_UNIONS
from contracts_dagster.sources.source import Origin, Parsed, Source

if TYPE_CHECKING:
    from duckdb.sqltypes import DuckDBPyType

Storage: TypeAlias = "Literal['text', 'json'] | DuckDBPyType"
"""Text and JSON get their types from the contract."""


@dataclass(frozen=True)
class Fragment:
    """One file or frame, or several files that have the same columns."""

    rows: Expr
    """A table, a query or a call of a table function."""
    columns: Mapping[str, Storage]
    partition: Mapping[str, Operand] = field(default_factory=dict)
    """Text columns that come from folders named `key=value`."""
    computed: Mapping[str, Expr] = field(default_factory=dict)
    """The value of each column that is not taken as it is stored."""
    separator: str | None = None
    typed_dates: bool = False
    """Whether the reader itself wrote dates as ISO text, to which the contract's `format` does not apply."""
    origins: Sequence[Origin] = ()
    surveys: Mapping[str, Survey] | None = None
    """Of a large text file, for the columns that have few spellings."""


_ColumnValues = dict[int, tuple[Expr, Storage]]
"""One column: its value and storage in each fragment that has it."""
_MOST_COSTLY = 6


def combine(context: ReadContext, fragments: Sequence[Fragment]) -> Source:
    if LOSES_ROWS_OF_NESTED_UNIONS and len(fragments) > LONGEST_UNION:
        cause = f"DuckDB 1.4 cannot read more than {LONGEST_UNION} such files as one table."
        raise refusal(context.place, cause, "Upgrade DuckDB to 1.5 or later, or check fewer files at a time.")
    by_name = _columns(context, fragments)
    names = context.column_names(list(by_name), context.place)
    declared = context.declared_columns(names)
    selected: list[list[Expr]] = [[] for _ in fragments]
    untyped, typeless = {}, dict[str, str]()
    separators = list(dict.fromkeys(fragment.separator for fragment in fragments))
    separator = separators[0] if len(separators) == 1 else ","
    surveys = [each.surveys for each in fragments if each.surveys is not None]
    surveys = surveys if len(surveys) == len(fragments) and len(separators) == 1 else []
    for name, values in zip(names, by_name.values(), strict=True):
        if len(values) < len(fragments):
            context.note(f"Some files have no column `{name}`: it is NULL in their rows.")
        storage, unified = _unify(context, fragments, name, values, declared.get(name))
        for position, columns in enumerate(selected):
            columns.append(named(unified.get(position), name))
        if isinstance(storage, str):
            typeless[name] = storage
        if isinstance(storage, str) and name in declared:
            typed_dates = any(fragments[p].typed_dates or not isinstance(s, str) for p, (_, s) in values.items())
            # DuckDB binds all columns of a view for each query, so a single fragment is queried directly.
            alone = select([named(unified[0], name)], fragments[0].rows) if len(fragments) == 1 else None
            rows, is_json = alone or table_named(context.view_name), storage == "json"
            untyped[name] = RawColumn(context, declared[name], column(name), rows, is_json, separator, typed_dates)
            if all(name in each for each in surveys):
                untyped[name].surveys = [each[name] for each in surveys]
    queries: list[exp.Query] = [select(columns, each.rows) for columns, each in zip(selected, fragments, strict=True)]
    if len(separators) > 1:
        groups: dict[str | None, list[exp.Query]] = {}
        for fragment, query in zip(fragments, queries, strict=True):
            groups.setdefault(fragment.separator, []).append(query)
        queries = [_normalized(context, union_all(group), names, untyped, mark) for mark, group in groups.items()]
    view = context.create("VIEW", context.view_name, union_all(queries))
    found = find_conversions(untyped)
    for name, raw in untyped.items():
        if raw.from_json and name in found and raw.declared.type.logical not in (*NESTED, None):
            found[name] = replace(found[name], written=plain_text(column(name), from_python=raw.typed_dates))
    origins = tuple(
        origin for mark in separators for each in fragments if each.separator == mark for origin in each.origins
    )
    notes, files, remote = tuple(context.notes), tuple(context.files), context.storage.is_mounted
    # A cast costs less than to keep its result. Each other conversion is a regular expression or more.
    casts = {n: it.value for n, it in found.items() if isinstance(it.value, exp.TryCast) and it.value.this == column(n)}
    ready = {name: cast for name, cast in casts.items() if _has_values(untyped[name].surveys, cast)}
    return Source(
        relation=view,
        conversions=found,
        parsed=_parsed(context, view, fragments, selected, ready) if ready else None,
        untyped=typeless,
        notes=notes,
        files=files,
        origins=origins,
        in_place=remote or (bool(surveys) and len(found) - len(casts) <= _MOST_COSTLY),
    )


def _has_values(surveys: Sequence[Survey], cast: exp.TryCast) -> bool:
    """A cast between a double and a decimal could give another number than the text does."""
    return bool(surveys) and all(
        each.values and each.as_doubles == (cast.to == spelled_type("DOUBLE")) for each in surveys
    )


def _parsed(
    context: ReadContext,
    view: exp.Table,
    fragments: Sequence[Fragment],
    selected: Sequence[Sequence[Expr]],
    casts: Mapping[str, Expr],
) -> Parsed:
    """`casts` are the conversions of the columns that are all plain, and whose values each fragment has."""
    held = dict(zip(casts, context.unused_names(len(casts), [each.alias for each in selected[0]]), strict=True))
    queries: list[exp.Query] = []
    for fragment, columns in zip(fragments, selected, strict=True):
        stored = {name: each.values for name, each in (fragment.surveys or {}).items() if each.values}
        values = (exp.Cast(this=column(stored[name]), to=casts[name].args["to"]) for name in held)
        queries.append(select([*columns, *map(named, values, held.values())], fragment.rows))
    return Parsed(view, context.create("VIEW", context.scratch_name(), union_all(queries)), held)


def _normalized(
    context: ReadContext, rows: exp.Query, names: Sequence[str], untyped: Mapping[str, RawColumn], mark: str | None
) -> exp.Query:
    """Files with different separators come from different writers, each with its own way to spell numbers and dates."""
    detected = ["date", "timestamp", *([] if context.table.decimal_separator else ["integer", "number"])]
    own = {}
    for name, raw in untyped.items():
        if raw.declared.type.logical in detected and not raw.declared.type.format:
            own[name] = replace(raw, source=rows, separator=mark)
    found = find_conversions(own)
    plain = {name: call("coalesce", try_cast(each.value, "VARCHAR"), column(name)) for name, each in found.items()}
    query = select([named(plain.get(name) or column(name), name) for name in names], rows)
    if LOSES_ROWS_OF_NESTED_UNIONS:
        return select([exp.Star()], context.create("TABLE", context.scratch_name(), query))
    return query


def _columns(context: ReadContext, fragments: Sequence[Fragment]) -> dict[str, _ColumnValues]:
    by_name: dict[str, _ColumnValues] = {}
    for position, fragment in enumerate(fragments):
        values = {name: (fragment.computed.get(name) or column(name), kept) for name, kept in fragment.columns.items()}
        stored = {folded(name) for name in values}
        for key in (key for key in fragment.partition if folded(key) not in stored):
            values[key] = try_cast(fragment.partition[key], "VARCHAR"), "text"
        earlier = match_names(list(values), by_name)
        for name, value in values.items():
            by_name.setdefault(earlier.get(name, name), {})[position] = value
    return by_name


def _unify(
    context: ReadContext, fragments: Sequence[Fragment], name: str, values: _ColumnValues, declared: Column | None
) -> tuple[Storage, dict[int, Expr]]:
    """One storage for a column, and its value in each fragment. DuckDB's own union would round, or make text."""
    if len({str(storage) for _, storage in values.values()}) > 1:
        counts = {p: select([call("count", value)], fragments[p].rows) for p, (value, _) in values.items()}
        filled = {position: values[position] for position, count in counts.items() if context.fetch(count)[0][0]}
        values = filled or dict([next(iter(values.items()))])
    storages = list({str(storage): storage for _, storage in values.values()}.values())
    if len(storages) == 1:
        return storages[0], {position: value for position, (value, _) in values.items()}
    types = [storage for storage in storages if not isinstance(storage, str)]
    spelled = ", ".join(sorted(map(str, storages)))
    if len(types) == len(storages) and (common := _common_type(types)):
        context.note(f"The files store `{name}` as {spelled}; it is read as {common}.")
        zone = declared.type.default_timezone if declared else "UTC"
        return common, {p: _widened(v, s, common, zone) for p, (v, s) in values.items() if not isinstance(s, str)}
    if "text" in map(str, storages):
        return "text", {position: try_cast(value, "VARCHAR") for position, (value, _) in values.items()}
    context.note(f"The files store `{name}` as {spelled}; each value is judged by its own type.")
    return "json", {position: _as_json(value, storage, declared) for position, (value, storage) in values.items()}


def _as_json(value: Expr, storage: Storage, declared: Column | None) -> Expr:
    """JSON has one type for text and dates, so one is wrapped in an object where the other is declared."""
    logical = declared.type.logical if declared else None
    time_for_text = logical == "string" and str(storage).startswith(("DATE", "TIME"))
    if time_for_text or (logical in ("date", "time", "timestamp") and str(storage) == "VARCHAR"):
        value = when(not_null(value), struct_pack({str(storage): value}))
    return call("to_json", value)


def _common_type(types: Sequence["DuckDBPyType"]) -> "DuckDBPyType | None":
    """The type that holds every value of these. None where any one type would change some value."""
    stored = [_column_type(type_) for type_ in types]
    integers = all(type_.family == "integer" for type_ in stored)
    common = common_type([*stored, TYPES["int64"]] if integers else stored)
    return duckdb.sqltype(COMMON_TYPES.spell(common)) if common and COMMON_TYPES.has(common) else None


def _widened(value: Expr, stored: "DuckDBPyType", common: "DuckDBPyType", zone: str) -> Expr:
    if _column_type(common).zoned and not _column_type(stored).zoned:
        return call("timezone", zone, try_cast(value, "TIMESTAMP"))
    if stored.id == "float":
        # Through its shortest spelling, so that 0.1 stays 0.1 and does not become 0.10000000149.
        value = try_cast(value, "VARCHAR")
    return try_cast(value, str(common))


def _column_type(type_: "DuckDBPyType") -> ColumnType:
    return COMMON_TYPES.read({"decimal": str(type_), "enum": "VARCHAR"}.get(type_.id, type_.id))
