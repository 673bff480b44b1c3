"""`split()`: the good and the bad rows of a frame, unchanged and in its own type."""

import random
import subprocess
import sys
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from contracts_dagster import ContractError, check, split
from tests.contract_files import contract, custom, write_contract

ID = {"name": "id", "logicalType": "integer", "primaryKey": True}
QTY = {"name": "qty", "logicalType": "integer", "logicalTypeOptions": {"minimum": 0}}
STOCK = contract(properties=[ID, QTY])
ROWS = {"id": [5, 2, 2, None, 1], "qty": [1, 1, -1, 1, None]}
FAILED = [["primary_key"], ["qty.range", "primary_key"], ["primary_key"]]
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize(
    ("make", "read"),
    [
        (
            lambda rows: pd.DataFrame(rows, dtype="Int64"),
            lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
        ),
        (pl.DataFrame, pl.DataFrame.to_arrow),
        (pl.LazyFrame, lambda frame: frame.collect().to_arrow()),
        (pa.table, pa.table),
        (pa.record_batch, pa.table),
        (lambda rows: pa.table(rows).to_reader(), pa.table),
    ],
    ids=["pandas", "polars", "lazy", "table", "batch", "reader"],
)
def test_both_parts_are_of_the_frames_own_type(make, read):
    good, bad = split(STOCK, frame := make(ROWS))
    assert type(good) is type(bad) is type(frame)
    assert read(good).to_pydict() == {"id": [5, 1], "qty": [1, None]}
    assert read(bad).to_pydict() == {"id": [2, 2, None], "qty": [1, -1, 1], "_failed": FAILED}


def test_any_other_stream_gives_arrow_tables():
    with duckdb.connect() as connection:
        good, bad = split(STOCK, connection.from_arrow(pa.table(ROWS)))
    assert (good["id"].to_pylist(), bad["_failed"].to_pylist()) == ([5, 1], FAILED)


def test_pandas_keeps_its_index_dtypes_and_objects():
    frame = pd.DataFrame(
        {
            "id": pd.array([2**62 + 1, 2, 3, 4], "uint64"),
            "qty": [1, "2", Decimal(3), 2.5],
            "kind": pd.Categorical(list("abab"), categories=list("bac")),
            "at": pd.date_range("2030-01-01", periods=4, tz="Asia/Tokyo"),
        },
        index=[7, 7, 1, 0],
    )
    before = frame.copy()
    good, bad = split(STOCK, frame)
    pd.testing.assert_frame_equal(good, frame.iloc[[0, 2]])
    pd.testing.assert_frame_equal(bad.drop(columns="_failed"), frame.iloc[[1, 3]])
    pd.testing.assert_frame_equal(frame, before)
    assert list(bad["_failed"]) == [["qty.type"], ["qty.type"]]


def test_a_named_index_is_judged_and_stays_the_index():
    good, bad = split(STOCK, pd.DataFrame({"id": [1, 1, 2], "qty": [1, 2, 3]}).set_index("id"))
    assert (good.to_dict(), list(bad.index)) == ({"qty": {2: 3}}, [1, 1])


def test_arrow_types_that_it_cannot_filter_are_kept():
    frame = pa.table(ROWS | {"note": pa.array(list("abcde"), pa.string_view())})
    good, bad = split(STOCK, frame)
    assert (good.schema, good["note"].to_pylist(), bad["note"].to_pylist()) == (frame.schema, ["a", "e"], list("bcd"))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("ids", [[], [1, 2], [1, 1]])
def test_either_part_may_be_empty(make, ids):
    good, bad = split(STOCK, make({"id": ids, "qty": ids}))
    assert (len(good), len(bad["_failed"])) == ((0, 2) if ids == [1, 1] else (len(ids), 0))


def test_positions_hold_across_threads_and_chunks():
    draw = random.Random(1)
    quantities = [-1 if draw.random() < 0.001 else 1 for _ in range(300_000)]
    frame = pa.Table.from_batches(pa.table({"id": [*range(299_999), 0], "qty": quantities}).to_batches(1000))
    good, bad = split(STOCK, frame)
    assert bad["id"].to_pylist() == [0, *(n for n in range(1, 299_999) if quantities[n] < 0), 0]
    assert len(good) + len(bad) == len(frame)
    assert check(STOCK, good).status == "pass"


SHOP = contract(
    {"orders": {"properties": [ID | {"relationships": [{"to": "known.id"}]}]}, "known": {"properties": [ID]}}
)


