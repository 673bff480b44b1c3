from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.sources.reads import DATABASE, read_all, refusal_of, write


def parquet(path, query):
    path.parent.mkdir(parents=True, exist_ok=True)
    DATABASE.sql(query).write_parquet(str(path))
    return path


TOKYO = {"logicalType": "timestamp", "logicalTypeOptions": {"defaultTimezone": "Asia/Tokyo"}}
NESTED = {"logicalType": "object", "properties": [{"name": "a", "logicalType": "integer"}]}
DIFFERING = [
    ("number", ["1.5::DECIMAL(2,1)", "1234.25::DECIMAL(6,2)", "7"], ["1.50", "1234.25", "7.00"], {}),
    (
        "number",
        [f"{'9' * 30}::DECIMAL(38,0)", "0.00000001::DECIMAL(38,20)"],
        [f"{'9' * 30}.00000000", "0.00000001"],
        {},
    ),
    ("number", ["0.1::FLOAT", "0.2::DOUBLE"], ["0.1", "0.2"], {}),
    ("integer", ["9007199254740993", "2.0::DOUBLE", "2.5::DOUBLE"], ["9007199254740993", "2", None], {"x": 1}),
    ("integer", ["-1::TINYINT", "18446744073709551615::UBIGINT"], ["-1", "18446744073709551615"], {}),
    ("integer", ["1", "'2'"], ["1", None], {"x": 1}),
    ("integer", ["1", "true"], ["1", None], {"x": 1}),
    ("string", ["'a'", "1"], ["a", None], {"x": 1}),
    ("string", ["'a'", "DATE '2030-01-01'"], ["a", None], {"x": 1}),
    ("string", ["NULL::INTEGER", "'a'"], [None, "a"], {}),
    ("date", ["DATE '2030-01-01'", "'2030-01-02'"], ["2030-01-01", None], {"x": 1}),
    ("date", ["DATE '2030-01-01'", "TIMESTAMP '2030-01-02 10:00'"], ["2030-01-01", None], {"x": 1}),
    (TOKYO, ["TIMESTAMP '2030-01-01 09:00'", "TIMESTAMPTZ '2030-01-01 00:00:00Z'"], ["2030-01-01 00:00:00+00"] * 2, {}),
    (
        "timestamp",
        ["TIMESTAMP '2030-01-01'", "TIMESTAMP_NS '2030-01-01 00:00:00.000000001'"],
        ["2030-01-01 00:00:00", "2030-01-01 00:00:00.000000001"],
        {},
    ),
    (NESTED, ["{'a': 1}", "{'a': 2.5}", "{'a': 'x'}"], ["{'a': 1}", "{'a': NULL}", "{'a': NULL}"], {"x.a": 2}),
]


@pytest.mark.parametrize(("declared", "stored", "values", "misfits"), DIFFERING, ids=lambda case: str(case)[:40])
def test_files_that_differ_in_type_lose_nothing(tmp_path, declared, stored, values, misfits):
    for number, value in enumerate(stored):
        parquet(tmp_path / f"{number}.parquet", f"SELECT {value} AS x")
    found = read_all(tmp_path / "*.parquet", {"x": declared})
    assert (found.values["x"], found.misfits) == (values, misfits)


def test_files_that_differ_in_columns_are_joined_by_name(tmp_path):
    parquet(tmp_path / "1.parquet", "SELECT 1 a, 2 b")
    parquet(tmp_path / "2.parquet", "SELECT 4 AS B, 3 a, 5 c")
    assert read_all(tmp_path, {}).values == {"a": ["1", "3"], "b": ["2", "4"], "c": [None, "5"]}


@pytest.mark.parametrize("stored", ["x", "file_index"])
@pytest.mark.parametrize("pattern", ["", "**/*.parquet", "*/*/*", "store=*", "**"])
def test_hive_partitions_are_text_typed_by_the_contract(tmp_path, pattern, stored):
    root = tmp_path / "run=1"
    parquet(root / "store=007/day=2030-01-02/a.parquet", f"SELECT 1 {stored}")
    parquet(root / "store=__HIVE_DEFAULT_PARTITION__/day=soon/a.parquet", f"SELECT 2 {stored}")
    parquet(root / "store=a%2Fb/day=2030-01-03/a.parquet", f"SELECT 3 {stored}")
    parquet(root / "_temporary/0/a.parquet", f"SELECT 4 {stored}")
    write(root / "_SUCCESS", "")
    write(root / "store=007/day=2030-01-02/.a.parquet.crc", "crc")
    found = read_all(root / pattern, {"store": "string", "day": "date"})
    assert found.values == {
        stored: ["1", "2", "3"],
        "store": ["007", None, "a/b"],
        "day": ["2030-01-02", None, "2030-01-03"],
    }
    assert found.misfits == {"day": 1}


