"""Places in a stream. Each tuple has one entry for each of the stream's partitions, which are numbered from 0."""

from collections.abc import Iterable
from itertools import zip_longest
from typing import NamedTuple

from contracts_dagster.model.problems import counted

_MOST_LISTED = 8


class Span(NamedTuple):
    """The offsets from `start` up to, and without, `end`."""

    start: int = 0
    end: int = 0

    @property
    def size(self) -> int:
        return max(0, self.end - self.start)


Offsets = tuple[int, ...]
"""A partition that has no entry is at 0."""
Spans = tuple[Span, ...]


def furthest(*offsets: Offsets) -> Offsets:
    return tuple(map(max, zip_longest(*offsets, fillvalue=0)))


def earliest(*offsets: Offsets) -> Offsets:
    return tuple(map(min, zip_longest(*offsets, fillvalue=0)))


def is_beyond(offsets: Offsets, other: Offsets) -> bool:
    """Whether it is further in any partition."""
    return any(own > theirs for own, theirs in zip_longest(offsets, other, fillvalue=0))


def between(starts: Offsets, ends: Offsets) -> Spans:
    return tuple(Span(min(start, end), end) for start, end in zip_longest(starts, ends, fillvalue=0))


def starts_of(spans: Spans) -> Offsets:
    return tuple(span.start for span in spans)


def ends_of(spans: Spans) -> Offsets:
    return tuple(span.end for span in spans)


def size(spans: Spans) -> int:
    return sum(span.size for span in spans)


def from_offsets(spans: Spans, starts: Offsets) -> Spans:
    """What is left of them from these offsets on."""
    return between(furthest(starts_of(spans), starts), ends_of(spans))


def before(spans: Spans, ends: Offsets) -> Spans:
    """What is left of them up to these offsets."""
    return between(starts_of(spans), earliest(ends_of(spans), ends))


def trimmed(spans: Spans) -> Spans:
    """The same for all that hold the same offsets."""
    return hull(spans) if size(spans) else ()


def hull(*spans: Spans) -> Spans:
    """In each partition, the shortest span that holds all of them."""
    filled = ([span for span in own if span.size] or [Span()] for own in zip_longest(*spans, fillvalue=Span()))
    return tuple(Span(min(span.start for span in own), max(span.end for span in own)) for own in filled)


def oldest(spans: Spans, most: int) -> Spans:
    """At most so many offsets in all, shared evenly among the partitions that have them."""
    return tuple(Span(span.start, span.start + n) for span, n in zip(spans, _shares(spans, most), strict=True))


def newest(spans: Spans, most: int) -> Spans:
    return tuple(Span(span.end - n, span.end) for span, n in zip(spans, _shares(spans, most), strict=True))


def in_words(spans: Iterable[Span], most: int | None = _MOST_LISTED) -> str:
    """Such as "partition 0, offsets 4 to 17; partition 2, offset 9"."""
    parts = [
        f"partition {number}, " + (f"offsets {start} to {end - 1}" if end - start > 1 else f"offset {start}")
        for number, (start, end) in enumerate(spans)
        if end > start
    ]
    listed = parts[:most]
    return "; ".join(listed + [f"and {counted(len(parts) - len(listed), 'more partition')}"] * (listed != parts))


def _shares(spans: Spans, most: int) -> list[int]:
    shares = [0] * len(spans)
    for done, number in enumerate(sorted(range(len(spans)), key=lambda it: spans[it].size)):
        shares[number] = min(spans[number].size, most // (len(spans) - done))
        most -= shares[number]
    return shares
