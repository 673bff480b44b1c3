"""Lets DuckDB read chosen objects in place. It needs no extension for that, and never holds a credential."""

import io
from datetime import datetime
from itertools import count
from typing import Any

from fsspec import AbstractFileSystem

from contracts_dagster.sources.storage.buckets import StoredObject
from contracts_dagster.sources.storage.faults import StorageError, for_duckdb
from contracts_dagster.sources.storage.ranges import Ranges

_serial = count(1)


class ObjectFile(io.RawIOBase):
    def __init__(self, ranges: Ranges, stored: StoredObject) -> None:
        self._ranges, self._stored, self._position = ranges, stored, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._stored.size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        try:
            content = self._ranges.read(self._stored, self._position, self._position + size if size >= 0 else 2**63)
        except StorageError as error:
            raise for_duckdb(error) from None
        self._position += len(content)
        return content


class ObjectFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """It has only the objects that were added, by number: no query can name another, and no key acts as a glob."""

    cachable = False

    def __init__(self, ranges: Ranges) -> None:
        super().__init__()
        self.protocol = f"contracts-objects-{next(_serial)}"
        self._ranges = ranges
        self._objects: dict[str, StoredObject] = {}

    def add(self, stored: StoredObject) -> str:
        path = f"{self.protocol}://{len(self._objects)}"
        self._objects[path] = stored
        return path

    def glob(self, path: str, *_: Any, **__: Any) -> list[str]:
        return [path] if path in self._objects else []

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": path, "size": self._object(path).size, "type": "file"}

    def modified(self, path: str) -> datetime:
        return self._object(path).modified

    def open(self, path: str, *_: Any, **__: Any) -> ObjectFile:
        return ObjectFile(self._ranges, self._object(path))

    def _object(self, path: str) -> StoredObject:
        if path not in self._objects:
            raise FileNotFoundError(path)
        return self._objects[path]
