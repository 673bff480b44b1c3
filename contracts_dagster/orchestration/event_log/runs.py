"""How runs went, and why their steps failed: a contract stopped them on purpose, or they crashed."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import dagster as dg

from contracts_dagster.incidents.incident import WHOLE_TABLE
from contracts_dagster.orchestration.event_log import events
from contracts_dagster.orchestration.event_log.packing import cut_to
from contracts_dagster.orchestration.internals import storage
from contracts_dagster.orchestration.internals.assets import asset_name

STOPPED = "contracts/stopped"
"""The metadata key on a `Failure` of ours. Its value is the cause."""
_EXPLAINED, _ASSETS_IN_AN_EVENT = "contracts/unbuilt", 100
CHECKING = "contracts/built"
"""The metadata key on the event with which a step turns from its asset to its checks."""
EARLIER = "earlier"
"""Its value where another try, or the run that this one re-executes, has built the asset."""
FAILED_CHECKS = "contracts/failed_checks"
"""The metadata key on the event with which that step names the blocking checks that have failed."""
FailureCause = Literal["refused", "breach", "crash"]
_Type = dg.DagsterEventType
_ENDS = {_Type.STEP_SUCCESS, _Type.STEP_SKIPPED, _Type.STEP_FAILURE}
_PLANS = {_Type.ASSET_MATERIALIZATION_PLANNED, _Type.ASSET_CHECK_EVALUATION_PLANNED}
_PROGRESS = {*_PLANS, *_ENDS, _Type.STEP_START, _Type.STEP_UP_FOR_RETRY, _Type.ASSET_MATERIALIZATION}
_NOTES = {_Type.ENGINE_EVENT}


@dataclass(frozen=True)
class StepFailure:
    step: str
    cause: FailureCause
    """`refused`: the guard held a child back. `breach`: blocking checks failed, or a load was rejected. A verdict
    has been recorded for either. `crash`: anything else, for which there is no verdict."""
    error: str
    """The class of the exception. Its message is left out, since it may quote data or a secret."""


def deliberate_failure(cause: Literal["refused", "breach"], description: str) -> dg.Failure:
    """Ends a step without a retry, which would meet the same data."""
    return dg.Failure(cut_to(description), metadata={STOPPED: cause}, allow_retries=False)


def origin_of(instance: dg.DagsterInstance, run: dg.DagsterRun) -> tuple[str, str | None]:
    """The first of the runs that this one repeats, and the first of the backfills that launched that."""
    # A retry drops the backfill's tags once the backfill has ended.
    root = (run.root_run_id and instance.get_run_by_id(run.root_run_id)) or run
    backfills = (it.tags[tag] for it in (root, run) for tag in storage.BACKFILL_TAGS if tag in it.tags)
    return run.root_run_id or run.run_id, next(backfills, None)


def note_explained(instance: dg.DagsterInstance, run: dg.DagsterRun, step: str, assets: Sequence[str]) -> None:
    """Of a failing step: the contracted assets that it leaves unbuilt for a reason which has its own incident."""
    message = "These contracted assets are not built, because of an incident further up. They do not page."
    for start in range(0, len(assets), _ASSETS_IN_AN_EVENT):
        names = dg.MetadataValue.json(list(assets[start : start + _ASSETS_IN_AN_EVENT]))
        storage.report_engine_event(instance, run, step, message, {_EXPLAINED: names})


def step_failures(instance: dg.DagsterInstance, run_id: str) -> list[StepFailure]:
    """A failed run that has none was killed, or could not start."""
    found = []
    for entry in storage.run_events(instance, run_id, {_Type.STEP_FAILURE}):
        error, metadata = storage.failure_details(entry.get_dagster_event())
        cause: FailureCause = "breach" if error == storage.FAILED_CHECKS_ERROR else "crash"
        if STOPPED in metadata:
            cause = "refused" if metadata[STOPPED].value == "refused" else "breach"
        found.append(StepFailure(entry.step_key or "", cause, error))
    return found


def is_running(instance: dg.DagsterInstance, run_id: str) -> bool:
    run = instance.get_run_by_id(run_id)
    return run is not None and not run.is_finished


def running_steps(instance: dg.DagsterInstance, run_id: str) -> set[str]:
    begins = {_Type.STEP_START, _Type.STEP_RESTARTED}
    types = {*begins, *_ENDS, _Type.STEP_UP_FOR_RETRY}
    entries = storage.run_events(instance, run_id, types) if is_running(instance, run_id) else ()
    last = {entry.step_key or "": entry.dagster_event_type for entry in entries}
    return {step for step, type_ in last.items() if type_ in begins}


def is_scheduled(run: dg.DagsterRun) -> bool:
    """Whether a schedule launched it. One that someone re-executes has the same tags."""
    return storage.SCHEDULE_TAG in run.tags and run.parent_run_id is None


def has_loaded(instance: dg.DagsterInstance, run: dg.DagsterRun, asset: str) -> bool:
    """Whether a run has materialized an asset, or the run that it re-executes has."""
    ids = filter(None, (run.run_id, run.parent_run_id))
    return any(asset in _assets_in(instance, run_id, _Type.ASSET_MATERIALIZATION) for run_id in ids)


def built_earlier(instance: dg.DagsterInstance, run: dg.DagsterRun, step: str, *, retried: bool) -> bool:
    """Whether the step got as far as its checks: in an earlier try, or in a run that this one resumes from failure."""
    if retried and _noted(instance, run.run_id, step, CHECKING):
        return True
    if not storage.is_from_failure(run) or not (parent := instance.get_run_by_id(run.parent_run_id or "")):
        return False
    succeeded = (it.step_key for it in storage.run_events(instance, parent.run_id, {_Type.STEP_SUCCESS}))
    return step not in succeeded and built_earlier(instance, parent, step, retried=True)


def failed_checks(instance: dg.DagsterInstance, run_id: str, step: str) -> str:
    """In words, the blocking checks that failed in the step that built their asset."""
    return str(_noted(instance, run_id, step, FAILED_CHECKS) or "")


def _noted(instance: dg.DagsterInstance, run_id: str, step: str, key: str) -> Any:
    notes = (it.get_dagster_event() for it in storage.run_events(instance, run_id, _NOTES) if it.step_key == step)
    return next((entries[key].value for entries in map(storage.engine_metadata, notes) if key in entries), None)


def unbuilt_assets(instance: dg.DagsterInstance, run_id: str) -> set[str]:
    """Those that a run was to materialize and has not."""
    planned = _assets_in(instance, run_id, _Type.ASSET_MATERIALIZATION_PLANNED)
    return planned - _assets_in(instance, run_id, _Type.ASSET_MATERIALIZATION)


def still_unbuilt(instance: dg.DagsterInstance, run_id: str, failed_at: Mapping[str, int]) -> set[str]:
    """Of those, the ones that no other run has built since. `failed_at` has a storage id for each partition."""
    names = unbuilt_assets(instance, run_id)
    built = events.latest_materializations(instance, [dg.AssetKey(name.split("/")) for name in names]) if names else {}

    def is_later(event: events.LogEvent) -> bool:
        since = failed_at.get(event.partition) if event.partition else max(failed_at.values(), default=None)
        return bool(since and event.storage_id > since)

    return names - {name for name, event in built.items() if is_later(event)}


def _assets_in(instance: dg.DagsterInstance, run_id: str, type_: dg.DagsterEventType) -> set[str]:
    entries = storage.run_events(instance, run_id, {type_}) if instance.get_run_by_id(run_id) else ()
    return {asset_name(key) for entry in entries if (key := entry.get_dagster_event().asset_key)}


def time_since_end(instance: dg.DagsterInstance, run_ids: Collection[str]) -> dict[str, timedelta | None]:
    """None for a run that has not ended. One that was deleted is left out."""
    found = instance.get_run_records(dg.RunsFilter(run_ids=list(run_ids))) if run_ids else ()
    now = datetime.now(UTC).timestamp()
    return {it.dagster_run.run_id: timedelta(seconds=now - it.end_time) if it.end_time else None for it in found}


class FailedRun:
    """What a failed or cancelled run was to do, and how far it got. A node is an op, or a whole graph."""

    def __init__(self, instance: dg.DagsterInstance, run_id: str, ended_at: datetime, *, cancelled: bool) -> None:
        self.id, self.ended_at, self.cancelled = run_id, ended_at, cancelled
        self.failures = {node_name(failure.step): failure for failure in step_failures(instance, self.id)}
        # By asset: the nodes that were to build or check it, its planned and built partitions, and its planned checks.
        self.nodes, self.planned, self.built, self.checks = (defaultdict[str, set[str]](set) for _ in range(4))
        self.builder: dict[str, str] = {}
        """By asset, the step that was to build it."""
        self.explained: dict[str, set[str]] = {}
        """By step, the assets that its last try left unbuilt because of an incident further up."""
        self.started: set[str] = set()
        self.ended: dict[str, bool] = {}
        """By step, whether it ended without failing."""
        self.failed_at: dict[str, float] = {}
        """By step, when it failed."""
        self.retrying: dict[str, StepFailure] = {}
        """By node, a failed try that no good one has followed."""
        self.check_partitions = defaultdict[str, set[str]](set)
        """By asset, the partitions that its checks were planned for."""
        entries = storage.run_events(instance, self.id, _PROGRESS | _NOTES)
        self.first_timestamp = min((entry.timestamp for entry in entries), default=0)
        for entry in entries:
            self._add(entry.get_dagster_event())
            if entry.dagster_event_type == _Type.STEP_FAILURE:
                self.failed_at[entry.step_key or ""] = entry.timestamp

    def gave_up_at(self, asset: str) -> float | None:
        """When a failure ended its work on an asset. None if that work may have gone on until the run's end."""
        own = {step for step in self.started | self.failed_at.keys() if node_name(step) in self.nodes[asset]}
        if not own <= self.ended.keys():
            return None
        return max((self.failed_at[step] for step in own & self.failed_at.keys() or self.failed_at), default=None)

    def _add(self, event: dg.DagsterEvent) -> None:
        step, asset = event.step_key or "", asset_name(event.asset_key) if event.asset_key else ""
        if event.event_type == _Type.STEP_START:
            self.started.add(step)
        elif event.event_type in _ENDS:
            self.ended[step] = event.event_type != _Type.STEP_FAILURE
            if self.ended[step] and (earlier := self.retrying.get(node_name(step))) and earlier.step == step:
                del self.retrying[node_name(step)]
        elif event.event_type == _Type.STEP_UP_FOR_RETRY:
            self.explained.pop(step, None)
            # Cancelling a step that has a retry policy puts it up for retry too.
            if (error := storage.retried_error(event)) not in storage.INTERRUPTS:
                self.retrying[node_name(step)] = StepFailure(step, "crash", error)
        elif event.event_type == _Type.ENGINE_EVENT:
            if assets := storage.engine_metadata(event).get(_EXPLAINED):
                self.explained.setdefault(step, set()).update(assets.value)
            elif (note := storage.engine_metadata(event).get(CHECKING)) and note.value == EARLIER:
                # Dagster planned a materialization all the same.
                for built in [it for it, builder in self.builder.items() if builder == step and not self.built[it]]:
                    del self.planned[built], self.builder[built]
        elif event.event_type == _Type.ASSET_CHECK_EVALUATION_PLANNED:
            check = storage.planned_check(event)
            self.checks[asset_name(check.asset_key)].add(check.name)
            self.check_partitions[asset_name(check.asset_key)].update(storage.planned_partitions(event))
            self.nodes[asset_name(check.asset_key)].add(node_name(step))
        elif event.event_type == _Type.ASSET_MATERIALIZATION:
            self.built[asset].add(event.partition or WHOLE_TABLE)
        else:
            self.planned[asset].add(event.partition or WHOLE_TABLE)
            self.builder[asset] = step
            self.nodes[asset].add(node_name(step))


def failed_run(instance: dg.DagsterInstance, run_id: str) -> FailedRun | None:
    """None unless its status is that it failed or was cancelled."""
    run = instance.get_run_record_by_id(run_id)
    if run is None or not run.dagster_run.is_failure_or_canceled:
        return None
    ended_at = datetime.fromtimestamp(run.end_time or run.update_timestamp.timestamp(), UTC)
    return FailedRun(instance, run_id, ended_at, cancelled=run.dagster_run.status == dg.DagsterRunStatus.CANCELED)


def node_name(step: str) -> str:
    return step.partition(".")[0]
