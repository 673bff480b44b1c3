"""Trino's forms for a SQL rule that is translated from DuckDB's dialect."""

from sqlglot import exp

from contracts_dagster.engines.rule_forms import COMMON, Form, failing_with, part_or_empty, with_escape, word_of
from contracts_dagster.model.trees import Expr, call, when

_PARTS = {"DOY": "day_of_year", "WEEK": "week_of_year"}


def _right(value: Expr, length: Expr) -> Expr:
    return call("reverse", call("substr", call("reverse", value), 1, length))


FORMS: dict[str, Form] = COMMON | {
    # A moment carries its zone, in which functions work.
    "Column": lambda node: call("at_timezone", node, "UTC") if word_of(node) == "timestamptz" else node,
    "IntDiv": lambda node: exp.Div(this=node.this, expression=node.expression, typed=True, safe=False),
    "Like": with_escape,
    "Left": lambda node: call("substr", node.this, 1, node.expression),
    "Right": lambda node: _right(node.this, node.expression),
    "right": lambda node: _right(*node.expressions),
    "SplitPart": lambda node: part_or_empty(
        node, call("split_part", node.this, node.args["delimiter"], node.args["part_index"])
    ),
    # With nothing to look for, it would put the replacement between all characters.
    "Replace": lambda node: when(call("length", node.expression).eq(0), node.this, node),
    "Extract": lambda node: call(_PARTS.get(node.name, node.name.lower()), node.expression),
    "fail": failing_with("fail"),
}
