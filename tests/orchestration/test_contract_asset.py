from datetime import timedelta

import dagster as dg
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dagster_duckdb import DuckDBResource

import contracts_dagster as cd
from contracts_dagster.orchestration.event_log.runs import step_failures
from tests.contract_files import custom
from tests.orchestration import postponed
from tests.orchestration.shop import AMOUNT, BAD, COLUMNS, LATENCY, ORDER_ID, OVERRIDE, child, frame

FORMS = {
    "pandas": lambda data: data,
    "arrow": pa.Table.from_pandas,
    "polars": pl.from_pandas,
    "select": lambda data: (
        f"SELECT 'o' || amount AS order_id, amount, now() AS created_at FROM unnest({list(data.amount)}) t(amount); --"
    ),
}


def tables(shop):
    return [name for (name,) in shop.sql("SELECT schema_name || '.' || table_name FROM duckdb_tables() ORDER BY 1")]


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_a_rejected_load_leaves_the_table_and_is_kept_where_its_check_points(shop, form):
    shop.enforce(shop.audited(data=lambda: FORMS[form](shop.data)), child())
    assert shop.run("orders", "revenue").built == {"orders", "revenue"}
    rejected = shop.run("orders", "revenue", data=frame(BAD))
    assert (rejected.built, rejected.failed) == (set(), {"amount.range"})
    assert set(rejected.checks) == set(shop.check_specs())
    assert shop.sql("SELECT sum(amount) FROM orders") == [(4,)]
    assert rejected.checks["amount.range"].description.endswith("amount <= 0. This load was not published.")
    metadata = rejected.checks["amount.range"].metadata
    assert shop.sql(f"SELECT amount FROM {metadata['quarantine'].value} ORDER BY 1") == [(-9,), (1.5,)]
    assert shop.sql(f"SELECT amount FROM ({metadata['query'].value})") == [(-9,)]
    assert metadata["quarantine"].value in rejected.errors
    assert [failure.cause for failure in step_failures(shop.instance, rejected.result.run_id)] == ["breach"]
    assert shop.run("revenue").built == {"revenue"}
    assert [(verdict.occasion, verdict.published) for verdict in shop.verdicts()] == [("load", True), ("load", False)]


@pytest.mark.slow
def test_only_the_latest_rejected_loads_are_kept(shop):
    shop.enforce(shop.audited())
    for amount in (-1, -2, -3, -4):
        shop.run("orders", data=frame([amount]))
    assert [shop.sql(f"SELECT amount FROM {name}") for name in tables(shop)] == [[(-2,)], [(-3,)], [(-4,)]]


def test_neither_an_override_nor_leaving_out_the_checks_publishes_a_breach(shop):
    shop.enforce(shop.audited())
    assert shop.run("orders", data=frame(BAD), tags=OVERRIDE).built == set()
    assert "amount.range" in shop.run(dg.AssetSelection.all().without_checks()).errors
    assert "main.orders" not in tables(shop)


def test_warnings_and_lateness_are_published(shop):
    shop.contract({"slaProperties": [LATENCY]})
    shop.enforce(shop.audited(), child())
    run = shop.run("orders", "revenue", data=frame(age=timedelta(days=1), surprise=1))
    assert (run.built, run.failed) == ({"orders", "revenue"}, {"columns", "created_at.freshness"})
    assert shop.sql("SELECT sum(surprise) FROM orders") == [(2,)]


def test_checks_alone_audit_the_published_table(shop):
    loads = []
    shop.enforce(shop.audited(data=lambda: loads.append(1) or frame()), child())
    shop.run("orders")
    shop.write(frame(BAD))
    assert shop.run(dg.AssetSelection.checks_for_assets("orders")).failed == {"amount.range"}
    assert (loads, shop.run("revenue").built) == ([1], set())


@pytest.mark.parametrize("kind", [pd.DataFrame, pa.Table, pl.DataFrame, None])
def test_a_child_takes_the_table_as_an_argument(shop, kind):
    def revenue(orders):
        assert isinstance(orders, kind or pd.DataFrame)
        return len(orders)

    revenue.__annotations__ = {"orders": kind} if kind else {}
    shop.enforce(shop.audited(), dg.asset(revenue))
    assert shop.run("orders", "revenue").result.output_for_node("revenue") == 2
    assert shop.run("revenue").result.output_for_node("revenue") == 2


class Scale(dg.Config):
    by: float


@pytest.mark.slow
def test_the_function_takes_what_any_asset_takes_and_is_guarded_like_any(shop):
    shop.contract(tables={"orders": {"properties": COLUMNS}, "doubled": {"properties": [AMOUNT]}})

    @cd.contract_asset(shop.contracts["order-events"], group_name="marts", code_version="7")
    async def doubled(
        context: dg.AssetExecutionContext, config: Scale, duckdb: DuckDBResource, orders: pd.DataFrame
    ) -> pd.DataFrame:
        """Twice as much."""
        assert context.asset_key.path == ["doubled"] and duckdb.database == shop.database
        return dg.MaterializeResult(value=orders[["amount"]] * config.by, metadata={"by": config.by})

    shop.enforce(shop.audited(), doubled)
    config = {"ops": {"doubled": {"config": {"by": 2}}}}
    run = shop.run("orders", "doubled", run_config=config)
    metadata = run.result.asset_materializations_for_node("doubled")[0].metadata
    assert (metadata["by"].value, metadata["dagster/row_count"].value) == (2, 2)
    assert shop.sql("SELECT sum(amount) FROM doubled") == [(8,)]
    spec = shop.spec("doubled")
    assert (spec.group_name, spec.code_version, spec.description) == ("marts", "7", "Twice as much.")
    shop.write(frame(BAD))
    shop.run(dg.AssetSelection.checks_for_assets("orders"))
    assert "doubled reads orders" in shop.run("doubled", run_config=config).errors


