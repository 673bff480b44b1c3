"""Compares stored values with the bounds, enums and factors of a contract.

The contract's value is brought to the column's type here, exactly. Left to an engine, a bound may be rounded, the
column may be cast and overflow, and a timestamp may be read in the session's zone.
"""

from collections.abc import Iterable
from datetime import UTC, date, datetime, time
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from math import ceil, floor
from zoneinfo import ZoneInfo

from sqlglot import exp

from contracts_dagster.model import Dialect, EngineError, Op
from contracts_dagster.model.clauses import Bound, Value, spelled
from contracts_dagster.model.trees import Expr, any_of, cast, grouped, not_null, number, text, when
from contracts_dagster.model.types import NUMERIC, TYPES, ColumnType

# By whether the bound is the lower one, and whether it is exclusive.
_BREAKS = {(True, False): exp.LT, (True, True): exp.LTE, (False, False): exp.GT, (False, True): exp.GTE}


def outside(dialect: Dialect, value: Expr, stored: ColumnType, low: Bound | None, high: Bound | None) -> Expr:
    """Whether a number breaks a bound. The constant FALSE if no value of its type can."""
    tests = [_beyond(dialect, value, stored, bound, lower) for bound, lower in ((low, True), (high, False)) if bound]
    return any_of(test for test in tests if test is not None)


def out_of_range(
    dialect: Dialect, value: Expr, stored: ColumnType, zone: str, low: Bound | None, high: Bound | None
) -> Expr:
    if stored.family in NUMERIC:
        return outside(dialect, value, stored, low, high)
    tests = []
    for bound, lower in ((low, True), (high, False)):
        if bound:
            if (limit := constant(dialect, bound.value, stored, zone)) is None:
                raise EngineError(f"{spelled(bound.value)} cannot be compared with values stored as {stored.name}")
            tests.append(_BREAKS[lower, bound.exclusive](this=value, expression=limit))
    return any_of(tests)


def one_of(dialect: Dialect, value: Expr, stored: ColumnType, zone: str, values: Iterable[Value]) -> Expr:
    constants = [found for each in values if (found := constant(dialect, each, stored, zone)) is not None]
    return exp.In(this=value, expressions=constants) if constants else when(not_null(value), exp.false())


def constant(dialect: Dialect, value: Value, stored: ColumnType, zone: str) -> Expr | None:
    """The contract's value in the stored type, or None if no value of that type can equal it."""
    if stored.family == "string":
        return text(spelled(value))
    if stored.family == "boolean":
        return {"true": exp.true(), "false": exp.false()}.get(spelled(value).lower())
    if stored.family in NUMERIC:
        if (amount := _amount(value)) is None:
            return None
        if stored.family == "float":
            return _float(dialect, amount, stored)
        if (span := stored.span) is None:
            return dialect.build(Op.DECIMAL, str(amount))
        unit, least, most = span
        return _decimal(dialect, amount) if least <= amount <= most and Fraction(amount) % unit == 0 else None
    if stored.family in ("date", "time", "timestamp"):
        moment = _moment(value, stored, ZoneInfo(zone))
        return None if moment is None else dialect.build(Op.TIME_LITERAL, str(moment), stored)
    raise EngineError(f"values stored as {stored.name} cannot be compared with a constant")


def not_multiple(dialect: Dialect, value: Expr, stored: ColumnType, factor: Decimal) -> Expr:
    """Whether a number is no multiple of the factor. The constant FALSE if every value of its type is one."""
    if stored.family == "float":
        return _float_not_multiple(dialect, value, stored, factor)
    if stored.family not in NUMERIC:
        raise EngineError(f"values stored as {stored.name} are not numbers")
    if span := stored.span:
        unit, least, most = span
        # The smallest multiple that the column can hold: of 0.4, in a column of integers, it is 2.
        step = (Fraction(factor) / unit).numerator * unit
        if step == unit:
            return exp.false()
        if step > max(most, -least):
            return exp.NEQ(this=value, expression=number(0))
        divisor = _decimal(dialect, step)
    else:
        divisor = dialect.build(Op.DECIMAL, str(factor))
    return exp.NEQ(this=dialect.build(Op.MOD, value, divisor), expression=number(0))


