"""The counts and aggregates that clauses need from a table, and the SQL for them on any engine."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp

from contracts_dagster.model.trees import Expr, all_of, column, count_rows, count_where, named, subquery


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows of a table, a view or a subquery."""

    relation: exp.Table | exp.Subquery
    where: Expr | None = None

    def select(self, *expressions: Expr, where: Expr | None = None) -> exp.Select:
        """With no expressions, every column."""
        query = exp.Select(expressions=list(expressions) or [exp.Star()], from_=exp.From(this=self.relation))
        if tests := [test for test in (self.where, where) if test is not None]:
            query.set("where", exp.Where(this=all_of(tests)))
        return query

    def only(self, test: Expr) -> "Rows":
        return Rows(self.relation, test if self.where is None else all_of([self.where, test]))


@dataclass(frozen=True, eq=False)
class CountWhere:
    """How many rows a predicate is true for."""

    predicate: Expr

    @property
    def never(self) -> bool:
        return isinstance(self.predicate, exp.Boolean) and not self.predicate.this


@dataclass(frozen=True, eq=False)
class Aggregate:
    """The value of one aggregate."""

    aggregate: Expr
    over: Rows
    likely: Expr | None = None
    """True for a few rows that give the same value, unless they give NULL."""


@dataclass(frozen=True, eq=False)
class Duplicates:
    """How many rows repeat a key: x, x, x is 2. NULL parts are equal."""

    key: tuple[Expr, ...]
    counted: Expr
    """True for the rows that take part."""
    elsewhere: exp.Query | None = None
    """The keys of the table's other partitions, in the columns that `key_names` gives."""
    over: Rows | None = None
    """In place of the table's rows, where the key lies inside an array."""


Measure = CountWhere | Aggregate | Duplicates
EXAMPLES = 5
"""The number of failing rows in a sample."""


@dataclass(frozen=True)
class Shortcut:
    """A connection's quicker way to a measure."""

    rows: Rows
    """Fewer rows that give the same answer. If it is known already, any rows with enough examples among them."""
    answer: int | None = None


def key_names(key: Sequence[object]) -> list[str]:
    return [f"key {position}" for position in range(1, len(key) + 1)]


def repeated_keys(rows: Rows, measure: Duplicates) -> exp.Select:
    """Each key that is repeated, then the rows that have it, then those of them that are surplus."""
    names = key_names(measure.key)
    parts = [named(part, name) for part, name in zip(measure.key, names, strict=True)]
    one, every = exp.Literal.number(1), count_rows()
    surplus: Expr = exp.Sub(this=every, expression=one)
    having: Expr = exp.GT(this=every, expression=one)
    rows = measure.over or rows
    keys: exp.Query = rows.select(*parts, where=measure.counted)
    if measure.elsewhere is not None:
        ours = rows.select(*parts, named(one, "ours"), where=measure.counted)
        # Only to spare the grouping of every key in the table.
        shared = exp.In(this=column(names[0]), query=exp.Subquery(this=rows.select(measure.key[0])))
        elsewhere = Rows(subquery(measure.elsewhere, "others"), shared if len(names) == 1 else None)
        others = elsewhere.select(*map(column, names), exp.Literal.number(0))
        keys = exp.Union(this=ours, expression=others, distinct=False)
        here = count_where(exp.EQ(this=column("ours"), expression=one))
        # A partition is charged only with its own rows, never with a key that only other partitions repeat.
        surplus = exp.Least(this=surplus, expressions=[here], ignore_nulls=True)
        having = all_of([having, exp.GT(this=here, expression=exp.Literal.number(0))])
    query = Rows(subquery(keys, "keys")).select(*map(column, names), named(every, "rows"), named(surplus, "surplus"))
    query.set("group", exp.Group(expressions=[column(name) for name in names]))
    query.set("having", exp.Having(this=having))
    return query


def surplus_query(rows: Rows, measure: Duplicates) -> exp.Select:
    total = exp.Coalesce(this=exp.Sum(this=column("surplus")), expressions=[exp.Literal.number(0)])
    return Rows(subquery(repeated_keys(rows, measure), "repeated")).select(total)