def test_one_partition_keeps_its_declared_key_and_a_stored_column_wins(tmp_path):
    path = parquet(tmp_path / "day=2030-01-02/x=9/a.parquet", "SELECT 1 x")
    assert read_all(path, {"day": "date", "x": "integer"}).values == {"x": ["1"], "day": ["2030-01-02"]}


def test_a_decimal_too_wide_for_duckdb_is_not_rounded_in_silence(tmp_path):
    pq.write_table(pa.table({"x": pa.array([Decimal(1)], pa.decimal256(76, 38))}), tmp_path / "a.parquet")
    assert "`x` is a decimal of over 38 digits" in read_all(tmp_path, {"x": "number"}).notes


def test_a_damaged_file_among_good_ones_is_named(tmp_path):
    whole = parquet(tmp_path / "good.parquet", "SELECT 1 x").read_bytes()
    write(tmp_path / "cut.parquet", whole[:-10])
    write(tmp_path / "void.parquet", "")
    said = refusal_of(tmp_path, {})
    assert "cut.parquet" in said and "void.parquet" in said and "good.parquet" not in said


@pytest.mark.parametrize(
    ("files", "given", "cause"),
    [
        ({"orders.csv": "a"}, "ordres.csv", "Did you mean `orders.csv`?"),
        ({}, "nowhere/a.csv", "no such file"),
        ({}, "*.csv", "No data file"),
        ({"README.md": "a"}, "", "No data file"),
        ({"a.csv": "a", "b.json": "[]"}, "", "more than one format"),
        ({"_delta_log/0.json": "{}", "a.parquet": ""}, "*.parquet", "Delta"),
        ({"a.xls": b"\xd0\xcf\x11\xe0"}, "a.xls", "old .xls"),
        ({"a.zip": b"PK\x03\x04"}, "a.zip", "not an xlsx workbook"),
        ({}, "a\0b", "Fix"),
    ],
)
def test_what_is_no_table_is_refused(tmp_path, files, given, cause):
    for name, content in files.items():
        write(tmp_path / name, content)
    assert cause in refusal_of(tmp_path / given, {})


def test_an_address_is_refused_without_showing_its_secrets():
    said = refusal_of("ftp://user:secret@bucket.invalid/a.parquet?token=secret", {})
    assert "Only local files" in said and "secret" not in said


def test_a_file_that_is_left_out_of_a_folder_is_named(tmp_path):
    parquet(tmp_path / "000000_0", "SELECT 1 x")
    write(tmp_path / "late.txt", "x\n2\n")
    found = read_all(tmp_path, {})
    assert found.values == {"x": ["1"]} and "late.txt is left out" in found.notes


def test_of_columns_with_like_names_the_first_does_not_win(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table([[[{"x": 1}]], ["other"], [7]], names=["lines", "X", "x"]), path)
    assert read_all(path, {"x": "integer"}).values["x"] == ["7"]
    pq.write_table(pa.table([[1], [2]], names=["x", "x"]), path)
    assert "More than one column is named `x`" in refusal_of(path, {"x": "integer"})


ZONED = pa.timestamp("ns", "UTC")
NANOSECONDS = {
    "zoned": (lambda n: pa.array([None, n], ZONED), "1."),
    "nested": (lambda n: pa.array([None, {"a": [n]}], pa.struct({"a": pa.list_(ZONED)})), "1."),
    "in a map": (lambda n: pa.array([None, {"a": n}], pa.map_(pa.string(), ZONED)), "1."),
    "time of day": (lambda n: pa.array([None, n], pa.time64("ns")), "1.4."),
}


@pytest.mark.parametrize("as_file", [True, False])
@pytest.mark.parametrize(("make", "too_old"), NANOSECONDS.values(), ids=NANOSECONDS)
def test_nanoseconds_are_kept_or_refused(tmp_path, make, too_old, as_file):
    def data(nanoseconds):
        pq.write_table(rows := pa.table({"x": make(nanoseconds)}), tmp_path / "a.parquet")
        return tmp_path / "a.parquet" if as_file else rows

    assert "00:00:00.000001" in read_all(data(1000), {}).values["x"][1]
    if duckdb.__version__.startswith(too_old):
        assert "`x` has nanoseconds" in refusal_of(data(1001), {})
    else:
        assert "00:00:00.000001001" in read_all(data(1001), {}).values["x"][1]
