"""Judges a drift rule: this load against the sound loads before it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median
from typing import Any

from sqlglot import exp

from contracts_dagster.checks.drift.history import PastLoad, accepted_from, past_loads, profile_key
from contracts_dagster.checks.drift.summaries import SUMMARIES, Summary
from contracts_dagster.checks.subject import Subject
from contracts_dagster.model import Check, LoadPosition, Status
from contracts_dagster.model.clauses import Drift

WEEK, DAY = timedelta(weeks=1), timedelta(days=1)
_PEERS = 5
_TRIALS = 60
_MARGIN = 3
_SEASONS = {WEEK: "loads on this day of the week", DAY: "loads at this time of day", None: "the latest loads"}


@dataclass(frozen=True)
class Baseline:
    """The value that is expected from earlier loads, and how far from it a sound load may be."""

    usual: Any
    season: timedelta | None
    """The period of the loads that `usual` comes from. None for the latest ones."""
    spread: float
    """How far from `usual` the history says that a sound load may be, from 0 to 1."""


def judge_drift(clause: Drift, subject: Subject) -> Check:
    summary = SUMMARIES[clause.measure](clause)
    value = subject.mapped.value(clause.column) if clause.column else exp.null()
    found, size = summary.measure(subject.connection.fetch, subject.rows, value, subject.row_count)
    if found is None:
        return Check(clause=clause, status="skipped", message=f"{clause.subject} has no values to compare")
    load = LoadPosition.of(subject.partition_key, subject.now)
    learned, accepted = past_loads(clause, load, subject.history), accepted_from(clause, load)
    profile = profile_key(clause) | {"summary": found} | ({"accepted": accepted.isoformat()} if accepted else {})

    def check(status: Status, message: str, distance: float | None = None, **stored: Any) -> Check:
        measured = summary.value(found, distance)
        return Check(clause=clause, status=status, value=measured, message=message, profile=profile | stored)

    if len(learned) < clause.min_history:
        since = f" since {accepted:%Y-%m-%d}" if accepted else ""
        return check(
            "skipped", f"learning: it has {len(learned)} of the {clause.min_history} sound loads{since} it needs"
        )
    expected = baseline(summary, learned, load.moment)
    distance = summary.distance(found, expected.usual)
    limit = max(clause.tolerance / 100, expected.spread, summary.chance(expected.usual, size))
    if limit > 0.99 and distance <= limit:
        # It could not have failed, so it has not passed.
        return check("skipped", f"{clause.subject} has too few rows, or varies too much, for drift to show", distance)
    words = f"{summary.words(found, expected.usual, limit)} (by {_SEASONS[expected.season]})"
    band = [round(edge, 4) for edge in summary.band(expected.usual, limit)]
    if round(distance, 9) <= limit:
        return check("pass", words, distance, band=band)
    if _first_week(learned, load):
        return check("skipped", f"learning its first week: {words}", distance)
    return check("fail" if clause.severity == "error" else "warn", words, distance, band=band)


def _first_week(learned: Sequence[PastLoad], load: LoadPosition) -> bool:
    """Whether loads that come many times a day have yet to show their rhythm.

    The first quiet night or weekend must not be a breach: it would never be learned, so each later one would be too.
    """
    moments = [load.moment, *(past.moment for past in learned)]
    span = max(moments) - min(moments)
    return timedelta(hours=1) < span < WEEK and span / len(learned) < DAY / 1.5


def baseline(summary: Summary, past_loads: Sequence[PastLoad], moment: datetime) -> Baseline:
    """`past_loads` are at least two, in order of time."""
    gap = median((later.moment - earlier.moment).total_seconds() for earlier, later in pairwise(past_loads))
    slack = timedelta(seconds=min(max(gap / 2, 900), 43200))
    seasons = [period for period in (WEEK, DAY) if gap <= period.total_seconds() / 2]
    season, peers = next(
        (period, found) for period in (*seasons, None) if (found := _peers(past_loads, moment, period, slack))
    )
    # Each earlier load is put to the same test, against the loads before it: that is how much sound data varies.
    trials = range(len(past_loads) - 1, 0, -max(len(past_loads) // _TRIALS, 1))
    misses: list[float] = []
    for period in (season, None):
        for i in trials if len(misses) < _PEERS else ():
            if found := _peers(past_loads[:i], past_loads[i].moment, period, slack):
                misses.append(summary.distance(past_loads[i].summary, summary.usual(found)))
    wide_miss = sorted(misses)[int(summary.coverage * len(misses))]
    # Compounded, not multiplied: the spread stays below 1, and for counts it is a power of their ratio.
    return Baseline(summary.usual(peers), season, 1 - (1 - wide_miss) ** _MARGIN)


def _peers(past_loads: Sequence[PastLoad], moment: datetime, period: timedelta | None, slack: timedelta) -> list[Any]:
    """The summaries of the nearest loads at the same point of the period."""
    apart = [(abs(past.moment - moment), past) for past in reversed(past_loads)]
    if period:
        apart = [(gap, past) for gap, past in apart if gap > period / 2 and (gap + slack) % period < 2 * slack]
    return [past.summary for _, past in sorted(apart, key=lambda pair: pair[0])[:_PEERS]]
