"""Holds a table's state to a contract: what was wrong with the data that a reader saw, and what is not known yet."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import pairwise
from typing import Literal

from contracts_dagster.model.clauses import AgeLimit, Clause, Metric
from contracts_dagster.model.ledger.facts import Cause, Window
from contracts_dagster.model.ledger.partitions import Page
from contracts_dagster.model.ledger.parts import Failure, Part
from contracts_dagster.model.ledger.state import TableState

UNJUDGED = "verdict"
"""Stands for the clause, where data has no verdict and can no longer get one."""
Demand = Literal["proof", "best effort", "scheduled"]
"""What is asked of data that has no verdict. `proof`: it is judged now, and counts as bad if it is gone. `best effort`:
it is judged now if it is still there. `scheduled`: nothing, and only what scheduled rules have found counts."""


@dataclass(frozen=True, kw_only=True)
class Terms:
    """What a reader requires of a contracted table."""

    asset: str
    contract: str
    version: str
    content_hash: str
    clauses: Sequence[Clause]
    """The blocking clauses that apply to this reader."""
    excused: Collection[str] = ()
    """The blocking clauses that do not."""
    waived: Collection[str] = ()
    """Those that only such messages of a stream break as this reader has gone past with an override."""
    by_partition: bool = False
    """Whether each partition has its own verdicts."""
    elsewhere: bool = False
    """Whether another code location owns it. That may run another version, and then its verdicts count."""
    can_judge: bool = True
    external: bool = False
    """Whether nothing here builds it."""
    changes_unseen: bool | None = False
    """Whether it is a view of a table whose writes are not recorded. With None, any view counts as one."""

    key_parents: Mapping[str, str] = field(default_factory=dict)
    """By foreign key, the contracted asset that it refers to."""

    def cause(self, partition: str | None, clause: str, message: str) -> Cause:
        whose = {"asset": self.asset, "contract": self.contract, "version": self.version}
        return Cause(**whose, clause=clause, message=message, partition=partition)


@dataclass
class Findings:
    breaches: list[Cause] = field(default_factory=list)
    errors: list[Cause] = field(default_factory=list)
    """Clauses that could not be checked. They hold a reader too, but a later verdict may still clear the same data."""
    unsettled: dict[str, dict[str | None, list[Clause]]] = field(default_factory=dict)
    """By asset and partition, the clauses that must be judged on the spot."""

    def __bool__(self) -> bool:
        return bool(self.breaches or self.errors or self.unsettled)

    @property
    def causes(self) -> list[Cause]:
        return list(dict.fromkeys([*self.breaches, *self.errors]))

    def add(self, other: "Findings", through: str | None = None) -> None:
        self.breaches += [replace(cause, through=through) if through else cause for cause in other.breaches]
        self.errors += [replace(cause, through=through) if through else cause for cause in other.errors]
        for asset, work in other.unsettled.items():
            for partition, clauses in work.items():
                own = self.unsettled.setdefault(asset, {}).setdefault(partition, [])
                own += [clause for clause in clauses if clause not in own]


@dataclass(frozen=True, kw_only=True)
class Reader:
    run_id: str
    now: datetime
    just_judged: Collection[tuple[str, str | None]] = ()
    """The assets and partitions that it has judged since it stopped reading, or is about to start."""
    distrusted: Collection[tuple[str, str | None]] = ()
    """Those for which it takes no verdict from another run."""


def assess(
    state: TableState,
    terms: Terms,
    partitions: Sequence[str] | None,
    window: Window | None,
    reader: Reader,
    demand: Demand = "proof",
    voided: Mapping[str, int] | None = None,
) -> Findings:
    """`partitions` are those that are read, and None is all of them. Without a `window` it is about the present.

    `voided` has, by clause, when another table changed on which it depends.
    """
    found = Findings()
    # Where it cannot be told which partitions there are, or there is none yet, the table may still have rows.
    by_partition = terms.by_partition and partitions is not None
    if terms.elsewhere and not by_partition:
        by_partition = any(it.judged_at for _, it in state.partitions.unless(lambda page: not page.summary.judged))
    timed = [clause for clause in terms.clauses if clause.follows_clock]
    each = [clause for clause in terms.clauses if not clause.follows_clock]
    skip = _gives_nothing(state, terms, each if by_partition else None, window, reader, voided or {})
    for partition, part in state.parts(partitions, skip):
        if by_partition or partition is None:
            clauses = terms.clauses if not by_partition else timed if partition is None else each
            _Assessment(state, terms, partition, part, window, reader, demand, voided or {}).add_to(found, clauses)
        # What has not changed since the reader began can still be judged.
        changed = window and (state.changed(partition) > window.start or state.writing(partition))
        if state.bookmark:
            continue  # A write to a stream replaces nothing.
        if window and changed and demand == "proof" and (partition or not by_partition) and _lost(part, each, window):
            message = "it was rewritten while this was being built, and that data was replaced before any check saw it"
            found.breaches.append(terms.cause(partition, UNJUDGED, message))
    return found


def _gives_nothing(
    state: TableState,
    terms: Terms,
    clauses: Sequence[Clause] | None,
    window: Window | None,
    reader: Reader,
    voided: Mapping[str, int],
) -> Callable[[Page], bool]:
    """Whether all partitions of a page are sure to be good. `clauses` is None if they have no verdicts of their own."""
    writes = [it.write for it in state.open.values() if not it.write.audited]
    unseen = state.is_view if terms.changes_unseen is None else terms.changes_unseen
    may_change = clauses is not None and (unseen or any(isinstance(clause, AgeLimit) for clause in clauses))
    if state.bookmark or may_change or not all(write.partitions for write in writes):
        return lambda page: False
    unsure = {key for asset, key in reader.distrusted if asset == terms.asset}.union(*(it.partitions for it in writes))

    def is_good(page: Page) -> bool:
        summary = page.summary
        if (window and max(summary.changed, state.rewritten) > window.start) or not unsure.isdisjoint(page.keys):
            return False
        return clauses is None or (
            summary.sound
            and (summary.written or not terms.external)
            and (terms.elsewhere or summary.content_hash == terms.content_hash)
            and all(summary.settled.get(clause.name, -1) >= voided.get(clause.name, 0) for clause in clauses)
        )

    return is_good


def _lost(part: Part, clauses: Sequence[Clause], window: Window) -> bool:
    """Whether the reader may have seen data that no verdict covers, and that has been written over."""
    names = [clause.name for clause in clauses]
    going_on = [build for build in part.builds if build.end is None and not build.audited]
    if names and any(a.mixes_with(b) and window.overlaps(a.start, None) for a, b in pairwise(going_on)):
        return True
    return any(
        build.mixed and not build.audited and build.unjudged(names, window.start)
        for build in part.builds
        if window.overlaps(build.start, build.until)
    )


@dataclass(frozen=True)
class _Assessment:
    state: TableState
    terms: Terms
    partition: str | None
    part: Part
    window: Window | None
    reader: Reader
    demand: Demand
    voided: Mapping[str, int]

    def add_to(self, found: Findings, clauses: Sequence[Clause]) -> None:
        present = self._saw_the_present()
        unsettled = [clause for clause in clauses if present and not self._settled(clause)]
        if unsettled:
            found.unsettled.setdefault(self.terms.asset, {})[self.partition] = unsettled
        names, doubtful = self._names(clauses), {clause.name for clause in unsettled}
        for spell in (spell for spell in self.part.spells if spell.cause.clause in names.difference(self.terms.waived)):
            # Until it is judged again, it is known to have lasted only as far as the last verdict that found it.
            end = spell.end or (spell.seen if spell.cause.clause in doubtful else None)
            start = spell.earliest if self.demand == "proof" else spell.start
            if end is None if self.window is None else self.window.overlaps(start, end):
                found.breaches.append(spell.cause)
        found.errors += self._errors(names - doubtful) if present else ()

    def _names(self, clauses: Sequence[Clause]) -> set[str]:
        if self.demand == "scheduled":
            return {clause.name for clause in clauses if clause.schedule}
        names = {clause.name for clause in clauses}
        if self.terms.elsewhere and self.part.content_hash != self.terms.content_hash:
            theirs = self.part.failures.items()
            names |= {name for name, failure in theirs if failure.content_hash == self.part.content_hash}
        return names.difference(self.terms.excused)

    def _errors(self, names: Collection[str]) -> Iterator[Cause]:
        for name, failure in self.part.failures.items():
            if name in names and not failure.skipped and failure.outcome.status == "error" and failure.outcome.blocks:
                # The reader's copy of the contract may be of another version than the one that was judged.
                cause = self.terms.cause(self.partition, name, failure.outcome.message)
                yield replace(cause, contract=failure.contract, version=failure.version)

    def _saw_the_present(self) -> bool:
        """Whether the data that was read may be the data that is there now."""
        if self.demand == "scheduled":
            return False
        if self.window is None or self.window.end is None or self.state.changed(self.partition) <= self.window.end:
            return True
        starts = [it.start for it in self.state.writing(self.partition)]
        live = [build.start for build in self.part.builds if build.until is None and not build.mixed]
        latest = max(live, default=self.state.last_start if self.partition is None else self.state.rewritten)
        return min([latest, *starts]) <= self.window.end

    def _settled(self, clause: Clause) -> bool:
        part, terms = self.part, self.terms
        failure = part.failures.get(clause.name)
        # A scheduled rule is not judged early unless it has failed: an end-of-day total means nothing at noon.
        if clause.schedule and (failure is None or failure.skipped or not failure.outcome.blocks):
            return True
        if not (terms.elsewhere or (failure or part).content_hash == terms.content_hash):
            return False
        if failure.position < self.state.changed(self.partition) if failure else clause.name not in part.passed:
            return False
        if (terms.asset, self.partition) in self.reader.just_judged:
            return True
        if self.state.writing(self.partition):
            return False
        if clause.schedule and failure and failure.outcome.status == "fail":
            return True
        # Messages may have come at any moment.
        if self.state.bookmark or not terms.can_judge:
            return not self.state.bookmark
        if part.doubted or (not failure and part.passed[clause.name] < self.voided.get(clause.name, 0)):
            return False
        if (failure.run_id if failure else part.judged_by) == self.reader.run_id:
            return True
        if (terms.asset, self.partition) in self.reader.distrusted:
            return False
        return not (self._changes_unseen() or self._may_have_changed(clause, failure))

    def _changes_unseen(self) -> bool:
        """Where nothing tells when the data changes, a verdict holds only for its own run."""
        never_written = not self.state.changed(self.partition) and (self.terms.external or self.partition is None)
        unseen = self.terms.changes_unseen
        return never_written or (self.state.is_view if unseen is None else unseen)

    def _may_have_changed(self, clause: Clause, failure: Failure | None) -> bool:
        """Whether the same data could give another outcome now."""
        if failure:
            # The repair may lie in another table, in another partition, or in rows outside them all.
            shared = clause.scope == "key" or isinstance(clause, Metric) or self.state.whole.changed > failure.position
            elsewhere = clause.reads_other_tables or (self.partition is not None and shared)
            return not failure.skipped and (failure.outcome.status != "fail" or elsewhere)
        if isinstance(clause, AgeLimit):
            if clause.column.hidden:
                return True  # Its age is not stored.
            age, at = self.part.measures.get(clause.name, (0, self.part.judged_at or self.reader.now))
            return age + (self.reader.now - at).total_seconds() > clause.limit.total_seconds()
        return False
