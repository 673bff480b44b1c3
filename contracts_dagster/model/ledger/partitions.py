"""The parts of a table's partitions. Of thousands, most are packed in pages, which are decoded only on demand.

A question about all partitions passes over a page only where its summary shows that no part of it could add to the
answer. So the answer is the same however they are packed.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from contracts_dagster.model.ledger.parts import Part


@dataclass(frozen=True, kw_only=True)
class Summary:
    """The worst that is true of any of some parts. It is stored, so each default opens the page."""

    changed: int
    written: bool = False
    """Whether each was written."""
    sound: bool = False
    """Whether each has passed something, is not in doubt, and has no spell and no failure that blocks."""
    breached: bool = True
    judged: bool = True
    content_hash: str | None = None
    """None unless all have the same."""
    settled: Mapping[str, int] = field(default_factory=dict)
    """The clauses that the present data of each has passed or skipped, with the earliest position of that."""
    credited: frozenset[str] | None = frozenset()
    """As for a part."""
    unchecked: bool = True
    affected: bool = True
    traced: int | None = None
    """The causes of each build are known as of this position."""
    read_until: int | None = None

    @classmethod
    def of(cls, parts: Collection[Part]) -> "Summary":
        builds = [build for part in parts for build in part.builds if not build.excused]
        traced, ends = [build.traced for build in builds], [build.read_until or build.end for build in builds]
        hashes, settled = {part.content_hash for part in parts}, list(map(_settled, parts))
        credited = [names for part in parts if (names := part.credited()) is not None]
        return cls(
            changed=max(part.changed for part in parts),
            written=all(part.changed for part in parts),
            sound=all(map(_is_sound, parts)),
            breached=any(it.outcome.breached for part in parts for it in part.failures.values()),
            judged=any(part.judged_at for part in parts),
            content_hash=hashes.pop() if len(hashes) == 1 else None,
            settled={name: at for name in settled[0] if (at := min(own.get(name, 0) for own in settled))},
            credited=frozenset.intersection(*credited) if credited else None,
            unchecked=any(part.unchecked() for part in parts),
            affected=any(build.causes for build in builds),
            traced=None if None in traced else min((it or 0 for it in traced), default=0),
            read_until=None if None in ends else max((it or 0 for it in ends), default=0),
        )


def _is_sound(part: Part) -> bool:
    blocked = any(it.outcome.blocks and not it.skipped for it in part.failures.values())
    return bool(part.passed) and not (part.doubted or part.spells or blocked)


def _settled(part: Part) -> dict[str, int]:
    current = ((name, it) for name, it in part.failures.items() if it.content_hash == part.content_hash)
    return part.passed | {name: it.position for name, it in current if it.skipped and it.position >= part.changed}


@dataclass(frozen=True, kw_only=True)
class Page:
    """Its parts remember no build or spell that is over."""

    keys: tuple[str, ...]
    summary: Summary
    text: str


@dataclass(frozen=True, kw_only=True)
class PackAddress:
    """Where the pages are stored."""

    id: str
    up_to: int
    pieces: int


class Partitions(Mapping[str, Part]):
    """The loose parts, and those of the pages. Change only one that `edit` has given."""

    def __init__(self, loose: dict[str, Part]) -> None:
        self._loose = loose
        self.attach((), lambda text: {})

    def attach(self, pages: Sequence[Page], decode: Callable[[str], dict[str, Part]]) -> None:
        self.pages, self._decode = pages, decode
        self._page_of = {key: number for number, page in enumerate(pages) for key in page.keys}
        self._decoded: dict[int, dict[str, Part]] = {}

    def __getitem__(self, key: str) -> Part:
        if key in self._loose:
            return self._loose[key]
        if (number := self._page_of[key]) not in self._decoded:
            self._decoded[number] = self._decode(self.pages[number].text)
        return self._decoded[number][key]

    def __contains__(self, key: object) -> bool:
        return key in self._loose or key in self._page_of

    def __iter__(self) -> Iterator[str]:
        return chain(self._page_of, (key for key in self._loose if key not in self._page_of))

    def __len__(self) -> int:
        return len(self._page_of) + sum(key not in self._page_of for key in self._loose)

    def __bool__(self) -> bool:
        return bool(self._loose or self.pages)

    def edit(self, key: str) -> Part:
        return self._loose.setdefault(key, self.get(key) or Part())

    def keys_unless(self, skip: Callable[[Page], bool], keys: Collection[str] | None = None) -> list[str]:
        """These keys, or all in their order, but for those in the pages to skip."""
        if keys is None:
            return sorted(set(self._loose).union(*(page.keys for page in self.pages if not skip(page))))
        numbers = {self._page_of[key] for key in keys if key in self._page_of and key not in self._loose}
        skipped = {number for number in numbers if skip(self.pages[number])}
        return [key for key in keys if key in self._loose or self._page_of.get(key) not in skipped]

    def unless(self, skip: Callable[[Page], bool]) -> Iterator[tuple[str, Part]]:
        return ((key, self[key]) for key in self.keys_unless(skip))
