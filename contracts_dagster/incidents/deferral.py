"""Failures that a retry of their run may make good. They become incidents only once no retry is left."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from contracts_dagster.incidents.incident import SEVERITIES, Incident, Signal, next_incident
from contracts_dagster.model import Verdict


@dataclass(frozen=True)
class Deferred:
    run_id: str
    incident: Incident
    """As it would be if nothing else had failed."""


def may_pass_on_retry(verdict: Verdict) -> bool:
    """A load that was rejected, or checks that could not run. Bad data in the table is a breach at once."""
    statuses = {outcome.status for outcome in verdict.outcomes if outcome.breached}
    return bool(statuses) and (not verdict.published or statuses == {"error"})


def mends_part_of(incident: Incident | None, signal: Signal) -> bool:
    after = incident and next_incident(incident, signal, incident.severity)
    return bool(incident and after and not set(incident.failing) <= set(after.failing))


def with_deferred(waiting: Iterable[Deferred], signal: Signal, run_id: str) -> list[Deferred]:
    found = {(it.run_id, it.incident.asset, it.incident.severity): it.incident for it in waiting}
    for severity in SEVERITIES:
        after = next_incident(found.pop((run_id, signal.asset, severity), None), signal, severity)
        if after and after.breaches:
            found[run_id, signal.asset, severity] = after
    return [Deferred(run, incident) for (run, _, _), incident in found.items()]


def still_failing(waiting: Iterable[Deferred], signal: Signal) -> list[Deferred]:
    """Without what a later signal has judged anew."""
    left = []
    for it in waiting:
        if it.incident.asset != signal.asset:
            left.append(it)
        elif after := next_incident(it.incident, replace(signal, errors=(), warnings=()), it.incident.severity):
            left += [Deferred(it.run_id, after)] if after.breaches else []
    return left
