"""Makes an observation fit in an event: its long texts are compressed, and if need be stored in events of their own.

Short forms stand in their place, for the UI and for earlier releases.
"""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import dagster as dg

from contracts_dagster.incidents import stored
from contracts_dagster.orchestration.event_log.packing import (
    LEDGER,
    LONGEST_EVENT,
    LONGEST_TEXT,
    compressed,
    cut_to,
    pieces_of,
    size_of,
    unpacked,
)
from contracts_dagster.orchestration.internals import storage
from contracts_dagster.orchestration.markdown import code_block

KEY, _PIECE, _SHELF = "contracts/long_texts", "contracts/long_text_piece", "(long texts)"
LONGEST_SHORT_FORM = 12_000
_CUT = 2000
Metadata = Mapping[str, dg.MetadataValue[Any]]


@dataclass(frozen=True)
class LongTexts:
    texts: Mapping[str, str]
    """By the key of the metadata."""


@dataclass(frozen=True, kw_only=True)
class Whereabouts:
    """Of the compressed `LongTexts`: here, or in the events with these storage ids."""

    text: str = ""
    pieces: tuple[int, ...] = ()


def fitted(instance: dg.DagsterInstance, event: dg.AssetObservation, short: Mapping[str, str]) -> dg.AssetObservation:
    """A text that has no `short` form is cut."""
    if size_of(event) <= LONGEST_EVENT:
        return event
    texts = {name: it.value for name, it in event.metadata.items() if isinstance(it.value, str)}
    long = {name: text for name, text in texts.items() if size_of(text) > LONGEST_SHORT_FORM}
    forms = {name: short.get(name) or cut_to(text, _CUT) for name, text in long.items()}
    description, packed = cut_to(event.description or "", _CUT), compressed(stored.dumps(LongTexts(long)))

    def pointing_to(where: Whereabouts) -> dg.AssetObservation:
        shown = forms | {KEY: stored.dumps(where)}
        metadata = {**event.metadata, **{name: dg.MetadataValue.md(code_block(it)) for name, it in shown.items()}}
        return dg.AssetObservation(event.asset_key, description, metadata, event.partition, event.tags)

    alone = pointing_to(Whereabouts(text=packed))
    return alone if size_of(alone) <= LONGEST_EVENT else pointing_to(Whereabouts(pieces=_store(instance, packed)))


def whereabouts_in(metadata: Metadata) -> Whereabouts:
    return stored.loads(Whereabouts, str(metadata[KEY].value), "long text")


def restored(instance: dg.DagsterInstance, metadata: Metadata) -> Metadata:
    """Raises ValueError where a wipe of the ledger has taken the pieces."""
    where = whereabouts_in(metadata)
    pieces = _pieces(instance, len(where.pieces), storage_ids=where.pieces) if where.pieces else {}
    text = where.text or "".join(pieces.get(id_, "").partition(" ")[2] for id_ in where.pieces)
    texts = stored.loads(LongTexts, unpacked(text), "long text").texts
    return {**metadata, **{name: dg.MetadataValue.text(own) for name, own in texts.items()}}


def _store(instance: dg.DagsterInstance, text: str) -> tuple[int, ...]:
    mark, pieces = f"{uuid.uuid4().hex[:8]} ", pieces_of(text, LONGEST_TEXT)
    after = max(_pieces(instance, 1), default=None)
    for piece in pieces:
        metadata = {_PIECE: dg.MetadataValue.text(mark + piece)}
        instance.report_runless_asset_event(dg.AssetObservation(LEDGER, _PIECE, metadata, _SHELF))
    # Dagster does not tell the id that it gives an event.
    found = _pieces(instance, len(pieces) + 1000, after_storage_id=after)
    return tuple(sorted(id_ for id_, piece in found.items() if piece.startswith(mark)))


def _pieces(instance: dg.DagsterInstance, most: int, **where: Any) -> dict[int, str]:
    """The newest, by storage id."""
    records = instance.fetch_observations(dg.AssetRecordsFilter(LEDGER, [_SHELF], **where), most).records
    return {it.storage_id: str(event.metadata[_PIECE].value) for it in records if (event := storage.asset_event(it))}
