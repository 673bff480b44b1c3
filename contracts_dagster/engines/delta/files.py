"""Our own files in and beside a Delta table's folder, on a disk or in object storage."""

import shutil
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from contracts_dagster.sources.delta import Folder
from contracts_dagster.sources.storage.buckets import Bucket, in_parallel


class LocalFiles:
    def __init__(self, folder: Folder) -> None:
        self._root = Path(folder.uri)

    def read(self, path: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return (self._root / path).read_bytes()
        return None

    def write(self, path: str, content: bytes) -> None:
        (self._root / path).parent.mkdir(parents=True, exist_ok=True)
        (self._root / path).write_bytes(content)

    def delete(self, path: str) -> None:
        (self._root / path).unlink(missing_ok=True)

    def folders(self) -> list[str]:
        return [each.name for each in self._root.glob("*") if each.is_dir()]

    def delete_all(self) -> None:
        # Another load may delete it too.
        with suppress(FileNotFoundError):
            shutil.rmtree(self._root)


class StoredFiles:
    """Not by deltalake's own file system, which holds up every other thread of the process while it waits."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._prefix = "".join(f"{part}/" for part in folder.uri.split("/")[3:] if part)

    @cached_property
    def _bucket(self) -> Bucket:
        assert self._folder.access
        return Bucket(self._folder.access)

    def read(self, path: str) -> bytes | None:
        stored = self._bucket.head(self._prefix + path)
        return self._bucket.read(stored, 0, stored.size) if stored else None

    def write(self, path: str, content: bytes) -> None:
        self._bucket.write(self._prefix + path, content)

    def delete(self, path: str) -> None:
        self._bucket.delete(self._prefix + path)

    def folders(self) -> list[str]:
        return [each.removeprefix(self._prefix).rstrip("/") for each in self._bucket.children(self._prefix)[1]]

    def delete_all(self) -> None:
        in_parallel(self._bucket.delete, [each.key for each in self._bucket.descendants(self._prefix)])


def files_in(folder: Folder) -> LocalFiles | StoredFiles:
    return StoredFiles(folder) if folder.access else LocalFiles(folder)
