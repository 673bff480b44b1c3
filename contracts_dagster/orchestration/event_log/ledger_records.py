"""How the ledger is stored: as observations of one key that no code defines, with an asset's name as the partition.

They have no run, so they outlive a crash, a deleted run and a wiped asset. A *shelf* is any partition of that key.
Those that hold other things than an asset's facts have names in brackets.
"""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, TypeVar

import dagster as dg

from contracts_dagster.incidents import stored
from contracts_dagster.model import ContractError, Verdict
from contracts_dagster.model.bookmark import Bookmark
from contracts_dagster.model.ledger.facts import Move, Shape, Trace, Write
from contracts_dagster.model.ledger.partitions import PackAddress, Page
from contracts_dagster.model.ledger.state import TableState
from contracts_dagster.orchestration.event_log import events, packing, pages
from contracts_dagster.orchestration.event_log.events import LogEvent
from contracts_dagster.orchestration.event_log.packing import compressed, pieces_of, unpacked
from contracts_dagster.orchestration.internals.assets import asset_name

LEDGER = packing.LEDGER
NAME = asset_name(LEDGER)
Record = Write | Trace | Shape | Move | Verdict | Bookmark
_RECORDS: dict[str, type[Record]] = {
    "contracts/write": Write,
    "contracts/trace": Trace,
    "contracts/shape": Shape,
    "contracts/move": Move,
    "contracts/judged": Verdict,
    "contracts/waiver": Bookmark,
}
_CHECKPOINT = "contracts/checkpoint"
_LONGEST_PLAIN, _LONGEST_PIECE = 4000, 40_000
"""On MySQL an event must fit in 64 KB."""
_ARCHIVE_PIECES = 10_000
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class CheckpointPiece:
    id: str
    up_to: int
    index: int
    pieces: int
    text: str


@dataclass(frozen=True)
class Checkpoint:
    """One whose pieces have been joined."""

    id: str
    up_to: int
    text: str
    pieces: int
    at: datetime


@dataclass
class Archive(TableState):
    """A checkpoint that has forgotten no build and no spell. It stands in for the facts that were pruned."""

    up_to: int = 0
    stale: tuple[int, ...] = ()
    """The positions of the verdicts that were about an older write."""


def append(instance: dg.DagsterInstance, key: dg.AssetKey, record: Record) -> None:
    name = next(name for name, type_ in _RECORDS.items() if isinstance(record, type_))
    put(instance, asset_name(key), name, record)


def put(instance: dg.DagsterInstance, shelf: str, name: str, value: object) -> None:
    _observe(instance, shelf, name, _packed(stored.dumps(value)))


def value_in(event: LogEvent, name: str, type_: type[T]) -> T:
    return stored.loads(type_, unpacked(str(event.metadata[name].value)), "ledger record")


def record_in(event: LogEvent) -> Record | None:
    """None for any other observation. Raises if it cannot be read."""
    for name, type_ in _RECORDS.items():
        if name in event.metadata:
            return value_in(event, name, type_)
    return None


def write_checkpoint(instance: dg.DagsterInstance, key: dg.AssetKey, up_to: int, state: TableState) -> None:
    """Of a state that has forgotten its past. It shares its pack with earlier ones, until many partitions are loose."""
    if pages.is_due(state):
        pack, loose = pages.repacked(state)
        state = replace(state, loose=loose, pack=_write_pieces(instance, _packs(key), up_to, pack))
    _write_pieces(instance, asset_name(key), up_to, state)


def write_archive(instance: dg.DagsterInstance, key: dg.AssetKey, archive: Archive) -> None:
    _write_pieces(instance, _archives(key), archive.up_to, archive)


def _write_pieces(instance: dg.DagsterInstance, shelf: str, up_to: int, value: TableState | pages.Pack) -> PackAddress:
    text, id_ = _packed(stored.dumps(value)), uuid.uuid4().hex[:8]
    texts = pieces_of(text, _LONGEST_PIECE)
    for index, own in enumerate(texts):
        piece = CheckpointPiece(id=id_, up_to=up_to, index=index, pieces=len(texts), text=own)
        _observe(instance, shelf, _CHECKPOINT, stored.dumps(piece))
    return PackAddress(id=id_, up_to=up_to, pieces=len(texts))


def is_checkpoint(event: LogEvent) -> bool:
    return _CHECKPOINT in event.metadata


def piece_in(event: LogEvent) -> CheckpointPiece:
    return stored.loads(CheckpointPiece, str(event.metadata[_CHECKPOINT].value), "checkpoint")


