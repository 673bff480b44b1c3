import json
import subprocess
import sys

import pytest
import yaml

from contracts_dagster import load_contracts
from contracts_dagster.formats import export
from contracts_dagster.model.problems import ContractError
from tests.contract_files import contract
from tests.formats.samples import FLAT, NESTED, column, imported, promises

JINJA = "{{ exceptions.raise_compiler_error('ran') }} {% if %} {# x"
SELECT = """select 'o1' as id, 'paid' as status, 19.99::decimal(7,2) as amount, 2 as quantity, 0.5::double as weight,
    'a@example.com' as email, 'note' as note, 'L''' as size, true as gift, date '2030-03-01' as day, now() as "at",
    time '09:30' as opens, {'zip': '01', 'floor': 1::bigint} as address, [{'sku': 'a'}] as lines,
    map {'x': 1::bigint} as counts, 7::bigint as "Customer ID" """
THEIRS = """
groups: [{name: finance, owner: {name: ledger-team}}]
sources:
  - name: shop
    tables:
      - name: raw
        columns: [{name: n, data_type: int, data_tests: [{not_null: {config: {enabled: true}}}]}]
models:
  - name: ledger
    latest_version: 2
    config: {group: finance}
    columns:
      - name: entry
        description: Counts up.
        data_type: bigint
        data_tests:
          - unique
          - not_null: {config: {severity: warn}}
          - accepted_values: {arguments: {values: [1, 2], quote: false}, config: {where: entry > 5}}
      - {name: legacy, data_type: text}
    versions:
      - {v: 1, deprecation_date: 2999-01-01}
      - {v: 2, columns: [{include: all, exclude: [legacy]}]}
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A dbt project that was built once, with two good models, one that breaks its contract, and some of its own."""
    folder = tmp_path_factory.mktemp("dbt")
    link = column("Customer ID", "integer", relationships=[{"to": "customers.id"}], description=JINJA)
    customers = {"properties": [column("id", "integer", primaryKey=True)]}
    tables = {
        "orders": {"properties": [*FLAT, *NESTED, link]},
        "customers": customers,
        "broken": {"properties": FLAT[1:2]},
    }
    source = contract(tables, top={"team": {"name": "shop-team"}})
    profile = {"p": {"target": "t", "outputs": {"t": {"type": "duckdb", "path": str(folder / "shop.duckdb")}}}}
    files = {
        "dbt_project.yml": "{name: shop, profile: p, flags: {send_anonymous_usage_stats: false}}",
        "profiles.yml": yaml.safe_dump(profile),
        "models/contract.yml": export(source, "dbt").content.decode(),
        "models/theirs.yml": THEIRS,
        "models/orders.sql": SELECT,
        "models/customers.sql": "select 7::bigint as id",
        "models/broken.sql": "select 'lost' as status",
        "models/ledger_v1.sql": "select 1 as entry, 'x' as legacy",
        "models/ledger_v2.sql": "select 1 as entry",
    }
    (folder / "models").mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    command = [
        sys.executable,
        "-m",
        "dbt.cli.main",
        "build",
        "--profiles-dir",
        ".",
        "-s",
        "orders",
        "customers",
        "broken",
    ]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert (folder / "target/run_results.json").exists(), done.stdout + done.stderr
    return folder, source


@pytest.mark.slow
def test_dbt_builds_what_keeps_the_contract_and_refuses_what_does_not(project):
    results = json.loads((project[0] / "target/run_results.json").read_text())["results"]
    statuses = {result["unique_id"].split(".")[2]: result["status"] for result in results}
    assert statuses.pop("broken") == "error", results
    kept = {name: status for name, status in statuses.items() if "broken" not in name}
    assert set(kept.values()) == {"success", "pass"}, results
    assert {name.split("_")[0] for name in kept} == {"orders", "customers", "accepted", "unique", "relationships"}


def test_the_manifest_gives_the_contract_back(project):
    folder, source = project
    back, _ = imported("dbt", folder, "orders", "customers")
    names = ["id.required", "status.enum", "amount.type", "email.unique", "address.zip.type", "primary_key"]
    wanted = {clause.promise for clause in source.clauses_of(source.tables[0]) if clause.name in names}
    assert len(wanted) == len(names)
    assert wanted | {"size is one of S, L'", "Customer ID is found in customers (id)"} <= promises(back)
    assert (back.owner, back.tables[0].column("Customer ID").description) == ("shop-team", JINJA)


def test_what_comes_back_passes_on_what_dbt_built(project, cli, tmp_path):
    folder, _ = project
    target = tmp_path / "c.odcs.yaml"
    assert (
        cli(
            "import",
            "dbt",
            folder / "target/manifest.json",
            "--object",
            "orders",
            "--object",
            "customers",
            "-o",
            target,
        ).code
        == 0
    )
    result = cli("test", target, "--data", folder / "shop.duckdb", "--format", "json")
    assert json.loads(result.out)["status"] == "pass", result.out


@pytest.mark.slow
def test_versions_owners_and_tests_of_a_project(project):
    latest, notes = imported("dbt", project[0], "ledger")
    assert (latest.key, latest.owner, [c.name for c in latest.tables[0].columns]) == (
        "ledger@2",
        "ledger-team",
        ["entry"],
    )
    assert {(c.kind, c.severity) for c in latest.clauses} >= {("unique", "error"), ("metric", "warning")}
    (filtered,) = [clause.query for clause in latest.clauses if clause.kind == "sql"]
    assert ("entry > 5" in filtered, notes) == (True, [])
    first, _ = imported("dbt", project[0], "ledger.v1")
    assert (first.key, first.tables[0].physical_name, first.end_of_life.year in (2998, 2999)) == (
        "ledger@1",
        "ledger_v1",
        True,
    )
    assert "n is never null" in promises(imported("dbt", project[0], "shop.raw")[0])
    everything, notes = imported("dbt", project[0])
    assert (everything.id, len(everything.tables), everything.owner) == ("shop", 4, None)
    assert "several owners" in notes[0]


def test_each_model_version_and_source_gets_a_contract(project, cli, tmp_path):
    folder = tmp_path / "contracts"
    assert cli("import", "dbt", project[0], "--output-dir", folder, "--owner", "others").code == 0
    assert {each.key: each.owner for each in load_contracts(folder)} == {
        **dict.fromkeys(("ledger@1", "ledger@2"), "ledger-team"),
        **dict.fromkeys(("orders@1", "customers@1", "broken@1"), "shop-team"),
        "shop-raw@1": "others",
    }
    assert load_contracts(folder)["shop-raw"].tables[0].physical_name == "shop.raw"
    assert cli("lint", folder).code == 0
    assert cli("test", folder / "orders.odcs.yaml", "--data", project[0] / "shop.duckdb").code == 0


def test_a_models_own_file_is_refused_with_the_way_to_the_manifest(tmp_path):
    (tmp_path / "schema.yml").write_text("models: [{name: orders}]")
    with pytest.raises(ContractError, match="dbt parse"):
        imported("dbt", tmp_path / "schema.yml")
