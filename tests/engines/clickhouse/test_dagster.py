"""dagster-clickhouse's resource and IO managers, as they are configured: with the port of the native protocol."""

import dagster as dg
import pandas as pd
import pytest
from dagster_clickhouse import ClickhouseResource
from dagster_clickhouse_pandas import ClickhousePandasIOManager, clickhouse_pandas_io_manager

from contracts_dagster import contract_asset, enforce, load_contracts
from tests.clickhouse_server import PASSWORD, on_clickhouse, server
from tests.contract_files import write_contract

pytestmark = on_clickhouse
QTY = {"name": "qty", "logicalType": "integer", "logicalTypeOptions": {"minimum": 0}}


@pytest.fixture
def contracts(tmp_path):
    write_contract(
        tmp_path / "orders.odcs.yaml", {"orders": {"properties": [{"name": "day", "logicalType": "timestamp"}, QTY]}}
    )
    return load_contracts(tmp_path)


def config(client):
    return {"host": "127.0.0.1", "port": server().native, "database": client.database}


def built(contracts, assets, resources, **options):
    """The assets that a run of all of them materializes, and its failed checks."""
    job = dg.define_asset_job("all")
    definitions = enforce(
        dg.Definitions(assets=assets, jobs=[job], resources=resources), contracts, resource=next(iter(resources))
    )
    result = definitions.resolve_job_def("all").execute_in_process(raise_on_error=False, **options)
    failed = {each.check_name for each in result.get_asset_check_evaluations() if not each.passed}
    return {event.asset_key.path[-1] for event in result.get_asset_materialization_events()}, failed


def frame(qty, day="2020-01-01"):
    return pd.DataFrame({"day": pd.to_datetime([day]), "qty": [qty]})


@dg.asset(deps=["orders"])
def report() -> None:
    pass


@pytest.mark.slow
@pytest.mark.parametrize(("qty", "outcome"), [(1, ({"orders", "report"}, set())), (-1, ({"orders"}, {"qty.range"}))])
def test_a_breach_in_a_table_of_the_resource_holds_its_child(client, contracts, qty, outcome, monkeypatch):
    @dg.asset
    def orders(clickhouse: ClickhouseResource) -> None:
        with clickhouse.get_connection() as own:
            own.execute(f"CREATE TABLE orders ORDER BY () AS SELECT now() AS day, {qty} AS qty")

    monkeypatch.setenv("OWN_PASSWORD", PASSWORD)
    resource = ClickhouseResource(**config(client), user="hostile", password=dg.EnvVar("OWN_PASSWORD"))
    assert built(contracts, [orders, report], {"clickhouse": resource}) == outcome


@pytest.mark.slow
@pytest.mark.parametrize("style", ["class", "function"])
def test_a_breach_in_a_partition_of_an_io_manager_holds_only_that_partitions_child(client, contracts, style):
    days = dg.DailyPartitionsDefinition("2020-01-01", "2020-01-03")

    @dg.asset(partitions_def=days, metadata={"partition_expr": "day"})
    def orders(context) -> pd.DataFrame:
        return frame(-1 if context.partition_key == "2020-01-01" else 1, context.partition_key)

    @dg.asset(partitions_def=days, metadata={"partition_expr": "day"})
    def totals(orders: pd.DataFrame) -> pd.DataFrame:
        return orders

    own = config(client) | {"database": "default", "schema": client.database}
    manager = ClickhousePandasIOManager(**own) if style == "class" else clickhouse_pandas_io_manager.configured(own)
    with dg.DagsterInstance.ephemeral() as instance:
        runs = [
            built(contracts, [orders, totals], {"io_manager": manager}, instance=instance, partition_key=key)
            for key in days.get_partition_keys()
        ]
    assert runs == [({"orders"}, {"qty.range"}), ({"orders", "totals"}, set())]


@pytest.mark.slow
@pytest.mark.parametrize("through", ["resource", "IO manager"])
def test_a_contract_asset_publishes_a_good_load_and_keeps_a_bad_one_out(client, contracts, through):
    loads, managed = [frame(1), frame(-1)], through == "IO manager"

    @contract_asset(*contracts, **{"io_manager_key" if managed else "resource": "clickhouse"})
    def orders() -> pd.DataFrame:
        return loads.pop(0)

    own = config(client)
    resources = {
        "clickhouse": ClickhousePandasIOManager(**own, schema=client.database) if managed else ClickhouseResource(**own)
    }
    assert built(contracts, [orders, report], resources) == ({"orders", "report"}, set())
    assert built(contracts, [orders, report], resources) == (set(), {"qty.range"})
    assert client.query("SELECT qty FROM orders").result_rows == [(1,)]
    (kept,) = client.command("SHOW TABLES FROM contracts_quarantine").split()
    assert client.command(f"SELECT qty FROM contracts_quarantine.{kept}") == -1


def with_server(tmp_path, database):
    tables = {"orders": {"properties": [{"name": "day", "logicalType": "timestamp"}, QTY]}}
    return load_contracts(write_contract(tmp_path / "c.odcs.yaml", tables, {"servers": [server().keys(database)]}))


@pytest.mark.slow
def test_what_an_io_manager_has_stored_is_checked_and_not_its_namesake_on_the_server(client, tmp_path):
    @dg.asset
    def orders() -> pd.DataFrame:
        return frame(-1)

    with server().database() as (production, other):
        other.command("CREATE TABLE orders ORDER BY () AS SELECT now() AS day, 1 AS qty")
        resources = {"io_manager": ClickhousePandasIOManager(**config(client), schema=client.database)}
        assert built(with_server(tmp_path, production), [orders, report], resources) == ({"orders"}, {"qty.range"})
