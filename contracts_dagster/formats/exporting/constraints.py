"""Which clauses a format may turn into hard constraints: those that let no row through."""

from collections.abc import Iterator
from datetime import date, time
from decimal import Decimal
from typing import Any

from contracts_dagster.formats.exporting.ledger import Ledger
from contracts_dagster.model.clauses import Clause, Enum, Metric, Pattern, Required, Type, Unique, Value
from contracts_dagster.model.schema import Column


def hard_clauses(ledger: Ledger, column: Column) -> Iterator[tuple[Clause, list[Clause]]]:
    """Each clause of a column that rejects a load, with the plain clauses that together say the same."""
    for clause in ledger.clauses(column, Clause):  # type: ignore[type-abstract]
        if isinstance(clause, Type):
            continue
        if clause.blocking and not clause.schedule:
            yield clause, plain_clauses(clause)
        elif clause.severity != "error":
            ledger.excuse(clause, "it only warns, and a constraint would reject the row")


def plain_clauses(clause: Clause) -> list[Clause]:
    """A metric that must be 0 is another spelling of `required`, `unique`, `enum` or `pattern`."""
    if not (isinstance(clause, Metric) and len(clause.key) == 1 and tolerates_none(clause)):
        return [clause]
    same: dict[str, Any] = {"name": clause.name, "object": clause.object, "column": clause.key[0]}
    if clause.metric == "nullValues" or (clause.metric == "missingValues" and not clause.values):
        return [Required(**same)]
    if clause.metric == "duplicateValues":
        return [Unique(**same)]
    parts: list[Clause] = []
    if clause.metric == "invalidValues":
        parts += [Enum(**same, values=clause.values)] if clause.values else []
        parts += [Pattern(**same, pattern=clause.pattern)] if clause.pattern else []
    return parts or [clause]


def tolerates_none(metric: Metric) -> bool:
    operator, limit = metric.threshold.operator, metric.threshold.limits[0]
    below_one = operator == "mustBeLessThan" and 0 < limit <= 1 and not metric.percent
    return below_one or (operator in ("mustBe", "mustBeLessOrEqualTo") and limit == 0)


def json_value(value: Value) -> str | bool | int | float:
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    return value.isoformat() if isinstance(value, date | time) else value
