"""Finds what is old and no longer read, and deletes it. What replaces it is stored first, so it may stop anywhere."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from itertools import takewhile

import dagster as dg

from contracts_dagster.incidents.incident import LOAD_FAULTS
from contracts_dagster.incidents.links import ON_CALL
from contracts_dagster.incidents.requests import Closure
from contracts_dagster.model import refusal
from contracts_dagster.orchestration.event_log import (
    events,
    journal,
    ledger_records,
    long_texts,
    repeated_passes,
    verdicts,
)
from contracts_dagster.orchestration.event_log.events import LogEvent, if_readable
from contracts_dagster.orchestration.event_log.incidents import current
from contracts_dagster.orchestration.event_log.ledger import Ledger
from contracts_dagster.orchestration.event_log.ledger_records import LEDGER
from contracts_dagster.orchestration.event_log.pruning import horizon
from contracts_dagster.orchestration.event_log.pruning.archiving import next_archive
from contracts_dagster.orchestration.event_log.pruning.kept_verdicts import KeptVerdicts
from contracts_dagster.orchestration.event_log.pruning.unread import Unread
from contracts_dagster.orchestration.internals import deletions, storage
from contracts_dagster.orchestration.internals.assets import asset_name

CHECK_JOBS = re.compile(r"contract_checks_(every_minute|every_\d+_minutes|hourly|daily|\w*_[0-9a-f]{6})")
KINDS = ("scheduled runs", "check results", "verdicts", "ledger records", "journal entries", "on-call pages")
_RUNS_AT_ONCE = 500
_Status = dg.DagsterRunStatus


@dataclass
class Pruned:
    before: datetime
    held_by: str | None = None
    """A run that has not ended, and began before the time that was asked for. `before` is then its start."""
    counts: Counter[str] = field(default_factory=Counter)
    """By each of `KINDS`."""


def prune(
    instance: dg.DagsterInstance, before: datetime, *, dry_run: bool = False, tell: Callable[[str], None] | None = None
) -> Pruned:
    if not deletions.is_possible(instance):
        cause = "Its event log is not in a SQL database that this process can reach, as on Dagster+."
        raise refusal("the Dagster instance", cause, "Leave it to that service's own retention.")
    going_on = instance.get_run_records(dg.RunsFilter(statuses=[_Status.STARTED, _Status.CANCELING]))
    starts = [(datetime.fromtimestamp(it.start_time, UTC), it.dagster_run.run_id) for it in going_on if it.start_time]
    pruned = Pruned(*min((it for it in starts if it[0] < before), default=(before, None)))
    _Pruning(instance, pruned, dry_run).run(tell or (lambda phrase: None))
    return pruned


class _Pruning:
    def __init__(self, instance: dg.DagsterInstance, pruned: Pruned, dry_run: bool) -> None:
        self._instance, self._before, self._counts, self._dry_run = instance, pruned.before, pruned.counts, dry_run
        self._pieces: dict[int, tuple[int, ...]] = {}
        """By event, those that hold its long texts."""
        self._journals = journal.last_entries(instance, strict=True)
        self._kept_runs = {b.run_id for _, last in self._journals for it in last.state.incidents for b in it.breaches}
        self._unread = Unread(instance, [last.cursor for last in current(self._journals)])
        asked = ((it.storage_id, if_readable(journal.request_in, it)) for it in self._old(journal.REQUESTS))
        self._closures = [(position, it.asset) for position, it in asked if isinstance(it, Closure)]

    def run(self, tell: Callable[[str], None]) -> None:
        instance, page = self._instance, dg.AssetKey(ON_CALL)
        if not self._dry_run:
            horizon.move(instance, self._before)
        keys = {asset_name(key): key for key in instance.get_asset_keys()}
        # The ledger also has assets that were wiped, or never built.
        shelves = (it for it in events.observation_ids(instance, LEDGER) if ledger_records.is_of_an_asset(it))
        keys = {name: dg.AssetKey(name.split("/")) for name in shelves} | keys
        for name, key in sorted(keys.items()):
            if key not in (LEDGER, journal.JOURNAL, journal.REQUESTS, page):
                tell(f"Pruning {name}")
                self._asset(key)
        tell("Pruning the sensor's records")
        self._delete("ledger records", _ids(self._old(LEDGER, repeated_passes.SHELF)))
        self._delete("on-call pages", _ids(self._old(page))[:-1])
        for last_id, last in self._journals:
            waiting = (backlog.entry for backlog in last.backlogs(last_id).values())
            self._journal(last.cursor.journal, min(waiting, default=last_id))
        tell("Pruning scheduled runs")
        for run_id in [run_id for run_id in self._old_runs() if run_id not in self._kept_runs]:
            self._counts["scheduled runs"] += 1
            if not self._dry_run:
                deletions.delete_run(instance, run_id)

    def _asset(self, key: dg.AssetKey) -> None:
        instance, name = self._instance, asset_name(key)
        archive, stored = next_archive(instance, key), ledger_records.last_archive(instance, key)
        up_to, stale = (archive.up_to, set(archive.stale)) if archive else (0, set())
        closures = [position for position, asset in self._closures if asset == name]
        needed, unread_runs = self._unread.needed(name, archive, closures)
        kept = KeptVerdicts(closures)
        runs: dict[int, str | None] = {}
        checks: set[str] = set()
        for event in self._old(key):
            if verdict := if_readable(verdicts.verdict_in, event):
                kept.add(event.storage_id, verdict, stale=event.storage_id in stale)
                checks.update(outcome.name for outcome in verdict.outcomes)
                runs[event.storage_id] = verdict.run_id if any(it.breached for it in verdict.outcomes) else None
                if verdict.run_id in unread_runs:
                    needed.add(event.storage_id)
        doomed = {position for position in runs if position <= up_to} - kept.positions - needed
        self._kept_runs.update(run_id for position, run_id in runs.items() if position not in doomed)
        needed.update(start for _, last in self._journals for _, _, start in last.cursor.writes)
        records = [it for it in _ids(self._old(LEDGER, name), up_to) if it not in needed]
        records += ledger_records.replaced_packs(instance, key, up_to) if records else ()
        if archive and (doomed or records) and not self._dry_run:
            if not stored or stored.up_to < up_to:
                ledger_records.write_archive(instance, key, archive)
            deletions.delete_events(instance, ledger_records.replaced_archives(instance, key, up_to))
        elif runs and not archive and not self._dry_run:
            Ledger(instance).state(key)  # It makes the checkpoint that a later prune needs.
        self._delete("verdicts", sorted(doomed))
        self._delete("ledger records", records)
        self._check_results(key, checks.difference(LOAD_FAULTS))

    def _check_results(self, key: dg.AssetKey, names: Collection[str]) -> None:
        """Passes that a later result of the same check and partition has followed."""
        rows = deletions.check_rows(self._instance, key, names, self._before)
        last = {(row.name, row.partition): row for row in rows}
        self._kept_runs.update(row.run_id for row in last.values())
        doomed = [row for row in rows if row.passed and row is not last[row.name, row.partition]]
        self._counts["check results"] += len(doomed)
        if not self._dry_run:
            deletions.delete_check_rows(self._instance, doomed)

    def _journal(self, name: str, first_needed: int) -> None:
        """The entries that resolved something are the record of past incidents. Pieces of no entry go too."""
        found = takewhile(lambda event: event.storage_id < first_needed, self._old(journal.JOURNAL, name))
        old = {event.storage_id: journal.mark_of(event) for event in found}
        unclaimed, kept = set(old.values()), set()
        for written in takewhile(lambda _: unclaimed, journal.entries(self._instance, name, after=0)):
            unclaimed.discard(written.mark)
            if written.id in old and not written.resolves:
                self._counts["journal entries"] += 1
            else:
                kept.add(written.mark)
        if not self._dry_run:
            deletions.delete_events(self._instance, [id_ for id_, mark in old.items() if mark not in kept])

    def _old_runs(self) -> Iterator[str]:
        ended = [_Status.SUCCESS, _Status.FAILURE, _Status.CANCELED]
        ops_in = cache(lambda snapshot: storage.op_names(self._instance, snapshot))
        for job in filter(CHECK_JOBS.fullmatch, storage.schedule_names(self._instance)):
            wanted, cursor = dg.RunsFilter(job_name=job, statuses=ended), None
            while page := self._instance.get_run_records(wanted, _RUNS_AT_ONCE, ascending=True, cursor=cursor):
                old = [it.dagster_run for it in page if it.end_time and it.end_time < self._before.timestamp()]
                # A user's job may have such a name too.
                yield from (run.run_id for run in old if ops_in(storage.snapshot_id(run)) == [f"{job}_op"])
                if not old:
                    break
                cursor = page[-1].dagster_run.run_id

    def _old(self, key: dg.AssetKey, partition: str | None = None) -> Iterator[LogEvent]:
        """Oldest first."""
        partitions = None if partition is None else [partition]
        found = events.observations(self._instance, key, oldest_first=True, asset_partitions=partitions)
        for event in takewhile(lambda event: event.at < self._before, found):
            if where := if_readable(lambda it: long_texts.whereabouts_in(it.metadata), event):
                self._pieces[event.storage_id] = where.pieces
            yield event

    def _delete(self, kind: str, ids: list[int]) -> None:
        self._counts[kind] += len(ids)
        if not self._dry_run:
            deletions.delete_events(self._instance, [*ids, *(it for id_ in ids for it in self._pieces.get(id_, ()))])


def _ids(oldest_first: Iterable[LogEvent], up_to: int | None = None) -> list[int]:
    return list(takewhile(lambda id_: up_to is None or id_ <= up_to, (event.storage_id for event in oldest_first)))
