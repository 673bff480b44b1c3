"""Lists the files that a path, glob or folder names, with the format and Hive partition of each."""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from contracts_dagster.model import Place, Problem, folded, nearest, refusal
from contracts_dagster.sources.context import ReadContext
from contracts_dagster.sources.location import NoData

SUFFIXES = {
    "CSV": (".csv", ".tsv", ".tab", ".psv"),
    "JSON": (".json", ".jsonl", ".ndjson"),
    "Parquet": (".parquet", ".parq", ".pq"),
    "xlsx": (".xlsx", ".xlsm"),
}
_FORMATS = {suffix: name for name, suffixes in SUFFIXES.items() for suffix in suffixes}
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh91AY": "compressed with bzip2",
    b"Obj\x01": "an Avro file",
    b"ARROW1": "an Arrow IPC file",
    b"SQLite format 3": "a SQLite database",
    b"%PDF-": "a PDF document",
}
_SAVE_AS = "Save it as CSV, JSON, JSON Lines (each also gzipped), xlsx or Parquet."


@dataclass(frozen=True)
class DataFile:
    path: Path
    format: str
    partition: Mapping[str, str | None]
    """From folders named `key=value`."""


def is_database(path: str | os.PathLike[str]) -> bool:
    """Whether it is a DuckDB database file, whatever its name."""
    try:
        return Path(path).expanduser().is_file() and _head(Path(path).expanduser())[8:12] == b"DUCK"
    except (OSError, ValueError, RuntimeError):
        return False


def find_files(context: ReadContext, written: str) -> list[DataFile]:
    """At least one file, all of one format, in the order of their paths."""
    if re.match(r"[a-zA-Z][a-zA-Z0-9+]+://", written):
        without_secrets = re.sub(r"(?<=//).*@|\?.*", "", written)
        raise refusal(without_secrets, "Only local files are read.", "Download the data, and give its path.")
    try:
        root, paths = _paths(context, os.path.expanduser(written))  # noqa: PTH111 (it keeps an unknown ~name as it is)
        files = [DataFile(path, _format(path), _partition(context, root, path)) for path in paths]
    except (OSError, ValueError) as error:
        cause = f"Cannot read it: {getattr(error, 'strerror', None) or error}."
        raise refusal(str(getattr(error, "filename", None) or written), cause, "Check the path.") from None
    if other := next((file for file in files if file.format != files[0].format), None):
        cause = f"It holds files of more than one format: {files[0].path} and {other.path}."
        raise refusal(written, cause, f"Choose one with a glob such as `{root / ('*' + other.path.suffix)}`.")
    if len(files) > 1:
        context.note(f"{len(files):,} {files[0].format} files are read as one table.")
    return files


def _paths(context: ReadContext, written: str) -> tuple[Path, list[Path]]:
    path = Path(written)
    if written and path.is_file():
        return path.parent, [path]
    if written and path.is_dir():
        root, found = path, [path]
    elif path.exists() and written:
        raise refusal(written, "It is a pipe or a device, which cannot be read twice.", "Save the data to a file.")
    elif glob.escape(written) != written:
        root = next(parent for parent in path.parents if glob.escape(str(parent)) == str(parent))
        matched = map(Path, sorted(glob.glob(written, recursive=True)))  # noqa: PTH207 (the pattern may be absolute)
        found = [match for match in matched if not _is_bookkeeping(match, root)]
    else:
        near = nearest(path.name, [p.name for p in path.parent.iterdir()]) if path.parent.is_dir() else None
        fix = f"Did you mean `{near}`?" if near else "Check the path."
        raise NoData(Problem(Place(written), "There is no such file.", fix))
    _refuse_table_format(root)
    paths = sorted({file for match in found for file in (_walk(context, match) if match.is_dir() else [match])})
    if not paths:
        raise NoData(Problem(Place(written), "No data file is there.", "Check the path, and the names of the files."))
    return root, paths


def _walk(context: ReadContext, folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    _refuse_table_format(folder)
    above |= {folder.resolve()}
    for path in sorted(folder.iterdir()):
        if _is_bookkeeping(path, folder):
            continue
        if path.is_dir():
            yield from () if path.resolve() in above else _walk(context, path, above)
        elif path.is_file() and (_suffix(path) in _FORMATS or _head(path).startswith(b"PAR1")):
            yield path
        else:
            context.note(f"{path} is left out: its name is not that of a data file.")


def _is_bookkeeping(path: Path, root: Path) -> bool:
    """`_SUCCESS`, `_temporary/`, checksums and Excel's lock files lie beside data and hold none."""
    *folders, name = path.relative_to(root).parts or [""]
    if name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name and _suffix(path) not in _FORMATS):
        return True
    return any(folder.startswith("_") and "=" not in folder for folder in folders)


def _refuse_table_format(folder: Path) -> None:
    has_log = (folder / "_delta_log").is_dir() or (folder / ".hoodie").is_dir()
    if has_log or any(folder.glob("metadata/*.metadata.json")):
        cause = "It is a Delta, Iceberg or Hudi table, whose files also hold rows that were deleted."
        raise refusal(str(folder), cause, "Load it with its own library, and pass the Arrow table to `check`.")


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(64)


def _suffix(path: Path) -> str:
    return Path(re.sub(r"\.gz(ip)?$", "", path.name.lower())).suffix


def _format(path: Path) -> str:
    head = _head(path)
    if head.startswith(b"PAR1") and not head[4:8].decode("latin-1").isprintable():
        return "Parquet"
    if head.startswith(b"PK\x03\x04"):
        return "xlsx"
    if head[8:12] == b"DUCK" and b"\0" in head:
        raise refusal(str(path), "It is a DuckDB database, not a data file.", "Give its path alone, not in a glob.")
    if kind := next((kind for magic, kind in _UNREADABLE.items() if head.startswith(magic)), None):
        raise refusal(str(path), f"It is {kind}, which is not read.", _SAVE_AS)
    return _FORMATS.get(_suffix(path)) or ("JSON" if re.match(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"', head) else "CSV")


def _partition(context: ReadContext, root: Path, path: Path) -> dict[str, str | None]:
    """A folder above the one that the user named is a partition only if the contract declares its key."""
    values: dict[str, str | None] = {}
    for position, folder in enumerate(path.parent.parts):
        key, is_pair, value = (unquote(piece) for piece in folder.partition("="))
        if key and is_pair and (position >= len(root.parts) or folded(key) in map(folded, context.declared_names)):
            values[key] = None if value in ("", "__HIVE_DEFAULT_PARTITION__", *context.table.null_markers) else value
    return values
