"""Reads the custom properties about loads: `divertUpTo`, `immutable`, `window` and `volatile`.

Another tool may use these names. So a value that is not ours is a warning, and leaves the contract as strict as it
is without it.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from typing import Any

from contracts_dagster.model.clauses import Clause, Diverted, Immutable, PrimaryKey, unenforced
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.document import Pointer
from contracts_dagster.model.durations import duration_words, parse_duration
from contracts_dagster.model.odcs.reader import Reader, short_hash
from contracts_dagster.model.odcs.references import find_column
from contracts_dagster.model.problems import Problem, nearest
from contracts_dagster.model.schema import Column, Table, Window

_LIMIT = re.compile(r"([-+]?(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})) ?(%?)")
_WINDOW = "Write it like `{column: created_at, last: 7d}`."
_FLAG = "Write true or false, without quotes."


class _Unusable(Exception):
    def __init__(self, reason: str, fix: str) -> None:
        super().__init__(reason)
        self.reason, self.fix = reason, fix


def read_volatile(reader: Reader, at: Pointer) -> bool:
    try:
        return _flag(reader, at, "volatile")
    except _Unusable as fault:
        _warn(reader, at, "volatile", "", fault)
        return False


def read_window(reader: Reader, table: Table) -> Window | None:
    try:
        at = _value(reader, table.at, "window")
        return _window(reader, table, at) if at else None
    except _Unusable as fault:
        _warn(reader, table.at, "window", ", so row rules cover every row", fault)
        return None


def load_clauses(reader: Reader, tables: Sequence[Table], others: Sequence[Clause]) -> Iterator[Clause]:
    """`others` are the contract's other clauses. They keep their names: a rule may have the id `diverted`."""
    taken = {(clause.object, clause.name) for clause in others}
    keys = {clause.object: clause.key for clause in others if isinstance(clause, PrimaryKey)}
    for table in tables:
        found = [_immutable(reader, table, column, keys.get(table.name, ())) for column in table.walk()]
        for clause in filter(None, (*found, _diverted(reader, table))):
            name = clause.name
            while (table.name, name) in taken:
                name += f"_{short_hash(clause.kind)}"
            yield replace(clause, name=name)


def load_warnings(contract: Contract) -> Iterator[Problem]:
    """Warnings for settings that are valid, but probably not what the author meant."""
    reader = Reader(contract.document)
    for table in contract.tables:
        for column in (column for column in table.walk() if column.volatile):
            _warn_of_volatile(reader, column, contract.clauses_of(table))
        _warn_of_limit(reader, contract.clauses_of(table))
        _warn_of_window(reader, contract, table)
    yield from reader.problems


def _warn_of_volatile(reader: Reader, column: Column, clauses: Sequence[Clause]) -> None:
    at, head = reader.custom_values(column.at, "volatile")[0], f"`{column.path}` is volatile, but"
    for clause in clauses:
        if isinstance(clause, Immutable) and column in clause.column.walk():
            cause = f"{head} a load that changes it is rejected: `{clause.subject}` is immutable."
            reader.warn(at, cause, "Remove one of the two.")
        elif isinstance(clause, PrimaryKey) and column in clause.key:
            cause = f"{head} is in the primary key, so a row cannot be found again in the next build."
            reader.warn(at, cause, "Remove `volatile`, or use a key that comes from the data.")


def _warn_of_limit(reader: Reader, clauses: Sequence[Clause]) -> None:
    everything = next((c for c in clauses if isinstance(c, Diverted) and c.percent and c.limit == 100), None)
    if everything and not any(clause.measures_volume and clause.blocking for clause in clauses):
        cause = "Every row of a load may be diverted, so a load of only bad rows is published as an empty one."
        reader.warn(everything.at, cause, "Lower `divertUpTo`, or add a `rowCount` rule.")


def _warn_of_window(reader: Reader, contract: Contract, table: Table) -> None:
    latency = min((v for v in contract.promised("latency", table) if isinstance(v, timedelta)), default=timedelta())
    if table.window and table.window.last < latency:
        cause = f"The window is shorter than the latency of {duration_words(latency)}"
        at = reader.custom_values(table.at, "window")[0]
        reader.warn(at, f"{cause}, so a row may arrive too old to be checked.", "Make the window longer.")


def _diverted(reader: Reader, table: Table) -> Diverted | None:
    try:
        if not (at := _value(reader, table.at, "divertUpTo")):
            return None
        limit, percent = _limit(reader, at)
    except _Unusable as fault:
        _warn(reader, table.at, "divertUpTo", ", so no row is diverted", fault)
        return None
    return Diverted(**_identity(reader, table, None, "divertUpTo", "diverted"), limit=limit, percent=percent)


