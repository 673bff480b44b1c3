"""The parts of Dagster's event log that its public API does not reach. Only `event_log/` may use them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import dagster as dg
from dagster._core.event_api import PartitionKeyFilter
from dagster._core.events import EngineEventData
from dagster._core.instance.utils import RUNLESS_JOB_NAME

FAILED_CHECKS_ERROR = "DagsterAssetCheckFailedError"
WILL_RETRY_TAG = "dagster/will_retry"
PARENT_RUN_TAG = "dagster/parent_run_id"
SCHEDULE_TAG = "dagster/schedule_name"
BACKFILL_TAGS = ("dagster/root_backfill_id", "dagster/backfill")
INTERRUPTS = ("DagsterExecutionInterruptedError", "KeyboardInterrupt")
DATA_VERSION_TAG = "dagster/data_version"
INPUT_VERSION_TAG = "dagster/input_data_version/"

instance_in = dg.DagsterInstance.from_config


def fetch_all_observations(
    instance: dg.DagsterInstance, after: int | None, limit: int, cursor: str | None, ascending: bool
) -> dg.EventRecordsResult:
    """Of all assets by one query, where `fetch_observations` costs two an asset. The cursor only goes forwards."""
    wanted = dg.EventRecordsFilter(dg.DagsterEventType.ASSET_OBSERVATION, after_cursor=int(cursor) if cursor else after)
    records = instance.event_log_storage.get_event_records(wanted, limit=limit, ascending=ascending)
    return dg.EventRecordsResult(records, str(records[-1].storage_id) if records else "", len(records) == limit)


def last_asset_event_id(instance: dg.DagsterInstance, before: float) -> int:
    types = (dg.DagsterEventType.ASSET_OBSERVATION, dg.DagsterEventType.ASSET_MATERIALIZATION)
    filters = (dg.EventRecordsFilter(type_, before_timestamp=before) for type_ in types)
    found = (instance.event_log_storage.get_event_records(wanted, limit=1) for wanted in filters)
    return max((record.storage_id for records in found for record in records), default=0)


def input_load_times(instance: dg.DagsterInstance, run_id: str, step: str) -> dict[str, tuple[float, float]]:
    """By input, the times between which the step's present try loaded it."""
    kind = dg.DagsterEventType
    types = {kind.STEP_START, kind.STEP_RESTARTED, kind.LOADED_INPUT}
    own: list[dg.EventLogEntry] = []
    # Its events are nearly always among the run's last, and a run may have thousands of steps.
    for limit in (50, None):
        records = instance.get_records_for_run(run_id, of_type=types, limit=limit, ascending=False).records
        own = [record.event_log_entry for record in records if record.event_log_entry.step_key == step]
        if any(entry.dagster_event_type != kind.LOADED_INPUT for entry in own):
            break
    found = {}
    for entry, before in pairwise(own):
        if entry.dagster_event_type != kind.LOADED_INPUT:
            break
        loaded: Any = entry.get_dagster_event().event_specific_data
        found[loaded.input_name] = before.timestamp, entry.timestamp
    return found


def asset_event(record: dg.EventLogRecord) -> dg.AssetObservation | dg.AssetMaterialization | None:
    return record.asset_observation or record.asset_materialization


def asset_summaries(
    instance: dg.DagsterInstance, keys: Sequence[dg.AssetKey]
) -> Iterator[tuple[dg.AssetKey, str | None, dg.EventLogRecord | None]]:
    """The last run and the last materialization of each of these assets that Dagster knows, by one query."""
    for entry in (record.asset_entry for record in (instance.get_asset_records(keys) if keys else ())):
        yield entry.asset_key, entry.last_run_id, entry.last_materialization_record


def ids_by_partition(instance: dg.DagsterInstance, key: dg.AssetKey, type_: dg.DagsterEventType) -> Mapping[str, int]:
    return instance.get_latest_storage_id_by_partition(key, type_)


def latest_plan(instance: dg.DagsterInstance, key: dg.AssetKey) -> tuple[str, int] | None:
    planned = instance.get_latest_planned_materialization_info(key)
    return (planned.run_id, planned.storage_id) if planned else None


def unfulfilled_plans(instance: dg.DagsterInstance, key: dg.AssetKey) -> Mapping[str, tuple[str, int]]:
    return instance.event_log_storage.get_latest_asset_partition_materialization_attempts_without_materializations(key)


def latest_check_rows(
    instance: dg.DagsterInstance, keys: Sequence[dg.AssetCheckKey], partition: Sequence[str | None]
) -> dict[str, tuple[str, str | None, dg.AssetCheckEvaluation | None]]:
    """By check: the run, partition and result of its last execution. `partition` holds one key, or none for any."""
    wanted = PartitionKeyFilter(key=partition[0]) if partition else None
    rows = instance.event_log_storage.get_latest_asset_check_execution_by_key(keys, wanted)
    # The `evaluation` of a row that is still planned is the plan.
    return {
        key.name: (row.run_id, row.partition, None if row.status.value == "PLANNED" else row.evaluation)
        for key, row in rows.items()
    }


