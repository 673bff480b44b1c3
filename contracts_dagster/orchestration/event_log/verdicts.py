"""Stores and reads verdicts and overrides. Each is an `AssetObservation` of the contracted asset."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from typing import Any

import dagster as dg

from contracts_dagster.model import Override, Verdict
from contracts_dagster.model.bookmark import Bookmark
from contracts_dagster.orchestration.event_log import events, long_texts, verdict_texts
from contracts_dagster.orchestration.event_log.events import LogEvent, events_after, if_readable, observations
from contracts_dagster.orchestration.event_log.packing import cut_to, size_of
from contracts_dagster.orchestration.internals import storage
from contracts_dagster.orchestration.markdown import INLINE_LENGTH, code_block, escaped

VERDICT = "contracts/verdict"
RESULT, FAILED_IN = "contracts/result", "contracts/failed_in"
"""Beside a verdict, for people: the asset's page and the view of a partition show metadata, and no description."""
OVERRIDE = "contracts/override"
"""The run tag that lets a run past the guard, and the metadata key of its record."""
OFFSETS = "contracts/offsets"
"""Beside a verdict on a stream: by partition, the first offset that has not been judged. Users' assets read it."""
AFFECTED = "contracts/affected"
"""The metadata key that says that an asset was built from a breach."""


@dataclass(frozen=True)
class StoredVerdict:
    storage_id: int
    verdict: Verdict


def record(
    instance: dg.DagsterInstance, verdict: Verdict, key: dg.AssetKey | None = None, standing: Collection[str] = ()
) -> None:
    """Stores a verdict at once. It is runless because what a step logs just before it raises is lost.

    `standing` names what the table is known to break besides.
    """
    key = key or dg.AssetKey(verdict.asset.split("/"))
    shown: dict[str, Any] = {RESULT: dg.MetadataValue.md(verdict_texts.result(verdict, standing))}
    if verdict.run_id and any(outcome.breached for outcome in verdict.outcomes):
        shown[FAILED_IN] = dg.MetadataValue.dagster_run(verdict.run_id)
    # A short one is shown as one wide line, which pushes the failures out of sight. A long one is behind a click.
    text = verdict.dumps().ljust(0 if all(it.status == "pass" for it in verdict.outcomes) else INLINE_LENGTH)
    metadata = shown | _json(VERDICT, text) | offsets_metadata(verdict.bookmark)
    short = {VERDICT: _short(verdict).dumps()} if len(text) > long_texts.LONGEST_SHORT_FORM // 2 else {}
    _observe(instance, key, verdict.partition, verdict_texts.headline(verdict, standing), metadata, short)


def _short(verdict: Verdict) -> Verdict:
    """Its worst outcomes. It has no pass, so whoever reads only this must judge the other clauses."""
    worst = sorted(verdict.outcomes, key=lambda it: (not it.blocks, not it.breached))
    kept = [replace(it, message=cut_to(it.message, 200), profile=None) for it in worst[:50] if it.status != "pass"]
    short = replace(verdict, outcomes=tuple(kept), bookmark=None, rows=None, source=None)
    while len(short.outcomes) > 1 and size_of(short.dumps()) > long_texts.LONGEST_SHORT_FORM:
        short = replace(short, outcomes=short.outcomes[: len(short.outcomes) // 2])
    return short


def offsets_metadata(bookmark: Bookmark | None) -> dict[str, Any]:
    if bookmark is None:
        return {}
    return {OFFSETS: dg.MetadataValue.json({str(number): offset for number, offset in enumerate(bookmark.judged)})}


def record_override(instance: dg.DagsterInstance, override: Override, key: dg.AssetKey) -> None:
    words = f"{', '.join(override.children)} went ahead over {', '.join(override.clauses)}: {override.reason}"
    short = replace(override, children=override.children[:20], clauses=override.clauses[:20])
    short = replace(short, reason=cut_to(override.reason, 2000))
    _observe(instance, key, None, words, _json(OVERRIDE, override.dumps()), {OVERRIDE: short.dumps()})


def record_affected(instance: dg.DagsterInstance, key: dg.AssetKey, words: str) -> None:
    """For the asset's page in the UI, where that was found too late for its materialization to say so."""
    _observe(instance, key, None, words, {AFFECTED: dg.MetadataValue.text(words)})


def verdict_in(event: LogEvent) -> Verdict | None:
    """None for any other observation. Raises if the verdict cannot be read."""
    return Verdict.loads(str(event.metadata[VERDICT].value)) if VERDICT in event.metadata else None


def verdicts_of(
    instance: dg.DagsterInstance, key: dg.AssetKey, partitions: Sequence[str] | None = None
) -> Iterator[StoredVerdict]:
    """Newest first."""
    return _verdicts(observations(instance, key, asset_partitions=partitions))


def readable_verdicts_since(instance: dg.DagsterInstance, key: dg.AssetKey, timestamp: float) -> Iterator[Verdict]:
    """Newest first. A filter on the time would have the database read the asset's whole history."""
    return _readable(takewhile(lambda event: event.timestamp >= timestamp, observations(instance, key)))


def readable_verdicts_between(
    instance: dg.DagsterInstance, key: dg.AssetKey, after: int, before: int
) -> Iterator[Verdict]:
    """Newest first, between two storage ids."""
    return _readable(observations(instance, key, after_storage_id=after, before_storage_id=before))


def readable_verdict_before(instance: dg.DagsterInstance, key: dg.AssetKey, timestamp: float) -> Verdict | None:
    return next(_readable(islice(observations(instance, key, first_page=20, before_timestamp=timestamp), 20)), None)


def readable_verdict_at(instance: dg.DagsterInstance, key: dg.AssetKey, position: int) -> Verdict | None:
    return next(_readable(observations(instance, key, storage_ids=[position])), None)


def overrides(instance: dg.DagsterInstance, key: dg.AssetKey | None = None) -> Iterator[Override]:
    """Of one contracted asset or of all, oldest first."""
    seen = set()
    for event in observations(instance, key, oldest_first=True) if key else events_after(instance, None):
        if OVERRIDE in event.metadata:
            override = Override.loads(str(event.metadata[OVERRIDE].value))
            # Each op of a graph asset, and each retry, passes the guard by itself.
            if (identity := (override.run_id, override.asset, override.children, override.clauses)) not in seen:
                seen.add(identity)
                yield override


def _observe(
    instance: dg.DagsterInstance,
    key: dg.AssetKey,
    partition: str | None,
    description: str,
    metadata: Mapping[str, Any],
    short: Mapping[str, str] | None = None,
) -> None:
    # An observation without the data version of the one before would make the children of a source look stale.
    observed = observations(instance, key, first_page=1, asset_partitions=None if partition is None else [partition])
    earlier = filter(None, (next(observed, None), events.latest_materialization(instance, key, partition)))
    last = max(earlier, key=lambda event: event.storage_id, default=None)
    tags = {tag: value for tag, value in last.tags.items() if tag.startswith(storage.DATA_VERSION_TAG)} if last else {}
    events.observe(instance, dg.AssetObservation(key, escaped(description), metadata, partition, tags), short)


def _json(name: str, json: str) -> dict[str, Any]:
    # The UI shows text in full, and Markdown behind a click.
    return {name: dg.MetadataValue.md(code_block(json))}


def _verdicts(found: Iterable[LogEvent]) -> Iterator[StoredVerdict]:
    return (StoredVerdict(event.storage_id, verdict) for event in found if (verdict := verdict_in(event)))


def _readable(found: Iterable[LogEvent]) -> Iterator[Verdict]:
    return (verdict for event in found if (verdict := if_readable(verdict_in, event)))
