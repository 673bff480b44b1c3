"""Folds a table's facts into its state. It needs no contract, so any code location comes to the same result."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from contracts_dagster.model.bookmark import Bookmark
from contracts_dagster.model.ledger.facts import Cause, Fact, Materialization, Move, Shape, Trace, Write
from contracts_dagster.model.ledger.partitions import PackAddress, Page, Partitions
from contracts_dagster.model.ledger.parts import Build, Part
from contracts_dagster.model.verdict import Verdict

_MOST_DISCOVERIES = 50


@dataclass(frozen=True)
class OpenWrite:
    write: Write
    start: int


@dataclass
class TableState:
    head: int = 0
    """The position of the last fact."""
    whole: Part = field(default_factory=Part)
    loose: dict[str, Part] = field(default_factory=dict, metadata={"alias": "partitions"})
    """The partitions that are in no page, or have changed since they were packed. `partitions` has all."""
    pack: PackAddress | None = None
    rewritten: int = 0
    """The last change that named no partition, and so counts for each."""
    last_start: int = 0
    last_run_id: str = ""
    open: dict[str, OpenWrite] = field(default_factory=dict)
    discoveries: dict[int, int] = field(default_factory=dict)
    """For its spells: by the position at which one began, the position at which that came to light."""
    parents: tuple[str, ...] = ()
    is_view: bool = False
    shaped: int = 0
    """When `is_view` was last known for sure."""
    views_below: str = ""
    recorded: bool = False
    """Whether any write of it was ever recorded."""
    outside: bool = False
    """Whether its data was last found outside any database."""
    bookmark: Bookmark | None = None
    """Set for a stream."""

    def __post_init__(self) -> None:
        self.partitions = Partitions(self.loose)

    def unpacked(self) -> "TableState":
        return replace(self, loose=dict(self.partitions), pack=None)

    def part(self, partition: str | None) -> Part:
        return self.whole if partition is None else self.partitions.get(partition) or Part()

    def edit(self, partition: str | None) -> Part:
        return self.whole if partition is None else self.partitions.edit(partition)

    def parts(
        self, partitions: Collection[str] | None = None, skip: Callable[[Page], bool] = lambda page: False
    ) -> Iterator[tuple[str | None, Part]]:
        """The whole table, and then these partitions or all that are known, but for those in the pages to skip."""
        yield None, self.whole
        yield from ((key, self.part(key)) for key in self.partitions.keys_unless(skip, partitions))

    def changed(self, partition: str | None) -> int:
        return max(self.part(partition).changed, self.rewritten)

    def writing(self, partition: str | None) -> list[OpenWrite]:
        """The writes in progress that can change its rows at any moment."""
        unaudited = (it for it in self.open.values() if not it.write.audited)
        return [it for it in unaudited if partition in (None, *it.write.partitions) or not it.write.partitions]

    def accepts(self, verdict: Verdict) -> bool:
        """Whether it is about the data that is there now, or about a rejected load, which no write overtakes."""
        if self.bookmark and verdict.bookmark and self.bookmark.outdates(verdict.bookmark):
            return False
        return not verdict.published or verdict.write >= self.changed(verdict.partition)

    def last_writer(self) -> tuple[int, str]:
        """The start and the run of the last write, whether or not it has ended."""
        return max([(self.last_start, self.last_run_id), *((it.start, it.write.run_id) for it in self.open.values())])

    @property
    def breached(self) -> bool:
        """Whether a blocking clause fails on the data that is there now, or was there when a write began."""
        return any(
            it.outcome.blocks and not it.skipped and (it.position >= self.changed(key) or bool(self.writing(key)))
            for key, part in self.parts(skip=lambda page: not page.summary.breached)
            for it in part.failures.values()
        )

    def lacks_verdict(self, clause: str) -> bool:
        """Whether some data has been written that this clause has not been tried on."""

        def covers(key: str | None) -> bool:
            part = self.part(key)
            failure = part.failures.get(clause)
            return failure.position >= self.changed(key) if failure else clause in part.passed

        written = [key for key, part in self.partitions.items() if part.changed]
        return not covers(None) and (not all(map(covers, written)) if written else bool(self.whole.changed))

    @property
    def causes(self) -> list[Cause]:
        """The breaches that its present data is recorded to have been built from, other than under an override."""
        builds = (build for _, part in self.parts() for build in part.builds)
        return [cause for build in builds if build.until is None and not build.excused for cause in build.causes]

    def apply(self, position: int, fact: Fact) -> None:
        if isinstance(fact, Write):
            self.recorded = True
            if not (fact.beneath or fact.abandoned) and fact.step:
                self.parents, self.views_below = fact.parents, fact.views_below
                self.is_view, self.shaped = (True, position) if fact.view else (self.is_view, self.shaped)
            (self._start if fact.stage == "started" else self._end)(position, fact)
        elif isinstance(fact, Materialization):
            self._materialize(position, fact)
        elif isinstance(fact, Verdict):
            self._judge(position, fact)
            # Rows that were read without a bookmark were no stream's: the asset has become a table.
            if fact.bookmark is None and fact.rows is not None:
                self.bookmark = None
            self._mark(fact.bookmark)
        elif isinstance(fact, Bookmark):
            self._mark(fact)
        elif isinstance(fact, Move):
            self.outside = fact.outside
        elif isinstance(fact, Shape):
            self.is_view, self.parents, self.shaped = fact.view, fact.parents or self.parents, position
        elif isinstance(fact, Trace):
            for partition, start in fact.builds:
                part = self.edit(partition) if partition in self.partitions else self.part(partition)
                for build in (build for build in part.builds if build.start == start):
                    build.causes, build.traced = build.causes or fact.causes, max(build.traced or 0, fact.as_of)
        else:
            for part in self._written(fact.partitions):
                part.passed.clear()
        self.head = max(self.head, position)

    def forget_past(self, since: int | None = None) -> None:
        """Drops what only a reader that began before this position, or before `head`, could ask about."""
        since = self.head if since is None else since
        for part in (self.whole, *self.loose.values()):
            part.builds = [build for build in part.builds if build.until is None or build.until > since]
            part.spells = [spell for spell in part.spells if spell.end is None or spell.end > since]

    def _mark(self, later: Bookmark | None) -> None:
        self.bookmark = self.bookmark.joined(later) if self.bookmark and later else self.bookmark or later

    def _written(self, partitions: Sequence[str]) -> list[Part]:
        return list(map(self.edit, partitions)) or [self.whole, *map(self.edit, list(self.partitions))]

    def _touched(self, partitions: Sequence[str]) -> list[Part]:
        """The whole table changes with each of its partitions."""
        return [*self._written(partitions), *([self.whole] if partitions else [])]

    def _change(self, position: int, write: Write) -> None:
        for part in self._touched(write.partitions):
            part.changed = position
        self.rewritten = self.rewritten if write.partitions else position

    def _start(self, position: int, write: Write) -> None:
        for earlier in [it.write for it in self.open.values()]:
            # A step is tried again only once its last try is over.
            if (earlier.run_id, earlier.step) == (write.run_id, write.step):
                self._end(position - 1, replace(earlier, stage="failed"))
        for part in self._written(write.partitions):
            begun = _build(position, write)
            for build in (build for build in part.builds if build.end is not None and not write.audited):
                build.mixed |= build.mixes_with(begun)
            part.builds.append(begun)
        self.open[write.id] = OpenWrite(write, position)
        if not write.audited:
            self._change(position, write)

    def _end(self, position: int, write: Write, *, unguarded: bool = False) -> None:
        if write.abandoned and write.id not in self.open:
            return
        # Without its start, it was taken for dead and has written on, or it was never seen to start.
        start = it.start if (it := self.open.pop(write.id, None)) else position
        if write.stage == "skipped" and any(part.materialization > start for part in self._written(write.partitions)):
            write = replace(write, stage="complete")  # It reported the materialization itself.
        wrote = write.stage not in ("rejected", "skipped")
        for part in self._written(write.partitions):
            begun = next((build for build in part.builds if build.start == start), None)
            part.builds = [build for build in part.builds if build is not begun]
            if wrote:
                build = replace(_build(start, write), end=position, unguarded=unguarded)
                build.passed_at = begun.passed_at if begun else {}
                _add(part, build)
        for part in self._touched(write.partitions):
            # A load that died may have committed rows that it had audited by another version of the contract.
            part.doubted |= write.stage == "skipped" or (write.stage == "failed" and write.audited)
            if wrote and not write.audited:
                part.passed = {}
            for spell in part.spells if write.stage == "complete" else ():
                spell.end = spell.end or position
        if write.stage == "complete" and write.partitions:
            # The table has become partitioned, and no write of the whole would ever come to replace these.
            for build in (build for build in self.whole.builds if build.end is not None):
                build.until = build.until or position
        if wrote:
            self._change(position, write)
            self.last_start, self.last_run_id = start, write.run_id

    def _materialize(self, position: int, fact: Materialization) -> None:
        partitions = () if fact.partition is None else (fact.partition,)
        if not any(it.write.run_id == fact.run_id for it in self.open.values()):
            write = Write(id="", stage="complete", run_id=fact.run_id, partitions=partitions)
            self._end(position, write, unguarded=True)
        for part in self._touched(partitions) if partitions else [self.whole]:
            part.materialization = max(part.materialization, position)

    def _judge(self, position: int, verdict: Verdict) -> None:
        named = verdict.materialization or 0
        placed = verdict.partition is not None or not self.partitions
        if verdict.published and verdict.position is None and placed and named > self.changed(verdict.partition):
            # It names a materialization whose run has been deleted, or one that is too old to have been read.
            self._materialize(named, Materialization(verdict.partition))
        if not verdict.published or not self.accepts(verdict):
            return
        part = self.edit(verdict.partition)
        if not part.content_hash and verdict.partition is None:
            # So that a rule which an edit adds is not held against what was built before it.
            _, part.content_hash = max(
                ((it.changed, it.content_hash) for it in self.partitions.values()), default=(0, "")
            )
        since = self.last_start if verdict.partition is None else self.rewritten
        for spell in part.judge(position, verdict, since=since, writing=bool(self.writing(verdict.partition))):
            self.discoveries.pop(spell.start, None)
            self.discoveries[spell.start] = position
        if len(found := list(self.discoveries.items())) > _MOST_DISCOVERIES:
            # One stands for all the older ones. At worst a build is traced again for nothing.
            starts, positions = zip(*found[: 1 - _MOST_DISCOVERIES], strict=True)
            self.discoveries = {min(starts): max(positions), **dict(found[1 - _MOST_DISCOVERIES :])}
        if verdict.partition is None:
            self._credit_partitions(position, verdict)

    def _credit_partitions(self, position: int, verdict: Verdict) -> None:
        """Those that have no verdicts of their own go by the whole table's."""
        names = {outcome.name for outcome in verdict.outcomes if outcome.status != "error"}

        def is_news(credited: frozenset[str] | None) -> bool:
            return credited is not None and not names <= credited

        for key, part in self.partitions.unless(lambda page: not is_news(page.summary.credited)):
            if is_news(part.credited()):
                self.edit(key).credit(position, verdict, writing=bool(self.writing(key)))


