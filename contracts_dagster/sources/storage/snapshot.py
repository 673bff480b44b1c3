"""Object storage as one reading of a table sees it: each place is listed once, and each object has one version."""

import io
import os
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import duckdb

from contracts_dagster.sources.location import Location
from contracts_dagster.sources.storage.access import access_to
from contracts_dagster.sources.storage.buckets import Bucket, StoredObject
from contracts_dagster.sources.storage.faults import StorageError
from contracts_dagster.sources.storage.listing import Listing, list_objects
from contracts_dagster.sources.storage.ranges import Ranges
from contracts_dagster.sources.storage.urls import parse_url

if TYPE_CHECKING:
    from contracts_dagster.sources.storage.filesystem import ObjectFileSystem


class Snapshot:
    """It opens nothing until it is used. `cleanup` closes what it has opened."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, cleanup: ExitStack) -> None:
        self._connection, self._cleanup = connection, cleanup
        self._buckets: dict[tuple[object, ...], Bucket] = {}
        self._listings: dict[Location, Listing] = {}

    def list_together(self, locations: Iterable[Location]) -> None:
        """Those in one bucket share their requests."""
        groups: dict[Bucket, dict[Location, str]] = {}
        for location in (each for each in map(_bare, locations) if each not in self._listings):
            url = parse_url(os.fspath(location))
            store = (replace(url, key=""), location.endpoint, location.region)
            if store not in self._buckets:
                self._buckets[store] = Bucket(access_to(location))
            groups.setdefault(self._buckets[store], {})[location] = url.key
        for bucket, keys in groups.items():
            self._listings |= dict.fromkeys(keys, list_objects(bucket, list(keys.values())))

    def listing(self, location: Location) -> Listing:
        self.list_together([location])
        return self._listings[_bare(location)]

    @cached_property
    def ranges(self) -> Ranges:
        self._cleanup.callback((ranges := Ranges()).close)
        return ranges

    @property
    def failure(self) -> StorageError | None:
        """Why an object could not be read, which DuckDB tells only as text."""
        return self.ranges.failure if self._buckets else None

    @property
    def is_mounted(self) -> bool:
        return "_filesystem" in vars(self)

    def mount(self, stored: StoredObject) -> str:
        """The path by which DuckDB reads it."""
        return self._filesystem.add(stored)

    def open(self, mounted: str) -> io.RawIOBase:
        return self._filesystem.open(mounted)

    @cached_property
    def _filesystem(self) -> "ObjectFileSystem":
        from contracts_dagster.sources.storage.filesystem import ObjectFileSystem

        filesystem = ObjectFileSystem(self.ranges)
        self._connection.register_filesystem(filesystem)

        def unregister() -> None:
            with suppress(duckdb.Error):
                self._connection.unregister_filesystem(filesystem.protocol)

        self._cleanup.callback(unregister)
        return filesystem


def _bare(location: Location) -> Location:
    """With only what a listing depends on."""
    return Location(os.fspath(location), endpoint=location.endpoint, region=location.region, literal=True)