def checkpoints_in(found: Iterable[LogEvent]) -> Iterator[Checkpoint]:
    """Each as soon as its last piece has come. Other events are passed over."""
    pieces: dict[str, dict[int, str]] = defaultdict(dict)
    for event in filter(is_checkpoint, found):
        if piece := events.if_readable(piece_in, event):
            pieces[piece.id][piece.index] = piece.text
            if len(pieces[piece.id]) == piece.pieces:
                text = "".join(text for _, text in sorted(pieces.pop(piece.id).items()))
                yield Checkpoint(piece.id, piece.up_to, text, piece.pieces, event.at)


def last_archive(instance: dg.DagsterInstance, key: dg.AssetKey) -> Checkpoint | None:
    # In one query, so that a prune cannot replace the archive between two pages.
    found = checkpoints_in(events_on(instance, _archives(key), first_page=_ARCHIVE_PIECES))
    return max(found, key=lambda archive: archive.up_to, default=None)


def replaced_archives(instance: dg.DagsterInstance, key: dg.AssetKey, up_to: int) -> list[int]:
    """The storage ids of the pieces of those that go less far."""
    pieces = ((it.storage_id, events.if_readable(piece_in, it)) for it in events_on(instance, _archives(key)))
    return [id_ for id_, piece in pieces if piece and piece.up_to < up_to]


def replaced_packs(instance: dg.DagsterInstance, key: dg.AssetKey, up_to: int) -> list[int]:
    """The storage ids of the pieces from before a position that no later checkpoint needs."""
    found = list(events_on(instance, _packs(key), before_storage_id=up_to))
    needed = set()
    for checkpoint in checkpoints_in(events_of(instance, key, up_to, None) if found else ()):
        try:
            needed.add(state_in(checkpoint.text).pack)
        except (ContractError, ValueError):
            return []  # It may be a later release's.
    ids, pieces = {it.id for it in needed if it}, ((it.storage_id, events.if_readable(piece_in, it)) for it in found)
    return [id_ for id_, piece in pieces if piece and piece.id not in ids]


def archive_in(checkpoint: Checkpoint) -> Archive:
    return stored.loads(Archive, unpacked(checkpoint.text), "archive of the ledger")


def is_of_an_asset(shelf: str) -> bool:
    return not shelf.startswith("(")


def _archives(key: dg.AssetKey) -> str:
    return f"(archive) {asset_name(key)}"


def _packs(key: dg.AssetKey) -> str:
    return f"(packs) {asset_name(key)}"


def readable_state(instance: dg.DagsterInstance, key: dg.AssetKey, checkpoint: Checkpoint) -> TableState | None:
    """A checkpoint that cannot be read, or whose pack is gone, costs only time."""
    try:
        state = state_in(checkpoint.text)
        if address := state.pack:
            # Fetched now, though it may never be decoded: a prune or a wipe could take it while the state is in use.
            where = {"after_storage_id": address.up_to, "oldest_first": True, "first_page": address.pieces}
            found = checkpoints_in(events_on(instance, _packs(key), **where))
            text = next((it.text for it in found if it.id == address.id), "{}")
            state.partitions.attach(stored.loads(pages.Pack, unpacked(text), "pack").pages, pages.parts_in)
    except (ContractError, ValueError):
        return None
    return state


def state_in(checkpoint: str, packed: Sequence[Page] = ()) -> TableState:
    """From the joined text of its pieces, and the pages of its pack."""
    state = stored.loads(TableState, unpacked(checkpoint), "checkpoint")
    state.partitions.attach(packed, pages.parts_in)
    return state


def events_of(
    instance: dg.DagsterInstance, key: dg.AssetKey, after: int | None, before: int | None
) -> Iterator[LogEvent]:
    """Newest first."""
    return events_on(instance, asset_name(key), first_page=24, after_storage_id=after, before_storage_id=before)


def events_on(instance: dg.DagsterInstance, shelf: str, **where: Any) -> Iterator[LogEvent]:
    """`where` is as for `observations`."""
    return events.observations(instance, LEDGER, asset_partitions=[shelf], **where)


def _observe(instance: dg.DagsterInstance, shelf: str, name: str, text: str) -> None:
    metadata = {name: dg.MetadataValue.text(text)}
    events.observe(instance, dg.AssetObservation(LEDGER, name, metadata, shelf))


def _packed(json: str) -> str:
    return json if len(json) <= _LONGEST_PLAIN else compressed(json)
