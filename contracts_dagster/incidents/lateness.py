"""When a load is overdue. It goes by the time of the last materialization; a freshness clause goes by the rows."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from contracts_dagster.incidents.alert import time_text
from contracts_dagster.incidents.incident import LATE, WHOLE_TABLE, Breach
from contracts_dagster.incidents.monitor import Monitor
from contracts_dagster.incidents.signals import Signal
from contracts_dagster.model.contract import Contract, Deadline
from contracts_dagster.model.durations import duration_words
from contracts_dagster.model.schema import Table

LoadPromise = timedelta | Deadline
_DAY = timedelta(days=1)


def load_promises(contract: Contract, table: Table) -> list[LoadPromise]:
    promised = (*contract.promised("latency", table), *contract.promised("timeOfAvailability", table))
    return [value for value in promised if isinstance(value, timedelta | Deadline)]


def lead_time(deadline: Deadline) -> timedelta:
    """A load counts for a deadline if it came that day, or within 12 hours before it. With a whole day's lead,
    yesterday's late load would pass for today's."""
    return max(timedelta(hours=deadline.time.hour, minutes=deadline.time.minute), _DAY / 2)


def lateness(monitor: Monitor, built: datetime | None, monitored_since: datetime | None, now: datetime) -> Signal:
    """An asset that was never `built` is timed from when it was first monitored."""
    since = built or monitored_since
    promises = load_promises(monitor.contract, monitor.table)
    dues = [(_due(promise, since, bool(built)), _words(promise)) for promise in promises] if since else []
    due, promise = min(dues, default=(now, ""))
    if due >= now:
        # With no promise left, it was the contract that changed, and not the last load that ended the lateness.
        return replace(monitor.signal(built if built and dues else now), judged=frozenset({LATE}))
    last = f"the last load was at {time_text(built)}" if built else "it has never been built"
    breach = Breach(name=LATE, message=f"{last}, and the contract promises data {promise}", partitions={WHOLE_TABLE: 0})
    return replace(monitor.signal(due), errors=(breach,))


def _due(promise: LoadPromise, since: datetime, built: bool) -> datetime:
    if isinstance(promise, timedelta):
        return since + promise
    return _next(promise, since + lead_time(promise) if built else since)


def _next(deadline: Deadline, after: datetime) -> datetime:
    zone = ZoneInfo(deadline.timezone)
    day = after.astimezone(zone).date()
    times = (datetime.combine(day + days * _DAY, deadline.time, zone).astimezone(UTC) for days in range(3))
    return next(time for time in times if time >= after)


def _words(promise: LoadPromise) -> str:
    if isinstance(promise, timedelta):
        return f"at most {duration_words(promise)} old"
    return f"by {promise.time:%H:%M} {promise.timezone} each day"
