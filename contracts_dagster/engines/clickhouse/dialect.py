"""ClickHouse's dialect. No operation depends on a setting or on the server's zone, which a user may be held to.

It has only moments. A timestamp without a zone is the moment at which clocks in UTC show it.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime

from sqlglot import exp

from contracts_dagster.engines.clickhouse.rules import FORMS, round_ties
from contracts_dagster.engines.clickhouse.types import TYPE_MAP
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.standard import standard, to_text
from contracts_dagster.model import Ddl, Dialect, Op
from contracts_dagster.model.patterns.translation import Flavor
from contracts_dagster.model.trees import (
    Expr,
    all_of,
    binary,
    call,
    case,
    column,
    equal,
    is_null,
    lambda_of,
    not_null,
    number,
    text,
    when,
)
from contracts_dagster.model.types import NUMERIC, ColumnType

_ISO_8601 = (
    r"^\d{4}-\d\d-\d\d(?:[T ](?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d{1,9})?)?"
    r"(?: ?(?:Z|[-+](?:0\d|1[0-5])(?::?[0-5]\d)?))?)?$"
)
_CLOCKS = ("date", "timestamp")


def as_type(value: Expr, spelling: str) -> Expr:
    """In this form, the type is a string that sqlglot leaves alone."""
    return call("CAST", value, text(spelling))


def _moment(value: Expr, zone: str = "UTC", digits: int = 6) -> Expr:
    return call("toDateTime64", value, digits, zone)


def _float(spelling: str, bits: int) -> Expr:
    # Not a cast of text, which may be off by one in the last place.
    value = binary(exp.Div, number(spelling.replace("Infinity", "1")), 0) if "Inf" in spelling else number(spelling)
    return call(f"toFloat{bits}", value)


def _mod(value: Expr, divisor: Expr) -> Expr:
    # It ignores the scales of two decimals, so each is given the greater.
    left, right = (binary(exp.Add, a, binary(exp.Mul, b, 0)) for a, b in ((value, divisor), (divisor, value)))
    return call("modulo", left, right)


def _to_text(value: Expr, type_: ColumnType) -> Expr:
    if type_.family == "decimal":
        return call("toDecimalString", value, type_.scale or 0)
    if type_.family == "boolean":
        return case((value, "true"), (exp.Not(this=value), "false"))
    to_text("ClickHouse")(value, type_)
    return call("toString", value)


def _time_literal(spelling: str, type_: ColumnType) -> Expr:
    if type_.family == "time":
        return as_type(text(spelling), "Time64(6)")
    if type_.family == "date":
        return call("toDate32", spelling)
    moment = datetime.fromisoformat(spelling)
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)
    if type_.nanoseconds and abs(since.days) > 106_750:
        return call(
            "fromUnixTimestamp64Nano", call("toInt64", number((2**63 - 1) * (1 if since.days > 0 else -1))), "UTC"
        )
    if 1900 < moment.year < 2299:
        return _moment(text(str((moment.astimezone(UTC) if moment.tzinfo else moment).replace(tzinfo=None))))
    return call("fromUnixTimestamp64Micro", call("toInt64", number(since // since.resolution)), "UTC")


def _offset(moment: Expr, zone: str) -> Expr:
    return call("timezoneOffset", _moment(moment, zone))


def _to_instant(value: Expr, zone: str) -> Expr:
    clock = _moment(value)
    if zone == "UTC":
        return clock
    before, after = (_offset(call("addHours", clock, number(hours)), zone) for hours in (-24, 24))
    fits = equal(_offset(call("subtractSeconds", clock, after), zone), after)
    return call("subtractSeconds", clock, when(fits, after, before))


def _to_local(value: Expr, zone: str) -> Expr:
    return _moment(value) if zone == "UTC" else call("addSeconds", _moment(value), _offset(value, zone))


def _parse_timestamp(value: Expr) -> Expr:
    # Its parsers take 30 February for a day in March, and much else for a time.
    day = call("substring", value, 1, 10)
    fits = all_of([call("match", value, _ISO_8601), equal(call("toString", call("toDate32OrNull", day)), day)])
    return when(fits, call("parseDateTime64BestEffortOrNull", value, 6, "UTC"))


def _not_in(values: Sequence[Expr], rows: Rows, keys: Sequence[Expr]) -> Expr:
    parent = exp.Subquery(this=rows.select(*keys, where=all_of(map(not_null, keys))))
    return exp.Not(this=exp.In(this=values[0] if len(values) == 1 else call("tuple", *values), query=parent))


def _as_key(value: Expr, own: ColumnType, other: ColumnType) -> Expr:
    """IN cuts its left side down to the type of its right side, and like GROUP BY it tells -0.0 from 0.0."""
    families = {own.family, other.family}
    if families <= set(NUMERIC) and "float" in families:
        return binary(exp.Add, call("toFloat64", value), 0)
    if own.name == other.name:
        return value
    if families <= set(NUMERIC) and "decimal" in families:
        return call("toDecimal256", value, max(own.scale or 0, other.scale or 0))
    if families == {"time"}:
        return as_type(value, "Nullable(Time64(9))")
    if families <= set(_CLOCKS):
        return _moment(value, digits=9 if own.nanoseconds or other.nanoseconds else 6)
    return value


def _field(value: Expr, name: str, type_: ColumnType) -> Expr:
    if type_.family == "map":
        # An absent key would give 0 or an empty string.
        return when(call("mapContains", value, name), call("arrayElement", value, name))
    return call("tupleElement", value, [*type_.fields].index(name) + 1)


def _entries(value: Expr, part: str, type_: ColumnType) -> Expr:
    entries = value if part == "item" else call(f"map{part.title()}s", value)
    held = type_.key if part == "key" else type_.item
    if held and held.family == "float":
        return call(
            "arrayMap", lambda_of("zero_", call(f"toFloat{held.bits}", binary(exp.Add, column("zero_"), 0))), entries
        )
    return entries


def _any_item(array: Expr, name: str, test: Callable[[Expr], Expr]) -> Expr:
    return call("arrayExists", lambda_of(name, call("ifNull", test(column(name)), False)), array)


def _repeats_item(array: Expr) -> Expr:
    present = call("arrayFilter", lambda_of("item_", not_null(column("item_"))), array)
    return binary(exp.LT, call("arrayUniq", present), call("length", present))


def _with_fields(value: Expr, fields: Mapping[str, Expr], type_: ColumnType) -> Expr:
    return when(not_null(value), call("tuple", *(fields.get(it) or _field(value, it, type_) for it in type_.fields)))


DIALECT = Dialect(
    name="clickhouse",
    title="ClickHouse",
    types=TYPE_MAP,
    default_schema="default",
    ddl=Ddl(
        not_null=True,
        comments="inline",
        nested_arrays=True,
        case_sensitive=True,
        table_engine="MergeTree ORDER BY tuple()",
    ),
    regex=Flavor(end="$", ascii_boundary=True),
    as_key=_as_key,
    rule_forms=FORMS,
    ops={
        **standard(Op.SQL_RULE, Op.UNICODE, Op.SORT_KEY),
        Op.ROUND_TIES: round_ties,
        **standard(Op.ROUND),
        Op.IS_NAN: lambda value, _: call("isNaN", value),
        Op.MOD: _mod,
        Op.DECIMAL: lambda digits: call("toDecimal256", digits, len(digits.partition(".")[2])),
        Op.FLOAT: _float,
        # It also takes the padding off a FixedString.
        Op.STRING: lambda value, type_: value if type_.family == "string" else call("toString", value),
        Op.TO_TEXT: _to_text,
        Op.CHAR_LENGTH: lambda value: call("lengthUTF8", call("toValidUTF8", value)),
        Op.REGEX_MATCH: lambda value, pattern: call("match", call("toValidUTF8", value), pattern),
        Op.EPOCH: lambda value, _: call("toUnixTimestamp64Micro", _moment(value)),
        Op.TIME_LITERAL: _time_literal,
        Op.TO_INSTANT: _to_instant,
        Op.TO_LOCAL: _to_local,
        Op.TO_DATE: lambda value: call("toDate32", _moment(value)),
        Op.TO_TIMESTAMP: _moment,
        Op.PARSE_TIMESTAMP: _parse_timestamp,
        Op.MIN: lambda value: call("minOrNull", value),
        Op.MAX: lambda value: call("maxOrNull", value),
        Op.NOT_IN: _not_in,
        Op.FIELD: _field,
        Op.STRUCT_IS_NULL: is_null,
        Op.ENTRIES: _entries,
        Op.SIZE: lambda value, _: call("length", value),
        Op.ANY_ITEM: _any_item,
        Op.REPEATS_ITEM: _repeats_item,
        Op.UNNEST: lambda array: call("arrayJoin", array),
        Op.WITH_FIELDS: _with_fields,
        Op.WITH_ITEMS: lambda array, name, item, _: call("arrayMap", lambda_of(name, item), array),
    },
)
