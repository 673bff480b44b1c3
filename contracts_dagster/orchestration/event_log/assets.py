"""What Dagster itself records of an asset: its materializations, the runs that set out to build it, its checks."""

from collections.abc import Sequence
from functools import partial

import dagster as dg

from contracts_dagster.orchestration.event_log.events import LogEvent, materializations
from contracts_dagster.orchestration.internals import storage
from contracts_dagster.orchestration.internals.assets import asset_name

Attempt = tuple[str, int]
"""A run that set out to materialize an asset, and the storage id of the event that says so."""

latest_attempt = storage.latest_plan
unfinished_attempts = storage.unfulfilled_plans
"""By partition, the latest attempt where no materialization followed it."""
latest_check_result = storage.latest_evaluation
materialization_ids = partial(storage.ids_by_partition, type_=dg.DagsterEventType.ASSET_MATERIALIZATION)
"""The storage id of each partition's latest materialization."""
observation_ids = partial(storage.ids_by_partition, type_=dg.DagsterEventType.ASSET_OBSERVATION)


def latest_materialization(
    instance: dg.DagsterInstance, key: dg.AssetKey, partition: str | None = None
) -> LogEvent | None:
    return next(materializations(instance, key, asset_partitions=None if partition is None else [partition]), None)


def latest_materializations(instance: dg.DagsterInstance, keys: Sequence[dg.AssetKey]) -> dict[str, LogEvent]:
    return {asset_name(key): LogEvent.of(last) for key, _, last in storage.asset_summaries(instance, keys) if last}


def last_run_ids(instance: dg.DagsterInstance, keys: Sequence[dg.AssetKey]) -> dict[str, str | None]:
    """Assets without any event are left out."""
    return {asset_name(key): run_id for key, run_id, _ in storage.asset_summaries(instance, keys)}


def record_check_result(instance: dg.DagsterInstance, result: dg.AssetCheckEvaluation) -> None:
    instance.report_runless_asset_event(result)
