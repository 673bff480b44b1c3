"""Reads the facts about a table into its state: the ledger's records, and the asset's verdicts and materializations.

Now and then a state is stored as a checkpoint, and only what came after the last one is read.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from heapq import merge
from itertools import chain, takewhile
from operator import itemgetter
from typing import Any, NamedTuple

import dagster as dg

from contracts_dagster.model import Verdict
from contracts_dagster.model.ledger.facts import Fact, Materialization, Unreadable
from contracts_dagster.model.ledger.state import TableState, table_state
from contracts_dagster.orchestration.event_log import events, ledger_records, verdicts
from contracts_dagster.orchestration.event_log.events import LogEvent, if_readable

CHECKPOINT_EVERY = 24
SETTLING = timedelta(seconds=10)
_MOST_SETTLING = 50
"""PostgreSQL can show an event before one with a lower id. So the newest are read again, and no checkpoint has them."""
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


class _Entry(NamedTuple):
    position: int
    at: datetime
    fact: Fact | None
    """None for an observation of the user's own."""
    shortened: bool = False


@dataclass
class _Reading:
    """A checkpoint, and the entries after it."""

    floor: int = 0
    checkpoint: str | None = None
    state: TableState = field(default_factory=TableState)
    entries: list[_Entry] = field(default_factory=list)
    settled: int = 0
    """How many of the entries are sure to have no gap."""
    since: int = 0
    """From this position on, it has every materialization."""
    fresh: bool = True
    stale: Collection[int] = ()
    """Where the checkpoint is an archive: the verdicts in it that were about an older write."""

    def first_state(self) -> TableState:
        pages = self.state.partitions.pages
        state = ledger_records.state_in(self.checkpoint, pages) if self.checkpoint else TableState()
        state.forget_past(self.since)
        return state

    def settle(self, began: datetime) -> None:
        """`began` is when the entries were asked for."""
        last = len(self.entries) - _MOST_SETTLING
        while self.settled < len(self.entries):
            if self.entries[self.settled].at >= (began if self.settled < last else began - SETTLING):
                return
            self.settled += 1


class Ledger:
    """The tables' states. Each is read when it is first asked for, and read on after `refresh`."""

    def __init__(self, instance: dg.DagsterInstance, *, checkpoints: bool = True) -> None:
        self.instance, self._checkpoints = instance, checkpoints
        self._readings: dict[dg.AssetKey, _Reading] = {}
        self._assumed: dict[dg.AssetKey, list[tuple[int, Fact]]] = defaultdict(list)

    def refresh(self, key: dg.AssetKey | None = None) -> None:
        for own, reading in self._readings.items():
            reading.fresh &= key not in (None, own)

    def append(self, key: dg.AssetKey, record: ledger_records.Record) -> None:
        ledger_records.append(self.instance, key, record)
        self.refresh(key)

    def assume(self, key: dg.AssetKey, verdict: Verdict) -> None:
        """Counts a verdict for this reader alone, as if it came right after the last fact that was read."""
        state = self._readings[key].state
        self._assumed[key].append((state.head, verdict))
        state.apply(state.head, verdict)

    def state(self, key: dg.AssetKey, since: int | None = None) -> TableState:
        """It remembers the builds and spells that had not ended by the position `since`."""
        reading = self._readings.get(key)
        if reading is None or (since is not None and since < reading.since):
            reading = self._readings[key] = _read(self.instance, key, since)
            self._fold(key, reading, reading.state)
            if self._checkpoints and since is None:
                self._checkpoint(key, reading)
        elif not reading.fresh:
            self._read_on(key, reading)
        return reading.state

    def _read_on(self, key: dg.AssetKey, reading: _Reading) -> None:
        began, settled, known = (
            datetime.now(UTC),
            reading.entries[: reading.settled],
            reading.entries[reading.settled :],
        )
        after, seen = settled[-1].position if settled else reading.floor, {entry.position for entry in known}
        records = ledger_records.events_of(self.instance, key, after, None)
        found = _entries(self.instance, key, records, after, max(after, reading.since), None)
        new = [entry for entry in found if entry.position not in seen]
        reading.entries, reading.fresh = [*settled, *merge(known, new, key=itemgetter(0))], True
        reading.settle(began)
        if new and new[0].position < reading.state.head:
            self._fold(key, reading, reading.first_state())
        else:
            table_state(_facts(new), reading.state)

    def _fold(self, key: dg.AssetKey, reading: _Reading, first: TableState) -> None:
        reading.state = table_state(merge(_facts(reading.entries), self._assumed[key], key=itemgetter(0)), first)

    def _checkpoint(self, key: dg.AssetKey, reading: _Reading) -> None:
        if reading.settled >= checkpoint_distance(len(reading.state.loose)):
            entries = reading.entries[: reading.settled]
            state = table_state(_facts(entries), reading.first_state())
            state.forget_past()
            ledger_records.write_checkpoint(self.instance, key, entries[-1].position, state)


class Replay:
    """The states that tables had earlier, for one who reads the log from old to new."""

    def __init__(self, instance: dg.DagsterInstance) -> None:
        self._instance = instance
        self._states: dict[dg.AssetKey, tuple[int, TableState]] = {}
        self._archived: dict[dg.AssetKey, tuple[int, Collection[int]]] = {}

    def counts(self, key: dg.AssetKey, position: int, verdict: Verdict) -> bool:
        """Whether a verdict was about the table's data when it was recorded, and not about an older write."""
        if not verdict.published:
            return True
        up_to, stale = self._archived.get(key, (0, ()))
        if position <= up_to:
            return position not in stale
        after, state = self._states.get(key, (position, None))
        if state is None or position <= after:
            reading = _read(self._instance, key, None, position)
            if position <= reading.floor:
                self._archived[key] = reading.floor, reading.stale
                return position not in reading.stale
            state, new = reading.state, reading.entries
        else:
            records = ledger_records.events_of(self._instance, key, after, position)
            new = _entries(self._instance, key, records, after, after, position)
        self._states[key] = position - 1, table_state(_facts(new), state)
        return state.accepts(verdict)


