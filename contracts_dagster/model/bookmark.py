"""How far a stream has been judged, and where the messages are that break its contract. It is stored with verdicts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from contracts_dagster.model.offsets import (
    Offsets,
    Span,
    Spans,
    between,
    ends_of,
    from_offsets,
    furthest,
    is_beyond,
    size,
    starts_of,
)


@dataclass(frozen=True, kw_only=True)
class Mark:
    """All that is known of a clause up to some offsets. Each check goes on from a mark, so none has a gap."""

    through: Offsets = ()
    """The first offsets that have not been judged."""
    broken: Spans = ()
    """Where messages break it."""
    waived: Spans = ()
    """Where messages break it or were never judged, and every reader has gone past them with an override."""
    message: str = ""
    value: int | float | None = None
    """These two are what the check said that last found it broken. An empty stream has them without `broken`."""
    idle: bool = False
    """Whether it was last left unjudged in a way that holds nobody, as for a parent table that is yet to be built."""


@dataclass(frozen=True, kw_only=True)
class Marked:
    """The clauses that have one mark. Most share theirs, and grouping them keeps an event small."""

    clauses: Mapping[str, str]
    """By name, a hash of what each promised."""
    mark: Mark


@dataclass(frozen=True, kw_only=True)
class News:
    """The last reason why some messages could not be judged. One run warns of it."""

    words: str = ""
    run_id: str = ""
    """The run that has warned, if one has."""
    gone: Offsets = ()
    """Where the last gap ended, so that clauses which come to it later do not warn again."""


@dataclass(frozen=True, kw_only=True)
class Bookmark:
    stream: str
    generation: int = 1
    """It rises when the stream is made anew, and its offsets then mean other messages."""
    held: Spans = ()
    """What the stream held when it was last looked at."""
    stamps: Mapping[int, tuple[int, int]] = field(default_factory=dict)
    """By partition, the offset and the time of one message. They tell the stream from a new one of its name."""
    marked: tuple[Marked, ...] = ()
    judged: Offsets = ()
    """How far every blocking clause had been judged."""
    waivers: Mapping[str, Offsets] = field(default_factory=dict)
    """By reader, what the stream held when a run with an override last went past a breach."""
    news: News = field(default_factory=News)

    @property
    def marks(self) -> dict[str, tuple[str, Mark]]:
        """By clause, with the hash of its promise."""
        return {name: (promise, each.mark) for each in self.marked for name, promise in each.clauses.items()}

    def with_marks(self, marks: Mapping[str, tuple[str, Mark]]) -> "Bookmark":
        shared: dict[Mark, dict[str, str]] = {}
        for name, (promise, mark) in marks.items():
            shared.setdefault(mark, {})[name] = promise
        return replace(self, marked=tuple(Marked(clauses=clauses, mark=mark) for mark, clauses in shared.items()))

    def joined(self, later: "Bookmark") -> "Bookmark":
        """Both bookmarks as one. `later` was recorded later, but a slower check may have made it of fewer messages."""
        if (later.generation, later.stream) != (self.generation, self.stream):
            return later if later.generation >= self.generation else self
        ahead = self._ahead_of(later)
        return Bookmark(
            stream=self.stream,
            generation=self.generation,
            held=between(*(furthest(side(self.held), side(later.held)) for side in (starts_of, ends_of))),
            stamps=dict(sorted([*self.stamps.items(), *later.stamps.items()])),
            judged=furthest(self.judged, later.judged),
            news=later.news if later.news.words else self.news,
            waivers={
                reader: furthest(self.waivers.get(reader, ()), later.waivers.get(reader, ()))
                for reader in (*self.waivers, *later.waivers)
            },
        ).with_marks(self.marks | {name: it for name, it in later.marks.items() if name not in ahead})

    def outdates(self, later: "Bookmark") -> bool:
        """Whether it knows of a breach in messages that the check which made `later` had not come to."""
        if (later.generation, later.stream) != (self.generation, self.stream):
            return later.generation < self.generation
        ours, theirs = self.marks, later.marks
        return any(size(ours[name][1].broken) and not size(theirs[name][1].broken) for name in self._ahead_of(later))

    def waiver(self, readers: Iterable[str]) -> "Bookmark":
        """A bookmark that records only that these readers have gone past all that the stream held."""
        waivers = dict.fromkeys(readers, ends_of(self.held))
        return Bookmark(stream=self.stream, generation=self.generation, waivers=waivers)

    def waived_for(self, reader: str) -> frozenset[str]:
        """The clauses that no message breaks, or may break, but those that this reader has gone past."""
        if reader not in self.waivers:
            return frozenset()
        floor, ends = furthest(self.waivers[reader], starts_of(self.held)), ends_of(self.held)
        return frozenset(
            name
            for name, (_, mark) in self.marks.items()
            if not size(from_offsets(mark.broken, floor)) and not is_beyond(ends, furthest(mark.through, floor))
            if mark.broken or not mark.message
        )

    def _ahead_of(self, other: "Bookmark") -> set[str]:
        ours = self.marks
        return {
            name
            for name, (promise, mark) in other.marks.items()
            if name in ours and ours[name][0] == promise
            if is_beyond(ours[name][1].through, mark.through) and not is_beyond(mark.through, ours[name][1].through)
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Bookmark":
        def mark(own: Mapping[str, Any]) -> Mark:
            return Mark(
                through=tuple(own["through"]),
                broken=_spans(own["broken"]),
                waived=_spans(own["waived"]),
                message=own["message"],
                value=own["value"],
                idle=own.get("idle", False),
            )

        news = fields.get("news") or {}
        return cls(
            stream=fields["stream"],
            generation=fields["generation"],
            held=_spans(fields["held"]),
            stamps={int(number): (offset, time) for number, (offset, time) in fields["stamps"].items()},
            marked=tuple(Marked(clauses=each["clauses"], mark=mark(each["mark"])) for each in fields["marked"]),
            judged=tuple(fields["judged"]),
            waivers={reader: tuple(offsets) for reader, offsets in fields["waivers"].items()},
            news=News(words=news.get("words", ""), run_id=news.get("run_id", ""), gone=tuple(news.get("gone", ()))),
        )


def _spans(pairs: Iterable[Iterable[int]]) -> Spans:
    return tuple(Span(*pair) for pair in pairs)
