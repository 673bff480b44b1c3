"""PostgreSQL's dialect. Its connection reads strings without collation or padding, so STRING has nothing to add."""

from collections.abc import Mapping

from sqlglot import exp

from contracts_dagster.engines.json_types import InJson, Part
from contracts_dagster.engines.postgres import json_columns
from contracts_dagster.engines.postgres.types import TYPE_MAP, plain
from contracts_dagster.engines.standard import any_row, items, standard, to_text
from contracts_dagster.model import Ddl, Dialect, Op
from contracts_dagster.model.patterns.translation import Flavor
from contracts_dagster.model.trees import (
    Expr,
    binary,
    call,
    cast_to,
    collated,
    column,
    count_distinct,
    identifier,
    not_null,
    number,
    text,
    when,
)
from contracts_dagster.model.types import ColumnType


def _round_ties(value: Expr, to_even: bool) -> Expr:
    whole = call("trunc", value)
    half = exp.EQ(this=call("abs", exp.Sub(this=exp.Paren(this=value), expression=whole)), expression=number(0.5))
    nearest = call("round", value)
    return nearest if to_even else when(half, exp.Add(this=whole, expression=call("sign", value)), nearest)


def _epoch(value: Expr, _: ColumnType) -> Expr:
    seconds = exp.Extract(this=exp.var("EPOCH"), expression=value)
    return when(call("isfinite", value), exp.Mul(this=seconds, expression=number(1_000_000)))


def _field(value: Expr, name: str, type_: ColumnType) -> Expr:
    if isinstance(type_, InJson):
        return json_columns.field(value, name, type_)
    return plain(exp.Dot(this=exp.Paren(this=value), expression=identifier(name)), type_.fields[name])


def _entries(value: Expr, part: Part, type_: ColumnType) -> Expr:
    return json_columns.entries(value, part, type_) if isinstance(type_, InJson) else value


def _size(value: Expr, type_: ColumnType) -> Expr:
    return json_columns.size(value, type_) if isinstance(type_, InJson) else call("cardinality", value)


def _repeats_item(array: Expr) -> Expr:
    item = column("item", "item")
    test = exp.GT(this=exp.Count(this=item), expression=count_distinct(item))
    return exp.Subquery(this=items(call("unnest", array), "item").select(test))


def _with_fields(value: Expr, fields: Mapping[str, Expr], type_: ColumnType) -> Expr:
    # One object for each field, since a function takes at most 100 arguments.
    changes = binary(exp.DPipe, *(call("jsonb_build_object", name, field) for name, field in fields.items()))
    if isinstance(type_, InJson):
        return call("jsonb_concat", value, changes)
    return when(exp.Not(this=_struct_is_null(value)), call("jsonb_populate_record", value, changes))


def _with_items(array: Expr, name: str, item: Expr, type_: ColumnType) -> Expr:
    changed = call("ARRAY", items(call("unnest", _entries(array, "item", type_)), name).select(item))
    return when(not_null(array), call("to_jsonb", changed) if isinstance(type_, InJson) else changed)


def _struct_is_null(value: Expr) -> Expr:
    # Of a composite value, IS NULL asks whether all of its fields are.
    return exp.EQ(this=call("num_nulls", value), expression=number(1))


DIALECT = Dialect(
    name="postgres",
    title="PostgreSQL",
    types=TYPE_MAP,
    # No nested arrays: its arrays of arrays must be rectangular.
    ddl=Ddl(
        not_null=True,
        checks=True,
        keys=True,
        comments="statement",
        longest_varchar=10_485_760,
        case_sensitive=True,
        longest_name=63,
    ),
    regex=Flavor(
        end="$",
        code_point=lambda point: f"\\u{point:04X}" if point <= 0xFFFF else f"\\U{point:08X}",
        lookaround=True,
        most_repeats=255,
    ),
    ops={
        **standard(Op.IS_NAN, Op.MOD, Op.ROUND, Op.DECIMAL, Op.FLOAT, Op.STRING, Op.CHAR_LENGTH, Op.REGEX_MATCH),
        **standard(Op.TIME_LITERAL, Op.TO_DATE, Op.TO_TIMESTAMP, Op.MIN, Op.MAX, Op.NOT_IN, Op.UNNEST, Op.SQL_RULE),
        Op.TO_TEXT: to_text("PostgreSQL"),
        Op.EPOCH: _epoch,
        Op.TO_INSTANT: lambda value, zone: call("timezone", text(zone), cast_to(value, "TIMESTAMP")),
        Op.TO_LOCAL: lambda value, zone: call("timezone", text(zone), value),
        Op.PARSE_TIMESTAMP: lambda value: json_columns.moment(value, "UTC"),
        Op.FIELD: _field,
        Op.STRUCT_IS_NULL: _struct_is_null,
        Op.ENTRIES: _entries,
        Op.SIZE: _size,
        Op.ANY_ITEM: lambda array, name, test: any_row(items(call("unnest", array), name), name, test),
        Op.REPEATS_ITEM: _repeats_item,
        Op.WITH_FIELDS: _with_fields,
        Op.WITH_ITEMS: _with_items,
        Op.ROUND_TIES: _round_ties,
        Op.SORT_KEY: lambda value: collated(cast_to(value, "TEXT"), "C"),
    },
)
"""A connection sets UNICODE and CHAR_LENGTH for the collations and the encoding of its server."""
