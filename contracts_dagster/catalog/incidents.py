"""Describes each incident by the promises that it broke."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from contracts_dagster.catalog.clause_status import WITHHELD, ClauseStatus, may_quote, promise_sentence
from contracts_dagster.catalog.history import History
from contracts_dagster.incidents.incident import DIED, LATE, UNREADABLE, Incident
from contracts_dagster.incidents.requests import Mute, active_mutes
from contracts_dagster.model.contract import Contract

_OTHER_PROMISES = {
    LATE: "Loads arrive on time",
    DIED: "Runs finish",
    UNREADABLE: "Verdicts can be read",
    "partition": "A load stays within its partitions",
    "publish": "A load can be written to its table",
}


@dataclass(frozen=True)
class BrokenPromise:
    promise: str
    message: str


@dataclass(frozen=True, kw_only=True)
class IncidentSummary:
    incident: Incident
    failures: Sequence[BrokenPromise]
    """What fails now; once it is resolved, everything that did."""
    length: timedelta
    effect: str
    """What it means for consumers, while it is open."""
    overdue: bool
    """Whether it has taken longer than the promised time to repair."""
    mute: Mute | None
    run_id: str | None


def incident_summaries(
    contract: Contract, statuses: Sequence[ClauseStatus], history: History, now: datetime
) -> list[IncidentSummary]:
    """Newest first."""
    clauses = {(status.clause.object, status.clause.name): status.clause for status in statuses}

    def failure(incident: Incident, name: str, message: str = "") -> BrokenPromise:
        if clause := clauses.get((incident.object, name)):
            shown = not message or may_quote(contract, clause, incident.version)
            return BrokenPromise(promise_sentence(clause), message if shown else WITHHELD)
        # The text of a crash may quote any value, and that of a clause since removed cannot be vetted.
        return BrokenPromise(_OTHER_PROMISES.get(name, name), message if name == LATE else "")

    found, mutes = [], active_mutes(history.mutes, now)
    for incident in history.incidents:
        failures = [failure(incident, breach.name, breach.message) for breach in incident.breaches]
        length = max((incident.resolved_at or now) - incident.opened_at, timedelta())
        levels = (s for s in contract.service_levels if s.property == "timeToRepair" and incident.object in s.objects)
        limits = [level.value for level in levels if isinstance(level.value, timedelta)]
        found.append(
            IncidentSummary(
                incident=incident,
                failures=failures or [failure(incident, name) for name in incident.failed],
                length=length,
                effect=_effect(incident),
                overdue=incident.severity == "error" and any(length > limit for limit in limits),
                mute=None if incident.resolved_at else mutes.get(incident.id),
                run_id=next((breach.run_id for breach in incident.breaches if breach.run_id), None),
            )
        )
    return found


def _effect(incident: Incident) -> str:
    if any(breach.published and breach.blocking for breach in incident.breaches):
        return "The table holds data that breaks a blocking promise."
    if incident.severity == "error" and any(not breach.published for breach in incident.breaches):
        return "The load did not reach the table, which keeps its earlier data."
    return ""
