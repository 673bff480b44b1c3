"""Dates and timestamps as DuckDB treats them, in a session whose zone is UTC."""

import re
from zoneinfo import available_timezones

from sqlglot import exp

from contracts_dagster.checks.sql_rules.inference import Rewrite, Untranslatable, type_of
from contracts_dagster.checks.sql_rules.numbers import whole_quotient
from contracts_dagster.engines.interface import Connection
from contracts_dagster.model import Op
from contracts_dagster.model.trees import Expr, binary, call, cast, number, text
from contracts_dagster.model.types import TYPES
from contracts_dagster.model.types.widening import MOMENTS

_SECONDS = {"SECOND": 1, "MINUTE": 60, "HOUR": 3600, "DAY": 86_400}
_IN_A_YEAR = {"MONTH": 12, "QUARTER": 4, "YEAR": 1}
_UNITS = (*_SECONDS, "WEEK", *_IN_A_YEAR)
_PARTS: dict[type[Expr], str] = {
    exp.Year: "YEAR",
    exp.Quarter: "QUARTER",
    exp.Month: "MONTH",
    exp.Week: "WEEK",
    exp.Day: "DAY",
    exp.Hour: "HOUR",
    exp.Minute: "MINUTE",
    exp.Second: "SECOND",
    exp.DayOfWeek: "DOW",
    exp.DayOfWeekIso: "ISODOW",
    exp.DayOfYear: "DOY",
    exp.TimeToUnix: "EPOCH",
}


def known_by_name(node: Expr) -> Expr:
    """One spelling for what DuckDB has several of."""
    if "nested" in node.meta:
        # A typed view, which is in the engine's dialect already. A copy keeps the walk out of it.
        return node.copy()
    arguments = node.expressions if isinstance(node, exp.Anonymous) else []
    name = node.name.lower() if len(arguments) == 2 and arguments[0].is_string else ""
    if type(node) in _PARTS:
        return exp.Extract(this=exp.var(_PARTS[type(node)]), expression=node.this.transform(known_by_name))
    if name in ("date_part", "datepart"):
        return exp.Extract(this=arguments[0], expression=arguments[1].transform(known_by_name))
    if name == "timezone":
        return exp.AtTimeZone(this=arguments[1].transform(known_by_name), zone=arguments[0])
    if type(node) is exp.Date and not node.args.get("zone"):
        return cast(node.this.transform(known_by_name), "DATE")
    if isinstance(node, exp.DateTrunc):
        return exp.TimestampTrunc(this=node.this.transform(known_by_name), unit=node.args["unit"])
    return node


def _unit(written: Expr | None, known: tuple[str, ...]) -> str:
    name = written.name.upper().removesuffix("S") if isinstance(written, exp.Var | exp.Literal) else ""
    if name not in known:
        raise Untranslatable(f"Use one of the units {', '.join(known).lower()}")
    return name


def _clock(value: Expr) -> Expr:
    if type_of(value) not in MOMENTS:
        raise Untranslatable("Cast its argument to DATE, TIMESTAMP or TIMESTAMPTZ")
    return cast(value, "TIMESTAMPNTZ")


def _start(unit: str, value: Expr) -> Expr:
    return cast(call("date_trunc", text(unit), _clock(value)), "TIMESTAMPNTZ")


def _micros(connection: Connection, clock: Expr) -> Expr:
    return connection.dialect.build(Op.EPOCH, clock, TYPES["timestamp_ntz"])


def _part(unit: str, clock: Expr) -> Expr:
    return cast(call("floor", exp.Extract(this=exp.var(unit), expression=clock)), "INT")


def _edges(unit: str, start: Expr, end: Expr, connection: Connection) -> Expr:
    """How many times the unit turns over between two moments, which is not how many whole units lie between."""
    if unit == "WEEK":
        return whole_quotient(_edges("DAY", start, end, connection), number(7))
    if unit in _SECONDS:
        first, last = (_micros(connection, _start(unit, side)) for side in (start, end))
        return whole_quotient(binary(exp.Sub, last, first), number(_SECONDS[unit] * 10**6))
    years, within = (binary(exp.Sub, _part(part, _clock(end)), _part(part, _clock(start))) for part in ("YEAR", unit))
    turns = exp.Mul(this=years, expression=number(_IN_A_YEAR[unit]))
    return years if unit == "YEAR" else exp.Add(this=turns, expression=within)


def _extract(node: exp.Extract, connection: Connection) -> Expr:
    unit, value = _unit(node.this, (*_UNITS, "DOW", "ISODOW", "DOY", "EPOCH")), node.expression
    if unit == "EPOCH":
        if type_of(value) == "interval" and isinstance(span := value.unnest(), exp.Sub):
            last, first = (_micros(connection, _clock(side)) for side in (span.this, span.expression))
            micros: Expr = exp.Sub(this=last, expression=first)
        else:
            micros = _micros(connection, _clock(value))
        return exp.Div(this=cast(micros, "DOUBLE"), expression=number(10**6), typed=False, safe=False)
    if unit in ("DOW", "ISODOW"):
        since_monday = binary(exp.Sub, *(_micros(connection, _start(start, value)) for start in ("DAY", "WEEK")))
        day = exp.Add(this=whole_quotient(since_monday, number(86_400 * 10**6)), expression=number(1))
        return day if unit == "ISODOW" else exp.Mod(this=exp.Paren(this=day), expression=number(7))
    return _part(unit, _clock(value))


def _truncate(node: exp.TimestampTrunc, _: Connection) -> Expr:
    start = _start(_unit(node.args.get("unit"), _UNITS), node.this)
    return cast(start, "TIMESTAMPTZ") if type_of(node.this) == "timestamptz" else start


def _at_zone(node: exp.AtTimeZone, connection: Connection) -> Expr:
    zone = node.args["zone"]
    # PostgreSQL reads an offset the other way round, and an abbreviation as a fixed one.
    if not zone.is_string or not (zone.name == "UTC" or ("/" in zone.name and zone.name in available_timezones())):
        raise Untranslatable("Name the zone as in 'Europe/Berlin' or 'UTC'")
    if type_of(node.this) not in ("timestamp_ntz", "timestamptz"):
        raise Untranslatable("Cast its argument to TIMESTAMP or TIMESTAMPTZ")
    op = Op.TO_LOCAL if type_of(node.this) == "timestamptz" else Op.TO_INSTANT
    return connection.dialect.build(op, node.this, zone.name)


def _subtract(node: exp.Sub, connection: Connection) -> Expr:
    if type_of(node.this) == type_of(node.expression) == "date":
        return cast(_edges("DAY", node.expression, node.this, connection), "INT")
    return node


def _interval(node: exp.Interval, _: Connection) -> Expr:
    unit, amount = _unit(node.args.get("unit"), (*_SECONDS, "WEEK", "MONTH", "YEAR")), node.this
    if amount.is_string and re.fullmatch("-?[0-9]{1,9}", amount.name):
        return exp.Interval(this=amount, unit=exp.var(unit))
    if type_of(amount) != "integer":
        raise Untranslatable("Give it a whole number of one unit")
    return exp.Mul(this=exp.Paren(this=amount), expression=exp.Interval(this=text("1"), unit=exp.var(unit)))


REWRITES: dict[type[Expr], Rewrite] = {
    exp.DateDiff: lambda node, connection: _edges(_unit(node.unit, _UNITS), node.expression, node.this, connection),
    exp.Extract: _extract,
    exp.TimestampTrunc: _truncate,
    exp.AtTimeZone: _at_zone,
    exp.Sub: _subtract,
    exp.Interval: _interval,
}
