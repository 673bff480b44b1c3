"""What a load leaves of all that a PostgreSQL table may have besides its rows."""

import uuid
from dataclasses import replace

import psycopg
import pyarrow as pa
import pytest

from contracts_dagster import PostgresResource
from contracts_dagster.engines.target import Target
from contracts_dagster.model.errors import EngineError
from contracts_dagster.model.trees import table_named
from tests.engines.committing import WAYS, Loaded
from tests.engines.test_publishing import Warehouse, rows
from tests.postgres import pooled

pytestmark = pytest.mark.needs("postgres")
ROW = "SELECT 1 AS id, 'mon' AS day"
TABLE = "CREATE TABLE t (id int PRIMARY KEY, day text, x int); INSERT INTO t VALUES (1, 'mon', 0), (2, 'tue', 0);"
TREE = "SELECT * FROM (VALUES (1, 'mon', NULL), (2, 'mon', 1), (3, 'mon', 2)) AS v (id, day, parent)"


def reached(database):
    return Loaded("postgres", Target(resource=PostgresResource(url=database.url)))


@pytest.fixture
def table(database):
    return reached(database)


@pytest.fixture
def guest(database, table):
    """The table, for a role that owns nothing."""
    role = f"guest_{uuid.uuid4().hex}"
    table.sql(f"CREATE ROLE {role} LOGIN PASSWORD '{database.password}'")
    return reached(replace(database, user=role))


def trigger(when, body, kind=""):
    function = f"CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; END $$"
    return f"{function}; CREATE {kind} TRIGGER g {when} FOR EACH ROW EXECUTE FUNCTION f();"


@pytest.mark.parametrize("action", ["CASCADE", "SET NULL", "RESTRICT", "NO ACTION"])
def test_a_key_to_the_table_itself_costs_no_row(table, action):
    table.sql(f"CREATE TABLE t (id int PRIMARY KEY, day text, parent int REFERENCES t ON DELETE {action})")
    for way in ("whole", "whole", "partition", "merge"):
        table.commit(TREE, way)
        assert table.rows() == table.sql(TREE)
    table.sql("INSERT INTO t VALUES (4, 'tue', 3)")
    words = "other rows of t" if action in ("CASCADE", "SET NULL") else "violates foreign key"
    assert words in table.refusal(ROW, "partition")


def test_a_key_from_another_table_changes_none_of_its_rows(table):
    table.sql(
        "CREATE TABLE t (id int PRIMARY KEY, day text) PARTITION BY RANGE (id);"
        "CREATE TABLE low PARTITION OF t (UNIQUE (day)) FOR VALUES FROM (0) TO (9); INSERT INTO t VALUES (1, 'mon');"
        "CREATE TABLE l (day text REFERENCES low (day) ON DELETE CASCADE ON UPDATE CASCADE);"
        "INSERT INTO l VALUES ('mon')"
    )
    assert "would delete or change rows of l" in table.refusal(ROW)
    assert "other rows of l" in table.refusal("SELECT 1 AS id, 'tue' AS day", "merge")
    table.commit(ROW, "merge")
    assert table.sql("TABLE l") == [("mon",)]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("setup", "words"),
    [
        (trigger("BEFORE INSERT ON t", "RETURN NULL"), "rows that were audited"),
        (trigger("BEFORE INSERT ON t", "NEW.x = -1; RETURN NEW"), "rows that were audited"),
        (trigger("AFTER INSERT ON t", "UPDATE t SET x = -1; RETURN NULL"), "other rows"),
        (trigger("AFTER INSERT ON t INITIALLY DEFERRED", "DELETE FROM t; RETURN NULL", "CONSTRAINT"), "other rows"),
        ("CREATE RULE quiet AS ON INSERT TO t DO INSTEAD NOTHING", "the rule quiet"),
    ],
    ids=["drops", "changes", "updates", "deletes at the commit", "rule"],
)
def test_what_would_change_the_audited_rows_is_refused(table, way, setup, words):
    table.sql(TABLE + setup)
    assert words in table.refusal("SELECT 3 AS id, 'mon' AS day, 1 AS x", way)


def test_a_trigger_that_keeps_old_rows_is_refused(table):
    table.sql(TABLE + trigger("BEFORE DELETE ON t", "RETURN NULL"))
    assert "rows that were audited" in table.refusal("SELECT 3 AS id, 'mon' AS day", "partition")


