"""Verdicts as the sensor reads them: one that cannot be read is a breach, and never stops the others."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import takewhile

import dagster as dg

from contracts_dagster.incidents.fold import Signal, signal_of
from contracts_dagster.incidents.incident import UNREADABLE, WHOLE, Breach
from contracts_dagster.incidents.watch import Watch
from contracts_dagster.model.problems import ContractError
from contracts_dagster.model.verdict import Verdict
from contracts_dagster.orchestration.event_log.journal import observations, text_of
from contracts_dagster.orchestration.event_log.verdicts import VERDICT

UNREADABLE_TEXT = (ContractError, ValueError, LookupError, TypeError, AttributeError)
"""What reading a stored text raises if it is damaged, or of a later format."""


def verdict_of(record: dg.EventLogRecord) -> Verdict | None:
    try:
        return Verdict.loads(text) if (text := text_of(record, VERDICT)) else None
    except UNREADABLE_TEXT:
        return None


def reading(record: dg.EventLogRecord, watch: Watch) -> Signal | None:
    if verdict := verdict_of(record):
        return signal_of(verdict, record.storage_id, watch.judges_data(verdict))
    if text_of(record, VERDICT) is None:
        return None
    message = "a verdict could not be read: it is damaged, or from a later release of contracts_dagster"
    breach = Breach(name=UNREADABLE, message=message, partitions={WHOLE: record.storage_id})
    return replace(watch.breached(datetime.fromtimestamp(record.timestamp, UTC), [breach]), record=record.storage_id)


def verdicts_since(instance: dg.DagsterInstance, watch: Watch, timestamp: float) -> Iterator[Verdict]:
    """Newest first. A filter on the time would have the database read the asset's whole history."""
    records = observations(instance, dg.AssetRecordsFilter(key_of(watch)), oldest_first=False, size=10)
    return _verdicts(takewhile(lambda record: record.timestamp >= timestamp, records))


def verdict_before(instance: dg.DagsterInstance, watch: Watch, timestamp: float) -> Verdict | None:
    wanted = dg.AssetRecordsFilter(key_of(watch), before_timestamp=timestamp)
    return next(_verdicts(instance.fetch_observations(wanted, limit=20).records), None)


def key_of(watch: Watch) -> dg.AssetKey:
    return dg.AssetKey(watch.path)


def _verdicts(records: Iterable[dg.EventLogRecord]) -> Iterator[Verdict]:
    return filter(None, map(verdict_of, records))
