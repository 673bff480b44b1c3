"""`contract_asset` and `enforce` on PostgreSQL."""

import threading
from datetime import UTC, date, datetime, time
from decimal import Decimal

import dagster as dg
import pandas as pd
import psycopg
import pyarrow as pa
import pytest

from contracts_dagster import PostgresResource
from tests.engines.paging import breach_blocks_and_pages
from tests.orchestration.shop import AMOUNT, BAD, COLUMNS, ORDER_ID, Shop, child, frame

pytestmark = pytest.mark.needs("postgres")
DAYS = dg.StaticPartitionsDefinition(["mon", "tue"])
DAY = {"name": "day", "logicalType": "string", "partitioned": True}


class PostgresShop(Shop):
    def __init__(self, folder, instance, connection):
        super().__init__(folder, instance)
        self.connection, self.resources = connection, {"postgres": PostgresResource(url=dg.EnvVar("SHOP_URL"))}

    def publishing(self, *others, **arguments):
        self.enforce(self.audited(resource="postgres", **arguments), *others, resource="postgres")

    def load(self, data, **arguments):
        return self.run("orders", data=data, **arguments)

    def sql(self, statement):
        cursor = self.connection.execute(statement)
        return cursor.fetchall() if cursor.description else None

    def amounts(self, table="orders"):
        return [float(amount) for (amount,) in self.sql(f"SELECT amount FROM {table} ORDER BY 1")]

    def types(self):
        listing = "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE NOT attisdropped"
        return dict(self.sql(f"{listing} AND attnum > 0 AND attrelid = 'orders'::regclass"))


@pytest.fixture
def shop(tmp_path, database, connection, monkeypatch):
    monkeypatch.setenv("SHOP_URL", database.url)
    with dg.DagsterInstance.ephemeral() as instance:
        yield PostgresShop(tmp_path, instance, connection)


def test_a_breach_blocks_and_pages(shop):
    @dg.asset
    def orders(postgres: PostgresResource) -> None:
        with postgres.get_connection() as connection:
            connection.execute("DROP TABLE IF EXISTS orders; CREATE TABLE orders (amount float8)")
            connection.cursor().executemany("INSERT INTO orders VALUES (%s)", [[amount] for amount in shop.data])

    breach_blocks_and_pages(shop, orders, "postgres")


def test_a_rejected_load_leaves_the_table_and_is_kept(shop):
    seen = []

    @dg.asset
    def revenue(orders: pd.DataFrame) -> None:
        seen.extend(orders.amount)

    shop.publishing(revenue)
    assert shop.run("orders", "revenue").built == {"orders", "revenue"}
    runs = [shop.load(frame(BAD)) for _ in range(4)]
    assert (runs[-1].built, runs[-1].failed, shop.amounts(), seen) == (set(), {"amount.range"}, [1.5, 2.5], [1.5, 2.5])
    kept = shop.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'contracts_quarantine' ORDER BY 1")
    assert len(kept) == 3 and kept[-1][0] in runs[-1].errors
    assert shop.amounts(f"contracts_quarantine.{kept[-1][0]}") == sorted(BAD)


def test_views_grants_keys_and_types_outlast_a_load(shop):
    shop.sql(
        "CREATE TABLE orders (amount numeric(18, 2), order_id varchar(9) PRIMARY KEY, created_at timestamptz,"
        " memo text, cents numeric GENERATED ALWAYS AS (amount * 100) STORED); INSERT INTO orders VALUES (9, 'o0');"
        "CREATE VIEW big AS SELECT amount FROM orders WHERE amount > 2; GRANT SELECT ON orders TO PUBLIC;"
        "CREATE TABLE lines (order_id varchar(9) REFERENCES orders); INSERT INTO lines VALUES ('o0')"
    )
    shop.publishing()
    assert shop.load(frame([1.5, 12345678901234.56], note="new")).errors == ""
    assert shop.sql("SELECT * FROM big") == [(Decimal("12345678901234.56"),)]
    assert shop.sql("SELECT has_table_privilege('public', 'orders', 'SELECT'), count(*) FROM lines") == [(True, 1)]
    assert list(shop.types()) == ["amount", "order_id", "created_at", "memo", "cents", "note"]
    assert "its types are its owner's" in shop.load(frame([1.239])).errors
    assert (shop.amounts(), shop.types()["amount"]) == ([1.5, 12345678901234.56], "numeric(18,2)")


