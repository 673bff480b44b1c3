"""Writes the alerts of incidents, and the notices of an end of life, a restatement, a test page or a bad channel."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from urllib.parse import quote

from contracts_dagster.incidents.alert import Alert, AlertEvent, BreachDetail, first_few, sanitized, time_text
from contracts_dagster.incidents.channel import is_public_url
from contracts_dagster.incidents.incident import DIED, LATE, WHOLE_TABLE, Breach, Incident, stable_id
from contracts_dagster.incidents.links import Links
from contracts_dagster.incidents.monitor import Monitor, by_major
from contracts_dagster.incidents.requests import Drill
from contracts_dagster.incidents.routing import Audience, Routes
from contracts_dagster.incidents.state import DrillReceipt, RoutedAlert
from contracts_dagster.model import Consumer, Contract, Version, duration_words
from contracts_dagster.model.clauses import Clause

_MOST_DETAILS, _MOST_PARTITIONS, MOST_ASSETS = 10, 5, 100
_REJECTED = "The rejected load was not published: the table is as it was before it."
_LEFT_OVER = "Some assets still hold data that was built from the breach: build them again."
_NO_IMPACT = "What is held back, or was built from the breach, could not be worked out: see the sensor's log."
DAYS_LEFT = (30, 7, 1, 0)
"""A consumer is reminded as each of these is passed."""


@dataclass(frozen=True)
class Impact:
    """What an incident has done to the assets below it, nearest first."""

    held_back: tuple[str, ...] = ()
    affected: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class AlertWriter:
    """An incident's alerts hold enough to act on, and no value of a classified column."""

    downstream: Callable[[str], Sequence[str]] = lambda _: ()
    """The assets that depend on this one, nearest first."""
    impact: Callable[[Incident], Impact | None] = lambda _: Impact()
    """None if it could not be worked out."""
    links: Links | None = None
    unbuilt_in: Callable[[Monitor, str, int], str | None] = lambda *_: None
    """For a partition that was never built, the run behind the verdict with this storage id."""

    def breach(
        self, event: AlertEvent, incident: Incident, monitor: Monitor, audience: Audience, now: datetime
    ) -> Alert:
        breaches = sorted(audience.breaches, key=lambda breach: not breach.blocking)
        failed, late = tuple(sorted({breach.name for breach in breaches})), overdue(incident, monitor, now)
        details = tuple(self.detail(breach, monitor) for breach in breaches[:_MOST_DETAILS])
        consumers = {consumer.name for breach in breaches for consumer in monitor.affected_consumers(breach)}
        rejected = any(not breach.published and breach.name != DIED for breach in breaches)
        known = self.impact(incident) if incident.severity == "error" else Impact()
        impact, notes = known or Impact(), [_REJECTED] * rejected + [_NO_IMPACT] * (known is None)
        lead = "Warning: " if incident.severity == "warning" else "Still failing: " if event == "changed" else ""
        if late and monitor.time_to_repair:
            lead = f"Not repaired within {duration_words(monitor.time_to_repair)}: "
        what = "; ".join(f"{detail.name}{_where(detail)}: {detail.message.rstrip('.')}" for detail in details[:2])
        more = f"; and {len(breaches) - 2:,} more" if len(breaches) > 2 else ""
        subject = f"a load of {incident.asset} was rejected by" if rejected else f"{incident.asset} breaks"
        if failed == (DIED,):
            subject = f"a run of {incident.asset} died, under"
        return replace(
            _blank_alert(incident, monitor, event, audience.owner, now),
            id=stable_id(incident.id, event, audience.owner, failed, now),
            summary=sanitized(f"{lead}{subject} {incident.contract} {incident.version}. {what}{more}"),
            failed=failed,
            details=details,
            note=" ".join(notes),
            held_back=impact.held_back[:MOST_ASSETS],
            affected=impact.affected[:MOST_ASSETS],
            consumers=tuple(sorted(consumers)),
            overdue=late,
            runbook=runbook_of(monitor, [breach.name for breach in breaches]),
            link=details[0].link,
        )

    def recovery(self, incident: Incident, monitor: Monitor | None, owner: bool, now: datetime) -> Alert:
        """With the incident still open, it tells a consumer that the columns it uses are good again."""
        name = f"{incident.contract} {incident.version}"
        if incident.time_to_repair is None:
            words = f"what you use of {incident.asset} meets {name} again"
        elif incident.resolution:
            words = f"the incident on {incident.asset} ({name}) was ended: {incident.resolution}"
        else:
            after = duration_words(incident.time_to_repair)
            words = f"{incident.asset} has recovered from {first_few(incident.failed, 3)} ({name}) after {after}"
        known = self.impact(incident) if monitor and incident.resolved_at and incident.severity == "error" else Impact()
        left = known or Impact()
        return replace(
            _blank_alert(incident, monitor, "resolved", owner, now),
            note=_NO_IMPACT if known is None else _LEFT_OVER if left.affected else "",
            held_back=left.held_back[:MOST_ASSETS],
            affected=left.affected[:MOST_ASSETS],
            id=stable_id(incident.id, "resolved", owner, now),
            summary=sanitized(f"{'Resolved' if incident.severity == 'error' else 'Warning cleared'}: {words}"),
            link=self.links.checks(monitor.path) if monitor and self.links else None,
        )

    def detail(self, breach: Breach, monitor: Monitor) -> BreachDetail:
        clause = monitor.clauses.get(breach.name)
        columns = clause.columns if clause else ()
        hidden = any(column.hidden for column in columns)
        partitions = sorted(name for name in breach.partitions if name != WHOLE_TABLE)
        # A partition's key is a value of the column that the table is partitioned by.
        secret_keys = any(column.hidden and column.partition_position for column in monitor.table.columns)
        meanings = [
            f"{column.path}: {column.description}{f' ({column.unit})' if column.unit else ''}"
            for column in columns
            if column.description
        ]
        return BreachDetail(
            name=breach.name,
            message=sanitized(breach.message or "failed"),
            # A free-form rule can measure anything, even a value of the column.
            value=None if hidden and clause and clause.free_form else breach.value,
            promise=sanitized(_promise(clause, hidden)),
            meaning=sanitized("; ".join(meanings)),
            partitions=() if secret_keys else tuple(sanitized(name, 100) for name in partitions[:_MOST_PARTITIONS]),
            partition_count=len(partitions),
            link=self._link(monitor, breach, secret_keys),
        )

    def _link(self, monitor: Monitor, breach: Breach, secret_keys: bool) -> str | None:
        if not (links := self.links):
            return None
        if breach.name == DIED and breach.run_id:
            return links.run(breach.run_id)
        if keys := breach.partitions.keys() - {WHOLE_TABLE}:
            # A check's own view opens on the newest partition, which may well pass.
            key = max(keys, key=lambda key: (breach.partitions[key], key))
            run_id = breach.run_id if secret_keys else self.unbuilt_in(monitor, key, breach.partitions[key])
            if run_id:
                return links.run(run_id, breach.name if breach.name in monitor.clauses else None)
            if not secret_keys:
                return links.partition(monitor.path, key)
        if breach.name == LATE:
            return links.asset(monitor.path)
        return links.checks(monitor.path, breach.name if breach.name in monitor.clauses else None)


