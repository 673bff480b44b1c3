"""With real dbt on DuckDB. A call of dbt takes seconds, so each test goes a long way."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import dagster as dg
import pytest
from dagster_dbt import DbtCliResource, DbtProject, DbtProjectComponent, dbt_assets

from contracts_dagster import ContractError, Webhook
from contracts_dagster.orchestration.definitions.code_location import CodeLocation
from contracts_dagster.orchestration.definitions.matching import Matcher
from contracts_dagster.orchestration.definitions.pitfalls import pitfalls
from contracts_dagster.orchestration.definitions.placing import Placer
from tests.incidents.servers import Hook
from tests.orchestration.shop import AMOUNT, BAD, COLUMNS, GOOD, child, frame

DBT = str(Path(sys.executable).with_name("dbt"))
TABLE = "{{ config(materialized='table') }}"
PROJECT = {
    "dbt_project.yml": "{name: shop, profile: shop, flags: {send_anonymous_usage_stats: false}}",
    "profiles.yml": """shop: {target: t, outputs: {t: {type: duckdb, path: "{{ env_var('DB') }}", schema: marts,
        config_options: {autoinstall_known_extensions: false}}}}""",
    "seeds/products.csv": "sku\n1\n",
    "models/orders.sql": "SELECT * FROM {{ source('shop', 'raw_orders') }}",
    "models/paid.sql": "{{ config(materialized='ephemeral') }} SELECT * FROM {{ ref('orders') }}",
    "models/orders/revenue.sql": "{{ config(materialized='table', alias='Net Revenue') }} FROM {{ ref('paid') }}",
    "models/forecast.sql": TABLE + " FROM {{ ref('revenue') }}",
    "models/assortment.sql": TABLE + " SELECT sku, CAST(FLAG AS INT) AS n FROM {{ ref('products') }}, raw.flags",
    "models/prices.sql": TABLE + " FROM {{ ref('assortment') }}",
    "snapshots/history.sql": """{% snapshot history %}
        {{ config(target_schema='marts', unique_key='order_id', strategy='check', check_cols=['amount']) }}
        SELECT order_id, amount FROM {{ ref('orders') }} {% endsnapshot %}""",
    "tests/totals_agree.sql": "FROM {{ ref('orders') }} ANTI JOIN {{ ref('revenue') }} USING (order_id)",
    "models/schema.yml": """
sources:
  - name: shop
    schema: raw
    tables: [{name: raw_orders, identifier: Orders 2, columns: [{name: amount, data_tests: [not_null]}]}]
  - {name: erp, database: erp, tables: [{name: refunds}]}
models:
  - name: orders
    columns: [{name: order_id, data_tests: [not_null, {relationships: {to: ref('forecast'), field: order_id}}]}]
  - {name: paid, columns: [{name: order_id, data_tests: [unique]}]}
