"""Writes a benchmark's tables: python workload.py faulty|clean|wide ROWS FOLDER."""

import json
import sys
from pathlib import Path

import duckdb


def orders(rows: int, folder: Path, faulty: bool) -> None:
    """The planted faults are the same at every size, and spread over the whole table."""

    def planted(offset: int, count: int) -> str:
        return f"i IN ({', '.join(str(k * (rows // 10) + offset) for k in range(count))})" if faulty else "false"

    def pick(salt: int, values: list[str]) -> str:
        return f"{values}[1 + (hash(i * 7 + {salt}) % {len(values)})::INT]"

    regions, statuses = ["NA", "EMEA", "APAC", "LATAM"], ["new", "paid", "shipped", "delivered", "cancelled"]
    currencies = ["USD", "EUR", "GBP", "JPY", "BRL", "INR"]
    duckdb.sql("SELECT i::INT AS customer_id FROM range(1, 200001) t(i)").write_parquet(f"{folder}/customers.parquet")
    duckdb.sql(f"""
        SELECT
            'ORD-' || upper(md5(if({planted(11, 3)}, i - 5, i)::VARCHAR)[1:16]) AS order_id,
            if({planted(21, 4)}, 900000, 1 + hash(i, 1) % 200000)::INT AS customer_id,
            if({planted(31, 5)}, 'MARS', {pick(2, regions)}) AS region,
            if({planted(41, 2)}, NULL, {pick(3, statuses)}) AS status,
            if({planted(51, 7)}, -5, (1 + hash(i * 7 + 4) % 500000) / 100)::DECIMAL(12, 2) AS amount,
            if({planted(61, 6)}, 'us1', {pick(5, currencies)}) AS currency,
            CASE WHEN {planted(71, 8)} THEN 'not-an-email' WHEN i % 500 = 499 THEN NULL
                 ELSE 'user.' || hash(i, 1) % 200000 || '@example.com' END AS email,
            if({planted(81, 9)}, 5000, 1 + hash(i * 7 + 6) % 100)::INT AS quantity,
            TIMESTAMP '2026-12-24' - to_seconds(({rows} - i) * 31536000 // {rows}) AS created_at,
            created_at + to_seconds((hash(i * 7 + 7) % 3600)::BIGINT) AS updated_at
        FROM range({rows}) t(i)
    """).write_parquet(f"{folder}/orders.parquet")


def wide(rows: int, folder: Path) -> None:
    """1,000 columns with three clauses each, besides their types. Three rows break one range."""
    columns, properties = [], []
    for n in range(1000):
        value = f"if(i < {3 * (n == 0)}, -2, hash(i, {n}) % 500 * 2)::INT"
        columns.append(f"'v' || {value} AS c{n}" if n % 4 == 3 else f"{value} AS c{n}")
        options = {"maxLength": 8, "pattern": "^v[0-9]+$"} if n % 4 == 3 else {"minimum": 0, "multipleOf": 2}
        logical = "string" if n % 4 == 3 else "integer"
        properties.append({"name": f"c{n}", "logicalType": logical, "required": True, "logicalTypeOptions": options})
    duckdb.sql(f"SELECT {', '.join(columns)} FROM range({rows}) t(i)").write_parquet(f"{folder}/wide.parquet")
    head = {"apiVersion": "v3.1.0", "kind": "DataContract", "id": "wide", "version": "1.0.0", "status": "active"}
    contract = head | {"schema": [{"name": "wide", "properties": properties}]}
    (folder / "wide.odcs.yaml").write_text(json.dumps(contract, indent=1))


if __name__ == "__main__":
    kind, size, target = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
    target.mkdir(parents=True, exist_ok=True)
    if kind == "wide":
        wide(size, target)
    else:
        orders(size, target, faulty=kind == "faulty")
