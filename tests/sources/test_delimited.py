import gzip

import duckdb
import pytest

from contracts_dagster.sources import context
from tests.sources.reads import read_all, refusal_of, write

COLUMNS = {"sku": "string", "qty": "integer"}
ROWS = {"sku": ["Zürich €", "007"], "qty": ["1", "2"]}
PLAIN = "sku,qty\nZürich €,1\n007,2\n"

SAME_ROWS = {
    "no final line end": PLAIN[:-1],
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "cr cr lf": PLAIN.replace("\n", "\r\r\n"),
    "mixed line ends": "sku,qty\r\nZürich €,1\n007,2\r",
    **{f"separator {mark!r}": PLAIN.replace(",", mark) for mark in ";\t|~^\x01"},
    "space after the separator": PLAIN.replace(",", ", "),
    "all quoted": '"sku","qty"\n"Zürich €","1"\n"007","2"\n',
    "separator hint": "sep=;\n" + PLAIN.replace(",", ";"),
    "titles": 'Stock, March\n"Sent by ""us""\non Monday"\n\n' + PLAIN,
    "a title with other separators": "Stock, March, all stores\n" + PLAIN.replace(",", ";"),
    "comments": "# exported\n# by the till\n" + PLAIN,
    "empty rows": "\n\nsku,qty\n\nZürich €,1\n,\n  \n,,,,\n , \n007,2\n\n",
    "a separator ends each line": PLAIN.replace("\n", ",\n"),
    "a separator ends each row": "sku,qty\nZürich €,1,\n007,2,\n",
    "a separator ends the header": "sku,qty,\nZürich €,1\n007,2\n",
    "an empty first column": ",sku,qty\n,Zürich €,1\n,007,2\n",
    "an end-of-file mark": PLAIN + "\x1a",
    "two byte order marks": "\ufeff\ufeff" + PLAIN,
}


@pytest.mark.parametrize("content", SAME_ROWS.values(), ids=SAME_ROWS)
def test_dialects_give_the_same_rows(tmp_path, content):
    found = read_all(write(tmp_path / "a.csv", content), COLUMNS)
    assert (found.values, found.misfits) == (ROWS, {})


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_encodings(tmp_path, encoding, name):
    found = read_all(write(tmp_path / name, PLAIN, encoding), COLUMNS)
    assert found.values == ROWS
    assert ("encoding" in found.notes) == (not encoding.startswith("utf-8"))


@pytest.mark.parametrize("name", ["a.txt", "a", "A.CSV", "a.tsv", "it's [1]*.csv", "day=1/a.csv"])
def test_the_name_does_not_matter(tmp_path, name):
    assert read_all(write(tmp_path / name, PLAIN), COLUMNS).values == ROWS


@pytest.mark.parametrize("end", ["", ",,,\n"], ids=["by DuckDB", "row by row"])
@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ('"a,b;c"', "a,b;c"),
        ('"a\nb"', "a\nb"),
        ('"a\r\n\r\nb,1"', "a\r\n\r\nb,1"),
        ('"say ""hi"""', 'say "hi"'),
        ('"say \\"hi\\""', 'say "hi"'),
        ('5" nail', '5" nail'),
        ("C:\\dir\\", "C:\\dir\\"),
        ('"C:\\dir\\"', "C:\\dir\\"),
        ("#1", "#1"),
        ("'a'", "'a'"),
        (" a ", " a "),
        (' "a,b"  ', "a,b"),
        ('  "a"', '  "a"'),
        (' "a, ""b"" \n ""c"" , ""d"""', 'a, "b" \n "c" , "d"'),
        ('""', None),
        ("\\N", "\\N"),
    ],
)
def test_quoting(tmp_path, end, cell, value):
    found = read_all(write(tmp_path / "a.csv", f"sku,qty\n{cell},1\nb,2\n{end}"), COLUMNS)
    assert found.values == {"sku": [value, "b"], "qty": ["1", "2"]}


