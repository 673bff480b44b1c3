"""Every use of a Dagster name that is not public. tests/orchestration/test_internals.py says which one broke."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dagster as dg
from dagster._core.event_api import EventRecordsFilter

FAILED_CHECKS_ERROR = "DagsterAssetCheckFailedError"


def observations_after(instance: dg.DagsterInstance, cursor: int | None, limit: int) -> Sequence[dg.EventLogRecord]:
    """Of all assets at once. The public `fetch_observations` costs two queries an asset."""
    wanted = EventRecordsFilter(dg.DagsterEventType.ASSET_OBSERVATION, after_cursor=cursor)
    return instance.event_log_storage.get_event_records(wanted, limit=limit, ascending=True)


def latest_observation_id(instance: dg.DagsterInstance) -> int:
    wanted = EventRecordsFilter(dg.DagsterEventType.ASSET_OBSERVATION)
    return max((record.storage_id for record in instance.event_log_storage.get_event_records(wanted, 1)), default=0)


def step_failures(
    instance: dg.DagsterInstance, run_id: str
) -> Iterator[tuple[str, str, Mapping[str, dg.MetadataValue[Any]]]]:
    """Each failed step's key, the class of its exception, and the metadata of its `Failure`."""
    for entry in instance.all_logs(run_id, of_type=dg.DagsterEventType.STEP_FAILURE):
        failure = entry.get_dagster_event().step_failure_data
        error = failure.error.cause if failure.error and failure.error.cause else failure.error
        metadata = failure.user_failure_data.metadata if failure.user_failure_data else {}
        yield entry.step_key or "", (error.cls_name if error else None) or "unknown", metadata
