"""How a dialect spells the parts of a translated SQL rule, where that is not as PostgreSQL and Spark do.

A form takes a node and gives its spelling, or None if the server is not known to answer it as DuckDB does. It is
listed under the name of sqlglot's class, or of the function that the translation calls. Two functions are only forms:
`date_add(unit, amount, clock)`, and `fail(test, words, value)`, which raises an error where the test is true. A dialect
has `fail` if its NaN is not ordered as DuckDB's, or if its functions give NaN where DuckDB's raise.
"""

from collections.abc import Callable
from typing import Any

from sqlglot import exp

from contracts_dagster.model import Dialect
from contracts_dagster.model.trees import Expr, binary, call, equal, not_null, when

Form = Callable[[Any], Expr | None]


def in_form(dialect: Dialect, node: Expr) -> Expr | None:
    form = (dialect.rule_forms or {}).get(node.name if isinstance(node, exp.Anonymous) else type(node).__name__)
    return form(node) if form else node


def word_of(node: Expr) -> str | None:
    """The type that a part of a rule has in DuckDB, if it is known."""
    word: str | None = node.meta.get("word")
    return word


def refused(names: str) -> dict[str, Form]:
    return dict.fromkeys(names.split(), lambda _: None)


def calling(function: str, *keys: str) -> Form:
    """The same arguments, or those under these keys, for a function of another name."""
    return lambda node: call(function, *([node.args[key] for key in keys if node.args.get(key)] or node.expressions))


def failing_with(function: str) -> Form:
    """The form `fail`, for a server with a function that raises its argument as an error."""

    def form(node: exp.Anonymous) -> Expr:
        test, words, value = node.expressions
        return when(test, call(function, words), value)

    return form


def without_nulls(node: exp.Greatest | exp.Least) -> Expr:
    """For a server on which one NULL makes the result NULL."""
    values = [node.this, *node.expressions]
    return (
        call(node.key, *(exp.Coalesce(this=value, expressions=values) for value in values)) if values[1:] else values[0]
    )


def with_escape(node: exp.Like) -> Expr:
    """For a server whose LIKE has no escape character unless one is named."""
    test = exp.Escape(this=exp.Like(this=node.this, expression=node.expression), expression=exp.Literal.string("\\"))
    return exp.Paren(this=exp.Not(this=test) if node.args.get("negate") else test)


def trim_function(node: exp.Trim) -> Expr:
    return call(
        {"LEADING": "LTRIM", "TRAILING": "RTRIM"}.get(node.args["position"], "TRIM"), node.this, node.expression
    )


def part_or_empty(node: exp.SplitPart, part: Expr) -> Expr:
    return when(not_null(node.this), exp.Coalesce(this=part, expressions=[exp.Literal.string("")]))


def ties_to_even(value: Expr, to_even: bool) -> Expr:
    """ROUND_TIES for a server whose `round` takes ties away from zero."""
    if not to_even:
        return call("ROUND", value)
    is_tie = equal(binary(exp.Mul, binary(exp.Sub, value, call("FLOOR", value)), 2), 1)
    return when(is_tie, binary(exp.Mul, call("ROUND", binary(exp.Div, value, 2)), 2), call("ROUND", value))


def _is(node: exp.Is) -> Expr:
    """Not every server has IS TRUE."""
    if isinstance(node.expression, exp.Null):
        return node
    test = exp.Coalesce(this=equal(node.this, node.expression), expressions=[exp.false()])
    return exp.Not(this=test) if node.args.get("negate") else test


COMMON: dict[str, Form] = {
    **refused("Escape WithinGroup Any All"),
    "Is": _is,
    "Join": lambda node: None if node.method else node,
    "Greatest": without_nulls,
    "Least": without_nulls,
    "Distinct": lambda node: (
        None if node.args.get("on") or any(isinstance(it, exp.Tuple) for it in node.expressions) else node
    ),
    "concat": lambda node: binary(exp.DPipe, *node.expressions),
}
"""What the forms of a dialect start from."""
STATISTICS = "Stddev StddevSamp StddevPop Variance VariancePop Corr CovarPop CovarSamp"
