"""One tick: read the new events, write the journal, and only then send."""

import logging
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

import dagster as dg

from contracts_dagster.incidents import stored
from contracts_dagster.incidents.alert import Alert
from contracts_dagster.incidents.alert_writer import AlertWriter
from contracts_dagster.incidents.delivery import STUCK, AlertQueue, DeliveryReport, QueuedAlert, deliver
from contracts_dagster.incidents.incident import stable_id
from contracts_dagster.incidents.monitor import Monitor
from contracts_dagster.incidents.routing import Routes
from contracts_dagster.incidents.state import (
    Backlog,
    Cursor,
    JournalEntry,
    LogPosition,
    RoutedAlert,
    TrackerState,
    UnsentAlert,
)
from contracts_dagster.incidents.tracker import IncidentTracker
from contracts_dagster.orchestration.alerts.catch_up import CatchUp
from contracts_dagster.orchestration.alerts.deleted_runs import UnfinishedWrites
from contracts_dagster.orchestration.alerts.handover import Handover, follow_donors, sample_of
from contracts_dagster.orchestration.alerts.overdue import note_late_loads, note_missed_schedules
from contracts_dagster.orchestration.event_log import events, journal

# In seconds. With a time-out after each round of sending they come to about 40, and the daemon allows a tick 60.
READ_SECONDS, SEND_SECONDS, REPORT_SECONDS = 10.0, 15.0, 3.0

HEARTBEAT = timedelta(hours=1)
"""An entry is written this often even if nothing happens, so that `contracts incidents` has few verdicts to read."""
_ENTRIES_AT_ONCE = 50
_ABSENCE = timedelta(minutes=10)
"""A sensor that has ticked more recently runs beside the others, and was not replaced by one."""


