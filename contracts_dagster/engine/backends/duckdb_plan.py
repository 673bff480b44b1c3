"""A faster plan for a large table in DuckDB. It gives the plain plan's answers, and a property test holds it to that.

One fused query reads every column of every row. A query for each measure lets DuckDB skip whatever its statistics
rule out, and leaves the real costs to be met one by one: patterns, uniqueness, and finding a few rows for a sample.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from sqlglot import exp

from contracts_dagster.engine.backends.duckdb_streams import Hashes, Shapes, shape_table, stream
from contracts_dagster.engine.measures import EXAMPLES, Matching, Measure, Rows, Shortcut, Surplus
from contracts_dagster.engine.trees import (
    all_of,
    call,
    cast,
    column,
    identifier,
    limited,
    named,
    number,
    subquery,
    text,
    when,
)

if TYPE_CHECKING:
    from contracts_dagster.engine.backends.duckdb import DuckDB

PROBED_ROWS = 20_000
FEW_VALUES = 2_000
"""Among the probed rows. A pattern is then tried on each distinct value, and not on each row."""
BATCH_BYTES = 4_000_000
_STORED = {"SEQ_SCAN", "TABLE_SCAN", "PARQUET_SCAN", "READ_PARQUET"}
_CHEAP_STEPS = {"PROJECTION", "FILTER", "UNION", "ARROW_SCAN", *_STORED}
_SPELLED = ("string", "label", "integer", "decimal", "date", "timestamp")


def shortcuts(
    backend: "DuckDB", rows: Rows, measures: Sequence[Measure], shown: Collection[str], count: int
) -> dict[Measure, Shortcut]:
    steps = set(_steps(json.loads(backend.execute(f"EXPLAIN (FORMAT json) {backend.sql(rows.select())}")[0][1])))
    if not steps <= _CHEAP_STEPS:
        # A view that joins, or that parses text, would do so again for each query.
        return {}
    stored = backend.describe(rows.select())
    by_column: defaultdict[str | None, list[Matching]] = defaultdict(list)
    for each in measures:
        if isinstance(each, Matching) and not each.never:
            names = _columns(each.predicate)
            alone = len(names) == 1 and names <= stored.keys()
            by_column[next(iter(names)) if alone else None].append(each)
    keys = [each for each in measures if isinstance(each, Surplus) and not each.over and not each.elsewhere]
    found: dict[Measure, Shortcut] = {}
    for name, group in by_column.items():
        if name is None or stored[name].family not in _SPELLED:
            continue
        if any(_has_pattern(each.predicate) for each in group):
            # Its key, if it is one, is hashed in the same reading of the column.
            key = next((each for each in keys if _columns(*each.key) == {name}), None)
            found |= _patterned(backend, rows, name, group, key, shown, count, stored[name].family == "string")
        for each in group:
            if each not in found and (_has_pattern(each.predicate) or each.predicate.find(exp.Select)):
                found |= _weighed(
                    backend,
                    rows,
                    name,
                    [each],
                    rows.select(column(name), named(number(1), "contracts: rows"), where=each.predicate),
                    filtered=True,
                )
    for key in keys:
        if key not in found:
            hashes = Hashes(key, count)
            stream(backend, rows, [hashes], BATCH_BYTES // 16)
            found |= _repeated(backend, rows, hashes, shown)
    if steps & _STORED:
        rest = (each for group in by_column.values() for each in group if each not in found)
        found |= {each: Shortcut(rows.only(each.predicate)) for each in rest if not each.predicate.find(exp.Select)}
    return found


def _patterned(
    backend: "DuckDB",
    rows: Rows,
    name: str,
    group: list[Matching],
    key: Surplus | None,
    shown: Collection[str],
    count: int,
    is_text: bool,
) -> dict[Measure, Shortcut]:
    value = column(name)
    probe = Rows(subquery(limited(rows.select(value), PROBED_ROWS), "probe"))
    size = exp.Avg(this=call("strlen", cast(value, "TEXT")))
    distinct, width = backend.fetch(probe.select(exp.Count(this=exp.Distinct(expressions=[value])), size))[0]
    if distinct <= FEW_VALUES:
        # By its bytes: under a collation, values that a pattern tells apart would be grouped as one.
        exact = exp.Collate(this=value, expression=identifier("binary")) if is_text else value
        values = rows.select(named(exact, name), named(exp.Count(this=exp.Star()), "contracts: rows"))
        values.set("group", exp.Group(expressions=[exact]))
        group = [each for each in group if _has_pattern(each.predicate) and not each.predicate.find(exp.In)]
        return _weighed(backend, rows, name, group, values)
    blind, table = shape_table(group)
    if not is_text or not any(_has_pattern(each.predicate) for each in blind):
        return {}
    shapes, hashes = Shapes(backend, name, blind, table), Hashes(key, count) if key else None
    stream(backend, rows, [shapes, hashes] if hashes else [shapes], max(1024, int(BATCH_BYTES / (width + 4))))
    found: dict[Measure, Shortcut] = {
        each: Shortcut(rows.only(_among(value, examples)), broken) for each, broken, examples in shapes.results()
    }
    return found | (_repeated(backend, rows, hashes, shown) if hashes else {})


def _weighed(
    backend: "DuckDB", rows: Rows, name: str, group: list[Matching], values: exp.Select, *, filtered: bool = False
) -> dict[Measure, Shortcut]:
    """From values of one column with the rows that each stands for: the counts, and values to find samples by."""
    if not group:
        return {}
    value, aggregates = column(name), list[exp.Expr]()
    for each in group:
        broken = exp.true() if filtered else each.predicate
        aggregates += [
            exp.Sum(this=when(broken, column("contracts: rows"))),
            cast(call("min", when(broken, value), number(EXAMPLES)), "TEXT[]", "duckdb"),
        ]
    row = backend.fetch(Rows(subquery(values, "values")).select(*aggregates))[0]
    return {
        each: Shortcut(rows.only(_among(value, examples or [])), int(broken or 0))
        for each, broken, examples in zip(group, row[::2], row[1::2], strict=True)
    }


def _repeated(backend: "DuckDB", rows: Rows, hashes: Hashes, shown: Collection[str]) -> dict[Measure, Shortcut]:
    """Equal keys have equal hashes, so only the rows whose hashes repeat need to be compared."""
    repeated, measure = hashes.repeated(), hashes.measure
    while repeated is not None and hashes.next_share():
        stream(backend, rows, [hashes], BATCH_BYTES // 16)
        more = hashes.repeated()
        repeated = None if more is None else repeated + more
    if not repeated:
        return {measure: Shortcut(rows, None if repeated is None else 0)}
    if len(repeated) <= 20:
        suspect = exp.In(
            this=hashes.hash, expressions=[cast(text(str(each)), "UBIGINT", "duckdb") for each in repeated]
        )
    else:
        listed = exp.Select(expressions=[exp.Explode(this=cast(text(str(repeated)), "UBIGINT[]", "duckdb"))])
        suspect = exp.In(this=hashes.hash, query=exp.Subquery(this=listed))
    kept = dict.fromkeys([*shown, *sorted(_columns(*measure.key, measure.counted))])
    return {measure: Shortcut(Rows(backend.hold(rows.select(*map(column, kept), where=suspect), "suspects")))}


def _among(value: exp.Expr, examples: Sequence[str | None]) -> exp.Expr:
    """A filter that statistics can work with. Text is read as the column's own type."""
    usable = [each for each in examples if each is not None and "\0" not in each]
    if not usable or len(usable) < len(examples):
        return all_of([])
    return exp.In(this=value, expressions=[text(each) for each in usable])


def _has_pattern(predicate: exp.Expr) -> bool:
    return any(function.name == "regexp_matches" for function in predicate.find_all(exp.Anonymous))


def _columns(*trees: exp.Expr) -> set[str]:
    """Those of the table itself, given that no subquery of a single-column rule refers to them."""
    nodes = (node for tree in trees for node in tree.walk(prune=lambda node: isinstance(node, exp.Subquery)))
    return {node.name for node in nodes if isinstance(node, exp.Column)}


def _steps(plan: list[dict[str, Any]]) -> Iterator[str]:
    for step in plan:
        yield step["name"].strip()
        yield from _steps(step["children"])
