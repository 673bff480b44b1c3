"""The place of a load in a time series, for drift rules and charts."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

_MONTH = re.compile(r"[12][0-9]{3}-[0-9]{2}")
_DATED = re.compile(r"([12][0-9]{3})([-/_.]?)([0-9]{2})\2([0-9]{2})(?:[-T _/]?([0-9]{2})(?::?([0-9]{2}))?(?:\D.*)?)?")


@dataclass(frozen=True)
class LoadPosition:
    series: tuple[str, ...]
    """The parts of its partition key that are not a date. One region is not compared with another."""
    moment: datetime
    """The date in its partition key, else the time when it was judged. A backfill then keeps its weekdays."""
    dated: bool

    @classmethod
    def of(cls, partition: str | None, judged: datetime) -> "LoadPosition":
        dates = {part: _date(part) for part in partition.split("|")} if partition else {}
        start = next(filter(None, dates.values()), None)
        return cls(tuple(part for part, date in dates.items() if not date), start or judged, start is not None)


def _date(key: str) -> datetime | None:
    if not (match := _DATED.fullmatch(f"{key}-01" if _MONTH.fullmatch(key) else key)):
        return None
    year, month, day, hour, minute = (int(match[group] or 0) for group in (1, 3, 4, 5, 6))
    try:
        return datetime(year, month, day, hour, minute, tzinfo=UTC)
    except ValueError:
        return None