@dataclass(kw_only=True)
class Tick:
    instance: dg.DagsterInstance
    monitors: Mapping[str, Monitor]
    routes: Routes
    writer: AlertWriter
    log: logging.Logger
    now: datetime
    faults: list[str] = field(default_factory=list)
    """If there are any the tick must fail. Dagster then drops its cursor, which is why the journal holds a copy."""
    state: TrackerState = field(default_factory=TrackerState)
    cursor: Cursor = field(init=False)
    touched: set[str] = field(default_factory=set)
    """The assets, journals and failed runs that it has read of."""
    _written: datetime | None = None
    _journalled: Mapping[str, tuple[int, int, bool]] = field(default_factory=dict)
    """Each channel's first unsent alert and whether it is down, as far as the journal knows."""
    _known_assets: str | None = None
    _began: float = field(default_factory=time.monotonic)

    def run(self, cursor: str | None) -> None:
        self._resume(cursor)
        sweep = self.cursor.sweep
        finished = self._read()
        before = self.cursor.backlogs
        if notified := self._send(list(before), SEND_SECONDS):
            self._send(notified, REPORT_SECONDS)
        # Ticks may fail for days on end. Each must still make progress, and write only if it made some.
        moved = self.faults and (self.cursor.backlogs != before or self.cursor.sweep != sweep or not finished)
        # A sensor that takes over has only the journal to tell it what was sent, as others have for an outage.
        if moved or _places(self.cursor.backlogs) != self._journalled:
            self._write()

    @property
    def _assets(self) -> str:
        return stable_id(*sorted(self.monitors))

    def _resume(self, text: str | None) -> None:
        try:
            cursor = stored.loads(Cursor, text, "cursor") if text else None
        except ValueError:
            self.log.warning("The cursor could not be read. Going on from the journal.")
            cursor = None
        if cursor and self._was_replaced(cursor):
            cursor = None
        name = cursor.journal if cursor else Handover.to(self.instance, None).journal_for(self._assets)
        if last := next(journal.entries(self.instance, name), None):
            self._adopt(last, cursor if cursor and cursor.entry == last.id else None)
        else:
            heads = {stream: events.latest_id(self.instance, stream) for stream in events.STREAMS}
            positions = {stream: LogPosition(head, head) for stream, head in heads.items()}
            self.cursor = Cursor(journal=name, deployed=self.now, history=("", 0), positions=positions)

    def _was_replaced(self, cursor: Cursor) -> bool:
        """As when a rename is rolled back. Going on from this cursor would page for what has long been resolved."""
        if cursor.clock is None or self.now - cursor.clock < _ABSENCE:
            return False
        last = next(journal.entries(self.instance, cursor.journal), None)
        return last is not None and Handover.to(self.instance, cursor.journal).succeeded(self.monitors, last.id)

    def _adopt(self, written: journal.StoredEntry, cursor: Cursor | None = None) -> None:
        entry = written.entry()
        backlogs = entry.backlogs(written.id)
        self.cursor = cursor or replace(entry.cursor, entry=written.id, backlogs=backlogs)
        self.state, self._written = entry.state, entry.at
        self._journalled, self._known_assets = _places(backlogs), entry.assets

    def _read(self) -> bool:
        """Says whether it came to the end of the event log."""
        rearranged = self._known_assets != self._assets
        state, unsent = self._take_over(rearranged)
        state, alerts = self._reroute(self._with_queued(state, unsent), unsent)
        tracker = IncidentTracker(state, self.monitors, self.routes, self.writer, self.now)
        tracker.alerts[:0] = alerts
        writes = UnfinishedWrites(self.cursor.writes)
        catch_up = CatchUp(self.instance, tracker, writes, self._began + READ_SECONDS, self.touched)
        content_hashes = stable_id(*sorted(f"{m.asset} {m.content_hash}" for m in self.monitors.values()))
        if content_hashes != self.cursor.content_hashes:
            self.cursor = replace(self.cursor, content_hashes=content_hashes, deployed=self.now)
        finished = False
        if self.cursor.history:
            self.cursor = catch_up.read_history(self.cursor)
        if not self.cursor.history:
            self.cursor, finished = catch_up.read_new(self.cursor)
            note_late_loads(self.instance, tracker)
            if finished:
                catch_up.settle(self.cursor)
                self.cursor = note_missed_schedules(self.instance, tracker, self.cursor)
        self.cursor = replace(self.cursor, writes=catch_up.writes.left)
        tracker.announce(up_to=self.cursor.history[0] if self.cursor.history else None)
        state, self.state = self.state, tracker.state
        silent = rearranged or self._written is None or self.now - self._written >= HEARTBEAT
        if state != self.state or tracker.alerts or tracker.resolved or tracker.receipts or silent:
            self._write(alerts=(*tracker.alerts,), receipts=(*tracker.receipts,), resolved=(*tracker.resolved,))
        return finished

    def _take_over(self, rearranged: bool) -> tuple[TrackerState, list[UnsentAlert]]:
        """The state with what other sensors have left to this one, and their unsent alerts."""
        state, unsent, last = self.state, list[UnsentAlert](), self.cursor.clock
        if rearranged or (last and f"{last:%F %H}" != f"{self.now:%F %H}"):
            handover = Handover.to(self.instance, self.cursor.journal)
            if rearranged:
                self.cursor, state, unsent = handover.take(self.monitors, self.cursor, state)
            else:
                state, unsent = handover.take_dropped(self.monitors, state, self.now)
        self.cursor, state = follow_donors(self.instance, self.cursor, state)
        return state, unsent

    def _with_queued(self, state: TrackerState, unsent: Iterable[UnsentAlert]) -> TrackerState:
        unsure = {channel for told in state.told.values() for channel, last in told.items() if last.unconfirmed}
        queues = self._queues({channel: it for channel, it in self.cursor.backlogs.items() if channel in unsure})
        waiting = [(channel, item.alert) for channel, queue in queues.items() for item in queue.waiting]
        for channel, alert in (*waiting, *((channel, it.routed.alert) for it in unsent for channel in it.waiting)):
            state = state.queued(channel, alert)
        return state

    def _reroute(self, state: TrackerState, inherited: list[UnsentAlert]) -> tuple[TrackerState, list[RoutedAlert]]:
        """The alerts to queue again: those of other sensors, and those of channels that were renamed or removed."""
        kept = {name: it for name, it in self.cursor.backlogs.items() if name in self.routes.channels}
        left = {name: it for name, it in self.cursor.backlogs.items() if name not in kept}
        unsent = [*journal.unsent(self.instance, self.cursor.journal, left, self.cursor.entry), *inherited]
        self.cursor, open_ = replace(self.cursor, backlogs=kept), {incident.id for incident in state.open}
        for channel in sorted({name for it in unsent for name in it.waiting if self.routes.is_removed(name)}):
            fate = "They go to what takes its place, or else only to this log."
            self.log.warning(f"The channel {channel} was removed while alerts were waiting for it. {fate}")
            state = state.dropped(channel)
        return state, self.routes.rerouted(unsent, self.monitors, open_)

    def _write(self, alerts: Iterable[RoutedAlert] = (), **changes: Any) -> None:
        sample, url = sample_of(self.monitors), self.writer.links.on_call if self.writer.links else None
        changes["alerts"] = tuple(replace(it, alert=replace(it.alert, on_call=url)) for it in alerts)
        entry = JournalEntry(
            at=self.now, assets=self._assets, sample=sample, cursor=self.cursor, state=self.state, **changes
        )
        for routed in entry.alerts:
            _log(self.log, routed)
        journal.write_entry(self.instance, entry)
        self._adopt(next(journal.entries(self.instance, self.cursor.journal)))

    def _send(self, channels: Iterable[str], seconds: float) -> list[str]:
        """Returns the channels that now have a notice to send about another channel's failure."""
        backlogs, deadline = dict(self.cursor.backlogs), time.monotonic() + seconds
        # An entry that another tick has just written may name other channels.
        known = (c for c in channels if c in backlogs and c in self.routes.channels)
        due = [c for c in known if (backlogs[c].not_before or self.now) <= self._clock()]
        queues = self._queues({channel: backlogs[channel] for channel in due})
        batches = {c: (self.routes.channels[c], [item.alert for item in queues[c].waiting]) for c in due}
        report = DeliveryReport(self._backups)
        stuck = [c for c in due if self._clock() - (backlogs[c].down_since or self._clock()) >= STUCK]
        for channel, done in deliver(batches, max(deadline - time.monotonic(), 1), stuck).items():
            if left := report.add(channel, backlogs.pop(channel), queues[channel], done, self._clock()):
                backlogs[channel] = left
            for item, refusal in zip(queues[channel].waiting, done.outcomes, strict=False):
                self.state = self.state.answered(channel, item.alert, self._clock(), refusal.cause if refusal else "")
            if done.blocker:
                self.log.warning(f"The channel {channel} is not taking alerts: {done.blocker.cause}. They are kept.")
        self.faults += report.faults
        self.cursor = replace(self.cursor, backlogs=backlogs)
        if report.notices or report.receipts:
            self._write(alerts=tuple(report.notices), receipts=tuple(report.receipts))
        return list(dict.fromkeys(channel for notice in report.notices for channel in notice.to))

    def _queues(self, backlogs: Mapping[str, Backlog]) -> dict[str, AlertQueue]:
        queues = {}
        for start in {backlog.entry for backlog in backlogs.values()}:
            found = journal.entries(self.instance, self.cursor.journal, after=start - 1)
            with_alerts = ((written.id, alerts) for written in found if (alerts := written.changes().alerts))
            entries = list(islice(with_alerts, _ENTRIES_AT_ONCE))
            rest = entries[-1][0] + 1 if len(entries) == _ENTRIES_AT_ONCE else None
            for channel, backlog in ((c, b) for c, b in backlogs.items() if b.entry == start):
                waiting = [
                    QueuedAlert(entry, index, routed.alert)
                    for entry, alerts in entries
                    for index, routed in enumerate(alerts)
                    if channel in routed.to and (entry, index) >= (start, backlog.index)
                ]
                queues[channel] = AlertQueue(waiting, rest)
        return queues

    def _backups(self, channel: str, alert: Alert) -> tuple[str, ...]:
        monitor = self.monitors.get(alert.asset or "")
        return self.routes.backups_for(channel, monitor.contract if monitor else None)

    def _clock(self) -> datetime:
        return self.now + timedelta(seconds=time.monotonic() - self._began)


def _places(backlogs: Mapping[str, Backlog]) -> dict[str, tuple[int, int, bool]]:
    return {channel: (it.entry, it.index, bool(it.down_since)) for channel, it in backlogs.items()}


def _log(log: logging.Logger, routed: RoutedAlert) -> None:
    alert, to = routed.alert, ", ".join(routed.to) or "log only"
    if routed.copy_for:
        names = ", ".join(name if name in routed.to else f"{name} (no route)" for name in routed.copy_for)
        log.info("copy for the consumers on %s: %s %s, %s", names, alert.incident, alert.event, alert.asset)
    else:
        level = logging.INFO if alert.event == "resolved" else logging.ERROR if alert.page else logging.WARNING
        log.log(level, "%s [%s] %s\n%s", alert.event, to, alert.summary, alert.body())
