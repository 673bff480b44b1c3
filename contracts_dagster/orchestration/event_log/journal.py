"""The sensor's journal and people's requests, as observations of two asset keys that no code defines."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import dagster as dg

from contracts_dagster.incidents import stored
from contracts_dagster.incidents.requests import REQUEST_TYPES, Request
from contracts_dagster.incidents.state import EntryChanges, JournalEntry
from contracts_dagster.model import ContractError
from contracts_dagster.orchestration.event_log import events

JOURNAL = dg.AssetKey(["contracts_dagster", "incidents"])
REQUESTS = dg.AssetKey(["contracts_dagster", "requests"])
ENTRY = "contracts/journal"


@dataclass(frozen=True)
class StoredEntry:
    """A journal entry that is decoded only as far as it is needed."""

    id: int
    journal: str
    text: str

    def entry(self) -> JournalEntry:
        return stored.loads(JournalEntry, self.text, "journal entry")

    def changes(self) -> EntryChanges:
        return stored.loads(EntryChanges, self.text, "journal entry")


def write_entry(instance: dg.DagsterInstance, entry: JournalEntry) -> None:
    words = f"{len(entry.state.open)} open incidents, {len(entry.alerts)} new alerts"
    metadata = {ENTRY: dg.MetadataValue.text(stored.dumps(entry))}
    instance.report_runless_asset_event(dg.AssetObservation(JOURNAL, words, metadata, entry.cursor.journal))


def entries(
    instance: dg.DagsterInstance, journal: str | None = None, *, after: int | None = None
) -> Iterator[StoredEntry]:
    """Of one sensor or of all. Newest first, or oldest first from `after` on."""
    where = {"asset_partitions": [journal] if journal else None, "after_storage_id": after}
    for event in events.observations(instance, JOURNAL, oldest_first=after is not None, first_page=1, **where):
        if ENTRY in event.metadata:
            yield StoredEntry(event.storage_id, event.partition or "", str(event.metadata[ENTRY].value))


def last_entries(instance: dg.DagsterInstance) -> list[tuple[int, JournalEntry]]:
    """Of each journal, with its storage id, newest first. Those of a later release's format are left out."""
    found = []
    for name in events.observation_ids(instance, JOURNAL):
        if last := next(entries(instance, name), None):
            with suppress(ContractError, ValueError):
                found.append((last.id, last.entry()))
    return sorted(found, key=lambda pair: -pair[0])


def write_request(instance: dg.DagsterInstance, request: Request) -> None:
    name = next(name for name, type_ in REQUEST_TYPES.items() if isinstance(request, type_))
    metadata = {name: dg.MetadataValue.text(stored.dumps(request))}
    instance.report_runless_asset_event(dg.AssetObservation(REQUESTS, name, metadata))


def request_in(event: events.LogEvent) -> Request | None:
    """None for any other observation. Raises if the request cannot be read."""
    for name, type_ in REQUEST_TYPES.items():
        if name in event.metadata:
            return stored.loads(type_, str(event.metadata[name].value), name.removeprefix("contracts/"))
    return None
