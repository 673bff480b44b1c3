from contextlib import contextmanager
from datetime import timedelta

import dagster as dg
import pandas as pd
import pytest
from dagster_duckdb import DuckDBResource
from dagster_duckdb_pandas import DuckDBPandasIOManager, duckdb_pandas_io_manager

import contracts_dagster as cd
from tests.contract_files import custom
from tests.orchestration.shop import AMOUNT, BAD, COLUMNS, GOOD, LATENCY, ORDER_ID, child, frame

CONSUMER = """
consumer: bi-mart
uses:
  - contract: order-events
    version: "^1.0"
    quality: [{id: enough, element: orders, metric: rowCount, mustBeGreaterThan: 5}]
"""


def test_a_failed_check_shows_a_sentence_numbers_rows_and_a_query(shop):
    shop.enforce(shop.ordinary())
    checks = shop.run("orders", data=frame(BAD)).checks
    assert set(checks) == {clause.name for clause in shop.contracts["order-events"].clauses}
    failed = checks["amount.range"]
    assert (failed.severity.value, failed.description) == ("ERROR", "1 of 2 rows has amount <= 0")
    assert [failed.metadata[name].value for name in ("value", "failing_rows", "rows")] == [1, 1, 2]
    assert [record.data["amount"] for record in failed.metadata["sample"].records] == [-9]
    assert shop.sql(f"SELECT order_id FROM ({failed.metadata['query'].value})") == [("o1",)]
    assert failed.target_materialization_data.storage_id == shop.verdicts()[0].materialization is not None
    assert checks["order_id.unique"].metadata["value"].value == 0


def test_the_asset_is_described_by_its_contract(shop):
    amount = {**AMOUNT, "description": "Net value.", "classification": "internal", **custom(unit="EUR")}
    text_rule = {"id": "sane", "type": "text", "description": "Looks right."}
    shop.contract(description="One row an order.", properties=[ORDER_ID, amount], quality=[text_rule])
    shop.enforce(shop.ordinary(owners=["ana@example.com"], metadata={"mine": 1}), catalog_url="https://c.example/x/")
    spec = shop.spec()
    assert (spec.description, spec.owners) == ("One row an order.", ["team:orders-team", "ana@example.com"])
    assert (spec.metadata["mine"], spec.metadata["contract"]) == (1, "order-events 1.0.0")
    assert spec.metadata["catalog"].value == "https://c.example/x/contracts/order-events/v1.html"
    order_id, amount = spec.metadata["dagster/column_schema"].columns
    assert (order_id.constraints.nullable, order_id.constraints.unique) == (False, True)
    assert (amount.description, amount.constraints.other) == ("Net value. Unit: EUR.", ["> 0"])
    assert [record.data["clause"] for record in spec.metadata["not_enforced"].records] == ["sane"]
    assert {name: check.blocking for name, check in shop.check_specs().items() if "." not in name} == {"columns": False}


@pytest.mark.parametrize(
    ("owner", "shown"), [("Order Ops (EU)", "team:Order Ops (EU)"), ("a@b.example", "a@b.example")]
)
def test_any_owner_loads(shop, owner, shown):
    shop.contract({"team": {"name": owner}})
    shop.enforce(shop.ordinary())
    assert shop.spec().owners == [shown]


def test_freshness_policies(shop):
    deadline = {"property": "timeOfAvailability", "value": "09:30-08:00"}
    shop.contract({"slaProperties": [deadline]})
    shop.enforce(shop.ordinary())
    policy = shop.spec().freshness_policy
    assert (policy.deadline_cron, policy.timezone) == ("30 9 * * *", "Etc/GMT+8")
    shop.contract({"slaProperties": [deadline, LATENCY, {"property": "latency", "value": 10, "unit": "s"}]})
    shop.enforce(shop.audited())
    assert shop.spec().freshness_policy.fail_window.to_timedelta() == timedelta(minutes=1)


@pytest.mark.parametrize("producer", ["ordinary", "audited"])
def test_names_that_dagster_would_confuse_stay_apart(shop, producer):
    address = {"name": "address", "logicalType": "object", "properties": [{"name": "zip", "logicalType": "string"}]}
    odd = [{"name": name, "logicalType": "integer"} for name in ("address_zip", "größe €", "a-b")]
    shop.contract(properties=[address, *odd])
    shop.enforce(getattr(shop, producer)())
    data = pd.DataFrame({"address": [{"zip": "007"}], "address_zip": [1.5], "größe €": [1], "a-b": [1]})
    run = shop.run("orders", data=data)
    assert (run.failed, run.checks["address.zip.type"].passed) == ({"address_zip.type"}, True)
    assert set(run.checks) == set(shop.check_specs())


