"""Lists, mutes and closes incidents from outside the sensor, for the commands and the catalog."""

import getpass
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from time import monotonic, sleep
from typing import Any

import dagster as dg

from contracts_dagster.incidents.alert import time_text
from contracts_dagster.incidents.deferral import may_pass_on_retry
from contracts_dagster.incidents.incident import SEVERITIES, Incident, closed, next_incident, signal_of
from contracts_dagster.incidents.requests import Closure, Drill, Mute
from contracts_dagster.incidents.state import DrillReceipt, JournalEntry
from contracts_dagster.model import refusal, suggestion
from contracts_dagster.orchestration.event_log import events, journal, retries, verdicts
from contracts_dagster.orchestration.event_log.instance import open_instance
from contracts_dagster.orchestration.event_log.ledger import Replay


@dataclass(frozen=True)
class Overview:
    """The incidents of a whole Dagster instance."""

    incidents: list[Incident]
    """Newest first."""
    sensor_seen: datetime | None
    """When a sensor last wrote to its journal."""
    down_since: Mapping[str, datetime]
    """For the channels that were failing then."""

    def open_incident(self, prefix: str) -> Incident:
        """The one whose id starts with `prefix`."""
        open_ = {incident.id: incident for incident in self.incidents if not incident.resolved_at}
        found = [id_ for id_ in open_ if prefix and id_.startswith(prefix)]
        if len(found) == 1:
            return open_[found[0]]
        if found:
            raise refusal(prefix, "Several open incidents start with it.", f"Use one of: {', '.join(found)}.")
        resolved = prefix and any(incident.id.startswith(prefix) for incident in self.incidents)
        cause = "That incident is already resolved." if resolved else "No incident has this id."
        raise refusal(prefix, cause, suggestion(prefix, open_) if open_ else "Nothing to do: no incident is open.")

    def warnings(self, now: datetime) -> list[str]:
        if self.sensor_seen is None or now - self.sensor_seen > timedelta(hours=2):
            since = f"since {time_text(self.sensor_seen)}" if self.sensor_seen else "on this instance"
            return [f"The sensor contract_alerts has not run {since}: nobody is paged, and late data is not listed."]
        return [f"The channel {name} has taken no alert since {time_text(at)}." for name, at in self.down_since.items()]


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
    past |= {incident.id: incident for incident in _apply(instance, events.events_after(instance, read), open_)}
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


def overrides_and_mutes(contract_id: str) -> list[dict[str, Any]]:
    """For `contracts log`: from the instance in DAGSTER_HOME, the newest first, in their JSON form."""
    with open_instance() as instance:
        own = [override for override in verdicts.overrides(instance) if override.contract == contract_id]
        mutes = read_mutes(instance, contract_id)
    rows = [(o.at, "override", o.asset, o.reason, o.user, {"run": o.run_id, "clauses": list(o.clauses)}) for o in own]
    rows += [(m.at, "mute", m.asset, m.reason, m.by, {"until": m.until.isoformat()}) for m in mutes]
    return [
        {"kind": kind, "at": at.isoformat(), "asset": asset, "reason": reason, "by": by, **more}
        for at, kind, asset, reason, by, more in sorted(rows, key=lambda row: row[0], reverse=True)
    ]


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


def _apply(
    instance: dg.DagsterInstance, new: Iterable[events.LogEvent], open_: dict[tuple[str, str], Incident]
) -> list[Incident]:
    """Updates the open incidents, and returns those that ended."""
    ended, replay = [], Replay(instance)
    for event in new:
        changed: list[Incident | None] = []
        if verdict := events.if_readable(verdicts.verdict_in, event):
            run_id = verdict.run_id if may_pass_on_retry(verdict) else None
            if run_id and retries.retry_of(instance, run_id, datetime.now(UTC)) in ("awaited", "passed"):
                continue
            # Without the contract, a type check is the sign that the data was judged, and not only its age.
            signal = signal_of(verdict, event.storage_id, any(o.name.endswith(".type") for o in verdict.outcomes))
            changed = [next_incident(open_.get((verdict.asset, severity)), signal, severity) for severity in SEVERITIES]
            if any(changed) and not replay.counts(dg.AssetKey(verdict.asset.split("/")), event.storage_id, verdict):
                continue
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