def test_tabs_without_quoting(tmp_path):
    found = read_all(write(tmp_path / "a.tsv", 'sku\tqty\n"Big" box\t1\n"open\t2\n'), COLUMNS)
    assert found.values["sku"] == ['"Big" box', '"open'] and "ordinary characters" in found.notes


MALFORMED = {
    "too many cells": ("sku,qty\nA,1\nsecret,2,3\n", "line 3 has 3 cells"),
    "too few cells": ("sku,qty\nA,1\nsecret\nB,2\n", "line 3 has 1 cell,"),
    "cut off": ("sku,qty\nA,1\nsecret", "line 3 has 1 cell,"),
    "every row too long": ("sku,qty\nsecret,1,x\nB,2,y\nC,3,z\n", "line 2 has 3 cells"),
    "after a cell of several lines": ('Title\nsku,qty\n"A\n\nB",1\n\nsecret,2,3\n', "line 7 has 3 cells"),
    "far down": ("sku,qty\n" + "A,1\n" * 50_000 + "secret,2,3\n", "line 50002 has"),
    "a quote never closed": ('sku,qty\nA,1\n"secret,2\nB,3\n', "line 3 is never closed"),
    "a quote in the last cell never closed": ('qty,sku\n1,A\n2,"secret\n3,B\n', "line 3 is never closed"),
    "text after a quote": ('sku,qty\n"secret"x,2\n', "line 2 is followed by"),
    "a column twice": ("sku,qty,sku\nsecret,1,B\n", "More than one column is named `sku`"),
    "no header": ("\n\n", "empty"),
    "no bytes": ("", "empty"),
    "a NUL byte": (b"sku,qty\nA,1\nsecret\0,2\n", "line 3 holds a NUL"),
    "two encodings": ("sku,qty\nZürich,1\n".encode() + "secret ü,2\n".encode("cp1252"), "line 3 is not in UTF-8"),
    "another encoding": (b"sku,qty\nsecret\x81,1\n", "line 2 is not in"),
    "half a UTF-16 character": (PLAIN.encode("utf-16")[:-1], "is not in"),
    "half a gzip file": (gzip.compress(PLAIN.encode())[:-9], "cut off"),
}


