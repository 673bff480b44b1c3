"""The gate finds readers in manifests that real dbt wrote, and in Dagster definitions."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from contracts_dagster.model.document import MAX_BYTES
from tests.contract_files import contract_text
from tests.evolution.project import MIGRATION, consumer

ID = {"name": "id", "logicalType": "integer", "primaryKey": True}
AMOUNT = {"name": "amount", "logicalType": "number", "description": "Net"}
REGION = {"name": "region", "logicalType": "string"}
GROSS = AMOUNT | {"description": "Gross"}
SOURCE = "{{ source('shop', 'sales') }}"
PROJECT = {
    "dbt_project.yml": "{name: bi, profile: bi, flags: {send_anonymous_usage_stats: false}}",
    "profiles.yml": """bi: {target: t, outputs: {t: {type: duckdb, path: bi.duckdb,
        config_options: {autoinstall_known_extensions: false}}}}""",
    "models/staged.sql": f"WITH orders AS (SELECT * FROM {SOURCE}) SELECT id, amount AS net, region FROM orders",
    "models/large.sql": "{{ config(materialized='ephemeral') }} SELECT id FROM {{ ref('staged') }} WHERE net > 9",
    "models/large_ids.sql": "SELECT id FROM {{ ref('large') }}",
    "models/regions.sql": "SELECT DISTINCT region FROM {{ ref('staged') }}",
    "models/revenue.sql": "{{ config(alias='Net Revenue') }} SELECT sum(net) AS total FROM {{ ref('staged') }}",
    "models/copied.sql": "SELECT * FROM {{ ref('revenue') }}",
    "models/picked.sql": f"SELECT COLUMNS('a.*') FROM {SOURCE}",
    "models/outright.sql": "SELECT amount FROM raw.orders",
    "models/unrelated.sql": "WITH orders AS (SELECT 1 AS amount) SELECT amount FROM orders",
    "models/scored.py": "def model(dbt, session):\n    return dbt.ref('revenue')\n",
    "models/schema.yml": """
sources: [{name: shop, schema: raw, tables: [{name: sales, identifier: orders}]}]
models: [{name: revenue, config: {meta: {owner: "finance: EU"}}, columns: [{name: total, data_tests: [not_null]}]}]
exposures:
  - {name: board, type: dashboard, owner: {name: Kim}, depends_on: ["ref('copied')"]}
  - {name: atlas, type: dashboard, owner: {name: Kim}, depends_on: ["ref('regions')"]}
""",
}
BY_COLUMN = {"staged", "large", "large_ids", "revenue", "copied", "outright"}
OF_AMOUNT = dict.fromkeys(BY_COLUMN, "column") | dict.fromkeys(("picked", "scored", "board"), "table")


def orders(*columns, table=None, **top):
    return contract_text({"orders": {"properties": list(columns or (ID, AMOUNT, REGION)), **(table or {})}}, top)


@pytest.fixture(scope="module")
def dbt(tmp_path_factory):
    """`parsed.json` and `target/manifest.json`, from one process: dbt is slow to start."""
    folder = tmp_path_factory.mktemp("dbt")
    for name, text in PROJECT.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    script = """
