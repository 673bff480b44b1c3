import inspect
import os
import re
import subprocess
import sys
import uuid
from importlib import import_module
from pathlib import Path

import dagster as dg
import pytest

import contracts_dagster as cd
from tests.contract_files import write_contract
from tests.orchestration.shop import AMOUNT, BAD, frame

DEFS_YAML = """
type: contracts_dagster.ContractsComponent
attributes:
  contracts: contracts
  channels:
    orders-oncall: {type: pagerduty, env: ORDERS_PD_KEY}
"""
FILES = {
    "orders.py": "import dagster as dg\n@dg.asset\ndef orders() -> None: ...",
    "marts/defs.yaml": "type: dagster.FunctionComponent\n"
    "attributes: {execution: {fn: PACKAGE.build.revenue}, assets: [{key: revenue, deps: [orders]}]}",
    "resources.py": "import dagster as dg, dagster_duckdb as d\n@dg.definitions\ndef resources():\n"
    "    return dg.Definitions(resources={'duckdb': d.DuckDBResource(database='DATABASE')})",
}
BUILD = """
import dagster as dg
from contracts_dagster import ContractsComponent

def revenue(context): return dg.MaterializeResult()

class Counted(dg.Component):
    calls = []
    def __init__(self): self.calls.append("loaded")
    def build_defs(self, context):
        self.calls.append("built")
        return dg.Definitions()

class Wrapping(dg.Component):
    def build_defs(self, context): return ContractsComponent().build_defs(context)
"""
DEFINITIONS = """
import pathlib
import dagster as dg

@dg.definitions
def defs():
    loaded = dg.load_from_defs_folder(path_within_project=pathlib.Path(__file__).parent)
    assert dg.AssetCheckKey(dg.AssetKey("orders"), "amount.range") in loaded.resolve_asset_graph().asset_check_keys
    return loaded
"""
DEPLOYED = {
    "dbt/dbt_project.yml": "{name: shop, profile: shop, flags: {send_anonymous_usage_stats: false}}",
    "dbt/profiles.yml": """shop: {target: t, outputs: {t: {type: duckdb, path: shop.duckdb,
        config_options: {autoinstall_known_extensions: false}}}}""",
    "dbt/models/orders.sql": "SELECT 1 AS amount",
    "home/dagster.yaml": "telemetry: {enabled: false}",
    "home/dg.toml": "[cli.telemetry]\nenabled = false",
}


def lay_out(shop, files, below=""):
    """Gives the project's package."""
    package = f"project_{uuid.uuid4().hex}"
    (shop.folder / "pyproject.toml").write_text(
        f'[project]\nname = "shop"\nversion = "1"\n'
        f'[tool.dg]\ndirectory_type = "project"\n[tool.dg.project]\nroot_module = "{package}"'
    )
    defs = shop.folder / package / "defs"
    for name, text in files.items():
        (defs / below / name).parent.mkdir(parents=True, exist_ok=True)
        (defs / below / name).write_text(text.replace("DATABASE", shop.database).replace("PACKAGE", package))
    for folder in (defs.parent, defs):
        (folder / "__init__.py").touch()
    (defs.parent / "build.py").write_text(BUILD)
    return package


@pytest.mark.slow
@pytest.mark.parametrize("below", ["", "sales"])
def test_a_dg_project_adopts_contracts_from_a_defs_yaml(shop, monkeypatch, below):
    shop.contract({"support": [{"channel": "orders-oncall"}]})
    lay_out(shop, {**FILES, "defs.yaml": DEFS_YAML}, below)
    monkeypatch.syspath_prepend(shop.folder)

    shop.defs = dg.load_from_defs_folder(path_within_project=shop.folder)
    dg.Definitions.validate_loadable(shop.defs)
    assert shop.defs.resolve_sensor_def("contract_alerts")
    shop.write(frame(BAD))
    assert shop.run("orders").failed == {"amount.range"}
    assert "amount.range" in shop.run("revenue").errors


def test_the_component_takes_several_paths(shop, monkeypatch):
    shop.contract()
    write_contract(shop.folder / "vendor" / "c.odcs.yaml", properties=[AMOUNT])
    attributes = "{contracts: [contracts, vendor], elsewhere: [c]}"
    lay_out(shop, {**FILES, "defs.yaml": f"type: contracts_dagster.ContractsComponent\nattributes: {attributes}"})
    monkeypatch.syspath_prepend(shop.folder)
    with pytest.warns(UserWarning, match="No asset here depends on c@1"):
        defs = dg.load_from_defs_folder(path_within_project=shop.folder)
    assert dg.AssetCheckKey(dg.AssetKey("orders"), "amount.range") in defs.resolve_asset_graph().asset_check_keys


def test_the_component_takes_what_enforce_takes():
    assert set(cd.ContractsComponent.model_fields) == set(inspect.signature(cd.enforce).parameters) - {"defs"}


