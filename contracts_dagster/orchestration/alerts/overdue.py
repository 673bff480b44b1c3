"""What the clock alone shows: loads that did not come, and scheduled rules that did not run."""

import time
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache

import dagster as dg

from contracts_dagster.incidents.alert import time_text
from contracts_dagster.incidents.incident import WHOLE_TABLE, Breach
from contracts_dagster.incidents.lateness import lateness, load_promises
from contracts_dagster.incidents.monitor import Monitor
from contracts_dagster.incidents.state import Cursor
from contracts_dagster.incidents.tracker import IncidentTracker
from contracts_dagster.model.clauses import Clause, Freshness
from contracts_dagster.orchestration import internals
from contracts_dagster.orchestration.alerts.readings import key_of, verdict_before, verdicts_since

WINDOW = timedelta(hours=1)
"""A scheduled rule has this long to run, or until its next time if that is sooner."""
SWEEP_SECONDS = 0.75
"""Seconds of a tick."""


def note_late_loads(
    instance: dg.DagsterInstance, monitors: Mapping[str, Monitor], tracker: IncidentTracker, now: datetime
) -> None:
    promising = [key_of(monitor) for monitor in monitors.values() if load_promises(monitor)]
    built = {
        entry.asset_key.to_user_string(): datetime.fromtimestamp(entry.last_materialization.timestamp, UTC)
        for entry in (record.asset_entry for record in (instance.get_asset_records(promising) if promising else ()))
        if entry.last_materialization
    }
    # Dagster may never hear of the loads of an external table. Its freshness clause still reads the rows.
    never_built = [a for key in promising if (a := key.to_user_string()) not in built and not monitors[a].external]
    tracker.awaited = {asset: tracker.awaited.get(asset, now) for asset in never_built}
    for asset, monitor in monitors.items():
        tracker.apply_signal(lateness(monitor, built.get(asset), tracker.awaited.get(asset), now))


def note_missed_schedules(
    instance: dg.DagsterInstance,
    monitors: Mapping[str, Monitor],
    cursor: Cursor,
    tracker: IncidentTracker,
    now: datetime,
) -> Cursor:
    """Each window that has closed costs a query, so those of many assets are spread over several ticks."""
    until, start = cursor.sweep or (now, "")
    last_window, deadline = cache(lambda cron: _last_window(cron, until)), time.monotonic() + SWEEP_SECONDS
    for asset in sorted(asset for asset in monitors if asset > start):
        monitor = monitors[asset]
        crons = {name: cron for name in sorted(monitor.scheduled) if (cron := _cron(monitor, monitor.clauses[name]))}
        for name, (due, closed) in ((name, last_window(cron)) for name, cron in crons.items()):
            if (cursor.clock is None or closed > cursor.clock) and _missed(
                instance, monitor, name, due, cursor.deployed
            ):
                message = f"it was due to run at {time_text(due)} and has not"
                consumer = monitor.clauses[name].consumer
                breach = Breach(name=name, message=message, partitions={WHOLE_TABLE: 0}, consumer=consumer)
                tracker.apply_signal(monitor.breached(closed, [breach]))
        if crons and time.monotonic() > deadline:
            return replace(cursor, sweep=(until, asset))
    return replace(cursor, clock=until, sweep=None)


def _cron(monitor: Monitor, clause: Clause) -> str | None:
    # The freshness check is all that watches an external table, and it runs at least on the hour.
    return clause.schedule or ("0 * * * *" if monitor.external and isinstance(clause, Freshness) else None)


def _missed(instance: dg.DagsterInstance, monitor: Monitor, name: str, due: datetime, deployed: datetime) -> bool:
    verdicts = verdicts_since(instance, monitor, due.timestamp())
    if any(outcome.name == name for verdict in verdicts for outcome in verdict.outcomes):
        return False
    if due >= deployed:
        return True
    # A rule that was deployed after its time has not missed it. An earlier verdict may show that it was there.
    earlier = verdict_before(instance, monitor, due.timestamp())
    return bool(
        earlier
        and earlier.version == str(monitor.contract.version)
        and earlier.content_hash in ("", monitor.content_hash)
    )


def _last_window(cron: str, now: datetime) -> tuple[datetime, datetime]:
    times = (at.astimezone(UTC) for at in internals.cron_times_before(cron, now))
    latest = next(times)
    if latest + WINDOW <= now:
        return latest, latest + WINDOW
    due = next(times)
    return due, min(latest, due + WINDOW)
