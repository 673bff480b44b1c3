"""Writes cells of text so that a spreadsheet runs none of them as a formula."""

import csv
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from contracts_dagster.model import counted, refusal

MOST_ROWS, MOST_COLUMNS, LONGEST_CELL = 1_048_576, 16_384, 32_767
"""Of a sheet in Excel."""
# After a semicolon too: where that is the locale's separator, a spreadsheet starts a cell there despite the quotes.
_FORMULA = re.compile(r"(?:^|(?<=;))(?=[\s\"]*[-=+@\uff0d\uff1d\uff0b\uff20]|[\t\r])")
_NUMBER = re.compile(r" *[-+][0-9.,]+(?:[eE][-+]?[0-9]+)? *")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


class Sheet(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def _write_csv(path: Path, sheets: Sequence[Sheet]) -> list[str]:
    (sheet,) = sheets
    # Without a byte order mark, Excel takes UTF-8 for the machine's own encoding.
    with path.open("w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.writer(stream, quoting=csv.QUOTE_ALL)
        for row in (sheet.header, *sheet.rows):
            writer.writerow(cell if _NUMBER.fullmatch(cell) else _FORMULA.sub("'", cell) for cell in row)
    return []


def _write_workbook(path: Path, sheets: Sequence[Sheet]) -> list[str]:
    from openpyxl import Workbook

    for title, header, rows in sheets:
        if len(rows) >= MOST_ROWS or len(header) > MOST_COLUMNS:
            cause = f"{title} has {counted(len(rows), 'bad row')} of {len(header):,} columns, more than a sheet holds."
            raise refusal("--rejects", cause, "Name a .csv file.")
    book, cut = Workbook(write_only=True), 0
    # Opened first, since a workbook that is filled and then not saved complains as it is collected.
    with path.open("wb") as stream:
        for title, header, rows in sheets:
            # Short enough for the number that sets two equal titles apart.
            page = book.create_sheet(re.sub(r"[\x00-\x1f\\/*?:\[\]']", "_", title)[:28])
            page.freeze_panes = "A2"
            for row in (header, *rows):
                escaped = [_NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", cell) for cell in row]
                cut += sum(len(cell) > LONGEST_CELL for cell in escaped)
                page.append([_text_cell(page, cell) for cell in escaped])
        book.save(stream)
    return [f"A sheet's cell holds {LONGEST_CELL:,} characters, which cuts {counted(cut, 'value')} short."] * bool(cut)


def _text_cell(page: Any, text: str) -> Any:
    from openpyxl.cell import WriteOnlyCell

    cell = WriteOnlyCell(page, text[:LONGEST_CELL] or None)
    # The format keeps it text when it is edited too.
    cell.data_type, cell.number_format = "s" if text else "n", "@"
    return cell


WRITERS: dict[str, Callable[[Path, Sequence[Sheet]], list[str]]] = {".csv": _write_csv, ".xlsx": _write_workbook}
"""By suffix. Each returns notes on what it could not keep."""