@pytest.mark.parametrize(("content", "cause"), MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_file_is_refused_by_line_and_never_quoted(tmp_path, content, cause):
    said = refusal_of(write(tmp_path / "a.csv", content), COLUMNS)
    assert cause in said and "a.csv" in said and "secret" not in said


def test_several_malformed_rows_are_named_in_one_run(tmp_path):
    said = refusal_of(write(tmp_path / "a.csv", "sku,qty\nA\nB,1\nC,1,2\n"), COLUMNS)
    assert "line 2" in said and "line 4" in said


@pytest.mark.parametrize(
    ("content", "columns", "values"),
    [
        ("x\n1,5\n2,25\n", {"x": "number"}, {"x": ["1.50", "2.25"]}),
        ("x\na;b\nc|d\n\ne f\n", {"x": "string"}, {"x": ["a;b", "c|d", "e f"]}),
        ("Title\n\nx\na\n", {"x": "string"}, {"x": ["a"]}),
        ("a,b\nsku,1\nqty,2\n", COLUMNS, {"a": ["sku", "qty"], "b": ["1", "2"]}),
        ("a\nb\nsku\nc\n", COLUMNS, {"a": ["b", "sku", "c"]}),
        (",sku\n0,A\n", COLUMNS, {"column 1": ["0"], "sku": ["A"]}),
        ("SKU,sku,m,m\nA,B,1,2\n", COLUMNS, {"SKU (1)": ["A"], "sku": ["B"], "m": ["1"], "m (4)": ["2"]}),
        ("SKU,Sku\nA,B\n", COLUMNS, {"SKU (1)": ["A"], "Sku (2)": ["B"]}),
        ("sku,qty\nNA,NA\n", COLUMNS, {"sku": ["NA"], "qty": [None]}),
        ("Report\n\na;b;c\n1,5;2,5;x\n", {}, {"a": ["1,5"], "b": ["2,5"], "c": ["x"]}),
        ("a,b,c\n1,,\n2,,\n", {}, {"a": ["1", "2"], "b": [None, None], "c": [None, None]}),
        ("a,,\n1,2,3\n4,5,6\n", {"a": "string"}, {"a": ["1", "4"], "column 2": ["2", "5"], "column 3": ["3", "6"]}),
    ],
)
def test_headers(tmp_path, content, columns, values):
    assert read_all(write(tmp_path / "a.csv", content), columns).values == values


def test_a_row_of_null_markers_is_a_row(tmp_path):
    found = read_all(write(tmp_path / "a.csv", "sku,qty\n-,-\nA,-1\n"), COLUMNS, nullMarkers=["-"])
    assert (found.values, found.misfits) == ({"sku": [None, "A"], "qty": [None, "-1"]}, {})


def test_files_of_one_table_may_differ(tmp_path):
    write(tmp_path / "store=007/a.csv", "sku,qty\nA,1\n")
    write(tmp_path / "store=8/b.csv.gz", "QTY;Sku;memo\n2;Zürich;hi\n", "cp1252")
    write(tmp_path / "store=8/c.csv", "")
    found = read_all(tmp_path, COLUMNS)
    assert found.values == {"sku": ["A", "Zürich"], "qty": ["1", "2"], "store": ["007", "8"], "memo": [None, "hi"]}
    assert "c.csv is empty" in found.notes and "no column `memo`" in found.notes


def test_a_large_file_is_read_through_scratch_files_that_do_not_stay(tmp_path, monkeypatch):
    monkeypatch.setattr(context, "IN_MEMORY_BYTES", 0)
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "scratch"))
    assert read_all(write(tmp_path / "a.csv.gz", PLAIN, "utf-16"), COLUMNS).values == ROWS
    refusal_of(write(tmp_path / "b.csv.gz", "sku,qty\nA\n"), COLUMNS)
    assert not list((tmp_path / "scratch").iterdir())


def test_files_with_different_separators_have_their_own_spellings(tmp_path):
    write(tmp_path / "a.csv", 'x,day,due\n1.234,03/04/2030,03/04/2030\n"1,000.5",03/25/2030,\n')
    write(tmp_path / "b.csv", "x;day;due\n1.234,5;03.04.2030;2030-01-01\n1.234;never;\n")
    found = read_all(tmp_path, {"x": "number", "day": "date", "due": "date"})
    assert found.values == {
        "x": ["1.234", "1000.500", "1234.500", "1234.000"],
        "day": ["2030-03-04", "2030-03-25", "2030-04-03", None],
        "due": ["2030-03-04", None, "2030-01-01", None],
    }
    assert found.misfits == {"day": 1}


@pytest.mark.parametrize("separators", [",", ",;"])
def test_no_row_of_many_files_is_lost(tmp_path, separators):
    for number in range(9):
        write(tmp_path / f"{number}.csv", f"x,y\n{number},a\n".replace(",", separators[number % len(separators)]))
    assert sorted(read_all(tmp_path, {"x": "integer", "y": "string"}).values["x"]) == list("012345678")


def test_more_files_than_one_union_holds_are_read_or_refused(tmp_path, monkeypatch):
    for module in ("model.trees", "sources.fragments"):
        monkeypatch.setattr(f"contracts_dagster.{module}.LONGEST_UNION", 2)
    for number in range(9):
        write(tmp_path / f"{number}.csv", f"x\n{number}\n")
    if duckdb.__version__.startswith("1.4."):
        assert "cannot read more than 2 such files" in refusal_of(tmp_path, {"x": "integer"})
    else:
        assert read_all(tmp_path, {"x": "integer"}).values["x"] == list("012345678")


def test_they_do_not_settle_what_another_leaves_ambiguous(tmp_path):
    write(tmp_path / "a.csv", "sku,day\nA,03/04/2030\n")
    write(tmp_path / "b.csv", "sku;day\nB;25/04/2030\n")
    assert "`day` is ambiguous" in refusal_of(tmp_path, {"day": "date"})