""",
    "models/refunded.sql": "-- depends_on: {{ source('erp', 'refunds') }}\nSELECT 1 AS amount",
}
UNRELATED = {"products", "assortment", "prices", "refunded"}
EVERYTHING = {*UNRELATED, "orders", "revenue", "forecast", "history", "report", "brochure"}
ALL = dg.AssetSelection.assets(*EVERYTHING)


@pytest.fixture(scope="module")
def parsed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dbt")
    for name, text in PROJECT.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DB", str(folder / "shop.duckdb"))
        subprocess.run([DBT, "parse", "--quiet"], cwd=folder, check=True)
    return folder


@pytest.fixture
def project(parsed, shop, monkeypatch):
    monkeypatch.setenv("DB", shop.database)
    monkeypatch.setenv("PATH", str(Path(DBT).parent), prepend=":")
    shop.sql("CREATE SCHEMA raw; CREATE TABLE raw.flags AS SELECT '1' AS flag")
    load(shop, frame(GOOD))
    return shutil.copytree(parsed, shop.folder / "dbt")


@pytest.fixture
def hook():
    with Hook() as hook:
        yield hook


def load(shop, data):
    shop.write(data, 'raw."Orders 2"')


def enforce(shop, project, hook=None, arguments=("build",), **options):
    @dbt_assets(manifest=project / "target" / "manifest.json")
    def models(context: dg.AssetExecutionContext, dbt: DbtCliResource):
        yield from dbt.cli([*arguments], context=context, **options).stream().fetch_row_counts()

    resources = {**shop.resources, "dbt": DbtCliResource(project_dir=project, dbt_executable=DBT)}
    readers = child("report", "revenue"), child("brochure", "assortment")
    channels = {"*": Webhook(hook.url)} if hook else None
    shop.enforce(models, *readers, definitions={"resources": resources}, channels=channels)
    return models


def calls(project):
    """The names of the nodes in each call of dbt since this was last asked."""
    files = sorted(project.glob("target/*/run_results.json"), key=lambda file: file.stat().st_mtime)
    found = [[it["unique_id"].split(".")[2] for it in json.loads(file.read_text())["results"]] for file in files]
    for file in files:
        file.unlink()
    return found


def pages(shop, hook):
    context = dg.build_sensor_context(instance=shop.instance, definitions=shop.defs)
    shop.defs.resolve_sensor_def("contract_alerts")(context)
    return sorted((page["asset"], *page["failed"]) for page in hook.taken if page["page"])


@pytest.mark.slow
def test_a_breached_model_holds_what_reads_it_and_each_test_runs_once(shop, project):
    enforce(shop, project)
    assert shop.spec().owners == ["team:orders-team"]
    assert shop.defs.resolve_assets_def("orders").op.pool == "duckdb"
    healthy = shop.run(ALL)
    assert (healthy.result.success, healthy.built, healthy.failed) == (True, EVERYTHING, set())
    first, second = calls(project)
    nodes = json.loads((project / "target" / "manifest.json").read_text())["nodes"]
    assert Counter(first + second) == Counter(node["name"] for node in nodes.values() if node["name"] != "paid")
    assert {"revenue", "history", "totals_agree", "unique_paid_order_id"} & set(first) == {"unique_paid_order_id"}
    assert sum(name.startswith(("not_null_orders", "relationships_orders")) for name in healthy.checks) == 2

    load(shop, frame(BAD))
    breach = shop.run(ALL)
    assert (breach.built, breach.failed) == ({*UNRELATED, "orders", "brochure"}, {"amount.range"})
    assert breach.checks["not_null_orders_order_id"].passed and not breach.result.success
    assert shop.sql('SELECT sum(amount) FROM marts."Net Revenue"') == [(4,)]
    assert "revenue reads orders" in shop.run("revenue").errors
    assert len(calls(project)) == 1

    load(shop, frame([1.0, 2.0]))
    repair = shop.run(dg.AssetSelection.assets("orders", "revenue", "report").without_checks())
    assert (repair.result.success, calls(project)) == (True, [["orders"], ["revenue"]])
    assert shop.sql('SELECT sum(amount) FROM marts."Net Revenue"') == [(3,)]


@pytest.mark.slow
def test_a_breached_source_stops_only_what_reads_it_in_a_component(shop, project):
    shop.contract(tables={"raw_orders": {"properties": COLUMNS}})
    component = DbtProjectComponent(project=DbtProject(project))
    (models,) = component.build_defs_from_state(dg.ComponentTree.for_test().load_context, None).assets
    shop.enforce(models, child("report", "revenue"), child("brochure", "assortment"))
    load(shop, frame(BAD))
    run = shop.run(ALL)
    assert (run.result.success, run.built, len(calls(project))) == (False, {*UNRELATED, "brochure"}, 1)
    assert [(o.name, o.status) for o in shop.verdicts("shop/raw_orders")[-1].outcomes if o.breached] == [
        ("amount.range", "fail")
    ]


@pytest.mark.slow
@pytest.mark.parametrize("raise_on_error", [True, False])
def test_failures_in_dbt_page_once_for_each_cause(shop, project, hook, raise_on_error):
    """A test of `orders` fails, and so does the model `assortment`. Each has contracted models below it."""
    tables = {name: {"properties": COLUMNS} for name in ("orders", "revenue", "forecast")}
    shop.contract(
        tables=tables | {name: {"properties": [{"name": "sku"}]} for name in ("products", "assortment", "prices")}
    )
    enforce(shop, project, hook, ["build", "--exclude", "refunded"], raise_on_error=raise_on_error)
    load(shop, frame(GOOD).assign(order_id=["o1", None]))
    shop.sql("UPDATE raw.flags SET flag = 'no number'")
    run = shop.run(ALL)
    assert (run.result.success, run.built) == (False, {"orders", "products"})
    assert run.failed == {"not_null_orders_order_id", "order_id.required"} and run.checks["amount.range"].passed
    assert calls(project)[1:] == [["assortment"]]
    assert pages(shop, hook) == [("assortment", "run:died"), ("orders", "order_id.required")]


@pytest.mark.slow
def test_a_model_skipped_for_a_test_that_no_contract_explains_pages(shop, project, hook):
    shop.contract(tables={name: {"properties": [AMOUNT]} for name in ("orders", "revenue", "forecast")})
    enforce(shop, project, hook)
    load(shop, frame(GOOD).assign(order_id="twice"))
    # The test that fails is on `paid`, which the snapshot does not read.
    assert shop.run(ALL).built == {*UNRELATED, "orders", "history"}
    assert pages(shop, hook) == [("revenue", "run:died")]


@pytest.mark.parametrize(
    ("table", "more", "expected"),
    [
        ("orders", {}, ("orders", None, "marts", "orders")),
        ("revenue", {}, ("revenue", None, "marts", "Net Revenue")),
        ("Net Revenue", {}, ("revenue", None, "marts", "Net Revenue")),
        ("raw_orders", {}, ("shop/raw_orders", None, "raw", "Orders 2")),
        ("refunds", {}, ("erp/refunds", "erp", "erp", "refunds")),
        (
            "raw_orders",
            {"servers": [{"server": "s", "type": "duckdb", "database": "shop.duckdb", "schema": "copy"}]},
            ("shop/raw_orders", None, "copy", "raw_orders"),
        ),
    ],
)
def test_a_table_is_where_dbt_says_unless_its_contract_names_another_schema(shop, parsed, table, more, expected):
    shop.contract(more, {"t": {"physicalName": table, "properties": [AMOUNT]}})
    models = dbt_assets(manifest=parsed / "target" / "manifest.json", name="models")(lambda: None)
    location = CodeLocation([models], shop.resources)
    matcher = Matcher(location=location, registry=shop.contracts, placer=Placer(location, "duckdb", None), block=True)
    (binding,) = matcher.bindings(())
    assert (binding.asset, binding.address.catalog, binding.address.schema, binding.address.name) == expected


def with_namesakes(parsed, adapter):
    """The source erp.refunds is called orders, as the model is, and so is the model prices by its alias."""
    manifest = json.loads((parsed / "target" / "manifest.json").read_text())
    manifest["metadata"]["adapter_type"] = adapter
    manifest["sources"]["source.shop.erp.refunds"] |= {"name": "orders", "identifier": "orders"}
    manifest["nodes"]["model.shop.prices"] |= {"alias": "orders", "schema": "sales"}
    for node in (*manifest["nodes"].values(), *manifest["sources"].values()):
        name = node.get("identifier") or node.get("alias")
        node["relation_name"] = name and f"{node['database']}.{node['schema']}.{name}"
    return dbt_assets(manifest=manifest, name="models")(lambda: None)


def on_snowflake(database, schema):
    return {"server": "s", "type": "snowflake", "account": "a", "database": database, "schema": schema}


def on_duckdb(schema):
    return {"server": "s", "type": "duckdb", "database": "shop.duckdb", "schema": schema}


@pytest.mark.parametrize(
    ("adapter", "name", "table", "server", "expected"),
    [
        ("duckdb", "t", "orders", on_duckdb("marts"), ("orders", None, "marts", "orders")),
        ("duckdb", "t", "sales.orders", on_duckdb("marts"), ("prices", None, "sales", "orders")),
        ("duckdb", "t", "dbt_ada.forecast", on_duckdb("marts"), ("forecast", None, "marts", "forecast")),
        ("duckdb", "t", "orders", on_duckdb("erp"), ("erp/orders", "erp", "erp", "orders")),
        ("duckdb", "t", "orders", on_duckdb("sales"), ("prices", None, "sales", "orders")),
        ("duckdb", "prices", "orders", None, ("prices", None, "sales", "orders")),
        ("snowflake", "t", "ORDERS", on_snowflake("ERP", "ERP"), ("erp/orders", "ERP", "ERP", "ORDERS")),
        ("snowflake", "t", "orders", on_snowflake("erp", "erp"), ("erp/orders", "ERP", "ERP", "ORDERS")),
        ("snowflake", "t", "forecast", None, ("forecast", "SHOP", "MARTS", "FORECAST")),
        ("bigquery", "t", "forecast", None, ("forecast", "shop", "marts", "forecast")),
    ],
)
def test_namesakes_are_told_apart_by_where_dbt_puts_them(shop, parsed, adapter, name, table, server, expected):
    shop.contract({"servers": [server]} if server else {}, {name: {"physicalName": table, "properties": [AMOUNT]}})
    location = CodeLocation([with_namesakes(parsed, adapter)], shop.resources)
    matcher = Matcher(location=location, registry=shop.contracts, placer=Placer(location, "duckdb", None), block=True)
    (binding,) = matcher.bindings(())
    assert (binding.asset, binding.address.catalog, binding.address.schema, binding.address.name) == expected


@pytest.mark.parametrize(
    ("database", "schema", "checked"),
    [("shop", "marts", []), ("shop", "sales", ["shop.sales.forecast"]), ("prod", "marts", ["prod.MARTS.FORECAST"])],
)
def test_a_warehouses_server_that_is_not_where_dbt_builds_is_warned_of(shop, parsed, database, schema, checked):
    from dagster_snowflake import SnowflakeResource  # The lowest versions are tested without it.

    shop.contract({"servers": [on_snowflake(database, schema)]}, {"forecast": {"properties": [AMOUNT]}})
    resource = SnowflakeResource(account="a", user="u", password="made-up")
    location = CodeLocation([with_namesakes(parsed, "snowflake")], {"snowflake": resource})
    placer = Placer(location, "snowflake", None)
    bindings = Matcher(location=location, registry=shop.contracts, placer=placer, block=True).bindings(())
    assert [each.cause for each in pitfalls(location, bindings, None, True)] == [
        f"dbt builds SHOP.MARTS.FORECAST, but the table that is checked is {name}." for name in checked
    ]


def test_namesakes_that_nothing_tells_apart_are_refused(shop, parsed):
    shop.contract({}, {"orders": {"properties": [AMOUNT]}})
    with pytest.raises(ContractError, match=r"(?s)fits 2 assets.*its schema in dbt \(erp, marts\)"):
        shop.enforce(with_namesakes(parsed, "duckdb"))


@pytest.mark.slow
def test_each_wave_keeps_what_the_user_excludes(shop, parsed):
    excluded = []

    @dbt_assets(manifest=parsed / "target" / "manifest.json", exclude="resource_type:unit_test")
    def models(context: dg.AssetExecutionContext):
        excluded.append(context.op_execution_context.op.tags["dagster_dbt/exclude"].split())
        yield from ()

    shop.enforce(models)
    shop.run("orders", "revenue")
    assert len(excluded[0]) > 1 and "resource_type:unit_test" in excluded[0]