@pytest.mark.parametrize("type_", ["contracts_dagster.ContractsComponent", "PACKAGE.build.Wrapping"])
def test_components_below_are_found_by_others_and_loaded_once(shop, monkeypatch, type_):
    asking = "import dagster as dg\n@dg.definitions\ndef ask(context: dg.ComponentLoadContext):\n"
    asking += "    context.load_component('counted').calls.append('asked')\n    return dg.Definitions()"
    files = {"defs.yaml": f"type: {type_}", "counted/defs.yaml": "type: PACKAGE.build.Counted", "asking.py": asking}
    package = lay_out(shop, FILES | files)
    monkeypatch.syspath_prepend(shop.folder)
    assert dg.load_from_defs_folder(path_within_project=shop.folder).resolve_sensor_def("contract_alerts")
    assert import_module(f"{package}.build").Counted.calls == ["loaded", "asked", "built"]


@pytest.mark.slow
def test_resource_takes_a_mapping_with_nulls(shop, monkeypatch):
    shop.contract({"id": "frames"}, {"users": {"properties": [AMOUNT]}}, file="users")
    files = {
        "defs.yaml": "type: contracts_dagster.ContractsComponent\nattributes: {resource: {frames: null, '*': duckdb}}",
        "users.py": "import dagster as dg, pandas as pd\n@dg.asset\ndef users(): return pd.DataFrame({'amount': [-1]})",
    }
    lay_out(shop, FILES | files)
    monkeypatch.syspath_prepend(shop.folder)
    shop.defs = dg.load_from_defs_folder(path_within_project=shop.folder)
    shop.write(frame())
    shop.write(frame(), "users")
    run = shop.run("orders", "users")
    assert [(it.asset_key.path, it.check_name) for it in run.evaluations if not it.passed] == [
        (["users"], "amount.range")
    ]


def post_processing(attributes):
    return f"\npost_processing: {{assets: [{{target: 'key:late', attributes: {attributes}}}]}}"


LATE = "import dagster as dg\n@dg.asset\ndef late() -> None: ..."
FOLDER = "type: dagster.DefsFolderComponent"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a/defs.yaml": DEFS_YAML + post_processing("{deps: [orders]}")}, r"a/defs.yaml: .* sets `deps` after"),
        ({"defs.yaml": FOLDER + post_processing("{deps: [orders]}")}, r"defs/defs.yaml: .* sets `deps` after"),
    ],
)
def test_deps_that_come_after_enforce_are_warned_of(shop, monkeypatch, files, words):
    lay_out(shop, {"a/defs.yaml": DEFS_YAML, "a/orders.py": FILES["orders.py"], "a/late.py": LATE} | files)
    monkeypatch.syspath_prepend(shop.folder)
    with pytest.warns(UserWarning, match=words):
        dg.load_from_defs_folder(path_within_project=shop.folder)


def test_a_second_component_is_refused(shop, monkeypatch):
    lay_out(shop, {"a/defs.yaml": DEFS_YAML, "a/orders.py": FILES["orders.py"], "b/defs.yaml": DEFS_YAML})
    monkeypatch.syspath_prepend(shop.folder)
    with pytest.raises(Exception, match="Error while building") as raised:
        dg.load_from_defs_folder(path_within_project=shop.folder)
    assert re.search(r"defs/b: .* takes one ContractsComponent, and there is another in", str(raised.value.__cause__))


@pytest.mark.slow
def test_deps_that_a_folder_below_adds_are_guarded(shop, monkeypatch):
    shop.contract({"support": [{"channel": "orders-oncall"}]})
    files = {"defs.yaml": DEFS_YAML + post_processing("{group_name: marts}"), "below/late.py": LATE}
    lay_out(shop, FILES | files | {"below/defs.yaml": FOLDER + post_processing("{deps: [orders]}")})
    monkeypatch.syspath_prepend(shop.folder)
    shop.defs = dg.load_from_defs_folder(path_within_project=shop.folder)
    assert shop.defs.resolve_asset_graph().get(dg.AssetKey("late")).group_name == "marts"
    shop.write(frame(BAD))
    assert shop.run("orders", "late").built == {"orders"}
    assert "amount.range" in shop.run("late").errors


@pytest.mark.slow
def test_dg_refreshes_and_lists_a_dbt_project_below_it(shop):
    files = {
        "defs.yaml": "type: contracts_dagster.ContractsComponent\nattributes: {resource: {other: null, '*': duckdb}}",
        "resources.py": FILES["resources.py"],
        "models/defs.yaml": "type: dagster_dbt.DbtProjectComponent\nattributes: {project: '{{ project_root }}/dbt'}",
    }
    shop.contract({"id": "other", "status": "retired"}, file="other")
    (shop.folder / lay_out(shop, files) / "definitions.py").write_text(DEFINITIONS)
    for name, text in DEPLOYED.items():
        (shop.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (shop.folder / name).write_text(text)
    programs = Path(sys.executable).parent
    environment = {name: value for name, value in os.environ.items() if name != "DAGSTER_IS_DEV_CLI"} | {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join([str(shop.folder), str(Path(cd.__file__).parents[1])]),
        "DAGSTER_HOME": str(shop.folder / "home"),
        "DG_CLI_CONFIG": str(shop.folder / "home/dg.toml"),
        "DAGSTER_DG_UPDATE_CHECK_ENABLED": "0",
    }

    def run(command):
        arguments = [programs / "dg", *command.split()]
        done = subprocess.run(arguments, cwd=shop.folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert "DbtProjectComponent" in run("utils refresh-defs-state")
    assert "defs.yaml (DbtProjectComponent)" in run("list component-tree")
    assert "All definitions loaded successfully" in run("check defs --check-yaml")