def _float_not_multiple(dialect: Dialect, value: Expr, stored: ColumnType, factor: Decimal) -> Expr:
    """A float counts as its shortest spelling: 19.99 is a multiple of 0.01, and 0.1 + 0.2 is none of 0.1.

    The quotient of two whole floats is correctly rounded, so the nearest multiple can be rebuilt and compared.
    """
    ratio, double = Fraction(factor), TYPES["float64"]
    above, below = (_float(dialect, Decimal(part), double) for part in (ratio.numerator, ratio.denominator))
    wide = cast(value, "DOUBLE") if stored.bits == 32 else value
    times = dialect.build(Op.ROUND, _quotient(exp.Mul(this=wide, expression=below), above))
    nearest = _quotient(exp.Mul(this=times, expression=above), below)
    differs = exp.NEQ(this=cast(nearest, "FLOAT") if stored.bits == 32 else nearest, expression=value)
    # Beyond this, floats are further apart than multiples. Only infinity is then no multiple.
    coarse = exp.GTE(this=exp.Abs(this=wide), expression=_float(dialect, factor * 2**52, double))
    return when(coarse, exp.EQ(this=exp.Abs(this=wide), expression=dialect.build(Op.FLOAT, "Infinity", 64)), differs)


def _quotient(dividend: Expr, divisor: Expr) -> Expr:
    return exp.Div(this=grouped(dividend), expression=divisor, typed=False, safe=False)


def _beyond(dialect: Dialect, value: Expr, stored: ColumnType, bound: Bound, lower: bool) -> Expr | None:
    breaks = _BREAKS[lower, bound.exclusive]
    if (limit := _amount(bound.value)) is None:
        raise EngineError(f"{spelled(bound.value)} cannot be compared with values stored as {stored.name}")
    if stored.family == "float":
        return breaks(this=value, expression=_float(dialect, limit, stored))
    if (span := stored.span) is None:
        return breaks(this=value, expression=dialect.build(Op.DECIMAL, str(limit)))
    unit, least, most = span
    if not least <= limit <= most:
        return not_null(value) if (limit > most) == lower else None
    if not bound.exclusive and limit == (least if lower else most):
        return None
    rounded = ceil if lower != bound.exclusive else floor
    return breaks(this=value, expression=_decimal(dialect, rounded(Fraction(limit) / unit) * unit))


def _amount(value: Value) -> Decimal | None:
    try:
        amount = Decimal(value) if isinstance(value, str | Decimal) else None
    except InvalidOperation:
        return None
    return None if amount is None or amount.is_nan() else amount


def _decimal(dialect: Dialect, amount: Fraction | Decimal | int) -> Expr:
    exact, places = Fraction(amount), 0
    while exact.denominator != 1:
        exact, places = exact * 10, places + 1
    digits = f"{Decimal(f'{exact.numerator}e-{places}'):f}"
    return dialect.build(Op.DECIMAL, digits) if places or abs(exact) >= 2**63 else number(digits)


def _float(dialect: Dialect, amount: Decimal, stored: ColumnType) -> Expr:
    if stored.bits == 32 and abs(amount) < Decimal("3.4e38"):
        return dialect.build(Op.FLOAT, str(amount), 32)
    if amount.is_finite() and abs(amount.adjusted()) < 15 and len(f"{amount:f}") <= 15:
        return number(f"{amount:f}")
    return dialect.build(Op.FLOAT, repr(float(amount)).replace("inf", "Infinity"), 64)


def _moment(value: Value, stored: ColumnType, zone: ZoneInfo) -> date | time | None:
    try:
        if isinstance(value, str):
            value = time.fromisoformat(value) if stored.family == "time" else datetime.fromisoformat(value)
        if stored.family == "time" or not isinstance(value, date):
            return value if stored.family == "time" and isinstance(value, time) else None
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        moment = moment if moment.tzinfo else moment.replace(tzinfo=zone)
        if stored.family == "date":
            return moment.date() if moment.time() == time() else None
        # A zoned moment keeps its own offset, as converting the year 1 or 9999 would overflow.
        return moment if stored.zoned else moment.astimezone(UTC if zone.key == "UTC" else zone).replace(tzinfo=None)
    except (ValueError, OverflowError):
        return None