@pytest.mark.parametrize("way", WAYS)
def test_the_table_may_fill_its_own_columns_and_a_trigger_may_write_elsewhere(table, way):
    table.sql(
        "CREATE TABLE log (id int); CREATE TABLE t (id int, day text DEFAULT 'unaudited', stamp text,"
        " n int GENERATED ALWAYS AS IDENTITY, twice int GENERATED ALWAYS AS (id * 2) STORED);"
        + trigger("BEFORE INSERT ON t", "INSERT INTO log VALUES (NEW.id); NEW.stamp = 'seen'; RETURN NEW")
    )
    table.commit("SELECT 4 AS id", way)
    assert (table.rows(), table.sql("TABLE log")) == ([(4, None, "seen", 1, 8)], [(4,)])


def test_a_merge_may_move_a_row_to_another_native_partition(table):
    table.sql(
        "CREATE TABLE t (id int, day text) PARTITION BY LIST (day);"
        "CREATE TABLE a PARTITION OF t FOR VALUES IN ('mon');"
        "CREATE TABLE b PARTITION OF t DEFAULT; INSERT INTO t VALUES (1, 'tue');"
        + trigger("BEFORE UPDATE ON t", "RETURN NEW")
    )
    table.commit(ROW, "merge")
    assert (table.sql("TABLE a"), table.sql("TABLE b")) == ([(1, "mon")], [])


def test_a_table_that_inherits_keeps_its_rows_unless_a_trigger_routes_loads_to_it(table):
    table.sql("CREATE TABLE t (id int, day text); CREATE TABLE h () INHERITS (t); INSERT INTO h VALUES (2, 'mon')")
    assert "inherits" in table.refusal(ROW)
    table.sql(trigger("BEFORE INSERT ON t", "INSERT INTO h VALUES (NEW.*); RETURN NULL"))
    table.commit(ROW, "partition")
    assert table.sql("TABLE h") == [(1, "mon")]


def test_a_role_needs_only_the_rights_of_its_mode_and_must_see_every_row(table, guest):
    table.sql(TABLE + "GRANT SELECT, INSERT ON t TO PUBLIC")
    guest.commit("SELECT 3 AS id, 'mon' AS day", "append")
    assert "permission denied" in guest.refusal(ROW)
    table.sql("GRANT ALL ON t TO PUBLIC; ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (id = 1)")
    with pytest.raises(EngineError, match="BYPASSRLS"):
        guest.commit(ROW)
    assert table.rows("id") == [(1,), (2,), (3,)]


@pytest.mark.parametrize("type_", ["citext", "text COLLATE folded"])
def test_a_collation_lets_no_load_overwrite_another_spelling(table, type_):
    table.sql(
        "CREATE EXTENSION citext; CREATE COLLATION folded (provider = icu, locale = 'und-u-ks-level2',"
        f" deterministic = false); CREATE TABLE t (id {type_}, day {type_}); INSERT INTO t VALUES ('a', 'EU')"
    )
    table.commit("SELECT 'b' AS id, 'eu' AS day", "partition", "eu")
    table.commit("SELECT 'A' AS id, 'us' AS day", "merge")
    assert table.rows() == [("A", "us"), ("a", "EU"), ("b", "eu")]


@pytest.mark.parametrize(
    ("type_", "value"),
    [("varchar(3)", "'long'::text"), ("numeric(9, 2)", "1.239::float8"), ("mood", "'odd'"), ("small", "100")],
)
def test_no_load_lifts_the_limit_of_a_type(table, type_, value):
    table.sql("CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN small AS int CHECK (VALUE < 9)")
    table.sql(f"CREATE TABLE t (id int, day text, x {type_})")
    assert "does not lift" in table.refusal(f"{ROW}, {value} AS x")


