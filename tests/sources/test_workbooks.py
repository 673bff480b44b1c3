import datetime as dt

import openpyxl
import pytest

from tests.sources.reads import read_all, refusal_of

COLUMNS = {"sku": "string", "qty": "integer"}


def workbook(folder, formats=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell, number_format in (formats or {}).items():
            sheet[cell].number_format = number_format
    book.save(folder / "a.xlsx")
    return folder / "a.xlsx"


DAY_FIRST = {"logicalType": "date", "logicalTypeOptions": {"format": "dd/MM/yyyy"}}
CELLS = [
    ("string", ["007", 7, 2.5, "NA", "a\nb", None], ["007", "7", "2.5", "NA", "a\nb", None], 0),
    ("string", ["a_x000D_\nb"], ["a\r\nb"], 0),
    ("integer", [1, 2.0, "3", 2.6, "#DIV/0!", True], ["1", "2", "3", None, None, None], 3),
    ("number", [1.234, "2,5", 0.1 + 0.2], ["1.234", None, "0.300"], 1),
    ("boolean", [True, "no", 1], ["true", "false", "true"], 0),
    ("date", [dt.date(2030, 3, 4), dt.datetime(2030, 3, 4, 10), "2030-03-05"], ["2030-03-04", None, "2030-03-05"], 1),
    ("date", [dt.date(2030, 3, 4), dt.date(2030, 3, 5), "25/03/2030"], ["2030-03-04", "2030-03-05", None], 1),
    (DAY_FIRST, [dt.date(2030, 3, 4), "05/03/2030"], ["2030-03-04", "2030-03-05"], 0),
    ("timestamp", [dt.datetime(2030, 3, 4, 10, 30, 1)], ["2030-03-04 10:30:01"], 0),
    ("time", [dt.time(10, 30)], ["10:30:00"], 0),
]


@pytest.mark.parametrize(("declared", "cells", "values", "misfits"), CELLS, ids=lambda case: str(case)[:30])
def test_cells(tmp_path, declared, cells, values, misfits):
    found = read_all(workbook(tmp_path, Sheet=[("id", "x"), *enumerate(cells)]), {"x": declared})
    assert (found.values["x"], found.misfits.get("x", 0)) == (values, misfits)


def test_titles_empty_rows_and_padded_numbers(tmp_path):
    rows = [["Stock"], [], [None, "SKU ", "qty"], [None, 7, 1], [], [None, "B"]]
    found = read_all(workbook(tmp_path, {"B4": "000", "F9": "0.00"}, Sheet=rows), COLUMNS)
    assert found.values == {"SKU ": ["007", "B"], "qty": ["1", None]} and "row 3" in found.notes


def test_noise_beyond_fifteen_digits_is_rounded_and_said(tmp_path):
    found = read_all(workbook(tmp_path, Sheet=[["qty"], [3.000000000000001]]), COLUMNS)
    assert found.values == {"qty": ["3"]} and "15 significant digits" in found.notes


def test_the_sheet_is_found_by_name_or_else_by_its_columns(tmp_path):
    def rows(sku):
        return [["sku", "qty"], [sku, 1]]

    assert read_all(workbook(tmp_path, Old=rows("A"), T=rows("B")), COLUMNS).values["sku"] == ["B"]
    found = read_all(workbook(tmp_path, Notes=[["Read me"]], Stock=rows("A")), COLUMNS)
    assert found.values["sku"] == ["A"] and "`Stock`" in found.notes
    assert "`physicalName`" in refusal_of(workbook(tmp_path, Jan=rows("A"), Feb=rows("B")), COLUMNS)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([], "empty"),
        ([["sku", "qty"], *[["A", 1]] * 300, ["A", 1, "secret"]], "Row 302"),
        ([["sku", "qty"], ["A", 1], ["B", "=B2+1"]], "B3"),
    ],
    ids=["empty", "a value without a column", "a formula that was never computed"],
)
def test_refusals(tmp_path, rows, cause):
    said = refusal_of(workbook(tmp_path, Sheet=rows), COLUMNS)
    assert cause in said and "secret" not in said


def test_number_cells_keep_their_value_under_a_declared_decimal_comma(tmp_path):
    path = workbook(tmp_path, Sheet=[["x"], [1.234], [2.5], ["1.234,5"]])
    assert read_all(path, {"x": "number"}, decimalSeparator=",").values == {"x": ["1.234", "2.500", "1234.500"]}
