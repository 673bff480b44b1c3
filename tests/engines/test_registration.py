"""An entry point is all that an engine needs: tests/outside has one in a package of its own."""

import json
import os
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import dagster as dg
import pandas as pd
import pytest

from contracts_dagster import contract_asset, enforce, load_contracts
from contracts_dagster.model.registrations import GROUP, entry_points
from contracts_sqlite.connection import SQLiteResource
from tests.contract_files import write_contract
from tests.engines.enrolment import ENGINES
from tests.engines.test_conformance import CASES, can_store
from tests.test_docs import blocks

ROOT = Path(__file__).parents[2]
QTY = {"name": "qty", "logicalType": "integer", "logicalTypeOptions": {"minimum": 0}}


def test_each_folder_is_an_entry_point():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"][GROUP]
    assert entry_points() == declared | {"sqlite": "contracts_sqlite:ENGINE"}


def test_the_outside_engine_is_in_the_conformance_suite():
    assert "sqlite" in [each.id for each in ENGINES]
    assert sum(can_store("sqlite", case.values[0]) for case in CASES) > len(CASES) / 2


def test_the_command_checks_its_server(cli, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as client:
        client.executescript("CREATE TABLE t (qty INT); INSERT INTO t VALUES (3), (-3)")
    even = QTY | {"logicalTypeOptions": {"minimum": 0, "multipleOf": 3}}
    server = {"server": "shop", "type": "custom", "format": "sqlite", "path": str(tmp_path / "shop.db")}
    path = write_contract(tmp_path / "c.yaml", top={"servers": [server]}, properties=[even])
    result = cli("test", path, "--format", "json")
    checks = {check["name"]: check for check in json.loads(result.out)["checks"]}
    assert (result.code, checks["qty.range"]["status"], checks["qty.range"]["value"]) == (1, "fail", 1)
    assert checks["qty.multiple_of"]["status"] == "error"
    assert "the SQLite engine has no operation MOD" in checks["qty.multiple_of"]["message"]


def test_dagster_publishes_to_it_and_a_bad_load_stops_the_child(tmp_path):
    contracts, seen = load_contracts(write_contract(tmp_path / "c.yaml", properties=[QTY])), []

    @contract_asset(contracts["c"], resource="shop")
    def t():
        return pd.DataFrame({"qty": loaded})

    @dg.asset
    def total(t: pd.DataFrame) -> None:
        seen.append(int(t.qty.sum()))

    resources = {"shop": SQLiteResource(str(tmp_path / "shop.db"))}
    defs = enforce(dg.Definitions(assets=[t, total], resources=resources), contracts, resource="shop")
    job, successes = defs.resolve_implicit_global_asset_job_def(), []
    with dg.DagsterInstance.ephemeral() as instance:
        for loaded in ([1, 2], [5, -1]):  # noqa: B007 - the asset reads it
            successes.append(job.execute_in_process(instance=instance, raise_on_error=False).success)
    assert (successes, seen) == ([True, False], [3])


def installed(folder, points, **modules):
    """Gives `contracts test`, in a process that finds a package with these entry points and modules."""
    (info := folder / "outside-0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: outside\nVersion: 0\n")
    (info / "entry_points.txt").write_text("\n".join([f"[{GROUP}]", *(f"{k} = {v}" for k, v in points.items())]))
    for name, source in modules.items():
        (folder / f"{name}.py").write_text(source)
    script = "import sys; from contracts_dagster.cli import main; sys.exit(main(sys.argv[1:]))"
    options = {"env": os.environ | {"PYTHONPATH": str(ROOT)}, "cwd": folder, "capture_output": True, "text": True}
    return lambda *arguments: subprocess.run([sys.executable, "-c", script, "test", *arguments], **options)


@pytest.mark.slow
def test_the_engine_in_the_manual_checks_a_table(tmp_path):
    texts = {language: text for language, _, text in blocks(ROOT / "docs" / "architecture.md")}
    points = tomllib.loads(texts["toml"])["project"]["entry-points"][GROUP]
    run = installed(tmp_path, points, contracts_tiny=texts["python"])
    with closing(sqlite3.connect(tmp_path / "shop.db")) as client:
        client.executescript("CREATE TABLE t (qty INT, n TINYINT); INSERT INTO t VALUES (3000000000, 200), (-3, 1)")
    # TINYINT is not among its types, so nothing may be assumed of its range.
    small = {"name": "n", "logicalType": "integer", "logicalTypeOptions": {"maximum": 150}}
    server = {"server": "shop", "type": "custom", "format": "tiny", "path": "shop.db"}
    path = write_contract(
        tmp_path / "c.yaml", top={"servers": [server]}, properties=[QTY | {"physicalType": "INTEGER"}, small]
    )
    checks = json.loads(run(path, "--format", "json").stdout)["checks"]
    assert {c["name"]: c["value"] for c in checks if c["status"] != "pass"} == {
        "qty.range": 1,
        "n.type": None,
        "n.range": None,
    }


@pytest.mark.slow
@pytest.mark.parametrize("source", ["import its_missing_driver", "ENGINE = 1"])
def test_an_engine_that_cannot_be_loaded_is_named_and_stops_no_other(source, tmp_path):
    run = installed(tmp_path, {"broken": "broken:ENGINE", "duckdb": "broken:ENGINE"}, broken=source)
    (tmp_path / "t.csv").write_text("qty\n1\n")
    server = {"server": "s", "type": "custom", "format": "broken"}
    path = write_contract(tmp_path / "c.yaml", top={"servers": [server]}, properties=[QTY])
    refused = run(path)
    assert refused.returncode == 2 and "The engine broken could not be loaded" in " ".join(refused.stderr.split())
    assert run(path, "--data", "t.csv").returncode == 0


def test_loading_the_engines_imports_no_driver():
    script = "import sys; from contracts_dagster.engines.registry import engines; engines(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True).stdout.split()
    assert "contracts_dagster.engines.spark.dialect" in modules
    assert {"dagster", "duckdb", "pandas", "psycopg", "pyarrow", "pyiceberg", "pyspark"}.isdisjoint(modules)
