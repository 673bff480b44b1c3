"""What the clock alone shows: loads that did not come, and scheduled rules that did not run."""

import time
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache

import dagster as dg

from contracts_dagster.incidents.alert import moment
from contracts_dagster.incidents.incident import WHOLE, Breach
from contracts_dagster.incidents.lateness import lateness, promises
from contracts_dagster.incidents.state import Cursor
from contracts_dagster.incidents.tracker import Desk
from contracts_dagster.incidents.watch import Watch
from contracts_dagster.model.clauses import Clause, Freshness
from contracts_dagster.orchestration import internals
from contracts_dagster.orchestration.alerts.readings import key_of, verdict_before, verdicts_since

WINDOW = timedelta(hours=1)
"""A scheduled rule has this long to run, or until its next time if that is sooner."""
SWEEPING = 0.75
"""Seconds of a tick."""


def note_late_loads(instance: dg.DagsterInstance, watches: Mapping[str, Watch], desk: Desk, now: datetime) -> None:
    promising = [key_of(watch) for watch in watches.values() if promises(watch)]
    built = {
        entry.asset_key.to_user_string(): datetime.fromtimestamp(entry.last_materialization.timestamp, UTC)
        for entry in (record.asset_entry for record in (instance.get_asset_records(promising) if promising else ()))
        if entry.last_materialization
    }
    # Dagster may never hear of the loads of an external table. Its freshness clause still reads the rows.
    never_built = [a for key in promising if (a := key.to_user_string()) not in built and not watches[a].external]
    desk.awaited = {asset: desk.awaited.get(asset, now) for asset in never_built}
    for asset, watch in watches.items():
        desk.take(lateness(watch, built.get(asset), desk.awaited.get(asset), now))


def note_missed_schedules(
    instance: dg.DagsterInstance, watches: Mapping[str, Watch], cursor: Cursor, desk: Desk, now: datetime
) -> Cursor:
    """Each window that has closed costs a query, so those of many assets are spread over several ticks."""
    until, start = cursor.sweep or (now, "")
    last_window, deadline = cache(lambda cron: _last_window(cron, until)), time.monotonic() + SWEEPING
    for asset in sorted(asset for asset in watches if asset > start):
        watch = watches[asset]
        crons = {name: cron for name in sorted(watch.timed) if (cron := _cron(watch, watch.clauses[name]))}
        for name, (due, closed) in ((name, last_window(cron)) for name, cron in crons.items()):
            if (cursor.clock is None or closed > cursor.clock) and _missed(instance, watch, name, due, cursor.deployed):
                message = f"it was due to run at {moment(due)} and has not"
                consumer = watch.clauses[name].consumer
                breach = Breach(name=name, message=message, partitions={WHOLE: 0}, consumer=consumer)
                desk.take(watch.breached(closed, [breach]))
        if crons and time.monotonic() > deadline:
            return replace(cursor, sweep=(until, asset))
    return replace(cursor, clock=until, sweep=None)


def _cron(watch: Watch, clause: Clause) -> str | None:
    # The freshness check is all that watches an external table, and it runs at least on the hour.
    return clause.schedule or ("0 * * * *" if watch.external and isinstance(clause, Freshness) else None)


def _missed(instance: dg.DagsterInstance, watch: Watch, name: str, due: datetime, deployed: datetime) -> bool:
    verdicts = verdicts_since(instance, watch, due.timestamp())
    if any(outcome.name == name for verdict in verdicts for outcome in verdict.outcomes):
        return False
    if due >= deployed:
        return True
    # A rule that was deployed after its time has not missed it. An earlier verdict may show that it was there.
    earlier = verdict_before(instance, watch, due.timestamp())
    return bool(earlier and earlier.version == str(watch.contract.version) and earlier.edition in ("", watch.edition))


def _last_window(cron: str, now: datetime) -> tuple[datetime, datetime]:
    times = (at.astimezone(UTC) for at in internals.cron_times_before(cron, now))
    latest = next(times)
    if latest + WINDOW <= now:
        return latest, latest + WINDOW
    due = next(times)
    return due, min(latest, due + WINDOW)
