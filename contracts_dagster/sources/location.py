"""Where a server keeps a table's files, and data that is kept as one piece for each partition."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from contracts_dagster.model import ContractError

PLACEHOLDER = re.compile(r"(?<!\$)\{partition(?:\.(?P<dimension>\w+))?(?::(?P<format>[^{}]+))?\}")
"""`{partition}`, `{partition.region}` for one dimension, and either with a time's format, as in `{partition:%Y/%m}`."""


class NoData(ContractError):
    """Nothing is stored where a table should be. Unlike data that cannot be read, it may only be yet to be built."""


@dataclass(frozen=True)
class Location:
    """A path, glob, folder or URL, with what the contract's server says of how to read it."""

    path: str
    """It may hold placeholders for a partition."""
    format: str | None = None
    """In lower case."""
    delimiter: str | None = None
    encoding: str | None = None
    endpoint: str | None = None
    """Of object storage, as the contract gives it. `storage.access.access_to` decides what may be sent there."""
    region: str | None = None
    literal: bool = False
    """Whether a user gave the path as data, so that braces in it are only braces."""
    without: tuple["Location", ...] = ()
    """Those whose files are left out."""

    def __fspath__(self) -> str:
        """For the files of all partitions."""
        if self.literal:
            return self.path
        return PLACEHOLDER.sub(lambda found: re.sub(r"(%[-_0^#:]?.)+", "*", found["format"] or "*"), self.path)

    def nested(self) -> "Location":
        """For the files of all partitions, where `{partition}` is a folder for each of several dimensions."""
        if self.literal:
            return self
        path = re.sub(r"(?<![^/])\{partition\}", "**/*", self.path)
        return replace(self, path=re.sub(r"(?<!\$)\{partition\}/", "*/**/", path))

    def of_partition(self, value_of: Callable[[str | None, str | None], str]) -> "Location":
        """`value_of` takes a placeholder's dimension and format. Its text never acts as a glob."""

        def filled(found: re.Match[str]) -> str:
            return re.sub(r"([*?[])", r"[\1]", value_of(found["dimension"], found["format"]))

        return replace(self, path=PLACEHOLDER.sub(filled, self.path))

    def of_any_partition(self, glob_of: Callable[[str | None, str | None], str]) -> "Location":
        return replace(self, path=PLACEHOLDER.sub(lambda it: glob_of(it["dimension"], it["format"]), self.path))


@dataclass(frozen=True)
class Pieces:
    """A table that has a frame or a Location for each partition. One that holds no data is left out.

    In place of a frame it may have the EngineError that loading it raised.
    """

    by_key: Mapping[str, object]
    judged: Collection[str] = ()
    """The partitions that are also read by themselves, so that they have only their own columns and types."""
    rest: Location | None = None
    """The files that are no partition's, such as those of a day that has not ended."""
    partial: bool = False
    """Whether a piece that cannot be read is left out, and named in the source's `faults`."""
