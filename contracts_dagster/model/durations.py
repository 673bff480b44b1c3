"""Lengths of time and moments, as contracts write them."""

import re
from datetime import UTC, datetime, time, timedelta

_SPELLINGS = {
    0.001: "ms millisecond milliseconds",
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3600: "h hr hrs hour hours",
    86400: "d day days",
    7 * 86400: "w wk wks week weeks",
    # A twelfth of a year, so that 12 months and 1 year are the same promise.
    365 * 86400 / 12: "mo mon month months",
    365 * 86400: "y yr yrs year years",
}
_SECONDS = {word: seconds for seconds, words in _SPELLINGS.items() for word in words.split()}
_AMOUNT = r"([0-9]{1,15}(?:\.[0-9]{1,15})?)"
_PART = re.compile(rf"{_AMOUNT} ?([a-z]{{1,12}})[ ,]{{0,2}}")
_ISO = re.compile("p{}{}{}{}(?:t{}{}{})?".format(*(f"(?:{_AMOUNT}{unit})?" for unit in "ymwdhms")))
_LONGEST = timedelta(days=365 * 1000)


def parse_duration(value: str, unit: str | None = None) -> timedelta:
    """From `30` with the unit `m`, from `30m` or `1h 30m`, or from ISO 8601's `PT30M`. Raises ValueError."""
    text = " ".join(value.lower().split())
    if re.fullmatch(_AMOUNT, text):
        if not unit:
            raise ValueError(f"`{value}` has no unit")
        text += unit.strip().lower()
    if (iso := _ISO.fullmatch(text)) and any(iso.groups()):
        parts = [(n, u) for n, u in zip(iso.groups(), ("y", "mo", "w", "d", "h", "m", "s"), strict=True) if n]
    elif text and not _PART.sub("", text):
        parts = _PART.findall(text)
    else:
        raise ValueError(f"`{value}{f' {unit}' if unit else ''}` is not a length of time")
    if unknown := [word for _, word in parts if word not in _SECONDS]:
        raise ValueError(f"`{unknown[0]}` is not a unit of time")
    seconds = sum(float(amount) * _SECONDS[word] for amount, word in parts)
    if seconds > _LONGEST.total_seconds():
        raise ValueError(f"`{value}` is over 1,000 years")
    return timedelta(seconds=seconds)


def duration_words(duration: timedelta) -> str:
    """The two largest units, such as "30 minutes" or "1 day 4 hours"."""
    rest, parts = abs(duration.total_seconds()), list[str]()
    if rest < 60:
        return f"{rest:.3g} second{'' if rest == 1 else 's'}"
    for word, size in (("year", 365 * 86400), ("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1)):
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count:.0f} {word}{'' if count == 1 else 's'}" if count else "")
    return " ".join(parts[:2]).strip()


def iso_text(moment: datetime) -> str:
    """A moment in UTC as ISO 8601. Midnight is only its date."""
    return moment.date().isoformat() if moment.time() == time() else f"{moment:%Y-%m-%dT%H:%M:%SZ}"


def parse_moment(text: str) -> datetime:
    """An ISO 8601 date or time. One without a zone is in UTC. Raises ValueError."""
    try:
        moment = datetime.fromisoformat(text.strip())
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"`{text}` is not a time such as 2030-03-01 or 2030-03-01T09:00:00Z") from None
