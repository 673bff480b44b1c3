"""How long a large code location takes to load under `enforce`, beside the same checks written by hand.

python benchmarks/location.py [--contracts 500] [--repeat 3]

Each figure is the CPU time of a whole fresh process that imports, builds the Definitions, resolves every job and takes
the snapshot that a code server sends to the UI. Each contracted asset has 30 clauses and one child. The location
written by hand has one `multi_asset_check` an asset, with the same names, descriptions and blocking, and nothing else:
no contract files to read, no guard, no column schema, no schedule and no sensor.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

COLUMNS = 9
CONTRACT = """\
apiVersion: v3.2.0
kind: DataContract
id: contract-{n}
version: 1.0.0
status: active
team: {{name: team-{n}}}
slaProperties: [{{property: latency, value: 1, unit: h, element: table_{n}.at}}]
schema:
  - name: table_{n}
    properties:
      - {{name: at, logicalType: timestamp}}
"""
COLUMN = """\
      - name: c{i}
        description: Measure {i} of the row.
        logicalType: number
        required: true
        logicalTypeOptions: {{minimum: {i}}}
"""


def prepare(folder: Path, count: int) -> None:
    from contracts_dagster import load_contracts

    (folder / "contracts").mkdir()
    for n in range(count):
        text = CONTRACT.format(n=n) + "".join(COLUMN.format(i=i) for i in range(COLUMNS))
        (folder / "contracts" / f"{n}.odcs.yaml").write_text(text)
    clauses = load_contracts(folder / "contracts" / "0.odcs.yaml")["contract-0"].clauses
    assert len(clauses) == 30
    (folder / "checks.json").write_text(json.dumps([(c.name, c.promise, c.blocking) for c in clauses]))


def load(folder: Path, count: int, way: str) -> None:
    import dagster as dg
    from dagster._core.remote_representation.external_data import RepositorySnap
    from dagster_duckdb import DuckDBResource

    def write(duckdb: DuckDBResource) -> None: ...

    def check(duckdb: DuckDBResource): ...

    assets = [dg.asset(name=f"table_{n}")(write) for n in range(count)]
    assets += [dg.asset(name=f"mart_{n}", deps=[f"table_{n}"])(write) for n in range(count)]
    resources = {"duckdb": DuckDBResource(database=str(folder / "unused.duckdb"))}
    if way == "enforce":
        from contracts_dagster import enforce, load_contracts

        defs = enforce(dg.Definitions(assets, resources=resources), load_contracts(folder / "contracts"))
    else:
        written, checks = json.loads((folder / "checks.json").read_text()), []
        for n in range(count):
            specs = [dg.AssetCheckSpec(a, asset=f"table_{n}", description=b, blocking=c) for a, b, c in written]
            checks.append(dg.multi_asset_check(name=f"checks_{n}", specs=specs, can_subset=True)(check))
        defs = dg.Definitions(assets, asset_checks=checks, resources=resources)
    repository = defs.get_repository_def()
    repository.load_all_definitions()
    assert len(RepositorySnap.from_def(repository, defer_snapshots=True).asset_check_nodes or ()) == 30 * count


def measure(folder: Path, count: int, way: str) -> float:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    command = [sys.executable, __file__, "--contracts", str(count), "--load", str(folder), way]
    subprocess.run(command, check=True, env={**os.environ, "DAGSTER_DISABLE_TELEMETRY": "1"})
    return spent() - before


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contracts", type=int, default=500)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--load", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.load:
        warnings.simplefilter("ignore")
        load(Path(arguments.load[0]), arguments.contracts, arguments.load[1])
        return 0
    with tempfile.TemporaryDirectory() as folder:
        prepare(Path(folder), arguments.contracts)
        ways = ("by hand", "enforce")
        rounds = [[measure(Path(folder), arguments.contracts, way) for way in ways] for _ in range(arguments.repeat)]
    by_hand, enforced = map(statistics.median, zip(*rounds, strict=True))
    print(f"by hand {by_hand:.1f} s, enforce {enforced:.1f} s: {enforced / by_hand:.2f} times (the aim is at most 2)")
    return 0 if enforced <= 2 * by_hand else 1


if __name__ == "__main__":
    sys.exit(main())