def overdue(incident: Incident, monitor: Monitor, now: datetime) -> bool:
    limit = monitor.time_to_repair
    return incident.severity == "error" and limit is not None and now - incident.opened_at > limit


def runbook_of(monitor: Monitor, failed: Sequence[str] = ()) -> str | None:
    """The nearest link of the type `runbook`: on a rule, its column, the table or the contract; else in `support`."""
    document, clauses = monitor.contract.document, [monitor.clauses[it] for it in failed if it in monitor.clauses]
    places = [*(at for clause in clauses for at in (clause.at, *(c.at for c in clause.columns))), monitor.table.at, ()]
    listed = (document.get((*at, "authoritativeDefinitions")) for at in places)
    links = [link for each in listed if isinstance(each, list) for link in each]
    urls = [str(link.get("url")) for link in links if str(link.get("type")).lower() == "runbook"]
    urls += [s.url for s in monitor.contract.support if s.url and "runbook" in f"{s.channel} {s.description}".lower()]
    quoted = (quote(url, safe="%/:?#[]@!$&'()*+,;=") for url in urls)
    return next(filter(is_public_url, quoted), None)


def _where(detail: BreachDetail) -> str:
    """The partitions go into the summary, since a phone shows nothing else."""
    if detail.partition_count > 1:
        return f" ({detail.partition_count:,} partitions)"
    return f" in {detail.partitions[0]}" if detail.partitions else ""


