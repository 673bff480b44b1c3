"""Verdicts and overrides in Dagster's event log, which is their only store. Each is an `AssetObservation`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import dagster as dg

from contracts_dagster.model.verdict import Override, Verdict
from contracts_dagster.orchestration import internals

VERDICT = "contracts/verdict"
OVERRIDE = "contracts/override"
"""The run tag that lets a run past the guard, and the metadata key of its record."""
_DATA_VERSION = "dagster/data_version"
_LARGEST_PAGE = 1000


@dataclass(frozen=True)
class Recorded:
    id: int
    """The storage id. It rises with time, across all assets."""
    verdict: Verdict


@dataclass(frozen=True)
class Page:
    verdicts: tuple[Recorded, ...]
    cursor: int
    has_more: bool


def record(instance: dg.DagsterInstance, verdict: Verdict, key: dg.AssetKey | None = None) -> None:
    """Stores a verdict at once. It is runless because what a step logs just before it raises is lost."""
    failed = [outcome.name for outcome in verdict.outcomes if outcome.breached]
    state = f"breaks {', '.join(failed)}" if failed else f"holds on {len(verdict.outcomes)} clauses"
    words = f"{verdict.contract} {verdict.version}: {'the table' if verdict.published else 'a rejected load'} {state}"
    metadata = {VERDICT: _folded(verdict.dumps())}
    _observe(instance, key or dg.AssetKey.from_user_string(verdict.asset), verdict.partition, words, metadata)


def record_override(instance: dg.DagsterInstance, override: Override, key: dg.AssetKey) -> None:
    words = f"{', '.join(override.children)} went ahead over {', '.join(override.clauses)}: {override.reason}"
    _observe(instance, key, None, words, {OVERRIDE: _folded(override.dumps())})


def verdicts_after(instance: dg.DagsterInstance, cursor: int | None, limit: int = 500) -> Page:
    """The next verdicts of all assets, oldest first, by one indexed query. `limit` counts every observation."""
    records = internals.observations_after(instance, cursor, limit)
    return Page(tuple(_verdicts(records)), records[-1].storage_id if records else cursor or 0, len(records) == limit)


def latest_cursor(instance: dg.DagsterInstance) -> int:
    """The cursor after which `verdicts_after` gives only what is yet to come."""
    return internals.latest_observation_id(instance)


def verdicts_of(
    instance: dg.DagsterInstance,
    key: dg.AssetKey,
    *,
    partitions: Sequence[str] | None = None,
    after: int | None = None,
    since: datetime | None = None,
    oldest_first: bool = False,
) -> Iterator[Recorded]:
    """One asset's verdicts, newest first. They are fetched as they are consumed, so stop when you have enough."""
    wanted = dg.AssetRecordsFilter(
        key, asset_partitions=partitions, after_storage_id=after, after_timestamp=since.timestamp() if since else None
    )
    return _verdicts(_observations(instance, wanted, oldest_first))


def verdicts_with_ids(instance: dg.DagsterInstance, key: dg.AssetKey, ids: Sequence[int]) -> Iterator[Recorded]:
    for start in range(0, len(ids), _LARGEST_PAGE):
        wanted = dg.AssetRecordsFilter(key, storage_ids=ids[start : start + _LARGEST_PAGE])
        yield from _verdicts(instance.fetch_observations(wanted, limit=_LARGEST_PAGE).records)


def latest_materialization(
    instance: dg.DagsterInstance, key: dg.AssetKey, partition: str | None = None
) -> dg.EventLogRecord | None:
    wanted = dg.AssetRecordsFilter(key, asset_partitions=None if partition is None else [partition])
    return next(iter(instance.fetch_materializations(wanted, limit=1).records), None)


def overrides_of(instance: dg.DagsterInstance, key: dg.AssetKey) -> Iterator[Override]:
    """The overrides of one contracted asset, oldest first."""
    return _overrides(_observations(instance, dg.AssetRecordsFilter(key), oldest_first=True))


def all_overrides(instance: dg.DagsterInstance) -> Iterator[Override]:
    """The overrides of every asset, oldest first."""
    return _overrides(_all_observations(instance))


def _all_observations(instance: dg.DagsterInstance) -> Iterator[dg.EventLogRecord]:
    cursor = None
    while records := internals.observations_after(instance, cursor, _LARGEST_PAGE):
        yield from records
        cursor = records[-1].storage_id


def _folded(json: str) -> dg.MarkdownMetadataValue:
    """The UI shows text in full, and Markdown behind a click. Indented, it is a code block there and still JSON."""
    return dg.MetadataValue.md(f"    {json}")


def _observe(
    instance: dg.DagsterInstance,
    key: dg.AssetKey,
    partition: str | None,
    description: str,
    metadata: dict[str, dg.MarkdownMetadataValue],
) -> None:
    # An observation without the data version of the one before would make the children of a source look stale.
    wanted = dg.AssetRecordsFilter(key, asset_partitions=None if partition is None else [partition])
    events = [*instance.fetch_observations(wanted, 1).records, *instance.fetch_materializations(wanted, 1).records]
    last = max(events, key=lambda event: event.storage_id, default=None)
    previous = last and (last.asset_observation or last.asset_materialization)
    carried = (previous.tags or {}) if previous else {}
    tags = {name: value for name, value in carried.items() if name.startswith(_DATA_VERSION)}
    instance.report_runless_asset_event(dg.AssetObservation(key, description, metadata, partition, tags))


def _observations(
    instance: dg.DagsterInstance, wanted: dg.AssetRecordsFilter, oldest_first: bool
) -> Iterator[dg.EventLogRecord]:
    cursor, size = None, 8
    while True:
        page = instance.fetch_observations(wanted, limit=size, cursor=cursor, ascending=oldest_first)
        yield from page.records
        if not page.has_more:
            return
        cursor, size = page.cursor, min(size * 8, _LARGEST_PAGE)


def _verdicts(records: Iterable[dg.EventLogRecord]) -> Iterator[Recorded]:
    return (Recorded(storage_id, Verdict.loads(text)) for storage_id, text in _texts(records, VERDICT))


def _overrides(records: Iterable[dg.EventLogRecord]) -> Iterator[Override]:
    seen = set()
    for _, text in _texts(records, OVERRIDE):
        override = Override.loads(text)
        # Each op of a graph asset, and each retry, passes the guard by itself.
        if (identity := (override.run_id, override.asset, override.children, override.clauses)) not in seen:
            seen.add(identity)
            yield override


def _texts(records: Iterable[dg.EventLogRecord], name: str) -> Iterator[tuple[int, str]]:
    for entry in records:
        if entry.asset_observation and name in entry.asset_observation.metadata:
            yield entry.storage_id, str(entry.asset_observation.metadata[name].value)
