"""Takes many measures in few queries."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from sqlglot import exp

from contracts_dagster.engines.interface import Connection
from contracts_dagster.engines.measures import Aggregate, CountWhere, Duplicates, Measure, Rows, surplus_query
from contracts_dagster.engines.references import references
from contracts_dagster.model import EngineError, Unavailable
from contracts_dagster.model.trees import Expr, any_of, count_rows, count_where

Scanned = CountWhere | Aggregate


def answer(connection: Connection, measures: Mapping[Measure, Rows]) -> dict[Measure, Any]:
    """Each measure's value on its rows, or the EngineError that stopped it."""
    answers: dict[Measure, Any] = {}
    scans: defaultdict[Rows, list[Scanned]] = defaultdict(list)
    for measure, rows in measures.items():
        if isinstance(measure, Duplicates):
            # In a query of its own, since its memory grows with the table.
            answers[measure] = _count(connection, surplus_query(rows, measure))
        elif isinstance(measure, CountWhere) and measure.never:
            answers[measure] = 0
        elif isinstance(measure, CountWhere) and _is_join(connection, measure.predicate):
            # As a filter, every engine plans a subquery as a join. Not every engine takes one inside an aggregate.
            answers[measure] = _count(connection, rows.select(count_rows(), where=measure.predicate))
        else:
            scans[rows].append(measure)
    for rows, together in scans.items():
        answers |= _from_likely_rows(connection, rows, together)
        together = [measure for measure in together if measure not in answers]
        for first in range(0, len(together), connection.widest_query):
            answers |= _scan(connection, rows, together[first : first + connection.widest_query])
    return answers


def _is_join(connection: Connection, predicate: Expr) -> bool:
    return bool(references(predicate) if connection.billed else predicate.find(exp.Select))


def _from_likely_rows(connection: Connection, rows: Rows, measures: Sequence[Scanned]) -> dict[Measure, Any]:
    """Where nothing else needs a column of all the rows, as when freshness is checked alone, a few may settle it."""
    reading = [each for each in measures if isinstance(each, CountWhere) or each.aggregate.find(exp.Column)]
    likely = [each.likely for each in reading if isinstance(each, Aggregate) and each.likely]
    if not likely or len(likely) < len(reading):
        return {}
    found = _scan(connection, rows.only(any_of(likely)), reading)
    return {measure: value for measure, value in found.items() if value is not None}


def _count(connection: Connection, query: exp.Select) -> int | EngineError:
    try:
        return int(connection.fetch(query)[0][0])
    except EngineError as error:
        return error


def _scan(connection: Connection, rows: Rows, measures: Sequence[Scanned]) -> dict[Measure, Any]:
    aggregates = (count_where(each.predicate) if isinstance(each, CountWhere) else each.aggregate for each in measures)
    try:
        return dict(zip(measures, connection.fetch(rows.select(*aggregates))[0], strict=True))
    except EngineError as error:
        if len(measures) == 1 or isinstance(error, Unavailable):
            return dict.fromkeys(measures, error)
    half = len(measures) // 2
    return _scan(connection, rows, measures[:half]) | _scan(connection, rows, measures[half:])
