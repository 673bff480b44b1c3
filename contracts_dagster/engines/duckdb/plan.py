"""A faster plan for large and for wide tables in DuckDB. A property test holds it to the plain plan's answers.

One fused query reads every column of every row. A query for each measure lets DuckDB skip whatever its statistics
rule out, and leaves the real costs to be met one by one: patterns, keys, and finding a few rows for a sample.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any

from sqlglot import exp

from contracts_dagster.engines.duckdb.connection import DuckDB
from contracts_dagster.engines.measures import EXAMPLES, CountWhere, Duplicates, Measure, Rows, Shortcut, key_names
from contracts_dagster.model.trees import (
    Expr,
    all_of,
    any_of,
    call,
    cast,
    collated,
    column,
    count_distinct,
    count_rows,
    count_where,
    limited,
    named,
    not_null,
    number,
    subquery,
    text,
    when,
)

if TYPE_CHECKING:
    from contracts_dagster.engines.duckdb.streams import Hashes

PROBED_ROWS = 20_000
FEW_VALUES = 2_000
"""With no more distinct values among the probed rows, a pattern is tried on each value, and not on each row."""
BATCH_BYTES = 4_000_000
COMMON = 20_000
"""A fault is common if one row in so many has it."""
SIDE_BY_SIDE = 250
"""The most counts in one of the parallel scans of a wide table."""
_STORED = {"SEQ_SCAN", "PARQUET_SCAN", "READ_PARQUET"}
_CHEAP_STEPS = {"PROJECTION", "FILTER", "UNION", "ARROW_SCAN", "PYTHON_ARROW_SCAN", "PANDAS_SCAN", *_STORED}
_SPELLED = ("string", "label", "integer", "decimal", "date", "timestamp")
_WEIGHT, _PARENT_KEY = "contracts: rows", "parent key"

Shortcuts = dict[Measure, Shortcut]


class TunedDuckDB(DuckDB):
    large = 1_000_000
    """The number of rows from which the faster plan repays its further queries and its imports."""

    def shortcuts(self, rows: Rows, measures: Sequence[Measure], shown: Collection[str], count: int) -> Shortcuts:
        return _Plan(self, rows, shown, count).shortcuts(measures)


@dataclass(frozen=True)
class _Plan:
    connection: TunedDuckDB
    rows: Rows
    shown: Collection[str]
    count: int

    def shortcuts(self, measures: Sequence[Measure]) -> Shortcuts:
        counts = [each for each in measures if isinstance(each, CountWhere) and not each.never]
        keys = [each for each in measures if isinstance(each, Duplicates) and not each.over and not each.elsewhere]
        large, many_keys = self.count >= self.connection.large, self.count * len(keys) >= self.connection.large
        if not (large or many_keys or len(counts) > SIDE_BY_SIDE):
            return {}
        explained = self.connection.execute(f"EXPLAIN (FORMAT json) {self.connection.sql(self.rows.select())}")
        steps = set(_steps(json.loads(explained[0][1])))
        if not steps <= _CHEAP_STEPS:
            # A view that joins, or that parses text, would do so again for each query.
            return {}
        families = {name: type_.family for name, type_ in self.connection.describe(self.rows.select()).items()}
        found = self._costly(counts, keys, families) if large else {}
        if many_keys:
            found |= self._keys([key for key in keys if key not in found], is_large=large)
        rest = [each for each in counts if each not in found and not each.predicate.find(exp.Select)]
        # Statistics say nothing of a number that is stored as text.
        if large and steps & _STORED and not self.rows.relation.find(exp.TryCast):
            found |= {each: Shortcut(self.rows.only(each.predicate)) for each in rest}
        elif len(rest) > SIDE_BY_SIDE:
            found |= self._side_by_side(rest)
        return found

    def _costly(self, counts: list[CountWhere], keys: list[Duplicates], families: Mapping[str, str]) -> Shortcuts:
        """Patterns and foreign keys that read one column."""
        by_column: defaultdict[str, list[CountWhere]] = defaultdict(list)
        for each in counts:
            if len(names := _columns(each.predicate)) == 1 and families[name := names.pop()] in _SPELLED:
                by_column[name].append(each)
        found: Shortcuts = {}
        for name, group in by_column.items():
            if families[name] in ("string", "label") and any(_has_pattern(each.predicate) for each in group):
                key = next((each for each in keys if _columns(*each.key) == {name}), None)
                found |= self._patterns(name, group, key, is_text=families[name] == "string")
            for each in group:
                if families[name] == "integer" and (parents := _parents(each.predicate, name)):
                    found[each] = self._orphans_in_span(name, parents) or self._orphans(name, each, parents)
                elif each not in found and each.predicate.find(exp.Select):
                    broken = self.rows.select(column(name), named(number(1), _WEIGHT), where=each.predicate)
                    found |= self._weighed(name, broken, {each: exp.true()})
            if any(_has_pattern(each.predicate) for each in group if each not in found):
                found |= self._row_by_row(name, [each for each in group if each not in found])
        return found

    def _row_by_row(self, name: str, group: list[CountWhere]) -> Shortcuts:
        """All the rules of a column in one reading of it."""
        tests = {each: each.predicate for each in group}
        broken = self.rows.select(column(name), named(number(1), _WEIGHT), where=any_of(tests.values()))
        return {each: self._unless_common(found) for each, found in self._weighed(name, broken, tests).items()}

    def _unless_common(self, found: Shortcut) -> Shortcut:
        """The first rows with a common fault come sooner than those with a few given values."""
        return Shortcut(self.rows, found.answer) if (found.answer or 0) * COMMON >= self.count else found

    def _patterns(self, name: str, group: list[CountWhere], key: Duplicates | None, *, is_text: bool) -> Shortcuts:
        value = column(name)
        probe = Rows(subquery(limited(self.rows.select(value), PROBED_ROWS), "probe"))
        size = exp.Avg(this=call("strlen", cast(value, "TEXT")))
        ((distinct, width),) = self.connection.fetch(probe.select(count_distinct(value), size))
        if distinct <= FEW_VALUES:
            # By its bytes: under a collation, values that a pattern tells apart would be grouped as one.
            exact = collated(value, "binary") if is_text else value
            values = self.rows.select(named(exact, name), named(count_rows(), _WEIGHT))
            values.set("group", exp.Group(expressions=[exact]))
            alone = [each for each in group if _has_pattern(each.predicate) and not each.predicate.find(exp.In)]
            return self._weighed(name, values, {each: each.predicate for each in alone}) if alone else {}
        from contracts_dagster.engines.duckdb.streams import Hashes, Shapes, shape_table, stream

        blind, table = shape_table(group)
        if not is_text or not any(_has_pattern(each.predicate) for each in blind):
            return {}
        # If the column is a key, it is hashed in the same reading.
        shapes, hashes = Shapes(self.connection, name, blind, table), [Hashes(key, self.count)] if key else []
        stream(self.connection, self.rows, [shapes, *hashes], max(1024, int(BATCH_BYTES / (width + 4))))
        found: Shortcuts = {
            each: self._unless_common(self._counted(name, broken, values)) for each, broken, values in shapes.results()
        }
        return found | {each.measure: self._repeated(each) for each in hashes}

    def _orphans_in_span(self, name: str, parents: exp.Select) -> Shortcut | None:
        """Where the parent's keys lie close enough together to be looked up in an array of flags."""
        from contracts_dagster.engines.duckdb.integers import WIDEST_SPAN, Orphans, Parents
        from contracts_dagster.engines.duckdb.streams import stream

        keys, key = _parent_keys(parents), column(_PARENT_KEY)
        rows = Rows(subquery(keys, "parent"))
        ((low, high),) = self.connection.fetch(rows.select(exp.Min(this=key), exp.Max(this=key)))
        if type(low) is not int or high - low > WIDEST_SPAN or not -(2**63) <= low <= high < 2**63:
            return None
        stream(self.connection, rows, [known := Parents(key, low, high)], BATCH_BYTES // 16)
        if known.given_up:
            return None
        stream(self.connection, self.rows, [orphans := Orphans(column(name), known)], BATCH_BYTES // 16)
        return None if orphans.given_up else self._counted(name, orphans.count, orphans.examples)

    def _orphans(self, name: str, measure: CountWhere, parents: exp.Select) -> Shortcut:
        """Only an inner join looks integers up in a plain array, so orphans are counted as the rows that it drops."""
        value, key, keys = column(name), column(_PARENT_KEY), _parent_keys(parents)
        keys.set("distinct", exp.Distinct())
        joined = Rows(subquery(self.rows.select(value), "child")).select(count_rows())
        joined.set("joins", [exp.Join(this=subquery(keys, "parent"), on=exp.EQ(this=value, expression=key))])
        present = self.connection.fetch(self.rows.select(exp.Count(this=value)))[0][0]
        if not (orphans := present - self.connection.fetch(joined)[0][0]):
            return Shortcut(self.rows, 0)
        some = limited(self.rows.select(cast(value, "TEXT"), where=measure.predicate), min(orphans, EXAMPLES))
        with self.connection.unordered():
            return self._counted(name, orphans, [example for (example,) in self.connection.fetch(some)])

    def _weighed(self, name: str, values: exp.Select, tests: dict[CountWhere, Expr]) -> Shortcuts:
        """Counts failing rows from values of one column, each with its number of rows."""
        aggregates: list[Expr] = []
        for broken in tests.values():
            examples = call("min", when(broken, column(name)), number(EXAMPLES))
            aggregates += [exp.Sum(this=when(broken, column(_WEIGHT))), cast(examples, "TEXT[]", "duckdb")]
        row = self.connection.fetch(Rows(subquery(values, "values")).select(*aggregates))[0]
        return {each: self._counted(name, int(row[2 * i] or 0), row[2 * i + 1] or []) for i, each in enumerate(tests)}

    def _counted(self, name: str, broken: int, examples: Sequence[str | None]) -> Shortcut:
        """The sample is then found by values, which statistics can work with. Text is read as the column's type."""
        usable = [text(each) for each in dict.fromkeys(examples) if each is not None and "\0" not in each]
        if not usable or len(usable) < len(set(examples)):
            return Shortcut(self.rows, broken)
        return Shortcut(self.rows.only(exp.In(this=column(name), expressions=usable)), broken)

    def _keys(self, keys: list[Duplicates], *, is_large: bool) -> Shortcuts:
        if not keys:
            return {}
        from contracts_dagster.engines.duckdb.streams import MOST_HASHES, Hashes, stream

        found: Shortcuts = {key: packed for key in keys if is_large and (packed := self._packed(key))}
        keys = [key for key in keys if key not in found]
        together = max(1, min(50, MOST_HASHES // 4 // max(self.count, 1)))
        for start in range(0, len(keys), together):
            tallies = [Hashes(key, self.count) for key in keys[start : start + together]]
            stream(self.connection, self.rows, tallies, BATCH_BYTES // 16)
            found |= {each.measure: self._repeated(each) for each in tallies}
        return found

    def _packed(self, measure: Duplicates) -> Shortcut | None:
        """For a key of integers, and maybe of dates."""
        from contracts_dagster.engines.duckdb.integers import PackedKeys
        from contracts_dagster.engines.duckdb.streams import stream

        parts = self.rows.select(*map(named, measure.key, key_names(measure.key)))
        families = [type_.family for type_ in self.connection.describe(parts).values()]
        if set(families) - {"date"} != {"integer"}:
            return None
        keys, more = PackedKeys(measure, self.count), True
        while more:
            stream(self.connection, self.rows, [keys], BATCH_BYTES // 16)
            if not keys.count_share():
                return None
            more = keys.next_share()
        if not keys.surplus:
            return Shortcut(self.rows, 0)
        among = [
            exp.In(this=part, expressions=list(map(number, dict.fromkeys(values))))
            for part, values, family in zip(measure.key, keys.examples(), families, strict=True)
            if family == "integer"
        ]
        return Shortcut(self.rows.only(all_of(among)), keys.surplus)

    def _repeated(self, hashes: "Hashes") -> Shortcut:
        """Equal keys have equal hashes, so only the rows whose hashes repeat need to be compared."""
        from contracts_dagster.engines.duckdb.streams import stream

        again = hashes.repeats()
        while again is not None and hashes.next_share():
            stream(self.connection, self.rows, [hashes], BATCH_BYTES // 16)
            again = None if (more := hashes.repeats()) is None else again + more
        if not again:
            return Shortcut(self.rows, None if again is None else 0)
        repeated, measure = sorted(set(again)), hashes.measure
        if len(repeated) <= 20:
            listed = [cast(text(str(each)), "UBIGINT", "duckdb") for each in repeated]
            suspect = exp.In(this=hashes.hash, expressions=listed)
        else:
            rows = exp.Select(expressions=[exp.Explode(this=cast(text(str(repeated)), "UBIGINT[]", "duckdb"))])
            suspect = exp.In(this=hashes.hash, query=exp.Subquery(this=rows))
        kept = dict.fromkeys([*self.shown, *sorted(_columns(*measure.key, measure.counted))])
        suspects = self.rows.only(suspect).select(*map(column, kept), where=measure.counted)
        # How many there are is known, so the search can stop at the last.
        with self.connection.unordered():
            return Shortcut(Rows(self.connection.hold(limited(suspects, len(again) + len(repeated)), "suspects")))

    def _side_by_side(self, counts: list[CountWhere]) -> Shortcuts:
        """DuckDB shares out a scan by row groups, and a wide table may have only one."""
        groups = [counts[start : start + SIDE_BY_SIDE] for start in range(0, len(counts), SIDE_BY_SIDE)]
        scans: list[exp.Query] = [
            self.rows.select(number(i), exp.Array(expressions=[count_where(each.predicate) for each in group]))
            for i, group in enumerate(groups)
        ]
        union = reduce(lambda left, right: exp.Union(this=left, expression=right, distinct=False), scans)
        return {
            each: Shortcut(self.rows, broken)
            for i, answers in self.connection.fetch(union)
            for each, broken in zip(groups[i], answers, strict=True)
        }


def _has_pattern(predicate: Expr) -> bool:
    return any(function.name == "regexp_matches" for function in predicate.find_all(exp.Anonymous))


def _parents(predicate: Expr, name: str) -> exp.Select | None:
    """The query for the parent's keys, if the predicate is a foreign key on this column and nothing more."""
    if (lookup := predicate.find(exp.In)) is None or not (query := lookup.args.get("query")):
        return None
    plain = all_of([not_null(column(name)), exp.Not(this=exp.In(this=column(name), query=query.copy()))])
    return query.this if predicate.sql("duckdb") == plain.sql("duckdb") else None


def _parent_keys(parents: exp.Select) -> exp.Select:
    return exp.Select(**parents.args | {"expressions": [named(parents.selects[0], _PARENT_KEY)]})


def _columns(*trees: Expr) -> set[str]:
    """The names outside subqueries. Over one column, a subquery is a foreign key's parent and refers to no other."""
    nodes = (node for tree in trees for node in tree.walk(prune=lambda node: isinstance(node, exp.Subquery)))
    return {node.name for node in nodes if isinstance(node, exp.Column)}


def _steps(plan: list[dict[str, Any]]) -> Iterator[str]:
    for step in plan:
        yield step["name"].strip()
        yield from _steps(step["children"])
