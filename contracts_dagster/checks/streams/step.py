"""What one clause must read of a stream, and what that makes of its mark."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from contracts_dagster.checks.judges import unchecked
from contracts_dagster.checks.streams.second_looks import Look, blamed, is_mended, unmended_rows
from contracts_dagster.checks.subject import judged
from contracts_dagster.model import Check, counted
from contracts_dagster.model import offsets as at
from contracts_dagster.model.bookmark import Mark
from contracts_dagster.model.clauses import (
    AgeLimit,
    Clause,
    ForeignKey,
    SqlRule,
    Unenforced,
    listed,
)
from contracts_dagster.model.offsets import Offsets, Spans
from contracts_dagster.sources.source import Stream

NO_READER = ""
"""Stands for the readers of a stream that has none."""
Reach = Literal["row", "key", "table", "whole"]
"""What a clause is judged on. `row`: the new messages. `key` and `table`: earlier ones too, and for `table` no single
one is at fault. `whole`: the stream as it is now, with no bookmark."""


def is_total(clause: Clause) -> bool:
    """Whether a part of the stream would understate it. One that must be 0 counts faults, which any part can show."""
    return clause.measures_volume or (isinstance(clause, SqlRule) and clause.is_total and clause.threshold.holds(1))


def reach_of(clause: Clause) -> Reach:
    if is_total(clause) or isinstance(clause, AgeLimit | Unenforced):
        return "whole"
    if clause.scope == "key":
        return "table" if any(step.into != "field" for part in clause.columns for step in part.steps) else "key"
    if isinstance(clause, ForeignKey) and clause.parent.table.name == clause.object:
        return "key"
    return "table" if clause.scope == "table" else "row"


@dataclass(frozen=True)
class Step:
    """One clause's step from its mark to the next."""

    clause: Clause
    stream: Stream
    mark: Mark
    floor: Offsets
    """What lies before it is gone, or every reader has gone past it."""
    waivers: Mapping[str, Offsets]
    """For each reader that a breach would hold."""
    news: str
    """What has kept earlier messages from being judged."""

    @property
    def sticks(self) -> bool:
        return bool(self.waivers)

    @cached_property
    def batch(self) -> Spans:
        """The oldest of the new messages."""
        return at.oldest(
            at.from_offsets(self.stream.held, at.furthest(self.mark.through, self.floor)), self.stream.limit
        )

    @cached_property
    def live(self) -> Spans:
        """The known breaches that still count. A reader that is new has gone past none."""
        return at.hull(*(at.from_offsets(spans, self.floor) for spans in (self.mark.broken, self.mark.waived)))

    def window(self, again: Spans) -> Spans | None:
        """What to read. A breach is read again, since compaction, a parent table or a schema may have mended it."""
        reach, starts = reach_of(self.clause), at.starts_of(self.batch)
        recheck = self.sticks and at.size(self.live)
        if not (at.size(self.batch) or recheck or reach == "table"):
            return None
        first = starts if reach == "row" else at.starts_of(self.stream.held)
        if reach == "row" and recheck:
            first = at.earliest(starts, tuple(it.start if it.size else 2**63 for it in at.hull(again, self.batch)))
        earlier = at.newest(at.between(first, starts), self.stream.limit)
        window = at.between(at.starts_of(earlier), at.ends_of(self.batch))
        return window if at.size(window) or reach == "table" else None

    def outcome(self, window: Spans | None, check: Check | None, rows: int, look: Look) -> tuple[Check, Mark]:
        clause, old, as_table = self.clause, self.mark, reach_of(self.clause) == "table"
        if check and check.status == "error":
            return check, replace(old, idle=False)
        # At this severity a warning says that it was not judged, as for a parent table that is yet to be built.
        if check and (check.status == "skipped" or (check.status == "warn" and clause.severity == "error")):
            return (self._broken(old, None), old) if at.size(self.live) else (check, replace(old, idle=True))
        check, found, kept = check if rows or as_table else None, Spans(), self.live
        if window and check and check.status in ("fail", "warn"):
            if not at.size(window):
                return check, Mark(through=at.ends_of(self.batch), message=check.message, value=check.value)
            exact = check.sample.spans if check.sample else ()
            found = blamed(window, self.waivers.values(), look) if as_table else exact or window
        if window and self.sticks:
            kept = self._beyond(window, None if at.size(at.from_offsets(found, self.floor)) else look)
        elif check:
            kept = ()
        skipped = at.between(old.through, self.floor)
        passed = at.hull(*(at.before(spans, self.floor) for spans in (old.broken, old.waived, found, skipped)))
        mark = Mark(
            through=at.ends_of(self.batch),
            broken=at.trimmed(at.hull(kept, at.from_offsets(found, self.floor))),
            waived=at.trimmed(at.from_offsets(passed, at.starts_of(self.stream.held))),
        )
        if mark.broken:
            fresh = check if at.size(at.from_offsets(found, self.floor)) else None
            mark = replace(mark, message=(fresh or old).message, value=(fresh or old).value)
            return self._broken(mark, fresh), mark
        if check and found and as_table:
            words = f"only what an override has gone past breaks it: {check.message}"
            return self._kept(mark, judged(clause, True, None, words)), mark
        return self._kept(mark, None if found else check), mark

    def _beyond(self, window: Spans, look: Look | None) -> Spans:
        """The known breaches that the window does not settle. With `look`, those that still are breaches."""
        reach, starts, limit = reach_of(self.clause), at.starts_of(window), self.stream.limit
        if not at.size(earlier := at.before(self.live, starts)):
            return ()
        if reach == "row":
            return unmended_rows(earlier, limit, look) if look else earlier
        if reach == "key":
            # What a message repeats may lie where an override has gone past.
            known = at.hull(self.mark.broken, self.mark.waived)
            earlier = at.before(at.from_offsets(known, at.starts_of(self.stream.held)), starts)
        else:
            window = at.from_offsets(window, self.floor)
        return () if look and is_mended(earlier, window, self.floor, limit, look) else self.live

    def _broken(self, mark: Mark, fresh: Check | None) -> Check:
        spans = at.from_offsets(mark.broken, self.floor) if at.size(mark.broken) else self.live
        said = mark.message or "there are messages that an override has passed, and that are not known to keep it"
        words = f"{said}{'' if fresh else ', as found earlier'}"
        # A table's rule has named all that it was judged on, and cannot tell which of it is at fault.
        if reach_of(self.clause) != "table" or not mark.message:
            words += f" (in {self.stream.name}, {at.in_words(spans)})"
        if self.sticks:
            held = tuple(reader for reader, own in self.waivers.items() if at.size(at.from_offsets(spans, own)))
            who = f"They hold {listed(held)}" if held != (NO_READER,) else "They count"
            words += f". {who} until they have left the topic, or a run with an override has gone past them"
        words += "".join(f". Also, {each}" for each in (self._backlog(mark), self.news) if each)
        return replace(fresh, message=words) if fresh else judged(self.clause, False, mark.value, words)

    def _kept(self, mark: Mark, check: Check | None) -> Check:
        if backlog := self._backlog(mark):
            return unchecked([self.clause], f"{backlog}. Also, {self.news}" if self.news else backlog)[0]
        but = ", but for those that an override has gone past" if mark.waived else ""
        check = check or judged(self.clause, True, None, f"no new message, and no earlier one breaks it{but}")
        return (
            replace(check, status="warn", message=f"it holds in what was read, but {self.news}") if self.news else check
        )

    def _backlog(self, mark: Mark) -> str:
        if not (count := at.size(left := at.from_offsets(self.stream.held, mark.through))):
            return ""
        return (
            f"{counted(count, 'offset')} of {self.stream.name} must wait for the next checks ({at.in_words(left)}), "
            f"as one reads {self.stream.limit:,}. Raise {self.stream.limit_setting} if they do not catch up"
        )