def test_parents_are_frames_files_or_tables(tmp_path):
    (tmp_path / "known.csv").write_text("id\n1\n")
    with duckdb.connect() as connection:
        connection.execute("CREATE TABLE known AS SELECT 1 id")
        for parent in (pl.DataFrame({"id": [1]}), tmp_path / "known.csv", connection):
            good, bad = split(SHOP, pa.table({"id": [2, 1]}), object="orders", parents={"known": parent})
            assert (good.to_pylist(), bad.to_pylist()) == ([{"id": 1}], [{"id": 2, "_failed": ["id.foreign_key"]}])
        assert connection.execute("SHOW TABLES").fetchall() == [("known",)]


def test_the_window_does_not_apply_and_sql_rules_read_now():
    rule = {"id": "early", "type": "sql", "query": "SELECT count(*) FROM {object} WHERE ts > now()", "mustBe": 0}
    times = {"name": "ts", "logicalType": "timestamp"}
    promised = contract(properties=[times, QTY], quality=[rule], **custom(window={"column": "ts", "last": "1d"}))
    frame = pd.DataFrame({"ts": pd.to_datetime(["2001-01-01", "2002-01-01", "2004-01-01"]), "qty": [-1, 1, 1]})
    assert list(split(promised, frame, now="2003-01-01")[1]["_failed"]) == [["qty.range"], ["early"]]


def test_it_warns_of_a_table_wide_rule_that_the_good_rows_break():
    promised = contract(properties=[ID, QTY], quality=[{"id": "size", "metric": "rowCount", "mustBeGreaterThan": 2}])
    with pytest.warns(UserWarning, match="do not keep size: the table has 2 rows; it must be over 2"):
        assert len(split(promised, pa.table(ROWS))[0]) == 2
    assert len(split(promised, pa.table({"id": [1, 2, 3], "qty": [1, 1, 1]}))[0]) == 3


BROKEN_RULE = {"id": "r", "type": "sql", "query": "SELECT count(*) FROM {object} WHERE nope > 1", "mustBe": 0}
ONE = pa.table({"id": [1]})


@pytest.mark.parametrize(
    ("promised", "frame", "options", "words"),
    [
        (STOCK, ONE, {}, "qty.type: qty is missing"),
        (STOCK, pa.table({"id": [1], "qty": ["1"]}), {}, "qty is stored as"),
        (contract(properties=[ID], **custom(extraColumns="fail")), pa.table(ROWS), {}, "1 undeclared column: qty"),
        (contract(properties=[ID], quality=[BROKEN_RULE]), ONE, {}, "r: could not be checked"),
        (contract(properties=[ID | {"relationships": [{"to": "t.nope"}]}]), ONE, {}, "could not be checked"),
        (SHOP, ONE, {"object": "orders"}, r"(?s)no data for its parent.*parents=\{name: data\}"),
        (SHOP, ONE, {}, "object=NAME"),
        (SHOP, ONE, {"object": "order"}, "Did you mean `orders`"),
        (SHOP, ONE, {"object": "orders", "parents": ONE}, "`parents` is a Table"),
        (STOCK, pa.table(ROWS | {"_Failed": [1] * 5}), {}, "a column `_failed` already"),
        (STOCK, "stock.csv", {}, "--rejects"),
        (STOCK, ROWS, {}, "A dict is not a frame"),
        (STOCK, ONE, {"now": "soon"}, "Correct `now`"),
        ("stock", ONE, {}, "not a contract"),
    ],
)
def test_what_cannot_be_judged_by_rows_is_refused(promised, frame, options, words):
    with pytest.raises(ContractError, match=words):
        split(promised, frame, **options)


@pytest.mark.slow
def test_it_does_not_load_dagster(tmp_path):
    path = write_contract(tmp_path / "c.yaml", properties=[ID])
    program = f"""import sys, pyarrow, contracts_dagster as cd
good, bad = cd.split(cd.load_contracts({str(path)!r})["c"], pyarrow.table({{"id": [1, 1]}}))
print(len(bad), "dagster" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "2 False\n"


def test_a_scheduled_rule_makes_no_row_bad_as_in_a_load():
    rule = {"metric": "nullValues", "mustBe": 0, "scheduler": "cron", "schedule": "0 0 * * *", **custom(blocking=True)}
    good, bad = split(contract(properties=[ID, {**QTY, "quality": [rule]}]), pa.table({"id": [1, 2], "qty": [1, None]}))
    assert (len(good), len(bad)) == (2, 0)
