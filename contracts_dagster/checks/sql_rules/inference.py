"""The type that each part of a rule has in DuckDB, as far as a rewrite depends on it.

sqlglot's own annotations will not do: they call a decimal plus a double a decimal, and a date minus a date a date.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, find_all_in_scope, traverse_scope

from contracts_dagster.engines.interface import Connection
from contracts_dagster.model.trees import Expr
from contracts_dagster.model.types import COMMON_TYPES, ColumnType
from contracts_dagster.model.types.widening import MOMENTS, NUMBERS, promoted

Word = str | None
"""A word of the vocabulary, `integer` for any integer, `null` for NULL, or None where it is not known."""
Rewrite = Callable[[Any, Connection], Expr]
"""Takes a node whose arguments are already rewritten."""

_FIXED = {
    "boolean": "Predicate Connector Not Boolean Escape LogicalAnd LogicalOr StartsWith EndsWith Contains RegexpLike "
    "RegexpFullMatch IsNan",
    "integer": "Count CountIf Length StrPosition DateDiff RowNumber Rank DenseRank Sign",
    "float64": "Div Avg Sqrt Pow Ln Exp Stddev StddevSamp StddevPop Variance VariancePop Corr CovarPop CovarSamp "
    "Median PercentileCont",
    "string": "Lower Upper Trim Concat DPipe Substring Left Right Replace SplitPart",
    "interval": "Interval",
    "null": "Null",
}
_CLASSES = {name: tuple(getattr(exp, each) for each in names.split()) for name, names in _FIXED.items()}
_OF_THIS = (exp.Paren, exp.Alias, exp.Neg, exp.Abs, exp.Round, exp.Ceil, exp.Floor, exp.Min, exp.Max, exp.Sum)
_OF_THIS_TOO = (exp.Nullif, exp.Window, exp.Filter, exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue)


class Untranslatable(Exception):
    """A rewrite cannot keep the meaning. Its argument, if it has one, says what to write instead."""


def type_of(node: Expr) -> Word:
    found: Word = node.meta.get("word")
    return found


def cast_target(type_: Expr) -> Word:
    found = _of_stored(COMMON_TYPES.read(type_.sql("duckdb")))
    return found if found in (*NUMBERS, *MOMENTS, "string", "boolean") and not type_.is_type("uuid") else None


def infer_types(tree: Expr, tables: Mapping[str, Mapping[str, ColumnType]]) -> None:
    scopes = {
        id(each): scope for scope in traverse_scope(tree) for each in find_all_in_scope(scope.expression, exp.Column)
    }

    def of(node: Expr) -> Word:
        if "word" not in node.meta:
            # First as unknown, for a recursive query.
            node.meta["word"] = None
            node.meta["word"] = of_column(node) if isinstance(node, exp.Column) else _derived(node, of)
        return type_of(node)

    def of_column(node: exp.Column) -> Word:
        scope = scopes.get(id(node))
        while scope and node.table not in scope.sources:
            scope = scope.parent
        source = scope.sources[node.table] if scope else None
        if isinstance(source, exp.Table):
            stored = tables.get(source.name, {}).get(node.name)
            return _of_stored(stored) if stored else None
        if isinstance(source, Scope) and isinstance(query := source.expression, exp.Query):
            names = query.named_selects
            return _of_select(query, names.index(node.name), of) if node.name in names else None
        return None

    for node in tree.walk():
        of(node)


def _of_stored(stored: ColumnType) -> Word:
    if stored.family in ("float", "timestamp"):
        return replace(stored, nanoseconds=False).word
    return "string" if stored.family == "label" else stored.family


def _of_select(query: Expr, position: int, of: Callable[[Expr], Word]) -> Word:
    if isinstance(query, exp.Subquery):
        return _of_select(query.this, position, of)
    if isinstance(query, exp.SetOperation):
        return promoted(_of_select(side, position, of) for side in (query.this, query.expression))
    return of(query.selects[position]) if isinstance(query, exp.Select) and position < len(query.selects) else None


def _derived(node: Expr, of: Callable[[Expr], Word]) -> Word:
    if fixed := next((name for name, classes in _CLASSES.items() if isinstance(node, classes)), None):
        return fixed
    match node:
        case exp.Literal() if node.is_string:
            return "string"
        case exp.Literal():
            digits = node.name.lower()
            return "float64" if "e" in digits else "decimal" if "." in digits else "integer"
        case exp.Sum() if of(node.this) in ("float32", "boolean"):
            return "float64" if of(node.this) == "float32" else "integer"
        case exp.Cast():
            return cast_target(node.to)
        case exp.Subquery():
            return _of_select(node, 0, of)
        case exp.Distinct() if len(node.expressions) == 1:
            return of(node.expressions[0])
        case exp.Case():
            results = (*(each.args["true"] for each in node.args["ifs"]), node.args.get("default"))
            return promoted(of(each) for each in results if each)
        case exp.If():
            return promoted(of(each) for each in (node.args["true"], node.args.get("false")) if each)
        case exp.Coalesce() | exp.Greatest() | exp.Least():
            return promoted(map(of, [node.this, *node.expressions]))
        case exp.Extract():
            return "float64" if node.name.upper() == "EPOCH" else "integer"
        case exp.TimestampTrunc():
            return "timestamp_ntz" if of(node.this) == "date" else of(node.this)
        case exp.AtTimeZone():
            return {"timestamptz": "timestamp_ntz", "timestamp_ntz": "timestamptz"}.get(of(node.this) or "")
        case exp.Add() | exp.Sub() | exp.Mul() | exp.Mod() | exp.IntDiv():
            return _arithmetic(of(node.this), of(node.expression))
    return of(node.this) if isinstance(node, (*_OF_THIS, *_OF_THIS_TOO)) and isinstance(node.this, Expr) else None


def _arithmetic(left: Word, right: Word) -> Word:
    moments = [each for each in (left, right) if each in MOMENTS]
    if len(moments) == 2:
        return "integer" if moments == ["date", "date"] else "interval"
    if moments:
        return "timestamp_ntz" if {left, right} == {"date", "interval"} else moments[0] if left and right else None
    return "interval" if "interval" in (left, right) and left and right else promoted([left, right])
