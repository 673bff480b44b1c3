"""CSV, TSV and their kin. DuckDB parses a regular file; any other is first written out again, or refused by line."""

import csv
import glob
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TextIO

import duckdb
from sqlglot import exp

from contracts_dagster.model.problems import ContractError, Place, Problem, refusal
from contracts_dagster.sources.files.encodings import utf8_file
from contracts_dagster.sources.files.headers import declared_in, filled
from contracts_dagster.sources.files.listing import File
from contracts_dagster.sources.files.separators import MAX_ROW_CHARACTERS, SEPARATORS, Dialect, detect_dialect
from contracts_dagster.sources.parts import Part
from contracts_dagster.sources.reading import Reading
from contracts_dagster.sources.trees import among, call, case, cast, column, named, negated, select, struct

_USUAL_ROW_BYTES = 1_000_000
_MAX_PROBLEMS = 10


def read_delimited(reading: Reading, files: Sequence[File]) -> list[Part]:
    parts, problems = [], list[Problem]()
    for file in files:
        try:
            parts.append(_part(reading, file))
        except ContractError as error:
            problems += error.problems
    if problems:
        raise ContractError(*problems)
    if not any(parts):
        raise refusal(reading.place, "It is empty: there is not even a header.", "Check that the export finished.")
    for file in (file for file, part in zip(files, parts, strict=True) if not part):
        reading.note(f"{file.path} is empty.")
    return [part for part in parts if part]


def _part(reading: Reading, file: File) -> Part | None:
    path = utf8_file(reading, file.path)
    with path.open(encoding="utf-8", newline="") as stream:
        head = _head(stream, file)
    dialect = detect_dialect("".join(head), reading.table, file.path.name.lower())
    if not dialect:
        return None
    if dialect.separator != "," and len(dialect.header) > 1:
        reading.note(f"Cells are separated by {SEPARATORS.get(dialect.separator, repr(dialect.separator))}.")
    if dialect.spaced:
        reading.note("Spaces at the start of a cell belong to the separator.")
    if dialect.titles:
        reading.note(f"The header is on line {dialect.header_end}; the text above it is read as a title.")
    names = header_names(reading, file, dialect.header)
    reading.progress(f"Reading {file.path}")
    rows = None
    if not dialect.spaced and not _has_long_line(path):
        try:
            untitled = path if dialect.header_end == 1 else _without_titles(reading, path, head, dialect)
            rows = _stage(reading, untitled, names, dialect.separator, _USUAL_ROW_BYTES)
        except (duckdb.InvalidInputException, duckdb.ConversionException, duckdb.NotImplementedException):
            reading.progress(f"Reading {file.path} row by row")
    rows = rows or _stage_irregular(reading, file, path, dialect, names)
    return cells_part(reading, file, rows, dialect.header, names, separator=dialect.separator)


def _has_long_line(path: Path) -> bool:
    """DuckDB drops a last line that is longer than its buffer, without an error."""
    with path.open("rb") as stream:
        for offset in range(0, path.stat().st_size, _USUAL_ROW_BYTES):
            stream.seek(offset)
            line = stream.readline(_USUAL_ROW_BYTES)
            if len(line) == _USUAL_ROW_BYTES and b"\r" not in line:
                return True
    return False


def _without_titles(reading: Reading, path: Path, head: Sequence[str], dialect: Dialect) -> Path:
    """A copy under a header of one line. DuckDB's `skip` counts by rules of its own, and a wrong count drops rows."""
    copy, last = reading.scratch_file(".csv"), head[dialect.header_end - 1]
    with path.open("rb") as source, copy.open("wb") as target:
        source.seek(len("".join(head[: dialect.header_end]).encode()))
        target.write((dialect.separator.join("c" * len(dialect.header)) + last[len(last.rstrip("\r\n")) :]).encode())
        shutil.copyfileobj(source, target)
    return copy


def header_names(reading: Reading, file: File, header: Sequence[str]) -> list[str]:
    if reading.wanted and not declared_in(header, reading.wanted):
        reading.note("No row names a declared column: the header may be missing.")
        # Then the first row is data, and reports would show its cells as the names of undeclared columns.
        if any(declared.hidden for declared in reading.table.walk()):
            header = [""] * len(header)
    return reading.column_names(header, str(file.path))


def cells_part(
    reading: Reading, file: File, rows: exp.Expr, header: Sequence[str], names: Sequence[str], separator: str | None
) -> Part:
    """Leaves out columns with neither a name nor a value, which a separator at the end of each line makes."""
    unnamed = [name for written, name in zip(header, names, strict=True) if not written.strip()]
    counts = reading.rows(select([call("count", column(name)) for name in unnamed], rows))[0] if unnamed else ()
    empty = {name for name, number in zip(unnamed, counts, strict=True) if not number}
    partition = {key: cast(value, "VARCHAR") for key, value in file.partition.items()}
    return Part(rows, {name: "text" for name in names if name not in empty}, partition, separator=separator)