@pytest.mark.parametrize("way", WAYS)
def test_a_change_of_type_keeps_rights_and_shows_no_reader_an_empty_table(table, database, way):
    table.commit("SELECT 2 AS id, 'tue' AS day, 1 AS x, repeat(md5('a'), 9999) AS long, 1 AS gone")
    table.sql("GRANT SELECT (long) ON t TO PUBLIC; CREATE INDEX i ON t (x); CREATE VIEW v AS SELECT x FROM t")
    assert "used by the view v" in table.refusal(f"{ROW}, 1.5 AS x", way)
    table.sql("DROP VIEW v")
    with psycopg.connect(database.url) as reader:
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        table.commit(f"{ROW}, 1.5::float8 AS x", way)
        seen = reader.execute("SELECT id, x, length(md5(long)) FROM t ORDER BY 1").fetchall()
    assert seen == [(1, 1.5, None), (2, 1, 32)][: 1 if way == "whole" else 2]
    assert table.sql("SELECT has_column_privilege('public', 't', 'long', 'SELECT'), 'i'::regclass") == [(True, "i")]
    assert ("gone" in table.types()) == (way != "whole")


@pytest.mark.parametrize(
    "names",
    [
        (table_named("n" * 63 + "1"), table_named("n" * 63 + "2")),
        (table_named("n" * 63), table_named("n" * 64)),
        (table_named("t", "é" * 32), table_named("t", "é" * 31 + "è")),
    ],
    ids=["tables", "one that fits", "schemas"],
)
def test_of_two_names_that_are_cut_to_the_same_only_the_first_loads(table, names):
    table.table = names[0]
    table.commit(ROW)
    table.commit(ROW)
    table.table = names[1]
    assert "63 bytes" in table.refusal("SELECT 2 AS id")


def test_columns_that_are_cut_to_the_same_name_are_refused(table):
    table.commit(ROW)
    assert "more than once" in table.refusal(f"SELECT 1 AS {'c' * 63}1, 2 AS {'c' * 63}2")


def test_a_table_in_a_publication_loads_again_and_again(table):
    table.sql("CREATE PUBLICATION everything FOR ALL TABLES")
    try:
        for way in ("whole", "whole", "partition", "merge"):
            table.commit(ROW, way)
        assert table.rows() == [(1, "mon")]
        table.sql("ALTER TABLE t REPLICA IDENTITY NOTHING")
        assert "REPLICA IDENTITY FULL" in table.refusal(ROW)
    finally:
        table.sql("DROP PUBLICATION everything")


@pytest.mark.parametrize("way", ["append", "merge"])
def test_adding_to_a_table_reads_none_but_its_own_rows(table, way):
    table.commit("SELECT id, 'mon' AS day FROM generate_series(2, 20000) AS id", way)
    # A trigger sees the counts of the load's own transaction.
    table.sql(
        "CREATE TABLE log (n bigint);"
        + trigger(
            "AFTER INSERT ON t INITIALLY DEFERRED",
            "INSERT INTO log SELECT seq_tup_read FROM pg_stat_xact_user_tables WHERE relid = TG_RELID; RETURN NULL",
            "CONSTRAINT",
        )
    )
    table.commit(ROW, way)
    assert table.sql("TABLE log") == [(0,)]


@pytest.mark.needs("pgbouncer")
def test_through_a_pooler_a_load_leaves_nothing_on_its_connection(table, database):
    with pooled(database, "transaction") as pooler:
        through = reached(pooler)
        with psycopg.connect(pooler.url) as one, psycopg.connect(pooler.url) as other:
            assert len({each.execute("SELECT pg_backend_pid()").fetchone() for each in (one, other)}) == 2
        for number, way in enumerate(WAYS):
            through.commit(pa.table({"id": [number], "day": ["mon"]}), way, adding=table_named("aside"))
        assert "were audited" in through.refusal(ROW, count=2)
        assert table.rows("id") == [(1,), (2,), (3,)]
        audited = Warehouse("postgres", through.target)
        loads = [rows((1, "mon", 1.5)), rows((2, "mon", -1.5)), rows((3, "mon", 1.5))]
        results = [audited.load(each, "mon", mode="append") for each in loads]
        assert [(each.published, each.error) for each in results] == [(True, None), (False, None), (True, None)]
        assert table.sql("SELECT pid FROM pg_locks WHERE locktype = 'advisory'") == []
        assert table.sql("SELECT relname FROM pg_class WHERE relpersistence = 't'") == []
        assert [through.sql("SHOW row_security") for _ in range(2)] == [[("on",)]] * 2
    with pooled(database, "statement") as pooler, pytest.raises(EngineError, match="statement pooling"):
        reached(pooler).commit(ROW)
