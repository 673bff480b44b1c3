"""Short ways to build sqlglot trees.

They share nodes where sqlglot's own builders copy them, which is most of the cost of a wide table. So nothing in the
package changes a tree in place.

Trees must mean the same from sqlglot 28.0 on. Write `Expr` from this module for `exp.Expr`, and DROP as
text. The keys `from_` and `with_` are safe. `NOT LIKE` is parsed as `Not(Like)` or as `Like(negate=True)`.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cache, reduce
from typing import TYPE_CHECKING

from sqlglot import exp

if TYPE_CHECKING:
    Expr = exp.Expr  # noqa: TID251
else:
    Expr = getattr(exp, "Expr", exp.Expression)

LONGEST_UNION = 900
"""Before version 2, DuckDB refuses to parse a chain of a thousand queries."""
Operand = Expr | str | int | bool | None
"""A tree, or a Python value that stands for its literal."""


def as_tree(operand: Operand) -> Expr:
    if isinstance(operand, Expr):
        return operand
    if isinstance(operand, str) and "\0" in operand:
        # A NUL would end the text of the statement.
        return call("concat", *(call("chr", 0) if piece == "\0" else piece for piece in re.split("(\0)", operand)))
    return exp.convert(operand)


def identifier(name: str) -> exp.Identifier:
    return exp.Identifier(this=name, quoted=True)


def column(name: str, table: str | None = None) -> exp.Column:
    return exp.Column(this=identifier(name), table=identifier(table)) if table else exp.Column(this=identifier(name))


def table_named(name: str, schema: str | None = None, catalog: str | None = None) -> exp.Table:
    parts = {"this": name, "db": schema, "catalog": catalog}
    return exp.Table(**{key: identifier(part) for key, part in parts.items() if part})


def dotted(table: exp.Table) -> str:
    """A table's name without quotes, for messages."""
    return ".".join(part.name for part in table.parts)


def null_where(test: Expr, value: Expr) -> Expr:
    """The value, but NULL where the test is true."""
    if isinstance(test, exp.EQ) and test.this is value:
        return exp.Nullif(this=value, expression=test.expression)
    return value if test == exp.false() else when(not_true(test), value)


def named(value: Operand, name: str) -> exp.Alias:
    return exp.Alias(this=as_tree(value), alias=identifier(name))


def subquery(query: exp.Query, name: str) -> exp.Subquery:
    return exp.Subquery(this=query, alias=exp.TableAlias(this=identifier(name)))


def call(function: str, *arguments: Operand) -> Expr:
    """A function of one engine, which sqlglot leaves as it is."""
    return exp.Anonymous(this=function, expressions=[as_tree(argument) for argument in arguments])


def cast(value: Expr, type_: str, dialect: str | None = None) -> Expr:
    return exp.Cast(this=value, to=_type(type_, dialect))


def spelled_type(spelling: str) -> exp.DataType:
    """A type in one engine's own spelling, which sqlglot leaves as it is. Never a user's text."""
    return exp.DataType(this=exp.DataType.Type.USERDEFINED, kind=exp.Var(this=spelling))


def cast_to(value: Expr, spelling: str) -> Expr:
    """A cast to a `spelled_type`."""
    return exp.Cast(this=value, to=spelled_type(spelling))


def lambda_of(parameter: str, body: Expr) -> Expr:
    return exp.Lambda(this=body, expressions=[identifier(parameter)])


def collated(value: Expr, collation: str) -> Expr:
    return exp.Paren(this=exp.Collate(this=value, expression=identifier(collation)))


def number(value: object) -> Expr:
    spelling = str(value)
    if not re.fullmatch(r"-?[0-9.]+([eE][-+]?[0-9]+)?", spelling):
        raise ValueError(f"{spelling} is not a number")
    literal = exp.Literal(this=spelling.removeprefix("-"), is_string=False)
    return exp.Neg(this=literal) if spelling.startswith("-") else literal


def text(value: str) -> Expr:
    return exp.Literal(this=value, is_string=True)


def is_null(value: Expr) -> Expr:
    return exp.Is(this=grouped(value), expression=exp.Null())


