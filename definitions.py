"""The example: a shop's orders and parcels under contracts, and a revenue mart. `make dev` opens it in Dagster."""

import os
from pathlib import Path

import dagster as dg
from dagster_duckdb import DuckDBResource

from contracts_dagster import Webhook, contract_asset, enforce, load_contracts

HERE = Path(__file__).parent
contracts = load_contracts(HERE / "contracts")


class Load(dg.Config):
    faulty: bool = False
    """Let refunds into the export as negative orders."""


@dg.multi_asset(specs=[dg.AssetSpec("shop_export"), dg.AssetSpec("ledger")], pool="duckdb")
def shop(config: Load, duckdb: DuckDBResource):
    """Stands in for the shop and its bookkeeping: two days of made-up orders, up to now."""
    with duckdb.get_connection() as db:
        db.execute((HERE / "example" / "shop.sql").read_text())
        if config.faulty:
            db.execute("UPDATE shop_export SET amount = -amount WHERE rowid % 640 = 7")


@dg.asset(deps=["shop_export"], pool="duckdb")
def orders(duckdb: DuckDBResource) -> None:
    # An ordinary asset. It is checked once it is written, and a breach holds back its children.
    with duckdb.get_connection() as db:
        db.execute("CREATE OR REPLACE TABLE orders AS FROM shop_export")


@contract_asset(contracts["order-events@2"], deps=["shop_export"])
def orders_v2() -> str:
    # Checked before it is published, so a bad load never replaces the last good table.
    return "SELECT order_id, region, (amount * 100)::BIGINT AS net_cents, created_at FROM shop_export"


@dg.asset(deps=[orders], pool="duckdb")
def revenue(duckdb: DuckDBResource) -> None:
    """Net revenue by day and region."""
    with duckdb.get_connection() as db:
        query = "SELECT created_at::DATE AS day, region, sum(amount) AS net FROM orders GROUP BY ALL"
        db.execute(f"CREATE OR REPLACE TABLE revenue AS {query}")


class Batch(dg.Config):
    misread: int = 0
    """How many of its 1,000 parcels weigh nothing. Up to 10 are diverted, and more reject the batch."""


@contract_asset(contracts["parcel-scans"], mode="append")
def scans(config: Batch) -> str:
    # Each run adds a batch. The contract's `divertUpTo` lets the good rows in, and sets a few bad ones aside.
    grams = f"CASE WHEN i < {config.misread} THEN 0 ELSE 200 + i * 37 % 4000 END"
    return f"SELECT uuid()::TEXT AS scan_id, {grams} AS grams, now() AS received_at FROM range(1000) AS batch(i)"


load = dg.define_asset_job("load", [shop, orders, orders_v2, revenue, scans])
schedule = dg.ScheduleDefinition(
    job=load, cron_schedule="*/15 * * * *", default_status=dg.DefaultScheduleStatus.RUNNING
)

defs = enforce(
    dg.Definitions(
        assets=[shop, orders, orders_v2, revenue, scans],
        jobs=[load],
        schedules=[schedule],
        resources={"duckdb": DuckDBResource(database=os.environ.get("WAREHOUSE", str(HERE / "warehouse.duckdb")))},
    ),
    contracts,
    # Without a route, alerts go to the sensor's log alone.
    channels={"orders-oncall": Webhook(dg.EnvVar("ONCALL_URL"))} if "ONCALL_URL" in os.environ else None,
    catalog_url=os.environ.get("CATALOG_URL"),
)
