"""Alerts that are not about a breach: a version's end of life, a test page, a channel that fails."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from contracts_dagster.incidents.alert import Alert, time_text
from contracts_dagster.incidents.alert_writer import runbook
from contracts_dagster.incidents.incident import stable_id
from contracts_dagster.incidents.monitor import Monitor
from contracts_dagster.incidents.requests import Drill
from contracts_dagster.incidents.routing import Routes
from contracts_dagster.incidents.sanitize import sanitized
from contracts_dagster.incidents.state import DrillReceipt, RoutedAlert
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.durations import duration_words

DAYS_LEFT = (30, 7, 1, 0)
"""A consumer is reminded as each of these is passed."""


def deprecations(monitors: Iterable[Monitor], routes: Routes, now: datetime) -> Iterator[RoutedAlert]:
    """The notices that apply now. Each keeps its id until the next one is due, so it is sent once."""
    for monitor in {monitor.contract.key: monitor for monitor in monitors if monitor.uses}.values():
        contract, end = monitor.contract, monitor.contract.end_of_life
        stage = sum(end - now <= timedelta(days=days) for days in DAYS_LEFT) if end else 0
        if contract.status != "deprecated" and not stage:
            continue
        retirement = _retirement_text(contract, now)
        for consumer in dict.fromkeys(consumer for consumer, _ in monitor.uses):
            alert = Alert(
                id=stable_id(contract.key, contract.status, end, stage, consumer.name),
                event="notice",
                at=now,
                summary=sanitized(f"{contract.id} {contract.version}, which {consumer.name} pins, {retirement}"),
                severity="warning",
                contract=contract.id,
                version=str(contract.version),
                owner=contract.owner,
                consumers=(consumer.name,),
                note=sanitized(_migration_advice(monitor.successor), 900),
            )
            yield RoutedAlert(alert, routes.routed(consumer.notify))


def _retirement_text(contract: Contract, now: datetime) -> str:
    facts = ["is deprecated"] if contract.status == "deprecated" else []
    if (end := contract.end_of_life) and end > now:
        facts.append(f"reaches its end of life in {duration_words(end - now)}, on {time_text(end)}")
    elif end:
        facts.append(f"reached its end of life on {time_text(end)}")
    return " and ".join(facts)


def _migration_advice(successor: Contract | None) -> str:
    if successor is None:
        return "There is no later major yet: ask its owner."
    notes = [r.migration for r in successor.changelog if r.migration and r.version.major == successor.version.major]
    return " ".join([f"Move to version {successor.version}, and change the pin.", *notes])


def drill_page(
    drill: Drill, monitors: Collection[Monitor], routes: Routes, now: datetime
) -> tuple[list[RoutedAlert], list[DrillReceipt]]:
    """Empty for a route that this code location does not know, since another one may."""
    monitor = next((m for m in monitors if drill.route in (m.contract.id, m.contract.key)), None)
    used = {name for m in monitors for name in m.contract.alert_channels}
    used |= {name for m in monitors for consumer, _ in m.uses for name in consumer.notify}
    if drill.route in used or drill.route in routes.channels:
        monitor, to = None, routes.routed([drill.route])
    elif monitor:
        to = routes.of_owner(monitor.contract)
    else:
        return [], []
    summary = sanitized(f"Test page for {drill.route}{f', sent by {drill.by}' if drill.by else ''}. Nothing is broken.")
    alert = Alert(id=drill.id, event="opened", at=now, summary=summary, page=True, severity="error", test=True)
    alert = replace(alert, incident=f"test-{drill.id}", note="It does not resolve itself: close it by hand.")
    if monitor:
        contract = monitor.contract
        alert = replace(alert, contract=contract.id, version=str(contract.version), owner=contract.owner)
        alert = replace(alert, runbook=runbook(monitor))
    cause = "it has no route in enforce(channels=...), so its alerts reach only the sensor's log"
    unrouted = DrillReceipt(drill=drill.id, channel=drill.route, outcome="failed", cause=cause)
    queued = [DrillReceipt(drill=drill.id, channel=name, outcome="queued") for name in to]
    return [RoutedAlert(alert, to)], queued or [unrouted]


def undelivered(alert: Alert, channel: str, trouble: str, now: datetime) -> Alert:
    """A copy of an alert for other channels, which says why it did not reach its own."""
    summary = sanitized(f"The channel {channel} {trouble}. Not delivered: {alert.summary}")
    id_ = stable_id(alert.id, channel, trouble)
    return replace(alert, id=id_, event="notice", at=now, summary=summary, page=False, undelivered=channel)
