"""Lists the files in object storage that a URL names. Parquet stays there, and any other file is downloaded."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from contracts_dagster.sources.context import ReadContext
from contracts_dagster.sources.files.choosing import (
    Candidate,
    DataFile,
    choose_files,
    hive_partition,
    is_bookkeeping,
    lake_table,
    matcher,
)
from contracts_dagster.sources.files.formats import HEAD_BYTES, format_by_name
from contracts_dagster.sources.location import Location
from contracts_dagster.sources.storage.buckets import StoredObject, in_parallel
from contracts_dagster.sources.storage.listing import folder_of, is_glob
from contracts_dagster.sources.storage.ranges import Ranges
from contracts_dagster.sources.storage.urls import parse_url

_TAIL_BYTES = 65_536
"""Most Parquet footers fit in this, and small objects do whole."""


def find_objects(context: ReadContext, location: Location) -> list[DataFile]:
    """At least one file, all of one format, in the order of their keys."""
    url = parse_url(os.fspath(location))
    context.progress(f"Listing {url.root}{url.key}")
    root, named = _objects(context, location)
    taken = matcher(parse_url(os.fspath(each)).key for each in location.without)
    named = {each: is_named for each, is_named in named.items() if not taken(each.key)}
    _fetch_tails(context, named)
    ranges = context.storage.ranges
    found = [Candidate(each, each.url, named[each], partial(_head, ranges, each)) for each in named]
    format_, chosen = choose_files(context, location, url.root + url.key, url.root + root, found)
    files = {}
    for stored in (each.stored for each in chosen):
        partition = hive_partition(context, stored.key.split("/")[:-1], root.count("/"))
        mounted = context.storage.mount(stored) if format_ == "Parquet" else None
        path = Path(stored.key) if mounted else context.scratch_file(".object")
        files[stored] = DataFile(stored.url, path, format_, partition, location, mounted)
    if format_ != "Parquet":
        context.progress(f"Downloading {url.root}{url.key}")
        in_parallel(lambda stored: ranges.download(stored, files[stored].path), files)
    return list(files.values())


def open_together(context: ReadContext, locations: Sequence[Location]) -> None:
    """Spares the partitions of a table a listing each, and a wait for each of their objects in turn."""
    context.storage.list_together(locations)
    _fetch_tails(context, (stored for location in locations for stored in _objects(context, location)[1]))


def _objects(context: ReadContext, location: Location) -> tuple[str, dict[StoredObject, bool]]:
    """The folder that the user named, and each object with whether it was named itself."""
    key, listing = parse_url(os.fspath(location)).key, context.storage.listing(location)
    # An empty object of any other name stands for a folder.
    found = {each: named for each, named in listing.matching(key) if each.size or format_by_name(each.key)}
    inside = {each: named for each, named in found.items() if each.key != key}
    if itself := next((each for each in found if each.key == key and (each.size or not inside)), None):
        return key[: key.rfind("/") + 1], {itself: True}
    root = folder_of(key if is_glob(key) or key.endswith("/") or not key else f"{key}/")
    folders = {each.key[: mark.end()] for each in inside for mark in re.finditer("^|/", each.key)}
    kept = {}
    for each, named in inside.items():
        names = each.key.removeprefix(root).split("/")
        is_hidden = any(is_bookkeeping([name]) for name in names) or is_bookkeeping(names)
        if not is_hidden and (each.size or f"{each.key}/" not in folders):
            kept[each] = named
    for table in (each for each in listing.lake_tables if each in folders and each.startswith(root)):
        raise lake_table(parse_url(os.fspath(location)).root + table)
    return root, kept


def _fetch_tails(context: ReadContext, objects: Iterable[StoredObject]) -> None:
    ranges = context.storage.ranges
    in_parallel(lambda stored: len(ranges.read(stored, max(0, stored.size - _TAIL_BYTES), stored.size)), objects)


def _head(ranges: Ranges, stored: StoredObject) -> bytes:
    """Parquet ends with its mark too, after the length of its footer, and the end has been fetched."""
    end = ranges.read(stored, max(0, stored.size - 8), stored.size)
    if end[4:] == b"PAR1" and int.from_bytes(end[:4], "little") <= stored.size - 12:
        return b"PAR1\0\0\0\0"
    return ranges.read(stored, 0, HEAD_BYTES)
