"""How long `contracts catalog` takes on many contracts.

    python benchmarks/catalog.py [--contracts 500] [--history DAYS] [--keep FOLDER]

Each contract has 12 columns, 27 clauses and three SLAs, and is fed by one before it. One in five has a consumer.
The folder is a git repository. With --history, a Dagster instance holds a verdict a day for each contract.
"""

import argparse
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml

from contracts_dagster import load_contracts
from contracts_dagster.model.verdict import Outcome, Verdict

COLUMNS = {
    "id": {"logicalType": "string", "primaryKey": True},
    "customer_id": {"logicalType": "string", "required": True, "logicalTypeOptions": {"pattern": "^C[0-9]{8}$"}},
    "email": {"logicalType": "string", "classification": "restricted", "logicalTypeOptions": {"format": "email"}},
    "region": {"logicalType": "string", "enum": [{"value": code} for code in ("EU", "US", "AP")]},
    "status": {"logicalType": "string", "required": True},
    "amount": {"logicalType": "number", "physicalType": "DECIMAL(12,2)", "logicalTypeOptions": {"minimum": 0}},
    "quantity": {"logicalType": "integer", "logicalTypeOptions": {"minimum": 1, "maximum": 99}},
    "discount": {
        "logicalType": "number",
        "quality": [{"metric": "nullValues", "unit": "percent", "mustBeLessThan": 5}],
    },
    "note": {"logicalType": "string", "logicalTypeOptions": {"maxLength": 200}},
    "is_gift": {"logicalType": "boolean"},
    "due_on": {"logicalType": "date"},
    "created_at": {"logicalType": "timestamp", "required": True},
}


def write_contracts(folder, count):
    chance = random.Random(1)
    for n in range(count):
        table, source = f"table_{n}", f"table_{chance.randrange(n)}" if n % 25 else f"system_{n}"
        columns = [
            {
                "name": name,
                "description": f"What {name} means in table {n}.",
                "transformSourceObjects": [source],
                **keys,
            }
            for name, keys in COLUMNS.items()
        ]
        drift = {"type": "custom", "engine": "drift", "implementation": {"measure": "rowCount"}}
        contract = {
            "apiVersion": "v3.2.0",
            "kind": "DataContract",
            "id": f"contract-{n}",
            "version": "1.0.0",
            "status": "active",
            "team": {"name": f"team-{n % 20}"},
            "description": {"purpose": f"Purpose {n}."},
            "schema": [{"name": table, "properties": columns, "quality": [drift]}],
            "slaProperties": [
                {"property": "latency", "value": 2, "unit": "d", "element": f"{table}.created_at"},
                {"property": "retention", "value": 2, "unit": "y", "element": f"{table}.created_at"},
                {"property": "timeToRepair", "value": 4, "unit": "h"},
            ],
        }
        (folder / f"contract-{n}.odcs.yaml").write_text(yaml.safe_dump(contract, sort_keys=False))
        if n % 5 == 0:
            consumer = {"consumer": f"consumer-{n}", "uses": [{"contract": f"contract-{n}", "version": "^1.0"}]}
            (folder / f"consumer-{n}.consumer.yaml").write_text(yaml.safe_dump(consumer))
    git = ["git", "-C", folder, "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Add contracts"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)


def write_history(folder, home, days):
    from contracts_dagster.orchestration.event_log.instance import open_instance
    from contracts_dagster.orchestration.event_log.verdicts import record

    home.mkdir()
    (home / "dagster.yaml").write_text("telemetry: {enabled: false}\n")
    chance, now = random.Random(2), datetime.now(UTC)
    with open_instance(home) as instance:
        for contract in load_contracts(folder):
            table = contract.table().name
            for day in reversed(range(days)):
                broken = "amount.range" if chance.random() < 0.02 else None
                outcomes = tuple(
                    Outcome(name=clause.name, status="fail", value=3, message="3 rows have amount < 0")
                    if clause.name == broken
                    else Outcome(name=clause.name, status="pass", value=0)
                    for clause in contract.clauses
                )
                about = {"contract": contract.id, "version": "1.0.0", "object": table, "asset": table}
                record(instance, Verdict(**about, at=now - timedelta(days=day), outcomes=outcomes, rows=1000))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--contracts", type=int, default=500)
    parser.add_argument("--history", type=int, default=0, metavar="DAYS")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="work in this new folder, and leave it there")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = options.keep or Path(scratch)
        (folder := root / "contracts").mkdir(parents=True)
        write_contracts(folder, options.contracts)
        if options.history:
            write_history(folder, root / "home", options.history)
        environment = os.environ | {"DAGSTER_HOME": str(root / "home") if options.history else ""}
        command = [Path(sys.executable).with_name("contracts"), "catalog", folder, "--output", root / "site"]
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        subprocess.run(command, check=True, env=environment)
        wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        sizes = [path.stat().st_size for path in (root / "site").rglob("*") if path.is_file()]
        print(f"{wall:.1f} s wall, {cpu:.1f} s CPU; {len(sizes):,} files, {sum(sizes) / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