def test_a_skipped_clause_is_not_shown_as_passed(shop):
    shop.enforce(shop.ordinary())
    checks = shop.run("orders", data=frame().drop(columns="amount")).checks
    assert [(checks[n].passed, checks[n].severity.value) for n in ("amount.type", "amount.range")] == [
        (False, "ERROR"),
        (False, "WARN"),
    ]


@pytest.mark.parametrize("producer", ["ordinary", "audited"])
def test_a_consumers_rule_warns_in_its_name(shop, producer):
    (shop.folder / "contracts" / "bi.consumer.yaml").write_text(CONSUMER)
    shop.contract()
    shop.enforce(getattr(shop, producer)(), child())
    run = shop.run("orders", "revenue")
    (name,) = run.failed
    assert (run.built, run.checks[name].severity.value) == ({"orders", "revenue"}, "WARN")
    assert "bi_mart" in name and "bi-mart" in shop.check_specs()[name].description
    assert [outcome.consumer for outcome in shop.verdicts()[0].outcomes if outcome.status == "warn"] == ["bi-mart"]


@pytest.mark.slow
def test_a_drift_rule_learns_from_earlier_verdicts(shop):
    rule = {
        "id": "volume",
        "type": "custom",
        "engine": "drift",
        "implementation": {"measure": "rowCount", "minHistory": 5},
    }
    shop.contract(quality=[rule])
    shop.enforce(shop.audited())
    job = shop.defs.resolve_implicit_global_asset_job_def()
    shop.data = frame([1.0] * 1000)
    assert "volume" not in shop.execute(job).checks
    for _ in range(4):
        shop.execute(job)
    assert shop.execute(job).checks["volume"].passed
    shop.data = frame([1.0] * 10)
    assert shop.execute(job).failed == {"volume"}


