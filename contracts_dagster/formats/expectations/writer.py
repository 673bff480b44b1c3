"""Writes the clauses of one table as a Great Expectations suite."""

import math
import re
from typing import Any

from contracts_dagster.formats.serialization import json_value, to_json
from contracts_dagster.model import clauses as c
from contracts_dagster.model.patterns.translation import PYTHON, respell
from contracts_dagster.schemas.context import ExportContext, equivalent_clauses

Call = tuple[str, dict[str, Any]]
"""An expectation's type, without `expect_`, and its arguments."""

_SEVERITIES = {"error": "critical", "warning": "warning", "info": "info"}


def write(context: ExportContext) -> str:
    table, expectations = context.tables[0], []
    for clause in context.contract.clauses_of(table):
        nested = any(len(column.steps) > 1 for column in clause.columns)
        stated = [_calls(part, context) for part in equivalent_clauses(clause)]
        if (nested and not isinstance(clause, c.Expectation)) or None in stated:
            continue
        context.carry(clause)
        meta: dict[str, Any] = {"check": clause.name}
        meta |= {"pattern": clause.pattern} if isinstance(clause, c.Pattern | c.StringFormat) else {}
        meta |= {"format": clause.format} if isinstance(clause, c.StringFormat) else {}
        if isinstance(clause, c.Type):
            meta |= {"logicalType": clause.type.logical, "physicalType": clause.type.physical}
            meta |= {"description": context.description(clause.column)}
            if clause.type.logical:
                context.lose(clause, "only that it is there: Great Expectations names types by backend")
        for name, kwargs in (call for calls in stated for call in calls or ()):
            entry = {"type": f"expect_{name}", "kwargs": kwargs, "meta": {k: v for k, v in meta.items() if v}}
            described = {"description": clause.description} if clause.description else {}
            expectations.append(entry | {"severity": _SEVERITIES[clause.severity]} | described)
    suite = {"name": table.name, "expectations": expectations, "meta": {"contract": context.contract.key}}
    return to_json(suite | {"notes": context.description(table) or None})


def _calls(clause: c.Clause, context: ExportContext) -> list[Call] | None:
    names = [column.physical_name for column in clause.columns]
    on = {"column": names[0]} if names else {}
    logical = clause.columns[0].type.logical if names else None
    # Times compare only if the batch has the same kind of time, which a suite cannot know.
    plain = logical in ("string", "integer", "number", "boolean", None)
    match clause:
        case c.Type():
            length = [("column_value_lengths_to_be_between", on | {"max_value": clause.type.length})]
            return [("column_to_exist", on), *(length if clause.type.length else [])]
        case c.Columns():
            names = [column.physical_name for column in context.tables[0].columns]
            return [("table_columns_to_match_set", {"column_set": names, "exact_match": True})]
        case c.Required():
            return [("column_values_to_not_be_null", on)]
        case c.Unique():
            return [("column_values_to_be_unique", on)]
        case c.PrimaryKey():
            return [*(("column_values_to_not_be_null", {"column": name}) for name in names), _unique(names)]
        case c.Enum() if plain:
            return [("column_values_to_be_in_set", on | {"value_set": [json_value(v) for v in clause.values]})]
        case c.Pattern() | c.StringFormat() if regex := respell(clause.pattern, PYTHON):
            return [("column_values_to_match_regex", on | {"regex": regex})]
        case c.Range() if plain:
            sides = [(side, bound) for side, bound in (("min", clause.low), ("max", clause.high)) if bound]
            limits = {f"{side}_value": json_value(bound.value) for side, bound in sides}
            strict = {f"strict_{side}": True for side, bound in sides if bound.exclusive}
            return [("column_values_to_be_between", on | limits | strict)]
        case c.Length(of="characters"):
            return [("column_value_lengths_to_be_between", on | _limits(clause.minimum, clause.maximum))]
        case c.Metric():
            return _metric(clause, names)
        case c.Expectation():
            wants_column = re.match("expect_column_(?!pair_)", clause.expectation)
            return [(clause.expectation.removeprefix("expect_"), (on if wants_column else {}) | dict(clause.kwargs))]
    return None


def _unique(names: list[str]) -> Call:
    if len(names) == 1:
        return "column_values_to_be_unique", {"column": names[0]}
    return "compound_columns_to_be_unique", {"column_list": names}


def _limits(least: int | None, most: int | None) -> dict[str, Any]:
    return {key: limit for key, limit in (("min_value", least), ("max_value", most)) if limit is not None}


def _metric(metric: c.Metric, names: list[str]) -> list[Call] | None:
    operator, low, high = metric.threshold.operator, metric.threshold.limits[0], metric.threshold.limits[-1]
    if metric.metric == "rowCount":
        # Its bounds on a count are whole and inclusive.
        spans = {
            "mustBe": (math.ceil(low), math.floor(low)),
            "mustBeGreaterThan": (math.floor(low) + 1, None),
            "mustBeGreaterOrEqualTo": (math.ceil(low), None),
            "mustBeLessThan": (None, math.ceil(low) - 1),
            "mustBeLessOrEqualTo": (None, math.floor(low)),
            "mustBeBetween": (math.floor(low) + 1, math.ceil(high) - 1),
        }
        least, most = spans.get(operator, (1, 0))
        empty = least is not None and most is not None and least > most
        return None if empty else [("table_row_count_to_be_between", _limits(least, most))]
    if metric.metric == "nullValues" and metric.percent and operator == "mustBeLessOrEqualTo" and 0 <= low <= 100:
        return [("column_values_to_not_be_null", {"column": names[0], "mostly": float(1 - low / 100)})]
    if metric.metric == "duplicateValues" and metric.tolerates_none and all(part.required for part in metric.key):
        return [_unique(names)]
    if metric.metric == "missingValues" and metric.tolerates_none:
        missing = {"column": names[0], "value_set": [json_value(value) for value in metric.values or ()]}
        return [("column_values_to_not_be_null", {"column": names[0]}), ("column_values_to_not_be_in_set", missing)]
    return None
