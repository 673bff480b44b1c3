"""Arithmetic as DuckDB does it."""

from typing import Any

from sqlglot import exp

from contracts_dagster.checks.sql_rules.inference import Rewrite, Untranslatable, type_of
from contracts_dagster.engines.interface import Connection
from contracts_dagster.model import Op
from contracts_dagster.model.trees import Expr, call, cast, number, when
from contracts_dagster.model.types import TYPES
from contracts_dagster.model.types.widening import FLOATS, NUMBERS

_DOUBLE = TYPES["float64"]
_MIXING = (exp.Predicate, exp.Add, exp.Sub, exp.Mul, exp.Coalesce, exp.Nullif, exp.Greatest, exp.Least)


def mean(node: Expr) -> Expr:
    """An average, with its FILTER and OVER, as a double. Spark would round that of decimals to four more places."""

    def with_function(part: Expr, function: type[exp.Sum | exp.Count]) -> Expr:
        if isinstance(part, exp.Avg):
            return function(this=part.this)
        return type(part)(**part.args | {"this": with_function(part.this, function)})

    inner = node
    while isinstance(inner, exp.Filter | exp.Window):
        inner = inner.this
    if not isinstance(inner, exp.Avg):
        return node
    return exp.Paren(this=_ratio(with_function(node, exp.Sum), with_function(node, exp.Count)))


def narrowed(node: Expr) -> Expr:
    """Beside a float of 32 bits, an exact number becomes one too. Widened instead, a stored 0.1 would be over 0.1."""
    operands = list(node.iter_expressions()) if isinstance(node, _MIXING) else []
    if not any(type_of(each) == "float32" for each in operands) or any(type_of(each) == "float64" for each in operands):
        return node

    def single(value: Any) -> Any:
        if isinstance(value, list):
            return [single(each) for each in value]
        return cast(value, "FLOAT") if isinstance(value, Expr) and type_of(value) in ("integer", "decimal") else value

    return type(node)(**{key: value if key == "query" else single(value) for key, value in node.args.items()})


def _ratio(dividend: Expr, divisor: Expr) -> Expr:
    nonzero = exp.Nullif(this=cast(divisor, "DOUBLE"), expression=number(0))
    return exp.Div(this=cast(dividend, "DOUBLE"), expression=nonzero, typed=False, safe=False)


def _divide(node: exp.Div, connection: Connection) -> Expr:
    if type_of(node.this) == "interval":
        raise Untranslatable("Take its epoch() first")
    by_zero = exp.Mul(this=cast(node.this, "DOUBLE"), expression=connection.dialect.build(Op.FLOAT, "Infinity", 64))
    zero = exp.EQ(this=cast(node.expression, "DOUBLE"), expression=number(0))
    return when(zero, by_zero, _ratio(node.this, node.expression))


def whole_quotient(dividend: Expr, divisor: Expr) -> Expr:
    return cast(exp.IntDiv(this=dividend, expression=divisor), "BIGINT")


def _divide_wholly(node: exp.IntDiv, _: Connection) -> Expr:
    if {type_of(node.this), type_of(node.expression)} != {"integer"}:
        raise Untranslatable("Cast both sides to BIGINT")
    return whole_quotient(node.this, node.expression)


def _modulo(node: exp.Mod, connection: Connection) -> Expr:
    if not {type_of(node.this), type_of(node.expression)} <= {"integer", "decimal"}:
        raise Untranslatable("Cast both sides to BIGINT or DECIMAL")
    return connection.dialect.build(Op.MOD, node.this, node.expression)


def _round(node: exp.Round, connection: Connection) -> Expr:
    places = node.args.get("decimals") or number(0)
    if type_of(node.this) not in NUMBERS or not places.is_int or abs(digits := int(places.to_py())) > 15:
        raise Untranslatable
    if type_of(node.this) not in FLOATS:
        return call("round", node.this, places)
    # As DuckDB scales it, so that 1.005 goes the same way.
    value, scale = cast(node.this, "DOUBLE"), cast(number(10 ** abs(digits)), "DOUBLE")
    if digits < 0:
        return exp.Mul(this=connection.dialect.build(Op.ROUND_TIES, _ratio(value, scale), False), expression=scale)
    return _ratio(connection.dialect.build(Op.ROUND_TIES, exp.Mul(this=value, expression=scale), False), scale)


def _total(node: exp.Sum | exp.Avg, _: Connection) -> Expr:
    """PostgreSQL would add 32-bit floats in 32 bits."""
    distinct = isinstance(node.this, exp.Distinct)
    value = node.this.expressions[0] if distinct else node.this
    if (wider := {"float32": "DOUBLE", "boolean": "INT"}.get(type_of(value) or "")) is None:
        return node
    return type(node)(this=exp.Distinct(expressions=[cast(value, wider)]) if distinct else cast(value, wider))


def _quantile(node: exp.Median | exp.PercentileCont, _: Connection) -> Expr:
    if type_of(node.this) not in ("integer", *FLOATS) or isinstance(node.this, exp.Distinct):
        raise Untranslatable("Cast its argument to DOUBLE")
    order = exp.Order(expressions=[exp.Ordered(this=node.this)])
    share = node.args.get("expression") or number(0.5)
    return exp.WithinGroup(this=call("percentile_cont", share), expression=order)


def _is_nan(node: exp.IsNan, connection: Connection) -> Expr:
    return connection.dialect.build(Op.IS_NAN, cast(node.this, "DOUBLE"), _DOUBLE)


REWRITES: dict[type[Expr], Rewrite] = {
    exp.Div: _divide,
    exp.IntDiv: _divide_wholly,
    exp.Mod: _modulo,
    exp.Round: _round,
    exp.Sum: _total,
    exp.Avg: _total,
    exp.Median: _quantile,
    exp.PercentileCont: _quantile,
    exp.IsNan: _is_nan,
}
