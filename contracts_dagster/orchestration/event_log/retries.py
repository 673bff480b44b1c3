"""Whether Dagster tries a run again, and how that went."""

from datetime import UTC, datetime, timedelta
from typing import Literal

import dagster as dg

from contracts_dagster.orchestration.internals import storage

Retry = Literal["none", "awaited", "passed", "failed"]
"""`failed`: the last try failed, or was cancelled, deleted or never launched."""
PATIENCE = timedelta(minutes=10)
"""Dagster drops some retries without a trace: those of a job that was renamed, or of a backfill that has ended."""


def retry_of(instance: dg.DagsterInstance, run_id: str, now: datetime) -> Retry:
    """It is `awaited` too for a run that has not ended, and would be retried if it failed."""
    record, first = instance.get_run_record_by_id(run_id), True
    while record:
        run = record.dagster_run
        if run.is_success:
            return "none" if first else "passed"
        if not first and not run.is_finished and _failed_at(instance, record) is None:
            return "awaited"
        if run.status == dg.DagsterRunStatus.CANCELED or not _will_retry(instance, run):
            break
        retries = instance.get_run_records(dg.RunsFilter(tags={storage.PARENT_RUN_TAG: run.run_id}), limit=1)
        if not retries:
            failed = _failed_at(instance, record)
            return "awaited" if failed is None or now - failed < PATIENCE else "failed"
        record, first = retries[0], False
    return "none" if first else "failed"


def _will_retry(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    # Dagster stores a run's failure event, then its status, and only then this tag.
    if storage.WILL_RETRY_TAG in run.tags:
        return run.tags[storage.WILL_RETRY_TAG] == "true"
    return storage.has_retries_left(instance, run)


def _failed_at(instance: dg.DagsterInstance, record: dg.RunRecord) -> datetime | None:
    """By its event where it has no end time: the process may have died before it stored the status."""
    if record.end_time:
        return datetime.fromtimestamp(record.end_time, UTC)
    found = storage.run_events(instance, record.dagster_run.run_id, {dg.DagsterEventType.RUN_FAILURE})
    return datetime.fromtimestamp(found[0].timestamp, UTC) if found else None
