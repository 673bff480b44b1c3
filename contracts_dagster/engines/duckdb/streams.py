"""Counts duplicates and pattern failures from a column's Arrow batches, where that is faster than SQL."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from contracts_dagster.engines.duckdb.connection import DuckDB, reported
from contracts_dagster.engines.measures import EXAMPLES, CountWhere, Duplicates, Rows
from contracts_dagster.model import EngineError
from contracts_dagster.model.patterns.translation import RE2, WORD_CHARACTERS, Ranges, tokens
from contracts_dagster.model.trees import Expr, all_of, any_of, call, column, named, number, subquery
from contracts_dagster.sources.arrow_text import translated
from contracts_dagster.sources.duckdb_sql import strings_as_rows

MOST_HASHES = 32_000_000
"""The most hashes in memory at once, at 8 bytes each. A larger table is read once for each share of the hashes."""
MOST_REPEATED = 200_000
MOST_SHAPES = 200_000
_LOGIC = (exp.And, exp.Or, exp.Not, exp.Paren, exp.Coalesce, exp.LT, exp.GT, exp.Boolean, exp.Literal)


class Tally(Protocol):
    @property
    def selected(self) -> Sequence[Expr]: ...

    def add(self, *arrays: Any) -> bool:
        """False once it has given up."""


def stream(connection: DuckDB, rows: Rows, tallies: Sequence[Tally], batch_rows: int) -> None:
    parts = [(tally, part) for tally in tallies for part in tally.selected]
    query = rows.select(*(named(part, f"part {i}") for i, (_, part) in enumerate(parts)))
    try:
        with (
            connection.unordered(),
            reported(),
            connection.client.sql(connection.sql(query)).arrow(batch_rows) as batches,
        ):
            for batch in batches:
                arrays = list(zip(parts, map(_with_plain_flags, batch.columns), strict=True))
                tallies = [each for each in tallies if each.add(*(a for (owner, _), a in arrays if owner is each))]
                if not tallies:
                    return
    except (OSError, pa.ArrowException) as error:
        raise EngineError(str(error), quotes_data=True) from error


def _with_plain_flags(array: Any) -> Any:
    """Under the setting `arrow_lossless_conversion`, DuckDB gives a boolean as a byte."""
    return array.storage.cast(pa.bool_()) if array.type == pa.bool8() else array


class Hashes:
    """The 64-bit hashes of a key. To sort them takes far less time and memory than a table of the keys."""

    def __init__(self, measure: Duplicates, rows: int) -> None:
        self.measure, self.hash = measure, call("hash", *measure.key)
        self._shares, self._share = -(-rows // MOST_HASHES) or 1, 0
        self._room = rows if self._shares == 1 else rows // self._shares * 21 // 20 + 1000
        self._hashes: Any = None
        self._filled = 0

    @property
    def selected(self) -> Sequence[Expr]:
        share = exp.EQ(this=exp.Mod(this=self.hash, expression=number(self._shares)), expression=number(self._share))
        return self.hash, all_of([self.measure.counted, *([share] if self._shares > 1 else [])])

    def add(self, *arrays: Any) -> bool:
        hashes = arrays[0] if arrays[1].true_count == len(arrays[1]) else arrays[0].filter(arrays[1])
        return not len(hashes) or self._keep(
            np.frombuffer(hashes.buffers()[1], np.uint64, len(hashes), hashes.offset * 8)
        )

    def repeats(self) -> list[int] | None:
        """The hashes of this share, each time that they came again. None if they are too many."""
        again = self._again()
        return None if again is None or len(again) > MOST_REPEATED else list(again.tolist())

    def next_share(self) -> bool:
        self._share += 1
        return self._share < self._shares

    def _keep(self, hashes: Any) -> bool:
        if self._hashes is None:
            self._hashes = np.empty(self._room, np.uint64)
        start, self._filled = self._filled, self._filled + len(hashes)
        if self._filled <= self._room:
            self._hashes[start : self._filled] = hashes
        return self._filled <= self._room

    def _again(self) -> Any:
        """In rising order. None if they did not fit."""
        hashes, filled, self._hashes, self._filled = self._hashes, self._filled, None, 0
        if filled > self._room:
            return None
        hashes = np.empty(0, np.uint64) if hashes is None else hashes[:filled]
        hashes.sort()
        return hashes[1:][hashes[1:] == hashes[:-1]]


class Shapes:
    """Counts broken rows by the shapes of their values: `ORD-7F39` and `ORD-1C44` are both `ORD-0000`.

    Characters that no pattern tells apart become one, which a byte table does at the speed of a copy. Millions of
    values have few shapes, and the predicates themselves then judge each shape once.
    """

    def __init__(self, connection: DuckDB, name: str, measures: Sequence[CountWhere], table: bytes) -> None:
        self.selected = [column(name)]
        self._connection, self._name, self._measures, self._table = connection, name, measures, table
        self._judged: set[str | None] = set()
        self._breaks: dict[str | None, list[int]] = {}
        self._counts = [0] * len(measures)
        self._examples: list[list[str | None]] = [[] for _ in measures]
        self._given_up = False

    def add(self, *arrays: Any) -> bool:
        values = arrays[0] if pa.types.is_string(arrays[0].type) else arrays[0].cast(pa.large_string())
        shapes = translated(values, self._table)
        distinct, counts = shapes.value_counts().flatten()
        if len(distinct) > max(len(values) // 4, 1000) or len(self._judged) > MOST_SHAPES:
            self._given_up = True
            return False
        listed = distinct.to_pylist()
        self._judge(set(listed) - self._judged)
        for position in [i for i, shape in enumerate(listed) if shape in self._breaks] if self._breaks else ():
            for i in self._breaks[listed[position]]:
                self._counts[i] += counts[position].as_py()
                if (wanted := EXAMPLES - len(self._examples[i])) > 0:
                    alike = values.filter(pc.is_in(shapes, distinct.slice(position, 1)))
                    self._examples[i] += alike[:wanted].to_pylist()
        return True

    def results(self) -> Iterator[tuple[CountWhere, int, list[str | None]]]:
        if not self._given_up:
            yield from zip(self._measures, self._counts, self._examples, strict=True)

    def _judge(self, shapes: set[str | None]) -> None:
        if not shapes:
            return
        self._judged |= shapes
        rows = Rows(subquery(strings_as_rows(shapes, self._name), "shapes"))
        tests = [each.predicate for each in self._measures]
        query = self._connection.sql(rows.select(column(self._name), *tests, where=any_of(tests)))
        # On a cursor of its own, since the connection is busy with the stream.
        with reported(), self._connection.client.cursor() as cursor:
            judged = cursor.execute(query).fetchall()
        for shape, *broken in judged:
            self._breaks[shape] = [i for i, breaks in enumerate(broken) if breaks]


def shape_table(measures: Sequence[CountWhere]) -> tuple[list[CountWhere], bytes]:
    """The measures that see only a value's shape, and the byte that each byte becomes in a shape."""
    blind = [each for each in measures if _sees_shape_only(each.predicate)]
    calls = (function for each in blind for function in each.predicate.find_all(exp.Anonymous))
    classes: list[Ranges] = []
    for pattern in (function.expressions[1].name for function in calls if function.name == "regexp_matches"):
        if (parts := tokens(pattern, RE2)) is None:
            return [], b""
        classes += [part for part in parts if isinstance(part, tuple)]
        classes += [WORD_CHARACTERS] if r"\b" in parts or r"\B" in parts else []
    first: dict[tuple[bool, ...], int] = {}
    memberships = (
        tuple(any(low <= byte <= high for low, high in runs) for runs in set(classes)) for byte in range(128)
    )
    return blind, bytes([*(first.setdefault(each, byte) for byte, each in enumerate(memberships)), *range(128, 256)])


def _sees_shape_only(test: Expr) -> bool:
    if isinstance(test, exp.Is) or (isinstance(test, exp.Anonymous) and test.name in ("length", "regexp_matches")):
        return _is_value(test.this if isinstance(test, exp.Is) else test.expressions[0])
    return isinstance(test, _LOGIC) and all(map(_sees_shape_only, test.iter_expressions()))


def _is_value(value: Expr) -> bool:
    """The column, perhaps as NULL where it is too long for its type."""
    if isinstance(value, exp.Case) and not value.args.get("default"):
        return all(_sees_shape_only(each.this) and _is_value(each.args["true"]) for each in value.args["ifs"])
    return isinstance(value, exp.Column)
