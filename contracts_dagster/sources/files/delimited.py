"""CSV, TSV and the like. DuckDB or Arrow parses a regular file. Python rewrites any other, or names its bad lines."""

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

from contracts_dagster.model import ContractError, Place, Problem, refusal
from contracts_dagster.model.trees import Expr, call, column, named, negated, select, when
from contracts_dagster.sources.context import ReadContext
from contracts_dagster.sources.conversions.raw_columns import Survey
from contracts_dagster.sources.duckdb_sql import in_list, struct_pack, table_function
from contracts_dagster.sources.files.choosing import DataFile
from contracts_dagster.sources.files.encodings import utf8_file
from contracts_dagster.sources.files.layout import (
    MAX_ROW_CHARACTERS,
    SEPARATORS,
    CsvDialect,
    count_declared,
    declared_separator,
    detect_dialect,
    filled_cells,
)
from contracts_dagster.sources.files.totals import last_row, note_totals
from contracts_dagster.sources.fragments import Fragment
from contracts_dagster.sources.source import Origin

LARGE_BYTES = 16_000_000
"""From this size Arrow's parser repays its import."""
_MOST_ARROW_COLUMNS = 200
_USUAL_ROW_BYTES = 1_000_000
_MAX_PROBLEMS = 10


def read_delimited(context: ReadContext, files: Sequence[DataFile]) -> list[Fragment]:
    fragments, problems = [], list[Problem]()
    for file in files:
        try:
            fragments.append(_fragment(context, file))
        except ContractError as error:
            problems += error.problems
    if problems:
        raise ContractError(*problems)
    if not any(fragments):
        raise refusal(context.place, "It is empty: there is not even a header.", "Check that the export finished.")
    for file in (file for file, fragment in zip(files, fragments, strict=True) if not fragment):
        context.note(f"{file.place} is empty.")
    return [fragment for fragment in fragments if fragment]


def _fragment(context: ReadContext, file: DataFile) -> Fragment | None:
    path = utf8_file(context, file)
    with path.open(encoding="utf-8", newline="") as stream:
        head = _head(stream, file)
    said = file.location.delimiter
    declared = declared_separator(said, file.location.format)
    dialect = detect_dialect("".join(head), context.table, Path(file.place).name.lower(), declared)
    if not dialect:
        return None
    if said not in (None, "new_line", "array") and dialect.separator != declared and len(dialect.header) > 1:
        why = "the header shows another" if declared else "it is not one character"
        context.note(f"The server's delimiter, {said!r}, is not used: {why}.")
    if dialect.separator != "," and len(dialect.header) > 1:
        context.note(f"Cells are separated by {SEPARATORS.get(dialect.separator, repr(dialect.separator))}.")
    if dialect.spaced:
        context.note("Spaces at the start of a cell belong to the separator.")
    if dialect.titles:
        context.note(f"The header is on line {dialect.header_end}; the text above it is read as a title.")
    names = header_names(context, file, dialect.header)
    context.progress(f"Reading {file.place}")
    rows, surveys = None, None
    if not dialect.spaced and not _has_long_line(path):
        try:
            untitled = path if dialect.header_end == 1 else _without_titles(context, path, head, dialect)
            rows, surveys = _stage_regular(context, untitled, names, dialect.separator)
        except (duckdb.InvalidInputException, duckdb.ConversionException, duckdb.NotImplementedException):
            context.progress(f"Reading {file.place} row by row")
    if rows is None:
        rows, dialect = _stage_by_row(context, file, path, dialect, names)

    def reread() -> Iterator[tuple[str, dict[str, str]]]:
        for line, row in _checked_rows(file, path, dialect):
            if "".join(row).strip(" \t\n\f\r\xa0"):
                yield f"line {line}", dict(zip(names, row, strict=True))

    note_totals(context, file.place, rows, names, last_row(path, dialect))
    fragment = cells_fragment(context, file, rows, dialect.header, names, separator=dialect.separator)
    return replace(fragment, origins=[Origin(Path(file.place), rows, reread)], surveys=surveys)


def _stage_regular(
    context: ReadContext, path: Path, names: Sequence[str], separator: str
) -> tuple[Expr, dict[str, Survey] | None]:
    """With surveys, if Arrow has read it."""
    if path.stat().st_size >= LARGE_BYTES and len(names) <= _MOST_ARROW_COLUMNS:
        from contracts_dagster.sources.files.regular_csv import copy_regular

        if copied := copy_regular(context, path, names, separator):
            return copied
    return _stage(context, path, names, separator, _USUAL_ROW_BYTES), None


def _has_long_line(path: Path) -> bool:
    """DuckDB drops a last line that is longer than its buffer, without an error."""
    with path.open("rb") as stream:
        for offset in range(0, path.stat().st_size, _USUAL_ROW_BYTES):
            stream.seek(offset)
            line = stream.readline(_USUAL_ROW_BYTES)
            if len(line) == _USUAL_ROW_BYTES and b"\r" not in line:
                return True
    return False


