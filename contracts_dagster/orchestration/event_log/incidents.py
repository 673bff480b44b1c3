"""Lists, mutes and closes incidents from outside the sensor, for the commands and the catalog."""

import getpass
import uuid
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from time import monotonic, sleep

import dagster as dg

from contracts_dagster.incidents.incident import Incident
from contracts_dagster.incidents.overview import Overview
from contracts_dagster.incidents.requests import Closure, Drill, Mute
from contracts_dagster.incidents.signals import SEVERITIES, closed, next_incident, signal_of
from contracts_dagster.incidents.state import DrillReceipt, JournalEntry
from contracts_dagster.orchestration.event_log import events, journal, verdicts


def read_incidents(instance: dg.DagsterInstance) -> list[Incident]:
    return read_overview(instance).incidents


def read_overview(instance: dg.DagsterInstance) -> Overview:
    """From the journal, and the verdicts that no sensor has read yet. Only a sensor sees lateness and dead runs."""
    past: dict[str, Incident] = {}
    open_: dict[tuple[str, str], Incident] = {}
    last: dict[str, JournalEntry] = {}
    for written in journal.entries(instance):
        if written.journal not in last:
            last[written.journal] = written.entry()
            for incident in (incident for incident in last[written.journal].state.open if incident.id not in past):
                open_.setdefault((incident.asset, incident.severity), incident)
        for incident in written.changes().resolved:
            past.setdefault(incident.id, incident)
    read = max((entry.cursor.positions[events.OBSERVATIONS].head for entry in last.values()), default=0)
    past |= {incident.id: incident for incident in _apply(events.events_after(instance, read), open_)}
    incidents = past | {incident.id: incident for incident in open_.values()}
    return Overview(
        sorted(incidents.values(), key=lambda incident: (incident.opened_at, incident.id), reverse=True),
        max((entry.at for entry in last.values()), default=None),
        {name: b.down_since for entry in last.values() for name, b in entry.cursor.backlogs.items() if b.down_since},
    )


def read_mutes(instance: dg.DagsterInstance, contract_id: str | None = None) -> list[Mute]:
    """Oldest first, with those that have expired."""
    requests = map(journal.request_in, events.observations(instance, journal.REQUESTS, oldest_first=True))
    return [mute for mute in requests if isinstance(mute, Mute) and contract_id in (None, mute.contract)]


def mute_incident(instance: dg.DagsterInstance, prefix: str, reason: str, now: datetime, until: datetime) -> Incident:
    it = read_overview(instance).open_incident(prefix)
    mute = Mute(incident=it.id, contract=it.contract, asset=it.asset, at=now, until=until, reason=reason, by=_user())
    journal.write_request(instance, mute)
    return it


def close_incident(instance: dg.DagsterInstance, prefix: str, reason: str, now: datetime) -> Incident:
    it = read_overview(instance).open_incident(prefix)
    closure = Closure(incident=it.id, contract=it.contract, asset=it.asset, at=now, reason=reason, by=_user())
    journal.write_request(instance, closure)
    return it


def run_drill(instance: dg.DagsterInstance, route: str, seconds: float) -> list[DrillReceipt]:
    """Asks for a test page and waits. Returns each channel's last receipt, or nothing if no sensor took it up."""
    now, id_ = datetime.now(UTC), uuid.uuid4().hex[:12]
    start, deadline = next((written.id for written in journal.entries(instance)), 0), monotonic() + seconds
    expires = now + timedelta(seconds=seconds + 60)
    journal.write_request(instance, Drill(id=id_, route=route, at=now, expires=expires, by=_user()))
    while True:
        entries = journal.entries(instance, after=start)
        receipts = {r.channel: r for written in entries for r in written.changes().receipts if r.drill == id_}
        if (receipts and all(r.outcome != "queued" for r in receipts.values())) or monotonic() >= deadline:
            return list(receipts.values())
        sleep(0.5)


def _apply(new: Iterable[events.LogEvent], open_: dict[tuple[str, str], Incident]) -> list[Incident]:
    """Updates the open incidents, and returns those that ended."""
    ended = []
    for event in new:
        changed: list[Incident | None] = []
        if verdict := events.if_readable(verdicts.verdict_in, event):
            # Without the contract, a type check is the sign that the data was judged, and not only its age.
            signal = signal_of(verdict, event.storage_id, any(o.name.endswith(".type") for o in verdict.outcomes))
            changed = [next_incident(open_.get((verdict.asset, severity)), signal, severity) for severity in SEVERITIES]
        elif isinstance(closure := journal.request_in(event), Closure):
            changed = [closed(incident, closure) for incident in open_.values() if incident.id == closure.incident]
        for incident in filter(None, changed):
            open_[incident.asset, incident.severity] = incident
            if incident.resolved_at:
                ended.append(open_.pop((incident.asset, incident.severity)))
    return ended


def _user() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under an id that has no name.
        return None
