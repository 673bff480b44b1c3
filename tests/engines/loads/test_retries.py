"""A retry or a re-execution never adds a load twice."""

import json
from pathlib import Path

import pyarrow as pa
import pytest

from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.writing import Commit
from contracts_dagster.publishing.receipts import Run
from tests.contract_files import custom
from tests.engines.loads.tables import DAY, EVERY_FORMAT, MODES, QTY, aside, check, diverted, promising, run_query
from tests.engines.test_publishing import failed, rows

FIRST, RETRY, OTHER = Run("first", "first"), Run("retry", "first"), Run("other", "other")
NO_KEY = {"name": "id", "logicalType": "integer"}, DAY, QTY
STORED = Path(__file__).parents[2] / "stored" / "receipts-1" / "receipt.json"


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
@EVERY_FORMAT
def test_a_retry_adds_and_diverts_nothing_and_reports_the_same(warehouse, mode):
    warehouse.promised, data = promising(divertUpTo=1), [(1, "mon", 1.5), (2, "mon", -2.5)]
    warehouse.load(rows(*data), mode=mode, run=FIRST)
    result = warehouse.load(rows(*reversed(data)).select(["qty", "id", "day"]), mode=mode, run=RETRY)
    assert (result.published, warehouse.rows(), diverted(warehouse)) == (True, data[:1], data[1:])
    assert result.repeated == ({} if mode == "replace" else {None: "first"})
    assert [(each.name, each.value) for each in result.warnings[None]] == [("qty.range", 1)]
    assert [row[:3] for row in run_query(warehouse, check(result, "diverted").query)] == data[1:]


def test_another_run_may_append_the_same_rows_and_a_volatile_column_may_differ(warehouse):
    warehouse.promised = promising(*NO_KEY, {"name": "at", **custom(volatile=True)})
    for at, run in enumerate((FIRST, RETRY, OTHER)):
        assert warehouse.load(rows((1, "mon", 1.5), at=[at]), mode="append", run=run).published
    assert warehouse.rows("id", "at") == [(1, 0), (1, 2)]


@pytest.mark.parametrize("second", [[(1, "mon", 1.5)] * 2, [(1, "mon1", 0.5)], [(1, None, 1.5)]])
def test_other_rows_with_no_key_to_settle_it_are_refused(warehouse, second):
    warehouse.promised = promising(*NO_KEY)
    warehouse.load(rows((1, "mon", 1.5)), mode="append", run=FIRST)
    result = warehouse.load(rows(*second), mode="append", run=RETRY)
    assert not result.published and "launch a new run" in result.fault.message
    assert (warehouse.rows(), warehouse.rows(table=warehouse.quarantined()[0])) == ([(1, "mon", 1.5)], second)


def test_a_key_settles_other_rows_unless_nothing_blocks(warehouse):
    warehouse.load(rows((1, "mon", 1.5)), mode="append", run=FIRST)
    both = rows((1, "mon", 1.5), (2, "mon", 2.5))
    assert failed(warehouse.load(both, mode="append", run=RETRY)) == {"primary_key"}
    assert not warehouse.load(both, mode="append", run=RETRY, block=False).published
    assert warehouse.load(rows((2, "mon", 2.5)), mode="append", run=RETRY).published


@pytest.mark.parametrize("mode", MODES)
def test_a_retry_whose_source_has_grown_diverts_no_row_twice(warehouse, mode):
    warehouse.promised, bad = promising(divertUpTo=9), [(2, "mon", -2.5)] * 2
    warehouse.load(rows((1, "mon", 1.5), *bad), mode=mode, run=FIRST)
    result = warehouse.load(rows((1, "mon", 1.5), *bad, bad[0], (3, "mon", 3.5)), mode=mode, run=RETRY)
    if mode == "append":
        assert "some repeat a key" in result.fault.message and (warehouse.rows("id"), diverted(warehouse)) == (
            [(1,)],
            bad,
        )
    else:
        assert (warehouse.rows("id"), diverted(warehouse)) == ([(1,), (3,)], [*bad, bad[0]])
        assert len(run_query(warehouse, check(result, "diverted").query)) == 3


