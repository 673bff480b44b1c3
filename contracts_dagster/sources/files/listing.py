"""Lists the local files that a path, glob or folder names."""

import glob
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from contracts_dagster.model import Place, Problem, nearest, refusal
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
from contracts_dagster.sources.files.formats import HEAD_BYTES
from contracts_dagster.sources.location import Location, NoData


def is_database(path: str | os.PathLike[str]) -> bool:
    """Whether it is a DuckDB database file, whatever its name."""
    try:
        return Path(path).expanduser().is_file() and _head(Path(path).expanduser())[8:12] == b"DUCK"
    except (OSError, ValueError, RuntimeError):
        return False


def find_files(context: ReadContext, location: Location) -> list[DataFile]:
    """At least one file, all of one format, in the order of their paths."""
    written = os.path.expanduser(location)  # noqa: PTH111 (it keeps an unknown ~name as it is)
    try:
        root, named = _paths(context, written)
        taken = matcher(str(Path(os.path.expanduser(each))) for each in location.without)  # noqa: PTH111
        paths = (path for path in sorted(named) if not taken(str(path)))
        found = [Candidate(path, str(path), named[path], partial(_head, path)) for path in paths]
        format_, chosen = choose_files(context, location, written, str(root / "*")[:-1], found)
    except (OSError, ValueError) as error:
        cause = f"Cannot read it: {getattr(error, 'strerror', None) or error}."
        raise refusal(str(getattr(error, "filename", None) or written), cause, "Check the path.") from None
    return [
        DataFile(str(path), path, format_, hive_partition(context, path.parent.parts, len(root.parts)), location)
        for path in (each.stored for each in chosen)
    ]


def _paths(context: ReadContext, written: str) -> tuple[Path, dict[Path, bool]]:
    """The folder that the user named, and each file with whether it was named itself."""
    path = Path(written)
    if written and path.is_file():
        return path.parent, {path: True}
    if written and path.is_dir():
        root, found = path, [path]
    elif path.exists() and written:
        raise refusal(written, "It is a pipe or a device, which cannot be read twice.", "Save the data to a file.")
    elif glob.escape(written) != written:
        root = next(parent for parent in path.parents if glob.escape(str(parent)) == str(parent))
        matched = map(Path, sorted(glob.glob(written, recursive=True)))  # noqa: PTH207 (the pattern may be absolute)
        found = [match for match in matched if not is_bookkeeping(match.relative_to(root).parts)]
    else:
        near = nearest(path.name, [p.name for p in path.parent.iterdir()]) if path.parent.is_dir() else None
        fix = f"Did you mean `{near}`?" if near else "Check the path."
        raise NoData(Problem(Place(written), "There is no such file.", fix))
    _refuse_table_format(root)
    inside = {file: False for match in found if match.is_dir() for file in _walk(context, match)}
    return root, inside | {match: True for match in found if not match.is_dir()}


def _walk(context: ReadContext, folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    _refuse_table_format(folder)
    above |= {folder.resolve()}
    for path in sorted(folder.iterdir()):
        if is_bookkeeping([path.name]):
            continue
        if path.is_dir():
            yield from () if path.resolve() in above else _walk(context, path, above)
        elif path.is_file():
            yield path
        else:
            context.note(f"{path} is left out: its name is not that of a data file.")


def _refuse_table_format(folder: Path) -> None:
    has_log = (folder / "_delta_log").is_dir() or (folder / ".hoodie").is_dir()
    if has_log or any(folder.glob("metadata/*.metadata.json")):
        raise lake_table(str(folder))


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)
