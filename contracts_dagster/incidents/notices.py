"""Alerts that are about no breach: a version's end of life, a test page, a channel that fails."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from contracts_dagster.incidents.alert import Alert, moment
from contracts_dagster.incidents.incident import digest
from contracts_dagster.incidents.inert import inert
from contracts_dagster.incidents.pages import runbook
from contracts_dagster.incidents.requests import Drill
from contracts_dagster.incidents.routing import Routes
from contracts_dagster.incidents.state import Addressed, Receipt
from contracts_dagster.incidents.watch import Watch
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.durations import duration_words

DAYS_LEFT = (30, 7, 1, 0)
"""A consumer is reminded as each of these is passed."""


def deprecations(watches: Iterable[Watch], routes: Routes, now: datetime) -> Iterator[Addressed]:
    """The notices that stand now. Each keeps its id until the next one is due, so it is sent once."""
    for watch in {watch.contract.key: watch for watch in watches if watch.uses}.values():
        contract, end = watch.contract, watch.contract.end_of_life
        stage = sum(end - now <= timedelta(days=days) for days in DAYS_LEFT) if end else 0
        if contract.status != "deprecated" and not stage:
            continue
        for consumer in dict.fromkeys(consumer for consumer, _ in watch.uses):
            alert = Alert(
                id=digest(contract.key, contract.status, end, stage, consumer.name),
                event="notice",
                at=now,
                summary=inert(f"{contract.id} {contract.version}, which {consumer.name} pins, {_fate(contract, now)}"),
                severity="warning",
                contract=contract.id,
                version=str(contract.version),
                owner=contract.owner,
                consumers=(consumer.name,),
                note=inert(_way_on(watch.successor), 900),
            )
            yield Addressed(alert, routes.routed(consumer.notify))


def _fate(contract: Contract, now: datetime) -> str:
    facts = ["is deprecated"] if contract.status == "deprecated" else []
    if (end := contract.end_of_life) and end > now:
        facts.append(f"reaches its end of life in {duration_words(end - now)}, on {moment(end)}")
    elif end:
        facts.append(f"reached its end of life on {moment(end)}")
    return " and ".join(facts)


def _way_on(successor: Contract | None) -> str:
    if successor is None:
        return "There is no later major yet: ask its owner."
    notes = [r.migration for r in successor.changelog if r.migration and r.version.major == successor.version.major]
    return " ".join([f"Move to version {successor.version}, and change the pin.", *notes])


def drill_page(
    drill: Drill, watches: Iterable[Watch], routes: Routes, now: datetime
) -> tuple[list[Addressed], list[Receipt]]:
    """Nothing at all for a route that this code location does not know: another one may."""
    watches = list(watches)
    watch = next((w for w in watches if drill.route in (w.contract.id, w.contract.key)), None)
    used = {name for w in watches for name in w.contract.alert_channels}
    used |= {name for w in watches for consumer, _ in w.uses for name in consumer.notify}
    if drill.route in used or drill.route in routes.channels:
        watch, to = None, routes.routed([drill.route])
    elif watch:
        to = routes.of_owner(watch.contract)
    else:
        return [], []
    summary = f"Test page for {drill.route}{f', sent by {drill.by}' if drill.by else ''}. Nothing is broken."
    alert = Alert(id=drill.id, event="opened", at=now, summary=inert(summary), page=True, severity="error", test=True)
    alert = replace(alert, incident=f"test-{drill.id}", note="It does not resolve itself: close it by hand.")
    if watch:
        contract = watch.contract
        alert = replace(alert, contract=contract.id, version=str(contract.version), owner=contract.owner)
        alert = replace(alert, runbook=runbook(watch))
    cause = "it has no route in enforce(channels=...), so its alerts reach only the sensor's log"
    unrouted = Receipt(drill=drill.id, channel=drill.route, outcome="failed", cause=cause)
    return [Addressed(alert, to)], [Receipt(drill=drill.id, channel=name, outcome="queued") for name in to] or [
        unrouted
    ]


def undelivered(alert: Alert, channel: str, trouble: str, now: datetime) -> Alert:
    """The alert once more, for other channels, under a word on why it did not reach its own."""
    summary = inert(f"The channel {channel} {trouble}. Not delivered: {alert.summary}")
    id_ = digest(alert.id, channel, trouble)
    return replace(alert, id=id_, event="notice", at=now, summary=summary, page=False, undelivered=channel)