def table_state(facts: Iterable[tuple[int, Fact]], earlier: TableState | None = None) -> TableState:
    """The state after these facts, which come in the order of their positions. It goes on from an `earlier` state, in
    place, and the result is the same wherever the facts are cut."""
    state = earlier or TableState()
    for position, fact in facts:
        state.apply(position, fact)
    return state


def _build(start: int, write: Write) -> Build:
    return Build(
        start=start,
        stage=write.stage,
        run_id=write.run_id if write.in_graph or write.beneath or write.view else "",
        audited=write.audited,
        excused=write.excused,
        read=write.read,
        read_until=write.read_until,
        causes=write.causes or (),
        traced=None if write.causes is None else write.read_until or start,
    )


def _add(part: Part, build: Build) -> None:
    """Adds a build that has ended, in place of those that it is sure to have replaced."""
    for other in (other for other in part.builds if other.until is None):
        if other.end is None:
            build.mixed |= not other.audited and build.mixes_with(other)
            continue
        other.mixed |= other.mixes_with(build)
        # One unfinished build stands for those before it, or a job that keeps failing would pile them up.
        repeated = other.stage != "complete" and other.traced is not None and (build.causes or not other.causes)
        # Of two writes that overlap, either may have been the last.
        if other.end < build.start and (build.stage == "complete" or repeated):
            other.until = build.end
    part.builds.append(build)
