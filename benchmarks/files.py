"""Time and peak memory of `contracts test` on files, at one size and at ten times that.

    python benchmarks/files.py            every shape of input
    python benchmarks/files.py --large    a CSV file of 2 GB; exits 1 if it takes 1 GB of memory or more

Each figure is one whole process, start-up included. The first line is the start-up alone.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
import openpyxl

Properties = list[dict[str, Any]]
Maker = Callable[[Path, int], tuple[Path, Properties]]

ORDERS: Properties = [
    {"name": "order_id", "logicalType": "string", "required": True, "unique": True},
    {"name": "region", "logicalType": "string", "enum": [{"value": region} for region in ("EU", "US", "AP")]},
    {"name": "qty", "logicalType": "integer", "logicalTypeOptions": {"minimum": 1}},
    {"name": "amount", "logicalType": "number", "logicalTypeOptions": {"exclusiveMinimum": 0}},
    {"name": "placed", "logicalType": "timestamp", "required": True},
    {"name": "paid", "logicalType": "boolean"},
    {"name": "note", "logicalType": "string", "logicalTypeOptions": {"maxLength": 80}},
]
ROWS = """SELECT 'order-' || i AS order_id, ['EU', 'US', 'AP'][i % 3 + 1] AS region, i % 9 + 1 AS qty,
    ((i % 99991 + 1) / 100)::DECIMAL(9, 2) AS amount, TIMESTAMP '2030-01-13' + to_seconds(i) AS placed,
    i % 2 = 0 AS paid, 'für ' || md5(i::VARCHAR) AS note FROM range({rows}) r(i)"""
GERMAN = f"""SELECT * REPLACE (replace(amount::VARCHAR, '.', ',') AS amount,
    strftime(placed, '%d.%m.%Y %H:%M:%S') AS placed) FROM ({ROWS})"""
LARGE_ROWS = 22_000_000


def copied(name: str, options: str, query: str = ROWS) -> Maker:
    def make(folder: Path, rows: int) -> tuple[Path, Properties]:
        duckdb.connect().execute(f"COPY ({query.format(rows=rows)}) TO ? ({options})", [str(folder / name)])
        return folder / name, ORDERS

    return make


def irregular(folder: Path, rows: int) -> tuple[Path, Properties]:
    """One last line of spaces sends the whole file down the row-by-row path."""
    path, properties = copied("a.csv", "FORMAT csv")(folder, rows)
    with path.open("a") as file:
        file.write("  \n")
    return path, properties


def workbook(folder: Path, rows: int) -> tuple[Path, Properties]:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in [[column["name"] for column in ORDERS], *duckdb.sql(ROWS.format(rows=rows)).fetchall()]:
        sheet.append(row)
    book.save(folder / "a.xlsx")
    return folder / "a.xlsx", ORDERS


def wide(folder: Path, columns: int) -> tuple[Path, Properties]:
    kinds = [("integer", "1"), ("number", "1.5"), ("date", "25.03.2030"), ("string", "a")] * (columns // 4)
    row = ",".join(cell for _, cell in kinds) + "\n"
    (folder / "a.csv").write_text(",".join(f"c{n}" for n in range(columns)) + "\n" + row * 100)
    return folder / "a.csv", [{"name": f"c{n}", "logicalType": kind} for n, (kind, _) in enumerate(kinds)]


def partitioned(kind: str) -> Maker:
    def make(folder: Path, files: int) -> tuple[Path, Properties]:
        query = f"SELECT *, row_number() OVER () % {files} AS part FROM ({ROWS.format(rows=files * 100)})"
        duckdb.connect().execute(f"COPY ({query}) TO ? (FORMAT {kind}, PARTITION_BY part)", [str(folder / "parts")])
        return folder / "parts", ORDERS

    return make


SHAPES: dict[str, tuple[Maker, int, str]] = {
    "csv": (copied("a.csv", "FORMAT csv"), 200_000, "rows"),
    "csv, gzipped": (copied("a.csv.gz", "FORMAT csv"), 200_000, "rows"),
    "csv, German spellings": (copied("a.csv", "FORMAT csv, DELIMITER ';'", GERMAN), 100_000, "rows"),
    "csv, irregular": (irregular, 100_000, "rows"),
    "json lines": (copied("a.jsonl", "FORMAT json"), 100_000, "rows"),
    "json array": (copied("a.json", "FORMAT json, ARRAY true"), 100_000, "rows"),
    "xlsx": (workbook, 5_000, "rows"),
    "csv, wide": (wide, 100, "columns"),
    "csv, folder": (partitioned("csv"), 100, "files"),
    "parquet, folder": (partitioned("parquet"), 100, "files"),
}


def measure(name: str, make: Maker, size: int, unit: str) -> float:
    """Prints one line, and gives the peak memory in MB."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        # In a process of its own, since a child starts with the peak memory of its parent.
        if not (maker := os.fork()):
            _, properties = make(folder, size)
            head = {"apiVersion": "v3.2.0", "kind": "DataContract", "id": "c", "version": "1.0.0", "status": "active"}
            contract = head | {"schema": [{"name": "t", "properties": properties}]}
            (folder / "c.odcs.json").write_text(json.dumps(contract))
            os._exit(0)
        os.waitpid(maker, 0)
        (data,) = (path for path in folder.iterdir() if path.name != "c.odcs.json")
        megabytes = sum(path.stat().st_size for path in [data, *data.rglob("*")] if path.is_file()) / 1e6
        command = [Path(sys.executable).with_name("contracts"), "test", folder / "c.odcs.json", "--data", data]
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        wall = time.perf_counter() - start
    if status:
        sys.exit(f"{name}: the data holds, yet the command exited with {os.waitstatus_to_exitcode(status)}")
    cpu, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    print(f"| {name} | {size:,} {unit} | {megabytes:,.0f} | {cpu:.1f} | {wall:.1f} | {peak:,.0f} |", flush=True)
    return peak


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=f"any of: {'; '.join(SHAPES)}")
    parser.add_argument("--large", action="store_true")
    arguments = parser.parse_args()
    print("| input | size | MB on disk | CPU s | wall s | peak MB |\n|---|---|---|---|---|---|", flush=True)
    measure("csv", SHAPES["csv"][0], 1, "row")
    if arguments.large:
        return int(measure("csv", SHAPES["csv"][0], LARGE_ROWS, "rows") >= 1_000)
    for name in arguments.shapes or SHAPES:
        make, size, unit = SHAPES[name]
        for factor in (1, 10):
            measure(name, make, size * factor, unit)
    return 0


if __name__ == "__main__":
    sys.exit(main())
