"""The four things that a drift rule can watch: how each is measured, compared and put into words.

A summary is plain JSON, since it is stored in the verdict. A distance runs from 0, the same, to 1.
"""

import sys
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from math import sqrt
from statistics import median, median_low
from typing import Any, ClassVar

from sqlglot import exp

from contracts_dagster.engines.measures import Rows
from contracts_dagster.model.clauses import Drift, DriftMeasure
from contracts_dagster.model.trees import (
    Expr,
    cast,
    column,
    count_rows,
    limited,
    named,
    not_null,
    number,
    subquery,
    when,
)

Fetch = Callable[[exp.Query], list[tuple[Any, ...]]]
_PERCENTILES = 50
_CATEGORIES = 50
_LABEL = 40


@dataclass(frozen=True)
class Summary(ABC):
    clause: Drift
    coverage: ClassVar[float] = 0.9
    """The share of earlier loads whose distance counts as ordinary."""

    @abstractmethod
    def measure(self, fetch: Fetch, rows: Rows, value: Expr, count: int) -> tuple[Any, int]:
        """The summary of `count` rows, and how many values it rests on. None if there is nothing to sum up."""

    @abstractmethod
    def usual(self, summaries: Sequence[Any]) -> Any:
        """A typical summary, which one outlier does not move."""

    @abstractmethod
    def distance(self, found: Any, usual: Any) -> float: ...

    @abstractmethod
    def chance(self, usual: Any, size: int) -> float:
        """A distance that a sample of this size very seldom exceeds by chance alone."""

    @abstractmethod
    def words(self, found: Any, usual: Any, limit: float) -> str: ...

    def value(self, found: Any, distance: float | None) -> int | float | None:
        """The check's value."""
        return None if distance is None else round(100 * distance, 2)

    def band(self, usual: Any, limit: float) -> tuple[float, float]:
        """The lowest and the highest `value` that pass."""
        return 0, 100 * limit


