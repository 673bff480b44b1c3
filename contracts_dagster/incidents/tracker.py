"""One tick's work without its I/O: signals and requests go in; the next state and the alerts to send come out."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from contracts_dagster.incidents.alert import Alert, AlertEvent
from contracts_dagster.incidents.alert_writer import (
    MOST_ASSETS,
    AlertWriter,
    Impact,
    deprecations,
    drill_page,
    overdue,
    restatements,
)
from contracts_dagster.incidents.deferral import Deferred, mends_part_of, still_failing, with_deferred
from contracts_dagster.incidents.incident import (
    NOT_MONITORED,
    SEVERITIES,
    Incident,
    Signal,
    closed,
    joined,
    next_incident,
    with_breaches,
)
from contracts_dagster.incidents.monitor import Monitor
from contracts_dagster.incidents.requests import Closure, Mute, Request
from contracts_dagster.incidents.routing import Routes
from contracts_dagster.incidents.state import REMOVED, DrillReceipt, LastAlert, RoutedAlert, TrackerState

SPREAD_PAUSE = timedelta(hours=12)
"""When more partitions fail, the next alert waits this long. So a backfill pages once, and an old bad partition
does not hide new ones for good."""


class IncidentTracker:
    """Alerts come from comparing each open incident with each channel's last alert about it. That one rule covers
    the first tick, the end of a mute, a channel that was just added, and many changes within one tick."""

    def __init__(
        self, state: TrackerState, monitors: Mapping[str, Monitor], routes: Routes, writer: AlertWriter, now: datetime
    ) -> None:
        self.resolved: list[Incident] = []
        self.alerts: list[RoutedAlert] = []
        self.receipts: list[DrillReceipt] = []
        self.awaited = dict(state.awaited)
        self.spread: set[str] = set()
        """The assets from whose breach something has just been built."""
        self.monitors, self._routes, self.writer, self.now = monitors, routes, writer, now
        self._open = {(incident.asset, incident.severity): incident for incident in state.open}
        self._told = {incident: dict(channels) for incident, channels in state.told.items()}
        self._muted = {incident: until for incident, until in state.muted.items() if until > now}
        self._notices, self._inherited = state.notices, state.inherited
        self.deferred = [it for it in state.deferred if it.incident.asset in monitors]
        for incident in state.open:
            self._forget_dropped_clauses(incident)

    @property
    def state(self) -> TrackerState:
        return TrackerState(
            open=tuple(incident for _, incident in sorted(self._open.items())),
            told={incident: dict(channels) for incident, channels in self._told.items() if channels},
            muted=dict(self._muted),
            awaited=dict(self.awaited),
            notices=self._notices,
            deferred=tuple(self.deferred),
            inherited=self._inherited,
        )

    def has_incident(self, asset: str) -> bool:
        deferred = any(it.incident.asset == asset for it in self.deferred)
        return deferred or any((asset, severity) in self._open for severity in SEVERITIES)

    def apply_signal(self, signal: Signal, *, history: bool = False) -> None:
        """What opened and recovered within the `history` from before the first tick is recorded, and not sent."""
        if not (monitor := self.monitors.get(signal.asset)):
            return
        errors, warnings = ([b for b in side if monitor.can_clear(b.name)] for side in (signal.errors, signal.warnings))
        signal = replace(signal, errors=tuple(errors), warnings=tuple(warnings))
        self.deferred = still_failing(self.deferred, signal)
        for severity in SEVERITIES:
            before = self._open.get((signal.asset, severity))
            if after := next_incident(before, signal, severity):
                if before and not history and before.diversions - after.diversions:
                    # A clean load ends the warning, but the rows stay set aside.
                    self._announce(before, pause=timedelta())
                elif before and after.resolved_at and self._is_untold(before, history):
                    self._announce(before)
                self._keep(after)

    def defer(self, signal: Signal, run_id: str) -> None:
        """Keeps a failure of a run that is tried again, unless it outdates what an open incident says."""
        if mends_part_of(self._open.get((signal.asset, "error")), signal):
            self.apply_signal(signal)
        else:
            self.deferred = with_deferred(self.deferred, signal, run_id)

    def settle(self, deferred: Deferred, *, passed: bool) -> None:
        """No retry is left, so what still fails is an incident. A retry that `passed` has left no load unfinished."""
        self.deferred.remove(deferred)
        late, monitor = deferred.incident, self.monitors[deferred.incident.asset]
        if left := [b for b in late.breaches if monitor.can_clear(b.name) and (b.published or not passed)]:
            incident = self._open.get((late.asset, late.severity)) or replace(late, breaches=(), failed=())
            self._keep(with_breaches(incident, joined(left, incident.breaches), self.now))

    def close_abandoned(self, state: TrackerState, closure: Closure) -> None:
        """Ends an incident in the `state` of a sensor that has stopped, and tells those who were told of it."""
        for incident in (incident for incident in state.open if incident.id == closure.incident):
            self._open[incident.asset, incident.severity] = incident
            self._inherited += (incident.id,)
            self._told[incident.id] = dict(state.told.get(incident.id, {}))
            self._keep(closed(incident, closure))

    def apply_request(self, request: Request) -> None:
        if isinstance(request, Mute):
            self._muted.pop(request.incident, None)
            if request.asset in self.monitors and request.until > self.now:
                self._muted[request.incident] = request.until
        elif isinstance(request, Closure):
            for incident in [incident for incident in self._open.values() if incident.id == request.incident]:
                self._keep(closed(incident, request))
        elif request.expires > self.now:
            alerts, receipts = drill_page(request, self.monitors.values(), self._routes, self.now)
            self.alerts += alerts
            self.receipts += receipts

    def announce(self, *, up_to: str | None = None) -> None:
        """Adds the alerts that are due: for all assets, or for those whose key sorts before `up_to`."""
        for (asset, _), incident in sorted(self._open.items()):
            if up_to is None or asset < up_to:
                self._announce(incident)
        due = [
            it for each in (deprecations, restatements) for it in each(self.monitors.values(), self._routes, self.now)
        ]
        sent = set(self._notices)
        self.alerts += [notice for notice in due if notice.alert.id not in sent]
        self._notices = tuple(notice.alert.id for notice in due)

    def _is_untold(self, incident: Incident, history: bool) -> bool:
        told = self._told.get(incident.id, {})
        return any(last.refusal == REMOVED for last in told.values()) if told else not history

    def _forget_dropped_clauses(self, incident: Incident) -> None:
        monitor = self.monitors.get(incident.asset)
        kept = tuple(breach for breach in incident.breaches if monitor and monitor.can_clear(breach.name))
        if kept != incident.breaches:
            why = "what failed is no longer in the contract"
            why = why if monitor else NOT_MONITORED
            self._keep(with_breaches(incident, kept, self.now, why))

    def _keep(self, incident: Incident) -> None:
        if incident.resolved_at is None:
            self._open[incident.asset, incident.severity] = incident
            return
        del self._open[incident.asset, incident.severity]
        self._muted.pop(incident.id, None)
        self.resolved.append(incident)
        monitor, told = self.monitors.get(incident.asset), self._told.pop(incident.id, {})
        told |= self._routes.successors(told, monitor)
        alerts = {
            name: replace(self.writer.recovery(incident, monitor, last.owner, self.now), escalated=last.overdue)
            for name, last in told.items()
        }
        self._send(alerts, told)

    def _announce(self, incident: Incident, pause: timedelta = SPREAD_PAUSE) -> None:
        if incident.id in self._muted:
            return
        monitor, told = self.monitors[incident.asset], self._told.setdefault(incident.id, {})
        audiences, late = self._routes.audiences(incident, monitor), overdue(incident, monitor, self.now)
        alerts, spread = {}, incident.asset in self.spread and incident.severity == "error"
        affected = (self.writer.impact(incident) or Impact()).affected if spread else ()
        for channel, audience in audiences.items():
            last = told.get(channel)
            # What has been raised at a channel stays on record, whatever the contract says now, so that it is resolved.
            raised = (late and audience.owner) or bool(last and last.overdue)
            if last and last.owner:
                audience = replace(audience, owner=True)
            current = LastAlert(
                failed=tuple(sorted({breach.name for breach in audience.breaches})),
                at=self.now,
                owner=audience.owner,
                partitions=len(set().union(*(breach.partitions for breach in audience.breaches))),
                overdue=raised,
                affected=affected if audience.owner else (),
            )
            if event := _event(last, current, pause):
                alert = self.writer.breach(event, incident, monitor, audience, self.now)
                alerts[channel] = replace(alert, escalated=alert.page and _escalates(last, current))
                taken = last.taken if last else None
                current = replace(current, waiting=channel in self._routes.channels, delivered=taken)
                told[channel] = replace(current, affected=alerts[channel].affected)
            elif current.partitions < told[channel].partitions:
                told[channel] = replace(told[channel], partitions=current.partitions)
        # An owner's former channel stays, to be told when the incident is truly over.
        recovered = {name: last for name, last in told.items() if name not in audiences and not last.owner}
        renamed = [name for name in self._routes.successors(recovered, monitor) if name not in told]
        for channel in (*recovered, *renamed):
            told.pop(channel, None)
            if not channel.startswith(" ") or not self._routes.route(channel[1:]):
                alerts[channel] = self.writer.recovery(incident, monitor, False, self.now)
        self._send(alerts, told)

    def _send(self, alerts: Mapping[str, Alert], told: Mapping[str, LastAlert]) -> None:
        channels: dict[Alert, list[str]] = {}
        for channel, alert in alerts.items():
            channels.setdefault(alert, []).append(channel)
        for alert, names in channels.items():
            copy = not any(name in told and told[name].owner for name in names)
            to = tuple(name for name in names if name in self._routes.channels)
            self.alerts.append(RoutedAlert(alert, to, tuple(name.strip() for name in names if copy)))


def _event(told: LastAlert | None, current: LastAlert, pause: timedelta) -> AlertEvent | None:
    if told is None or (current.owner and not told.owner):
        return "opened"
    if told.refusal == REMOVED:
        return "changed" if told.taken else "opened"
    spread = current.partitions > told.partitions and current.at - told.at >= pause
    spread |= len(told.affected) < MOST_ASSETS and not set(current.affected[:MOST_ASSETS]) <= set(told.affected)
    return "changed" if current.failed != told.failed or (current.overdue and not told.overdue) or spread else None


def _escalates(told: LastAlert | None, current: LastAlert) -> bool:
    if told and told.refusal == REMOVED and told.taken and current.overdue:
        return True
    return told is not None and (told.owner, told.overdue) != (current.owner, current.overdue)
