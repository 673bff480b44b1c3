"""`contracts test --rejects`."""

import csv
import gzip
import json
from pathlib import Path

import duckdb
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from contracts_dagster.cli import spreadsheets
from tests.contract_files import custom, write_contract

ID = {"name": "id", "logicalType": "string", "primaryKey": True}
QTY = {"name": "qty", "logicalType": "integer", "required": True, "logicalTypeOptions": {"minimum": 0}}
HEADER = ["id", "qty", "_failed", "_file", "_place"]


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Writes files and a contract, and checks the first file unless `--data` is among the arguments."""
    monkeypatch.chdir(tmp_path)

    def run(files, *arguments, to="bad.csv", **keys):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        write_contract(Path("c.yaml"), **{"properties": [ID, QTY]} | keys)
        data = [] if arguments else ["--data", next(iter(files))]
        return cli("test", "c.yaml", *data, *arguments, "--rejects", to)

    return run


def written():
    with Path("bad.csv").open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.reader(stream))


def sheets():
    book = openpyxl.load_workbook("bad.xlsx")
    assert {(c.data_type, c.number_format) for sheet in book for row in sheet for c in row if c.value} == {("s", "@")}
    return {sheet.title: [[cell or "" for cell in row] for row in sheet.values] for sheet in book}


def test_rows_are_as_they_came_with_their_checks_and_lines(run):
    text = 'Stock;\n\nID;qty\n007;1\n"two\nlines"; 2,5\n\n;\n8;N/A\n9;-1.000\n9;4\n'
    result = run({"in.csv": text.encode("utf-16")}, **custom(nullMarkers=["N/A"]))
    assert (result.code, "bad.csv has 4 bad rows of t." in result.out) == (1, True)
    assert written() == [
        ["ID", *HEADER[1:]],
        ["two\nlines", " 2,5", "qty.type", "in.csv", "line 5"],
        ["8", "N/A", "qty.required", "in.csv", "line 9"],
        ["9", "-1.000", "qty.range, primary_key", "in.csv", "line 10"],
        ["9", "4", "primary_key", "in.csv", "line 11"],
    ]


def test_each_row_of_several_files_names_its_own(run):
    files = {
        "in/a.csv": "id,qty\n1,1\n2,-2\n",
        "in/b/c.csv": "qty;id\n-3;3\n",
        "in/d.csv.gz": gzip.compress(b"id,qty\n1,4\n"),
    }
    run(files, "--data", "in")
    assert written()[1:] == [
        ["1", "1", "primary_key", "a.csv", "line 2"],
        ["2", "-2", "qty.range", "a.csv", "line 3"],
        ["1", "4", "primary_key", "d.csv.gz", "line 2"],
        ["3", "-3", "qty.range", "b/c.csv", "line 2"],
    ]


def test_a_file_with_backslash_escapes_has_its_lines(run):
    run({"in.csv": 'id,qty\n"a\\"b",1\n"c\\"d",-1\n'})
    assert written()[1:] == [['c"d', "-1", "qty.range", "in.csv", "line 3"]]


@pytest.mark.parametrize(
    ("name", "layout", "places"),
    [("in.jsonl", "{}\n\n{}\n{}\n", ["line 3", "line 4"]), ("in.json", "[\n{},\n{},\n{}\n]", ["record 2", "record 3"])],
)
def test_json_keeps_its_digits_and_shows_its_types(run, name, layout, places):
    records = ['{"id": "a", "qty": 1}', '{"id": "b", "qty": "12"}', '{"id": "c", "qty": -12345678901234567890123}']
    run({name: layout.format(*records)})
    assert [(row[0], row[1], row[4]) for row in written()[1:]] == [
        ("b", '"12"', places[0]),
        ("c", "-12345678901234567890123", places[1]),
    ]


def test_parquet_files(run, tmp_path):
    for name, quantities in (("a", [1, 1]), ("b", [1, -1])):
        rows = {"id": [f"{name}1", f"{name}2"], "qty": quantities, "tags": [["x"], ["y", None]]}
        pq.write_table(pa.table(rows), tmp_path / f"{name}.parquet")
    run({}, "--data", "*.parquet")
    assert written()[1:] == [["b2", "-1", '["y",null]', "qty.range", "b.parquet", "record 2"]]


def test_a_workbook_names_its_rows(run, tmp_path):
    book = openpyxl.Workbook()
    for row in (["Stock"], ["id", "qty"], ["a", 1], [], ["b", "-"]):
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")
    run({}, "--data", "in.xlsx", to="bad.xlsx", **custom(nullMarkers=["-"]))
    assert sheets() == {"t": [HEADER, ["b", "-", "qty.required", "in.xlsx", "row 5"]]}


RISKY = ["=1+1", "+1+1", "-1+1", "@SUM(1)", " =1", "\t=1", "a;=1"]
PLAIN = ["007", "12345678901234567890", "-1.5", "2030-01-02", "#N/A", "é"]


def all_bad(ids):
    return {"in.csv": "id,qty,=x\n" + "".join(f'"{each}",-1,\n' for each in ids)}


@pytest.mark.slow
def test_no_cell_of_a_csv_file_is_a_formula(run):
    run(all_bad(RISKY + PLAIN))
    header, *rows = written()
    assert header[2] == "'=x"
    assert [row[0] for row in rows] == ["'=1+1", "'+1+1", "'-1+1", "'@SUM(1)", "' =1", "'\t=1", "a;'=1", *PLAIN]


def test_every_cell_of_a_workbook_is_its_text(run):
    result = run(all_bad([*RISKY, *PLAIN, "a\x01b", "x" * 40_000]), to="bad.xlsx")
    assert [row[0] for row in sheets()["t"][1:]] == [*RISKY, *PLAIN, "a_x0001_b", "x" * 32_767]
    assert "cuts 1 value short" in result.out


def test_more_rows_than_a_sheet_holds_are_refused(run, monkeypatch):
    monkeypatch.setattr(spreadsheets, "MOST_ROWS", 2)
    result = run(all_bad("ab"), to="bad.xlsx")
    assert (result.code, "Name a .csv file" in result.err) == (2, True)
    assert sorted(path.name for path in Path().iterdir()) == ["c.yaml", "in.csv"]


def test_classified_and_undeclared_columns_are_left_out(run):
    result = run({"in.csv": "id,qty,mail\nsecret,-1,hidden\n"}, properties=[ID | {"classification": "pii"}, QTY])
    assert written() == [HEADER[1:], ["-1", "qty.range", "in.csv", "line 2"]]
    assert "may hold classified values: id, mail" in result.out


def test_what_no_row_explains_is_said(run):
    rule = {"id": "size", "metric": "rowCount", "mustBe": 9}
    result = run({"in.csv": "id\na\n"}, "--data", "in.csv", "--format", "json", quality=[rule])
    assert (result.code, len(written())) == (1, 1)
    assert json.loads(result.out)["notes"][-1].endswith("did not pass either: qty.type, size.")


def test_neither_the_rejects_nor_their_report_have_a_window(run):
    day = {"name": "day", "logicalType": "date"}
    keys = {"properties": [day, QTY], **custom(window={"column": "day", "last": "1d"})}
    assert run({"in.csv": "day,qty\n2001-01-01,-1\n"}, **keys).code == 1
    assert len(written()) == 2


def test_an_earlier_runs_rows_never_stay(run):
    assert run({"in.csv": "id,qty\na,1\n", "bad.csv": "stale"}).code == 0
    assert written() == [HEADER]
    result = run({"in.csv": "id,qty\na,1\nb,1,1\n"})
    assert (result.code, "line 3" in result.err, Path("bad.csv").exists()) == (2, True, False)


def test_a_rejects_file_that_comes_back_keeps_its_columns(run):
    run({"in.csv": "id,qty,_failed\na,-1,earlier\n"})
    assert written() == [
        ["id", "qty", "_failed", "_failed_", *HEADER[3:]],
        ["a", "-1", "earlier", "qty.range", "in.csv", "line 2"],
    ]


def test_each_object_gets_a_sheet(run):
    files = {"a.csv": "id\n1\n1\n", "child.csv": "id\n1\n2\n", "known.csv": "id\n1\n"}
    tables = {
        "stock: north": {"properties": [ID]},
        "child": {"properties": [ID | {"relationships": [{"to": "known.id"}]}]},
    }
    data = ["--data", "stock: north=a.csv", "--data", "child=child.csv", "--data", "known=known.csv"]
    run(files, *data, to="bad.xlsx", tables=tables)
    assert {title: len(rows) - 1 for title, rows in sheets().items()} == {"stock_ north": 2, "child": 1}
    assert "a sheet for each" in run({}, *data, tables=tables).err
    run({}, *data, "--object", "child", tables=tables)
    assert written()[1:] == [["2", "id.foreign_key", "child.csv", "line 3"]]


@pytest.mark.parametrize(
    ("data", "to"),
    [
        ("in/a.csv", "in/a.csv"),
        ("in/a.csv", "in/../in/a.csv"),
        ("link.csv", "in/a.csv"),
        ("links", "in/a.csv"),
        ("in", "in/new.csv"),
        ("in/*.csv", "in/new.csv"),
        ("**/*.csv", "new.csv"),
        (None, "in/a.csv"),
    ],
)
def test_it_never_writes_where_it_reads(run, tmp_path, data, to):
    (tmp_path / "links").mkdir()
    for link in ("link.csv", "links/a.csv"):
        (tmp_path / link).symlink_to(tmp_path / "in/a.csv")
    top = {"servers": [{"server": "drop", "type": "local", "format": "csv", "path": "in/a.csv"}]}
    result = run({"in/a.csv": "id,qty\na,-1\n"}, *(["--data", data] if data else ["--server", "drop"]), to=to, top=top)
    assert (result.code, "a file somewhere else" in result.err) == (2, True)
    assert [path.read_text() for path in Path("in").iterdir()] == ["id,qty\na,-1\n"]


def test_the_files_of_a_server_have_rejects_too(run):
    top = {"servers": [{"server": "drop", "type": "local", "format": "csv", "path": "in/*.csv"}]}
    run({"in/a.csv": "id,qty\na,-1\n"}, "--server", "drop", top=top)
    assert written()[1:] == [["a", "-1", "qty.range", "a.csv", "line 2"]]


@pytest.mark.parametrize(
    ("to", "words"), [("bad.txt", ".xlsx or .csv"), ("no/bad.csv", "no folder no"), (".", "a folder")]
)
def test_an_unusable_name_is_refused(run, to, words):
    result = run({"in.csv": "id,qty\n"}, to=to)
    assert (result.code, words in result.err) == (2, True)


def test_a_database_is_refused(run, tmp_path):
    duckdb.connect(tmp_path / "shop.duckdb").close()
    result = run({}, "--data", "shop.duckdb")
    assert (result.code, "`query` finds its rows" in result.err) == (2, True)
