"""Memory, time and traffic of `contracts test` on 10 million rows of Parquet in S3.

    python -m benchmarks.object_storage [--rows N]

It starts SeaweedFS (`weed`) on loopback, behind a proxy that counts. Each figure is one whole process.
It exits 1 if a run takes 1 GB of memory or more, or does not report exactly the planted faults.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.engine.run import CONTRACTS, HERE, PLANTED, found, tables, timed
from tests.object_stores import proxy_to, s3_variables, seaweedfs

UPLOAD = """
import sys, duckdb, pathlib
from tests.object_stores import new_s3_bucket
endpoint, folder = sys.argv[1], pathlib.Path(sys.argv[2])
query = f"SELECT *, created_at::DATE - dayofmonth(created_at)::INT + 1 AS month FROM '{folder}/orders.parquet'"
duckdb.execute("SET enable_progress_bar = false")
duckdb.execute(f"COPY ({query}) TO '{folder}/by_month' (FORMAT parquet, PARTITION_BY month)")
bucket = new_s3_bucket(endpoint)
for file in folder.rglob("*.parquet"):
    bucket.store.put(file.relative_to(folder).as_posix(), file)
print(bucket.url)
"""


def with_month(folder: Path) -> Path:
    """The contract with one more property, which the names of the folders hold as text."""
    text, last = (HERE / "orders.odcs.yaml").read_text(), "      - {name: updated_at,"
    assert last in text
    (file := folder / "by_month.odcs.yaml").write_text(
        text.replace(last, "      - {name: month, logicalType: date, required: true}\n" + last)
    )
    return file


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows, good = parser.parse_args().rows, True
    with tempfile.TemporaryDirectory() as scratch, seaweedfs() as endpoint, proxy_to(endpoint) as proxy:
        os.environ |= s3_variables(proxy.endpoint) | {"AWS_EC2_METADATA_DISABLED": "true"}
        folder = tables("faulty", rows, Path(scratch))
        # In a process of its own, since a child's peak memory starts from its parent's.
        url = subprocess.check_output([sys.executable, "-c", UPLOAD, endpoint, folder], text=True).strip()
        print(f"{rows:,} rows in {(folder / 'orders.parquet').stat().st_size / 1e6:.0f} MB")
        print("| Data | CPU s | Peak MB | Requests | MB fetched |\n|---|--:|--:|--:|--:|")
        for title, contract, top, orders in [
            ("one local file", HERE / "orders.odcs.yaml", folder, "orders.parquet"),
            ("one object", HERE / "orders.odcs.yaml", url, "orders.parquet"),
            ("Hive folders by month, with their key declared", with_month(folder), url, "by_month"),
        ]:
            proxy.requests.clear()
            data = [f"--data=orders={top}/{orders}", f"--data=customers={top}/customers.parquet"]
            run = timed([CONTRACTS, "test", str(contract), "--format", "json", "--now", "2026-12-25", *data])
            fetched = sum(each.received for each in proxy.requests) / 1e6
            print(f"| {title} | {run.cpu:.1f} | {run.megabytes:.0f} | {len(proxy.requests):,} | {fetched:.0f} |")
            if (faults := found("ours", run)) != PLANTED["faulty"] or run.megabytes >= 1000:
                print(f"It found {faults}, and should find {PLANTED['faulty']} in under 1 GB.", file=sys.stderr)
                good = False
    return 0 if good else 1


if __name__ == "__main__":
    sys.exit(main())
