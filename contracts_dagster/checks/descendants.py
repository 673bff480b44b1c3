"""In a foreign key of a table to itself, the rows that lose their parent when bad rows are left out."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sqlglot import exp

from contracts_dagster.checks.columns import MappedTable
from contracts_dagster.checks.keys import absent_from, comparable
from contracts_dagster.checks.subject import Subject
from contracts_dagster.engines.measures import Rows, key_names
from contracts_dagster.model import Op
from contracts_dagster.model.clauses import ForeignKey
from contracts_dagster.model.trees import (
    all_of,
    call,
    cast,
    column,
    equal,
    named,
    not_null,
    subquery,
    union_all,
)
from contracts_dagster.model.types import TYPES

_PARENT, _KEY = "contracts: parent", "contracts: parent key"
_Key = tuple[int, str]
"""The position of a clause, and a key that it refers to, as text."""


def descendants(
    subject: Subject,
    clauses: Sequence[ForeignKey],
    numbered: MappedTable,
    row: exp.Column,
    bad: exp.Query,
    runnable: Callable[[exp.Select], exp.Select],
) -> dict[ForeignKey, exp.Select]:
    """For each clause that has any, a query for the rows that descend from the `bad` ones, at any depth.

    Each query gives the column `row` of `numbered`, and `runnable` completes a query over those rows.
    """
    edges = [Rows(subquery(_edges(subject, numbered, row, clause), "edges")) for clause in clauses]
    parent, key = column(_PARENT), column(_KEY)
    queries: list[exp.Query] = [each.select(row, parent, named(n, "clause"), key) for n, each in enumerate(edges)]
    queries.append(Rows(subquery(bad, "bad")).select(row, exp.Null(), exp.Null(), exp.Null()))
    # Followed in Python: a recursive query may read every edge again for each generation of a long chain.
    # Rows keep their numbers only within one query, so the answer goes back as keys.
    lost = _lost_keys(subject.connection.fetch(runnable(Rows(subquery(union_all(queries), "graph")).select())))
    found = {}
    for position, (clause, each) in enumerate(zip(clauses, edges, strict=True)):
        if keys := [spelled for of, spelled in lost if of == position]:
            orphaned = all_of([subject.connection.among(key, keys), exp.NEQ(this=row, expression=parent)])
            found[clause] = each.select(row, where=orphaned)
    return found


def _lost_keys(fetched: Iterable[tuple[Any, ...]]) -> list[_Key]:
    """The keys that only bad rows have, given each edge and, without a parent, each row that is bad already."""
    keys_of, children = defaultdict[int, set[_Key]](set), defaultdict[_Key, list[int]](list)
    bad = set[int]()
    for row, parent, clause, key in fetched:
        if parent is None:
            bad.add(row)
        else:
            keys_of[parent].add((clause, key))
            children[clause, key].append(row)
    holders = Counter(key for keys in keys_of.values() for key in keys)
    pending, lost = list(bad), []
    while pending:
        for key in keys_of.get(pending.pop(), ()):
            holders[key] -= 1
            if not holders[key]:
                lost.append(key)
                pending += set(children[key]) - bad
                bad.update(children[key])
    return lost


def _edges(subject: Subject, numbered: MappedTable, row: exp.Column, clause: ForeignKey) -> exp.Select:
    """Each row with each row that has the key it refers to, and that key, unless another partition has it too."""
    key, target, names = clause.key, clause.parent.key, key_names(clause.key)
    children, values = numbered.each(key, row)
    parents, parent_values = numbered.each(target, row)
    if rest := subject.others_with(target):
        children = children.only(all_of([*map(not_null, values), absent_from(numbered, key, values, rest, target)]))
    ours = (comparable(numbered, a, value, numbered, b) for a, value, b in zip(key, values, target, strict=True))
    theirs = (comparable(numbered, b, v, numbered, a) for a, v, b in zip(key, parent_values, target, strict=True))
    child = subquery(children.select(row, *map(named, ours, names)), "child")
    parent = subquery(parents.select(named(row, _PARENT), *map(named, theirs, names)), "parent")
    parts = [cast(column(name, "parent"), "TEXT") for name in names]
    # With their lengths, so that (1, 23) and (12, 3) differ.
    spelled = call("concat", *(piece for part in parts for piece in (call("length", part), ":", part)))
    query = Rows(child).select(
        row, column(_PARENT), named(numbered.dialect.build(Op.STRING, spelled, TYPES["string"]), _KEY)
    )
    same = all_of(equal(column(name, "child"), column(name, "parent")) for name in names)
    query.set("joins", [exp.Join(this=parent, on=same)])
    return query
