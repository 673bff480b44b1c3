"""CPU time and memory of `contracts test` on 10 million rows in Delta and Iceberg.

    python -m benchmarks.lakes [--rows N] [--before CHECKOUT]

Each figure is one whole process. With --before, Iceberg is also checked by the code in another checkout.
It exits 1 if this code takes 1 GB of memory or more, or a run does not report exactly the planted faults.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.engine.run import CONTRACTS, HERE, PLANTED, found, tables, timed

WRITE = """
import sys, pyarrow as pa, pyarrow.parquet as pq
from deltalake import write_deltalake
from pyiceberg.catalog.sql import SqlCatalog
folder = sys.argv[1]
catalog = SqlCatalog("lake", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}/iceberg")
catalog.create_namespace("default")
for name in ("orders", "customers"):
    for batch in pq.ParquetFile(f"{folder}/{name}.parquet").iter_batches(1_000_000):
        write_deltalake(f"{folder}/delta/{name}", rows := pa.table(batch), mode="append")
        catalog.create_table_if_not_exists(("default", name), rows.schema).append(rows)
"""
NARROW = """apiVersion: v3.1.0
kind: DataContract
id: orders
version: 1.0.0
status: active
schema:
  - name: orders
    customProperties: [{property: extraColumns, value: allow}]
    properties: [{name: quantity, logicalType: integer, logicalTypeOptions: {maximum: 1000000}}]
"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--before", type=Path)
    parser.add_argument("--cache", type=Path, help="keeps the tables for the next run")
    options, good = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as scratch:
        folder = tables("faulty", options.rows, options.cache or Path(scratch))
        if not (folder / "catalog.db").exists():
            subprocess.run([sys.executable, "-c", WRITE, folder], check=True)
        delta = f"type: local, format: delta, path: '{folder}/delta/{{object}}'"
        iceberg = f"type: iceberg, catalog: lake, catalogUrl: 'sqlite:///{folder}/catalog.db'"
        here = Path(__file__).parents[1]
        readers = [("Delta", delta, here), ("Iceberg", iceberg, here), ("Iceberg, before", iceberg, options.before)]
        contracts = [("every column", (HERE / "orders.odcs.yaml").read_text(), PLANTED["faulty"]), ("one", NARROW, [])]
        print("| Contract | Table | CPU s | Peak MB |\n|---|---|--:|--:|")
        for covers, text, planted in contracts:
            for title, server, checkout in (each for each in readers if each[2]):
                (file := Path(scratch, "c.odcs.yaml")).write_text(f"{text}servers: [{{server: lake, {server}}}]\n")
                os.environ["PYTHONPATH"] = str(checkout)
                run = timed([CONTRACTS, "test", str(file), "--format", "json", "--now", "2026-12-25"])
                print(f"| {covers} | {title} | {run.cpu:.1f} | {run.megabytes:,.0f} |", flush=True)
                if (faults := found("ours", run)) != planted or (checkout == here and run.megabytes >= 1000):
                    print(f"It found {faults}, and should find {planted} in under 1 GB.", file=sys.stderr)
                    good = False
    return 0 if good else 1


if __name__ == "__main__":
    sys.exit(main())
