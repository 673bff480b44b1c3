"""Finds the header of a sheet or a text file, under any titles, and the separator of a text file's cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from contracts_dagster.model import Table, folded

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", "\x01": "Ctrl-A", "\x1f": "unit separators"}
_SEPARATOR_WORDS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|", "space": " "}
MAX_ROW_CHARACTERS = 16_000_000
MAX_TITLE_ROWS = 100
_END_OF_FILE = "\x1a"
"""What DOS and mainframe tools write after the last line."""


@dataclass(frozen=True)
class CsvDialect:
    separator: str
    spaced: bool = False
    """Whether a space follows each separator."""
    backslashes: bool = False
    """Whether a quote inside quotes is written \\" and not doubled."""
    quoted: bool = True
    header: tuple[str, ...] = ()
    header_end: int = 0
    """The line on which the header ends."""
    titles: int = 0
    """How many rows above the header are not empty."""

    def rows(self, lines: Iterable[str], strict: bool = True) -> Iterator[tuple[int, list[str]]]:
        """Each row with the line on which it ends."""
        # The limit is global and only ever raised; callers enforce our own limit as they read lines.
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS * 2))
        is_usual = self.quoted and not self.backslashes and self.separator != " "
        reader = csv.reader(
            _unpadded(lines, self.separator) if is_usual else lines,
            delimiter=self.separator,
            skipinitialspace=self.spaced,
            quotechar='"' if self.quoted else None,
            escapechar="\\" if self.backslashes else None,
            strict=strict,
        )
        return ((reader.line_num, row) for row in reader)


def _unpadded(lines: Iterable[str], separator: str) -> Iterator[str]:
    """Drops one space before a quoted cell and all spaces after it, as DuckDB does."""
    start = f"(?<![^{re.escape(separator)}])"
    quoted_cell = re.compile(rf'{start} ?("(?:[^"]++|"")*+)(?:(") *)?')
    is_open = False
    for line in lines:
        if '"' in line:
            # A cell that goes on from the last line gets its quote back, to be matched like any other.
            pieces = quoted_cell.split('"' * is_open + line)
            line = "".join(filter(None, pieces))[is_open:]
            is_open = len(pieces) > 1 and pieces[-2] is None
        yield line


def filled_cells(row: Sequence[str]) -> int:
    return sum(cell.strip() not in ("", _END_OF_FILE) for cell in row)


def count_declared(row: Sequence[str], wanted: Sequence[str]) -> int:
    return len({folded(cell) for cell in row} & {folded(name) for name in wanted})


def header_position(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> int:
    """The header's position among rows that are not empty: by the declared names, else by how full the rows are."""
    candidates = rows[: MAX_TITLE_ROWS + 1]
    names = {folded(name) for name in wanted}
    scores = [len(names.intersection(map(folded, row))) for row in candidates]
    best = max(range(len(candidates)), key=scores.__getitem__)
    # A row of data may hold a column's name by chance. Then the rows above it are as full as it is.
    under_titles = all(filled_cells(row) < filled_cells(rows[best]) for row in rows[:best])
    if scores[best] and (under_titles or scores[best] > 1 or scores[best] == filled_cells(rows[best]) == len(names)):
        return best
    usual = max(Counter(map(filled_cells, rows)).most_common(), key=lambda pair: (pair[1], pair[0]))[0]
    # The header over a frame's index starts with an empty cell; a title does not.
    return next((n for n, row in enumerate(candidates) if filled_cells(row) * 2 > usual or not row[0].strip()), 0)


def declared_separator(delimiter: str | None, format_: str | None) -> str | None:
    """For a server's `delimiter`. None where it is not one character, as with `new_line` and `array` for JSON."""
    if delimiter is None:
        return {"tsv": "\t", "psv": "|"}.get(format_ or "")
    if code := re.fullmatch(r"\\(?:[xu]([0-9a-fA-F]{2,4})|([0-7]{3}))", delimiter):
        delimiter = chr(int(code[1], 16) if code[1] else int(code[2], 8))
    mark = _SEPARATOR_WORDS.get(delimiter.lower(), delimiter)
    return mark if len(mark) == 1 and mark not in '"\r\n\0' else None


def detect_dialect(head: str, table: Table, suffixes: str, declared: str | None = None) -> CsvDialect | None:
    """None for a file without a row. The `declared` separator is taken unless the header shows another."""
    wanted = [column.physical_name for column in table.columns]
    head = head.lstrip("\ufeff")
    if hint := re.match(r'"?sep=([^"\r\n])"?[\r\n]', head):
        separators, head = [hint[1]], "\n" + re.split("\r\n|\r|\n", head, maxsplit=1)[1]
    else:
        separators = sorted(SEPARATORS, key=lambda separator: not (separator == "\t" and ".tsv" in suffixes))
    # Rarer separators also stand in ordinary text, so only the contract's names can vouch for one.
    rare = [] if hint else [mark for mark in "~^: " if mark in head]
    tried = [found for mark in [*separators, *rare] if (found := _scored(head, CsvDialect(mark), wanted))]
    tried = [(score, dialect) for score, dialect in tried if dialect.separator not in rare or score[0] > 1]
    if not tried:
        return None
    best, dialect = max(tried, key=lambda found: found[0])
    if declared and not hint and (own := _scored(head, CsvDialect(declared), wanted)):
        score, as_declared = own
        if score[0] >= best[0] and len(as_declared.header) > 1:
            return as_declared
        # With one column, the declared separator says only that commas belong to the values.
        if declared != "," and score[0] >= best[0] == len(dialect.header) == 1:
            return replace(as_declared, separator="\x1f")
    if len(dialect.header) == 1 and not hint:
        # With one column a comma is a decimal mark or part of a date; in a string it more likely starts a surplus cell.
        typed = [column.physical_name for column in table.columns if column.type.logical != "string"]
        return replace(dialect, separator="\x1f" if count_declared(dialect.header, typed) else separators[0])
    return dialect


def _scored(head: str, dialect: CsvDialect, wanted: list[str]) -> tuple[tuple[float, ...], CsvDialect] | None:
    every = dialect.rows(io.StringIO(head, newline=""), strict=False)
    numbered = list(islice(((line, row) for line, row in every if filled_cells(row)), MAX_TITLE_ROWS * 2))
    if not numbered:
        return None
    rows = [row for _, row in numbered]
    position = header_position(rows, wanted)
    header = rows[position]
    spaces = [cell.startswith(" ") for row in rows[position:] for cell in row[1:] if cell]
    is_spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:]) and sum(spaces) * 2 > len(spaces)
    if is_spaced and not dialect.spaced:
        return _scored(head, replace(dialect, spaced=True), wanted)
    even = Counter(map(len, rows[position:]))[len(header)] / len(rows[position:])
    score = (count_declared(header, wanted), len(header) > 1 and position < len(rows) / 2 + 1, even, len(header))
    return score, replace(dialect, header=tuple(header), header_end=numbered[position][0], titles=position)
