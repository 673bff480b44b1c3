"""Brings a tick's desk up to date with the event log, as far as its time allows."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from heapq import merge

import dagster as dg

from contracts_dagster.incidents.monitor import Monitor
from contracts_dagster.incidents.requests import Drill, Request
from contracts_dagster.incidents.signals import Signal
from contracts_dagster.incidents.state import Cursor, LogPosition
from contracts_dagster.incidents.tracker import IncidentTracker
from contracts_dagster.orchestration import internals
from contracts_dagster.orchestration.alerts.crashes import crash_signals
from contracts_dagster.orchestration.alerts.readings import UNREADABLE_TEXT, key_of, reading, verdicts_since
from contracts_dagster.orchestration.event_log.journal import REQUESTS, observations, request_of

OBSERVATIONS = "observations"
_RUN_ENDS = {"failed": dg.DagsterEventType.RUN_FAILURE, "cancelled": dg.DagsterEventType.RUN_CANCELED}
_PAGE = 500


def heads(instance: dg.DagsterInstance) -> dict[str, LogPosition]:
    """The positions after which there is nothing yet."""
    last = {
        name: max((record.storage_id for record in instance.fetch_run_status_changes(kind, limit=1).records), default=0)
        for name, kind in _RUN_ENDS.items()
    }
    last[OBSERVATIONS] = internals.latest_observation_id(instance)
    return {name: LogPosition(head, head) for name, head in last.items()}


def asset_of(record: dg.EventLogRecord) -> str:
    return record.asset_key.to_user_string() if record.asset_key else ""


def all_observations(instance: dg.DagsterInstance, after: int) -> Iterator[dg.EventLogRecord]:
    while True:
        records = internals.observations_after(instance, after, _PAGE)
        yield from records
        if len(records) < _PAGE:
            return
        after = records[-1].storage_id


@dataclass(frozen=True)
class CatchUp:
    instance: dg.DagsterInstance
    monitors: Mapping[str, Monitor]
    downstream: Callable[[str], Sequence[str]]
    tracker: IncidentTracker
    deadline: float
    """On the monotonic clock. Each tick reads something, however late it is."""

    def read_history(self, cursor: Cursor) -> Cursor:
        """What happened before the first tick, asset by asset, since other assets' observations may be millions."""
        start, after = cursor.history or ("", 0)
        end = cursor.positions[OBSERVATIONS].head + 1
        requests = list(observations(self.instance, dg.AssetRecordsFilter(REQUESTS, before_storage_id=end)))
        asked = [(record, request) for record in requests if (request := _request(record))]
        known = self.instance.get_asset_records([key_of(monitor) for monitor in self.monitors.values()])
        last_runs = {record.asset_entry.asset_key.to_user_string(): record.asset_entry.last_run_id for record in known}
        failed_run = cache(lambda run_id: self._crash_signals(run_id, end - 1))
        for i, asset in enumerate(sorted(asset for asset in last_runs.keys() & self.monitors.keys() if asset >= start)):
            after = after if asset == start else 0
            if i and time.monotonic() > self.deadline:
                return replace(cursor, history=(asset, 0))
            wanted = dg.AssetRecordsFilter(key_of(self.monitors[asset]), after_storage_id=after, before_storage_id=end)
            own = [r for r, it in asked if not isinstance(it, Drill) and it.asset == asset and r.storage_id > after]
            for record in merge(observations(self.instance, wanted), own, key=_storage_id):
                self._observe(record, history=True)
                if time.monotonic() > self.deadline:
                    return replace(cursor, history=(asset, record.storage_id))
            # Of the runs before the first tick, only an asset's last can have left it broken.
            for signal in failed_run(last_runs[asset]) if last_runs[asset] else ():
                if signal.asset == asset and self._still_broken(signal):
                    self.tracker.apply_signal(signal, history=True)
        for _, request in asked:
            if isinstance(request, Drill):
                self.tracker.apply_request(request)
        return replace(cursor, history=None)

    def read_news(self, cursor: Cursor) -> tuple[Cursor, bool]:
        """Also says whether it came to the end."""
        positions = cursor.positions
        # The ends of runs are fetched first, so that every verdict of those runs is there to be read before them.
        ends = [self._run_ends(name, positions[name].after) for name in _RUN_ENDS]
        seen = ((record, OBSERVATIONS) for record in all_observations(self.instance, positions[OBSERVATIONS].after))
        read: dict[str, list[int]] = {name: [] for name in positions}
        finished = True
        for record, name in merge(*ends, seen, key=lambda pair: pair[0].storage_id):
            read[name].append(record.storage_id)
            if record.storage_id in positions[name].seen:
                continue
            if name == OBSERVATIONS:
                self._observe(record)
            else:
                for signal in self._crash_signals(record.run_id, record.storage_id):
                    self.tracker.apply_signal(signal)
            if time.monotonic() > self.deadline:
                finished = False
                break
        return replace(cursor, positions={name: at.moved(read[name]) for name, at in positions.items()}), finished

    def _observe(self, record: dg.EventLogRecord, history: bool = False) -> None:
        if monitor := self.monitors.get(asset_of(record)):
            if signal := reading(record, monitor):
                self.tracker.apply_signal(signal, history=history)
        elif record.asset_key == REQUESTS and (request := _request(record)):
            self.tracker.apply_request(request)

    def _run_ends(self, name: str, after: int) -> Iterator[tuple[dg.EventLogRecord, str]]:
        wanted = dg.RunStatusChangeRecordsFilter(_RUN_ENDS[name], after_storage_id=after)  # type: ignore[arg-type]
        page = self.instance.fetch_run_status_changes(wanted, limit=_PAGE, ascending=True)
        yield from ((record, name) for record in page.records)
        if page.has_more:
            yield from self._run_ends(name, page.records[-1].storage_id)

    def _crash_signals(self, run_id: str, record: int) -> list[Signal]:
        run = self.instance.get_run_record_by_id(run_id)
        return crash_signals(self.instance, run, record, self.monitors, self.downstream) if run else []

    def _still_broken(self, signal: Signal) -> bool:
        """An unbuilt asset is until its next run. An unchecked one may have been checked since."""
        later = verdicts_since(self.instance, self.monitors[signal.asset], signal.at.timestamp())
        unbuilt = any(not breach.published for breach in signal.errors)
        return unbuilt or not any(map(self.monitors[signal.asset].covers_load, later))


def _request(record: dg.EventLogRecord) -> Request | None:
    try:
        return request_of(record)
    except UNREADABLE_TEXT:
        return None  # An unread mute errs on the side of a page, and the sender of a test page sees no answer.


def _storage_id(record: dg.EventLogRecord) -> int:
    return record.storage_id
