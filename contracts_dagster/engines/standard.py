"""Operations in standard SQL, as sqlglot transpiles it. A dialect names those that its engine answers correctly."""

from collections.abc import Callable, Sequence

from sqlglot import exp

from contracts_dagster.engines.measures import Rows, key_names
from contracts_dagster.model import Builder, EngineError, Op
from contracts_dagster.model.trees import (
    Expr,
    all_of,
    call,
    cast,
    column,
    identifier,
    is_null,
    lambda_of,
    named,
    not_null,
    number,
    subquery,
    text,
)
from contracts_dagster.model.types import ColumnType


def standard(*ops: Op) -> dict[Op, Builder]:
    """For a dialect's `ops`: `standard(Op.MOD, Op.MIN) | {Op.CHAR_LENGTH: ...}`."""
    return {op: _STANDARD[op] for op in ops}


def float_literal(spelling: str, bits: int | None) -> Expr:
    return cast(text(spelling), "FLOAT" if bits == 32 else "DOUBLE")


def is_nan(value: Expr, type_: ColumnType) -> Expr:
    """For an engine in which NaN equals itself."""
    return exp.EQ(this=value, expression=float_literal("NaN", type_.bits) if type_.family == "float" else text("NaN"))


def time_literal(spelling: str, type_: ColumnType) -> Expr:
    if type_.family == "timestamp":
        return cast(text(spelling), "TIMESTAMPTZ" if type_.zoned else "TIMESTAMPNTZ")
    return cast(text(spelling), type_.family)


def to_text(title: str) -> Builder:
    """TO_TEXT for the types that every engine spells alike."""

    def build(value: Expr, type_: ColumnType) -> Expr:
        if type_.family not in ("string", "label", "integer", "decimal", "boolean", "date"):
            raise EngineError(f"it reads {type_.name} values as text, which {title} spells in its own way")
        return cast(value, "TEXT")

    return build


def not_in(values: Sequence[Expr], rows: Rows, keys: Sequence[Expr]) -> Expr:
    # The parent shows only these names, so the unqualified columns in `values` cannot be taken for its own.
    names = [f"parent {name}" for name in key_names(keys)]
    parent = Rows(subquery(rows.select(*map(named, keys, names)), "parent"))
    same = (exp.EQ(this=column(name), expression=value) for name, value in zip(names, values, strict=True))
    return exp.Not(this=exp.Exists(this=parent.select(number(1), where=all_of(same))))


def items(unnested: Expr, name: str) -> Rows:
    """The rows of an UNNEST, as a table and a column of this name. In FROM, some engines would take structs apart."""
    return Rows(subquery(exp.Select(expressions=[named(unnested, name)]), name))


def any_row(rows: Rows, name: str, test: Callable[[Expr], Expr]) -> Expr:
    """ANY_ITEM over `items`. Unlike the body of a lambda, its test may hold a subquery."""
    return exp.Exists(this=rows.select(number(1), where=test(column(name, name))))


def field_with(look_up: str) -> Builder:
    """FIELD, given the function that reads a map's value and gives NULL for an absent key."""

    def build(value: Expr, name: str, type_: ColumnType) -> Expr:
        if type_.family == "map":
            return call(look_up, value, text(name))
        return exp.Dot(this=value if isinstance(value, exp.Dot) else exp.Paren(this=value), expression=identifier(name))

    return build


def _repeats_item(array: Expr) -> Expr:
    present = call("filter", array, lambda_of("item", not_null(column("item"))))
    return exp.LT(this=call("cardinality", call("array_distinct", present)), expression=call("cardinality", present))


_STANDARD: dict[Op, Builder] = {
    Op.IS_NAN: is_nan,
    Op.MOD: lambda value, divisor: exp.Mod(this=value, expression=divisor),
    Op.ROUND: lambda value: call("round", value),
    Op.DECIMAL: number,
    Op.FLOAT: float_literal,
    Op.STRING: lambda value, type_: value if type_.family == "string" else cast(value, "TEXT"),
    Op.CHAR_LENGTH: lambda value: call("length", value),
    Op.REGEX_MATCH: lambda value, pattern: exp.RegexpLike(this=value, expression=text(pattern)),
    Op.TIME_LITERAL: time_literal,
    Op.TO_DATE: lambda value: cast(value, "DATE"),
    Op.TO_TIMESTAMP: lambda value: cast(value, "TIMESTAMPNTZ"),
    Op.PARSE_TIMESTAMP: lambda value: exp.TryCast(this=value, to=exp.DataType.build("TIMESTAMPTZ"), safe=True),
    Op.MIN: lambda value: exp.Min(this=value),
    Op.MAX: lambda value: exp.Max(this=value),
    Op.NOT_IN: not_in,
    Op.STRUCT_IS_NULL: is_null,
    Op.ENTRIES: lambda value, part, _: value if part == "item" else call(f"map_{part}s", value),
    Op.SIZE: lambda value, _: call("cardinality", value),
    Op.REPEATS_ITEM: _repeats_item,
    Op.UNNEST: lambda array: exp.Explode(this=array),
    Op.SQL_RULE: lambda query: query,
    Op.SORT_KEY: lambda value: value,
    Op.UNICODE: lambda value: value,
}