import shutil
from dbt.cli.main import dbtRunner
assert dbtRunner().invoke(["parse"]).success
shutil.copy("target/manifest.json", "parsed.json")
assert dbtRunner().invoke(["compile"]).success
"""
    subprocess.run([sys.executable, "-c", script], cwd=folder, check=True)
    return folder


@pytest.fixture
def reworded(project):
    project.commit({"c.odcs.yaml": orders()})
    project.write({"c.odcs.yaml": orders(ID, GROSS, REGION)})
    return project


def gate(project, *arguments):
    result = project.gate("--format", "json", *arguments)
    assert result.code != 2, result.said
    return json.loads(result.out)


def readers(project, *arguments):
    return {reader["name"]: reader["reads"][0]["traced"] for reader in gate(project, *arguments)["readers"]}


def paste(project, *arguments):
    for offer in (reader["consumer"] for reader in gate(project, *arguments)["readers"]):
        assert not offer["exists"]
        Path(offer["file"]).write_text(offer["text"])


@pytest.mark.slow
def test_a_compiled_manifest_is_traced_by_column(reworded, dbt):
    assert readers(reworded, "--dbt", dbt) == OF_AMOUNT
    said = reworded.gate("--dbt", dbt).out
    assert "The model revenue (bi, finance: EU) reads orders.amount of c@1 (by column), through staged." in said
    assert "and may read orders.amount (by table: the SQL of picked has COLUMNS())." in said
    file = 'consumer: large_ids\nuses:\n  - contract: c\n    version: "^1.0"\n    columns: [orders.id, orders.amount]'
    assert f"register it in contracts/large_ids.consumer.yaml:\n{file}\n" in said
    assert "```\n  consumer: large_ids\n" in reworded.gate("--dbt", dbt, "--format", "markdown").out


@pytest.mark.slow
@pytest.mark.parametrize("physical", ["raw.orders", "${RAW}.orders"])
def test_a_qualified_name_need_not_end_in_the_objects_name(project, dbt, physical):
    def sales(*columns):
        return {"c.odcs.yaml": contract_text({"bought": {"physicalName": physical, "properties": list(columns)}})}

    project.commit(sales(ID, AMOUNT, REGION))
    project.write(sales(ID, GROSS, REGION))
    assert readers(project, "--dbt", dbt) == OF_AMOUNT


def test_a_manifest_may_be_larger_than_any_contract(reworded, dbt, tmp_path):
    manifest = json.loads((dbt / "target/manifest.json").read_text())
    manifest["docs"]["doc.bi.long"] = {"block_contents": "x" * MAX_BYTES}
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    assert readers(reworded, "--dbt", tmp_path / "manifest.json") == OF_AMOUNT


def test_a_parsed_manifest_is_traced_by_table(reworded, dbt):
    found = gate(reworded, "--dbt", dbt / "parsed.json")["readers"]
    assert {reader["name"] for reader in found} == {*OF_AMOUNT, "regions", "atlas"}
    assert {(read["traced"], read["why"]) for reader in found for read in reader["reads"]} == {
        ("table", "the manifest has no compiled SQL: run `dbt compile`")
    }


@pytest.mark.parametrize("manifest", ["parsed.json", "target/manifest.json"])
def test_the_offered_files_lint_and_register_their_readers(reworded, dbt, manifest):
    found = readers(reworded, "--dbt", dbt / manifest)
    paste(reworded, "--dbt", dbt / manifest)
    after = gate(reworded, "--dbt", dbt / manifest)
    assert after["readers"] == []
    assert {objection["rule"] for objection in after["objections"]} == {"breaking-change"}
    assert set(after["contracts"][0]["changes"][0]["hurts"]) == set(found)
    linted = reworded.cli("lint", "contracts")
    assert (linted.code, ".consumer.yaml" in linted.said) == (0, False)


def test_a_consumer_speaks_only_for_the_columns_that_it_lists(reworded, dbt):
    reworded.write({"a.consumer.yaml": consumer("Large-IDs", columns=["orders.amount"])})
    reworded.write({"b.consumer.yaml": consumer("revenue", columns=["orders.id"])})
    found = {reader["name"]: reader["consumer"] for reader in gate(reworded, "--dbt", dbt)["readers"]}
    assert found.keys() == OF_AMOUNT.keys() - {"large_ids"}
    assert (found["revenue"]["file"], found["revenue"]["exists"]) == ("contracts/b.consumer.yaml", True)
    assert found["revenue"]["text"].endswith("columns: [orders.id, orders.amount]")
    reworded.write({"project.consumer.yaml": consumer("bi", columns=())})
    assert readers(reworded, "--dbt", dbt) == {}


def test_a_harmless_change_has_no_readers_and_a_new_table_has_all(project, dbt):
    project.commit({"c.odcs.yaml": orders()})
    project.write({"c.odcs.yaml": orders(ID, AMOUNT, REGION, {"name": "note"}, version="1.1.0")})
    assert readers(project, "--dbt", dbt) == {}
    project.write({"v2.odcs.yaml": orders(ID, table={"physicalName": "orders_v2"}, version="2.0.0", **MIGRATION)})
    assert readers(project, "--dbt", dbt).keys() == {*OF_AMOUNT, "regions", "atlas"}
    assert gate(project, "--dbt", dbt)["status"] == "pass"


def test_changed_values_have_readers(project, dbt):
    project.commit({"c.odcs.yaml": orders()})
    for file, amount in (("main.duckdb", 8), ("branch.duckdb", 10)):
        with duckdb.connect(file) as db:
            db.execute(f"CREATE TABLE orders AS SELECT 1 AS id, {amount} AS amount, 'EU' AS region")
    assert readers(project, "--dbt", dbt, "--data", "branch.duckdb", "--against", "main.duckdb") == OF_AMOUNT


def test_a_table_that_the_manifest_lacks_is_said_to_be_unknown(project, dbt):
    servers = [{"server": "prod", "type": "duckdb", "database": "w.duckdb", "schema": "archive"}]
    project.commit({"c.odcs.yaml": orders(servers=servers)})
    project.write({"c.odcs.yaml": orders(ID, GROSS, REGION, servers=servers)})
    found = gate(project, "--dbt", dbt)
    assert (found["readers"], found["unlocated"]) == ([], ["c@1: orders"])
    assert "its readers are unknown" in project.gate("--dbt", dbt).out


def test_a_source_of_one_project_follows_the_model_of_another(reworded, dbt):
    total = {"resource_type": "source", "name": "total", "identifier": "Net Revenue", "schema": "main"}
    tax = {"resource_type": "model", "name": "tax", "depends_on": {"nodes": ["source.tax.bi.total"]}}
    tax["compiled_code"] = 'SELECT total / 5 AS due FROM main."Net Revenue"'
    other = {
        "metadata": {"project_name": "tax"},
        "sources": {"source.tax.bi.total": total},
        "nodes": {"model.tax.tax": tax},
    }
    Path("tax.json").write_text(json.dumps(other))
    assert readers(reworded, "--dbt", "tax.json", "--dbt", dbt) == OF_AMOUNT | {"tax": "column"}


def test_a_model_with_the_name_of_its_source_is_still_a_reader(reworded, dbt):
    manifest = json.loads((dbt / "target" / "manifest.json").read_text())
    manifest["nodes"]["model.bi.picked"]["alias"] = "orders"
    Path("manifest.json").write_text(json.dumps(manifest))
    assert readers(reworded, "--dbt", "manifest.json") == OF_AMOUNT


def test_a_model_that_writes_its_own_source_is_followed_round(reworded, dbt):
    manifest = json.loads((dbt / "target" / "manifest.json").read_text())
    manifest["nodes"]["model.bi.copied"] |= {"alias": "orders", "schema": "raw"}
    Path("manifest.json").write_text(json.dumps(manifest))
    assert readers(reworded, "--dbt", "manifest.json").keys() >= OF_AMOUNT.keys()


@pytest.mark.parametrize("fault", ["absent", "cut", "empty", "list", "results", "node lost"])
def test_an_unreadable_manifest_is_no_verdict(project, dbt, fault):
    project.commit({"c.odcs.yaml": orders()})
    whole = (dbt / "parsed.json").read_text()
    lacking = json.dumps(json.loads(whole) | {"sources": {}})
    texts = {"cut": whole[:900], "empty": '{"metadata": {}}', "list": "[]", "node lost": lacking}
    if fault == "results":
        shutil.copy(dbt / "target" / "run_results.json", "manifest.json")
    elif fault != "absent":
        Path("manifest.json").write_text(texts[fault])
    result = project.gate("--dbt", "manifest.json")
    assert (result.code, "Run `dbt compile`" in result.err) == (2, True)


DEFINITIONS = """
import dagster as dg
import contracts_dagster as cd
from dagster_duckdb import DuckDBResource

