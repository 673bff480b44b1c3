"""Delta and Iceberg tables in Dagster: checks, partitions, the guard, and `contract_asset`."""

import dagster as dg
import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog

import contracts_dagster as cd
from tests.lakes import delta_server
from tests.orchestration.shop import BAD, COLUMNS, GOOD, child, frame

REGIONS = dg.StaticPartitionsDefinition(["eu", "us"])
DAYS = dg.DailyPartitionsDefinition("2024-03-01", end_date="2024-03-04")
REGION = {"name": "region", "logicalType": "string", "partitioned": True}


@pytest.fixture
def catalog(tmp_path):
    with SqlCatalog("lake", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=f"file://{tmp_path}") as catalog:
        catalog.create_namespace("shop")
        yield catalog


def iceberg_server(catalog):
    where = {"catalog": "lake", "catalogUrl": catalog.properties["uri"], "warehouse": catalog.properties["warehouse"]}
    return {"servers": [{"server": "lake", "type": "iceberg", "namespace": "shop", **where}]}


def amounts(path):
    return sorted(pa.table(DeltaTable(path).scan())["amount"].to_pylist())


@pytest.mark.slow
@pytest.mark.parametrize("format_", ["delta", "iceberg"])
def test_a_breach_on_a_server_holds_the_children_until_it_is_repaired(shop, catalog, format_):
    path, shop.resources = shop.folder / "orders", {}
    shop.contract(delta_server(path) if format_ == "delta" else iceberg_server(catalog))

    @dg.asset
    def orders() -> None:
        rows = pa.table(shop.data.astype({"created_at": "datetime64[us, UTC]"}))
        if format_ == "delta":
            write_deltalake(path, rows, mode="overwrite")
        else:
            catalog.create_table_if_not_exists("shop.orders", rows.schema).overwrite(rows)

    shop.enforce(orders, child())
    run = shop.run("orders", "revenue", data=frame(BAD))
    assert (run.failed, run.built) == ({"amount.range"}, {"orders"})
    assert run.checks["amount.range"].metadata["sample"].records[0].data["amount"] == -9
    assert "amount.range" in shop.run("revenue").errors
    shop.run(dg.AssetSelection.assets("orders").without_checks(), data=frame(GOOD))
    assert shop.run("revenue").built == {"revenue"}
    assert shop.verdicts()[-1].occasion == "guard"


@pytest.mark.slow
@pytest.mark.parametrize("path", ["orders", "orders/{partition}"], ids=["one table", "a table each"])
def test_a_breach_in_one_partition_of_delta_holds_only_its_children(shop, path):
    shop.resources = {}
    shop.contract(delta_server(shop.folder / path), properties=[*COLUMNS, REGION])

    @dg.asset(partitions_def=REGIONS)
    def orders(context) -> None:
        key = context.partition_key
        rows = pa.table(shop.data.assign(region=key, order_id=shop.data.order_id + key))
        where = {"partition_by": "region", "predicate": f"region = '{key}'"}
        write_deltalake(shop.folder / path.format(partition=key), rows, mode="overwrite", **where)

    shop.enforce(orders, child(partitions_def=REGIONS))
    assert shop.run("orders", data=frame(BAD), partition_key="eu").failed == {"amount.range"}
    assert shop.run("orders", "revenue", data=frame(GOOD), partition_key="us").built == {"orders", "revenue"}
    assert "amount.range" in shop.run("revenue", partition_key="eu").errors
    assert cd.check(shop.contracts["order-events"]).rows == {"orders": 4}


