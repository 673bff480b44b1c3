"""A few of the rows that break a clause, and the query that finds them all."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, time
from decimal import Decimal
from itertools import islice

from sqlglot import exp

from contracts_dagster.checks.columns import MappedTable, Slot
from contracts_dagster.checks.subject import Subject
from contracts_dagster.engines.measures import EXAMPLES, CountWhere, Duplicates, Measure, Rows, key_names, repeated_keys
from contracts_dagster.model import Cell, Check, Column, EngineError, Sample
from contracts_dagster.model.clauses import Clause, PrimaryKey
from contracts_dagster.model.offsets import Span, Spans, hull
from contracts_dagster.model.trees import Expr, all_of, any_of, column, count_rows, limited, named, number, subquery
from contracts_dagster.sources.source import FAULT, OFFSET, PARTITION

CONTEXT_COLUMNS = 6
LONGEST_CELL = 200
_PLACES = {PARTITION: "partition", OFFSET: "offset", FAULT: "fault"}


def context(subject: Subject) -> list[Slot]:
    """The columns that identify a row in a sample: the primary key, and the table's first columns.

    An undeclared column is never shown, since it has no classification.
    """
    table = subject.table
    keys = [part for each in subject.contract.clauses_of(table) if isinstance(each, PrimaryKey) for part in each.key]
    return _shown(subject.mapped, [*keys, *table.columns], CONTEXT_COLUMNS)


def places(mapped: MappedTable) -> dict[str, str]:
    """The added columns that lead to a stream's message, each with its heading in a sample."""
    taken = {declared.name for declared in mapped.table.columns}
    shown = (name for name in _PLACES if name in mapped.stored and (name != FAULT or mapped.source.undecoded))
    return {name: f"message {_PLACES[name]}" if _PLACES[name] in taken else _PLACES[name] for name in shown}


def sampled(mapped: MappedTable, columns: Sequence[Column], beside: Sequence[Slot]) -> list[Slot]:
    """The columns of a sample: those that a clause is about, and then the context."""
    return list({slot.name: slot for slot in [*_shown(mapped, columns, 20), *beside]}.values())


def with_evidence(
    check: Check, subject: Subject, found: Mapping[Measure, Rows], beside: Sequence[Slot], *, sample: bool, query: bool
) -> Check:
    """`found` holds the clause's measures that counted something, each with the rows to look for examples in."""
    mapped, connection = subject.mapped, subject.connection
    # A check keeps its result if its sample cannot be fetched.
    with suppress(EngineError):
        if query and (failing := _failing_query(subject, list(found))):
            check = replace(check, query=connection.sql(failing))
        if sample:
            check = replace(check, sample=_sample(mapped, check, found, beside))
    return check


def cell(value: object) -> Cell:
    """A value that JSON, a terminal and Dagster's tables all take."""
    plain = _plain(value)
    shown = json.dumps(plain, ensure_ascii=False) if isinstance(plain, dict | list) else plain
    return f"{shown[: LONGEST_CELL - 1]}…" if isinstance(shown, str) and len(shown) > LONGEST_CELL else shown


def _plain(value: object) -> Cell | list[object] | dict[str, object]:
    if isinstance(value, float) and not math.isfinite(value):
        return str(Decimal(value))
    if isinstance(value, Decimal):
        return float(value) if value.is_finite() and Decimal(repr(float(value))) == value else f"{value:f}"
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, date | time):
        with suppress(OverflowError):
            value = value.astimezone(UTC) if isinstance(value, datetime) and value.tzinfo else value
        return value.isoformat()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return f"0x{value.hex()}" if isinstance(value, bytes | bytearray | memoryview) else str(value)


def _shown(mapped: MappedTable, columns: Sequence[Column], most: int) -> list[Slot]:
    tops = {top.name: top for top in (mapped.slot(each).top for each in columns) if top.state != "missing"}
    return list(islice((top for top in tops.values() if not any(part.hidden for part in top.column.walk())), most))