def test_a_retry_that_finds_nothing_new_warns_of_what_the_first_try_diverted(warehouse):
    warehouse.promised, data = promising(divertUpTo=1), rows((1, "mon", 1.5), (2, "mon", -2.5))
    warehouse.load(data, mode="append", run=FIRST)
    (warning,) = warehouse.load(data.slice(0, 0), mode="append", run=RETRY).warnings[None]
    assert (warning.name, [row[0] for row in run_query(warehouse, warning.query)]) == ("qty.range", [2])


@pytest.mark.slow
def test_a_retry_of_a_merge_undoes_no_later_run_but_a_later_try(warehouse):
    for qty, run, left in (
        (1.5, FIRST, 1.5),
        (2.5, OTHER, 2.5),
        (1.5, RETRY, 2.5),
        (3.5, RETRY, 3.5),
        (1.5, RETRY, 1.5),
    ):
        assert warehouse.load(rows((1, "mon", qty)), mode="merge", run=run).published
        assert warehouse.rows("qty") == [(left,)]


def test_a_backfill_may_try_its_partitions_again_in_other_pieces(warehouse):
    warehouse.promised = promising(*NO_KEY, divertUpTo=2)
    data = [(1, "mon", 1.5), (2, "tue", 2.5), (3, "tue", -3.5), (4, "wed", 4.5), (5, "wed", -5.5)]
    warehouse.load(rows(*data[:3]), "mon", "tue", mode="append", run=Run("a", "a", "backfill"))
    result = warehouse.load(rows(*data[1:]), "tue", "wed", mode="append", run=Run("b", "b", "backfill"))
    assert (result.published, result.repeated) == (True, {"tue": "a"})
    assert (warehouse.rows("id"), diverted(warehouse, "id")) == ([(1,), (2,), (4,)], [(3,), (5,)])


@EVERY_FORMAT
def test_a_table_that_was_dropped_is_loaded_again(warehouse):
    warehouse.load(rows((1, "mon", 1.5)), mode="append", run=FIRST)
    with warehouse.connect() as connection:
        if hasattr(connection, "lake"):
            connection.lake.drop(warehouse.table)
        else:
            run = getattr(connection, "command", None) or getattr(connection, "run", connection.execute)
            run(f"DROP TABLE {connection.sql(warehouse.table)}")
    assert warehouse.load(rows((1, "mon", 1.5)), mode="append", run=RETRY).published
    assert warehouse.rows() == [(1, "mon", 1.5)]


@pytest.mark.parametrize("format_", [1, 2])
def test_a_stored_receipt_is_known_again_and_a_later_format_is_refused(warehouse, format_):
    warehouse.promised, receipts = promising(*NO_KEY, divertUpTo=1), aside(warehouse, "receipts")
    warehouse.load(rows((9, "sun", 9.5)), "sun")
    with warehouse.connect() as connection:
        writer = warehouse.engine.writer(connection)
        own = {"format": format_, "table_schema": writer.schema_of(warehouse.table)}
        own |= json.loads(STORED.with_name("hashes.json").read_text()).get(warehouse.engine.dialect.name, {})
        stored = pa.Table.from_pylist([json.loads(STORED.read_text()) | own])
        with writer.stage(stored, promising({"name": "format"}).table(), receipts) as staged:
            writer.commit(Commit(rows=Rows(staged.relation).select(), count=1, target=receipts))
    result = warehouse.load(rows((1, "mon", 1.5), (2, "mon", -2.5)), "mon", mode="append", run=RETRY)
    assert warehouse.rows("id") == [(9,)]
    assert result.repeated == {"mon": "first"} if format_ == 1 else "Upgrade" in str(result.error)