def test_it_audits_without_enforce(shop):
    shop.data = frame(BAD)
    assert not dg.materialize([shop.audited()], resources=shop.resources, raise_on_error=False).success
    shop.data = frame()
    assert dg.materialize([shop.audited()], resources=shop.resources).success


def test_key_table_and_schema_come_from_the_contract(shop):
    servers = [{"server": n, "type": "duckdb", "database": "shop.duckdb", "schema": f'{n} "x'} for n in ("dev", "prod")]
    shop.contract({"servers": servers}, physicalName="Order; Lines", **custom(assetKey="sales/lines"))

    @cd.contract_asset(shop.contracts["order-events"])
    def anything():
        return frame()

    shop.enforce(anything, server="prod")
    assert shop.run(["sales", "lines"]).built == {"sales/lines"}
    assert tables(shop) == ['prod "x.Order; Lines']


def test_columns_are_published_with_the_types_of_the_contract(shop):
    columns = [
        {"name": "quantity", "logicalType": "integer"},
        {"name": "price", "logicalType": "number", "physicalType": "DECIMAL(9,2)"},
        {"name": "note", "logicalType": "string"},
        {"name": "day", "logicalType": "date"},
        {"name": "region", "logicalType": "string"},
    ]
    shop.contract(properties=columns)
    shop.enforce(shop.audited())
    data = {"quantity": [1, None], "price": [1.15, 2], "note": None, "day": None, "region": pd.Categorical(["a", "b"])}
    assert shop.run("orders", data=pd.DataFrame(data)).built == {"orders"}
    assert [row[1] for row in shop.sql("DESCRIBE orders")] == ["BIGINT", "DECIMAL(9,2)", "VARCHAR", "DATE", "VARCHAR"]
    assert shop.sql("SELECT quantity, price::TEXT FROM orders") == [(1, "1.15"), (None, "2.00")]


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        (None, "returned None"),
        (42, "int"),
        ("DROP TABLE orders", "one SELECT"),
        ("SELECT 1; DROP TABLE orders", "one SELECT"),
        ("SELECT * FROM nowhere", "nowhere"),
    ],
)
def test_what_is_not_data_fails_every_check_with_the_cause(shop, returned, cause):
    shop.write(frame())
    shop.enforce(shop.audited(data=lambda: returned))
    run = shop.run("orders")
    assert (run.built, run.failed) == (set(), set(shop.check_specs()))
    assert cause in run.checks["amount.range"].description
    assert shop.sql("SELECT count(*) FROM orders") == [(2,)]


def test_an_error_that_quotes_a_classified_value_stays_out_of_the_verdict(shop):
    shop.contract(properties=[{**ORDER_ID, "classification": "restricted"}])
    shop.enforce(shop.audited(data=lambda: "SELECT ('sec' || 'ret')::INT AS order_id"))
    assert shop.run("orders").failed
    assert "secret" not in shop.verdicts()[0].dumps()


def test_a_load_that_cannot_be_stored_is_a_breach_too(shop):
    shop.sql("CREATE VIEW orders AS SELECT 1")
    shop.enforce(shop.audited())
    assert shop.run("orders").built == set()
    (verdict,) = shop.verdicts()
    assert (verdict.published, [o.name for o in verdict.outcomes if o.breached]) == (False, ["publish"])


def test_a_rule_that_names_its_own_table_reads_the_load(shop):
    shop.contract(quality=[{"id": "total", "type": "sql", "query": "SELECT sum(amount) FROM orders", "mustBe": 4}])
    shop.enforce(shop.audited())
    assert shop.run("orders").built == {"orders"}
    assert shop.run("orders", data=frame([1.0])).failed == {"total"}


def test_wrong_uses_are_refused_where_they_are_written(shop):
    contract = shop.contracts["order-events"]
    uses = {
        "needs one contract": lambda: cd.contract_asset(shop.contracts),
        "dagster_type": lambda: cd.contract_asset(contract, dagster_type=int),
        "cannot yield": lambda: shop.audited(data=lambda: (yield)),
        "Did you mean `orders`": lambda: shop.audited(object="order"),
        "partitioned: true": lambda: shop.audited(partitions_def=dg.StaticPartitionsDefinition(["a"])),
    }
    for words, use in uses.items():
        with pytest.raises(cd.ContractError, match=words):
            use()


def test_it_can_be_loaded_from_a_module_under_a_prefix(shop):
    shop.enforce(*dg.load_assets_from_modules([postponed], key_prefix="sales"))
    run = shop.run(dg.AssetSelection.all())
    assert (run.failed, run.result.output_for_node("revenue")) == (set(), ["amount"])
    assert [verdict.asset for verdict in shop.verdicts("sales/orders")] == ["sales/orders"]


def test_before_the_first_good_load_a_child_is_held_and_no_breach_is_added(shop):
    shop.enforce(shop.audited(), child())
    shop.run("orders", data=frame(BAD))
    assert "revenue reads orders" in shop.run("revenue").errors
    assert [verdict.occasion for verdict in shop.verdicts()] == ["load"]