def _sample(mapped: MappedTable, check: Check, found: Mapping[Measure, Rows], beside: Sequence[Slot]) -> Sample | None:
    # With a LIMIT of no more than the failing rows, the scan stops at the last of them.
    clause, most = check.clause, min(EXAMPLES, check.failing_rows or EXAMPLES)
    slots = sampled(mapped, clause.columns, beside)
    headings = places(mapped) | {slot.name: slot.column.name for slot in slots}
    if not (names := list(headings)):
        return None
    written = [mapped.written[name] for name in names if name in mapped.written]
    examples: list[tuple[Cell, ...]] = []
    for measure, rows in found.items():
        if isinstance(measure, Duplicates) and measure.over:
            return _repeated_items(mapped, clause, measure)
        query = rows.select(*map(column, names + written), where=_failing(rows, measure, EXAMPLES))
        if isinstance(measure, Duplicates):
            query.set("order", exp.Order(expressions=[exp.Ordered(this=part) for part in measure.key]))
        for fetched in mapped.connection.fetch(
            limited(query, 2 * EXAMPLES if isinstance(measure, Duplicates) else most)
        ):
            row = dict(zip(names + written, fetched, strict=True))
            originals = (row.get(mapped.written.get(name, "")) for name in names)
            pairs = zip(names, originals, strict=True)
            examples.append(tuple(cell(row[name] if original is None else original) for name, original in pairs))
    return Sample(tuple(headings.values()), tuple(examples), _spans(mapped, found) if OFFSET in headings else ())


def _spans(mapped: MappedTable, found: Mapping[Measure, Rows]) -> Spans:
    spans = []
    for measure in found:
        ends = (end(this=column(OFFSET)) for end in (exp.Min, exp.Max))
        query = mapped.rows.select(column(PARTITION), *ends, where=_failing(mapped.rows, measure))
        for partition, first, last in mapped.connection.fetch(query.group_by(column(PARTITION))):
            spans.append((*[Span()] * partition, Span(first, last + 1)))
    return hull(*spans)


def _repeated_items(mapped: MappedTable, clause: Clause, measure: Duplicates) -> Sample | None:
    if any(part.hidden for each in clause.columns for part in each.walk()):
        return None
    fetched = mapped.connection.fetch(_first_keys(mapped.rows, measure, EXAMPLES))
    return Sample((clause.subject, "times"), tuple((cell(key), int(times)) for key, times, _ in fetched))


def _first_keys(rows: Rows, measure: Duplicates, most: int | None) -> exp.Select:
    keys = repeated_keys(rows, measure)
    if most is not None:
        keys.set("order", exp.Order(expressions=[exp.Ordered(this=column(name)) for name in key_names(measure.key)]))
    return keys if most is None else limited(keys, most)


def _failing(rows: Rows, measure: Measure, most_keys: int | None = None) -> Expr:
    if isinstance(measure, CountWhere):
        return measure.predicate
    assert isinstance(measure, Duplicates)
    names = key_names(measure.key)
    if most_keys or measure.elsewhere:
        keys = Rows(subquery(_first_keys(rows, measure, most_keys), "keys")).select(*map(column, names))
    else:
        keys = rows.select(*(map(named, measure.key, names) if len(names) > 1 else measure.key))
        keys.set("group", exp.Group(expressions=list(measure.key)))
        keys.set("having", exp.Having(this=exp.GT(this=count_rows(), expression=number(1))))
    if len(names) == 1:
        return exp.In(this=measure.key[0], query=exp.Subquery(this=keys))
    same = (exp.NullSafeEQ(this=column(name), expression=part) for name, part in zip(names, measure.key, strict=True))
    found = Rows(subquery(keys, "repeated")).select(number(1), where=all_of(same))
    return all_of([measure.counted, exp.Exists(this=found)])


def _failing_query(subject: Subject, measures: Sequence[Measure]) -> Expr | None:
    """None where it would need a column that exists only during the audit."""
    inside = [each for each in measures if isinstance(each, Duplicates) and each.over]
    rows = subject.rows
    query = repeated_keys(rows, inside[0]) if inside else rows.select(where=any_of(_failing(rows, m) for m in measures))
    shown_as = {
        each.rows.relation: each.shown_as for each in subject.tables_read if each.shown_as is not each.rows.relation
    }
    shown = query.transform(
        lambda node: shown_as[node].copy() if isinstance(node, exp.Table | exp.Subquery) and node in shown_as else node
    )
    temporary = {name for each in subject.tables_read for name in each.temporary}
    return None if any(each.name in temporary for each in shown.find_all(exp.Column)) else shown
