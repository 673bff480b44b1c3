"""Reads ranges of objects, and keeps them in a scratch file, so that many queries fetch each byte only once."""

import os
import shutil
import tempfile
import threading
from bisect import bisect_right, insort
from collections import defaultdict
from pathlib import Path

from contracts_dagster.sources.storage.buckets import StoredObject
from contracts_dagster.sources.storage.faults import StorageError

MOST_KEPT_BYTES = 8_000_000_000
"""And at most a quarter of the free space. What does not fit is fetched again each time."""
_CHUNK_BYTES = 8_000_000


class Ranges:
    """For many threads at once. After one failure it fetches no more, or each clause would wait through the retries."""

    def __init__(self) -> None:
        self.failure: StorageError | None = None
        self._file = tempfile.TemporaryFile(prefix="contracts-")  # noqa: SIM115 - until `close`
        self._room = min(MOST_KEPT_BYTES, shutil.disk_usage(tempfile.gettempdir()).free // 4)
        self._kept: defaultdict[StoredObject, list[tuple[int, int, int]]] = defaultdict(list)
        """The start and the end of each range in its object, and its position in the file. They may overlap."""
        self._lock = threading.Lock()

    def close(self) -> None:
        with self._lock:
            self._file.close()

    def read(self, stored: StoredObject, start: int, end: int, *, keep: bool = True) -> bytes:
        parts, end = [], min(end, stored.size)
        while start < end:
            part, until = self._from_file(stored, start, end)
            parts.append(part or self._fetch(stored, start, until, keep))
            start = until
        return b"".join(parts)

    def download(self, stored: StoredObject, target: Path) -> None:
        with target.open("wb") as stream:
            for start in range(0, stored.size, _CHUNK_BYTES):
                stream.write(self.read(stored, start, start + _CHUNK_BYTES, keep=False))

    def _from_file(self, stored: StoredObject, start: int, end: int) -> tuple[bytes, int]:
        """What is kept from `start` on, and where that ends. If nothing is, where the gap ends."""
        with self._lock:
            kept = self._kept[stored]
            following = bisect_right(kept, start, key=lambda each: each[0])
            if following and (found := kept[following - 1])[1] > start:
                self._file.seek(found[2] + start - found[0])
                return self._file.read(min(end, found[1]) - start), min(end, found[1])
            return b"", min(end, kept[following][0]) if following < len(kept) else end

    def _fetch(self, stored: StoredObject, start: int, end: int, keep: bool) -> bytes:
        if self.failure:
            raise self.failure
        try:
            content = stored.bucket.read(stored, start, end)
        except StorageError as error:
            self.failure = error
            raise
        with self._lock:
            if keep and (position := self._file.seek(0, os.SEEK_END)) + len(content) <= self._room:
                self._file.write(content)
                insort(self._kept[stored], (start, end, position))
        return content
