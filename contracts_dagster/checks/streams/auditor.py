"""Audits a stream from its bookmark on. A message that breaks a blocking clause counts while it can be read."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from hashlib import sha256

from contracts_dagster.checks.auditor import Auditor, PartitionResult, cause_of
from contracts_dagster.checks.judges import unchecked
from contracts_dagster.checks.streams.step import NO_READER, Step, is_total, reach_of
from contracts_dagster.model import Check, ContractError, EngineError, counted
from contracts_dagster.model import offsets as at
from contracts_dagster.model.bookmark import Bookmark, Mark, News
from contracts_dagster.model.clauses import (
    Clause,
    Drift,
    Freshness,
    Retention,
    Unenforced,
)
from contracts_dagster.model.offsets import Spans
from contracts_dagster.sources.source import Source, Stream

_RECENT = 1000
"""How many messages of each partition are tried first for freshness."""


@dataclass(frozen=True, kw_only=True)
class StreamAuditor:
    auditor: Auditor
    stream: Stream
    stored: Bookmark | None
    blocking: Sequence[Clause]
    """The clauses whose breach holds readers."""
    readers: Sequence[str]
    run_id: str
    elsewhere: bool
    """Whether another code location owns the contract."""

    def audit(self, clauses: Sequence[Clause]) -> tuple[PartitionResult, Bookmark]:
        """The bookmark has marks only for these clauses. Raises EngineError."""
        steps = [self._step(clause) for clause in clauses if reach_of(clause) != "whole"]
        # One read serves all the row rules that are looked at again.
        again = at.hull(*(step.live for step in steps if step.sticks and reach_of(step.clause) == "row"))
        windows = {step.clause: step.window(again) for step in steps}
        found = self._audit({**windows, **{c: self._whole(c) for c in clauses if reach_of(c) == "whole"}})
        most = at.newest(self.stream.held, self.stream.limit)
        stale = (c for c in clauses if isinstance(c, Freshness) and found[c][0].status != "pass")
        found |= self._audit({clause: most for clause in stale if self._whole(clause) != most})
        checks, marks = {clause: check for clause, (check, _) in found.items()}, {}
        with ExitStack() as stack:
            read = cache(lambda *parts: stack.enter_context(self.stream.read(*parts)))
            for step in steps:
                look = partial(self._look, read, step.clause)
                first, count = found.get(step.clause, (None, 0))
                check, mark = step.outcome(windows[step.clause], first, count, look)
                checks[step.clause], marks[step.clause.name] = check, (_promise(step.clause), mark)
        rows = min((found.get(step.clause, (None, 0))[1] for step in steps), default=0)
        stamps = dict(sorted([*self._bookmark.stamps.items(), *self.stream.last_read.items()]))
        due = (c for c in self.blocking if reach_of(c) != "whole" and not c.schedule)
        reached = (marks[c.name][1] if c.name in marks else self._mark(c) or Mark() for c in due)
        ends = at.earliest(*(mark.through for mark in reached if not mark.idle), at.ends_of(self.stream.held))
        judged = at.furthest(ends, at.starts_of(self.stream.held))
        bookmark = replace(self._bookmark, stamps=stamps, judged=judged, news=self._told(steps, checks))
        return PartitionResult(None, tuple(checks[clause] for clause in clauses), rows), bookmark.with_marks(marks)

    def progress(self, bookmark: Bookmark) -> Bookmark | None:
        """What of `audit`'s bookmark a code location may store that is not the owner's: marks under names of their own.

        None where they say nothing new.
        """
        known, marks = self._bookmark.marks, bookmark.marks
        own = {_aside(name, it[0]): it for name, it in marks.items() if known.get(_aside(name, it[0])) != it}
        return replace(bookmark, judged=(), waivers={}, news=self._first_news).with_marks(own) if own else None

    @property
    def _first_news(self) -> News:
        return self._bookmark.news if not self.stored or self.stored.generation != self._bookmark.generation else News()

    @cached_property
    def _bookmark(self) -> Bookmark:
        stored, stream = self.stored, self.stream
        if stored and stored.stream == stream.identity:
            shrunk = len(stored.held) > len(stream.held) or at.is_beyond(*map(at.ends_of, (stored.held, stream.held)))
            if not shrunk and stream.still_has(stored.stamps):
                return replace(stored, held=stream.held)
        if stored is None:
            return Bookmark(stream=stream.identity, held=stream.held)
        news = News(
            words=f"{stream.name} is not the topic that was checked before, or has been cut back. It was read anew"
        )
        return Bookmark(stream=stream.identity, generation=stored.generation + 1, held=stream.held, news=news)

    def _mark(self, clause: Clause) -> Mark | None:
        marks, promise = self._bookmark.marks, _promise(clause)
        names = (clause.name, *[_aside(clause.name, promise)] * self.elsewhere)
        found = [marks[name][1] for name in names if name in marks and marks[name][0] == promise]
        return max(found, key=lambda mark: sum(mark.through), default=None)

    def _told(self, steps: Sequence[Step], checks: Mapping[Clause, Check]) -> News:
        """A warning that an `error` has taken the place of is still to be given."""
        old, bearers = self._bookmark.news, [step for step in steps if step.news]
        if not bearers:
            return old
        words = bearers[0].news
        said = any(words in checks[it.clause].message and checks[it.clause].status != "error" for it in bearers)
        said |= (old.words, old.run_id) == (words, self.run_id)
        gap = any(it.news != old.words and not it.clause.schedule for it in bearers)
        gone = at.starts_of(self.stream.held) if gap else old.gone
        return News(words=words, run_id=self.run_id if said else "", gone=gone)

    def _step(self, clause: Clause) -> Step:
        stream, book, sticks = self.stream, self._bookmark, clause in self.blocking
        low, mark = at.starts_of(stream.held), self._mark(clause)
        waivers = {reader: book.waivers.get(reader, ()) for reader in self.readers or [NO_READER]} if sticks else {}
        waived = at.earliest(*waivers.values())
        news = book.news.words if book.news.run_id in ("", self.run_id) else ""
        told = () if clause.schedule else book.news.gone
        if mark and at.size(lost := at.between(at.furthest(mark.through, waived, told), low)):
            news = f"{counted(at.size(lost), 'offset')} left {stream.name} before any check: {at.in_words(lost)}"
        return Step(clause, stream, mark or Mark(through=low), at.furthest(low, waived), waivers, news)

    def _whole(self, clause: Clause) -> Spans:
        held, limit = self.stream.held, self.stream.limit
        if isinstance(clause, Freshness | Unenforced):
            return at.newest(held, min(limit, _RECENT * len(held)))
        return at.oldest(held, limit) if isinstance(clause, Retention) else at.newest(held, limit)

    def _audit(self, windows: Mapping[Clause, Spans | None]) -> dict[Clause, tuple[Check, int]]:
        """Each check, and the number of rows that it is about."""
        found: dict[Clause, tuple[Check, int]] = {}
        for window in dict.fromkeys(filter(None, windows.values())):
            clauses = [clause for clause, own in windows.items() if own == window]
            with ExitStack() as stack:
                found |= self._judge(lambda *parts: stack.enter_context(self.stream.read(*parts)), clauses, window)
        return found

    def _look(self, read: Callable[..., Source], clause: Clause, *parts: Spans) -> tuple[Check, int]:
        return self._judge(read, [clause], *parts)[clause]

    def _judge(
        self, read: Callable[..., Source], clauses: Sequence[Clause], *parts: Spans
    ) -> dict[Clause, tuple[Check, int]]:
        window, results = at.hull(*parts), []
        try:
            source = read(*parts)
            unread = self.stream.unread(at.size(self.stream.held) - at.size(window))
            for counts, data in ((False, source), (True, replace(source, unread=unread))):
                if own := [clause for clause in clauses if _counts_rows(clause) == counts]:
                    results.append(replace(self.auditor, relation=data.relation, data=data).audit(data, own))
        # The bookmark still tells what the stream holds, so that an override can go past what cannot be read.
        except (ContractError, EngineError) as error:
            results = [PartitionResult(None, unchecked(clauses, cause_of(error, self.auditor.table)))]
        return {c.clause: (self._with_window(c, window), result.rows or 0) for result in results for c in result.checks}

    def _with_window(self, check: Check, window: Spans) -> Check:
        """A rule on many messages at once says which it was judged on."""
        clause, name, count, held = check.clause, self.stream.name, at.size(window), at.size(self.stream.held)
        if reach_of(clause) in ("row", "key") or isinstance(clause, Freshness) or check.status in ("error", "skipped"):
            return check
        share = f"all of {name}" if count == held else f"{count:,} of the {held:,} offsets of {name}"
        where = f"{share}: {at.in_words(window)}" if held else f"{name}, which is empty"
        return replace(check, message=f"{check.message} (judged as a whole on {where})")


def _counts_rows(clause: Clause) -> bool:
    return clause.measure == "rowCount" if isinstance(clause, Drift) else is_total(clause)


def _aside(name: str, promise: str) -> str:
    return f"{name} elsewhere {promise}"


def _promise(clause: Clause) -> str:
    """A clause that promises something else is judged from the start, and one that is only described anew is not."""
    stated = [getattr(clause, name, None) for name in ("promise", "blocking", "values", "pattern", "query", "kwargs")]
    read = [(part.physical_name, part.type.format, part.type.default_timezone) for part in clause.columns]
    return sha256(repr((stated, read)).encode(errors="replace")).hexdigest()[:8]
