"""Readers and the engine together, and the page that describes them."""

import json
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from contracts_dagster import check
from contracts_dagster.model.problems import ContractError
from contracts_dagster.sources import context
from contracts_dagster.sources.conversions import raw_columns
from contracts_dagster.sources.conversions.columns import FALSE_WORDS, TRUE_WORDS
from contracts_dagster.sources.files import formats as files
from contracts_dagster.sources.files import json_records, layout
from contracts_dagster.sources.readers import read
from tests.contract_files import contract
from tests.sources.reads import DATABASE, table_of, write

PAGE = (Path(__file__).parents[2] / "docs" / "files.md").read_text(encoding="utf-8")
TOTAL = {"id": "total", "type": "sql", "query": "SELECT sum(x) FROM {object}", "mustBe": 3}
SUMMED = contract(properties=[{"name": "x", "logicalType": "integer"}], quality=[TOTAL])


@pytest.mark.parametrize("given", ["it's [1]*.parquet", "link.parquet", "deep/../link.parquet", "linked", "~/deep/*"])
def test_parquet_stays_readable_once_the_engine_shuts_out_other_files(tmp_path, monkeypatch, given):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "deep").mkdir()
    DATABASE.sql("SELECT 3 x").write_parquet("deep/a.parquet")
    write(tmp_path / "it's [1]*.parquet", (tmp_path / "deep/a.parquet").read_bytes())
    (tmp_path / "link.parquet").symlink_to("deep/a.parquet")
    (tmp_path / "linked").symlink_to("deep")
    assert check(SUMMED, given).status == "pass"


@pytest.mark.parametrize(("name", "content"), [("a.csv", "x\n1\n2\n"), ("a.jsonl", '{"x": 1}\n{"x": 2}')])
def test_so_do_the_scratch_files_of_large_text(tmp_path, monkeypatch, name, content):
    monkeypatch.setattr(context, "IN_MEMORY_BYTES", 0)
    assert check(SUMMED, write(tmp_path / name, content)).status == "pass"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("no header.csv", "secret,1\nother,2\n"),
        ("a title.csv", "For secret\n\nx,o\nsecret,\n"),
        ("in a cell.csv", 'x,o\n1,"{""inner"": ""secret""}"\n1,"[{""inner"": ""secret""}]"\n'),
        ("a.jsonl", '{"x": "secret", "o": {"inner": "secret", "n": 1.5}}\n{"o": [{"inner": "secret"}]}'),
    ],
)
def test_no_report_shows_a_classified_value(tmp_path, name, content):
    hidden = {"logicalType": "integer", "classification": "restricted"}
    inner = [{"name": "inner", **hidden}, {"name": "n", "logicalType": "integer"}]
    promised = contract(
        properties=[{"name": "x", **hidden}, {"name": "o", "logicalType": "object", "properties": inner}]
    )
    report = check(promised, write(tmp_path / name, content))
    assert report.status == "fail" and "secret" not in json.dumps(report.to_json())


@pytest.mark.parametrize("zoned", [True, False])
@pytest.mark.parametrize("written", ["2030-01-01 21:00:00", "2030-01-01T12:00:00Z", "1.1.2030 21:00"])
def test_a_time_in_text_is_in_the_declared_zone(tmp_path, zoned, written):
    options = {"timezone": zoned, "defaultTimezone": "Asia/Tokyo"}
    sla = {"slaProperties": [{"property": "latency", "value": 2, "unit": "h", "element": "t.x"}]}
    promised = contract(properties=[{"name": "x", "logicalType": "timestamp", "logicalTypeOptions": options}], top=sla)
    report = check(promised, write(tmp_path / "a.csv", f"x\n{written}\n"), now="2030-01-01T13:00:00Z")
    assert report.status == "pass" and [c.value for c in report.checks if c.kind == "freshness"] == [3600]


def test_a_rule_can_multiply_long_fractions(tmp_path):
    rule = {"type": "sql", "query": "SELECT sum(x * x) FROM {object}", "mustBeGreaterThan": 10**8}
    promised = contract(properties=[{"name": "x", "logicalType": "number"}], quality=[rule])
    assert check(promised, write(tmp_path / "a.csv", "x\n12345.678901\n")).status == "pass"


def test_a_fault_of_the_machine_is_a_refusal(tmp_path):
    with duckdb.connect(config={"enable_external_access": False}) as connection:
        reader = read(connection, write(tmp_path / "a.csv", "x\n1\n"), table_of({}), "data")
        with pytest.raises(ContractError, match="Reading it failed: Permission"), reader:
            pass


def test_progress_is_told(tmp_path):
    said = []
    with read(DATABASE, write(tmp_path / "a.csv", "x\n1\n"), table_of({"x": "integer"}), "data", said.append):
        assert "a.csv" in said[0] and "`x`" in said[-1]


def test_the_page_names_every_suffix_word_and_limit():
    words = [*raw_columns.NULL_WORDS, *TRUE_WORDS, *FALSE_WORDS, *sum(files.SUFFIXES.values(), ())]
    limits = [f"{number:,}" for number in (layout.MAX_ROW_CHARACTERS, context.MAX_COLUMNS, layout.MAX_TITLE_ROWS)]
    limits += [f"{json_records.MAX_RECORD_BYTES // 1_000_000} MB", f"{context.IN_MEMORY_BYTES // 1_000_000} MB"]
    assert [text for text in [*(f"`{word}`" for word in words), *limits] if text not in PAGE] == []


def test_nan_is_null_though_the_statistics_of_a_parquet_file_leave_it_out(tmp_path):
    pq.write_table(pa.table({"x": [1.0, 2.0, float("nan")]}), tmp_path / "a.parquet")
    promised = contract(properties=[{"name": "x", "logicalType": "number", "required": True}], quality=[TOTAL])
    values = {each.name: each.value for each in check(promised, tmp_path / "a.parquet").checks}
    assert (values["x.required"], values["total"]) == (1, 3)