def _limit(reader: Reader, at: Pointer) -> tuple[Decimal, bool]:
    fix = 'Write a number of rows, such as 10, or a share of the load, such as "0.1%".'
    if not (match := _LIMIT.fullmatch(reader.text(at).strip())):
        raise _Unusable(f"{_shown(reader, at)} is no limit", fix)
    limit, percent = Decimal(match[1]), bool(match[2])
    if limit < 0:
        raise _Unusable(f"{_shown(reader, at)} is negative", fix)
    if percent and limit > 100:
        raise _Unusable(f"{_shown(reader, at)} is more than the whole load", fix)
    if not percent and limit != int(limit):
        raise _Unusable(f"{_shown(reader, at)} is no whole number of rows", fix)
    return (abs(limit) if percent else Decimal(int(limit))), percent


def _immutable(reader: Reader, table: Table, column: Column, key: tuple[Column, ...]) -> Clause | None:
    try:
        if not _flag(reader, column.at, "immutable"):
            return None
        if len(column.steps) > 1:
            holder = next(top for top in table.columns if column in top.walk())
            raise _Unusable("only a top-level column can be immutable", f"Move it to `{holder.path}`, as a whole.")
        if not key:
            reason = f"`{table.name}` has no primary key by which to find a published row"
            raise _Unusable(reason, "Set `primaryKey: true` on the columns that identify a row.")
        if column in key:
            reason = "it is in the primary key, and a row with another key is another row"
            raise _Unusable(reason, "Set it on the columns whose values must not change.")
    except _Unusable as fault:
        fields = _identity(reader, table, column, "immutable", "immutable")
        words = f"{column.path} never changes once it is published"
        return unenforced(fields | {"fix": fault.fix}, "immutable", words, fault.reason)
    return Immutable(**_identity(reader, table, column, "immutable", "immutable"), key=key)


def _window(reader: Reader, table: Table, at: Pointer) -> Window:
    keys = reader.document.get(at)
    if not isinstance(keys, dict):
        raise _Unusable(f"{_shown(reader, at)} names no column and length of time", _WINDOW)
    if unknown := next((key for key in keys if key not in ("column", "last")), None):
        match = nearest(unknown, ("column", "last"))
        raise _Unusable(f"it has the unknown key `{unknown[:60]}`", f"Did you mean `{match}`?" if match else _WINDOW)
    if missing := next((key for key in ("column", "last") if keys.get(key) in (None, "")), None):
        raise _Unusable(f"it has no `{missing}`", _WINDOW)
    column = _window_column(reader, table, (*at, "column"))
    with suppress(ValueError):
        if last := parse_duration(reader.text((*at, "last"))):
            return Window(column, last)
    fix = "Write a number above 0 and its unit, such as 36h or 7d."
    raise _Unusable(f"{_shown(reader, (*at, 'last'))} is no length of time", fix)


def _window_column(reader: Reader, table: Table, at: Pointer) -> Column:
    times = [column for column in table.columns if column.type.logical in ("date", "timestamp")]
    column = find_column(table, reader.text(at))
    if column and column in times:
        return column
    names = [time.path for time in times]
    fix = f"Use one of: {', '.join(names[:30])}." if names else "Give the table a column of one of those types."
    if column:
        raise _Unusable(f"`{column.path}` is no top-level date or timestamp", fix)
    match = nearest(reader.text(at), names)
    fix = f"Did you mean `{match}`?" if match else fix if names else "Name a date or timestamp of the table."
    raise _Unusable(f"{_shown(reader, at)} is no column of `{table.name}`", fix)


def _flag(reader: Reader, holder: Pointer, name: str) -> bool:
    at = _value(reader, holder, name)
    if at and not isinstance(reader.document.get(at), bool):
        raise _Unusable(f"{_shown(reader, at)} is neither true nor false", _FLAG)
    return bool(at and reader.document.get(at))


def _value(reader: Reader, holder: Pointer, name: str) -> Pointer | None:
    found = reader.custom_values(holder, name)
    values = [reader.document.get(at) for at in found]
    if any(value != values[0] or type(value) is not type(values[0]) for value in values[1:]):
        raise _Unusable("it is set twice", "Keep one of them.")
    return found[0] if found else None


def _identity(reader: Reader, table: Table, column: Column | None, name: str, label: str) -> dict[str, Any]:
    return reader.identity(reader.custom_values((column or table).at, name)[0][:-1], table, column, label)


def _warn(reader: Reader, holder: Pointer, name: str, effect: str, fault: _Unusable) -> None:
    reader.warn(reader.custom_values(holder, name)[-1], f"`{name}` is ignored{effect}: {fault.reason}.", fault.fix)


def _shown(reader: Reader, at: Pointer) -> str:
    value = reader.document.get(at)
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return "an empty value" if value in (None, "") else f"`{' '.join(reader.text(at).split())[:60]}`"
