"""Compares two builds row by row, paired by their primary key."""

import math
from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from contracts_dagster.checks.builds.comparison import ChangedColumn, Comparison
from contracts_dagster.checks.builds.explaining import explained
from contracts_dagster.checks.builds.sides import Sides
from contracts_dagster.checks.builds.values import as_double, changed, is_number, noise
from contracts_dagster.checks.same_rows import Side, by_key
from contracts_dagster.engines.measures import Duplicates, Rows, surplus_query
from contracts_dagster.model import EngineError, counted
from contracts_dagster.model.clauses import Enum
from contracts_dagster.model.trees import all_of, column, count_rows, count_where, equal, named, not_null, subquery

_REPEATS = "repeats"


def by_pairs(sides: Sides, enums: Sequence[Enum]) -> Comparison:
    floats = [each for each in sides.columns if is_number(sides, each) and noise(sides, each)]
    sizes = [exp.Avg(this=exp.Abs(this=as_double(sides.old, each))) for each in floats]
    old_rows, *usual = sides.fetch(Rows(sides.old.relation).select(count_rows(), *sizes))
    (new_rows,) = sides.fetch(Rows(sides.new.relation).select(count_rows()))
    (old, old_keys), (new, new_keys) = _with_unique_keys(sides, sides.old), _with_unique_keys(sides, sides.new)
    sides = replace(sides, old=old, new=new)
    size = {each: found if math.isfinite(found or 0) else 0 for each, found in zip(floats, usual, strict=True)}
    tests = {each: changed(sides, each, size.get(each) or 0) for each in sides.columns}
    shared, *counts = sides.fetch(by_key(old, new, sides.key, [count_rows(), *map(count_where, tests.values())]))
    found = {each: (tests[each], int(count)) for each, count in zip(tests, counts, strict=True) if count}
    try:
        how = explained(sides, found, enums)
    except EngineError:
        # The counts stand without their explanations, which may overflow.
        how = {}
    among = counted(shared, "shared row")
    columns = (ChangedColumn(it, f"differs in {n:,} of {among}{how.get(it, '')}", n) for it, (_, n) in found.items())
    unpaired = {"main": old_rows - old_keys, "this branch": new_rows - new_keys}
    return Comparison(
        key=tuple(part.path for part in sides.key),
        old_rows=old_rows,
        new_rows=new_rows,
        shared_rows=shared,
        lost_rows=old_keys - shared,
        changed=tuple(columns),
        left_out=tuple(
            f"{counted(rows, 'row')} of {build}'s build cannot be paired: the key is NULL or repeated"
            for build, rows in unpaired.items()
            if rows
        ),
    )


def _with_unique_keys(sides: Sides, side: Side) -> tuple[Side, int]:
    """The rows that a key names, and their number. A repeated key would pair every row with every other."""
    key, rows = tuple(column(side.names[part.physical_name]) for part in sides.key), Rows(side.relation)
    filled = all_of(map(not_null, key))
    if sides.fetch(surplus_query(rows, Duplicates(key, filled)))[0]:
        repeats = named(exp.Window(this=count_rows(), partition_by=list(key)), _REPEATS)
        counted_rows = Rows(subquery(rows.select(*map(column, side.stored), repeats), "counted"))
        side = replace(
            side, relation=subquery(counted_rows.select(where=equal(column(_REPEATS), 1)), side.relation.alias)
        )
    return side, int(sides.fetch(Rows(side.relation).select(count_where(filled)))[0])
