"""Whether an append's cost grows with the table: `python benchmarks/append.py [SMALL LARGE]`."""

import os
import statistics
import sys
import tempfile
import time
import warnings
from itertools import count
from pathlib import Path

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"

import dagster as dg
import duckdb
import pyarrow as pa
from dagster_duckdb import DuckDBResource

from contracts_dagster import contract_asset, enforce, load_contracts

CONTRACT = """
apiVersion: v3.2.0
kind: DataContract
id: orders
version: 1.0.0
status: active
schema:
  - name: orders
    customProperties: [{property: divertUpTo, value: 10}]
    properties:
      - {name: id, logicalType: integer, primaryKey: true}
      - {name: status, logicalType: string, required: true, logicalTypeOptions: {pattern: "^[a-z]+$"}}
      - name: amount
        logicalType: integer
        logicalTypeOptions: {minimum: 0}
        customProperties: [{property: immutable, value: true}]
"""
ROWS = "SELECT i AS id, ['new', 'paid'][i % 2 + 1] AS status, i * 7919 % 1000 AS amount FROM range({}, {}) t(i)"
BATCH, RUNS, LIMIT = 10_000, 5, 1.5


def cpu_seconds(folder: Path, size: int) -> float:
    (folder / "orders.odcs.yaml").write_text(CONTRACT)
    contracts, database, starts = load_contracts(folder), str(folder / "shop.duckdb"), count(size, BATCH)
    with duckdb.connect(database) as connection:
        connection.execute(f"CREATE TABLE orders AS {ROWS.format(0, size)}")

    @contract_asset(contracts["orders"], mode="append")
    def orders() -> pa.Table:
        start = next(starts)
        return duckdb.sql(ROWS.format(start, start + BATCH)).to_arrow_table()

    defs = enforce(dg.Definitions(assets=[orders], resources={"duckdb": DuckDBResource(database=database)}), contracts)
    job, instance, times = defs.resolve_implicit_global_asset_job_def(), dg.DagsterInstance.ephemeral(), []
    for _ in range(RUNS + 1):
        began = time.process_time()
        job.execute_in_process({"loggers": {"console": {"config": {"log_level": "ERROR"}}}}, instance=instance)
        times.append(time.process_time() - began)
    # The first load finds rows that have no verdict, and judges them all.
    median = statistics.median(times[1:])
    print(f"{size:>12,} rows: {median:.2f} CPU s for each append, and {times[0]:.2f} for the first", flush=True)
    return median


def main() -> None:
    warnings.simplefilter("ignore")
    found = []
    for size in map(int, sys.argv[1:] or (1_000_000, 20_000_000)):
        with tempfile.TemporaryDirectory() as folder:
            found.append(cpu_seconds(Path(folder), size))
    print(f"ratio {found[-1] / found[0]:.2f}, which must be at most {LIMIT}")
    sys.exit(found[-1] > LIMIT * found[0])


if __name__ == "__main__":
    main()
