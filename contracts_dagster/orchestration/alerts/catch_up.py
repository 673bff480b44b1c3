"""Applies new verdicts, requests and failed runs to a tick's incidents, as far as its time allows."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from heapq import merge
from itertools import repeat

import dagster as dg

from contracts_dagster.incidents.deferral import may_pass_on_retry
from contracts_dagster.incidents.incident import UNREADABLE, WHOLE_TABLE, Breach, Signal, signal_of
from contracts_dagster.incidents.monitor import Monitor
from contracts_dagster.incidents.requests import Closure, Drill
from contracts_dagster.incidents.state import Cursor
from contracts_dagster.incidents.tracker import IncidentTracker
from contracts_dagster.model import Verdict
from contracts_dagster.model.ledger.facts import Trace, Write
from contracts_dagster.model.ledger.state import TableState
from contracts_dagster.orchestration import shown_checks
from contracts_dagster.orchestration.alerts.crashes import Crash
from contracts_dagster.orchestration.alerts.deleted_runs import UnfinishedWrites
from contracts_dagster.orchestration.alerts.handover import Handover
from contracts_dagster.orchestration.alerts.table_states import counts, readable_state
from contracts_dagster.orchestration.event_log import events, journal, ledger_records, retries, runs
from contracts_dagster.orchestration.event_log.ledger import Replay
from contracts_dagster.orchestration.event_log.verdicts import VERDICT, readable_verdicts_since, verdict_in

_MOST_RUNS = 20
_REQUESTS = "/".join(journal.REQUESTS.path)
_OWN = (ledger_records.NAME, "/".join(journal.JOURNAL.path))
"""Their partitions name an asset, or a journal."""


@dataclass(frozen=True)
class CatchUp:
    instance: dg.DagsterInstance
    tracker: IncidentTracker
    writes: UnfinishedWrites
    deadline: float
    """On the monotonic clock. Each tick reads something, however late it is."""
    touched: set[str]
    """Takes the assets, journals and failed runs that it reads of."""

    def read_history(self, cursor: Cursor) -> Cursor:
        """What happened before the first tick, asset by asset, since other assets' observations may be millions."""
        start, after = cursor.history or ("", 0)
        end = cursor.positions[events.OBSERVATIONS].head + 1
        stored = events.observations(self.instance, journal.REQUESTS, oldest_first=True, before_storage_id=end)
        requests = [(event, request) for event in stored if (request := events.if_readable(journal.request_in, event))]
        keys = {asset: dg.AssetKey(monitor.path) for asset, monitor in self.tracker.monitors.items()}
        keys = {asset: key for asset, key in keys.items() if asset in cursor.resumed or not cursor.only_resumed}
        last_runs = events.last_run_ids(self.instance, list(keys.values()))
        crash_signals = cache(lambda run_id: self._crash_signals(runs.failed_run(self.instance, run_id), end - 1))
        for i, asset in enumerate(sorted(asset for asset in last_runs if asset >= start)):
            after = max(after if asset == start else 0, cursor.resumed.get(asset, 0))
            if i and time.monotonic() > self.deadline:
                return replace(cursor, history=(asset, 0))
            verdicts = events.observations(
                self.instance, keys[asset], oldest_first=True, after_storage_id=after, before_storage_id=end
            )
            own = [e for e, it in requests if not isinstance(it, Drill) and it.asset == asset and e.storage_id > after]
            for event in merge(verdicts, own, key=lambda event: event.storage_id):
                self._observe(event, history=True)
                if time.monotonic() > self.deadline:
                    return replace(cursor, history=(asset, event.storage_id))
            closed = [it.at for _, it in requests if isinstance(it, Closure) and it.asset == asset]
            for last in self._last_runs(keys[asset], last_runs[asset]):
                for signal in crash_signals(last):
                    unclosed = all(at < signal.at for at in closed)
                    if signal.asset == asset and unclosed and self._still_broken(signal, keys[asset]):
                        self._apply(signal, last, history=True)
        for _, request in requests:
            if isinstance(request, Drill) and not cursor.only_resumed:
                self.tracker.apply_request(request)
        return replace(cursor, history=None, resumed={}, only_resumed=False)

    def read_new(self, cursor: Cursor) -> tuple[Cursor, bool]:
        """Also says whether it came to the end of the log."""
        positions, finished = cursor.positions, True
        # The ends of runs are fetched first, so that every verdict of those runs is there to be read before them.
        streams = (
            zip(events.events_after(self.instance, positions[name].after, name), repeat(name))
            for name in events.STREAMS
        )
        read: dict[str, list[int]] = {name: [] for name in positions}
        for event, name in merge(*streams, key=lambda pair: pair[0].storage_id):
            read[name].append(event.storage_id)
            if event.storage_id in positions[name].seen:
                continue
            if name == events.OBSERVATIONS:
                self.touched.update((event.asset, event.partition or "") if event.asset in _OWN else (event.asset,))
                self._observe(event)
            else:
                self.touched.add(event.run_id)
                # By the event alone: the run's status is stored after it, and the run may since have been deleted.
                run = runs.FailedRun(self.instance, event.run_id, event.at, cancelled=name == "cancelled")
                for signal in self._crash_signals(run, event.storage_id):
                    if not self._rebuilt_and_wiped(signal, event.storage_id):
                        self._apply(signal, run.id)
                self.writes.explained(run.id)
                self._restore_checks(run)
            if time.monotonic() > self.deadline:
                finished = False
                break
        return replace(cursor, positions={name: at.moved(read[name]) for name, at in positions.items()}), finished

    def settle(self, cursor: Cursor) -> None:
        """Once the log has been read: deleted runs, and what no retry has made good, become incidents."""
        for signal in self.writes.signals(self.instance, self.tracker.monitors):
            self.tracker.apply_signal(signal)
        read = cursor.positions[events.OBSERVATIONS].head
        retry_of = cache(lambda run_id: retries.retry_of(self.instance, run_id, self.tracker.now))
        for deferred in list(self.tracker.deferred):
            key = dg.AssetKey(self.tracker.monitors[deferred.incident.asset].path)
            # A retry that has ended during this tick may have left a verdict that the next one reads.
            over = (retry := retry_of(deferred.run_id)) != "awaited"
            if over and not next(events.observations(self.instance, key, first_page=1, after_storage_id=read), None):
                self.tracker.settle(deferred, passed=retry == "passed")

    def _apply(self, signal: Signal, run_id: str | None, history: bool = False) -> None:
        """`run_id` is given for a failure that a retry of that run could make good."""
        if run_id and self._retry_of(run_id) != "none":
            self.tracker.defer(signal, run_id)
        else:
            self.tracker.apply_signal(signal, history=history)

    @cached_property
    def _retry_of(self) -> Callable[[str], retries.Retry]:
        return cache(lambda run_id: retries.retry_of(self.instance, run_id, self.tracker.now))

    def _observe(self, event: events.LogEvent, history: bool = False) -> None:
        if (monitor := self.tracker.monitors.get(event.asset)) and VERDICT in event.metadata:
            verdict = events.if_readable(verdict_in, event)
            if verdict and verdict.occasion == "load":
                self.writes.explained(verdict.run_id, event.asset)
            if not self._is_stale(event, monitor):
                run_id = verdict.run_id if verdict and may_pass_on_retry(verdict) else None
                self._apply(_verdict_signal(event, monitor), run_id, history)
        elif isinstance(record := events.if_readable(ledger_records.record_in, event), Write | Trace):
            self.tracker.spread.update(cause.asset for cause in record.causes or ())
            if isinstance(record, Write) and event.partition and event.partition in self.tracker.monitors:
                self.writes.note(event.partition, record, event.storage_id)
        elif isinstance(record, Verdict) and (monitor := self.tracker.monitors.get(record.asset)):
            # The ledger's copy counts where a wipe has taken the verdict itself.
            key = dg.AssetKey(monitor.path)
            wiped = not next(
                events.observations(self.instance, key, first_page=1, before_storage_id=event.storage_id), None
            )
            if wiped and counts(self._replay, key, event.storage_id, record):
                self.tracker.apply_signal(signal_of(record, event.storage_id, covers_load=False))
        # An unreadable request is dropped: a lost mute errs on the side of a page, and a test page gets no answer.
        elif event.asset == _REQUESTS and (request := events.if_readable(journal.request_in, event)):
            if isinstance(request, Closure) and request.asset not in self.tracker.monitors:
                others = Handover.to(self.instance, None)
                if left := others.abandoned(request.incident, self.tracker.state, self.tracker.now):
                    self.tracker.close_abandoned(left, request)
            self.tracker.apply_request(request)

    def _last_runs(self, key: dg.AssetKey, last_heard_of: str | None) -> list[str]:
        """Of the runs before the first tick, those that may have left an asset broken. Runs overlap, so the last to be
        created need not be the last to write."""
        state, planned = self._state(key), events.latest_attempt(self.instance, key)
        unbuilt = events.unfinished_attempts(self.instance, key).values() if state.recorded and state.partitions else ()
        by_partition = dict.fromkeys(run_id for run_id, _ in sorted(unbuilt, key=lambda attempt: -attempt[1]))
        last = (last_heard_of, planned and planned[0], state.last_writer()[1], *list(by_partition)[:_MOST_RUNS])
        return [run_id for run_id in dict.fromkeys(last) if run_id]

    def _rebuilt_and_wiped(self, signal: Signal, failed_at: int) -> bool:
        """A wipe takes with it the verdict that would have ended this incident, but not the record of the load."""
        key, partition = dg.AssetKey(self.tracker.monitors[signal.asset].path), signal.partition or None
        if events.latest_materialization(self.instance, key, partition):
            return False
        builds = self._state(key).part(partition).builds
        return any(build.stage == "complete" and build.start > failed_at for build in builds)

    def _is_stale(self, event: events.LogEvent, monitor: Monitor) -> bool:
        """Whether a verdict was about an older write. That is looked up only where it could change an incident."""
        if (verdict := events.if_readable(verdict_in, event)) is None:
            return False
        matters = self.tracker.has_incident(monitor.asset) or any(o.status != "pass" for o in verdict.outcomes)
        return matters and not counts(self._replay, dg.AssetKey(monitor.path), event.storage_id, verdict)

    def _state(self, key: dg.AssetKey) -> TableState:
        return readable_state(self.instance, key) or TableState()

    @cached_property
    def _replay(self) -> Replay:
        return Replay(self.instance)

    def _crash_signals(self, run: runs.FailedRun | None, storage_id: int) -> list[Signal]:
        monitors, downstream = self.tracker.monitors, self.tracker.writer.downstream
        return Crash(self.instance, run, storage_id).signals(monitors, downstream) if run else []

    def _restore_checks(self, run: runs.FailedRun) -> None:
        """The checks that a run planned and never ran hide the failures from before it."""
        for asset in filter(self.tracker.has_incident, run.checks):
            key = dg.AssetKey(self.tracker.monitors[asset].path)
            state = self._state(key)
            for partition, part in state.parts(sorted(run.check_partitions[asset])):
                if names := run.checks[asset] & part.failures.keys():
                    shown_checks.restore(self.instance, key, part, names, partition, run.id)

    def _still_broken(self, signal: Signal, key: dg.AssetKey) -> bool:
        """An unbuilt asset stays broken until its next run. An unchecked one may have been checked since."""
        if any(not breach.published for breach in signal.errors):
            built = events.latest_materialization(self.instance, key, signal.partition or None)
            return built is None or built.at < signal.at
        later = readable_verdicts_since(self.instance, key, signal.at.timestamp())
        return not any(map(self.tracker.monitors[signal.asset].covers_load, later))


def _verdict_signal(event: events.LogEvent, monitor: Monitor) -> Signal:
    """A verdict that cannot be read is a breach, and never stops the reading of others."""
    if verdict := events.if_readable(verdict_in, event):
        return signal_of(verdict, event.storage_id, monitor.covers_load(verdict))
    message = "a verdict could not be read: it is damaged, or from a later release of contracts_dagster"
    breach = Breach(name=UNREADABLE, message=message, partitions={WHOLE_TABLE: event.storage_id})
    return replace(monitor.breached(event.at, [breach]), storage_id=event.storage_id)
