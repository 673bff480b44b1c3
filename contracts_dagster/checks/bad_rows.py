"""Which rows break which clauses, told by the predicates that the checks count with."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from sqlglot import exp

from contracts_dagster.checks.answers import answer
from contracts_dagster.checks.columns import MappedTable
from contracts_dagster.checks.descendants import descendants
from contracts_dagster.checks.judges import finish, start
from contracts_dagster.checks.mapping import with_originals
from contracts_dagster.checks.sql_rules.rule import counted_rows, counts_own_rows
from contracts_dagster.checks.subject import PendingCheck, Subject
from contracts_dagster.engines.measures import CountWhere, Duplicates, Measure, Rows, key_names, repeated_keys
from contracts_dagster.engines.writing import Writer
from contracts_dagster.model import Check, folded
from contracts_dagster.model.clauses import Clause, ForeignKey, SqlRule
from contracts_dagster.model.trees import (
    Expr,
    any_of,
    call,
    cast,
    column,
    concatenated,
    count_rows,
    equal,
    identifier,
    named,
    not_null,
    number,
    subquery,
    table_named,
    union_all,
    when,
)

_ROW, _NUMBERED = "contracts: row", "contracts: numbered"
SEPARATOR = "\x1f"
"""Between the names of checks, where they are joined."""

Finder = Expr | exp.Query
"""A test on a row, or else a query for the numbers of the rows."""
Runnable = Callable[[exp.Select], exp.Select]
"""Completes a query that reads the numbered rows."""


@dataclass(frozen=True, kw_only=True)
class Marked:
    query: exp.Select
    """Every row of the source as it came, in any order, and `column`. On DuckDB it lasts as long as the session."""
    column: str
    """Holds the names of the checks that a row breaks, in the order of the clauses. It is NULL for a good row."""
    clauses: tuple[Clause, ...]
    """Those that the rows without a mark keep."""
    unjudged: tuple[Check, ...]
    """The checks of the row rules and keys that mark nothing, since a column is missing or they could not be run."""


def mark_rows(subject: Subject, clauses: Sequence[Clause], writer: Writer | None = None) -> Marked:
    """Marks the rows that break a blocking row rule or key, and every row that shares a key. Raises EngineError.

    For a `writer` to keep, the marks are text, joined by SEPARATOR: not every engine can store a list that is NULL.
    """
    started = {clause: start(clause, subject) for clause in clauses if marks_rows(clause, subject)}
    measures = {clause: each.measures for clause, each in started.items() if isinstance(each, PendingCheck)}
    # Counting first shows which predicates can run, and leaves out the many that no row breaks.
    counts = answer(subject.connection, {m: subject.rows for each in measures.values() for m in each})
    checks = [each if isinstance(each, Check) else finish(c, subject, each, counts) for c, each in started.items()]
    judged = [check.clause for check in checks if _mended_by_marking(check, subject)]

    numbered = replace(subject.mapped, rows=Rows(table_named(_NUMBERED)))
    finders = {
        clause: [_finder(subject, numbered, clause, each) for each in measures.get(clause, ()) if counts[each]]
        for clause in judged
    }
    for check in checks:
        if isinstance(check.clause, SqlRule) and check.clause in judged and check.failing_rows:
            finders[check.clause] = [counted_rows(check.clause, subject, numbered.rows, _ROW)]
    rows, originals = with_originals(subject.mapped)
    runnable = _numbering(rows, writer)
    own = [clause for clause in judged if isinstance(clause, ForeignKey) and subject.is_own(clause.parent)]
    if own and (found := [finder for each in finders.values() for finder in each]):
        row = column(_ROW)
        bad = union_all([f if isinstance(f, exp.Query) else numbered.rows.select(row, where=f) for f in found])
        for clause, orphans in descendants(subject, own, numbered, row, bad, runnable).items():
            finders[clause].append(orphans)
    name = unused_name("contracts: failed", subject.mapped.stored)
    return Marked(
        query=_marked(rows, originals, finders, name, runnable, listed=writer is None),
        column=name,
        clauses=tuple(judged),
        unjudged=tuple(check for check in checks if check.clause not in judged),
    )


def marks_rows(clause: Clause, subject: Subject) -> bool:
    """Whether it blocks, and holds once the rows at fault are left out."""
    by_rows = clause.scope in ("row", "key") or (isinstance(clause, SqlRule) and counts_own_rows(clause, subject))
    return clause.blocking and by_rows


def unused_name(name: str, taken: Collection[str]) -> str:
    while folded(name) in map(folded, taken):
        name += "_"
    return name


def _mended_by_marking(check: Check, subject: Subject) -> bool:
    if check.failing_rows and isinstance(check.clause, SqlRule) and subject.other_partitions:
        # By its table's own name a rule reads the other partitions too, whose rows are not ours to mark.
        alone = start(check.clause, replace(subject, other_partitions=None))
        return isinstance(alone, Check) and alone.value == check.value
    return check.status == "pass" or bool(check.failing_rows)


def _finder(subject: Subject, numbered: MappedTable, clause: Clause, measure: Measure) -> Finder:
    if isinstance(measure, Duplicates) and not measure.over:
        return _sharing_a_key(subject, numbered.rows, measure)
    if isinstance(measure, Duplicates):
        keys = Rows(subquery(repeated_keys(subject.rows, measure), "repeated")).select(column(*key_names(measure.key)))
        rows, (item,) = numbered.each(clause.columns, column(_ROW))
        return rows.select(column(_ROW), where=exp.In(this=item, query=exp.Subquery(this=keys)))
    assert isinstance(measure, CountWhere)
    # As a filter a subquery is planned as a join. Among the columns, PostgreSQL would run it once for each row.
    test = measure.predicate
    return numbered.rows.select(column(_ROW), where=test) if test.find(exp.Select) else test


def _sharing_a_key(subject: Subject, numbered: Rows, measure: Duplicates) -> exp.Query:
    """By a window, which unlike a join takes NULL parts as equal without comparing every pair of rows."""
    names = key_names(measure.key)
    keys: exp.Query = numbered.select(column(_ROW), *map(named, measure.key, names), where=measure.counted)
    if measure.elsewhere is not None:
        repeated = Rows(subquery(repeated_keys(subject.rows, measure), "repeated"))
        keys = union_all([keys, repeated.select(exp.Null(), *map(column, names))])
    times = exp.Window(this=count_rows(), partition_by=list(map(column, names)))
    counted = Rows(subquery(Rows(subquery(keys, "keys")).select(column(_ROW), named(times, "times")), "counted"))
    return counted.select(column(_ROW), where=exp.GT(this=column("times"), expression=number(1)))


def _marked(
    rows: Rows,
    originals: Mapping[str, str],
    finders: Mapping[Clause, Sequence[Finder]],
    name: str,
    runnable: Runnable,
    *,
    listed: bool,
) -> exp.Select:
    joins: list[exp.Join] = []

    def test(finder: Finder) -> Expr:
        if not isinstance(finder, exp.Query):
            return finder
        alias = f"contracts: found {len(joins)}"
        found = Rows(subquery(finder, "found")).select(named(column(_ROW), alias))
        found.set("distinct", exp.Distinct())
        joins.append(exp.Join(this=subquery(found, alias), side="LEFT", on=equal(column(_ROW), column(alias))))
        return not_null(column(alias))

    names = [when(any_of(map(test, each)), SEPARATOR + clause.name, "") for clause, each in finders.items() if each]
    joined = call("nullif", call("substr", concatenated(names), 2), "") if names else cast(exp.Null(), "TEXT")
    marks = call("string_to_array", joined, SEPARATOR) if listed else joined
    parts = [*(named(column(held), stored) for stored, held in originals.items()), named(marks, name)]
    if not joins:
        return rows.select(*parts)
    query = Rows(table_named(_NUMBERED)).select(*parts)
    query.set("joins", joins)
    return runnable(query)


def _numbering(rows: Rows, writer: Writer | None) -> Runnable:
    """They are numbered once, since they could get other numbers in another scan."""

    @cache
    def numbered() -> exp.CTE:
        alias = exp.TableAlias(this=identifier(_NUMBERED))
        if writer and (row_id := writer.load_sql.row_id):
            return exp.CTE(this=Rows(writer.keep(rows.select(exp.Star(), named(row_id(), _ROW)))).select(), alias=alias)
        query = rows.select(exp.Star(), named(exp.Window(this=exp.RowNumber()), _ROW))
        return exp.CTE(this=query, alias=alias, materialized=True)

    return lambda query: exp.Select(**query.args | {"with_": exp.With(expressions=[numbered()])})
