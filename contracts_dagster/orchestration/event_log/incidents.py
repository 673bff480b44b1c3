"""Incidents and mutes for whoever has the instance but not the sensor: the commands and the catalog."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from time import monotonic, sleep

import dagster as dg

from contracts_dagster.incidents.incident import Incident
from contracts_dagster.incidents.requests import Closure, Drill, Mute
from contracts_dagster.incidents.signals import SEVERITIES, next_incident, signal_of
from contracts_dagster.incidents.state import Backlog, DrillReceipt, JournalEntry
from contracts_dagster.incidents.tracker import closed
from contracts_dagster.orchestration.alerts.catch_up import OBSERVATIONS, all_observations
from contracts_dagster.orchestration.alerts.readings import verdict_of
from contracts_dagster.orchestration.event_log import journal


@dataclass(frozen=True)
class Record:
    incidents: list[Incident]
    """Newest first."""
    sensor_seen: datetime | None
    """When a sensor last wrote to its journal."""
    outages: Mapping[str, Backlog]
    """The channels that were failing then."""


def read_incidents(instance: dg.DagsterInstance) -> list[Incident]:
    return read_record(instance).incidents


def read_record(instance: dg.DagsterInstance) -> Record:
    """The journal, and the verdicts that no sensor has read yet. Only a sensor sees lateness and dead runs."""
    past: dict[str, Incident] = {}
    open_: dict[tuple[str, str], Incident] = {}
    last: dict[str, JournalEntry] = {}
    for written in journal.entries(instance):
        if written.journal not in last:
            last[written.journal] = written.entry()
            for incident in (incident for incident in last[written.journal].state.open if incident.id not in past):
                open_.setdefault((incident.asset, incident.severity), incident)
        for incident in written.news().resolved:
            past.setdefault(incident.id, incident)
    read = max((entry.cursor.positions[OBSERVATIONS].head for entry in last.values()), default=0)
    past |= {incident.id: incident for incident in _fold_on(open_, all_observations(instance, read))}
    incidents = past | {incident.id: incident for incident in open_.values()}
    return Record(
        sorted(incidents.values(), key=lambda incident: (incident.opened_at, incident.id), reverse=True),
        max((entry.at for entry in last.values()), default=None),
        {name: b for entry in last.values() for name, b in entry.cursor.backlogs.items() if b.down_since},
    )


def read_mutes(instance: dg.DagsterInstance, contract_id: str | None = None) -> list[Mute]:
    """Oldest first, with those that have expired."""
    requests = map(journal.request_of, journal.observations(instance, dg.AssetRecordsFilter(journal.REQUESTS)))
    return [mute for mute in requests if isinstance(mute, Mute) and contract_id in (None, mute.contract)]


def run_drill(instance: dg.DagsterInstance, drill: Drill, seconds: float) -> list[DrillReceipt]:
    """Asks for a test page and waits. Gives the last word on each channel, or nothing if no sensor took it up."""
    start, deadline = next((written.id for written in journal.entries(instance)), 0), monotonic() + seconds
    journal.write_request(instance, drill)
    while True:
        entries = journal.entries(instance, after=start, oldest_first=True)
        receipts = {r.channel: r for written in entries for r in written.news().receipts if r.drill == drill.id}
        if (receipts and all(r.outcome != "queued" for r in receipts.values())) or monotonic() >= deadline:
            return list(receipts.values())
        sleep(0.5)


def _fold_on(open_: dict[tuple[str, str], Incident], records: Iterable[dg.EventLogRecord]) -> list[Incident]:
    """Updates the open incidents, and gives those that ended."""
    ended = []
    for record in records:
        changed: list[Incident | None] = []
        if verdict := verdict_of(record):
            # Without the contract, a type check is the sign that the data was judged, and not only its age.
            signal = signal_of(verdict, record.storage_id, any(o.name.endswith(".type") for o in verdict.outcomes))
            changed = [next_incident(open_.get((verdict.asset, severity)), signal, severity) for severity in SEVERITIES]
        elif isinstance(closure := journal.request_of(record), Closure):
            changed = [closed(incident, closure) for incident in open_.values() if incident.id == closure.incident]
        for incident in filter(None, changed):
            open_[incident.asset, incident.severity] = incident
            if incident.resolved_at:
                ended.append(open_.pop((incident.asset, incident.severity)))
    return ended