def checkpoint_distance(loose: int) -> int:
    """In events. Partitions that are not packed make a checkpoint larger."""
    return CHECKPOINT_EVERY + loose // 20


def facts_between(
    instance: dg.DagsterInstance, key: dg.AssetKey, after: int, up_to: int
) -> tuple[TableState, list[tuple[int, Fact]]]:
    """A state from no later than the first position, and the facts from there to the second."""
    reading = _read(instance, key, max(after, 1), up_to + 1)
    return reading.state, list(_facts(reading.entries))


def _read(instance: dg.DagsterInstance, key: dg.AssetKey, since: int | None, before: int | None = None) -> _Reading:
    """From the last checkpoint that is no later than `since`. Its state is still that of the checkpoint."""
    began, (reading, records, newest) = datetime.now(UTC), _last_checkpoint(instance, key, since, before)
    reading.since = reading.floor
    if not reading.checkpoint:
        # An asset may have a long life behind it. Of that, only the materializations that still stand matter.
        first = min(it for it in (records[-1].storage_id if records else None, since, before, 2**62) if it is not None)
        reading.entries = _standing_materializations(instance, key, first)
        reading.since = reading.entries[-1].position if reading.entries else 0
    later = _entries(instance, key, records, reading.floor, reading.since, before)
    reading.entries = list(merge(reading.entries, later, key=itemgetter(0)))
    # Asked afterwards, since a prune may have begun meanwhile. It leaves all that follows the newest checkpoint.
    while not newest and (found := ledger_records.last_archive(instance, key)) and found.up_to > reading.floor:
        archive, floor = ledger_records.archive_in(found), found.up_to
        reading = _Reading(floor, found.text, since=floor if since is None else min(since, floor), stale=archive.stale)
        reading.state = reading.first_state()
        kept = ledger_records.events_of(instance, key, floor, before)
        reading.entries = _entries(instance, key, kept, floor, floor, before)
    reading.settle(began)
    return reading


def _last_checkpoint(
    instance: dg.DagsterInstance, key: dg.AssetKey, since: int | None, before: int | None
) -> tuple[_Reading, list[LogEvent], bool]:
    """And the ledger's events after it, newest first, and whether the ledger has no later checkpoint."""
    reading, found, own = _Reading(), ledger_records.events_of(instance, key, None, before), 0
    seen: list[LogEvent] = []

    def noted(event: LogEvent) -> LogEvent:
        seen.append(event)
        return event

    for checkpoint in ledger_records.checkpoints_in(map(noted, found)):
        early = since is None or checkpoint.up_to <= since
        if early and (state := ledger_records.readable_state(instance, key, checkpoint)):
            reading, own = _Reading(checkpoint.up_to, checkpoint.text, state), checkpoint.pieces
            break
    newest = before is None and sum(map(ledger_records.is_checkpoint, seen)) == own
    later = takewhile(lambda event: event.storage_id > reading.floor, chain(seen, found))
    return reading, [event for event in later if not ledger_records.is_checkpoint(event)], newest


def _standing_materializations(instance: dg.DagsterInstance, key: dg.AssetKey, before: int) -> list[_Entry]:
    """The last one before a position, and those before it that are still their partition's last."""
    if (last := next(events.materializations(instance, key, before_storage_id=before), None)) is None:
        return []
    others = events.materialization_ids(instance, key).items() if last.partition is not None else ()
    older = [_Entry(at, _LONG_AGO, Materialization(partition)) for partition, at in others if at < last.storage_id]
    return [
        *sorted(older, key=itemgetter(0)),
        _Entry(last.storage_id, last.at, Materialization(last.partition, last.run_id)),
    ]


def _entries(
    instance: dg.DagsterInstance,
    key: dg.AssetKey,
    records: Iterable[LogEvent],
    after: int,
    built_after: int,
    before: int | None,
) -> list[_Entry]:
    """These events of the ledger, and the asset's own, oldest first."""
    found = [_entry(event) for event in records if not ledger_records.is_checkpoint(event)]
    where: dict[str, Any] = {"first_page": 64, "before_storage_id": before}
    found += map(_entry, events.observations(instance, key, after_storage_id=after, **where))
    built = events.materializations(instance, key, after_storage_id=built_after, **where)
    found += (_Entry(it.storage_id, it.at, Materialization(it.partition, it.run_id)) for it in built)
    return sorted(found, key=itemgetter(0))


def _entry(event: LogEvent) -> _Entry:
    of_ours = verdicts.VERDICT in event.metadata or event.asset == ledger_records.NAME
    fact = if_readable(lambda it: verdicts.verdict_in(it) or ledger_records.record_in(it), event) if of_ours else None
    return _Entry(event.storage_id, event.at, (fact or Unreadable()) if of_ours else None, event.shortened)


def _facts(entries: Iterable[_Entry]) -> Iterator[tuple[int, Fact]]:
    for position, _, fact, shortened in entries:
        if fact:
            yield position, fact
        # Any clause that had passed may be among the failures that the short form leaves out.
        if shortened and isinstance(fact, Verdict) and fact.published:
            yield position, Unreadable(() if fact.partition is None else (fact.partition,))
