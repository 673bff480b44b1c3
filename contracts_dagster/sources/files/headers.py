"""Finds the header row of a sheet or a text file. The rows above it are titles."""

from collections import Counter
from collections.abc import Sequence

from contracts_dagster.model.names import folded

MAX_TITLE_ROWS = 100
_END_OF_FILE = "\x1a"
"""What DOS and mainframe tools write after the last line."""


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
    return next((n for n, row in enumerate(candidates) if not _is_title(row, usual)), 0)


def _is_title(row: Sequence[str], usual: int) -> bool:
    # The header over a frame's index starts with an empty cell; a title does not.
    return filled_cells(row) * 2 <= usual and bool(row[0].strip())