def last_evaluations(
    instance: dg.DagsterInstance, keys: Sequence[dg.AssetCheckKey]
) -> dict[str, dg.AssetCheckEvaluation]:
    summaries = instance.event_log_storage.get_asset_check_summary_records(keys) if keys else {}
    rows = {key.name: summary.last_completed_check_execution_record for key, summary in summaries.items()}
    return {name: row.evaluation for name, row in rows.items() if row and row.evaluation}


def report_evaluation(instance: dg.DagsterInstance, result: dg.AssetCheckEvaluation, run_id: str) -> None:
    """As a result of that run, and of none of its steps."""
    type_ = dg.DagsterEventType.ASSET_CHECK_EVALUATION
    instance.report_dagster_event(dg.DagsterEvent(type_.value, RUNLESS_JOB_NAME, event_specific_data=result), run_id)


def run_events(
    instance: dg.DagsterInstance, run_id: str, types: set[dg.DagsterEventType]
) -> Sequence[dg.EventLogEntry]:
    return instance.all_logs(run_id, of_type=types)


def schedule_names(instance: dg.DagsterInstance) -> list[str]:
    """Of those that have launched a run which is still there."""
    return sorted(name for _, names in instance.get_run_tags([SCHEDULE_TAG]) for name in names)


def snapshot_id(run: dg.DagsterRun) -> str | None:
    return run.job_snapshot_id


def op_names(instance: dg.DagsterInstance, snapshot: str | None) -> list[str]:
    """Of a job as it was when it ran. Empty where that is not stored."""
    return (
        list(instance.get_job_snapshot(snapshot).node_names) if snapshot and instance.has_job_snapshot(snapshot) else []
    )


def has_retries_left(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """Whether Dagster would retry this run if a step failed. Dagster+ hides its settings, so only tags tell there."""
    settings = instance.get_settings("run_retries")
    if not (settings.get("enabled") or instance.event_log_storage.handles_run_events_in_store_event):
        return False
    on_steps = run.tags.get("dagster/retry_on_asset_or_op_failure", settings.get("retry_on_asset_or_op_failure", True))
    try:
        most = int(run.tags.get("dagster/max_retries", settings.get("max_retries", 0)))
        left = most > int(run.tags.get("dagster/retry_number", 0))
    except ValueError:
        return False
    return left and str(on_steps).lower() not in ("false", "none", "0", "")


def is_from_failure(run: dg.DagsterRun) -> bool:
    """Whether it re-executes its parent from failure. Python's `from_failure` is only a choice of steps, and is not."""
    return run.is_resume_retry


def retried_error(event: dg.DagsterEvent) -> str:
    """The class of the exception for which a step is tried again."""
    error = event.step_retry_data.error
    return ((error.cause or error).cls_name if error else None) or "unknown"


def planned_check(event: dg.DagsterEvent) -> dg.AssetCheckKey:
    return dg.AssetCheckKey(event.asset_check_planned_data.asset_key, event.asset_check_planned_data.check_name)


def planned_partitions(event: dg.DagsterEvent) -> list[str]:
    subset = event.asset_check_planned_data.partitions_subset
    return list(subset.get_partition_keys()) if subset else []


def report_engine_event(
    instance: dg.DagsterInstance, run: dg.DagsterRun, step: str, message: str, metadata: Mapping[str, Any]
) -> None:
    instance.report_engine_event(message, run, EngineEventData(metadata), step_key=step)


def engine_metadata(event: dg.DagsterEvent) -> Mapping[str, dg.MetadataValue[Any]]:
    return event.engine_event_data.metadata if event.event_specific_data else {}


def failure_details(event: dg.DagsterEvent) -> tuple[str, Mapping[str, dg.MetadataValue[Any]]]:
    """The class of the exception that failed a step, and the metadata of its `Failure`."""
    failure = event.step_failure_data
    error = failure.error.cause if failure.error and failure.error.cause else failure.error
    metadata = failure.user_failure_data.metadata if failure.user_failure_data else {}
    return (error.cls_name if error else None) or "unknown", metadata


def storage_folder(instance: dg.DagsterInstance) -> Path:
    return Path(instance.storage_directory()).resolve()


def sqlite_files(instance: dg.DagsterInstance, run_id: str | None) -> list[Path]:
    """Where the event log is SQLite with a file for each run: the file of all assets' events, and that run's."""
    path_for_shard = getattr(instance.event_log_storage, "path_for_shard", None)
    return [Path(path_for_shard(shard)) for shard in ("index", run_id) if shard] if path_for_shard else []


def step_key(record: dg.EventLogRecord) -> str | None:
    return record.event_log_entry.step_key