def _without_titles(context: ReadContext, path: Path, head: Sequence[str], dialect: CsvDialect) -> Path:
    """A copy under a header of one line. DuckDB's `skip` counts by rules of its own, and a wrong count drops rows."""
    copy, last = context.scratch_file(".csv"), head[dialect.header_end - 1]
    with path.open("rb") as source, copy.open("wb") as target:
        source.seek(len("".join(head[: dialect.header_end]).encode()))
        target.write((dialect.separator.join("c" * len(dialect.header)) + last[len(last.rstrip("\r\n")) :]).encode())
        shutil.copyfileobj(source, target)
    return copy


def header_names(context: ReadContext, file: DataFile, header: Sequence[str]) -> list[str]:
    if context.declared_names and not count_declared(header, context.declared_names):
        context.note("No row names a declared column: the header may be missing.")
        # Then the first row is data, and reports would show its cells as the names of undeclared columns.
        if any(declared.hidden for declared in context.table.walk()):
            header = [""] * len(header)
    return context.column_names(header, file.place)


def cells_fragment(
    context: ReadContext, file: DataFile, rows: Expr, header: Sequence[str], names: Sequence[str], separator: str | None
) -> Fragment:
    """Leaves out columns with neither a name nor a value, which a separator at the end of each line makes."""
    unnamed = [name for written, name in zip(header, names, strict=True) if not written.strip()]
    counts = context.fetch(select([call("count", column(name)) for name in unnamed], rows))[0] if unnamed else ()
    empty = {name for name, number in zip(unnamed, counts, strict=True) if not number}
    return Fragment(rows, {name: "text" for name in names if name not in empty}, file.partition, separator=separator)


def stage_cells(context: ReadContext, rows: Iterable[Sequence[str]], names: Sequence[str]) -> Expr:
    path = context.scratch_file(".csv")
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, quoting=csv.QUOTE_ALL, lineterminator="\n")
        writer.writerow("c" * len(names))
        longest = max(map(writer.writerow, rows), default=0)
    # In one thread: DuckDB's threads guess where rows start, and line ends inside quotes can mislead them.
    staged = _stage(context, path, names, ",", max(_USUAL_ROW_BYTES, longest * 4 + 16), parallel=False)
    path.unlink()
    return staged


def _stage(
    context: ReadContext, path: Path, names: Sequence[str], separator: str, row_bytes: int, parallel: bool = True
) -> Expr:
    cells = [column(f"c{position}") for position in range(len(names))]
    scan = table_function(
        "read_csv",
        glob.escape(str(path)),
        columns=struct_pack({cell.name: "VARCHAR" for cell in cells}),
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
    markers = context.table.null_markers
    values = [when(negated(in_list(cell, markers)), cell) if markers else cell for cell in cells]
    # The first cell settles nearly every row, which spares joining them all.
    has_text = [call("regexp_matches", text, r"[^\s\x{a0}]") for text in (cells[0], call("concat", *cells))]
    is_row = when(has_text[0], True, has_text[1])
    return context.stage(select(map(named, values, names), scan, is_row), path)


def _stage_by_row(
    context: ReadContext, file: DataFile, path: Path, dialect: CsvDialect, names: list[str]
) -> tuple[Expr, CsvDialect]:
    def staged(way: CsvDialect) -> tuple[Expr, CsvDialect]:
        return stage_cells(context, (row for _, row in _checked_rows(file, path, way)), names), way

    try:
        return staged(dialect)
    except ContractError:
        for other, note in _other_quotings(path, dialect):
            with suppress(ContractError):
                found = staged(other)
                context.note(note)
                return found
        raise


def _other_quotings(path: Path, dialect: CsvDialect) -> Iterator[tuple[CsvDialect, str]]:
    """Other ways of quoting to try on a malformed file. Database exports use them."""
    with path.open("rb") as stream:
        has_escapes = any(b'\\"' in chunk for chunk in iter(lambda: stream.read(1 << 20), b""))
    if has_escapes:
        yield replace(dialect, backslashes=True), "A backslash escapes the character after it."
    if dialect.separator == "\t":
        yield replace(dialect, quoted=False), "Quotes are read as ordinary characters."


class _Lines:
    """The lines of a file, refusing a row that grows past the limit before it is all in memory."""

    def __init__(self, stream: TextIO, file: DataFile) -> None:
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
        return Place(self.file.place, self.row_start)


def _head(stream: TextIO, file: DataFile) -> list[str]:
    lines, head, size = _Lines(stream, file), [], 0
    for number, line in enumerate(lines, 1):
        head.append(line)
        lines.end_row(number)
        size += len(line)
        if size > 1_000_000 or (number >= 400 and size > 20_000):
            break
    return head


def _checked_rows(file: DataFile, path: Path, dialect: CsvDialect) -> Iterator[tuple[int, list[str]]]:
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
                    yield lines.row_start, row
                elif len(row) >= named_width and not filled_cells(row[width:]):
                    yield lines.row_start, (row + [""] * width)[:width]
                elif filled_cells(row):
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
