"""The one reader of the log's events. It fetches pages as events are consumed, so stop when you have enough."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar

import dagster as dg

from contracts_dagster.model import ContractError
from contracts_dagster.orchestration.event_log import long_texts
from contracts_dagster.orchestration.internals import storage
from contracts_dagster.orchestration.internals.assets import asset_name

OBSERVATIONS = "observations"
STREAMS: dict[str, Any] = {
    "failed": dg.DagsterEventType.RUN_FAILURE,
    "cancelled": dg.DagsterEventType.RUN_CANCELED,
    OBSERVATIONS: dg.DagsterEventType.ASSET_OBSERVATION,
}
"""The types of event that the sensor follows, by their names in its cursor."""
_FULL_PAGE = 250
T = TypeVar("T")
Attempt = tuple[str, int]
"""A run that set out to materialize an asset, and the storage id of the event that says so."""

input_load_times = storage.input_load_times
latest_attempt = storage.latest_plan
unfinished_attempts = storage.unfulfilled_plans
"""By partition, the latest attempt where no materialization followed it."""
materialization_ids = partial(storage.ids_by_partition, type_=dg.DagsterEventType.ASSET_MATERIALIZATION)
"""The storage id of each partition's latest materialization."""
observation_ids = partial(storage.ids_by_partition, type_=dg.DagsterEventType.ASSET_OBSERVATION)


@dataclass(frozen=True)
class LogEvent:
    storage_id: int
    """It rises with time, across all assets and runs."""
    run_id: str
    timestamp: float
    asset: str
    partition: str | None
    metadata: Mapping[str, dg.MetadataValue[Any]]
    tags: Mapping[str, str]
    step_key: str | None = None
    shortened: bool = False
    """Whether its long texts are lost, so that it has only their short forms."""

    @classmethod
    def of(cls, record: dg.EventLogRecord) -> "LogEvent":
        entry, event = record.event_log_entry, storage.asset_event(record)
        head = record.storage_id, entry.run_id, entry.timestamp
        if event is None:
            return cls(*head, "", None, {}, {})
        return cls(
            *head,
            asset_name(event.asset_key),
            event.partition,
            event.metadata,
            event.tags or {},
            storage.step_key(record),
        )

    @property
    def at(self) -> datetime:
        return datetime.fromtimestamp(self.timestamp, UTC)


def observations(
    instance: dg.DagsterInstance, key: dg.AssetKey, *, oldest_first: bool = False, first_page: int = 8, **where: Any
) -> Iterator[LogEvent]:
    """Newest first by default. `where` holds the arguments of `AssetRecordsFilter`."""
    fetch = partial(instance.fetch_observations, dg.AssetRecordsFilter(key, **where))
    return _whole(instance, _paged(fetch, oldest_first, first_page))


def observe(
    instance: dg.DagsterInstance, observation: dg.AssetObservation, short: Mapping[str, str] | None = None
) -> None:
    """Of any size. `short` has what to show in place of the texts in its metadata, should they not fit in an event."""
    instance.report_runless_asset_event(long_texts.fitted(instance, observation, short or {}))


def materializations(
    instance: dg.DagsterInstance, key: dg.AssetKey, *, first_page: int = 1, **where: Any
) -> Iterator[LogEvent]:
    """Newest first."""
    return _paged(partial(instance.fetch_materializations, dg.AssetRecordsFilter(key, **where)), False, first_page)


def latest_materialization(
    instance: dg.DagsterInstance, key: dg.AssetKey, partition: str | None = None
) -> LogEvent | None:
    return next(materializations(instance, key, asset_partitions=None if partition is None else [partition]), None)


def latest_materializations(instance: dg.DagsterInstance, keys: Sequence[dg.AssetKey]) -> dict[str, LogEvent]:
    return {asset_name(key): LogEvent.of(last) for key, _, last in storage.asset_summaries(instance, keys) if last}


def last_run_ids(instance: dg.DagsterInstance, keys: Sequence[dg.AssetKey]) -> dict[str, str | None]:
    """Assets without any event are left out."""
    return {asset_name(key): run_id for key, run_id, _ in storage.asset_summaries(instance, keys)}


def events_after(instance: dg.DagsterInstance, after: int | None, stream: str = OBSERVATIONS) -> Iterator[LogEvent]:
    """Of all assets or runs, oldest first."""
    return _whole(instance, _paged(_stream(instance, stream, after), True, _FULL_PAGE))


def latest_id(instance: dg.DagsterInstance, stream: str) -> int:
    return next((event.storage_id for event in _paged(_stream(instance, stream, None), False, 1)), 0)


def position_at(instance: dg.DagsterInstance, timestamp: float) -> int:
    """The id of the last observation or materialization, of any asset, before a time."""
    return storage.last_asset_event_id(instance, timestamp)


def if_readable(decode: Callable[[LogEvent], T], event: LogEvent) -> T | None:
    """None where what the event holds is damaged, or in the format of a later release."""
    try:
        return decode(event)
    except (ContractError, ValueError, LookupError, TypeError, AttributeError):
        return None


def _whole(instance: dg.DagsterInstance, found: Iterator[LogEvent]) -> Iterator[LogEvent]:
    """With their long texts. Where those are lost, the short forms stay."""

    def restored(event: LogEvent) -> LogEvent:
        return replace(event, metadata=long_texts.restored(instance, event.metadata))

    for it in found:
        yield if_readable(restored, it) or replace(it, shortened=True) if long_texts.KEY in it.metadata else it


def _stream(instance: dg.DagsterInstance, stream: str, after: int | None) -> Callable[..., dg.EventRecordsResult]:
    if stream == OBSERVATIONS:
        return partial(storage.fetch_all_observations, instance, after)
    wanted = dg.RunStatusChangeRecordsFilter(STREAMS[stream], after_storage_id=after)
    return partial(instance.fetch_run_status_changes, wanted)


def _paged(fetch: Callable[..., dg.EventRecordsResult], oldest_first: bool, size: int) -> Iterator[LogEvent]:
    """The pages grow, since most readers want only the first few events."""
    cursor = None
    while True:
        page = fetch(limit=size, cursor=cursor, ascending=oldest_first)
        yield from map(LogEvent.of, page.records)
        if not page.has_more:
            return
        cursor, size = page.cursor, min(size * 10, _FULL_PAGE)
