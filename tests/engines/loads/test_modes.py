"""Appending, merging, and values that may not change."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.contract_files import custom
from tests.engines.enrolment import harness
from tests.engines.loads.tables import DAY, EVERY_FORMAT, ID, MODES, QTY, check, in_databases, promising, run_query
from tests.engines.test_publishing import Warehouse, failed, rows

IMMUTABLE = custom(immutable=True)
AT_MOST_3 = {"id": "few", "metric": "rowCount", "mustBeLessOrEqualTo": 3}


@pytest.mark.slow
@EVERY_FORMAT
def test_an_append_keeps_earlier_rows_and_repeats_none_of_their_keys(warehouse):
    assert warehouse.load(rows((1, "mon", 1.5)), mode="append").published
    assert warehouse.load(rows((2, "mon", 2.5)), mode="append").published
    result = warehouse.load(rows((2, "tue", 9.5), (3, "tue", 3.5)), mode="append")
    assert (result.published, failed(result)) == (False, {"primary_key"})
    assert run_query(warehouse, check(result, "primary_key").query) == [(2, "tue", 9.5)]
    assert warehouse.rows() == [(1, "mon", 1.5), (2, "mon", 2.5)]


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["append", "merge"])
def test_a_key_of_two_columns_is_repeated_only_in_both(warehouse, mode):
    warehouse.promised = promising({**ID, "physicalType": "INTEGER"}, {**DAY, "primaryKey": True}, QTY)
    warehouse.load(rows((1, "mon", 1.5), (2, "tue", 1.5)), mode=mode)
    assert warehouse.load(rows((1, "tue", 2.5), (2, "mon", 2.5)), mode=mode).published
    assert warehouse.load(rows((2, "tue", 2.5), (3, "wed", 2.5)), mode=mode).published == (mode == "merge")
    assert [qty for (qty,) in warehouse.rows("qty")] == ([1.5] + [2.5] * 4 if mode == "merge" else [1.5, 1.5, 2.5, 2.5])


@pytest.mark.slow
@EVERY_FORMAT
def test_a_merge_may_swap_unique_values_but_not_take_one_that_stays(warehouse):
    warehouse.promised = promising(ID, {**DAY, "unique": True}, QTY)
    warehouse.load(rows((1, "mon", 1.5), (2, "tue", 2.5), (3, "wed", 3.5)), mode="merge")
    assert warehouse.load(rows((1, "tue", 1.5), (2, "mon", 2.5), (4, "thu", 4.5)), mode="merge").published
    result = warehouse.load(rows((1, "wed", 1.5), (2, "mon", 0.5)), mode="merge")
    assert (result.published, failed(result)) == (False, {"day.unique"})
    assert run_query(warehouse, check(result, "day.unique").query) == [(1, "wed", 1.5)]
    assert warehouse.rows("id", "day") == [(1, "tue"), (2, "mon"), (3, "wed"), (4, "thu")]


@pytest.mark.parametrize("block", [True, False])
def test_a_merge_guesses_no_winner(warehouse, block):
    warehouse.load(rows((1, "mon", 1.5)), mode="merge")
    result = warehouse.load(rows((1, "mon", 2.5), (1, "mon", 3.5)), mode="merge", block=block)
    assert (result.published, result.error, failed(result)) == (False, None, {"primary_key"})
    assert warehouse.rows() == [(1, "mon", 1.5)]


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["append", "merge"])
def test_row_rules_cover_the_load_and_other_rules_the_table(warehouse, mode):
    warehouse.promised = promising(quality=[AT_MOST_3])
    warehouse.load(rows((1, "mon", -1.5), (2, "mon", 2.5)), mode=mode, block=False)
    result = warehouse.load(rows((3, "mon", 3.5)), mode=mode)
    assert (result.published, result.beside_others, check(result, "few").value) == (True, True, 3)
    assert failed(warehouse.load(rows((4, "mon", 4.5)), mode=mode)) == {"few"}


@pytest.mark.slow
@EVERY_FORMAT
def test_a_rule_sees_the_values_that_a_merge_keeps(warehouse):
    noted = {"id": "noted", "type": "sql", "query": "SELECT count(note) FROM {object}", "mustBe": 2}
    warehouse.promised = promising(quality=[noted])
    warehouse.load(rows((1, "mon", 1.5), (2, "mon", 2.5), note=["a", "b"]), mode="merge")
    assert warehouse.load(rows((2, "tue", 4.5), (3, "tue", 3.5)), mode="merge").published


@pytest.mark.slow
def test_a_merge_leaves_no_row_without_its_parent(warehouse):
    parent = {"name": "parent", "logicalType": "string", "relationships": [{"to": "t.day"}]}
    warehouse.promised = promising(ID, DAY, QTY, parent)
    warehouse.load(rows((1, "mon", 1.5), (2, "tue", 2.5), parent=[None, "mon"]), mode="merge")
    result = warehouse.load(rows((1, "wed", 1.5), parent=["tue"]), mode="merge")
    assert (result.published, failed(result)) == (False, {"parent.foreign_key"})


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["append", "merge"])
@EVERY_FORMAT
def test_each_partition_is_judged_as_it_would_be(warehouse, mode):
    warehouse.promised = promising(quality=[AT_MOST_3])
    warehouse.load(rows((1, "mon", 1.5), (2, "mon", 1.5), (3, "tue", 1.5)), "mon", "tue", mode=mode)
    result = warehouse.load(rows((4, "mon", 1.5), (5, "tue", 1.5)), "mon", "tue", mode=mode)
    assert (result.published, [check(result, "few", day).value for day in ("mon", "tue")]) == (True, [3, 2])
    assert failed(warehouse.load(rows((6, "mon", 1.5)), "mon", mode=mode)) == {"few"}
    assert failed(warehouse.load(rows((6, "tue", 1.5), (6, "wed", 1.5)), "tue", "wed", mode=mode)) == {"primary_key"}
    assert warehouse.load(rows((6, "wed", 1.5)), "tue", mode=mode).fault.name == "partition"
    assert warehouse.load(rows((1, "tue", 1.5)), "tue", mode=mode).published == (mode == "merge")
    assert [day for _, day in warehouse.rows("id", "day")][1:] == ["mon", "tue", "mon", "tue"]


@pytest.mark.parametrize("mode", ["replace", "merge"])
def test_a_restated_value_is_shown_beside_the_published_one(warehouse, mode):
    warehouse.promised = promising(ID, DAY, {**QTY, **IMMUTABLE})
    assert warehouse.load(rows((1, "mon", 1.5), (2, "mon", None), (3, "mon", 3.5)), mode=mode).published
    assert warehouse.load(rows((1, "tue", 1.5), (2, "mon", float("nan")), (3, "mon", 3.5)), mode=mode).published
    result = warehouse.load(rows((1, "mon", None), (2, "mon", 2.5), (3, "mon", 3.5), (4, "mon", 4.5)), mode=mode)
    found = check(result, "qty.immutable")
    assert (result.published, found.failing_rows) == (False, 2)
    assert found.sample.columns == ("id", "qty (published)", "qty (new)")
    assert sorted(found.sample.rows) == [(1, 1.5, None), (2, "NaN", 2.5)]
    assert [row[0] for row in run_query(warehouse, found.query)] == [1, 2]


@pytest.mark.parametrize("mode", MODES)
def test_a_value_is_immutable_across_partitions_and_a_classified_one_is_not_shown(warehouse, mode):
    warehouse.promised = promising(ID, DAY, {**QTY, **IMMUTABLE, "classification": "restricted"})
    warehouse.load(rows((1, "mon", 1234.5)), "mon", mode=mode)
    result = warehouse.load(rows((1, "tue", 6789.5), (2, "wed", 1.5)), "tue", "wed", mode=mode)
    found = check(result, "qty.immutable", "tue")
    assert (result.published, found.status, check(result, "qty.immutable", "wed").status) == (False, "fail", "pass")
    assert found.sample.rows == ((1,),)
    assert "1234" not in found.message + found.query and "6789" not in found.message + found.query


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "same", "other"),
    [
        (2**53 + 1, Decimal(2**53 + 1), float(2**53)),
        (3, 3.0, 3.25),
        (Decimal("0.10"), 0.1, 0.10000000000000002),
        (Decimal("0.100000000000000000001"), Decimal("0.1000000000000000000010"), 0.1),
        (pa.scalar(0.1, pa.float32()), 0.1, 0.11),
        (date(2030, 1, 1), datetime(2030, 1, 1), datetime(2030, 1, 1, 0, 0, 0, 1)),
        (datetime(2030, 1, 1, tzinfo=UTC), datetime(2030, 1, 1), datetime(2030, 1, 1, 1)),
        ("a", "a", "A"),
        ([1, None], [1, None], [1, 2]),
        (7, "7", "07"),
    ],
    ids=str,
)
def test_immutable_values_are_compared_exactly_whatever_their_types(warehouse, old, same, other):
    warehouse.promised = promising(ID, {"name": "v", **IMMUTABLE})
    assert warehouse.load(pa.table({"id": [1], "v": [old]})).published
    trials = (warehouse.load(pa.table({"id": [1.0], "v": [new]}), may_commit=lambda: False) for new in (same, other))
    assert [check(result, "v.immutable").status for result in trials] == ["pass", "fail"]


@in_databases
def test_no_collation_hides_a_restated_value(warehouse):
    warehouse.promised = promising(ID, {**DAY, **IMMUTABLE}, QTY)
    with warehouse.connect() as connection:
        table, without_case = (
            connection.sql(warehouse.table),
            {"duckdb": "nocase", "postgres": "folded"}[warehouse.name],
        )
        run = getattr(connection, "run", connection.execute)
        run(f"CREATE TABLE {table} (id bigint, day text COLLATE {without_case}, qty float8)")
        run(f"INSERT INTO {table} VALUES (1, 'mon', 1.5)")
    assert failed(warehouse.load(rows((1, "MON", 1.5)), mode="merge")) == {"day.immutable"}


@pytest.mark.parametrize(
    ("mode", "limit", "words"), [("merge", {}, "cannot merge on SQLite"), ("replace", {"divertUpTo": 1}, "diverted")]
)
def test_an_engine_refuses_what_its_writer_cannot_do(mode, limit, words, monkeypatch):
    monkeypatch.setattr("contracts_sqlite.writer.SQLiteWriter.modes", ("replace", "append"))
    with harness("sqlite").database() as target:
        warehouse = Warehouse("sqlite", target)
        warehouse.promised = promising(**limit)
        result = warehouse.load(rows((1, "mon", 1.5)), mode=mode)
    assert not result.published and words in str(result.error)