def stage_cells(reading: Reading, rows: Iterable[Sequence[str]], names: Sequence[str]) -> exp.Expr:
    path = reading.scratch_file(".csv")
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, quoting=csv.QUOTE_ALL, lineterminator="\n")
        writer.writerow("c" * len(names))
        longest = max(map(writer.writerow, rows), default=0)
    # In one thread: DuckDB's threads guess where rows start, and line ends inside quotes can mislead them.
    staged = _stage(reading, path, names, ",", max(_USUAL_ROW_BYTES, longest * 4 + 16), parallel=False)
    path.unlink()
    return staged


def _stage(
    reading: Reading, path: Path, names: Sequence[str], separator: str, row_bytes: int, parallel: bool = True
) -> exp.Expr:
    cells = [column(f"c{position}") for position in range(len(names))]
    scan = call(
        "read_csv",
        glob.escape(str(path)),
        columns=struct({cell.name: "VARCHAR" for cell in cells}),
        auto_detect=False,
        header=True,
        delim=separator,
        quote='"',
        escape='"',
        strict_mode=True,
        compression="none",
        hive_partitioning=False,
        max_line_size=row_bytes,
        buffer_size=max(8_000_000, row_bytes * 2),
        parallel=parallel,
    )
    markers = reading.table.null_markers
    values = [case((negated(among(cell, markers)), cell)) if markers else cell for cell in cells]
    # The first cell settles nearly every row, which spares joining them all.
    has_text = [call("regexp_matches", text, r"[^\s\x{a0}]") for text in (cells[0], call("concat", *cells))]
    is_row = case((has_text[0], True), otherwise=has_text[1])
    return reading.stage(select(map(named, values, names), scan, is_row), path)


def _stage_irregular(reading: Reading, file: File, path: Path, dialect: Dialect, names: Sequence[str]) -> exp.Expr:
    try:
        return stage_cells(reading, _checked_rows(file, path, dialect), names)
    except ContractError:
        for other, note in _other_quotings(path, dialect):
            with suppress(ContractError):
                rows = stage_cells(reading, _checked_rows(file, path, other), names)
                reading.note(note)
                return rows
        raise


def _other_quotings(path: Path, dialect: Dialect) -> Iterator[tuple[Dialect, str]]:
    """For a file that is malformed as it stands: databases write these."""
    with path.open("rb") as stream:
        has_escapes = any(b'\\"' in chunk for chunk in iter(lambda: stream.read(1 << 20), b""))
    if has_escapes:
        yield replace(dialect, backslashes=True), "A backslash escapes the character after it."
    if dialect.separator == "\t":
        yield replace(dialect, quoted=False), "Quotes are read as ordinary characters."


class _Lines:
    """The lines of a file, refusing a row that grows past the limit before it is all in memory."""

    def __init__(self, stream: TextIO, file: File) -> None:
        self.stream, self.file = stream, file
        self.row_start, self.row_length = 1, 0

    def __iter__(self) -> Iterator[str]:
        while line := self.stream.readline(MAX_ROW_CHARACTERS + 1):
            self.row_length += len(line)
            if self.row_length > MAX_ROW_CHARACTERS:
                cause = f"The row on line {self.row_start} is over {MAX_ROW_CHARACTERS:,} characters long."
                raise refusal(self.place(), cause, "Look for a quote that is never closed, or for missing line ends.")
            yield line

    def end_row(self, line: int) -> None:
        self.row_start, self.row_length = line + 1, 0

    def place(self) -> Place:
        return Place(str(self.file.path), self.row_start)


def _head(stream: TextIO, file: File) -> list[str]:
    lines, head, size = _Lines(stream, file), [], 0
    for number, line in enumerate(lines, 1):
        head.append(line)
        lines.end_row(number)
        size += len(line)
        if size > 1_000_000 or (number >= 400 and size > 20_000):
            break
    return head


def _checked_rows(file: File, path: Path, dialect: Dialect) -> Iterator[list[str]]:
    """Messages give lines and counts, never a cell: in a broken row nobody knows which column a cell belongs to."""
    width, problems = len(dialect.header), []
    named_width = max(position for position, name in enumerate(dialect.header, 1) if name.strip())
    with path.open(encoding="utf-8", newline="") as stream:
        for _ in islice(stream, dialect.header_end):
            pass
        lines = _Lines(stream, file)
        lines.end_row(dialect.header_end)
        try:
            for end, row in dialect.rows(lines):
                if len(row) == width:
                    yield row
                elif len(row) >= named_width and not filled(row[width:]):
                    yield (row + [""] * width)[:width]
                elif filled(row):
                    problems.append(_uneven(lines.place(), len(row), width))
                    if len(problems) == _MAX_PROBLEMS:
                        break
                lines.end_row(dialect.header_end + end)
        except csv.Error as error:
            fault = "is never closed" if "end of data" in str(error) else "is followed by more text in its cell"
            cause = f"A quote in the row on line {lines.row_start} {fault}."
            problems.append(Problem(lines.place(), cause, "Put the whole cell in quotes, and double the quotes in it."))
    if problems:
        raise ContractError(*problems)


def _uneven(place: Place, cells: int, width: int) -> Problem:
    cause = f"The row on line {place.line} has {cells} {'cell' if cells == 1 else 'cells'}, and the header has {width}."
    if cells > width:
        return Problem(place, cause, "Put quotes around a cell that holds the separator, or remove the surplus.")
    return Problem(place, cause, "Add the missing cells, or remove the line if it is a footer or was cut off.")
