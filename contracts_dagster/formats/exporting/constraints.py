"""The clauses that an export may turn into constraints: those for which one bad row rejects a load."""

from collections.abc import Iterator
from datetime import date, time
from decimal import Decimal
from typing import Any

from contracts_dagster.formats.exporting.context import ExportContext
from contracts_dagster.model.clauses import Clause, Enum, Metric, Pattern, Required, Type, Unique, Value
from contracts_dagster.model.schema import Column


def blocking_clauses(context: ExportContext, column: Column) -> Iterator[tuple[Clause, list[Clause]]]:
    """Each blocking clause of a column, with its `equivalent_clauses`."""
    for clause in context.clauses(column, Clause):  # type: ignore[type-abstract]
        if isinstance(clause, Type):
            continue
        if clause.blocking and not clause.schedule:
            yield clause, equivalent_clauses(clause)
        elif clause.severity != "error":
            context.lose(clause, "it only warns, and a constraint would reject the row")


def equivalent_clauses(clause: Clause) -> list[Clause]:
    """A metric that must be 0 is another spelling of `required`, `unique`, `enum` or `pattern`."""
    if not (isinstance(clause, Metric) and len(clause.key) == 1 and clause.tolerates_none):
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


def json_value(value: Value) -> str | bool | int | float:
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    return value.isoformat() if isinstance(value, date | time) else value
