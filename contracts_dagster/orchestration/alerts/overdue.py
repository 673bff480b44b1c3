"""What the clock alone shows: loads that did not come, and scheduled rules that did not run."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from functools import cache

import dagster as dg

from contracts_dagster.incidents.alert import moment
from contracts_dagster.incidents.desk import Desk
from contracts_dagster.incidents.fold import Signal
from contracts_dagster.incidents.incident import WHOLE, Breach
from contracts_dagster.incidents.lateness import lateness, promises
from contracts_dagster.incidents.state import Cursor
from contracts_dagster.incidents.watch import Watch
from contracts_dagster.model.clauses import Freshness
from contracts_dagster.orchestration import internals
from contracts_dagster.orchestration.alerts.readings import key_of, verdict_before, verdicts_since

WINDOW = timedelta(hours=1)
"""A scheduled rule has this long to run, or until its next time if that is sooner."""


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


def missed_schedules(
    instance: dg.DagsterInstance, watches: Mapping[str, Watch], cursor: Cursor, now: datetime
) -> Iterator[Signal]:
    """Asks the event log only about the windows that have closed since the last tick."""
    last_window = cache(lambda cron: _last_window(cron, now))
    for watch in watches.values():
        for clause in (watch.clauses[name] for name in sorted(watch.timed)):
            # The freshness check is all that watches an external table, and it runs at least on the hour.
            cron = clause.schedule or ("0 * * * *" if watch.external and isinstance(clause, Freshness) else None)
            if cron is None:
                continue
            due, closed = last_window(cron)
            if cursor.clock and closed <= cursor.clock:
                continue
            verdicts = verdicts_since(instance, watch, due.timestamp())
            if any(outcome.name == clause.name for verdict in verdicts for outcome in verdict.outcomes):
                continue
            # A rule that was deployed after its time has not missed it.
            earlier = verdict_before(instance, watch, due.timestamp())
            unchanged = earlier and earlier.version == str(watch.contract.version)
            if unchanged or due >= cursor.deployed:
                message = f"it was due to run at {moment(due)} and has not"
                breach = Breach(name=clause.name, message=message, partitions={WHOLE: 0}, consumer=clause.consumer)
                yield watch.breached(closed, [breach])


def _last_window(cron: str, now: datetime) -> tuple[datetime, datetime]:
    times = (time.astimezone(UTC) for time in internals.cron_times_before(cron, now))
    latest = next(times)
    if latest + WINDOW <= now:
        return latest, latest + WINDOW
    due = next(times)
    return due, min(latest, due + WINDOW)
