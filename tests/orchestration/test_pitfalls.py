"""What `enforce` warns of, and that the program then runs as it would have."""

import warnings

import dagster as dg
import pandas as pd
import pytest
from dagster_duckdb_pandas import DuckDBPandasIOManager, duckdb_pandas_io_manager

from tests.contract_files import custom
from tests.orchestration.shop import AMOUNT, BAD, CREATED_AT, ORDER_ID, child, frame

LOADS = {"properties": [ORDER_ID | {"primaryKey": True}, AMOUNT | custom(immutable=True), CREATED_AT]}
LOADS |= custom(divertUpTo=5)


def told(shop, *assets, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        shop.enforce(*assets, **options)
    return [str(each.message) for each in caught if each.filename.endswith("shop.py")]


def server(name, schema):
    return {"server": name, "type": "duckdb", "database": "shop.duckdb", "schema": schema}


@pytest.mark.parametrize(
    ("manager", "arguments", "schema", "theirs"),
    [
        ({}, {}, None, "public"),
        ({}, {"key_prefix": ["eu", "sales"]}, None, "sales"),
        ({"schema": "marts"}, {"key_prefix": "sales"}, None, "marts"),
        ({"schema": dg.EnvVar("MART")}, {}, None, "from_env"),
        ({"schema": "marts"}, {"metadata": {"schema": "raw"}}, None, "raw"),
        ({}, {"key_prefix": "sales"}, "other", "sales"),
        ({}, {"key_prefix": "sales"}, "SALES", None),
        ({"schema": "main"}, {"key_prefix": "sales"}, None, None),
        ({}, {"key_prefix": "sales", "metadata": {"schema": "main"}}, None, None),
    ],
)
def test_another_schema_than_the_io_managers(shop, monkeypatch, manager, arguments, schema, theirs):
    monkeypatch.setenv("MART", "from_env")
    shop.resources["io_manager"] = DuckDBPandasIOManager(database=shop.database, **manager)
    shop.contract({"servers": [server("prod", schema)]} if schema else {})

    @dg.asset(**arguments)
    def orders() -> pd.DataFrame:
        return frame()

    assert dg.materialize([orders], resources=shop.resources).success
    ((stored,),) = shop.sql("SELECT table_schema FROM information_schema.tables")
    found = told(shop, shop.audited(**arguments))
    if theirs:
        assert stored == theirs
        (warning,) = found
        assert f"writes to {schema or 'main'}.orders" in warning and f"in {stored}.orders" in warning
        assert f"`schema: {stored}`" in warning
    else:
        assert (found, stored) == ([], (schema or "main").lower())


@pytest.mark.parametrize(
    ("config", "theirs"),
    [({"schema": "marts"}, "marts"), ({"schema": {"env": "MART"}}, "from_env"), ({}, "public"), (None, "public")],
)
def test_an_io_manager_that_is_a_definition_under_any_key(shop, monkeypatch, config, theirs):
    monkeypatch.setenv("MART", "from_env")
    manager = duckdb_pandas_io_manager
    shop.resources["tables"] = manager if config is None else manager.configured({"database": "x", **config})
    (warning,) = told(shop, shop.audited())
    assert f"in {theirs}.orders" in warning


def test_without_an_io_manager_only_a_prefix_that_nothing_overrules(shop):
    assert told(shop, shop.audited()) == []
    (warning,) = told(shop, shop.audited(key_prefix="sales"))
    assert warning.startswith("sales/orders: ") and "in sales.orders" in warning
    assert shop.run("sales/orders").built == {"sales/orders"}
    assert shop.sql("SELECT table_schema FROM information_schema.tables") == [("main",)]
    shop.contract({"servers": [server("prod", "marts")]})
    assert told(shop, shop.audited(key_prefix="sales")) == []


@pytest.mark.parametrize("kind", ["audited", "ordinary"])
def test_several_servers_and_none_chosen(shop, kind):
    shop.contract({"servers": [server("prod", "marts"), server("dev", "scratch")]})
    assert told(shop, getattr(shop, kind)(), server="dev") == []
    (warning,) = told(shop, getattr(shop, kind)())
    assert "orders.odcs.yaml:" in warning and "(prod, dev)" in warning and 'enforce(server="prod")' in warning
    assert shop.run("orders").result.success
    assert shop.sql("SELECT table_schema FROM information_schema.tables") == [("main",)]


@pytest.mark.slow
def test_an_ordinary_asset_cannot_keep_a_promise_about_loads(shop):
    shop.contract(**LOADS)
    assert told(shop, shop.audited()) == []
    (warning,) = told(shop, shop.ordinary(), child())
    assert "orders.odcs.yaml:" in warning and "nothing enforces `amount.immutable`, `diverted`" in warning
    idle = shop.spec().metadata["not_enforced"].records
    assert [record.data["clause"] for record in idle] == ["amount.immutable", "diverted"]
    assert "never changes" not in str(shop.spec().metadata["dagster/column_schema"])
    assert not {"amount.immutable", "diverted"} & shop.check_specs().keys()
    assert shop.run("orders", "revenue").built == {"orders", "revenue"}
    assert shop.run("revenue").built == {"revenue"}
    assert shop.run("orders", "revenue", data=frame(BAD)).built == {"orders"}
