"""What a load does to a table that its owner has defined, beside other loads and other writers."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from dagster_clickhouse import ClickhouseResource

from contracts_dagster.engines.clickhouse.connection import ClickHouse
from contracts_dagster.engines.clickhouse.writing import writer
from contracts_dagster.engines.target import Target
from contracts_dagster.engines.warehouse.faults import Transient
from contracts_dagster.model.trees import table_named
from contracts_dagster.publishing.receipts import Run
from tests.clickhouse_server import on_clickhouse, server
from tests.engines.committing import WAYS, Loaded
from tests.engines.loads.tables import DAY, ID, QTY, diverted, promising
from tests.engines.test_commits import row
from tests.engines.test_publishing import Warehouse, rows

pytestmark = on_clickhouse


def target_of(client, **options):
    return Target(
        resource=ClickhouseResource(host="127.0.0.1", port=server().native, database=client.database, **options)
    )


@pytest.fixture
def table(client):
    return Loaded("clickhouse", target_of(client))


@pytest.fixture
def warehouse(client):
    found = Warehouse("clickhouse", target_of(client))
    found.table = table_named("t")
    return found


@pytest.fixture
def in_other_processes(monkeypatch):
    monkeypatch.setattr(writer, "_locks", type("Apart", (), {"setdefault": lambda _, key, lock: lock})())


def left_behind(client):
    return client.query("SHOW TABLES FROM contracts_quarantine LIKE 'contracts%'").result_rows


def at_the_exchange(monkeypatch, before=lambda: None, after=lambda: None):
    """Once, around the statement that commits a load of `t`."""
    command, done = ClickHouse.command, []

    def watched(self, sql, **settings):
        if done or not (sql.startswith("EXCHANGE") and sql.endswith('"t"')):
            return command(self, sql, **settings)
        done.append(sql)
        before()
        command(self, sql, **settings)
        return after()

    monkeypatch.setattr(ClickHouse, "command", watched)


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_a_load_keeps_all_that_the_owner_defined(client, table, way):
    client.command(
        "CREATE TABLE t (id Int32 COMMENT 'key' CODEC(ZSTD), day LowCardinality(String), x Int8, "
        "origin String DEFAULT 'db', stamp UUID MATERIALIZED generateUUIDv4(), twice Int64 ALIAS id * 2, "
        "INDEX small x TYPE minmax, CONSTRAINT low CHECK x < 9, PROJECTION by_x (SELECT * ORDER BY x)) "
        "ENGINE = MergeTree PARTITION BY id > 2 ORDER BY id TTL toDate('2100-01-01') + id "
        "SETTINGS index_granularity = 99 COMMENT 'Mine'"
    )
    client.command(
        "INSERT INTO t (id, day, x, origin) "
        "SELECT * FROM VALUES((1, 'tue', 1, 'a'), (2, 'mon', 2, 'b'), (3, 'tue', 3, 'c'))"
    )
    stamps = "SELECT stamp FROM t WHERE day = 'tue' ORDER BY id"
    defined, stamped = client.command("SHOW CREATE t"), client.query(stamps).result_rows
    table.commit(row(2, "mon", x=5.0), way)
    assert client.command("SHOW CREATE t") == defined
    assert client.query(stamps).result_rows == ([] if way == "whole" else stamped)
    loaded = [(2, 2, "b")] * (way == "append") + [(2, 5, "b" if way == "merge" else "db")]
    assert [each for each in table.rows("id", "x", "origin") if each[0] == 2] == loaded
    for broken in (row(4, "mon", x=1).drop_columns("day"), row(4, "mon", x=9)):
        assert "constraint" in table.refusal(broken, way).lower()
    assert "its owner's" in table.refusal(row(4, "mon", x=-1000), way)
    assert left_behind(client) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("type_", "fits", "stored", "does_not"),
    [
        ("UInt64", 1, 1, -1),
        ("Decimal(9, 2)", 19.99, Decimal("19.99"), 0.125),
        ("Float32", 0.5, 0.5, 0.1),
        ("FixedString(2)", "a", "a", "abc"),
        ("Enum8('a' = 1)", "a", "a", "1"),
        ("Date", date(2030, 1, 1), date(2030, 1, 1), date(1969, 1, 1)),
        ("DateTime", datetime(2030, 1, 1), datetime(2030, 1, 1), datetime(2030, 1, 1, 0, 0, 0, 1)),
        (
            "DateTime('Asia/Tokyo')",
            datetime(2030, 1, 1, tzinfo=UTC),
            datetime(2030, 1, 1),
            datetime(2200, 1, 1, tzinfo=UTC),
        ),
        ("Array(UInt64)", [1], [1], [-1]),
        ("Array(String)", ["a"], ["a"], ["a", None]),
        ("Tuple(a Int8)", {"a": 1}, {"a": 1}, {"a": 1, "b": 2}),
    ],
)
def test_no_value_is_cut_or_wrapped_to_fit_a_column(client, table, type_, fits, stored, does_not):
    client.command(f"CREATE TABLE t (id Int64, day String, x {type_}) ORDER BY id")
    table.commit(row(1, "mon", x=fits))
    assert "cannot hold this load's values" in table.refusal(row(1, "mon", x=does_not))
    # chdb sends a DateTime without its zone.
    assert table.rows("x") == [(stored,)]


@pytest.mark.parametrize(
    ("statements", "words"),
    [
        ("CREATE TABLE t (id Int64, day String) ENGINE = Log", "has the engine Log"),
        ("CREATE VIEW t AS SELECT 1 AS id, 'mon' AS day", "has the engine View"),
        (
            "CREATE TABLE t (id Int64, day String) ORDER BY id; "
            "CREATE MATERIALIZED VIEW sums ENGINE = MergeTree ORDER BY () AS SELECT sum(id) AS total FROM t",
            "feeds the materialized view",
        ),
        (
            "CREATE TABLE t (id Int64, day String) ENGINE = ReplacingMergeTree ORDER BY day",
            "would have 1 rows, and not 2",
        ),
    ],
)
def test_a_table_that_one_exchange_cannot_load_is_refused(client, table, statements, words):
    for statement in statements.split("; "):
        client.command(statement)
    assert words in table.refusal(pa.table({"id": [1, 2], "day": ["mon", "mon"]}), "append")


@pytest.mark.parametrize("way", ["whole", "append"])
def test_a_detached_partition_is_not_dropped_with_the_old_table(client, table, way):
    client.command("CREATE TABLE t (id Int64, day String) PARTITION BY day ORDER BY id AS SELECT 1, 'tue'")
    client.command("ALTER TABLE t DETACH PARTITION 'tue'")
    assert "has detached parts" in table.refusal(row(2, "mon"), way)
    client.command("ALTER TABLE t ATTACH PARTITION 'tue'")
    table.commit(row(2, "mon"), "append")
    assert table.rows("id") == [(1,), (2,)]


@pytest.mark.parametrize("way", ["partition", "merge"])
def test_a_superseded_row_in_another_partition_does_not_come_back(client, table, way):
    client.command(
        "CREATE TABLE t (id Int64, day String, v Int8) ENGINE = ReplacingMergeTree(v) PARTITION BY day ORDER BY id"
    )
    client.command("INSERT INTO t VALUES (1, 'sun', 5), (1, 'mon', 6), (2, 'sun', 1)")
    table.commit(pa.table({"id": [1], "day": ["mon"], "v": [3]}), way)
    assert table.rows("id", "day", "v") == [(1, "mon", 3), (2, "sun", 1)]


@pytest.mark.parametrize("way", ["append", "partition", "merge"])
def test_a_load_keeps_a_lightweight_update(client, table, way):
    client.command(
        "CREATE TABLE t (id Int64, day String, x Int8 DEFAULT 0) PARTITION BY day ORDER BY id SETTINGS "
        "enable_block_number_column = 1, enable_block_offset_column = 1"
    )
    client.command("INSERT INTO t VALUES (1, 'sun', 0), (2, 'tue', 0)")
    client.command("UPDATE t SET x = 5 WHERE id = 2")
    table.commit(row(3, "mon"), way)
    assert table.rows("id", "x") == [(1, 0), (2, 5), (3, 0)]


def test_a_database_that_is_not_atomic_is_refused(client, table):
    client.command(f"CREATE DATABASE {client.database}_memory ENGINE = Memory")
    table.table = table_named("t", f"{client.database}_memory")
    with pytest.raises(Exception, match="has the engine Memory, and a load is atomic only"):
        table.commit(row(1, "mon"))


@pytest.mark.slow
def test_views_and_a_view_that_feeds_the_table_go_on_working(client, table):
    client.command("CREATE TABLE t (id Int64, day String) ENGINE = ReplacingMergeTree ORDER BY id")
    client.command("CREATE TABLE source (id Int64, day String) ENGINE = Null")
    client.command("CREATE MATERIALIZED VIEW feeding TO t AS SELECT * FROM source")
    client.command("CREATE VIEW shown AS SELECT * FROM t FINAL")
    for id_, way in enumerate(("append", "merge")):
        table.commit(row(0, way), way)
        client.command(f"INSERT INTO source SELECT {id_ + 1}, 'fed'")
    assert table.rows(table=table_named("shown")) == [(0, "merge"), (1, "fed"), (2, "fed")]


def test_a_null_list_is_not_stored_as_an_empty_one(warehouse):
    result = warehouse.load(rows((1, "mon", 1.5), (2, "mon", 1.5), tags=[["a"], None]))
    assert not result.published and "tags has a list or a map that is NULL" in str(result.error)


@pytest.mark.slow
def test_a_time_without_a_zone_is_stored_as_the_moment_that_was_audited(client, warehouse):
    client.command("CREATE TABLE t (id Int64, x DateTime64(3, 'UTC')) ORDER BY id")
    warehouse.promised = promising(
        ID, {"name": "x", "logicalType": "timestamp", "logicalTypeOptions": {"defaultTimezone": "Asia/Tokyo"}}
    )
    for id_, options in enumerate([{}, {"settings": {"session_timezone": "Europe/Berlin"}}]):
        warehouse.target = target_of(client, **options)
        assert warehouse.load(pa.table({"id": [id_], "x": [datetime(2030, 1, 1, 12)]}), mode="append").published
    assert warehouse.rows("x") == [(datetime(2030, 1, 1, 3, tzinfo=UTC),)] * 2


@pytest.mark.slow
@pytest.mark.usefixtures("in_other_processes")
@pytest.mark.parametrize("when", ["audited", "about to exchange", "exchanged"])
@pytest.mark.parametrize("other", [2, 3], ids=["the same key", "another key"])
def test_an_overlapping_load_loses_no_row_and_repeats_no_key(client, warehouse, monkeypatch, when, other):
    warehouse.promised, others = promising(divertUpTo=0), []
    warehouse.load(rows((1, "mon", 1.5)), mode="append")

    def overlap():
        if not others:
            others.append(None)
            others[0] = warehouse.load(rows((other, "tue", 1.5)), mode="append").published
        return True

    if when != "audited":
        at_the_exchange(monkeypatch, **{"after" if when == "exchanged" else "before": overlap})
    result = warehouse.load(
        rows((2, "mon", 1.5)), mode="append", may_commit=overlap if when == "audited" else lambda: True
    )
    first = when == "exchanged"
    assert (result.error, result.published, others) == (None, other == 3 or first, [other == 3 or not first])
    assert warehouse.rows("id") == [(each,) for each in range(1, other + 1)]
    assert (client.command("SELECT count() FROM contracts_quarantine.t_receipts"), left_behind(client)) == (other, [])


@pytest.mark.slow
@pytest.mark.usefixtures("in_other_processes")
def test_loads_at_the_same_time_all_arrive_once(client, warehouse):
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda id_: warehouse.load(rows((id_, "mon", 1.5)), mode="append"), range(3)))
    assert [(each.published, each.error) for each in results] == [(True, None)] * 3
    assert (warehouse.rows("id"), client.command("SELECT count() FROM contracts_quarantine.t_receipts")) == (
        [(0,), (1,), (2,)],
        3,
    )


@pytest.mark.slow
@pytest.mark.usefixtures("in_other_processes")
def test_a_select_that_was_overtaken_is_run_again(client, warehouse):
    warehouse.load(rows((1, "mon", 1.5)))
    inserts = ["INSERT INTO t SELECT 2, 'mon', 1.5"]

    def insert():
        return not inserts or bool(client.command(inserts.pop())) or True

    assert warehouse.load(
        "SELECT max(id) + 1 AS id, 'tue' AS day, 1.5 AS qty FROM t", mode="append", may_commit=insert
    ).published
    assert warehouse.rows("id") == [(1,), (2,), (3,)]


@pytest.mark.slow
def test_an_insert_that_is_running_during_the_exchange_is_not_dropped(client, warehouse, monkeypatch):
    warehouse.load(rows((1, "mon", 1.5)))
    other = server().client(database=client.database)
    inserting = threading.Thread(target=other.command, args=["INSERT INTO t SELECT 7 + sleep(2), 'late', 1.5"])

    def start():
        inserting.start()
        reading = "SELECT count() FROM system.processes WHERE query_kind = 'Insert' AND elapsed > 0.5"
        while inserting.is_alive() and not client.command(reading):
            pass

    at_the_exchange(monkeypatch, before=start)
    result = warehouse.load(rows((2, "mon", 1.5)), mode="append")
    inserting.join()
    (kept,) = client.command("SHOW TABLES FROM contracts_quarantine LIKE '%displaced%'").split()
    assert kept in str(result.error)
    assert warehouse.rows("id", table=table_named(kept, "contracts_quarantine")) == [(1,), (7,)]


@pytest.mark.slow
def test_a_commit_whose_answer_is_lost_counts_once(warehouse, monkeypatch):
    def lose():
        raise Transient("the connection was lost")

    warehouse.promised = promising({**ID, "primaryKey": False}, DAY, QTY, divertUpTo=1)
    warehouse.load(rows((1, "mon", 1.5)), mode="append")
    at_the_exchange(monkeypatch, after=lose)
    for try_ in ("first", "retry"):
        assert warehouse.load(rows((2, "mon", 1.5), (3, "mon", -1.5)), mode="append", run=Run(try_, "first")).published
    assert (warehouse.rows("id"), diverted(warehouse, "id")) == ([(1,), (2,)], [(3,)])


@pytest.mark.slow
def test_an_exchange_that_is_sent_twice_loses_no_load(client, warehouse, monkeypatch):
    def again():
        (old,) = client.command("SHOW TABLES FROM contracts_quarantine LIKE '%next%'").split()
        client.command(f"EXCHANGE TABLES contracts_quarantine.{old} AND t")

    warehouse.load(rows((1, "mon", 1.5)), mode="append")
    at_the_exchange(monkeypatch, after=again)
    assert warehouse.load(rows((2, "mon", 1.5)), mode="append").published
    assert (warehouse.rows("id"), left_behind(client)) == ([(1,), (2,)], [])


def test_two_loads_may_settle_one_commit_at_once(client, warehouse, monkeypatch):
    command = ClickHouse.command

    def another_first(self, sql, **settings):
        for _ in range(1 + (sql.startswith("RENAME") and "_ended" in sql)):
            command(self, sql, **settings)

    warehouse.load(rows((1, "mon", 1.5)), mode="append")
    monkeypatch.setattr(ClickHouse, "command", another_first)
    assert warehouse.load(rows((2, "mon", 1.5)), mode="append").published
    assert (warehouse.rows("id"), left_behind(client)) == ([(1,), (2,)], [])


@pytest.mark.slow
def test_rows_that_are_sent_twice_are_not_published_twice(table, monkeypatch):
    table.commit(row(1, "mon"))
    insert, command = ClickHouse.insert, ClickHouse.command

    def twice(self, sql, **settings):
        for _ in range(1 + ("4242" in sql)):
            command(self, sql, **settings)

    monkeypatch.setattr(ClickHouse, "insert", lambda *given: [insert(*given) for _ in range(2)])
    monkeypatch.setattr(ClickHouse, "command", twice)
    assert "1 rows were sent to ClickHouse, and 2 arrived" in table.refusal(row(2, "mon"), "append")
    assert "already exists" in table.refusal("SELECT 4242 AS id, 'mon' AS day", "append")


@pytest.mark.slow
def test_what_a_killed_load_has_staged_is_dropped_once_it_is_old(client, table, monkeypatch):
    table.commit(row(1, "mon"))
    client.command("CREATE TABLE contracts_quarantine.contracts_staged_0 (n Int8) ORDER BY n")
    table.commit(row(1, "mon"))
    assert left_behind(client) == [("contracts_staged_0",)]
    monkeypatch.setattr(writer, "ABANDONED_HOURS", -1)
    table.commit(row(1, "mon"))
    assert left_behind(client) == []
