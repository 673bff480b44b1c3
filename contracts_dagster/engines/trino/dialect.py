"""Trino's dialect. Its connection runs every statement in UTC."""

from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

from sqlglot import exp

from contracts_dagster.engines.rule_forms import ties_to_even
from contracts_dagster.engines.standard import standard, to_text
from contracts_dagster.engines.trino import nested
from contracts_dagster.engines.trino.rules import FORMS
from contracts_dagster.engines.trino.types import TYPE_MAP, is_padded
from contracts_dagster.model import Ddl, Dialect, Op
from contracts_dagster.model.patterns.translation import Flavor
from contracts_dagster.model.trees import Expr, binary, call, cast, cast_to, column, equal, lambda_of, text, when
from contracts_dagster.model.types import ColumnType

_CLOCK = "TIMESTAMP(12)"
"""A cast to fewer digits rounds, and may so reach the next day."""
_PRINTABLE = "^(?:2[013-689A-F]|[346].|5[^C]|7[^F])"
"""In hexadecimal digits, the bytes that DuckDB spells as themselves."""


def _decimal(digits: str) -> Expr:
    whole, _, fraction = (plain := f"{Decimal(digits):f}").partition(".")
    return cast_to(text(plain), f"DECIMAL({len(whole.lstrip('-0') + fraction) or 1}, {len(fraction)})")


def _string(value: Expr, type_: ColumnType) -> Expr:
    """Bytes and times are spelled as in DuckDB, so that equal moments in two zones have the same text."""
    if is_padded(type_):
        # Of a CHAR, rtrim would take tabs and newlines too.
        return cast(call("rtrim", cast(value, "TEXT"), " "), "TEXT")
    if type_.word == "binary":
        digits = call("element_at", column("byte"), 1)
        itself, escaped = call("chr", call("from_base", digits, 16)), call("concat", "\\x", digits)
        each = lambda_of("byte", when(call("regexp_like", digits, _PRINTABLE), itself, escaped))
        return cast(call("regexp_replace", call("to_hex", value), "(..)", each), "TEXT")
    if type_.word.startswith("timestamp") or type_.word == "time":
        clock = cast(_to_local(value, "UTC") if type_.zoned else value, "TEXT")
        shortest = call("regexp_replace", clock, r"(?:[.]0*|([.][0-9]*[1-9])0*)\z", "$1")
        return cast(call("concat", shortest, "+00") if type_.zoned else shortest, "TEXT")
    if type_.family == "json":
        return cast(call("json_format", value), "TEXT")
    return value if type_.family == "string" else cast(value, "TEXT")


def _to_local(value: Expr, zone: str) -> Expr:
    return cast_to(call("at_timezone", value, zone), _CLOCK)


def _to_instant(value: Expr, zone: str) -> Expr:
    clock, day = cast_to(value, _CLOCK), exp.Interval(this=text("24"), unit=exp.var("HOUR"))
    moment = call("with_timezone", clock, zone)
    if zone == "UTC":
        return moment
    # Of an hour that is shown twice, Trino takes the later east of Greenwich, and the earlier west of it.
    later = binary(exp.Sub, call("with_timezone", binary(exp.Add, clock, day), zone), day)
    # In UTC, since functions of a moment work in the zone that it carries.
    return call("at_timezone", when(equal(_to_local(later, zone), clock), later, moment), "UTC")


def _epoch(value: Expr, type_: ColumnType) -> Expr:
    # No function gives more than milliseconds exactly, so the fraction is read from the text.
    clock = _to_local(value, "UTC") if type_.zoned else cast_to(value, _CLOCK)
    seconds = call("date_diff", "second", cast_to(text("1970-01-01"), _CLOCK), call("date_trunc", "second", clock))
    micros = cast(call("substr", cast(clock, "TEXT"), -12, 6), "BIGINT")
    return binary(exp.Add, binary(exp.Mul, seconds, 1_000_000), micros)


def _time_literal(spelling: str, type_: ColumnType) -> Expr:
    if type_.family == "date":
        return cast(text(spelling), "DATE")
    if type_.family == "timestamp" and type_.zoned:
        # Trino takes no offset with seconds, or of over 14 hours.
        with suppress(OverflowError):
            moment = datetime.fromisoformat(spelling)
            spelling = str(moment.astimezone(UTC) if moment.tzinfo else moment)
    # No more digits than it has, or the column would be cast to them.
    return cast_to(text(spelling), f"{type_.family.upper()}({6 * ('.' in spelling)}){' WITH TIME ZONE' * type_.zoned}")


def _parse_timestamp(value: Expr) -> Expr:
    # A cast takes no T, and would round what is beyond microseconds.
    spaced = call("regexp_replace", value, "^([0-9-]+)T([0-9])", "$1 $2")
    cut = call("regexp_replace", spaced, "([.][0-9]{6})[0-9]+", "$1")
    return exp.TryCast(this=cut, to=exp.DataType.build("TIMESTAMP(6) WITH TIME ZONE", dialect="trino"), safe=True)


FLAVOR = Flavor(end=r"\z")
"""What both of Trino's regex libraries take: Joni, which is the default, and RE2J."""
DIALECT = Dialect(
    name="trino",
    title="Trino",
    types=TYPE_MAP,
    # No VARCHAR(n): Iceberg and Delta drop the length without a word.
    ddl=Ddl(not_null=True, comments="inline", enforces_length=False, nested_arrays=True),
    default_schema="default",
    regex=FLAVOR,
    rule_forms=FORMS,
    ops={
        **standard(Op.SQL_RULE, Op.UNICODE, Op.SORT_KEY),
        Op.ROUND_TIES: ties_to_even,
        **standard(Op.MOD, Op.ROUND, Op.FLOAT, Op.CHAR_LENGTH, Op.REGEX_MATCH, Op.TO_DATE, Op.MIN, Op.MAX, Op.NOT_IN),
        **standard(Op.STRUCT_IS_NULL, Op.ENTRIES, Op.SIZE, Op.REPEATS_ITEM, Op.UNNEST),
        Op.IS_NAN: lambda value, _: call("is_nan", value),
        Op.DECIMAL: _decimal,
        Op.STRING: _string,
        Op.TO_TEXT: to_text("Trino"),
        Op.EPOCH: _epoch,
        Op.TIME_LITERAL: _time_literal,
        Op.TO_INSTANT: _to_instant,
        Op.TO_LOCAL: _to_local,
        Op.TO_TIMESTAMP: lambda value: cast_to(value, "TIMESTAMP(6)"),
        Op.PARSE_TIMESTAMP: _parse_timestamp,
        Op.FIELD: nested.field,
        Op.ANY_ITEM: nested.any_item,
        Op.WITH_FIELDS: nested.with_fields,
        Op.WITH_ITEMS: nested.with_items,
    },
)
