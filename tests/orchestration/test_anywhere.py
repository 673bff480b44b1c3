"""Returned frames and files get what a table gets: checks, partitions, the guard, schedules and pages."""

from datetime import timedelta

import dagster as dg
import pandas as pd
import pytest
from dagster_duckdb import DuckDBResource

import contracts_dagster as cd
from tests.incidents import servers
from tests.incidents.shop import Sensor
from tests.orchestration.shop import AMOUNT, BAD, COLUMNS, GOOD, LATENCY, ORDER_ID, child, frame

REGIONS = dg.StaticPartitionsDefinition(["eu", "us", "uk"])
DAYS = dg.DailyPartitionsDefinition("2024-03-01", end_date="2024-03-04")
BOTH = dg.MultiPartitionsDefinition({"r": REGIONS, "d": DAYS})
each_shape = pytest.mark.parametrize("shape", ["value", "csv"])


def local(path):
    return {"servers": [{"server": "lake", "type": "local", "format": str(path).rpartition(".")[2], "path": str(path)}]}


def save(data, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    getattr(data, f"to_{path.suffix[1:]}")(path, index=False)


def deploy(shop, shape, *others, partitions=None, top=None, table=None, **options):
    """`orders` keeps `shop.data` as its value, or in a file for each partition. There is no database."""
    file = f"orders/{{partition}}.{shape}" if partitions else f"orders.{shape}"
    shop.contract({**(top or {}), **({} if shape == "value" else local(shop.folder / file))}, **(table or {}))
    shop.resources = {}

    @dg.asset(name="orders", partitions_def=partitions)
    def returns() -> pd.DataFrame:
        return shop.data

    @dg.asset(name="orders", partitions_def=partitions)
    def writes(context) -> None:
        save(shop.data, shop.folder / file.format(partition=context.partition_key if partitions else ""))

    return shop.enforce(returns if shape == "value" else writes, *others, **options)


def rows(*ids, amount=1.5):
    return frame([amount] * len(ids)).assign(order_id=list(ids))


@each_shape
def test_a_breach_holds_the_children_until_it_is_repaired(shop, shape):
    deploy(shop, shape, child())
    run = shop.run("orders", "revenue", data=frame(BAD))
    assert (run.failed, run.built) == ({"amount.range"}, {"orders"})
    found = run.checks["amount.range"].metadata
    assert found["source"].value == ("the IO manager io_manager" if shape == "value" else "the server lake")
    assert found["sample"].records[0].data["amount"] == -9
    assert "amount.range" in shop.run("revenue").errors
    shop.run(dg.AssetSelection.assets("orders").without_checks(), data=frame(GOOD))
    assert shop.run("revenue").built == {"revenue"}
    assert shop.verdicts()[-1].occasion == "guard"


@each_shape
def test_a_schedule_finds_stale_data_and_the_owner_is_paged(shop, shape):
    with servers.Hook() as hook:
        deploy(shop, shape, child(), top={"slaProperties": [LATENCY]}, channels={"*": cd.Webhook(hook.url)})
        sensor = Sensor(shop.instance, {})
        sensor.sensor, sensor.now = shop.defs.resolve_sensor_def("contract_alerts"), None
        sensor.tick()
        shop.run(dg.AssetSelection.assets("orders").without_checks(), data=frame(age=timedelta(hours=2)))
        (stale,) = shop.on_schedule("*/5 * * * *").evaluations
        sensor.tick()
    assert not stale.passed and "2 hours" in stale.description
    assert stale.check_name in str(hook.taken)


@each_shape
def test_each_partition_has_its_own_verdict(shop, shape):
    deploy(shop, shape, child(partitions_def=REGIONS), child("total"), partitions=REGIONS)
    assert not shop.run("orders", data=rows("a"), partition_key="eu").failed
    assert shop.run("total").built == {"total"}
    bad = shop.run("orders", data=rows("b", "c", amount=-1), partition_key="us")
    assert bad.failed == {"amount.range"}
    assert (bad.checks["amount.range"].partition, bad.checks["amount.range"].metadata["rows"].value) == ("us", 2)
    assert shop.run("revenue", partition_key="eu").built == {"revenue"}
    assert shop.run("revenue", partition_key="us").built == shop.run("total").built == set()
    shop.run(dg.AssetSelection.assets("orders").without_checks(), data=rows("b"), partition_key="us")
    assert shop.run("total").built == {"total"}


@each_shape
def test_a_key_is_unique_across_partitions(shop, shape):
    deploy(shop, shape, partitions=REGIONS)
    shop.run("orders", data=rows("a"), partition_key="eu")
    run = shop.run("orders", data=rows("a", "b"), partition_key="us")
    assert run.failed == {"order_id.unique"}
    assert "in this partition or another" in run.checks["order_id.unique"].description


@each_shape
def test_a_partition_cannot_borrow_a_column_and_gains_none(shop, shape):
    query = "SELECT count(*) FROM (SELECT DISTINCT * FROM orders)"
    every = {"id": "different", "type": "sql", "query": query, "mustBe": 1}
    deploy(shop, shape, partitions=REGIONS, table={"quality": [every]})
    assert not shop.run("orders", data=rows("a"), partition_key="eu").failed
    assert shop.run("orders", partition_key="uk").failed == {"order_id.unique"}
    assert "amount.type" in shop.run("orders", data=rows("b").drop(columns="amount"), partition_key="us").failed


@each_shape
def test_an_unbuilt_partition_holds_nobody_and_checks_alone_judge_the_built_ones(shop, shape):
    deploy(shop, shape, child("total"), partitions=REGIONS, table={"properties": [AMOUNT]})
    assert shop.run("total").built == set()
    shop.run("orders", data=frame()[["amount"]], partition_key="eu")
    assert shop.run("total").built == {"total"}
    run = shop.run(dg.AssetSelection.checks_for_assets("orders"))
    assert {(it.partition, it.passed) for it in run.evaluations} == {("eu", True)}


def test_a_partition_whose_file_was_not_written_is_an_error(shop):
    shop.contract(local(shop.folder / "orders/{partition}.csv"))
    shop.resources = {}
    save(rows("a"), shop.folder / "orders/eu.csv")
    shop.enforce(dg.asset(name="orders", partitions_def=REGIONS)(lambda: None), child(partitions_def=REGIONS))
    run = shop.run("orders", "revenue", partition_key="us")
    assert run.built == {"orders"}
    assert "the server lake has no data for this partition" in run.checks["amount.type"].description


def test_a_run_that_spoils_another_partitions_file_is_found_out(shop):
    deploy(shop, "csv", child(partitions_def=REGIONS), partitions=REGIONS)
    shop.run("orders", data=rows("a"), partition_key="eu")
    save(rows("a", amount=-1), shop.folder / "orders/eu.csv")
    assert not shop.run("orders", data=rows("b"), partition_key="us").failed
    assert "amount.range" in shop.run("revenue", partition_key="eu").errors


@pytest.mark.parametrize(
    ("path", "partitions", "key", "file"),
    [
        ("{partition:%Y/%m/%d}/*.parquet", DAYS, "2024-03-02", "2024/03/02/0.parquet"),
        (
            "{partition}.csv",
            BOTH,
            "2024-03-02|eu",
            "2024-03-02/eu.csv",
        ),
        (
            "{partition.r}/{partition.d:%m%d}.csv",
            BOTH,
            "2024-03-02|eu",
            "eu/0302.csv",
        ),
        ("{partition}.csv", dg.StaticPartitionsDefinition(["a*", "ab"]), "a*", "a*.csv"),
    ],
)
def test_the_path_of_a_partition(shop, path, partitions, key, file):
    shop.contract(local(shop.folder / path))
    shop.resources = {}
    save(frame(BAD), shop.folder / file)
    save(rows("x"), shop.folder / "ab.csv")
    shop.enforce(dg.asset(name="orders", partitions_def=partitions)(lambda: None))
    found = shop.run("orders", partition_key=key).checks["amount.range"]
    assert (found.metadata["value"].value, found.metadata["rows"].value) == (1, 2)


def test_hive_folders_are_partitions_by_their_column(shop):
    day = {"name": "day", "logicalType": "date", "partitioned": True}
    shop.contract(local(shop.folder / "orders/**/*.parquet"), properties=[ORDER_ID, AMOUNT, day])
    shop.resources = {}
    save(rows("a"), shop.folder / "orders/day=2024-03-01/0.parquet")
    save(rows("b", amount=-1), shop.folder / "orders/day=2024-03-02/0.parquet")
    shop.enforce(dg.AssetSpec("orders", partitions_def=DAYS), child(partitions_def=DAYS))
    assert shop.run("revenue", partition_key="2024-03-01").built == {"revenue"}
    assert "amount.range" in shop.run("revenue", partition_key="2024-03-02").errors


def test_a_dropped_file_is_judged_in_each_run_that_reads_it(shop):
    shop.contract(local(shop.folder / "drop/*.csv"))
    shop.resources = {}
    shop.enforce(child())
    assert "the server lake has no data for orders" in shop.run("revenue").errors
    save(rows("a"), shop.folder / "drop/1.csv")
    assert shop.run("revenue").built == {"revenue"}
    save(rows("a"), shop.folder / "drop/2.csv")
    assert "order_id.unique" in shop.run("revenue").errors


def test_a_database_view_of_the_files_holds_its_readers(shop):
    path = shop.folder / "orders.parquet"
    shop.contract(local(path), properties=COLUMNS)

    @dg.asset
    def orders() -> None:
        save(shop.data, path)

    @dg.asset(deps=[orders])
    def staged(duckdb: DuckDBResource) -> None:
        shop.sql(f"CREATE OR REPLACE VIEW staged AS FROM '{path}'")

    shop.enforce(orders, staged, child(parent="staged"), resource={})
    assert shop.run("orders", "staged", "revenue").built == {"orders", "staged", "revenue"}
    shop.run("orders", data=frame(BAD))
    assert "amount.range" in shop.run("revenue").errors
