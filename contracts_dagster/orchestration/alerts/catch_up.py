"""Applies the new events in the log to a tick's incidents, as far as its time allows."""

import time
from dataclasses import dataclass, replace
from functools import cache
from heapq import merge
from itertools import repeat

import dagster as dg

from contracts_dagster.incidents.incident import UNREADABLE, WHOLE_TABLE, Breach
from contracts_dagster.incidents.monitor import Monitor
from contracts_dagster.incidents.requests import Drill
from contracts_dagster.incidents.signals import Signal, signal_of
from contracts_dagster.incidents.state import Cursor
from contracts_dagster.incidents.tracker import IncidentTracker
from contracts_dagster.orchestration.alerts.crashes import Crash
from contracts_dagster.orchestration.event_log import assets, events, journal, runs
from contracts_dagster.orchestration.event_log.verdicts import VERDICT, readable_verdicts_since, verdict_in


@dataclass(frozen=True)
class CatchUp:
    instance: dg.DagsterInstance
    tracker: IncidentTracker
    deadline: float
    """On the monotonic clock. Each tick reads something, however late it is."""

    def read_history(self, cursor: Cursor) -> Cursor:
        """What happened before the first tick, asset by asset, since other assets' observations may be millions."""
        start, after = cursor.history or ("", 0)
        end = cursor.positions[events.OBSERVATIONS].head + 1
        stored = events.observations(self.instance, journal.REQUESTS, oldest_first=True, before_storage_id=end)
        requests = [(event, request) for event in stored if (request := events.if_readable(journal.request_in, event))]
        keys = {asset: dg.AssetKey(monitor.path) for asset, monitor in self.tracker.monitors.items()}
        last_runs = assets.last_run_ids(self.instance, list(keys.values()))
        crash_signals = cache(lambda run_id: self._crash_signals(run_id, end - 1))
        for i, asset in enumerate(sorted(asset for asset in last_runs if asset >= start)):
            after = after if asset == start else 0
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
            # Of the runs before the first tick, only an asset's last can have left it broken.
            for signal in crash_signals(last_runs[asset]) if last_runs[asset] else ():
                if signal.asset == asset and self._still_broken(signal, keys[asset]):
                    self.tracker.apply_signal(signal, history=True)
        for _, request in requests:
            if isinstance(request, Drill):
                self.tracker.apply_request(request)
        return replace(cursor, history=None)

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
                self._observe(event)
            else:
                for signal in self._crash_signals(event.run_id, event.storage_id):
                    self.tracker.apply_signal(signal)
            if time.monotonic() > self.deadline:
                finished = False
                break
        return replace(cursor, positions={name: at.moved(read[name]) for name, at in positions.items()}), finished

    def _observe(self, event: events.LogEvent, history: bool = False) -> None:
        if (monitor := self.tracker.monitors.get(event.asset)) and VERDICT in event.metadata:
            self.tracker.apply_signal(_verdict_signal(event, monitor), history=history)
        # An unreadable request is dropped: a lost mute errs on the side of a page, and a test page gets no answer.
        elif event.asset == "/".join(journal.REQUESTS.path) and (
            request := events.if_readable(journal.request_in, event)
        ):
            self.tracker.apply_request(request)

    def _crash_signals(self, run_id: str, storage_id: int) -> list[Signal]:
        run = runs.failed_run(self.instance, run_id)
        monitors, downstream = self.tracker.monitors, self.tracker.writer.downstream
        return Crash(self.instance, run, storage_id).signals(monitors, downstream) if run else []

    def _still_broken(self, signal: Signal, key: dg.AssetKey) -> bool:
        """An unbuilt asset stays broken until its next run. An unchecked one may have been checked since."""
        later = readable_verdicts_since(self.instance, key, signal.at.timestamp())
        unbuilt = any(not breach.published for breach in signal.errors)
        return unbuilt or not any(map(self.tracker.monitors[signal.asset].covers_load, later))


def _verdict_signal(event: events.LogEvent, monitor: Monitor) -> Signal:
    """A verdict that cannot be read is a breach, and never stops the reading of others."""
    if verdict := events.if_readable(verdict_in, event):
        return signal_of(verdict, event.storage_id, monitor.covers_load(verdict))
    message = "a verdict could not be read: it is damaged, or from a later release of contracts_dagster"
    breach = Breach(name=UNREADABLE, message=message, partitions={WHOLE_TABLE: event.storage_id})
    return replace(monitor.breached(event.at, [breach]), storage_id=event.storage_id)