@pytest.mark.slow
@pytest.mark.parametrize("way", ["delta", "iceberg", "catalog"])
def test_a_contract_asset_publishes_only_good_loads_and_a_child_takes_the_table(shop, catalog, way):
    shop.contract(delta_server(shop.folder / "orders") if way == "delta" else iceberg_server(catalog))
    shop.resources, read = {"catalog": catalog} if way == "catalog" else {}, []
    named = {"resource": "catalog"} if way == "catalog" else {}

    @dg.asset
    def total(orders: pd.DataFrame) -> None:
        read.append(orders.amount.sum())

    shop.enforce(shop.audited(**named), total, **named)
    assert shop.run("orders", "total").built == {"orders", "total"}
    run = shop.run("orders", "total", data=frame(BAD))
    assert (run.failed, run.built) == ({"amount.range"}, set())
    kept = run.errors.rpartition("The load is kept in ")[2].strip().rstrip(".")
    assert (amounts(kept) if way == "delta" else sorted(catalog.load_table(kept).scan().to_pandas().amount)) == sorted(
        BAD
    )
    assert shop.run("total").built == {"total"} and read == [4.0, 4.0]


@pytest.mark.slow
def test_a_daily_load_replaces_its_own_day(shop):
    shop.resources, read = {}, []
    shop.contract(delta_server(shop.folder / "orders"), properties=[*COLUMNS[:2], COLUMNS[2] | {"partitioned": True}])

    @dg.asset(partitions_def=DAYS)
    def total(orders: pa.Table) -> None:
        read.append(orders["amount"].to_pylist())

    shop.enforce(shop.audited(partitions_def=DAYS), total, resource={"order-events": None})
    for day, amount in (("2024-03-01", 1.5), ("2024-03-02", 2.5), ("2024-03-01", 3.5)):
        data = frame([amount]).assign(order_id=day, created_at=pd.Timestamp(f"{day} 23:59:59.9999", tz="UTC"))
        assert shop.run("orders", "total", data=data, partition_key=day).built == {"orders", "total"}
    assert (amounts(shop.folder / "orders"), read) == ([2.5, 3.5], [[1.5], [2.5], [3.5]])


def test_a_contract_asset_needs_no_enforce_and_no_resource(shop):
    shop.contract(delta_server(shop.folder / "orders"))
    assert dg.materialize([shop.audited(mode="append")]).success
    assert amounts(shop.folder / "orders") == GOOD


def test_a_contract_asset_with_a_table_for_each_partition_is_refused_at_load(shop):
    shop.resources = {}
    shop.contract(delta_server(shop.folder / "orders/{partition}"), properties=[*COLUMNS, REGION])
    with pytest.raises(cd.ContractError, match="one table in one commit"):
        shop.enforce(shop.audited(partitions_def=REGIONS))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*Its data may be")
@pytest.mark.parametrize("lake_first", [True, False])
def test_appends_never_move_to_another_place_when_a_resource_comes_or_goes(shop, lake_first):
    shop.contract(delta_server(shop.folder / "orders"))
    steps = [{}, shop.resources] if lake_first else [shop.resources, {}]
    for shop.resources, key in zip(steps, "ab", strict=True):
        shop.instance.wipe_assets([dg.AssetKey("orders")] if lake_first else [])
        shop.enforce(shop.audited(mode="append"))
        run = shop.run("orders", data=frame([1.5]).assign(order_id=key))
    if lake_first:
        assert amounts(shop.folder / "orders") == [1.5, 1.5]
    else:
        assert "its earlier loads are in `duckdb`" in run.errors and not (shop.folder / "orders").exists()


@pytest.mark.parametrize("path", ["lake/{object}", "lake/orders"])
def test_a_lake_table_names_its_neighbour_without_enforce(shop, path):
    user = {"name": "user", "logicalType": "integer", "relationships": [{"to": "users.id"}]}
    shop.contract(delta_server(shop.folder / path), properties=[user])
    write_deltalake(shop.folder / "lake/users", pa.table({"id": [1]}))
    run = shop.run("orders", data=pd.DataFrame({"user": [1, 2]}), defs=dg.Definitions(assets=[shop.audited()]))
    assert run.built == set()
    assert ("1 of 2 rows" if "{" in path else "does not exist") in run.checks["user.foreign_key"].description
