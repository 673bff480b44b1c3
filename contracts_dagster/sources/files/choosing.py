"""Which of the files in a folder or a bucket hold the table, and what the names of their folders add to it."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Generic, TypeVar
from urllib.parse import unquote

from contracts_dagster.model import ContractError, Place, Problem, folded, refusal
from contracts_dagster.sources.context import ReadContext
from contracts_dagster.sources.files.formats import format_by_name, format_by_word, format_of
from contracts_dagster.sources.location import Location, NoData

_MOST_NOTES = 20
_PART = re.compile(r"[^.]*(part-(r-|m-)?\d|\d{6}_\d|[0-9a-f]{8}-[0-9a-f]{4}-)[^.]*")
"""The names that Hadoop, Glue, Hive, Athena and Firehose give their files, which have no suffix."""
_Stored = TypeVar("_Stored")


@dataclass(frozen=True)
class DataFile:
    place: str
    """How messages name it: its path or its URL."""
    path: Path
    """Where its bytes are, unless it is `mounted`. An object's are in a scratch file."""
    format: str
    partition: Mapping[str, str | None]
    """From folders named `key=value`."""
    location: Location
    mounted: str | None = None
    """For Parquet in object storage, the path by which DuckDB reads it in place."""


@dataclass(frozen=True)
class Candidate(Generic[_Stored]):
    stored: _Stored
    place: str
    named: bool
    """Whether the path or glob names it, and not only a folder that it is in."""
    head: Callable[[], bytes]


def choose_files(
    context: ReadContext, location: Location, place: str, root: str, found: Sequence[Candidate[_Stored]]
) -> tuple[str, list[Candidate[_Stored]]]:
    """The format, and at least one file. Raises NoData."""
    declared = format_by_word(location.format)
    if location.without:
        # Nobody has named these, so a README or a manifest among the partitions is none of them.
        likely = (
            each
            for each in found
            if format_by_name(each.place) or _is_part(each.place) or each.head().startswith(b"PAR1")
        )
        found = [each for each in likely if declared in (None, format_by_name(each.place) or declared)]
    chosen = [each for each in found if each.named or format_by_name(each.place) or each.head().startswith(b"PAR1")]
    if declared in ("CSV", "JSON"):
        known = {each.place for each in chosen}
        chosen = [each for each in found if not known or each.place in known or _is_part(each.place)]
    if found and not chosen:
        cause = f"No data file is there: nothing tells the format of {found[0].place}."
        raise refusal(place, cause, "Check the path, and the names of the files.")
    if not chosen:
        raise NoData(Problem(Place(place), "No data file is there.", "Check the path, and the names of the files."))
    formats = {each.place: format_of(each.place, each.head(), declared) for each in chosen}
    format_ = declared if declared and declared in formats.values() else formats[chosen[0].place]
    if format_ != declared and (other := next((each for each in formats if formats[each] != format_), None)):
        cause = f"It holds files of more than one format: {chosen[0].place} and {other}."
        raise refusal(place, cause, f"Choose one with a glob such as `{root}*{Path(other).suffix}`.")
    if declared and format_ != declared:
        context.note(f"The server's format is {location.format}, but the data is {format_}, and is read as that.")
    left_out = [each.place for each in found if formats.get(each.place) != format_]
    for name in left_out[:_MOST_NOTES]:
        why = f"the server's format is {location.format}" if name in formats else "its name is not that of a data file"
        context.note(f"{name} is left out: {why}.")
    if len(left_out) > _MOST_NOTES:
        context.note(f"{len(left_out) - _MOST_NOTES:,} more files are left out.")
    chosen = [each for each in chosen if formats[each.place] == format_]
    if len(chosen) > 1:
        context.note(f"{len(chosen):,} {format_} files are read as one table.")
    return format_, chosen


def _is_part(place: str) -> bool:
    return _PART.fullmatch(Path(place).name) is not None


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Whether any of these paths, globs or folders covers a file. There may be thousands of each."""
    by_start: dict[str, list[str]] = {}
    for pattern in patterns:
        by_start.setdefault(re.split(r"[*?[]", pattern)[0], []).append(pattern.replace("**/", "*").rstrip("/"))
    lengths = set(map(len, by_start))

    def covers(name: str) -> bool:
        likely = (pattern for length in lengths for pattern in by_start.get(name[:length], ()))
        return any(fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}/*") for pattern in likely)

    return covers


def is_bookkeeping(names: Sequence[str]) -> bool:
    """`_SUCCESS`, `_temporary/`, checksums and Excel's lock files lie beside data and hold none.

    `names` lead from the folder that the user named to the file.
    """
    *folders, name = names or [""]
    if name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name and not format_by_name(name)):
        return True
    return any(folder.startswith("_") and "=" not in folder for folder in folders)


def hive_partition(context: ReadContext, folders: Sequence[str], named: int) -> dict[str, str | None]:
    """One of the first `named` folders, which the user wrote out, counts only if the contract declares its key."""
    values: dict[str, str | None] = {}
    for position, folder in enumerate(folders):
        key, is_pair, value = (unquote(piece) for piece in folder.partition("="))
        if key and is_pair and (position >= named or folded(key) in map(folded, context.declared_names)):
            values[key] = None if value in ("", "__HIVE_DEFAULT_PARTITION__", *context.table.null_markers) else value
    return values


def lake_table(folder: str) -> ContractError:
    cause = "It is a Delta, Iceberg or Hudi table, whose files also hold rows that were deleted."
    fix = "Give a Delta table's own folder, with no glob. Reach Iceberg by a server, or pass an Arrow table to `check`."
    return refusal(folder, cause, fix)
