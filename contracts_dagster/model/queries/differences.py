"""What lint says of a SQL rule: that it cannot be parsed, or that DuckDB and its server answer it differently."""

import re
from collections.abc import Iterator

from sqlglot import exp

from contracts_dagster.model.clauses import SqlRule
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.names import folded
from contracts_dagster.model.problems import Problem
from contracts_dagster.model.queries.faults import IN_STRING_FIX, fix_for
from contracts_dagster.model.queries.parsing import Reading, readings
from contracts_dagster.model.queries.placeholders import in_strings
from contracts_dagster.model.queries.tokens import calls, has_escapes
from contracts_dagster.model.sql_dialects import DUCKDB_FIRST, TITLES, family
from contracts_dagster.model.trees import Expr

_WHOLE_DIVISION = ("postgres", "trino", "redshift", "tsql", "teradata")
_FUNCTIONS = {
    "concat": ("spark trino clickhouse snowflake bigquery redshift mysql", "gives NULL for a NULL"),
    "greatest|least": ("trino snowflake bigquery mysql oracle", "gives NULL for a NULL"),
    "length": ("clickhouse mysql", "counts bytes"),
    "substr|substring|left|right": ("clickhouse", "counts bytes"),
    "lower|upper": ("clickhouse", "changes only ASCII letters"),
    "len": ("tsql", "leaves out spaces at the end"),
    "log": ("spark clickhouse bigquery mysql tsql", "is not to the base 10"),
    "dayofweek": ("spark clickhouse bigquery mysql", "numbers the days otherwise"),
    "date_diff|datediff": ("trino", "counts whole units, and not how often the unit turns over"),
    "regexp_replace": ("spark trino snowflake bigquery redshift mysql oracle", "replaces every match"),
    "regexp_matches": ("postgres", "gives rows, and not a boolean"),
    "stddev|variance": ("mysql", "is that of a population"),
    "round": ("clickhouse", "rounds a float's ties to even"),
}
"""The dialects in which a function of DuckDB's name does something else, and what."""


def rule_problems(rule: SqlRule, contract: Contract) -> Iterator[Problem]:
    try:
        found = {it.dialect: it for it in readings(rule.query, rule.dialects, contract.table(rule.object), rule.column)}
    except ValueError as fault:
        # Only a consumer's rule gets this far. A contract's is among the contract's faults.
        yield Problem(rule.place, f"Rule `{rule.name}` cannot run: {fault}.", fix_for(fault, rule.dialects))
        return
    if texts := in_strings(rule.query, next(iter(found)), rule.column):
        cause = f"Rule `{rule.name}` has {texts[0]} in a string, where it stays text and other tools fill it."
        yield Problem(rule.place, cause, f"{IN_STRING_FIX}.", "warning")
    if (ours := found.pop("duckdb", None)) is None:
        return
    columns = (column for table in contract.tables for column in table.columns if column.type.logical == "integer")
    integers = {folded(name) for column in columns for name in (column.name, column.physical_name)}
    for dialect, theirs in found.items():
        if difference := next(_differences(theirs, ours, integers), None):
            title = TITLES[dialect]
            where = "also there" if dialect in DUCKDB_FIRST else "on files, frames and DuckDB"
            cause = f"Rule `{rule.name}` means something else in {title}'s dialect, where {difference}."
            fix = f"Write it so that both agree. If it runs in DuckDB's dialect, it has that meaning {where}."
            yield Problem(rule.place, cause, fix, "warning")


def _differences(theirs: Reading, ours: Reading, integers: set[str]) -> Iterator[str]:
    base_dialect, tree = family(theirs.dialect), ours.tree
    names = {folded(name.name) for name in theirs.tree.find_all(exp.Identifier)}
    for token in theirs.tokens:
        if token.kind == "string" and token.text[0] == '"':
            yield f"`{token.text[:40]}` is a string, and not a name"
        elif token.kind == "name" and token.text[0] == "[" and token.bare in names:
            yield f"`{token.text[:40]}` is a name, and not a list"
        elif token.kind == "string" and token.text[0] == "'" and "\\" in token.text and has_escapes(theirs.dialect):
            yield f"the backslash in `{token.text[:40]}` is an escape"
    if "//" in ours.text and tree.find(exp.IntDiv) and base_dialect in ("snowflake", "clickhouse"):
        yield "`//` starts a comment"
    for node in tree.walk():
        if how := _operator(node, base_dialect, integers):
            yield f"`{node.sql('duckdb')[:60]}` {how}"
    for _, token in calls(theirs.tokens):
        for called, (dialects, how) in _FUNCTIONS.items():
            if base_dialect in dialects.split() and re.fullmatch(called, token.key):
                yield f"`{token.key}` {how}"
    orders = ([bool(each.args.get("nulls_first")) for each in it.tree.find_all(exp.Ordered)] for it in (theirs, ours))
    if next(orders) != next(orders):
        yield "ORDER BY puts NULL at the other end"


def _operator(node: Expr, base_dialect: str, integers: set[str]) -> str | None:
    match node:
        case exp.Div() if (
            base_dialect in _WHOLE_DIVISION and _is_whole(node.this, integers) and _is_whole(node.expression, integers)
        ):
            return "drops the remainder"
        case exp.Avg() if base_dialect in ("tsql", "redshift") and _is_whole(node.this, integers):
            return "drops the fraction"
        case exp.Cast() if base_dialect in ("spark", "clickhouse", "tsql") and _is_whole(node, integers):
            return None if _is_whole(node.this, integers) or node.this.find(exp.Predicate) else "cuts off a fraction"
        case exp.DPipe() if base_dialect == "mysql":
            return "is OR"
        case exp.Like() if base_dialect in ("mysql", "tsql"):
            return "usually ignores case"
        case exp.Like() | exp.ILike() if base_dialect == "postgres" and "\\" in node.expression.name:
            return "takes the backslash for an escape"
        case exp.Literal() if base_dialect == "oracle" and node.is_string and not node.name:
            return "is NULL"
        case exp.Join() if base_dialect == "clickhouse" and node.side:
            return "fills in 0 and '' for NULL, unless join_use_nulls is set"
        case exp.Bracket() if base_dialect in ("spark", "snowflake", "bigquery") and all(
            it.is_int for it in node.expressions
        ):
            return "counts from 0"
    return None


def _is_whole(node: Expr, integers: set[str]) -> bool:
    match node:
        case exp.Column():
            return folded(node.name) in integers
        case exp.Cast():
            return node.to.is_type(*exp.DataType.INTEGER_TYPES)
        case exp.Subquery():
            return _is_whole(node.selects[0].unalias(), integers)
        case exp.Add() | exp.Sub() | exp.Mul() | exp.Mod():
            return _is_whole(node.this, integers) and _is_whole(node.expression, integers)
        case exp.Case():
            results = [*(each.args["true"] for each in node.args["ifs"]), node.args.get("default")]
            return all(_is_whole(each, integers) for each in results if each)
        case (
            exp.Paren()
            | exp.Neg()
            | exp.Abs()
            | exp.Sum()
            | exp.Min()
            | exp.Max()
            | exp.Filter()
            | exp.Nullif()
            | exp.Coalesce()
        ):
            return _is_whole(node.this, integers)
    return isinstance(node, exp.Count | exp.CountIf | exp.Length) or node.is_int
