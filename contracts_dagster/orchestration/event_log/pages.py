"""Packs the partitions of a checkpoint into pages, each compressed by itself."""

from dataclasses import dataclass

from contracts_dagster.incidents import stored
from contracts_dagster.model.ledger.partitions import Page, Summary
from contracts_dagster.model.ledger.parts import Part
from contracts_dagster.model.ledger.state import TableState
from contracts_dagster.orchestration.event_log.packing import compressed, unpacked

PAGE_SIZE = 128
MOST_LOOSE = 48
"""And one more for each 100 partitions, so that the packs take the same room for each load, however large they are."""


@dataclass(frozen=True)
class Pack:
    pages: tuple[Page, ...]


@dataclass(frozen=True)
class PageContents:
    parts: dict[str, Part]


def is_due(state: TableState) -> bool:
    return len(state.loose) > MOST_LOOSE + len(state.partitions) // 100


def repacked(state: TableState) -> tuple[Pack, dict[str, Part]]:
    """And the newest parts, which stay loose, as they are the likeliest to be asked for."""
    loose, partitions = state.loose, state.partitions
    newest = sorted(loose, key=lambda key: (loose[key].changed, key), reverse=True)[: MOST_LOOSE // 4]
    kept = [page for page in partitions.pages if len(page.keys) >= PAGE_SIZE and loose.keys().isdisjoint(page.keys)]
    keys = sorted(set(partitions).difference(newest, *(page.keys for page in kept)))
    new = ({key: partitions[key] for key in keys[at : at + PAGE_SIZE]} for at in range(0, len(keys), PAGE_SIZE))
    return Pack((*kept, *map(_page_of, new))), {key: loose[key] for key in newest}


def parts_in(text: str) -> dict[str, Part]:
    return stored.loads(PageContents, unpacked(text), "page of a checkpoint").parts


def _page_of(parts: dict[str, Part]) -> Page:
    text = compressed(stored.dumps(PageContents(parts)))
    return Page(keys=tuple(parts), summary=Summary.of(parts.values()), text=text)