class RowCount(Summary):
    def measure(self, fetch: Fetch, rows: Rows, value: Expr, count: int) -> tuple[int, int]:
        return count, count

    def usual(self, summaries: Sequence[int]) -> float:
        return median(summaries)

    def distance(self, found: float, usual: float) -> float:
        # One more on each side, so that 0 and 1 rows are near each other, as 0 and 1,000 are not.
        return 1 - (min(found, usual) + 1) / (max(found, usual) + 1)

    def chance(self, usual: float, size: int) -> float:
        # Counts that vary by chance show it in their history. Steady ones, however small, are held to the tolerance.
        return 0

    def words(self, found: int, usual: float, limit: float) -> str:
        low, high = self.band(usual, limit)
        return f"the table has {found:,} rows; {usual:,.0f} is usual, and {low:,.0f} to {high:,.0f} pass"

    def value(self, found: int, distance: float | None) -> int:
        return found

    def band(self, usual: float, limit: float) -> tuple[float, float]:
        return max(-((1 - (usual + 1) * (1 - limit)) // 1), 0), ((usual + 1) / (1 - limit) - 1) // 1


class NullShare(Summary):
    coverage = 0.97
    """Nulls come in bursts, which the bulk of the loads says nothing of."""

    def measure(self, fetch: Fetch, rows: Rows, value: Expr, count: int) -> tuple[float | None, int]:
        present = int(fetch(rows.select(exp.Count(this=value)))[0][0])
        return (round(1 - present / count, 6) if count else None), count

    def usual(self, summaries: Sequence[float]) -> float:
        return median(summaries)

    def distance(self, found: float, usual: float) -> float:
        return abs(found - usual)

    def chance(self, usual: float, size: int) -> float:
        return 4 * sqrt(usual * (1 - usual) / size)

    def words(self, found: float, usual: float, limit: float) -> str:
        low, high = self.band(usual, limit)
        passing = f"{low:.1f}% to {high:.1f}% pass"
        return f"{self.clause.subject} is null in {found:.1%} of the rows; {usual:.1%} is usual, and {passing}"

    def value(self, found: float, distance: float | None) -> float:
        return round(100 * found, 4)

    def band(self, usual: float, limit: float) -> tuple[float, float]:
        return 100 * max(usual - limit, 0), 100 * min(usual + limit, 1)


class Distribution(Summary):
    """The odd percentiles, compared by the Kolmogorov-Smirnov distance."""

    def measure(self, fetch: Fetch, rows: Rows, value: Expr, count: int) -> tuple[list[float] | None, int]:
        # Not percentile_cont, which some engines answer only approximately.
        order = exp.Order(expressions=[exp.Ordered(this=column("value"), nulls_first=True)])
        running = named(exp.Window(this=exp.Sum(this=column("rows")), order=order), "below")
        ranked = _counts(rows, cast(value, "DOUBLE")).select(column("value"), running)
        if not (size := int(fetch(rows.select(exp.Count(this=value)))[0][0])):
            return None, 0
        ranks = [-(-size * (2 * i + 1) // (2 * _PERCENTILES)) for i in range(_PERCENTILES)]
        reached = [exp.GTE(this=column("below"), expression=number(rank)) for rank in ranks]
        firsts = [named(exp.Min(this=when(test, column("value"))), f"p{i}") for i, test in enumerate(reached)]
        found = fetch(Rows(subquery(ranked, "ranked")).select(*firsts))[0]
        # JSON has no infinity. A percentile is NULL only if rows went between the two queries.
        largest = sys.float_info.max
        return [
            min(max(float(f"{point:.9g}"), -largest), largest) for point in found if point is not None
        ] or None, size

    def usual(self, summaries: Sequence[list[float]]) -> list[float]:
        return [median_low(points) for points in zip(*summaries, strict=False)]

    def distance(self, found: list[float], usual: list[float]) -> float:
        return max(abs(bisect_right(found, x) - bisect_right(usual, x)) for x in {*found, *usual}) / _PERCENTILES

    def chance(self, usual: list[float], size: int) -> float:
        return 1.95 / sqrt(size)

    def words(self, found: list[float], usual: list[float], limit: float) -> str:
        def spread(points: list[float]) -> str:
            low, middle, high = (points[int(share * (len(points) - 1))] for share in (0.1, 0.5, 0.92))
            return f"{middle:,.6g} (most from {low:,.6g} to {high:,.6g})"

        moved = f"{self.distance(found, usual):.0%} from the usual one, and up to {limit:.0%} passes"
        medians = f"its median is {spread(found)}, and usually {spread(usual)}"
        return f"the distribution of {self.clause.subject} is {moved}: {medians}"


class Categories(Summary):
    """The shares of the commonest values, compared by total variation: the share of rows that would have to change.

    Those of a classified column are kept by rank alone. A hash would not hide them, since categories are few.
    """

    def measure(self, fetch: Fetch, rows: Rows, value: Expr, count: int) -> tuple[dict[str, float] | None, int]:
        total = exp.Window(this=exp.Sum(this=column("rows")))
        query = _counts(rows, value).select(column("value"), column("rows"), named(total, "total"))
        order = [exp.Ordered(this=column("rows"), desc=True), exp.Ordered(this=column("value"))]
        query.set("order", exp.Order(expressions=order))
        shares: dict[str, float] = {}
        found = fetch(limited(query, _CATEGORIES))
        for rank, (category, size, of) in enumerate(found, 1):
            label = f"rank {rank}" if self._hidden else _label(category)
            shares[label] = round(shares.get(label, 0) + int(size) / int(of), 5)
        return shares or None, int(found[0][2]) if found else 0

    def usual(self, summaries: Sequence[Mapping[str, float]]) -> Mapping[str, float]:
        # The load that is nearest to the others. Medians of each share would not add up to the whole.
        return min(summaries, key=lambda one: sum(self.distance(one, other) for other in summaries))

    def distance(self, found: Mapping[str, float], usual: Mapping[str, float]) -> float:
        rest = abs(sum(found.values()) - sum(usual.values()))
        return min((sum(abs(found.get(name, 0) - usual.get(name, 0)) for name in {*found, *usual}) + rest) / 2, 1)

    def chance(self, usual: Mapping[str, float], size: int) -> float:
        return (0.4 * sum(sqrt(share * max(1 - share, 0)) for share in usual.values()) + 1.5) / sqrt(size)

    def words(self, found: Mapping[str, float], usual: Mapping[str, float], limit: float) -> str:
        name = max(sorted({*found, *usual}), key=lambda name: abs(found.get(name, 0) - usual.get(name, 0)))
        moved = f"{self.distance(found, usual):.0%} from the usual one, and up to {limit:.0%} passes"
        which = f"the value of {name}" if self._hidden else f'"{name}"'
        most = f"{which} has {found.get(name, 0):.1%} of the rows, and usually {usual.get(name, 0):.1%}"
        return f"the mix of {self.clause.subject} is {moved}: {most}"

    @property
    def _hidden(self) -> bool:
        return any(part.hidden for part in self.clause.columns)


SUMMARIES: dict[DriftMeasure, type[Summary]] = {
    "rowCount": RowCount,
    "nullShare": NullShare,
    "distribution": Distribution,
    "categories": Categories,
}


def _counts(rows: Rows, value: Expr) -> Rows:
    """Each `value` that is not NULL, and its `rows`."""
    values = Rows(subquery(rows.select(named(value, "value")), "values"), not_null(column("value")))
    query = values.select(column("value"), named(count_rows(), "rows"))
    query.set("group", exp.Group(expressions=[column("value")]))
    return Rows(subquery(query, "counts"))


def _label(category: object) -> str:
    if isinstance(category, bool):
        return str(category).lower()
    # An integer column may be stored as floats on one day and not on the next.
    return f"{category:.0f}" if isinstance(category, float | Decimal) else str(category)[:_LABEL]
