"""The sensor's journal and people's requests, as observations of two asset keys that no code defines."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

import dagster as dg

from contracts_dagster.incidents import stored
from contracts_dagster.incidents.incident import Incident
from contracts_dagster.incidents.requests import REQUEST_TYPES, Request
from contracts_dagster.incidents.state import DrillReceipt, JournalEntry, RoutedAlert

JOURNAL = dg.AssetKey(["contracts_dagster", "incidents"])
REQUESTS = dg.AssetKey(["contracts_dagster", "requests"])
ENTRY = "contracts/journal"


@dataclass(frozen=True)
class EntryChanges:
    """An entry without the state, which is most of it and of use only in the last."""

    resolved: tuple[Incident, ...] = ()
    alerts: tuple[RoutedAlert, ...] = ()
    receipts: tuple[DrillReceipt, ...] = ()


@dataclass(frozen=True)
class StoredEntry:
    id: int
    journal: str
    text: str

    @property
    def assets(self) -> object:
        """Whatever the format, since another code location may run a later release."""
        return json.loads(self.text).get("assets")

    def entry(self) -> JournalEntry:
        return stored.loads(JournalEntry, self.text)

    def news(self) -> EntryChanges:
        return stored.loads(EntryChanges, self.text)


def write_entry(instance: dg.DagsterInstance, entry: JournalEntry) -> None:
    words = f"{len(entry.state.open)} open incidents, {len(entry.alerts)} new alerts"
    metadata = {ENTRY: dg.MetadataValue.text(stored.dumps(entry))}
    instance.report_runless_asset_event(dg.AssetObservation(JOURNAL, words, metadata, entry.cursor.journal))


def entries(
    instance: dg.DagsterInstance, journal: str | None = None, *, after: int | None = None, oldest_first: bool = False
) -> Iterator[StoredEntry]:
    """Of one sensor or of all, newest first, fetched as they are consumed."""
    wanted = dg.AssetRecordsFilter(JOURNAL, asset_partitions=[journal] if journal else None, after_storage_id=after)
    for record in observations(instance, wanted, oldest_first, size=20 if oldest_first else 1):
        if text := text_of(record, ENTRY):
            yield StoredEntry(record.storage_id, record.partition_key or "", text)


def write_request(instance: dg.DagsterInstance, request: Request) -> None:
    name = next(name for name, kind in REQUEST_TYPES.items() if isinstance(request, kind))
    metadata = {name: dg.MetadataValue.text(stored.dumps(request))}
    instance.report_runless_asset_event(dg.AssetObservation(REQUESTS, name, metadata))


def request_of(record: dg.EventLogRecord) -> Request | None:
    return next(
        (stored.loads(kind, text) for name, kind in REQUEST_TYPES.items() if (text := text_of(record, name))), None
    )


def observations(
    instance: dg.DagsterInstance, wanted: dg.AssetRecordsFilter, oldest_first: bool = True, size: int = 50
) -> Iterator[dg.EventLogRecord]:
    cursor = None
    while True:
        page = instance.fetch_observations(wanted, limit=size, cursor=cursor, ascending=oldest_first)
        yield from page.records
        if not page.has_more:
            return
        cursor, size = page.cursor, min(size * 10, 200)


def text_of(record: dg.EventLogRecord, name: str) -> str | None:
    metadata = record.asset_observation.metadata if record.asset_observation else {}
    return str(metadata[name].value) if name in metadata else None