@pytest.mark.parametrize(
    ("setup", "words"),
    [
        ("ALTER TABLE orders ADD CHECK (amount < 5)", "violates check constraint"),
        (
            "ALTER TABLE orders ADD UNIQUE (order_id);"
            "CREATE TABLE l (id text REFERENCES orders (order_id) ON DELETE CASCADE)",
            "would delete or change rows of l",
        ),
        ("ALTER TABLE orders RENAME TO o; CREATE VIEW orders AS TABLE o", "is a view"),
    ],
)
def test_a_load_that_cannot_be_stored_changes_nothing(shop, setup, words):
    shop.publishing()
    shop.load(frame())
    shop.sql(setup)
    run = shop.load(frame([7.0], note="new"))
    assert (run.built, shop.amounts(), "note" in shop.types()) == (set(), [1.5, 2.5], False)
    assert words in run.errors and not shop.verdicts()[-1].published


def test_a_reader_is_not_held_up_and_never_sees_half_a_load(shop, database):
    shop.publishing()
    shop.load(frame())
    shop.sql(
        "CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END $$;"
        "CREATE TRIGGER pause BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION pause(); SELECT pg_advisory_lock(1)"
    )
    seen, over = [], threading.Event()

    def read():
        while not over.wait(0.05) and not shop.sql("SELECT 1 FROM pg_locks WHERE NOT granted AND objid = 1"):
            pass
        seen.append(shop.amounts())
        shop.sql("SELECT pg_advisory_unlock(1)")

    with psycopg.connect(database.url) as earlier:
        earlier.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        (reader := threading.Thread(target=read)).start()
        shop.load(frame([7.0]))
        over.set()
        reader.join()
        assert earlier.execute("SELECT count(*) FROM orders").fetchone() == (2,)
    assert (seen, shop.amounts()) == ([[1.5, 2.5]], [7.0])


def test_partitions_of_times_in_text(shop):
    shop.contract(properties=[AMOUNT, DAY])
    shop.publishing(partitions_def=dg.DailyPartitionsDefinition("2024-03-09", end_date="2024-03-13"))
    loads = [("09", "2024-03-09T23:00:00-05:00"), ("10", "2024-03-10T01:00+02:00"), ("10", "20240310")]
    for amount, (day, spelled) in enumerate(loads, 1):
        data = pd.DataFrame({"day": [spelled], "amount": float(amount)})
        assert shop.load(data, partition_key=f"2024-03-{day}").errors == ""
    assert shop.amounts() == [1, 3]


def test_partitions(shop):
    shop.contract(properties=[ORDER_ID, AMOUNT | {"physicalType": "float8"}, DAY, {"name": "n"}, {"name": "id"}])
    shop.publishing(partitions_def=DAYS, backfill_policy=dg.BackfillPolicy.single_run())

    def rows(day, order_id, n=1, id_=None):
        return pd.DataFrame({"order_id": order_id, "amount": 1.5, "day": day, "n": n, "id": id_})

    assert shop.load(rows("mon", ["a"]), partition_key="mon").errors == ""
    shop.sql("ALTER TABLE orders ALTER id TYPE uuid USING gen_random_uuid()")
    assert shop.load(rows("tue", ["a"]), partition_key="tue").failed == {"order_id.unique"}
    assert shop.load(rows("tue", ["b"], 2.5), partition_key="tue").errors == ""
    assert shop.sql("SELECT day, n FROM orders ORDER BY 1") == [("mon", 1), ("tue", 2.5)]
    assert "cast it" in shop.load(rows("tue", ["b"], "many"), partition_key="tue").errors
    both = {"dagster/asset_partition_range_start": "mon", "dagster/asset_partition_range_end": "tue"}
    assert shop.load(rows(["mon", "tue"], ["c", "c"]), tags=both).failed == {"order_id.unique"}
    assert shop.load(rows(["mon", "tue"], ["c", "d"], None, "x"), tags=both).errors == ""
    assert shop.sql("SELECT order_id, n, id FROM orders ORDER BY 1") == [("c", None, "x"), ("d", None, "x")]


