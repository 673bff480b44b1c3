"""BigQuery's dialect, GoogleSQL."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

from sqlglot import exp

from contracts_dagster.engines.bigquery.rules import FORMS
from contracts_dagster.engines.bigquery.types import TYPE_MAP, UNCOLLATED, decimal_name
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.rule_forms import ties_to_even
from contracts_dagster.engines.standard import not_in, standard, to_text
from contracts_dagster.model import Ddl, Dialect, EngineError, Op
from contracts_dagster.model.patterns.translation import RE2, Flavor, is_small
from contracts_dagster.model.trees import (
    Expr,
    call,
    cast_to,
    column,
    count_distinct,
    equal,
    grouped,
    identifier,
    named,
    not_null,
    number,
    spelled_type,
    text,
    when,
)
from contracts_dagster.model.types import ColumnType

_ISO_8601 = (
    (r"^(\d{4}-\d\d-\d\d[T ]\d\d:\d\d)($|[Z+-])", r"\1:00\2"),
    (r"(\.\d{6})\d+", r"\1"),
    (r"([+-]\d\d)(\d\d)$", r"\1:\2"),
)
"""What its cast does not read: a time without seconds, nanoseconds, and an offset without a colon."""

NOT_IN_NAMES = '!"$()*,./;?@[\\]^`{}~'
"""The signs that no column of a table or of a result may have in its name."""
WHOLE_JSON = "contracts_json"
"""In a struct that stands for a JSON object, the field that has all of it as text."""


def safe_cast(value: Expr, spelling: str) -> Expr:
    return exp.TryCast(this=value, to=spelled_type(spelling), safe=True)


def unnested(array: Expr, name: str, position: str | None = None) -> exp.Unnest:
    alias = exp.TableAlias(columns=[identifier(name)])
    return exp.Unnest(expressions=[array], alias=alias, offset=identifier(position) if position else None)


def constant(value: object, type_: ColumnType) -> Expr | None:
    """For the proofs. None where the usual spelling is right."""
    if isinstance(value, float) and type_.bits == 64:
        return cast_to(text(repr(value)), "FLOAT64")
    # A cast takes no precision or scale.
    return cast_to(text(str(value)), TYPE_MAP.spell(type_).partition("(")[0]) if isinstance(value, Decimal) else None


def _of_items(value: Expr, items: exp.Unnest) -> exp.Select:
    return exp.Select(expressions=[value], from_=exp.From(this=items))


def _decimal(digits: str) -> Expr:
    whole, _, fraction = (plain := f"{Decimal(digits):f}").lstrip("-").partition(".")
    scale = len(fraction.rstrip("0"))
    if (name := decimal_name(len(whole) + scale, scale)) is None:
        raise EngineError(f"BigQuery has no exact number as long as {digits}")
    # A bare literal with a point would be a float.
    return cast_to(text(plain), name)


def _string(value: Expr, type_: ColumnType) -> Expr:
    if type_.family == "string":
        return value if type_.name == UNCOLLATED else call("COLLATE", value, "")
    if type_.family == "json":
        return when(not_null(value), call("TO_JSON_STRING", value))
    if type_.word == "binary":
        return call("COALESCE", safe_cast(value, "STRING"), call("CONCAT", "\\x", call("TO_HEX", value)))
    return call("ST_ASTEXT", value) if type_.name == "GEOGRAPHY" else cast_to(value, "STRING")


def _to_text(value: Expr, type_: ColumnType) -> Expr:
    # A cast would drop the zeros at the end.
    return call("FORMAT", f"%.{type_.scale}f", value) if type_.scale else to_text("BigQuery")(value, type_)


def _time_literal(spelling: str, type_: ColumnType) -> Expr:
    if type_.family == "timestamp" and type_.zoned:
        # It reads no offset that has seconds, as those of old local times do.
        with suppress(OverflowError, ValueError):
            moment = datetime.fromisoformat(spelling)
            spelling = str(moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC))
    return cast_to(text(spelling), TYPE_MAP.spell(type_))


def _to_instant(value: Expr, zone: str) -> Expr:
    clock, day = cast_to(value, "DATETIME"), exp.Interval(this=number(24), unit=exp.var("HOUR"))
    if zone == "UTC":
        return call("TIMESTAMP", clock, zone)
    # When clocks go back, the offset of the next day gives the later moment. The last days of 9999 have no next day.
    next_day = call("DATETIME_ADD", call("LEAST", clock, cast_to(text("9999-12-29 00:00:00"), "DATETIME")), day)
    later = call("TIMESTAMP_SUB", call("TIMESTAMP", next_day, zone), day)
    return when(equal(call("DATETIME", later, zone), clock), later, call("TIMESTAMP", clock, zone))


def _parse_timestamp(value: Expr) -> Expr:
    for pattern, replacement in _ISO_8601:
        value = call("REGEXP_REPLACE", value, pattern, replacement)
    return safe_cast(value, "TIMESTAMP")


def _not_in(values: Sequence[Expr], rows: Rows, keys: Sequence[Expr]) -> Expr:
    if len(keys) > 1:
        return not_in(values, rows, keys)
    # Not correlated, so that there is nothing for BigQuery to turn into a join, which it cannot do everywhere.
    present = rows.select(named(keys[0], "parent key"), where=not_null(keys[0]))
    return exp.Not(this=exp.Paren(this=exp.In(this=grouped(values[0]), query=exp.Subquery(this=present))))


def _field(value: Expr, name: str, _: ColumnType) -> Expr:
    if name == WHOLE_JSON:
        raise EngineError("on BigQuery, the keys of a JSON object are not counted")
    return _dotted(value, name)


def _dotted(value: Expr, name: str) -> Expr:
    path = value if isinstance(value, exp.Column | exp.Dot) else exp.Paren(this=value)
    return exp.Dot(this=path, expression=identifier(name))


def _any_item(array: Expr, name: str, test: Callable[[Expr], Expr]) -> Expr:
    items = _of_items(number(1), unnested(array, name))
    items.set("where", exp.Where(this=test(column(name))))
    return exp.Exists(this=items)


def _repeats_item(array: Expr) -> Expr:
    # As JSON, since COUNT(DISTINCT) takes no structs, and follows collations.
    item = column("item_")
    spelled = when(not_null(item), call("REGEXP_REPLACE", call("TO_JSON_STRING", item), "^-0$", "0"))
    repeats = exp.LT(this=count_distinct(spelled), expression=exp.Count(this=spelled))
    return exp.Subquery(this=_of_items(repeats, unnested(array, "item_")))


def _with_fields(value: Expr, fields: Mapping[str, Expr], type_: ColumnType) -> Expr:
    parts = (named(fields.get(name) or _dotted(value, name), name) for name in type_.fields)
    return when(not_null(value), call("STRUCT", *parts))


def _with_items(array: Expr, name: str, item: Expr, _: ColumnType) -> Expr:
    items, position = _of_items(item, unnested(array, name, f"{name}position")), column(f"{name}position")
    items.set("order", exp.Order(expressions=[exp.Ordered(this=position, nulls_first=True)]))
    return when(not_null(array), exp.Array(expressions=[items]))


DIALECT = Dialect(
    name="bigquery",
    title="BigQuery",
    types=TYPE_MAP,
    ddl=Ddl(
        not_null=True,
        comments="options",
        longest_varchar=2**63 - 1,
        varchar="STRING",
        nested_arrays=True,
        repeated_fields=True,
        not_in_names=NOT_IN_NAMES,
    ),
    regex=Flavor(
        end="$",
        ascii_boundary=True,
        accepts=lambda pattern: is_small(pattern, RE2),
    ),
    rule_forms=FORMS,
    ops={
        **standard(Op.SQL_RULE, Op.UNICODE),
        Op.ROUND_TIES: ties_to_even,
        Op.SORT_KEY: lambda value: call("COLLATE", value, ""),
        # `rewriting` moves an UNNEST to the FROM clause.
        **standard(Op.ROUND, Op.CHAR_LENGTH, Op.MIN, Op.MAX, Op.STRUCT_IS_NULL, Op.ENTRIES, Op.UNNEST),
        Op.IS_NAN: lambda value, _: call("IS_NAN", value),
        Op.MOD: lambda value, divisor: call("MOD", value, divisor),
        Op.DECIMAL: _decimal,
        Op.FLOAT: lambda spelling, _: cast_to(text(spelling.replace("Infinity", "inf")), "FLOAT64"),
        Op.STRING: _string,
        Op.TO_TEXT: _to_text,
        Op.REGEX_MATCH: lambda value, pattern: call("REGEXP_CONTAINS", value, text(pattern)),
        Op.EPOCH: lambda value, type_: call("UNIX_MICROS", value if type_.zoned else _to_instant(value, "UTC")),
        Op.TIME_LITERAL: _time_literal,
        Op.TO_INSTANT: _to_instant,
        Op.TO_LOCAL: lambda value, zone: call("DATETIME", value, zone),
        Op.TO_DATE: lambda value: cast_to(value, "DATE"),
        Op.TO_TIMESTAMP: lambda value: cast_to(value, "DATETIME"),
        Op.PARSE_TIMESTAMP: _parse_timestamp,
        Op.NOT_IN: _not_in,
        Op.FIELD: _field,
        Op.SIZE: lambda value, _: call("ARRAY_LENGTH", value),
        Op.ANY_ITEM: _any_item,
        Op.REPEATS_ITEM: _repeats_item,
        Op.WITH_FIELDS: _with_fields,
        Op.WITH_ITEMS: _with_items,
    },
)
