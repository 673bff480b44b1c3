import subprocess
import sys
from pathlib import Path

import dagster as dg
from dagster_dbt import DbtCliResource, dbt_assets

from tests.orchestration.shop import BAD, GOOD, child, frame

DBT = str(Path(sys.executable).with_name("dbt"))
PROJECT = {
    "dbt_project.yml": "{name: shop, profile: shop, flags: {send_anonymous_usage_stats: false}}",
    "profiles.yml": "shop: {target: t, outputs: {t: {type: duckdb, path: 'DATABASE', schema: marts}}}",
    "models/orders.sql": "{{ config(materialized='table') }} SELECT * FROM main.raw_orders",
    "models/revenue.sql": "{{ config(materialized='table') }} SELECT sum(amount) AS total FROM {{ ref('orders') }}",
    "models/schema.yml": "models: [{name: orders, columns: [{name: order_id, data_tests: [not_null]}]}]",
}


def test_contracts_on_the_models_of_a_dbt_project(shop):
    project = shop.folder / "dbt"
    for name, text in PROJECT.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text.replace("DATABASE", shop.database))
    subprocess.run([DBT, "parse", "--quiet"], cwd=project, check=True)

    @dbt_assets(manifest=project / "target" / "manifest.json")
    def models(context: dg.AssetExecutionContext, dbt: DbtCliResource):
        yield from dbt.cli(["build"], context=context).stream()

    resources = {**shop.resources, "dbt": DbtCliResource(project_dir=project, dbt_executable=DBT)}
    shop.enforce(models, child("report"), definitions={"resources": resources})
    assert shop.spec().owners == ["team:orders-team"]
    assert shop.defs.resolve_assets_def("orders").op.pool == "duckdb"

    shop.write(frame(BAD), "raw_orders")
    breach = shop.run("orders", "report")
    assert (breach.built, breach.failed) == ({"orders"}, {"amount.range"})
    assert breach.checks["not_null_orders_order_id"].passed
    assert "revenue reads orders" in shop.run("revenue").errors

    shop.write(frame(GOOD), "raw_orders")
    repair = shop.run("orders", "revenue", "report")
    assert (repair.built, repair.failed) == ({"orders", "revenue", "report"}, set())
    assert shop.sql("SELECT total FROM marts.revenue") == [(4,)]
