"""Verdicts as the sensor reads them: one that cannot be read is a breach, and never stops the others."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import takewhile

import dagster as dg

from contracts_dagster.incidents.incident import UNREADABLE, WHOLE_TABLE, Breach
from contracts_dagster.incidents.monitor import Monitor
from contracts_dagster.incidents.signals import Signal, signal_of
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


def reading(record: dg.EventLogRecord, monitor: Monitor) -> Signal | None:
    if verdict := verdict_of(record):
        return signal_of(verdict, record.storage_id, monitor.covers_load(verdict))
    if text_of(record, VERDICT) is None:
        return None
    message = "a verdict could not be read: it is damaged, or from a later release of contracts_dagster"
    breach = Breach(name=UNREADABLE, message=message, partitions={WHOLE_TABLE: record.storage_id})
    return replace(monitor.breached(datetime.fromtimestamp(record.timestamp, UTC), [breach]), record=record.storage_id)


def verdicts_since(instance: dg.DagsterInstance, monitor: Monitor, timestamp: float) -> Iterator[Verdict]:
    """Newest first. A filter on the time would have the database read the asset's whole history."""
    records = observations(instance, dg.AssetRecordsFilter(key_of(monitor)), oldest_first=False, size=10)
    return _verdicts(takewhile(lambda record: record.timestamp >= timestamp, records))


def verdict_before(instance: dg.DagsterInstance, monitor: Monitor, timestamp: float) -> Verdict | None:
    wanted = dg.AssetRecordsFilter(key_of(monitor), before_timestamp=timestamp)
    return next(_verdicts(instance.fetch_observations(wanted, limit=20).records), None)


def key_of(monitor: Monitor) -> dg.AssetKey:
    return dg.AssetKey(monitor.path)


def _verdicts(records: Iterable[dg.EventLogRecord]) -> Iterator[Verdict]:
    return filter(None, map(verdict_of, records))
