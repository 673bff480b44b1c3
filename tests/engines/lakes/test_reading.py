"""A query reads one snapshot, and of that only the files that it needs, with the answers that a copy would give."""

from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
from pyiceberg.types import LongType, StringType

from contracts_dagster.engines.measures import Rows
from contracts_dagster.model import EngineError
from tests.engines.test_publishing import rows
from tests.lakes import add_delete_file

NOON, NAN, LONG = datetime(2030, 1, 1, 12, tzinfo=UTC), float("nan"), "x" * 100
FILES = [
    {"n": [1, 2], "s": ["a", "it's"], "at": [1, 999], "d": [0, 1], "f": [1.0, NAN]},
    {"n": [3, None], "s": [f"{LONG}a", f"{LONG}z"], "at": [1001, None], "d": [2, None], "f": [NAN, NAN]},
    {"n": [None, None], "s": [None, ""], "at": [2500, 2500], "d": [None, None], "f": [None, -0.0]},
    {"n": [2**62 + 1, 5], "s": ["é\\", "\U0001f600"], "at": [10**9, 5000], "d": [5, 5], "f": [7.0, 7.0]},
]
TESTS = [
    *("n = 3", "n > 2", "n IS NULL", "n IS NOT NULL", "n <> 3", "n IN (1, 5)", "n = 1 OR n = 5", f"n = {2**62 + 1}"),
    *("s = 'it''s'", f"s = '{LONG}z'", f"s > '{LONG}b'", "s = ''", "s LIKE 'é%'", "s > '\uffff'", "s IS NULL"),
    *(f"\"at\" {op} TIMESTAMPTZ '2030-01-01 12:00:00.{us:06}Z'" for op in ("=", ">", "<") for us in (999, 1001, 2500)),
    *("d = DATE '2030-01-03'", "d < DATE '2030-01-02'", "d IS NULL AND n IS NULL", "d < 'infinity'"),
    *("f > 5", "f = 'nan'", "f = 0", "f <> 1", "nested.f > 5", "nested IS NULL", "n IN (SELECT 3)"),
]


def file_of(values):
    at = [None if it is None else NOON + timedelta(microseconds=it) for it in values["at"]]
    days = [None if it is None else date(2030, 1, 1 + it) for it in values["d"]]
    nested = [None if it is None else {"f": it} for it in values["f"]]
    types = {"n": pa.int64(), "s": pa.string(), "at": pa.timestamp("us", "UTC"), "d": pa.date32(), "f": pa.float64()}
    schema = pa.schema({**types, "nested": pa.struct({"f": pa.float64()})})
    return pa.table(values | {"at": at, "d": days, "nested": nested}, schema)


@pytest.mark.parametrize("partition_by", [None, "d"])
def test_a_filter_gives_the_rows_that_it_would_in_a_copy(lake, partition_by):
    lake.create(file_of(FILES[0]).schema, partition_by)
    for values in FILES:
        lake.append(file_of(values))
    with lake.connect() as connection, duckdb.connect() as copy:
        connection.require(lake.table)
        copy.register("arriving", pa.concat_tables(map(file_of, FILES)))
        copy.execute("SET TimeZone = 'UTC'; CREATE TABLE t AS FROM arriving")
        for test in TESTS:
            query = f'SELECT n, s, epoch_us("at"), d, (f + 0)::TEXT FROM t WHERE {test} ORDER BY ALL'
            assert connection.execute(query) == copy.execute(query).fetchall(), test


def test_files_that_a_filter_rules_out_are_not_read_and_a_lost_one_never_passes(lake):
    lake.append(rows((1, "mon", 1.5)))
    (lost,) = lake.files()
    lake.append(rows((2, "tue", 2.5)))
    Path(lost).unlink()
    for test in ("day = 'tue'", "id > 1", "day IN ('tue', 'wed')"):
        assert lake.query(f"SELECT qty FROM t WHERE {test}") == [(2.5,)]
    with pytest.raises(EngineError, match=r"^the \w+ table \S*t cannot be read") as caught:
        lake.query("SELECT sum(qty) FROM t")
    assert "Traceback" not in str(caught.value)


def test_columns_that_a_query_does_not_name_are_not_read(lake):
    import pyarrow.parquet as pq

    lake.append(rows((1, "mon", 1.5)))
    (path,) = map(Path, lake.files())
    chunk, content = pq.read_metadata(path).row_group(0).column(1), bytearray(path.read_bytes())
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    content[start : start + 8] = b"\xff" * 8
    path.write_bytes(content)
    assert lake.query("SELECT id, qty FROM t") == [(1, 1.5)]
    with pytest.raises(EngineError, match="cannot be read"):
        lake.query("SELECT day FROM t")


def test_a_connection_keeps_its_snapshot_and_calls_it_a_table(lake):
    lake.append(rows((1, "mon", 1.5)))
    with lake.connect() as connection:
        connection.require(lake.table)
        lake.append(rows((2, "tue", 2.5)))
        connection.refresh(lake.table)
        assert connection.fetch(Rows(lake.table).select()) == [(1, "mon", 1.5)]
        assert connection.relations() == [("main", "t", False)]
    assert lake.rows("id") == [(1,), (2,)]


def test_ctrl_c_while_rows_are_read_is_no_fault_of_one_clause(delta, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    delta.append(rows((1, "mon", 1.5)))
    monkeypatch.setattr("contracts_dagster.sources.delta.DeltaSnapshot.batches", interrupted)
    with pytest.raises(KeyboardInterrupt):
        delta.rows()


def test_iceberg_columns_go_by_their_ids(iceberg):
    iceberg.append(pa.table({"a": pa.array([1], pa.int32()), "b": [2], "gone": ["old"]}))
    with iceberg.native().update_schema() as update:
        update.update_column("a", LongType()).rename_column("b", "b.c").delete_column("gone")
    iceberg.native().update_schema().add_column("gone", StringType()).commit()
    assert iceberg.query('SELECT * FROM t WHERE a = 1 AND "b.c" = 2') == [(1, 2, None)]
    assert iceberg.query("SELECT count(*), count(gone) FROM t") == [(1, 0)]


def test_iceberg_position_deletes_hold_for_checks_and_for_a_rewrite(iceberg):
    iceberg.append(rows((1, "mon", 1.5), (2, "mon", -2.5), (3, "tue", 3.5)))
    add_delete_file(iceberg.native(), [1])
    assert iceberg.query("SELECT id FROM t WHERE day = 'mon'") == [(1,)]
    assert iceberg.load(rows((4, "tue", 4.5)), "tue").published
    assert iceberg.rows("id") == [(1,), (4,)]


def test_iceberg_equality_deletes_are_refused(iceberg):
    iceberg.append(rows((1, "mon", 1.5)))
    add_delete_file(iceberg.native())
    with pytest.raises(EngineError, match=r"equality delete files.*Compact"):
        iceberg.rows()
