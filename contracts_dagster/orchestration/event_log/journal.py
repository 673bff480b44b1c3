"""The sensor's journal and people's requests, as observations of two asset keys that no code defines."""

import json
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from typing import Any

import dagster as dg

from contracts_dagster.incidents import stored
from contracts_dagster.incidents.incident import Incident
from contracts_dagster.incidents.links import ON_CALL
from contracts_dagster.incidents.requests import REQUEST_TYPES, Request, request_words
from contracts_dagster.incidents.state import Backlog, EntryChanges, JournalEntry, UnsentAlert
from contracts_dagster.model import ContractError, counted
from contracts_dagster.orchestration.event_log import events
from contracts_dagster.orchestration.event_log.packing import LONGEST_TEXT, compressed, pieces_of, unpacked
from contracts_dagster.orchestration.markdown import escaped

JOURNAL = dg.AssetKey(["contracts_dagster", "incidents"])
REQUESTS = dg.AssetKey(["contracts_dagster", "requests"])
ENTRY = "contracts/journal"
_PIECE = "contracts/journal_piece"
"""Of an entry that is too long for one event: its id, the piece's index, their number, and compressed text."""
_INDEXED, _SEARCHED, _END = 25, 2000, 0


@dataclass(frozen=True)
class StoredEntry:
    """A journal entry that is decoded only as far as it is needed."""

    id: int
    journal: str
    text: str
    mark: str = ""
    """What `mark_of` gives for each of its events."""

    @property
    def resolves(self) -> bool:
        """Whether it may resolve an incident. An empty list is not stored."""
        return '"resolved":' in self.text

    def entry(self) -> JournalEntry:
        return stored.loads(JournalEntry, self.text, "journal entry")

    def changes(self) -> EntryChanges:
        return stored.loads(EntryChanges, self.text, "journal entry")


def write_entry(instance: dg.DagsterInstance, entry: JournalEntry) -> None:
    index = _index(instance, entry.cursor.journal)
    words = (
        f"The sensor's own record: {counted(len(entry.state.open), 'open incident')}, "
        f"{counted(len(entry.alerts), 'new alert')}. The page to read is that of the asset `{'/'.join(ON_CALL)}`."
    )
    text = stored.dumps(replace(entry, resolved_in=index))
    for name, part in [(ENTRY, text)] if len(json.dumps(text)) <= LONGEST_TEXT else _pieces(text):
        metadata = {name: dg.MetadataValue.text(part)}
        events.observe(instance, dg.AssetObservation(JOURNAL, words, metadata, entry.cursor.journal))


def _pieces(text: str) -> list[tuple[str, str]]:
    """The first comes last, and stands for the entry. So one that was cut short is none."""
    id_, pieces = uuid.uuid4().hex[:8], pieces_of(compressed(text), LONGEST_TEXT)
    return [(_PIECE, f"{id_} {index} {len(pieces)} {piece}") for index, piece in enumerate(pieces)][::-1]


def entries(
    instance: dg.DagsterInstance, journal: str | None = None, *, after: int | None = None
) -> Iterator[StoredEntry]:
    """Of one sensor or of all. Newest first, or oldest first from `after` on."""
    where = {"asset_partitions": [journal] if journal else None, "after_storage_id": after}
    found = events.observations(instance, JOURNAL, oldest_first=after is not None, first_page=1, **where)
    return _stored(instance, found)


def unsent(
    instance: dg.DagsterInstance, journal: str, backlogs: Mapping[str, Backlog], up_to: int
) -> Iterator[UnsentAlert]:
    """All that waits in these backlogs, in order, as far as the entry with this id."""
    starts = {name: (it.entry, it.index) for name, it in backlogs.items()}
    found = entries(instance, journal, after=min(starts.values())[0] - 1) if starts else ()
    for written in takewhile(lambda it: it.id <= up_to, found):
        for index, routed in enumerate(written.changes().alerts):
            if waiting := tuple(name for name in routed.to if name in starts and (written.id, index) >= starts[name]):
                yield UnsentAlert(routed, waiting)


def last_entries(instance: dg.DagsterInstance, *, strict: bool = False) -> list[tuple[int, JournalEntry]]:
    """Of each journal, with its storage id, newest first. Unless `strict`, those that cannot be read are left out."""
    found = []
    for name in events.observation_ids(instance, JOURNAL):
        if last := next(entries(instance, name), None):
            with suppress(*() if strict else (ContractError, ValueError)):
                found.append((last.id, last.entry()))
    return sorted(found, key=lambda pair: -pair[0])


