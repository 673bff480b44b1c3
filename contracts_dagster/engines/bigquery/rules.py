"""BigQuery's forms for a SQL rule that is translated from DuckDB's dialect."""

from sqlglot import exp

from contracts_dagster.engines.rule_forms import (
    COMMON,
    STATISTICS,
    Form,
    calling,
    failing_with,
    part_or_empty,
    refused,
    trim_function,
    word_of,
)
from contracts_dagster.model.trees import Expr, call, cast_to, number

_PARTS = {"WEEK": "ISOWEEK", "DOY": "DAYOFYEAR"}


def _part(unit: str) -> Expr:
    return exp.var(_PARTS.get(unit, unit))


def _cast(node: exp.Cast) -> Expr | None:
    """It has no float of 32 bits, and a cast to a decimal takes no scale."""
    is_bare_decimal = node.to.is_type(exp.DataType.Type.DECIMAL) and not node.to.expressions
    return None if node.to.is_type(exp.DataType.Type.FLOAT) or is_bare_decimal else node


def _product(node: exp.Mul) -> Expr:
    """That of two NUMERICs is rounded to nine places."""
    if not word_of(node.this) == word_of(node.expression) == "decimal":
        return node
    return exp.Mul(this=cast_to(node.this, "BIGNUMERIC"), expression=node.expression)


def _whole(node: exp.Floor | exp.Ceil) -> Expr:
    """Of an integer it would give a float."""
    return exp.Paren(this=node.this) if word_of(node.this) == "integer" else node


def _round(node: exp.Anonymous) -> Expr | None:
    return None if word_of(node.expressions[0]) == "integer" else node


def _like(node: exp.Like) -> Expr | None:
    """Only a constant pattern without a backslash, which is an escape there that cannot be turned off."""
    pattern = (
        node.expression.expressions[0]
        if node.expression.name == "replace" and not node.expression.is_string
        else node.expression
    )
    if pattern.find(exp.Column, exp.Select) or any("\\" in each.name for each in pattern.find_all(exp.Literal)):
        return None
    return exp.Like(**node.args | {"expression": pattern})


def _split_part(node: exp.SplitPart) -> Expr:
    position = call("SAFE_ORDINAL", number(node.args["part_index"].name))
    parts = call("SPLIT", node.this, node.args["delimiter"])
    return part_or_empty(node, exp.Bracket(this=parts, expressions=[position]))


def _added(node: exp.Anonymous) -> Expr:
    unit, amount, clock = node.expressions
    return call("DATETIME_ADD", clock, exp.Interval(this=amount, unit=exp.var(unit.name)))


FORMS: dict[str, Form] = COMMON | {
    **refused(f"{STATISTICS} Tuple Values WindowSpec"),
    "TableAlias": lambda node: None if node.columns else node,
    "Cast": _cast,
    "Mul": _product,
    "Floor": _whole,
    "Ceil": _whole,
    "round": _round,
    "Like": _like,
    "IntDiv": calling("DIV", "this", "expression"),
    "Mod": calling("MOD", "this", "expression"),
    "Trim": trim_function,
    "StrPosition": calling("STRPOS", "this", "substr"),
    "SplitPart": _split_part,
    "cardinality": calling("ARRAY_LENGTH"),
    "Extract": lambda node: exp.Extract(this=_part(node.name), expression=node.expression),
    "date_trunc": lambda node: call("DATETIME_TRUNC", node.expressions[1], _part(node.expressions[0].name)),
    "date_add": _added,
    "fail": failing_with("ERROR"),
}
