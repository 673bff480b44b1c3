"""Audits a stream from its bookmark on. A message that breaks a blocking clause counts while it can be read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256

from contracts_dagster.checks.auditor import Auditor, PartitionResult, cause_of
from contracts_dagster.checks.judges import unchecked
from contracts_dagster.checks.streams.step import NO_READER, Step, reach_of
from contracts_dagster.model import Check, ContractError, EngineError, counted
from contracts_dagster.model import offsets as at
from contracts_dagster.model.bookmark import Bookmark, Mark
from contracts_dagster.model.clauses import (
    Clause,
    Drift,
    Freshness,
    Retention,
    Unenforced,
)
from contracts_dagster.model.offsets import Spans
from contracts_dagster.sources.source import Stream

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
        for step in steps:
            check, mark = step.outcome(windows[step.clause], *found.get(step.clause, (None, 0)))
            checks[step.clause], marks[step.clause.name] = check, (_promise(step.clause), mark)
        rows = min((found.get(step.clause, (None, 0))[1] for step in steps), default=0)
        stamps = dict(sorted([*self._bookmark.stamps.items(), *self.stream.last_read.items()]))
        due = (c for c in self.blocking if reach_of(c) != "whole" and not c.schedule)
        through = [(marks[c.name][1] if c.name in marks else self._mark(c) or Mark()).through for c in due]
        ends = at.earliest(*through, at.ends_of(self.stream.held))
        bookmark = replace(self._bookmark, stamps=stamps, judged=at.furthest(ends, at.starts_of(self.stream.held)))
        return PartitionResult(None, tuple(checks[clause] for clause in clauses), rows), bookmark.with_marks(marks)

    @cached_property
    def _bookmark(self) -> Bookmark:
        stored, stream = self.stored, self.stream
        if stored and stored.stream == stream.identity:
            shrunk = len(stored.held) > len(stream.held) or at.is_beyond(*map(at.ends_of, (stored.held, stream.held)))
            if not shrunk and stream.still_has(stored.stamps):
                return replace(stored, held=stream.held)
        return Bookmark(stream=stream.identity, generation=stored.generation + 1 if stored else 1, held=stream.held)

    def _mark(self, clause: Clause) -> Mark | None:
        promise, mark = self._bookmark.marks.get(clause.name, ("", None))
        return mark if promise == _promise(clause) else None

    def _step(self, clause: Clause) -> Step:
        stream, book, sticks = self.stream, self._bookmark, clause in self.blocking
        low, mark, news = at.starts_of(stream.held), self._mark(clause), ""
        waivers = {reader: book.waivers.get(reader, ()) for reader in self.readers or [NO_READER]} if sticks else {}
        waived = at.earliest(*waivers.values())
        if self.stored and self.stored.generation != book.generation:
            news = f"{stream.name} is not the topic that was checked before, or has been cut back. It was read anew"
        elif mark and at.size(lost := at.between(at.furthest(mark.through, waived), low)):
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
            try:
                results = list(self._results(window, clauses))
            # The bookmark still tells what the stream holds, so that an override can go past what cannot be read.
            except (ContractError, EngineError) as error:
                results = [PartitionResult(None, unchecked(clauses, cause_of(error, self.auditor.table)))]
            found |= {check.clause: (check, result.rows or 0) for result in results for check in result.checks}
        return found

    def _results(self, window: Spans, clauses: Sequence[Clause]) -> Iterator[PartitionResult]:
        unread = self.stream.unread(at.size(self.stream.held) - at.size(window))
        with self.stream.read(window) as source:
            for counts, data in ((False, source), (True, replace(source, unread=unread))):
                if own := [clause for clause in clauses if _counts_rows(clause) == counts]:
                    yield replace(self.auditor, relation=data.relation, data=data).audit(data, own)


def _counts_rows(clause: Clause) -> bool:
    return clause.measure == "rowCount" if isinstance(clause, Drift) else clause.measures_volume


def _promise(clause: Clause) -> str:
    """A clause that promises something else is judged from the start, and one that is only described anew is not."""
    stated = [getattr(clause, name, None) for name in ("promise", "blocking", "values", "pattern", "query", "kwargs")]
    read = [(part.physical_name, part.type.format, part.type.default_timezone) for part in clause.columns]
    return sha256(repr((stated, read)).encode(errors="replace")).hexdigest()[:8]