def test_a_select_is_staged_in_the_database_and_nothing_else_runs(shop):
    shop.contract(top={"servers": [{"server": "s", "type": "custom", "schema": "Shop"}]})
    shop.publishing()
    shop.sql("CREATE TABLE raw AS SELECT 'a;%s'::char(6) order_id, 2.5 amount, now() created_at")
    assert shop.load("SELECT * FROM raw WHERE order_id LIKE 'a;%'; -- all").errors == ""
    assert shop.amounts('"Shop".orders') == [2.5]
    for text in ("DELETE FROM raw", "TABLE raw; DELETE FROM raw", "WITH d AS (DELETE FROM raw RETURNING *) TABLE d"):
        assert shop.load(text).built == set()
    assert shop.amounts("raw") == [2.5]


def test_values_arrive_unchanged(shop):
    row = {
        "text": 'a,"b"\n\\.',
        "empty": "",
        "whole": 2**63 - 1,
        "float": 0.1 + 0.2,
        "decimal": Decimal("-1.230"),
        "flag": False,
        "day": date(1, 1, 1),
        "clock": time(1, 2, 3, 4),
        "naive": datetime(2030, 1, 1, 1, 1, 1, 1),
        "zoned": datetime(2030, 1, 1, tzinfo=UTC),
        "bytes": b"\0\\\xff",
        "list": ['"', "\\", None, "NULL", "", "{,}"],
        "none": [1.5],
        "object": {"a": [1], "s": "NaN", "f": 1.5},
    }
    odd = dict.fromkeys(row) | {"none": [], "object": {"a": None, "s": None, "f": float("nan")}}
    shop.contract(properties=[{"name": name} for name in row])
    shop.publishing()
    assert shop.load(pa.Table.from_pylist([row, odd])).errors == ""
    odd["object"]["f"] = None
    assert shop.sql("SELECT * FROM orders ORDER BY whole") == [tuple(row.values()), tuple(odd.values())]
    assert "nanoseconds" in shop.load(pd.DataFrame({"naive": [pd.Timestamp(1)]})).errors
    assert "63 bytes" in shop.load(pd.DataFrame({"é" * 32: [1]})).errors


def test_a_child_may_take_arrow(shop):
    seen = []

    @dg.asset
    def revenue(orders: pa.Table) -> None:
        seen.extend(orders.to_pylist())

    shop.contract(properties=[{"name": "m"}, {"name": "j"}])
    shop.publishing(revenue)
    rows = "SELECT 12345678901234567.89::numeric(19, 2) m, j::jsonb FROM unnest(ARRAY['1', '[]']) j"
    assert shop.run("orders", "revenue", data=rows).errors == ""
    assert seen == [{"m": Decimal("12345678901234567.89"), "j": text} for text in ("1", "[]")]


def test_a_misfit_in_a_frame_is_counted_and_kept_as_it_came(shop):
    shop.contract(properties=COLUMNS)
    shop.publishing()
    run = shop.load(frame([1.5, "many", -1]))
    assert run.failed == {"amount.type", "amount.range"}
    ((kept,),) = shop.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'contracts_quarantine'")
    assert "many" in str(shop.sql(f"SELECT amount FROM contracts_quarantine.{kept}"))


@pytest.mark.parametrize("password", ["hunter2", "hunter2%zz"])
def test_no_event_holds_a_credential(shop, database, monkeypatch, password):
    monkeypatch.setenv("SHOP_URL", database.url.replace(database.password, password))
    shop.publishing(child())
    run = shop.run("orders", "revenue")
    assert run.built == set() and "PostgreSQL cannot be used" in run.errors
    assert "hunter2" not in str(shop.instance.all_logs(run.result.run_id))