def _promise(clause: Clause | None, hidden: bool) -> str:
    if clause is None:
        return ""
    return clause.description if hidden and clause.quotes_values else clause.explained


def _blank_alert(incident: Incident, monitor: Monitor | None, event: AlertEvent, owner: bool, now: datetime) -> Alert:
    error = incident.severity == "error"
    return Alert(
        id="",
        summary="",
        # A receiver may page on `opened` without looking further, so a warning never uses it.
        event=event if error else "notice",
        at=now,
        page=error and owner,
        severity=incident.severity,
        incident=incident.id,
        contract=incident.contract,
        version=incident.version,
        asset=incident.asset,
        owner=monitor.contract.owner if monitor else None,
        opened_at=incident.opened_at,
    )


def deprecations(monitors: Iterable[Monitor], routes: Routes, now: datetime) -> Iterator[RoutedAlert]:
    """The notices that apply now. Each keeps its id until the next one is due, so it is sent once."""
    for monitor in (monitor for monitor in by_major(monitors) if monitor.uses):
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


def restatements(monitors: Iterable[Monitor], routes: Routes, now: datetime) -> Iterator[RoutedAlert]:
    """One notice of each release that restates values, to each consumer that reads them and could have the old ones."""
    for monitor in (monitor for monitor in by_major(monitors) if monitor.uses):
        contract = monitor.contract
        for release in contract.releases_after(Version(contract.version.major)):
            read = defaultdict[Consumer, dict[str, None]](dict)
            for consumer, use in monitor.uses:
                if use.pin.allows(release.version) and (restated := use.restated(contract, release)):
                    read[consumer] |= dict.fromkeys(restated)
            for consumer, names in read.items():
                summary = (
                    f"{contract.id} {release.version} restates {first_few(list(names), 5)}, which {consumer.name} reads"
                )
                alert = Alert(
                    id=stable_id(contract.key, "restated", release.version, consumer.name),
                    event="notice",
                    at=now,
                    summary=sanitized(summary),
                    severity="warning",
                    contract=contract.id,
                    version=str(release.version),
                    owner=contract.owner,
                    consumers=(consumer.name,),
                    note=sanitized(
                        f"{release.why} Published values change with its first load. {release.migration}", 900
                    ),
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
    monitors = [major for each in monitors for major in each.majors]
    monitor = next((m for m in monitors if drill.route in (m.contract.id, m.contract.key)), None)
    used = {name for m in monitors for name in m.contract.alert_channels}
    used |= {name for m in monitors for consumer, _ in m.uses for name in consumer.notify}
    if drill.route in used or drill.route in routes.channels:
        monitor, to = None, routes.routed([drill.route])
    elif monitor:
        to = routes.of_owner(monitor.contract)
    else:
        return [], []
    by, why = f", sent by {drill.by}" if drill.by else "", f" Reason: {drill.reason}" if drill.reason else ""
    summary = sanitized(f"Test page for {drill.route}{by}. It is only a test.{why}")
    alert = Alert(id=drill.id, event="opened", at=now, summary=summary, page=True, severity="error", test=True)
    alert = replace(alert, incident=f"test-{drill.id}", note="It does not resolve itself: close it by hand.")
    if monitor:
        contract = monitor.contract
        alert = replace(alert, contract=contract.id, version=str(contract.version), owner=contract.owner)
        alert = replace(alert, runbook=runbook_of(monitor))
    cause = "it has no route in enforce(channels=...), so its alerts reach only the sensor's log"
    unrouted = DrillReceipt(drill=drill.id, channel=drill.route, outcome="failed", cause=cause)
    queued = [DrillReceipt(drill=drill.id, channel=name, outcome="queued") for name in to]
    return [RoutedAlert(alert, to)], queued or [unrouted]


def undelivered(alert: Alert, channel: str, trouble: str, now: datetime) -> Alert:
    """A copy of an alert for other channels, which says why it did not reach its own."""
    summary = sanitized(f"The channel {channel} {trouble}. Not delivered: {alert.summary}")
    id_ = stable_id(alert.id, channel, trouble)
    return replace(alert, id=id_, event="notice", at=now, summary=summary, page=False, undelivered=channel)
