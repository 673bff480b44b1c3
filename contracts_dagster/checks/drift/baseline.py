"""What earlier loads lead one to expect of the next, and how far from it a sound load may fall."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median
from typing import Any

from contracts_dagster.checks.drift.history import PastLoad
from contracts_dagster.checks.drift.summaries import Summary

WEEK, DAY = timedelta(weeks=1), timedelta(days=1)
_PEERS = 5
_TRIALS = 60
_MARGIN = 3


@dataclass(frozen=True)
class Baseline:
    usual: Any
    rhythm: timedelta | None
    """The period of the loads that `usual` comes from. None for the latest ones."""
    reach: float
    """How far from `usual` the history says that a sound load may be, from 0 to 1."""


def baseline(summary: Summary, lessons: Sequence[PastLoad], moment: datetime) -> Baseline:
    """`lessons` are at least two, in order of time."""
    gap = median((later.moment - earlier.moment).total_seconds() for earlier, later in pairwise(lessons))
    slack = timedelta(seconds=min(max(gap / 2, 900), 43200))
    rhythms = [period for period in (WEEK, DAY) if gap <= period.total_seconds() / 2]
    rhythm, peers = next(
        (period, found) for period in (*rhythms, None) if (found := _peers(lessons, moment, period, slack))
    )
    # Each earlier load is put to the same test, against the loads before it: that is how much sound data varies.
    trials = range(len(lessons) - 1, 0, -max(len(lessons) // _TRIALS, 1))
    misses: list[float] = []
    for period in (rhythm, None):
        for i in trials if len(misses) < _PEERS else ():
            if found := _peers(lessons[:i], lessons[i].moment, period, slack):
                misses.append(summary.distance(lessons[i].summary, summary.usual(found)))
    wide_miss = sorted(misses)[int(summary.coverage * len(misses))]
    # Compounded, not multiplied: the reach stays below 1, and for counts it is a power of their ratio.
    return Baseline(summary.usual(peers), rhythm, 1 - (1 - wide_miss) ** _MARGIN)


def _peers(lessons: Sequence[PastLoad], moment: datetime, period: timedelta | None, slack: timedelta) -> list[Any]:
    """The summaries of the nearest loads at the same point of the period."""
    apart = [(abs(lesson.moment - moment), lesson) for lesson in reversed(lessons)]
    if period:
        apart = [(gap, lesson) for gap, lesson in apart if gap > period / 2 and (gap + slack) % period < 2 * slack]
    return [lesson.summary for _, lesson in sorted(apart, key=lambda pair: pair[0])[:_PEERS]]