def not_null(value: Expr) -> Expr:
    return exp.Not(this=is_null(value))


def negated(test: Expr) -> Expr:
    return exp.Not(this=grouped(test) if isinstance(test, exp.Connector) else test)


def not_true(test: Expr) -> Expr:
    """Unlike NOT, also true where the test is NULL."""
    return exp.Not(this=exp.Coalesce(this=test, expressions=[exp.false()]))


def grouped(value: Expr) -> Expr:
    return exp.Paren(this=value) if isinstance(value, exp.Binary | exp.Not | exp.In | exp.Between) else value


def binary(operator: type[exp.Binary], *operands: Operand) -> Expr:
    """`binary(exp.Add, a, b, 1)` is `(a + b + 1)`."""
    terms = (grouped(as_tree(operand)) for operand in operands)
    return exp.Paren(this=reduce(lambda left, right: operator(this=left, expression=right), terms))


def concatenated(parts: Sequence[Expr]) -> Expr:
    """At least one string. Halved, so that a thousand make a shallow tree."""
    half = len(parts) // 2
    return binary(exp.DPipe, concatenated(parts[:half]), concatenated(parts[half:])) if half else parts[0]


def equal(left: Operand, right: Operand) -> Expr:
    return binary(exp.EQ, left, right)


def all_of(tests: Iterable[Expr]) -> Expr:
    parts = list(tests)
    return _joined(exp.And, parts) if parts else exp.true()


def any_of(tests: Iterable[Expr]) -> Expr:
    parts = list(tests)
    return _joined(exp.Or, parts) if parts else exp.false()


def when(test: Expr, then: Operand, otherwise: Operand = None) -> Expr:
    return case((test, then), otherwise=otherwise)


def case(*branches: tuple[Expr, Operand], otherwise: Operand = None) -> Expr:
    ifs = [exp.If(this=test, true=as_tree(then)) for test, then in branches]
    return exp.Case(ifs=ifs, default=None if otherwise is None else as_tree(otherwise))


def count_rows() -> Expr:
    return exp.Count(this=exp.Star())


def count_where(test: Expr) -> Expr:
    # Not FILTER, whose cost in DuckDB grows with the square of the aggregates, nor count_if, which is NULL on no rows.
    return exp.Count(this=when(test, number(1)))


def count_distinct(value: Expr) -> Expr:
    return exp.Count(this=exp.Distinct(expressions=[value]))


def select(columns: Iterable[Expr], source: Expr, where: Expr | None = None) -> exp.Select:
    """`source` is a table, a query, a `subquery` or a call of a table function."""
    if not isinstance(source, exp.Table | exp.Subquery):
        source = exp.Subquery(this=source) if isinstance(source, exp.Query) else exp.Table(this=source)
    return exp.Select(expressions=list(columns), from_=exp.From(this=source), where=where and exp.Where(this=where))


def union_all(queries: list[exp.Query]) -> exp.Query:
    """One flat chain of up to LONGEST_UNION queries, and nested chains beyond that."""
    if len(queries) > LONGEST_UNION:
        starts = range(0, len(queries), LONGEST_UNION)
        return union_all([exp.Subquery(this=union_all(queries[n : n + LONGEST_UNION])) for n in starts])
    return reduce(lambda left, right: exp.Union(this=left, expression=right, distinct=False), queries)


def limited(query: exp.Select, rows: int) -> exp.Select:
    return exp.Select(**query.args | {"limit": exp.Limit(expression=number(rows))})


@cache
def _type(spelling: str, dialect: str | None) -> exp.DataType:
    return exp.DataType.build(spelling, dialect=dialect)


def _joined(connector: type[exp.And | exp.Or], parts: list[Expr]) -> Expr:
    if len(parts) == 1:
        return parts[0]
    # Halved, so that a thousand tests make a shallow tree.
    halves = (_joined(connector, parts[: len(parts) // 2]), _joined(connector, parts[len(parts) // 2 :]))
    bracket = exp.Connector if len(parts) > 32 else exp.Or if connector is exp.And else exp.And
    left, right = (exp.Paren(this=half) if isinstance(half, bracket) else half for half in halves)
    return connector(this=left, expression=right)
