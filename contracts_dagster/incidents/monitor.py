"""What the sensor knows of one contracted asset: its clauses, its consumers, and when its next load is due."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from zoneinfo import ZoneInfo

from contracts_dagster.incidents.alert import time_text
from contracts_dagster.incidents.incident import DIED, LATE, LOAD_FAULTS, UNREADABLE, WHOLE_TABLE, Breach, Signal
from contracts_dagster.model import Consumer, Contract, Deadline, Table, Use, Verdict, duration_words
from contracts_dagster.model.clauses import Clause, Type

LoadPromise = timedelta | Deadline
_DAY = timedelta(days=1)


@dataclass(frozen=True, kw_only=True, eq=False)
class Monitor:
    contract: Contract
    table: Table
    path: tuple[str, ...]
    """The asset's key."""
    clauses: Mapping[str, Clause]
    """Those that are checked, by name."""
    content_hash: str = ""
    external: bool = False
    """Whether nothing in this code location builds it."""
    freshness_cron: str | None = None
    """When its freshness is checked, if `enforce` was told."""
    uses: tuple[tuple[Consumer, Use], ...] = ()
    successor: Contract | None = None
    """The contract's next major."""
    older: tuple["Monitor", ...] = ()
    """The same asset under each older major that shares its table, for that major's consumers and channels."""

    @property
    def majors(self) -> tuple["Monitor", ...]:
        return (self, *self.older)

    @property
    def asset(self) -> str:
        return "/".join(self.path)

    @cached_property
    def time_to_repair(self) -> timedelta | None:
        promised = self.contract.promised("timeToRepair", self.table)
        return min((limit for limit in promised if isinstance(limit, timedelta)), default=None)

    @cached_property
    def scheduled(self) -> frozenset[str]:
        return frozenset(name for name, clause in self.clauses.items() if clause.follows_clock)

    @cached_property
    def load_checks(self) -> frozenset[str]:
        """Checks that run with each load and at no other time, if the contract has any."""
        types = frozenset(name for name, clause in self.clauses.items() if isinstance(clause, Type))
        return types or frozenset(self.clauses.keys() - self.scheduled or self.clauses)

    def can_clear(self, name: str) -> bool:
        """Whether a breach of this name can still be cleared."""
        return name in self.clauses or name in (LATE, DIED, UNREADABLE, *LOAD_FAULTS)

    def signal(self, at: datetime) -> Signal:
        """An empty signal about this asset."""
        version = str(self.contract.version)
        return Signal(contract=self.contract.id, version=version, object=self.table.name, asset=self.asset, at=at)

    def breached(self, at: datetime, breaches: Sequence[Breach]) -> Signal:
        """A signal of breaches that are in no verdict, each at the severity of its clause."""
        mild = {name for name, clause in self.clauses.items() if clause.severity != "error"}
        errors, warnings = (tuple(b for b in breaches if (b.name in mild) == side) for side in (False, True))
        return replace(self.signal(at), errors=errors, warnings=warnings)

    def covers_load(self, verdict: Verdict) -> bool:
        """Whether it includes the checks that follow a load, and not only an age or a foreign key."""
        return any(outcome.name in self.load_checks for outcome in verdict.outcomes)

    def affected_consumers(self, breach: Breach) -> list[Consumer]:
        clause = self.clauses.get(breach.name)
        uses = [(consumer, use, major) for major in self.majors for consumer, use in major.uses]
        if breach.consumer:
            hit = [consumer for consumer, *_ in uses if consumer.name == breach.consumer]
        elif clause and clause.scope == "schema" and not breach.blocking:
            hit = []  # Nobody uses a column that is not declared.
        else:
            paths: list[str | None] = [c.path for c in clause.columns] if clause and clause.columns else [None]
            hit = [
                consumer
                for consumer, use, major in uses
                if any(use.reads_in(major.contract, major.table.name, path) for path in paths)
            ]
        return list(dict.fromkeys(hit))

    def consumers_of(self, names: Iterable[str]) -> Iterator[Consumer]:
        """Those that a failure of these checks may affect."""
        for name in names:
            own = self.clauses[name].consumer if name in self.clauses else None
            yield from self.affected_consumers(
                Breach(name=name, message="", partitions={}, blocking=True, consumer=own)
            )


def by_major(monitors: Iterable[Monitor]) -> list[Monitor]:
    """One for each major, also for one that has only tables which it shares."""
    return list({major.contract.key: major for monitor in monitors for major in monitor.majors}.values())


def load_promises(contract: Contract, table: Table) -> list[LoadPromise]:
    promised = (*contract.promised("latency", table), *contract.promised("timeOfAvailability", table))
    return [value for value in promised if isinstance(value, timedelta | Deadline)]


def lead_time(deadline: Deadline) -> timedelta:
    """A load counts for a deadline if it came that day, or within 12 hours before it. With a whole day's lead,
    yesterday's late load would pass for today's."""
    return max(timedelta(hours=deadline.time.hour, minutes=deadline.time.minute), _DAY / 2)


def lateness(monitor: Monitor, built: datetime | None, monitored_since: datetime | None, now: datetime) -> Signal:
    """It goes by the time of the last materialization, where a freshness clause goes by the rows. An asset that was
    never `built` is timed from when it was first monitored."""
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
