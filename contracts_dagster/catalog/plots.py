"""Computes the coordinates of the small charts that show measures over time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from math import ceil, floor, log10

from contracts_dagster.catalog.clause_status import (
    STATES,
    ClauseStatus,
    HealthState,
    promise_sentence,
    state_of,
    with_window,
)
from contracts_dagster.catalog.history import History
from contracts_dagster.model import LoadPosition, Table, Verdict
from contracts_dagster.model import clauses as c

LEFT, RIGHT, TOP, BOTTOM = 44, 332, 10, 116
_MOST_POINTS = 90
_TIME_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))


@dataclass(frozen=True)
class DataPoint:
    load: LoadPosition
    value: float
    state: HealthState
    band: Sequence[float] | None = None


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    state: HealthState
    words: str


@dataclass(frozen=True, kw_only=True)
class Plot:
    title: str
    unit: str
    latest: str
    summary: str
    """The chart in words, for those who cannot see it."""
    dots: Sequence[Dot]
    lines: Sequence[str]
    """The `points` of a polyline for each series."""
    band: str
    """The `points` of a polygon round the values that passed."""
    limits: Sequence[float]
    ticks: Sequence[tuple[float, str]]
    start: str
    end: str


def plots(table: Table, statuses: Sequence[ClauseStatus], history: History) -> Iterator[Plot]:
    """The row count, every measure, and the failing rows of each other clause that ever had any."""
    own = [s for s in statuses if s.clause.object == table.name]
    counted_by_drift = any(isinstance(s.clause, c.Drift) and s.clause.measure == "rowCount" and s.recent for s in own)
    verdicts = [verdict for verdict in history.recent if verdict.object == table.name]
    # An append does not count the table.
    loads = [verdict for verdict in verdicts if verdict.rows_of_load]
    if not counted_by_drift and (rows := _rows(loads or verdicts)):
        yield _plot(f"Rows in {'each load of ' if loads else ''}{table.name}", "rows", rows, ())
    for status in sorted(own, key=lambda s: (getattr(s.clause, "measure", None) != "rowCount", s.state == "holds")):
        points = [
            DataPoint(_load(verdict), outcome.value, state_of(outcome), (outcome.profile or {}).get("band"))
            for verdict, outcome in status.recent
            if outcome.value is not None and abs(outcome.value) < 1e100
        ]
        clause = status.clause
        if points and not status.classified and (clause.has_measure or any(point.value for point in points)):
            unit, scale, limits = _measure(clause)
            scaled = [DataPoint(r.load, r.value / scale, r.state, r.band) for r in points]
            yield _plot(with_window(_title(clause), table, clause), unit, scaled, limits)


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.3g}".replace("1e+03", "1,000")


def _load(verdict: Verdict) -> LoadPosition:
    return LoadPosition.of(verdict.partition, verdict.at.astimezone(UTC))


def _rows(verdicts: Sequence[Verdict]) -> list[DataPoint]:
    # On a partitioned asset the scheduled checks count the whole table, which is another quantity.
    partitioned = any(verdict.partition for verdict in verdicts)
    return [
        DataPoint(_load(verdict), verdict.rows, "holds" if verdict.published else "broken")
        for verdict in verdicts
        if verdict.rows is not None and bool(verdict.partition) == partitioned
    ]


def _title(clause: c.Clause) -> str:
    if isinstance(clause, c.Drift):
        titles = {"rowCount": "Rows in", "nullShare": "Nulls in", "categories": "Drift in the mix of"}
        return f"{titles.get(clause.measure, 'Drift of')} {clause.subject}"
    if isinstance(clause, c.Diverted):
        return "Rows diverted from each load"
    if isinstance(clause, c.AgeLimit):
        return f"Age of the {'newest' if isinstance(clause, c.Freshness) else 'oldest'} {clause.subject}"
    return promise_sentence(clause)


def _measure(clause: c.Clause) -> tuple[str, float, list[float]]:
    """The chart's unit, what to divide stored values by to get it, and the limits in that unit."""
    if isinstance(clause, c.AgeLimit):
        seconds = clause.limit.total_seconds()
        unit, size = next((pair for pair in _TIME_UNITS if seconds >= 2 * pair[1]), _TIME_UNITS[-1])
        return unit, size, [seconds / size]
    if isinstance(clause, c.Metric | c.SqlRule):
        unit = (clause.unit or "") if isinstance(clause, c.SqlRule) else "%" if clause.percent else "rows"
        return unit, 1, [float(limit) for limit in clause.threshold.limits]
    if isinstance(clause, c.Diverted):
        # A share of the load is another number of rows each time.
        return "rows", 1, [] if clause.percent else [float(clause.limit)]
    if isinstance(clause, c.Drift):
        return {"rowCount": "rows", "nullShare": "% null"}.get(clause.measure, "% from usual"), 1, []
    if isinstance(clause, c.Expectation):
        # An expectation on each value counts failing rows, so its bounds are no limits on that count.
        keys = () if "_value" in clause.expectation else ("min_value", "max_value")
        bounds = map(clause.kwargs.get, keys)
        return "", 1, [float(bound) for bound in bounds if isinstance(bound, int | float) and abs(bound) < 1e100]
    return "columns" if isinstance(clause, c.Columns) else "failing rows", 1, []


