"""The value that is expected from earlier loads, and how far from it a sound load may be."""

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
    season: timedelta | None
    """The period of the loads that `usual` comes from. None for the latest ones."""
    spread: float
    """How far from `usual` the history says that a sound load may be, from 0 to 1."""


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
