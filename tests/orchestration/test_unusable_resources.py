"""A resource through which nothing could work is refused at load. One that may yet give a database is not."""

from contextlib import contextmanager

import dagster as dg
import duckdb
import pytest
from dagster_duckdb import DuckDBResource
from dagster_pyspark import LazyPySparkResource

import contracts_dagster as cd
from tests.orchestration.shop import child


class Warehouse(dg.ConfigurableResource):
    account: str = "secret-account"


class Created(dg.ConfigurableResource):
    path: str

    def create_resource(self, context):
        return DuckDBResource(database=self.path)


class Yielded(dg.ConfigurableResource):
    path: str

    @contextmanager
    def yield_for_execution(self, context):
        yield DuckDBResource(database=self.path)


class Heir(Created): ...


def orders():
    return dg.asset(name="orders", required_resource_keys={"db"})(lambda: None)


@pytest.mark.parametrize(
    ("resource", "what"),
    [
        (Warehouse(), "a Warehouse"),
        (Warehouse.configure_at_launch(), "a Warehouse"),
        ("shop.duckdb", "a str"),
        (duckdb.connect(), "a DuckDBPyConnection (from duckdb)"),
        (DuckDBResource, "the class DuckDBResource itself"),
    ],
)
@pytest.mark.parametrize("audited", [False, True])
def test_it_is_refused_in_the_users_terms(shop, resource, what, audited):
    shop.resources = {"db": resource}
    with pytest.raises(cd.ContractError) as refused:
        shop.enforce(shop.audited(resource="db") if audited else orders(), resource="db")
    fix = "Pass contract_asset the key" if audited else 'resource={"order-events": "<key>"}'
    said = str(refused.value)
    assert all(it in said for it in ("`db`", f"It is {what}", "which orders cannot", "PostgresResource", fix)), said
    assert "secret-account" not in said


@pytest.mark.parametrize(
    "resource",
    [
        lambda path: Heir(path=path),
        lambda path: Yielded(path=path),
        lambda path: dg.resource(lambda: DuckDBResource(database=path)),
    ],
)
def test_one_that_gives_a_database_works(shop, resource):
    shop.resources = {"db": resource(shop.database)}
    shop.enforce(shop.audited(resource="db"), child(), resource="db")
    assert shop.run("orders", "revenue").built == {"orders", "revenue"}


def test_one_that_is_configured_at_launch_works(shop):
    shop.resources = {"duckdb": DuckDBResource.configure_at_launch()}
    shop.enforce(shop.audited())
    config = {"resources": {"duckdb": {"config": {"database": shop.database}}}}
    assert shop.run("orders", run_config=config).built == {"orders"}


def test_an_engine_that_cannot_write_takes_ordinary_assets_only(shop):
    shop.resources = {"db": LazyPySparkResource(spark_config={})}
    assert shop.enforce(orders(), resource="db").asset_checks
    with pytest.raises(cd.ContractError, match="It reaches Spark, to which contract_asset cannot publish orders"):
        shop.enforce(shop.audited(resource="db"), resource="db")


def test_a_contract_asset_without_enforce_is_refused_too(shop):
    with pytest.raises(cd.ContractError, match="It is a Warehouse"):
        dg.Definitions.validate_loadable(dg.Definitions([shop.audited()], resources={"duckdb": Warehouse()}))
    with pytest.raises(cd.ContractError, match="takes a resource's key, and was given DuckDBResource"):
        shop.audited(resource=shop.resources["duckdb"])


def test_the_table_of_another_code_location_needs_none(shop):
    shop.resources = {"duckdb": Warehouse()}
    dg.Definitions.validate_loadable(shop.enforce(child(), elsewhere=["order-events"]))
