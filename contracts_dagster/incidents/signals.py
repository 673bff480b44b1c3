"""Pure functions from an asset's open incident and one signal to the incident's next state."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from contracts_dagster.incidents.incident import (
    DIED,
    UNREADABLE,
    WHOLE_TABLE,
    Breach,
    Incident,
    IncidentSeverity,
    stable_id,
)
from contracts_dagster.incidents.requests import Closure
from contracts_dagster.model.verdict import Outcome, Verdict

SEVERITIES: tuple[IncidentSeverity, ...] = ("error", "warning")
LOAD_FAULTS = ("partition", "publish")
"""Outcomes that have no clause: a load had rows outside its partitions, or could not be stored."""


@dataclass(frozen=True, kw_only=True)
class Signal:
    """One fact about one asset or partition: a verdict, a late load, or a run that died."""

    contract: str
    version: str
    object: str
    asset: str
    at: datetime
    storage_id: int = 0
    """Of its event, if it has one."""
    partition: str = WHOLE_TABLE
    errors: tuple[Breach, ...] = ()
    warnings: tuple[Breach, ...] = ()
    judged: frozenset[str] = frozenset()
    """The names that it evaluated. Those that are not among its breaches hold."""
    published: bool = True
    """Whether it is about the published table."""
    load: bool = False
    """Whether it is about data that has just arrived."""
    materialization: int | None = None


def signal_of(verdict: Verdict, storage_id: int, covers_load: bool = True) -> Signal:
    """`covers_load` is false for a verdict of scheduled clauses alone, which does not show that a load was checked."""
    partition = verdict.partition or WHOLE_TABLE
    judged = {outcome.name for outcome in verdict.outcomes if outcome.status != "skipped"}
    if covers_load:
        judged |= {DIED, *LOAD_FAULTS}

    def breach(outcome: Outcome) -> Breach:
        return Breach(
            name=outcome.name,
            message=outcome.message,
            partitions={partition: storage_id},
            value=outcome.value,
            published=verdict.published,
            blocking=outcome.blocks,
            consumer=outcome.consumer,
            run_id=verdict.run_id,
        )

    broken = [outcome for outcome in verdict.outcomes if outcome.status not in ("pass", "skipped")]
    return Signal(
        contract=verdict.contract,
        version=verdict.version,
        object=verdict.object,
        asset=verdict.asset,
        at=verdict.at,
        storage_id=storage_id,
        partition=partition,
        errors=tuple(breach(outcome) for outcome in broken if outcome.breached),
        warnings=tuple(breach(outcome) for outcome in broken if not outcome.breached),
        judged=frozenset(judged | {UNREADABLE}),
        published=verdict.published,
        load=verdict.occasion == "load",
        materialization=verdict.materialization,
    )


def next_incident(incident: Incident | None, signal: Signal, severity: IncidentSeverity) -> Incident | None:
    """The incident of this severity after the signal: opened, changed, resolved, as it was, or still None."""
    fresh = signal.errors if severity == "error" else signal.warnings
    if incident is None:
        if not fresh:
            return None
        incident = Incident(
            id=stable_id(signal.asset, severity, signal.at.timestamp(), signal.storage_id),
            contract=signal.contract,
            version=signal.version,
            object=signal.object,
            asset=signal.asset,
            severity=severity,
            opened_at=signal.at,
        )
    failing = {(breach.name, breach.published): breach for breach in _uncleared(incident, signal)}
    for breach in fresh:
        earlier = failing.get((breach.name, breach.published))
        partitions = {**earlier.partitions, **breach.partitions} if earlier else breach.partitions
        failing[breach.name, breach.published] = replace(breach, partitions=partitions)
    incident = replace(incident, contract=signal.contract, version=signal.version)
    return with_breaches(incident, tuple(breach for _, breach in sorted(failing.items())), signal.at)


def with_breaches(incident: Incident, breaches: tuple[Breach, ...], at: datetime, resolution: str = "") -> Incident:
    """With none left it is resolved at `at`."""
    if not breaches:
        return replace(incident, breaches=(), resolved_at=max(at, incident.opened_at), resolution=resolution)
    failed = tuple(sorted({*incident.failed, *(breach.name for breach in breaches)}))
    return replace(incident, breaches=breaches, failed=failed)


def closed(incident: Incident, closure: Closure) -> Incident:
    who = f" by {closure.by}" if closure.by else ""
    return with_breaches(incident, (), closure.at, f"closed{who}: {closure.reason}")


def _uncleared(incident: Incident, signal: Signal) -> Iterator[Breach]:
    for breach in incident.breaches:
        # Where it is not known which partitions a dead run was for, the next one to be checked ends it.
        reached = {signal.partition, WHOLE_TABLE} if breach.name in (DIED, UNREADABLE) else {signal.partition}
        cleared = {partition for partition in reached if _clears(signal, breach, partition)}
        if not cleared:
            yield breach
        elif rest := {name: storage_id for name, storage_id in breach.partitions.items() if name not in cleared}:
            yield replace(breach, partitions=rest)


def _clears(signal: Signal, breach: Breach, partition: str) -> bool:
    if breach.name not in signal.judged or partition not in breach.partitions:
        return False
    if breach.published:
        return signal.published
    # A pass on the last good table does not clear a load that failed after it.
    return signal.load or (signal.materialization or 0) > breach.partitions[partition]