print("loading")
contracts = cd.load_contracts("contracts")

def made_of(parent, **columns):
    deps = {own: [dg.TableColumnDep(dg.AssetKey(parent), name)] for own, name in columns.items()}
    return {"deps": [parent], "metadata": {"dagster/column_lineage": dg.TableColumnLineage(deps)}}

@cd.contract_asset(contracts["c"])
def sales(): ...
@dg.asset(**made_of("sales", net="amount", place="region"), owners=["team:bi"])
def mart(): ...
@dg.asset(**made_of("mart", place="place"))
def places(): ...
@dg.asset(deps=[places])
def atlas(): ...
@dg.asset(deps=[mart], key_prefix="ml")
def forecast(): ...

resources = {"duckdb": DuckDBResource(database="w.duckdb")}
plain = dg.Definitions(assets=[sales, mart, places, atlas, forecast], resources=resources)
defs = cd.enforce(plain, contracts)
"""


@pytest.mark.parametrize("target", ["shop_location/defs.py", "shop_location.defs", "shop_location/defs.py:plain"])
def test_assets_are_traced_by_their_column_lineage_or_by_table(reworded, target):
    Path("shop_location").mkdir()
    Path("shop_location/defs.py").write_text(DEFINITIONS)
    assert readers(reworded, "--definitions", target) == {"mart": "column", "ml/forecast": "table"}
    paste(reworded, "--definitions", target)
    assert readers(reworded, "--definitions", target) == {}


def test_assets_from_dbt_are_traced_by_their_sql(reworded, dbt):
    Path("defs.py").write_text(f"""
import dagster as dg
from dagster_dbt import dbt_assets

@dbt_assets(manifest={str(dbt / "target" / "manifest.json")!r})
def models(): ...
@dg.asset(deps=["copied"])
def mailed(): ...
@dg.asset(deps=["regions"])
def mapped(): ...
""")
    assert readers(reworded, "--definitions", "defs.py") == OF_AMOUNT | {"mailed": "table"}
    both = gate(reworded, "--definitions", "defs.py", "--dbt", dbt / "parsed.json")["readers"]
    assert sorted(reader["name"] for reader in both) == sorted([*OF_AMOUNT, "mailed"])


@pytest.mark.parametrize(
    ("target", "cause"),
    [("lost.py", "no such file"), ("lost", "ModuleNotFoundError"), ("exits.py", "SystemExit"), ("bare.py:x", "no `x`")],
)
def test_definitions_that_do_not_load_are_no_verdict(reworded, target, cause):
    Path("exits.py").write_text("raise SystemExit(0)")
    Path("bare.py").write_text("")
    result = reworded.gate("--definitions", target)
    assert (result.code, cause in result.err) == (2, True)
