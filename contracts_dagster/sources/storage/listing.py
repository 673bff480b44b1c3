"""Finds the objects that keys and globs name, with few requests and without listing folders that cannot match."""

import os
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import chain

from contracts_dagster.sources.storage.buckets import Bucket, StoredObject, in_parallel
from contracts_dagster.sources.storage.faults import Denied

FEW_FOLDERS = 8
"""Up to this many are listed one by one. For more, one listing of all that lies below their parents is cheaper."""
_WILDCARD = re.compile(r"[*?[]")
_LAKE_FOLDERS = ("_delta_log", ".hoodie", "metadata")
_LAKE_METADATA = re.compile(r"(|.*?/)(?:_delta_log/|\.hoodie/|metadata/[^/]*\.metadata\.json$)", re.DOTALL)


@dataclass(frozen=True)
class Listing:
    objects: Sequence[StoredObject]
    """In the order of their keys."""

    @cached_property
    def lake_tables(self) -> set[str]:
        """The folders that are Delta, Iceberg or Hudi tables."""
        return {found[1] for each in self.objects if (found := _LAKE_METADATA.match(each.key))}

    def _starting(self, prefix: str) -> Iterator[StoredObject]:
        for position in range(bisect_left(self.objects, prefix, key=lambda each: each.key), len(self.objects)):
            if not self.objects[position].key.startswith(prefix):
                return
            yield self.objects[position]

    def matching(self, pattern: str) -> Iterator[tuple[StoredObject, bool]]:
        """Each with whether the pattern names the object itself, and not a folder above it."""
        parts = pattern.removesuffix("/").split("/") if pattern else []
        for each in self._starting(_WILDCARD.split(pattern)[0]):
            names = each.key.split("/")
            if depths := _depths(parts, names):
                is_named = len(names) in depths and not pattern.endswith("/")
                if is_named or min(depths) < len(names):
                    yield each, is_named


def folder_of(pattern: str) -> str:
    """The deepest folder that holds all that the pattern can name."""
    literal = _WILDCARD.split(pattern)[0]
    return literal[: literal.rfind("/") + 1]


def is_glob(pattern: str) -> bool:
    return _WILDCARD.search(pattern) is not None


def list_objects(bucket: Bucket, patterns: Sequence[str]) -> Listing:
    """At least all that the patterns name, and the metadata of any lake table on the way to them."""
    if len(patterns) == 1 and not is_glob(patterns[0]):
        found = _object_or_folder(bucket, patterns[0])
    else:
        shared = os.path.commonprefix(list(patterns))  # noqa: RUF071 - keys are text
        found = _walk(bucket, folder_of(shared), _Branches(patterns))
    return Listing(sorted({each.key: each for each in found}.values(), key=lambda each: each.key))


def _object_or_folder(bucket: Bucket, key: str) -> list[StoredObject]:
    """To read one object takes no right to list, and to read a folder none for an object of its name."""
    if not key or key.endswith("/"):
        return bucket.descendants(key)
    try:
        itself = bucket.head(key)
    except Denied:
        if inside := bucket.descendants(f"{key}/"):
            return inside
        raise
    if itself and itself.size:
        return [itself]
    return bucket.descendants(f"{key}/") or ([itself] if itself else [])


class _Branches:
    """Tells the folders that may lead to a match of any pattern. It errs towards too many."""

    def __init__(self, patterns: Sequence[str]) -> None:
        split = [pattern.removesuffix("/").split("/") for pattern in patterns]
        depth = min(next((n for n, part in enumerate(parts) if part == "**"), len(parts)) for parts in split)
        self._names = [{*_LAKE_FOLDERS, *(parts[level] for parts in split)} for level in range(depth)]
        self._globs = [list(filter(is_glob, names)) for names in self._names]

    def __contains__(self, folder: str) -> bool:
        for name, names, globs in zip(folder.split("/")[:-1], self._names, self._globs, strict=False):
            if name not in names and not any(fnmatchcase(name, each) for each in globs):
                return False
        return True


def _walk(bucket: Bucket, top: str, branches: _Branches) -> list[StoredObject]:
    found, folders = list[StoredObject](), [top]
    while folders:
        levels = in_parallel(bucket.children, folders)
        below = [folder for _, inside in levels for folder in inside]
        wanted = [folder for folder in below if folder in branches]
        if len(wanted) > FEW_FOLDERS and len(wanted) * 10 >= len(below):
            return [*found, *chain(*in_parallel(bucket.descendants, folders))]
        found += (each for objects, _ in levels for each in objects)
        folders = wanted
    return found


def _depths(parts: Sequence[str], names: Sequence[str]) -> set[int]:
    """Each number of a key's first names that a pattern's parts match. `**` stands for any number of them."""
    reached = {0}
    for part in parts:
        if part == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(names) and (names[n] == part or fnmatchcase(names[n], part))}
        if not reached:
            break
    return reached
