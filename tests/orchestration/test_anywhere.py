"""Returned frames and files get what a table gets: checks, partitions, the guard, schedules and pages."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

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


def local(path, format=None):
    return {"servers": [{"server": "lake", "type": "local", "format": format or path.suffix[1:], "path": str(path)}]}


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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
@each_shape
def test_a_key_is_unique_across_partitions(shop, shape):
    deploy(shop, shape, partitions=REGIONS)
    shop.run("orders", data=rows("a"), partition_key="eu")
    run = shop.run("orders", data=rows("a", "b"), partition_key="us")
    assert run.failed == {"order_id.unique"}
    assert "in this partition or another" in run.checks["order_id.unique"].description


@pytest.mark.slow
@each_shape
def test_a_partition_cannot_borrow_a_column_and_gains_none(shop, shape):
    query = "SELECT count(*) FROM (SELECT DISTINCT * FROM orders)"
    every = {"id": "different", "type": "sql", "query": query, "mustBe": 1}
    deploy(shop, shape, partitions=REGIONS, table={"quality": [every]})
    assert not shop.run("orders", data=rows("a"), partition_key="eu").failed
    assert shop.run("orders", partition_key="uk").failed == {"order_id.unique"}
    assert "amount.type" in shop.run("orders", data=rows("b").drop(columns="amount"), partition_key="us").failed


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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


def dropped(shop, path, partitions=REGIONS, top=None):
    shop.contract({**local(shop.folder / path, "csv"), **(top or {})})
    shop.resources = {}
    shop.enforce(dg.AssetSpec("orders", partitions_def=partitions), child(partitions_def=partitions), child("total"))


@pytest.mark.slow
@each_shape
def test_a_partition_that_was_purged_holds_nobody(shop, shape, monkeypatch):
    # So that the verdict on its data is soon further back than any that is searched.
    monkeypatch.setattr("contracts_dagster.orchestration.judging._VERDICTS_SEARCHED", 1)
    deploy(shop, shape, child("total"), partitions=REGIONS)
    shop.run("orders", data=rows("a", amount=-1), partition_key="eu")
    shop.run("orders", data=rows("b"), partition_key="us")
    stored = Path(shop.instance.storage_directory(), "orders/eu") if shape == "value" else shop.folder / "orders/eu.csv"
    stored.unlink()
    for name in ("edited", "edited again"):
        deploy(shop, shape, child("total"), partitions=REGIONS, top={"name": name})
        assert shop.run("total").built == {"total"}


@pytest.mark.slow
def test_files_outside_every_partition_are_judged_and_count_for_freshness(shop):
    today = datetime.now(UTC).date()
    days = dg.DailyPartitionsDefinition(str(today - timedelta(days=2)))
    dropped(shop, "in/day={partition}/*.csv", days, {"slaProperties": [LATENCY]})
    yesterday = str(today - timedelta(days=1))
    save(frame(age=timedelta(days=1)), shop.folder / f"in/day={yesterday}/0.csv")
    save(rows("new"), shop.folder / "in/day=2999-01-01/0.csv")
    assert [check.passed for check in shop.on_schedule("*/5 * * * *").evaluations] == [True]
    assert shop.run("total").built == {"total"}
    save(rows("new", amount=-1), shop.folder / "in/day=2999-01-01/0.csv")
    assert "1 row outside every partition" in shop.run("total").errors


@pytest.mark.slow
def test_a_file_that_cannot_be_read_stops_only_what_needs_it(shop):
    deploy(shop, "csv", partitions=REGIONS)
    shop.run("orders", data=rows("a"), partition_key="eu")
    (shop.folder / "orders/eu.csv").write_text('order_id,amount\n"a,1')
    run = shop.run("orders", data=rows("b"), partition_key="us")
    assert run.failed == {"order_id.unique"}
    assert "other partitions cannot be read" in run.checks["order_id.unique"].description
    shop.run("orders", data=rows("a"), partition_key="eu")
    last = [verdict for verdict in shop.verdicts() if verdict.partition == "us"][-1]
    assert {outcome.status for outcome in last.outcomes} == {"pass"}


def test_files_without_a_suffix_are_read_as_the_servers_format(shop):
    dropped(shop, "in/{partition}/")
    save(rows("a"), shop.folder / "in/eu/a.csv")
    rows("b", amount=-1).to_csv(shop.folder / "in/eu/run-1-part-r-00000", index=False)
    assert "amount.range" in shop.run("revenue", partition_key="eu").errors


def test_a_partition_with_only_unknown_files_is_not_taken_for_unbuilt(shop):
    shop.contract(local(shop.folder / "in/{partition}", "parquet"))
    shop.resources = {}
    shop.enforce(dg.AssetSpec("orders", partitions_def=REGIONS), child(partitions_def=REGIONS))
    save(rows("a"), shop.folder / "in/eu/0.parquet")
    (shop.folder / "in/us").mkdir()
    (shop.folder / "in/us/0.orc").write_bytes(b"ORC")
    assert "nothing tells the format of" in shop.run("revenue", partition_key="us").errors


def test_an_hour_that_the_clock_shows_twice_holds_no_other(shop):
    hours = dg.HourlyPartitionsDefinition("2024-11-02-20:00", "2024-11-03-05:00", timezone="America/New_York")
    dropped(shop, "in/{partition:%d/%H}.csv", hours)
    save(rows("a"), shop.folder / "in/03/01.csv")
    save(rows("b"), shop.folder / "in/03/04.csv")
    assert shop.run("revenue", partition_key="2024-11-03-04:00").built == {"revenue"}


def test_an_io_manager_that_cannot_start_is_only_its_own_assets_error(shop):
    @dg.io_manager
    def down():
        raise ConnectionError

    deploy(shop, "value", top={"slaProperties": [LATENCY]}, definitions={"resources": {"io_manager": down}})
    run = shop.on_schedule("*/5 * * * *")
    assert run.result.success and run.failed == {"created_at.freshness"}


def keyless(shop, *, write, path="in/{partition}/*.csv", format="csv", partitions=DAYS, **table):
    shop.contract(local(shop.folder / path, format), properties=[AMOUNT], **table)
    shop.resources = {}
    orders = dg.asset(name="orders", partitions_def=partitions)(lambda context: write(context.partition_key))
    shop.enforce(orders, child(partitions_def=partitions))


def amounts(shop, name, *values):
    save(pd.DataFrame({"amount": list(values)}), shop.folder / name)


@pytest.mark.slow
def test_a_half_written_file_hides_no_bad_one(shop):
    keyless(shop, write=lambda day: amounts(shop, f"in/{day}/0.csv", 1))
    shop.run("orders", partition_key="2024-03-01")
    amounts(shop, "in/2024-03-01/late.csv", -1)
    amounts(shop, "in/2024-03-09/0.csv", 1)
    (shop.folder / "in/2024-03-09/1.csv").write_text('amount\n"1')
    assert not shop.run("orders", partition_key="2024-03-02").failed
    assert "amount.range" in shop.run("revenue", partition_key="2024-03-01").errors
    amounts(shop, "in/2024-03-09/0.csv", -1)
    assert shop.run("orders", partition_key="2024-03-03").failed == {"amount.range"}


@pytest.mark.parametrize(
    ("path", "own", "other"),
    [
        ("d/{partition}.csv", "d/2024-03-01.csv", "d/rejected/2024-03-09.csv"),
        ("d/o_{partition:%Y%m%d}.csv", "d/o_20240301.csv", "d/o_returns_20240301.csv"),
        ("d/{partition}", "d/2024-03-01/0.parquet", "d/2024-03-09/manifest.json"),
    ],
)
def test_a_file_that_does_not_fit_the_path_is_no_part_of_the_asset(shop, path, own, other):
    keyless(shop, write=lambda _: amounts(shop, own, 1), path=path, format=own.rpartition(".")[2])
    (shop.folder / other).parent.mkdir(parents=True)
    (shop.folder / other).write_text('{"amount": -1}' if other.endswith("json") else "amount\n-1\n")
    assert shop.run("orders", "revenue", partition_key="2024-03-01").built == {"orders", "revenue"}


@pytest.mark.slow
def test_a_partition_that_a_run_has_left_without_files_is_not_taken_for_purged(shop):
    def write(day):
        if day == "2024-03-02" and (shop.folder / f"in/{day}/0.csv").exists():
            (shop.folder / f"in/{day}/0.csv").unlink()
            raise ConnectionError
        if day != "2024-03-03":
            amounts(shop, f"in/{day}/0.csv", 1)

    keyless(shop, write=write, quality=[{"id": "filled", "metric": "rowCount", "mustBeGreaterThan": 0}])
    for day in ("2024-03-01", "2024-03-02", "2024-03-02", "2024-03-03"):
        shop.run(dg.AssetSelection.assets("orders").without_checks(), partition_key=day)
    assert "filled" in shop.run("revenue", partition_key="2024-03-02").errors
    assert "has no data for this partition" in shop.run("revenue", partition_key="2024-03-03").errors


@pytest.mark.slow
def test_a_value_that_cannot_be_loaded_is_only_its_own_partitions_error(shop):
    deploy(shop, "value", partitions=REGIONS, table={"properties": [AMOUNT]})
    for region in ("eu", "us"):
        shop.run("orders", data=frame()[["amount"]], partition_key=region)
    Path(shop.instance.storage_directory(), "orders/eu").write_bytes(b"cut")
    run = shop.run(dg.AssetSelection.checks_for_assets("orders"))
    assert {(it.partition, it.passed) for it in run.evaluations} == {("eu", False), ("us", True)}
