"""Reads a partition column as a time: dates, timestamps, and text or numbers such as 20240301."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from functools import partial
from itertools import islice
from typing import Literal
from zoneinfo import ZoneInfo

from sqlglot import exp

from contracts_dagster.model import Dialect, EngineError, Op
from contracts_dagster.model.patterns.string_formats import LEAP_YEAR
from contracts_dagster.model.trees import Expr, all_of, binary, call, cast, equal, negated, number, text, when
from contracts_dagster.model.types import ColumnType
from contracts_dagster.orchestration.internals.automation import cron_times_before

_DIGITS = "%Y%m%d%H%M"
_WIDTHS = {"%Y": 4, "%y": 2, "%m": 2, "%d": 2, "%H": 2, "%M": 2, "%S": 2}
_YEAR, _MONTH, _HOUR, _SIXTY = "[0-9]{4}", "(?:0[1-9]|1[0-2])", "(?:[01][0-9]|2[0-3])", "[0-5][0-9]"
_SECONDS = f"(?::?{_SIXTY}(?:[.,][0-9]+)?)?"
_OFFSET = " ?(?:Z|UTC|[-+](?:0[0-9]|1[0-4])(?::?[0-5][0-9])?)"
_INSTANT = ColumnType(family="timestamp", name="TIMESTAMPTZ", zoned=True)
_MINUTE = timedelta(minutes=1)
_SAMPLE = datetime(2031, 11, 23, 17, 45, tzinfo=UTC)
"""No two of its fields are alike, so a format shows on it where each one stands."""


@dataclass(frozen=True)
class TimeReading:
    """One way to read a column as a time. No two readings of a column apply to the same value."""

    value: Expr
    """NULL for a row that cannot be read this way."""
    within: Callable[[datetime, datetime], Expr]
    """Whether it lies from one edge of a partition up to, but not at, a later edge."""
    pattern: str | None = None
    """The texts that it reads."""
    sorts_as: Literal["local", "utc"] | None = None
    """Set where those of its texts that are laid out alike sort in the order of time."""


def stored_time(dialect: Dialect, value: Expr, stored: ColumnType, zone: str) -> TimeReading:
    """For a date or a timestamp. `zone` is that of timestamps that carry none."""

    def literal(edge: datetime) -> Expr:
        if stored.family != "date":
            clock = edge.astimezone(UTC) if stored.zoned else edge.astimezone(ZoneInfo(zone)).replace(tzinfo=None)
            return dialect.build(Op.TIME_LITERAL, clock.isoformat(" "), stored)
        if edge.time() != time():
            raise EngineError(f"a date cannot tell which rows belong to a partition that starts at {edge:%H:%M}")
        return dialect.build(Op.TIME_LITERAL, edge.date().isoformat(), stored)

    return TimeReading(value, lambda start, end: _from_until(value, literal(start), literal(end)))


def spelled_times(
    dialect: Dialect, value: Expr, stored: ColumnType, cron: str, fmt: str, *, dated: bool = False
) -> list[TimeReading]:
    """For text or a number, under partitions with this schedule and key format. Without an offset it is local time.

    With `dated`, text that starts with a day's key is of that day, whatever its offset.
    """
    edges = list(islice(cron_times_before(cron, _SAMPLE), 12))
    whole_days = all(edge.time() == time() for edge in edges)
    written = time_text(dialect, value, stored)
    if dialect.regex is None or Op.REGEX_MATCH not in dialect.ops:
        iso_like = when(exp.Like(this=written, expression=text("____-__-__%")), written)
        return [_leading_date(iso_like)] if whole_days and fmt == "%Y-%m-%d" else []
    matches = partial(_matches, dialect)
    # A date does not say which hour it is in, so a value needs as many digits as tell the partitions apart.
    digits = next(n for n in (4, 6, 8, 10, 12) if len({f"{edge:{_DIGITS}}"[:n] for edge in edges}) == len(edges))
    local = pattern = _local_pattern(digits)
    year_first = written
    if own := _own_format(written, fmt, local):
        year_first, pattern = when(matches(written, own[0]), own[1], written), f"{own[0]}|{local}"
    readings = [_local(when(matches(year_first, local), year_first), pattern, sorts=not own)]
    zoned = {
        f"{_date('-')}[-T ]{_HOUR}:{_SIXTY}{_SECONDS}{_OFFSET}": (1, 6, 9, 12, 15),
        f"{_date('')}T{_HOUR}{_SIXTY}{_SECONDS}{_OFFSET}": (1, 5, 7, 10, 12),
    }
    if dated and stored.family == "string" and whole_days and fmt == "%Y-%m-%d":
        del zoned[next(iter(zoned))]
    if stored.family in ("string", "label") and Op.PARSE_TIMESTAMP in dialect.ops:
        readings += [_zoned(dialect, written, matches(written, each), each, at) for each, at in zoned.items()]
    if stored.family == "string" and whole_days and not own:
        unread = negated(matches(written, "|".join(each.pattern or "" for each in readings)))
        readings.append(_leading_date(when(all_of([matches(written, f"{_date('-')}[^0-9].*"), unread]), written)))
    return readings


def uniform_times(
    dialect: Dialect, written: Expr, sample: str, readings: Sequence[TimeReading]
) -> tuple[Expr, TimeReading] | None:
    """The test for text that is laid out like a sample, and a reading that is right for a column of only such text.

    It is a plain range, which is ten times as fast as parsing and can use an index.
    """
    fitting = next((each for each in readings if each.sorts_as and re.fullmatch(each.pattern or "", sample)), None)
    start, utc = re.match("(?:[^0-9]?[0-9]){1,12}", sample), re.search("(?:Z|UTC|[+]00(?::?00)?)$", sample)
    if not fitting or not start or (fitting.sorts_as == "utc" and not utc):
        return None
    layout = start[0]
    rest = ".*" * (len(re.findall("[0-9]", layout)) == 12) + (utc[0].replace("+", "[+]") if utc else "")
    alike = "".join("[0-9]" if character.isdigit() else f"[{character}]" for character in layout) + rest

    def spelled(edge: datetime) -> Expr:
        digits = iter(f"{edge.astimezone(UTC):{_DIGITS}}" if utc else _clock(edge))
        return text(re.sub("[0-9]", lambda _: next(digits), layout))

    test = all_of(_matches(dialect, written, pattern) for pattern in (alike, fitting.pattern or ""))
    patterns = "|".join(each.pattern for each in readings if each.pattern)
    return test, TimeReading(written, lambda *edges: _from_until(written, *map(spelled, edges)), patterns)


def _matches(dialect: Dialect, written: Expr, pattern: str) -> Expr:
    assert dialect.regex is not None
    return dialect.build(Op.REGEX_MATCH, written, f"^(?:{pattern}){dialect.regex.end}")


def time_text(dialect: Dialect, value: Expr, stored: ColumnType) -> Expr:
    if stored.family in ("float", "decimal") and Op.ROUND in dialect.ops:
        # pandas holds whole numbers as floats as soon as one is missing.
        fits = exp.Between(this=value, low=number(0), high=number(10**14))
        whole = when(all_of([fits, equal(value, dialect.build(Op.ROUND, value))]), cast(value, "BIGINT"))
        return cast(whole, "TEXT")
    return dialect.build(Op.STRING, value, stored)


def _date(gap: str) -> str:
    """The pattern of the days that exist."""
    days = f"{_MONTH}{gap}(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2]){gap}(?:29|30)|(?:0[13578]|1[02]){gap}31"
    return f"(?:{_YEAR}{gap}(?:{days})|{LEAP_YEAR}{gap}02{gap}29)"


def _local_pattern(digits: int) -> str:
    """A time that starts with its year and has no offset, with at least so many digits."""
    gap = "[-/._]?"
    minutes = f"(?::?{_SIXTY}{_SECONDS}){'?' * (digits <= 10)}"
    hours = f"(?:[-/_T ]?{_HOUR}{minutes}){'?' * (digits <= 8)}"
    return "|".join([_date(gap) + hours, *[f"{_YEAR}{gap}{_MONTH}"] * (digits <= 6), *[_YEAR] * (digits <= 4)])


def _own_format(written: Expr, fmt: str, local: str) -> tuple[str, Expr] | None:
    """For a format such as `%d/%m/%Y`: its pattern, and the digits of a text that fits it with the year first."""
    sample = f"{_SAMPLE:{fmt}}"
    if re.fullmatch(local, sample) and f"{_SAMPLE:{_DIGITS}%S}".startswith(re.sub("[^0-9]", "", sample)):
        return None
    pattern, position, fields = "", 1, dict[str, Expr]()
    for token in re.findall("%.|.", fmt):
        if width := _WIDTHS.get(token):
            part = _part(written, position, width)
            fields[token.replace("y", "Y")] = binary(exp.DPipe, "20", part) if token == "%y" else part
        elif token[0] in "%[]^\\":
            return None
        pattern, position = pattern + (f"[0-9]{{{width}}}" if width else f"[{token}]"), position + (width or 1)
    order = re.findall("%.", f"{_DIGITS}%S")[: len(fields)]
    return (pattern, binary(exp.DPipe, *map(fields.get, order))) if fields and set(order) == set(fields) else None


def _local(written: Expr, pattern: str, *, sorts: bool) -> TimeReading:
    # Padded with nines, a day is its last moment, and so lies in the partition that starts on it, at whatever hour.
    value = _part(binary(exp.DPipe, call("translate", written, "-/._:,T ", ""), "9" * 8), 1, 12)

    def within(start: datetime, end: datetime) -> Expr:
        return exp.Between(this=value, low=text(_clock(start)), high=text(str(int(_clock(end)) - 1)))

    return TimeReading(value, within, pattern, "local" if sorts else None)


def _clock(edge: datetime) -> str:
    # When clocks go back, a time without an offset is the first of the two, as it is in Dagster's keys.
    while edge.fold and edge.utcoffset() != edge.replace(fold=0).utcoffset():
        edge = (edge + _MINUTE).replace(fold=1)
    return f"{edge:{_DIGITS}}"


def _zoned(dialect: Dialect, written: Expr, fits: Expr, pattern: str, starts: tuple[int, ...]) -> TimeReading:
    """Its seconds are dropped: no partition starts within a minute, and engines round fractions differently."""
    year, month, day, hour, minute = (_part(written, at, 4 if at == 1 else 2) for at in starts)
    offset = exp.Trim(this=_part(written, starts[-1], 99), expression=text("0123456789:., "), position="LEADING")
    parts = (year, "-", month, "-", day, "T", hour, ":", minute, ":00", call("replace", offset, "UTC", "Z"))
    value = when(fits, dialect.build(Op.PARSE_TIMESTAMP, binary(exp.DPipe, *parts)))

    def within(start: datetime, end: datetime) -> Expr:
        edges = (start.astimezone(UTC), end.astimezone(UTC) - _MINUTE)
        low, high = (dialect.build(Op.TIME_LITERAL, str(edge), _INSTANT) for edge in edges)
        return exp.Between(this=value, low=low, high=high)

    return TimeReading(value, within, pattern, "utc")


def _leading_date(value: Expr) -> TimeReading:
    """For text that starts with an ISO date, whatever follows it."""
    return TimeReading(value, lambda *edges: _from_until(value, *(text(f"{edge:%Y-%m-%d}") for edge in edges)))


def _part(written: Expr, start: int, length: int) -> Expr:
    return call("substr", written, start, length)


def _from_until(value: Expr, low: Expr, high: Expr) -> Expr:
    return all_of([exp.GTE(this=value, expression=low), exp.LT(this=value, expression=high)])
