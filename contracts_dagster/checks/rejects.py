"""The bad rows of files, as text for whoever sent them."""

import os
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from contracts_dagster.checks.audit import subject_of
from contracts_dagster.checks.bad_rows import mark_rows, unused_name
from contracts_dagster.checks.columns import MappedTable
from contracts_dagster.checks.positions import numbered_source
from contracts_dagster.engines.interface import Connection
from contracts_dagster.engines.measures import Rows
from contracts_dagster.model import Contract, ContractError, Report, Table, match_names
from contracts_dagster.model.trees import Expr, call, cast, column, count_rows, equal, not_null, select, subquery, when
from contracts_dagster.model.types import ColumnType
from contracts_dagster.sources.conversions.json_values import as_written
from contracts_dagster.sources.source import Locate, Origin

_ADDED = ("_failed", "_file", "_place")
_TEXTUAL = ("string", "date", "time", "timestamp", None)


@dataclass(frozen=True, kw_only=True)
class Rejects:
    object: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    withheld: Sequence[str]
    """The columns that are left out, since they may hold classified values."""
    unexplained: Sequence[str]
    """The blocking checks that did not pass, and for which no row is listed."""


def rejects_of(
    connection: Connection, contract: Contract, table: Table, locate: Locate, report: Report, now: datetime
) -> Rejects:
    """For a table that was read from files, and its report. Raises EngineError."""
    source = locate(table, contract.id)
    assert source
    stored = connection.describe(Rows(source.relation).select())
    numbered, position = numbered_source(connection, source)
    subject = subject_of(connection, contract, table, numbered, now=now, locate=locate)
    marked = mark_rows(subject, contract.clauses_of(table))
    shown = _shown(subject.mapped, list(stored))
    textual = {s.name for s in subject.mapped.slots.values() if not s.container and s.column.type.logical in _TEXTUAL}
    cells = (_text(column(name), stored[name], name in textual or name in subject.mapped.undeclared) for name in shown)
    query = Rows(subquery(marked.query, "marked"), not_null(column(marked.column)))
    found = {at: rest for at, *rest in connection.fetch(query.select(column(position), column(marked.column), *cells))}

    # The rows of a Delta table have no file and no place that would last.
    unplaced = () if source.origins else found.values()
    rows = sorted([*(value or "" for value in values), ", ".join(failed), "", ""] for failed, *values in unplaced)
    folder = os.path.commonpath([each.path.absolute().parent for each in source.origins]) if source.origins else ""
    for at, origin, place, written in _places(connection, source.origins, sorted(found)):
        (failed, *values), own = found[at], match_names(shown, written)
        values = [written[own[name]] if name in own else value or "" for name, value in zip(shown, values, strict=True)]
        rows.append([*values, ", ".join(failed), origin.path.absolute().relative_to(folder).as_posix(), place])
    return Rejects(
        object=table.name,
        header=[*shown, *(unused_name(name, shown) for name in _ADDED)],
        rows=rows,
        withheld=[name for name in stored if name not in shown],
        unexplained=[check.name for check in report.checks if check.blocks and check.clause not in marked.clauses],
    )


def _shown(mapped: MappedTable, names: Sequence[str]) -> Sequence[str]:
    """Beside a classified column an undeclared one is left out too, since it may be that one under another name."""
    slots = [mapped.slot(declared) for declared in mapped.table.columns]
    public = {slot.name for slot in slots if not any(part.hidden for part in slot.column.walk())}
    return [name for name in names if name in public] if any(each.hidden for each in mapped.table.walk()) else names


def _text(value: Expr, stored: ColumnType, textual: bool) -> Expr:
    """A JSON string keeps its quotes where no text is expected, since "12" and 12 would look alike."""
    if stored.family in ("object", "array", "map"):
        return cast(call("to_json", value), "TEXT")
    if stored.family != "json":
        return cast(value, "TEXT")
    is_string = equal(call("json_type", value), "VARCHAR")
    return when(is_string, call("json_extract_string", value, "$"), as_written(value)) if textual else as_written(value)


def _places(
    connection: Connection, origins: Sequence[Origin], positions: Sequence[int]
) -> Iterator[tuple[int, Origin, str, Mapping[str, str]]]:
    """For each of these rising positions: its file, its place there, and its cells as written where they are known."""
    first = 0
    for origin in origins if positions else ():
        count = connection.fetch(select([count_rows()], origin.rows))[0][0]
        own = [at - first for at in positions[bisect_left(positions, first) : bisect_left(positions, first + count)]]
        known = _reread(origin, set(own), count) if own else {}
        for index in own:
            yield first + index, origin, *known.get(index, (f"record {index + 1}", {}))
        first += count


def _reread(origin: Origin, wanted: set[int], count: int) -> dict[int, tuple[str, Mapping[str, str]]]:
    """Empty unless a second reading finds as many rows as the first, so that no row gets another's place."""
    found, seen = {}, 0
    with suppress(ContractError):
        for seen, row in enumerate(origin.reread() if origin.reread else (), 1):
            if seen - 1 in wanted:
                found[seen - 1] = row
    return found if seen == count else {}
