"""What a failed or cancelled run left unbuilt or unchecked."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

import dagster as dg

from contracts_dagster.incidents.incident import DIED, WHOLE_TABLE, Breach
from contracts_dagster.incidents.monitor import Monitor
from contracts_dagster.incidents.signals import Signal
from contracts_dagster.model.verdict import Verdict
from contracts_dagster.orchestration import internals
from contracts_dagster.orchestration.alerts.readings import verdicts_since
from contracts_dagster.orchestration.event_log.runs import stops

_Event = dg.DagsterEventType
_ENDS = {_Event.STEP_SUCCESS, _Event.STEP_SKIPPED, _Event.STEP_FAILURE}
_CLOCK_SKEW = 60
_BAD_ENDS = (dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED)
_PLANS = {_Event.ASSET_MATERIALIZATION_PLANNED, _Event.ASSET_CHECK_EVALUATION_PLANNED}


def crash_signals(
    instance: dg.DagsterInstance,
    run: dg.RunRecord,
    record: int,
    monitors: Mapping[str, Monitor],
    downstream: Callable[[str], Sequence[str]],
) -> list[Signal]:
    """One for each contracted asset or partition that the run let down, but for those whose parent's incident tells."""
    if run.dagster_run.status not in _BAD_ENDS or run.dagster_run.tags.get("dagster/will_retry") == "true":
        return []
    failed_run = _FailedRun(instance, run, record)
    if not failed_run.crashed:
        return []
    # Verdicts already tell of these.
    told = {
        a for a in failed_run.steps if failed_run.stopped(a) or (a in monitors and failed_run.rejected(monitors[a]))
    }
    hit = {
        asset: list(failed_run.signals(monitors[asset]))
        for asset in failed_run.steps
        if asset in monitors and asset not in told
    }
    held = {child for asset in failed_run.steps if asset in told or hit.get(asset) for child in downstream(asset)}
    return [
        signal for asset, signals in hit.items() if asset not in held or failed_run.ran(asset) for signal in signals
    ]


def _ended_at(run: dg.RunRecord) -> datetime:
    return datetime.fromtimestamp(run.end_time or run.update_timestamp.timestamp(), UTC)


class _FailedRun:
    def __init__(self, instance: dg.DagsterInstance, run: dg.RunRecord, record: int) -> None:
        self._instance, self._run, self._record, self._id = instance, run, record, run.dagster_run.run_id
        self._cancelled = run.dagster_run.status == dg.DagsterRunStatus.CANCELED
        self.steps: dict[str, set[str]] = defaultdict(set)
        """By asset, the steps that were to build or check it. A graph's steps go by the graph's name."""
        self._planned: dict[str, set[str]] = defaultdict(set)
        self._built: dict[str, set[str]] = defaultdict(set)
        self._checks: dict[str, set[str]] = defaultdict(set)
        self._builder: dict[str, str] = {}
        self._started: set[str] = set()
        self._ended: dict[str, dg.DagsterEventType] = {}
        wanted = {*_PLANS, *_ENDS, _Event.STEP_START, _Event.ASSET_MATERIALIZATION}
        entries = internals.run_events(instance, self._id, wanted)
        self._first_event = min((entry.timestamp for entry in entries), default=0) - _CLOCK_SKEW
        for entry in entries:
            self._note(entry.get_dagster_event())
        self._stops = {_node(stop.step): stop for stop in stops(instance, self._id)}
        kinds = {stop.kind for stop in self._stops.values()}
        self.crashed = not kinds or "crash" in kinds or bool(self._started - self._ended.keys())

    def _note(self, event: dg.DagsterEvent) -> None:
        step = event.step_key or ""
        if event.event_type == _Event.STEP_START:
            self._started.add(step)
        elif event.event_type in _ENDS:
            self._ended[step] = event.event_type
        elif event.event_type == _Event.ASSET_CHECK_EVALUATION_PLANNED:
            check = event.asset_check_planned_data
            self._checks[check.asset_key.to_user_string()].add(check.check_name)
            self.steps[check.asset_key.to_user_string()].add(_node(step))
        elif event.asset_key and event.event_type == _Event.ASSET_MATERIALIZATION:
            self._built[event.asset_key.to_user_string()].add(event.partition or WHOLE_TABLE)
        elif event.asset_key:
            asset = event.asset_key.to_user_string()
            self._planned[asset].add(event.partition or WHOLE_TABLE)
            self._builder[asset] = step
            self.steps[asset].add(_node(step))

    def stopped(self, asset: str) -> bool:
        """Whether a contract stopped it on purpose."""
        return any(step in self._stops and self._stops[step].kind != "crash" for step in self.steps[asset])

    def rejected(self, monitor: Monitor) -> bool:
        failed = not self.steps[monitor.asset].isdisjoint(self._stops)
        return failed and any(not verdict.published for verdict in self._verdicts(monitor))

    def ran(self, asset: str) -> bool:
        return not self.steps[asset].isdisjoint(map(_node, self._started))

    def signals(self, monitor: Monitor) -> Iterator[Signal]:
        asset, checks = monitor.asset, self._checks[monitor.asset] & monitor.clauses.keys()
        built, planned = self._built[asset], self._planned[asset]
        # An optional output that was left out is no fault, and a cancelled run is someone's decision.
        if not self._cancelled and self._ended.get(self._builder.get(asset, "")) not in _ENDS - {_Event.STEP_FAILURE}:
            for partition in sorted(planned - built - ({WHOLE_TABLE} if built else set())):
                yield self._signal(monitor, partition, [DIED], "before it built the asset", published=False)
        if not checks or (not built and (planned or self._cancelled)):
            return
        verdicts = self._verdicts(monitor)
        if checks.isdisjoint(monitor.load_checks):
            if missed := (checks & monitor.scheduled) - {
                outcome.name for verdict in verdicts for outcome in verdict.outcomes
            }:
                yield self._signal(monitor, WHOLE_TABLE, sorted(missed), "before this check")
        elif not any(verdict.partition is None and monitor.covers_load(verdict) for verdict in verdicts):
            judged = {verdict.partition for verdict in verdicts if monitor.covers_load(verdict)}
            for partition in sorted((built or (set() if judged else {WHOLE_TABLE})) - judged):
                yield self._signal(monitor, partition, [DIED], "before its checks, so the table is unchecked")

    def _verdicts(self, monitor: Monitor) -> list[Verdict]:
        # Not from the run's creation, which the database's clock and time zone date.
        return [v for v in verdicts_since(self._instance, monitor, self._first_event) if v.run_id == self._id]

    def _signal(self, monitor: Monitor, partition: str, names: list[str], when: str, published: bool = True) -> Signal:
        failed = [stop for stop in self._stops.values() if stop.kind == "crash"]
        own = [stop for stop in failed if _node(stop.step) in self.steps[monitor.asset]]
        why = next((f" ({stop.error} in step {stop.step})" for stop in own or failed), "")
        message = f"run {self._id[:8]} {'was cancelled' if self._cancelled else 'failed'} {when}{why}"
        where = {partition: self._record}
        breaches = [
            Breach(name=n, message=message, partitions=where, published=published, run_id=self._id) for n in names
        ]
        return replace(monitor.breached(_ended_at(self._run), breaches), partition=partition)


def _node(step: str) -> str:
    return step.partition(".")[0]
