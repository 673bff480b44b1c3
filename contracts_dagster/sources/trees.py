"""Short spellings of the sqlglot trees that readers build. They run on DuckDB alone, so nothing is transpiled."""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce

from sqlglot import exp

Operand = exp.Expr | str | int | bool | None
"""Anything but a tree is a literal."""
Function = Callable[[exp.Expr], exp.Expr]


def tree(operand: Operand) -> exp.Expr:
    if isinstance(operand, exp.Expr):
        # A node has one parent, so one that is already placed is copied.
        return operand.copy() if operand.parent else operand
    if isinstance(operand, str) and "\0" in operand:
        return call("array_to_string", listed(operand.split("\0")), call("chr", 0))
    return exp.convert(operand)


def column(name: str) -> exp.Expr:
    return exp.Column(this=exp.to_identifier(name, quoted=True))


def named(value: Operand, name: str) -> exp.Expr:
    return exp.Alias(this=tree(value), alias=exp.to_identifier(name, quoted=True))


def call(function: str, *arguments: Operand, **options: Operand) -> exp.Expr:
    settings = [exp.EQ(this=exp.var(key), expression=tree(value)) for key, value in options.items()]
    return exp.Anonymous(this=function, expressions=[*map(tree, arguments), *settings])


def listed(items: Iterable[Operand]) -> exp.Expr:
    return exp.Array(expressions=[tree(item) for item in items])


def struct(fields: Mapping[str, Operand]) -> exp.Expr:
    pairs = [exp.PropertyEQ(this=exp.to_identifier(k, quoted=True), expression=tree(v)) for k, v in fields.items()]
    return exp.Anonymous(this="struct_pack", expressions=pairs)


def case(*branches: tuple[exp.Expr, Operand], otherwise: Operand = None) -> exp.Expr:
    ifs = [exp.If(this=tree(condition), true=tree(value)) for condition, value in branches]
    return exp.Case(ifs=ifs, default=None if otherwise is None else tree(otherwise))


def cast(value: Operand, type_: str) -> exp.Expr:
    """NULL where the value does not convert. `type_` is DuckDB's own spelling, never a user's."""
    to = exp.DataType(this=exp.DataType.Type.USERDEFINED, kind=exp.var(type_))
    return exp.TryCast(this=tree(value), to=to)


def binary(kind: type[exp.Binary], *operands: Operand) -> exp.Expr:
    return exp.Paren(this=reduce(lambda left, right: kind(this=left, expression=right), map(tree, operands)))


def equal(left: Operand, right: Operand) -> exp.Expr:
    return binary(exp.EQ, left, right)


def both(*conditions: exp.Expr) -> exp.Expr:
    return binary(exp.And, *conditions)


def negated(condition: exp.Expr) -> exp.Expr:
    return exp.Paren(this=exp.Not(this=tree(condition)))


def is_null(value: exp.Expr) -> exp.Expr:
    return binary(exp.Is, value, None)


def among(value: exp.Expr, choices: Iterable[Operand]) -> exp.Expr:
    return call("list_contains", listed(choices), value)


def matches(text: exp.Expr, pattern: str) -> exp.Expr:
    return call("regexp_full_match", text, pattern)


def count(condition: exp.Expr) -> exp.Expr:
    return call("count", case((condition, 1)))


def each(items: exp.Expr, name: str, body: Function) -> exp.Expr:
    """The list of `body(item)`. The parameter is no Column, so that qualifying columns leaves it alone."""
    parameter = f"__{name}"
    function = exp.Lambda(this=body(exp.var(parameter)), expressions=[exp.to_identifier(parameter)], colon=True)
    return call("list_transform", items, function)


def let(value: exp.Expr, name: str, body: Function) -> exp.Expr:
    """`body(value)` with the value computed once, which DuckDB does not do by itself inside a CASE."""
    return call("list_extract", each(listed([value]), name, body), 1)


def select(columns: Iterable[exp.Expr], source: exp.Expr, where: exp.Expr | None = None) -> exp.Select:
    """`source` is a table, a query or a call of a table function."""
    source = tree(source)
    if isinstance(source, exp.Query):
        source = exp.Subquery(this=source)
    elif not isinstance(source, exp.Table):
        source = exp.Table(this=source)
    query = exp.Select(expressions=[tree(item) for item in columns]).from_(source, copy=False)
    return query if where is None else query.where(tree(where), copy=False)


def union(queries: list[exp.Query]) -> exp.Query:
    """Balanced, since a chain of a thousand files would be too deep for sqlglot and DuckDB alike."""
    if len(queries) == 1:
        return queries[0]
    middle = len(queries) // 2
    left, right = (exp.Subquery(this=union(half)) for half in (queries[:middle], queries[middle:]))
    return exp.Union(this=left, expression=right, distinct=False)
