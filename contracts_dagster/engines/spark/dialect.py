"""Spark's dialect, which Databricks shares. No operation but SQL_RULE depends on a setting of the session.

A connection reads strings without collation or padding, so STRING has nothing to add.
"""

import json
from collections.abc import Callable, Mapping, Sequence

from sqlglot import exp

from contracts_dagster.engines.spark import times
from contracts_dagster.engines.spark.sessions import VARIABLE
from contracts_dagster.engines.standard import any_row, field_with, items, standard, to_text
from contracts_dagster.model import Ddl, Dialect, Op
from contracts_dagster.model.patterns.translation import Flavor, respell
from contracts_dagster.model.trees import Expr, call, column, lambda_of, not_null, number, text, when
from contracts_dagster.model.types import ColumnType, TypeMap

_field = field_with("try_element_at")


def _any_item(array: Expr, name: str, test: Callable[[Expr], Expr]) -> Expr:
    if (body := test(column(name))).find(exp.Select):
        return any_row(items(call("explode", array), name), name, test)
    return call("exists", array, lambda_of(name, body))


def _with_fields(value: Expr, fields: Mapping[str, Expr], type_: ColumnType) -> Expr:
    pairs = ((text(name), fields.get(name) or _field(value, name, type_)) for name in type_.fields)
    return when(not_null(value), call("named_struct", *(part for pair in pairs for part in pair)))


# TIME and VARIANT are left out, since only recent releases have them.
TYPE_MAP = TypeMap(
    {
        "string": "STRING|char|varchar",
        "binary": "BINARY",
        "boolean": "BOOLEAN",
        "int8": "TINYINT|byte",
        "int16": "SMALLINT|short",
        "int32": "INTEGER",
        "int64": "BIGINT|long",
        "float32": "FLOAT",
        "float64": "DOUBLE",
        "decimal": "DECIMAL({p}, {s})",
        "date": "DATE",
        "timestamp": "TIMESTAMP",
        "timestamptz": "TIMESTAMP",
        "timestamp_ntz": "TIMESTAMP_NTZ",
        "array": "ARRAY",
        "object": "STRUCT",
        "map": "MAP",
    }
)
FLAVOR = Flavor(end=r"\z", lookaround=True)


def java_matches(pattern: str) -> bool:
    """Java looks behind in UTF-16 units, and so into the middle of a character. That cannot move a word's edge."""
    return "(?<" not in pattern.replace(str(respell(r"\b", FLAVOR)), "")


def among_listed(value: Expr, strings: Sequence[str]) -> Expr:
    """With one literal, since Spark's parser and planner visit each of them many times."""
    listed = call("explode", call("from_json", text(json.dumps(strings)), text("ARRAY<STRING>")))
    return exp.In(this=value, query=exp.Subquery(this=exp.Select(expressions=[listed])))


def _with_unknowns(rule: Expr) -> Expr:
    """IN and NOT IN of a subquery give false where SQL has NULL, which is the same only to a filter."""
    rule = rule.copy()
    for test in reversed([each for each in rule.find_all(exp.In) if each.args.get("query")]):
        holder = test.parent
        while isinstance(holder, exp.And | exp.Or | exp.Not | exp.Paren):
            holder = holder.parent
        if not isinstance(holder, exp.Where | exp.Having | exp.Join):
            test.replace(when(test.copy(), True, when(exp.Not(this=test.copy()), False)))
    return rule


DIALECT = Dialect(
    name="spark",
    title="Spark",
    types=TYPE_MAP,
    ddl=Ddl(not_null=True, comments="inline", longest_varchar=10_485_760, nested_arrays=True, variable=VARIABLE),
    default_schema="default",
    regex=FLAVOR,
    ops={
        **standard(Op.IS_NAN, Op.MOD, Op.ROUND, Op.DECIMAL, Op.FLOAT, Op.STRING, Op.CHAR_LENGTH, Op.REGEX_MATCH),
        **standard(Op.TO_DATE, Op.TO_TIMESTAMP, Op.MIN, Op.MAX, Op.NOT_IN),
        **standard(Op.STRUCT_IS_NULL, Op.ENTRIES, Op.REPEATS_ITEM, Op.UNNEST, Op.SORT_KEY, Op.UNICODE),
        Op.SQL_RULE: _with_unknowns,
        Op.TO_TEXT: to_text("Spark"),
        **times.OPS,
        # Outside ANSI mode, the `cardinality` of NULL is -1.
        Op.SIZE: lambda value, _: call("nullif", call("cardinality", value), number(-1)),
        Op.FIELD: _field,
        Op.ANY_ITEM: _any_item,
        Op.WITH_FIELDS: _with_fields,
        Op.WITH_ITEMS: lambda array, name, item, _: call("transform", array, lambda_of(name, item)),
        Op.ROUND_TIES: lambda value, to_even: call("bround" if to_even else "round", value),
    },
)