MANAGERS = {
    "prefix": (lambda path: DuckDBPandasIOManager(database=path), "sales"),
    "configured": (lambda path: DuckDBPandasIOManager(database=dg.EnvVar("SHOP_DB"), schema="raw"), "raw"),
    "function": (lambda path: duckdb_pandas_io_manager.configured({"database": path, "schema": "old"}), "old"),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", MANAGERS)
def test_a_table_of_the_io_manager_is_found_where_that_puts_it(shop, kind, monkeypatch):
    monkeypatch.setenv("SHOP_DB", shop.database)
    manager, schema = MANAGERS[kind]

    @dg.asset(key_prefix="sales")
    def orders() -> pd.DataFrame:
        return shop.data

    @dg.asset(key_prefix="sales")
    def revenue(orders: pd.DataFrame) -> pd.DataFrame:
        return orders[["amount"]]

    shop.enforce(orders, revenue, definitions={"resources": {"io_manager": manager(shop.database)}})
    assert shop.run(orders, revenue).built == {"sales/orders", "sales/revenue"}
    breach = shop.run(orders, revenue, data=frame(BAD))
    assert (breach.built, breach.failed) == ({"sales/orders"}, {"amount.range"})
    assert f'"{schema}"."orders"' in breach.checks["amount.range"].metadata["query"].value
    shop.run(orders, defs=shop.plain)
    assert "amount.range" in shop.run(revenue).errors
    assert shop.defs.resolve_assets_def(["sales", "orders"]).op.pool == "duckdb"


@pytest.mark.slow
@pytest.mark.parametrize("declared", [[], [dg.AssetSpec("orders")], [dg.SourceAsset("orders")]])
def test_an_external_table_is_judged_each_time_that_it_is_read(shop, declared):
    shop.enforce(*declared, child())
    for amounts, built in ((GOOD, {"revenue"}), (BAD, set()), (GOOD, {"revenue"})):
        shop.write(frame(amounts))
        assert shop.run("revenue").built == built
    assert shop.spec().owners == ["team:orders-team"]
    assert shop.run(dg.AssetSelection.checks_for_assets("orders")).checks["amount.range"].passed


def test_a_verdict_keeps_the_data_version_of_an_observed_source(shop):
    source = dg.observable_source_asset(name="orders")(lambda: dg.DataVersion("v7"))
    shop.write(frame())
    shop.enforce(source, child())
    shop.run(dg.AssetSelection.assets("orders"))
    assert shop.run("revenue").built == {"revenue"}
    records = shop.instance.fetch_observations(dg.AssetKey("orders"), limit=9).records
    assert [record.asset_observation.data_version for record in records] == ["v7"] * 3


def test_two_majors_are_enforced_side_by_side(shop):
    shop.contract({"status": "deprecated"})
    shop.contract(
        {"version": "2.0.0"}, file="v2", physicalName="orders_v2", properties=[ORDER_ID], **custom(extraColumns="allow")
    )
    new = shop.audited("orders_v2", contract="order-events@2")
    shop.enforce(shop.ordinary(), new, child(), child("next", "orders_v2"))
    run = shop.run(dg.AssetSelection.all(), data=frame(BAD))
    assert (run.built, run.failed) == ({"orders", "orders_v2", "next"}, {"amount.range"})
    assert shop.spec().metadata["contract"] == "order-events 1.0.0 (deprecated)"


def test_steps_that_use_the_database_share_its_pool(shop):
    assets = [shop.ordinary(), child(), shop.ordinary("other"), shop.ordinary("own", pool="slow")]
    pools = {op.name: op.pool for op in shop.enforce(*assets).resolve_implicit_global_asset_job_def().all_node_defs}
    assert pools == {"orders": "duckdb", "orders_contract": "duckdb", "other": "duckdb", "own": "slow", "revenue": None}


def test_so_do_steps_that_open_the_database_by_themselves(shop):
    assets = [dg.asset(name="orders")(lambda: None), child("mart", kinds={"duckdb"}), child("mail", kinds={"python"})]
    pools = {op.name: op.pool for op in shop.enforce(*assets).resolve_implicit_global_asset_job_def().all_node_defs}
    assert pools == {"orders": "duckdb", "orders_contract": "duckdb", "mart": "duckdb", "mail": None}


def test_a_subclass_of_the_resource_makes_the_connection(shop):
    class WithViews(DuckDBResource):
        @contextmanager
        def get_connection(self):
            with super().get_connection() as connection:
                connection.execute("CREATE TEMP VIEW orders AS SELECT -1 AS amount")
                yield connection

    shop.sql("SELECT 1")
    shop.enforce(child(), definitions={"resources": {"db": WithViews(database=shop.database)}}, resource="db")
    assert "amount.range: 1 of 1" in shop.run("revenue").errors


def test_every_table_without_one_asset_is_reported_at_once(shop):
    shop.contract(tables={name: {"properties": COLUMNS} for name in ("orders", "refunds")})
    with pytest.raises(cd.ContractError) as raised:
        shop.enforce(shop.ordinary("order"), shop.ordinary("refunds"), shop.ordinary("refunds", key_prefix="eu"))
    missing, several = map(str, raised.value.problems)
    assert "orders.odcs.yaml:" in missing and "Did you mean `order`?" in missing
    assert "eu/refunds, refunds" in several and "assetKey" in several


def test_contracts_that_are_not_in_force_need_no_asset(shop):
    for status in ("draft", "retired"):
        shop.contract({"status": status})
        assert not shop.enforce(child("other", "elsewhere")).asset_checks


def test_wrong_arguments_are_refused(shop):
    servers = [{"server": "prod", "type": "duckdb", "database": "x"}]
    shop.contract({"servers": servers})
    stray = shop.audited()
    uses = {
        "Did you mean `order-events`": lambda: shop.enforce(shop.ordinary(), elsewhere=["order-event"]),
        "this code location builds orders": lambda: shop.enforce(shop.ordinary(), elsewhere="order-events"),
        'resource="db"': lambda: shop.enforce(child(), definitions={"resources": {"db": shop.resources["duckdb"]}}),
        "no server `prd`": lambda: shop.enforce(shop.ordinary(), server="prd"),
        "Call enforce once": lambda: cd.enforce(shop.enforce(shop.ordinary()), shop.contracts),
        "needs Definitions and contracts": lambda: cd.enforce(shop.plain, "contracts"),
        "signers": lambda: shop.enforce(shop.ordinary(), verify=True),
        "is retired": lambda: (shop.contract({"status": "retired"}), shop.enforce(stray)),
        "already holds": lambda: (shop.contract(), shop.contract({"id": "twin"}, file="twin"), shop.enforce(child())),
    }
    for words, use in uses.items():
        with pytest.raises(cd.ContractError, match=words):
            use()


def test_a_servers_catalog_and_variables_say_where_the_table_is(shop, monkeypatch):
    monkeypatch.setenv("STAGE", "prod")
    server = {"server": "lake", "type": "databricks", "catalog": "shop", "schema": "sales_${STAGE}"}
    shop.contract({"servers": [server]})
    shop.sql("CREATE SCHEMA sales_prod")
    shop.write(frame(BAD), "sales_prod.orders")
    shop.enforce(shop.ordinary())
    assert '"shop"."sales_prod"."orders"' in shop.run("orders").checks["amount.range"].metadata["query"].value