def resolutions(
    instance: dg.DagsterInstance, last_id: int, last: JournalEntry, after: int = 0
) -> Iterator[tuple[int, Incident]]:
    """What one journal has resolved in the entries after an id, newest first, each with its entry's id."""
    if last_id <= after:
        return
    yield from ((last_id, incident) for incident in reversed(last.resolved))
    journal, before, index = last.cursor.journal, last_id, _index_of(instance, last_id, last)
    while index is not None:
        ids = [id_ for id_ in index if id_ > after]
        found = list(_entries_where(instance, journal, storage_ids=ids)) if ids else []
        yield from _resolved(found)
        if not ids or len(ids) < len(index):
            return
        # The entry that would have had the rest of the index may have been pruned.
        before = ids[-1]
        index = _index_of(instance, before, found[-1].entry()) if found and found[-1].id == before else None
    yield from _resolved(_entries_where(instance, journal, after_storage_id=after, before_storage_id=before))


def _resolved(found: Iterable[StoredEntry]) -> Iterator[tuple[int, Incident]]:
    return ((it.id, incident) for it in found if it.resolves for incident in reversed(it.changes().resolved))


def _index(instance: dg.DagsterInstance, journal: str) -> tuple[int, ...]:
    """For the next entry. Entries that lack one are searched a part at a time, to keep the tick short."""
    if (last := next(entries(instance, journal), None)) is None:
        return (_END,)
    earlier = _index_of(instance, last.id, last.entry())
    index = (last.id,) if earlier is None else (last.id,) * last.resolves + (earlier or (_END,))
    if len(index) < _INDEXED and index[-1] != _END:
        found = list(islice(_entries_where(instance, journal, before_storage_id=index[-1] + 1), _SEARCHED))
        end = found[-1].id if len(found) == _SEARCHED else _END
        index = (*index[:-1], *(it.id for it in found if it.resolves and it.id != end), end)
    return index[:_INDEXED]


def _index_of(instance: dg.DagsterInstance, id_: int, entry: JournalEntry) -> tuple[int, ...] | None:
    """With the entries that its tick had not seen, since another tick wrote them at the same time."""
    if not (index := entry.resolved_in):
        return index
    after = max(entry.cursor.entry, index[-1])
    unseen = _entries_where(instance, entry.cursor.journal, after_storage_id=after, before_storage_id=id_)
    return tuple(sorted({*index, *(it.id for it in unseen if it.resolves)}, reverse=True))


def _entries_where(instance: dg.DagsterInstance, journal: str, **where: Any) -> Iterator[StoredEntry]:
    found = events.observations(instance, JOURNAL, first_page=_INDEXED + 1, asset_partitions=[journal], **where)
    return _stored(instance, found)


def write_request(instance: dg.DagsterInstance, request: Request) -> None:
    name = next(name for name, type_ in REQUEST_TYPES.items() if isinstance(request, type_))
    metadata = {name: dg.MetadataValue.text(stored.dumps(request))}
    events.observe(instance, dg.AssetObservation(REQUESTS, escaped(request_words(request)), metadata))


def request_in(event: events.LogEvent) -> Request | None:
    """None for any other observation. Raises if the request cannot be read."""
    for name, type_ in REQUEST_TYPES.items():
        if name in event.metadata:
            return stored.loads(type_, str(event.metadata[name].value), name.removeprefix("contracts/"))
    return None


def _stored(instance: dg.DagsterInstance, found: Iterable[events.LogEvent]) -> Iterator[StoredEntry]:
    for event in found:
        text = str(event.metadata[ENTRY].value) if ENTRY in event.metadata else _joined(instance, event)
        if text is not None:
            yield StoredEntry(event.storage_id, event.partition or "", text, mark_of(event))


def mark_of(event: events.LogEvent) -> str:
    """The same for all events of one entry. Those of two ticks can lie among each other."""
    return _piece_in(event)[0] or f"#{event.storage_id}"


def _joined(instance: dg.DagsterInstance, first: events.LogEvent) -> str | None:
    """None for any event but a first piece, and where a wipe has taken the others. Damage shows when it is decoded."""
    try:
        id_, index, count, text = _piece_in(first)
        if index != "0":
            return None
        where: dict[str, Any] = {"asset_partitions": [first.partition], "before_storage_id": first.storage_id}
        earlier = map(_piece_in, events.observations(instance, JOURNAL, first_page=int(count), **where))
        rest = list(islice((piece[3] for piece in earlier if piece[0] == id_), int(count) - 1))
        return unpacked(text + "".join(rest)) if len(rest) == int(count) - 1 else None
    except ValueError:
        return "" if _PIECE in first.metadata else None


def _piece_in(event: events.LogEvent) -> list[str]:
    return str(event.metadata[_PIECE].value if _PIECE in event.metadata else "").split(" ")
