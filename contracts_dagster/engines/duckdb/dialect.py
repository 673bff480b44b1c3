"""DuckDB's dialect."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from sqlglot import exp
from sqlglot.errors import SqlglotError

from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.standard import not_in, standard, time_literal
from contracts_dagster.model import Ddl, Dialect, Op
from contracts_dagster.model.patterns.translation import Flavor
from contracts_dagster.model.trees import Expr, call, cast, collated, column, identifier, not_null, number, text, when
from contracts_dagster.model.types import COMMON_TYPES, ColumnType, TypeMap


def _time_literal(spelling: str, type_: ColumnType) -> Expr:
    if not (type_.nanoseconds or type_.word == "timetz"):
        return time_literal(spelling, type_)
    # Nanoseconds, as pandas has them, span only these years.
    if type_.family == "timestamp" and not "1678" <= spelling[:4] <= "2261":
        spelling = "infinity" if spelling[:4] > "2261" else "-infinity"
    return exp.Cast(this=text(spelling), to=exp.DataType.build(type_.name, dialect="duckdb", udt=True))


def _regex_match(value: Expr, pattern: str) -> Expr:
    # DuckDB 1 rewrites a simple pattern as LIKE, and then ignores an anchor inside it, as in `$5`. A group stops that.
    bare = re.sub(r"\\.|\[(?:\\.|[^]])*]", "x", pattern)
    return call("regexp_matches", value, f"({pattern})" if re.search(r"[^|]\^|\$[^|]", bare) else pattern)


def _not_in(values: Sequence[Expr], rows: Rows, keys: Sequence[Expr]) -> Expr:
    if len(keys) > 1:
        return not_in(values, rows, keys)
    # For NOT EXISTS, DuckDB first gathers every row of the child.
    parent = exp.Subquery(this=rows.select(keys[0], where=not_null(keys[0])))
    return exp.Not(this=exp.In(this=values[0], query=parent))


def _field(value: Expr, name: str, type_: ColumnType) -> Expr:
    return call("map_extract_value" if type_.family == "map" else "struct_extract", value, text(name))


def _lambda(name: str, body: Expr) -> Expr:
    return exp.Lambda(this=body, expressions=[identifier(name)], colon=True)


def _any_item(array: Expr, name: str, test: Callable[[Expr], Expr]) -> Expr:
    if not (body := test(column(name))).find(exp.Select):
        return exp.GT(this=call("len", call("list_filter", array, _lambda(name, body))), expression=number(0))
    # A lambda cannot hold a subquery.
    items = exp.Unnest(expressions=[array], alias=exp.TableAlias(this=identifier(name), columns=[identifier(name)]))
    where = exp.Where(this=test(column(name, name)))
    return exp.Exists(this=exp.Select(expressions=[number(1)], from_=exp.From(this=items), where=where))


def _with_fields(value: Expr, fields: Mapping[str, Expr], _: ColumnType) -> Expr:
    changes = (exp.PropertyEQ(this=identifier(name), expression=field) for name, field in fields.items())
    return when(not_null(value), call("struct_update", value, *changes))


DIALECT = Dialect(
    name="duckdb",
    title="DuckDB",
    # Its names are the ones that a contract without a server uses.
    types=TypeMap(
        {**COMMON_TYPES.spellings, "decimal": "DECIMAL({p}, {s})", "timestamp": "TIMESTAMP", "time_ns": "TIME_NS"}
    ),
    ddl=Ddl(
        not_null=True,
        checks=True,
        keys=True,
        comments="statement",
        longest_varchar=10_485_760,
        enforces_length=False,
        sized_arrays=True,
        nested_arrays=True,
    ),
    default_schema="main",
    regex=Flavor(end="$", ascii_boundary=True),
    ops={
        **standard(Op.IS_NAN, Op.MOD, Op.ROUND, Op.DECIMAL, Op.FLOAT, Op.STRING, Op.CHAR_LENGTH, Op.MIN, Op.MAX),
        **standard(Op.TO_DATE, Op.TO_TIMESTAMP, Op.PARSE_TIMESTAMP, Op.STRUCT_IS_NULL, Op.ENTRIES, Op.UNNEST),
        Op.TO_TEXT: lambda value, _: cast(value, "TEXT"),
        Op.REGEX_MATCH: _regex_match,
        Op.EPOCH: lambda value, type_: call("epoch_us", cast(value, "TIMESTAMPTZ") if type_.zoned else value),
        Op.TIME_LITERAL: _time_literal,
        Op.TO_INSTANT: lambda value, zone: call("timezone", text(zone), cast(value, "TIMESTAMPNTZ")),
        Op.TO_LOCAL: lambda value, zone: call("timezone", text(zone), cast(value, "TIMESTAMPTZ")),
        Op.NOT_IN: _not_in,
        Op.FIELD: _field,
        Op.SIZE: lambda value, type_: call("cardinality" if type_.family == "map" else "len", value),
        Op.ANY_ITEM: _any_item,
        Op.REPEATS_ITEM: lambda array: exp.LT(this=call("list_unique", array), expression=call("list_count", array)),
        Op.WITH_FIELDS: _with_fields,
        Op.WITH_ITEMS: lambda array, name, item, _: call("list_transform", array, _lambda(name, item)),
    },
)


def _exact(value: Expr, type_: ColumnType) -> Expr:
    return collated(DIALECT.build(Op.STRING, value, type_), "binary")


def _exact_entries(value: Expr, part: str, type_: ColumnType) -> Expr:
    entries, held = DIALECT.build(Op.ENTRIES, value, part, type_), type_.key if part == "key" else type_.item
    if held is None or held.family != "string":
        return entries
    return DIALECT.build(Op.WITH_ITEMS, entries, "text_", _exact(column("text_"), held), type_)


def by_code_point(dialect: Dialect) -> Dialect:
    """For a table that has a collation. Any other is spared it, since it would clutter the query of each check."""
    exact: dict[Op, Callable[..., Expr]] = {Op.STRING: _exact, Op.ENTRIES: _exact_entries}
    return replace(dialect, ops={op: exact.get(op, build) for op, build in dialect.ops.items()})


def strings_in(value: Expr, type_: ColumnType) -> Iterator[Expr]:
    """A string from each place in a value that holds some."""
    if type_.family in ("string", "label"):
        yield DIALECT.build(Op.STRING, value, type_)
    for name, field in type_.fields.items():
        yield from strings_in(_field(value, name, type_), field)
    for part, held in (("key", type_.key), ("value" if type_.key else "item", type_.item)):
        if held:
            yield from strings_in(call("list_extract", DIALECT.build(Op.ENTRIES, value, part, type_), 1), held)


@lru_cache(maxsize=1024)
def stored_type(spelling: str) -> ColumnType:
    """A type as DuckDB spells it, nested types included."""
    try:
        return _read(exp.DataType.build(spelling, dialect="duckdb", udt=True))
    except SqlglotError:
        return ColumnType(family="other", name=spelling.partition("(")[0])


def _read(type_: Expr) -> ColumnType:
    outer, parts = getattr(type_.this, "name", ""), type_.expressions
    if outer in ("ARRAY", "LIST") and parts:
        item = _read(parts[0])
        return ColumnType(family="array", name=f"{item.name}[]", item=item)
    if outer == "MAP" and parts:
        key, item = (_read(part) for part in parts[:2])
        return ColumnType(family="map", name="MAP", key=key, item=item)
    if outer == "STRUCT":
        fields = {part.name: _read(part.args["kind"]) for part in parts if part.args.get("kind")}
        return ColumnType(family="object", name="STRUCT", fields=fields)
    return ColumnType(family="label", name="ENUM") if outer == "ENUM" else DIALECT.types.read(type_.sql("duckdb"))
