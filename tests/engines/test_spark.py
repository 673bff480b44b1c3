"""Spark from `check`, from the command line over Spark Connect, and from Dagster."""

import json
import socket
from datetime import UTC, datetime

import dagster as dg
import pandas as pd
import pytest
from dagster_pyspark import LazyPySparkResource, PySparkResource, pyspark_resource

from contracts_dagster import ContractError, check
from tests.contract_files import contract, write_contract
from tests.engines.paging import breach_blocks_and_pages
from tests.orchestration.shop import AMOUNT, Shop, child
from tests.spark import HOST, on_spark, spark, spark_url  # noqa: F401

pytestmark = on_spark
QTY = {"name": "qty", "logicalType": "integer", "logicalTypeOptions": {"minimum": 1}}
SERVER = {"server": "lake", "type": "databricks", "catalog": "spark_catalog", "schema": "lake"}


def faults(report):
    return {each.name: (each.status, each.value) for each in report.checks if each.status != "pass"}


@pytest.fixture(scope="module")
def connected(spark_url):  # noqa: F811
    from pyspark.sql.connect.session import SparkSession

    session = SparkSession(spark_url)
    session.conf.set("spark.sql.session.timeZone", "Asia/Kathmandu")
    yield session
    session.client.release_session()
    session.client.close()


