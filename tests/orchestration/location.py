"""Code locations for the tests that start processes. SHOP names the daemon's folder."""

import os
import time
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
import pandas as pd
from dagster_duckdb import DuckDBResource

from tests.orchestration import children
from tests.orchestration.shop import AMOUNT, BAD, Shop, frame

AMOUNTS = {"EU": 1, "US": -1, "AP": 2, "SA": -2}
REGIONS = dg.StaticPartitionsDefinition(list(AMOUNTS))


def every_kind(folder):
    shop = Shop(Path(folder), None)
    orders = shop.ordinary(data=lambda: frame(BAD))
    job = dg.define_asset_job("job", executor_def=dg.multiprocess_executor)
    return shop.enforce(orders, *children.ASSETS, definitions={"jobs": [job]}).resolve_job_def("job")


def slow_commit(folder):
    """The table turns bad while its checks, in another process, are between reading it and recording their pass."""
    shop, read, committed = Shop(Path(folder), None), Path(folder, "read"), Path(folder, "committed")

    def wait_for(file):
        until = time.monotonic() + 120
        while not file.exists() and time.monotonic() < until:
            time.sleep(0.05)

    class Transaction(dg.ConfigurableResource):
        def teardown_after_execution(self, context):
            wait_for(read)
            shop.write(frame(BAD))
            committed.touch()

    class Slow(DuckDBResource):
        @contextmanager
        def get_connection(self):
            try:
                with super().get_connection() as connection:
                    yield connection
            finally:
                read.touch()
                wait_for(committed)

    orders = dg.asset(name="orders", required_resource_keys={"duckdb", "writer"})(lambda: None)
    resources = {"duckdb": Slow(database=shop.database), "writer": Transaction()}
    job = dg.define_asset_job("job", "orders", executor_def=dg.multiprocess_executor.configured({"max_concurrent": 2}))
    return shop.enforce(orders, definitions={"jobs": [job], "resources": resources}).resolve_job_def("job")


def regional(shop):
    region = {"name": "region", "logicalType": "string", "partitioned": True}
    shop.contract(tables={name: {"properties": [AMOUNT, region]} for name in ("orders", "refunds")})


@dg.definitions
def concurrent():
    shop = Shop(Path(os.environ["SHOP"]), None)

    @dg.asset(partitions_def=REGIONS)
    def orders(context, duckdb: DuckDBResource) -> None:
        with duckdb.get_connection() as db:
            db.execute("CREATE TABLE IF NOT EXISTS orders (amount DOUBLE, region TEXT)")
            db.execute("INSERT INTO orders VALUES (?, ?)", [AMOUNTS[context.partition_key], context.partition_key])
            # Long enough that the runs would meet, if nothing kept them apart.
            time.sleep(0.5)

    def refunds(context):
        return pd.DataFrame({"amount": [AMOUNTS[context.partition_key]], "region": context.partition_key})

    revenue = dg.asset(name="revenue", deps=[orders], partitions_def=REGIONS)(lambda: None)
    job = dg.define_asset_job("job", executor_def=dg.in_process_executor)

    @dg.sensor(job=job, default_status=dg.DefaultSensorStatus.RUNNING)
    def all_at_once():
        return [dg.RunRequest(run_key=region, partition_key=region) for region in AMOUNTS]

    audited = shop.audited("refunds", refunds, partitions_def=REGIONS)
    return shop.enforce(orders, audited, revenue, definitions={"sensors": [all_at_once]})
