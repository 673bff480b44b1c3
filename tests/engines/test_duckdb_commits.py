"""What a load leaves of all that a DuckDB table may have besides its rows."""

from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.contract_files import contract
from tests.engines.committing import WAYS, Loaded
from tests.engines.enrolment import harness

ROW = "SELECT 1 AS id, 'mon' AS day"


@pytest.fixture
def table():
    with harness("duckdb").database() as target:
        yield Loaded("duckdb", target)


@pytest.mark.parametrize("way", WAYS)
def test_indexes_and_comments_outlast_a_change_of_type(table, way):
    table.commit("SELECT 2 AS id, 'tue' AS day, 1 AS x, 'a' AS \"it's\", 'b' AS plain")
    table.sql(
        "CREATE INDEX i ON t (x); COMMENT ON TABLE t IS 'Joe''s'; COMMENT ON INDEX i IS 'quick';"
        "COMMENT ON COLUMN t.\"it's\" IS 'why'"
    )
    table.commit(f"{ROW}, 2.5::DOUBLE AS x", way)
    assert table.rows("id", "x") == [(1, 2.5), (2, 1)][: 1 if way == "whole" else 2]
    assert ("plain" in table.types()) == (way != "whole")
    listed = " UNION ALL ".join(f"SELECT comment FROM duckdb_{each}()" for each in ("tables", "indexes", "columns"))
    assert table.sql(f"FROM ({listed}) WHERE comment <> '' ORDER BY 1") == [("Joe's",), ("quick",), ("why",)]


@pytest.mark.parametrize("way", WAYS)
def test_the_owner_s_definition_stays(table, way):
    table.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, day TEXT COLLATE NOCASE, x DECIMAL(9, 2), twice INT AS (id * 2));"
        "CREATE UNIQUE INDEX i ON t (x); INSERT INTO t VALUES (2, 'tue', 2)"
    )
    defined = table.sql("SELECT sql FROM duckdb_tables() UNION ALL SELECT sql FROM duckdb_indexes()")
    for _ in range(1 if way == "append" else 2):
        table.commit(f"{ROW}, 1.25::DOUBLE AS x", way)
    assert table.rows()[0] == (1, "mon", Decimal("1.25"), 2)
    assert "its types are its owner's" in table.refusal(f"{ROW}, 1.239::DOUBLE AS x", way)
    assert "twice is a generated column" in table.refusal(f"{ROW}, 2 AS twice", way)
    assert table.sql("SELECT sql FROM duckdb_tables() UNION ALL SELECT sql FROM duckdb_indexes()") == defined


def test_a_limit_is_lifted_only_by_the_contract_or_by_another_limit(table):
    table.sql("CREATE TABLE t (id INT, day TEXT, x DECIMAL(2, 1))")
    table.commit(f"{ROW}, 100.25 AS x")
    assert "does not lift" in table.refusal(f"{ROW}, 1.239::DOUBLE AS x")
    table.promised = contract(properties=[{"name": "x", "physicalType": "DOUBLE"}]).table()
    table.commit(f"{ROW}, 1.5::DOUBLE AS x")
    assert table.types()["x"] == "DOUBLE"


def test_nested_columns_gain_fields_and_keep_their_kind(table):
    table.commit("SELECT 2 AS id, 'tue' AS day, {'a': [1]} AS x, ['a'] AS tags")
    table.commit(f"{ROW}, {{'a': [2], 'b': 'new'}} AS x, []::INT[] AS tags", "partition")
    assert table.rows("x", "tags") == [({"a": [1], "b": None}, ["a"]), ({"a": [2], "b": "new"}, [])]
    for other in ("{'a': ['3']} AS x", "[1] AS tags"):
        assert "cast it" in table.refusal(f"{ROW}, {other}", "partition")


def test_a_collation_lets_no_load_overwrite_another_spelling(table):
    table.sql("CREATE TABLE t (id TEXT COLLATE NOCASE, day TEXT COLLATE NOCASE); INSERT INTO t VALUES ('a', 'EU')")
    assert "collation" in table.refusal("SELECT 'b' AS id, 'eu' AS day", "partition", "eu")
    table.commit("SELECT 'b' AS id, 'EU' AS day", "partition", "eu")
    table.commit("SELECT 'B' AS id, 'us' AS day", "merge")
    table.commit("FROM (VALUES ('b', 'EU'), ('B', 'US')) AS v (id, day)", "merge")
    assert table.rows() == [("B", "US"), ("b", "EU")]


def test_a_table_that_others_refer_to_can_be_merged_into_and_not_replaced(table):
    table.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, day TEXT); INSERT INTO t VALUES (1, 'tue');"
        "CREATE TABLE lines (id INT REFERENCES t); INSERT INTO lines VALUES (1)"
    )
    assert "mode='merge'" in table.refusal(ROW)
    table.commit(ROW, "merge")
    assert table.sql("FROM t JOIN lines USING (id)") == [(1, "mon")]


def test_a_file_that_is_replaced_after_its_audit_is_not_published(table, tmp_path):
    pq.write_table(pa.table({"id": [1]}), path := tmp_path / "load.parquet")
    table.commit(path, meanwhile=lambda: pq.write_table(pa.table({"id": [-1]}), path))
    assert table.rows() == [(1,)]


def test_a_view_is_not_loaded(table):
    table.sql(f"CREATE VIEW t AS {ROW}")
    assert "is a view" in table.refusal(ROW)


if not duckdb.__version__.startswith("1."):

    @pytest.mark.parametrize("way", WAYS[1:])
    @pytest.mark.parametrize(
        ("action", "words"),
        [
            ("INSERT INTO log VALUES (1)", None),
            ("UPDATE t SET note = 'seen' WHERE id = 2", "other rows"),
            ("DELETE FROM t WHERE id = 1", "rows that were audited"),
        ],
    )
    def test_a_trigger_may_write_only_elsewhere(table, way, action, words):
        table.sql(
            "CREATE TABLE t AS SELECT 2 AS id, 'tue' AS day, '' AS note; CREATE TABLE log (n INT);"
            # DuckDB lets a trigger reach its own table only by way of another.
            "CREATE TABLE via (n INT);"
            "CREATE TRIGGER g AFTER INSERT ON t FOR EACH STATEMENT INSERT INTO via VALUES (1);"
            f"CREATE TRIGGER h AFTER INSERT ON via FOR EACH STATEMENT {action}"
        )
        if words:
            assert words in table.refusal(ROW, way)
        else:
            table.commit(ROW, way)
            assert (table.rows("id"), table.sql("FROM log")) == ([(1,), (2,)], [(1,)])