@pytest.fixture(params=["spark", "connected"])
def session(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def shop(tmp_path):
    with dg.DagsterInstance.ephemeral() as instance:
        yield Shop(tmp_path, instance)


def test_frames_are_checked_and_their_session_is_left_as_it_was(session):
    orders = session.sql("SELECT id qty, to_timestamp('2030-01-01 17:00:00') at FROM range(3)").cache()
    stock = session.sql("SELECT id qty FROM range(2)")
    properties = [QTY | {"relationships": [{"to": "stock.qty"}]}, {"name": "at", "logicalType": "timestamp"}]
    rule = {"id": "hour", "type": "sql", "query": "SELECT max(hour(t.at)) FROM t", "mustBe": 11}
    report = check(contract(properties=properties, quality=[rule]), {"t": orders, "stock": stock})
    assert faults(report) == {"qty.range": ("fail", 1), "qty.foreign_key": ("fail", 1)}
    (sample,) = (each.sample for each in report.checks if each.name == "qty.range")
    assert sample.rows == ((0, datetime(2030, 1, 1, 11, 15, tzinfo=UTC).isoformat()),)
    assert session.conf.get("spark.sql.session.timeZone") == "Asia/Kathmandu"
    assert orders.storageLevel.useMemory
    assert not session.sql("SHOW VIEWS LIKE 'contracts_*'").collect()
    orders.unpersist()


def test_names_that_differ_only_in_case(spark):  # noqa: F811
    report = check(contract(properties=[QTY]), spark.sql("SELECT 1 QTY, 0 qty"))
    assert faults(report) == {"qty.range": ("fail", 1), "columns": ("warn", 1)}
    assert spark.conf.get("spark.sql.caseSensitive") == "false"
    twice = check(contract(properties=[QTY]), spark.sql("SELECT 1 qty, 0 qty"))
    assert {each.status for each in twice.checks} == {"error"}


def test_data_that_spark_cannot_check(spark, connected):  # noqa: F811
    two = contract({"t": {"properties": [QTY]}, "u": {"properties": [QTY]}})
    for data, words in [
        ({"t": spark.range(1), "u": pd.DataFrame()}, "beside a DataFrame"),
        ({"t": spark.range(1), "u": connected.range(1)}, "another session"),
        ({"t": spark.readStream.format("rate").load()}, "it is a stream"),
    ]:
        with pytest.raises(ContractError, match=words):
            check(two, data)


def test_a_rule_has_a_time_limit_over_spark_connect(connected, monkeypatch):
    monkeypatch.setenv("CONTRACTS_SQL_SECONDS", "0.5")
    query = "SELECT count(*) FROM t a, t b WHERE a.qty + b.qty > 0"
    promised = contract(properties=[{"name": "qty"}], quality=[{"type": "sql", "query": query, "mustBe": 0}])
    (slow,) = (c for c in check(promised, connected.sql("SELECT id qty FROM range(90000)")).checks if c.kind == "sql")
    assert (slow.status, "over 0.5 seconds" in slow.message) == ("error", True)


def test_a_server_is_reached_over_spark_connect(spark, spark_url, cli, tmp_path, monkeypatch):  # noqa: F811
    spark.sql("CREATE DATABASE lake")
    spark.sql("CREATE TABLE lake.t USING parquet AS SELECT id qty FROM range(3)")
    tables = {"t": {"properties": [QTY]}, "gone": {"properties": [{"name": "x"}]}}
    path = write_contract(tmp_path / "c.odcs.yaml", tables, {"servers": [SERVER]})
    monkeypatch.setenv("SPARK_REMOTE", spark_url)
    result = cli("test", path, "--server", "lake", "--format", "json")
    checks = {(each["object"], each["name"]): each for each in json.loads(result.out)["checks"]}
    assert (result.code, checks["t", "qty.range"]["value"]) == (1, 1)
    assert checks["gone", "x.type"]["message"].endswith("the table spark_catalog.lake.gone does not exist")


@pytest.mark.parametrize(
    ("address", "words"),
    [("sc://{}/;token=hunter2", "does not answer"), ("sc://{}/;hunter2", "no Spark Connect address")],
)
def test_a_server_that_cannot_be_reached(cli, tmp_path, monkeypatch, address, words):
    path = write_contract(tmp_path / "c.odcs.yaml", properties=[QTY], top={"servers": [SERVER]})
    with socket.socket() as closed:
        closed.bind((HOST, 0))
        monkeypatch.setenv("SPARK_REMOTE", address.format(f"{HOST}:{closed.getsockname()[1]}"))
        result = cli("test", path)
    assert (result.code, words in result.said, "hunter2" in result.said) == (2, True, False)


def test_a_breach_blocks_and_pages(shop, spark):  # noqa: F811
    @dg.asset
    def orders(pyspark: PySparkResource) -> None:
        rows = f"SELECT explode(array({', '.join(map(str, shop.data))})) amount"
        pyspark.spark_session.sql(rows).write.saveAsTable("orders", mode="overwrite")

    spark.catalog.dropTempView("orders")  # Another suite's view in the shared session would hide the table.
    shop.resources = {"pyspark": PySparkResource(spark_config={})}
    breach_blocks_and_pages(shop, orders, "pyspark")
    spark.sql("DROP TABLE orders")


@pytest.mark.parametrize("kind", ["lazy", "function", "session", "connected"])
def test_the_guard_judges_an_outside_table_with_any_resource(shop, spark, connected, kind):  # noqa: F811
    resources = {"lazy": LazyPySparkResource(spark_config={}), "function": pyspark_resource, "connected": connected}
    (connected if kind == "connected" else spark).sql("SELECT -1 amount").createOrReplaceTempView("outside")
    shop.contract(tables={"outside": {"properties": [AMOUNT]}})
    shop.resources = {"spark": resources.get(kind, spark)}
    shop.enforce(dg.AssetSpec("outside"), child(parent="outside"), resource="spark")
    assert shop.run("revenue").built == set()
    assert [(each.name, each.status) for each in shop.verdicts("outside")[-1].outcomes if each.value] == [
        ("amount.range", "fail")
    ]


def test_contract_asset_says_that_it_cannot_publish(shop, spark):  # noqa: F811
    shop.resources = {"spark": spark}
    with pytest.raises(ContractError, match="It reaches Spark, to which contract_asset cannot publish orders"):
        shop.enforce(shop.audited(resource="spark"), resource="spark")
    shop.resources = {"spark": dg.resource(lambda: spark)}
    shop.enforce(shop.audited(resource="spark"), resource="spark")
    run = shop.run("orders")
    assert run.built == set() and "cannot publish to Spark" in run.errors