def _plot(title: str, unit: str, points: Sequence[DataPoint], limits: Sequence[float]) -> Plot:
    ordered = sorted(points, key=lambda point: point.load.moment)
    shown, first, last = _thinned(ordered), ordered[0].load.moment, ordered[-1].load.moment
    values = [point.value for point in ordered]
    reach = [*values, *(edge for point in shown for edge in point.band or ())]
    # A limit far beyond the data, such as a generous cap on rows, would flatten the line.
    limits = [limit for limit in limits if abs(limit) <= 20 * max(map(abs, reach)) or not any(reach)]
    limits = [limit for limit in limits if abs(limit) < 1e100]
    ticks = _ticks(min(0, *reach, *limits), max(0, *reach, *limits))
    when = _clock(first, last, ordered[0].load.dated)

    def x(point: DataPoint) -> float:
        share = (point.load.moment - first) / (last - first) if last > first else 0.5
        return round(LEFT + 4 + share * (RIGHT - LEFT - 8), 1)

    def y(value: float) -> float:
        return round(BOTTOM - (value - ticks[0]) / (ticks[-1] - ticks[0]) * (BOTTOM - TOP), 1)

    def words(point: DataPoint) -> str:
        return f"{' '.join((*point.load.series, when(point.load.moment)))}: {figure(point.value)} {unit}".strip()

    series = dict.fromkeys(point.load.series for point in shown)
    banded = [(x(point), point.band) for point in shown if point.band] if len(series) == 1 else []
    outline = [(at, y(band[1])) for at, band in banded] + [(at, y(band[0])) for at, band in reversed(banded)]
    failed = sum(point.state in ("broken", "warning") for point in ordered)
    return Plot(
        title=title,
        unit=unit,
        latest=figure(values[-1]),
        summary=f"{len(values):,} values from {figure(min(values))} to {figure(max(values))}, {failed:,} failing",
        dots=[Dot(x(point), y(point.value), point.state, words(point)) for point in shown],
        lines=[" ".join(f"{x(r)},{y(r.value)}" for r in shown if r.load.series == name) for name in series],
        band=" ".join(f"{at},{height}" for at, height in outline),
        limits=[y(limit) for limit in limits],
        ticks=[(y(tick), _short(tick)) for tick in ticks],
        start=when(first),
        end=when(last) if last > first else "",
    )


def _thinned(points: Sequence[DataPoint]) -> Sequence[DataPoint]:
    """The worst of each stretch, so that no failure is averaged away."""
    size = ceil(len(points) / _MOST_POINTS)
    stretches = (points[start : start + size] for start in range(0, len(points), size))
    return [min(stretch, key=lambda point: (STATES.index(point.state), -point.value)) for stretch in stretches]


def _ticks(low: float, high: float) -> list[float]:
    """Up to five round numbers that span the range."""
    if high - low < 1e-100:
        return [0, 1]
    size = 10.0 ** floor(log10((high - low) / 3))
    step = next(size * factor for factor in (1, 2, 5, 10) if size * factor >= (high - low) / 3)
    return [step * i for i in range(floor(low / step), ceil(high / step) + 1)]


def _short(tick: float) -> str:
    size, suffix = next((pair for pair in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if pair[0] <= abs(tick) < 1e12), (1, ""))
    return f"{tick / size:.3g}{suffix}"


def _clock(first: datetime, last: datetime, dated: bool) -> Callable[[datetime], str]:
    whole_days = last - first > timedelta(days=3) or (dated and not (first.hour or last.hour))
    time = "" if whole_days else " %H:%M:%S" if last - first < timedelta(minutes=10) else " %H:%M"
    year = " %Y" if last - first > timedelta(days=300) else ""
    return lambda moment: f"{moment.day} {moment.strftime(f'%b{year}{time}')}"
