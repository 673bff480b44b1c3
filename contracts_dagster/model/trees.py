"""Short ways to build sqlglot trees.

They share nodes where sqlglot's own builders copy them, which is most of the cost of a wide table. So nothing in the
engine changes a tree in place, and SQL is generated from a copy.
"""

import re
from collections.abc import Iterable
from functools import cache

from sqlglot import exp


def identifier(name: str) -> exp.Identifier:
    return exp.Identifier(this=name, quoted=True)


def column(name: str, table: str | None = None) -> exp.Column:
    return exp.Column(this=identifier(name), table=identifier(table)) if table else exp.Column(this=identifier(name))


def table_named(name: str, schema: str | None = None, catalog: str | None = None) -> exp.Table:
    parts = {"this": name, "db": schema, "catalog": catalog}
    return exp.Table(**{key: identifier(part) for key, part in parts.items() if part})


def named(value: exp.Expr, name: str) -> exp.Alias:
    return exp.Alias(this=value, alias=identifier(name))


def subquery(query: exp.Query, name: str) -> exp.Subquery:
    return exp.Subquery(this=query, alias=exp.TableAlias(this=identifier(name)))


def call(function: str, *arguments: exp.Expr) -> exp.Expr:
    """A function of one engine, which sqlglot leaves as it is."""
    return exp.Anonymous(this=function, expressions=list(arguments))


def cast(value: exp.Expr, type_: str, dialect: str | None = None) -> exp.Expr:
    return exp.Cast(this=value, to=_type(type_, dialect))


def number(value: object) -> exp.Expr:
    spelling = str(value)
    if not re.fullmatch(r"-?[0-9.]+([eE][-+]?[0-9]+)?", spelling):
        raise ValueError(f"{spelling} is not a number")
    literal = exp.Literal(this=spelling.removeprefix("-"), is_string=False)
    return exp.Neg(this=literal) if spelling.startswith("-") else literal


def text(value: str) -> exp.Expr:
    return exp.Literal(this=value, is_string=True)


def is_null(value: exp.Expr) -> exp.Expr:
    return exp.Is(this=grouped(value), expression=exp.Null())


def not_null(value: exp.Expr) -> exp.Expr:
    return exp.Not(this=is_null(value))


def negated(test: exp.Expr) -> exp.Expr:
    return exp.Not(this=grouped(test) if isinstance(test, exp.Connector) else test)


def not_true(test: exp.Expr) -> exp.Expr:
    """Unlike NOT, also true where the test is NULL."""
    return exp.Not(this=exp.Coalesce(this=test, expressions=[exp.false()]))


def grouped(value: exp.Expr) -> exp.Expr:
    return exp.Paren(this=value) if isinstance(value, exp.Binary | exp.Not | exp.In | exp.Between) else value


def all_of(tests: Iterable[exp.Expr]) -> exp.Expr:
    parts = list(tests)
    return _joined(exp.And, parts) if parts else exp.true()


def any_of(tests: Iterable[exp.Expr]) -> exp.Expr:
    parts = list(tests)
    return _joined(exp.Or, parts) if parts else exp.false()


def when(test: exp.Expr, then: exp.Expr, otherwise: exp.Expr | None = None) -> exp.Expr:
    return exp.Case(ifs=[exp.If(this=test, true=then)], default=otherwise)


def count_where(test: exp.Expr) -> exp.Expr:
    # Not FILTER, whose cost in DuckDB grows with the square of the aggregates, nor count_if, which is NULL on no rows.
    return exp.Count(this=when(test, number(1)))


def limited(query: exp.Select, rows: int) -> exp.Select:
    return exp.Select(**query.args | {"limit": exp.Limit(expression=number(rows))})


@cache
def _type(spelling: str, dialect: str | None) -> exp.DataType:
    return exp.DataType.build(spelling, dialect=dialect)


def _joined(connector: type[exp.And | exp.Or], parts: list[exp.Expr]) -> exp.Expr:
    if len(parts) == 1:
        return parts[0]
    # Halved, so that a thousand tests make a shallow tree.
    halves = (_joined(connector, parts[: len(parts) // 2]), _joined(connector, parts[len(parts) // 2 :]))
    bracket = exp.Connector if len(parts) > 32 else exp.Or if connector is exp.And else exp.And
    left, right = (exp.Paren(this=half) if isinstance(half, bracket) else half for half in halves)
    return connector(this=left, expression=right)
