import inspect
import uuid

import dagster as dg
import pytest

import contracts_dagster as cd
from tests.orchestration.shop import BAD, frame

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


@pytest.mark.parametrize("below", ["", "sales"])
def test_a_dg_project_adopts_contracts_from_a_defs_yaml(shop, monkeypatch, below):
    package = f"project_{uuid.uuid4().hex}"
    shop.contract({"support": [{"channel": "orders-oncall"}]})
    (shop.folder / "pyproject.toml").write_text(
        f'[tool.dg]\ndirectory_type = "project"\n[tool.dg.project]\nroot_module = "{package}"'
    )
    defs = shop.folder / package / "defs"
    for name, text in {**FILES, "defs.yaml": DEFS_YAML}.items():
        (defs / below / name).parent.mkdir(parents=True, exist_ok=True)
        (defs / below / name).write_text(text.replace("DATABASE", shop.database).replace("PACKAGE", package))
    for folder in (defs.parent, defs):
        (folder / "__init__.py").touch()
    (defs.parent / "build.py").write_text("import dagster as dg\ndef revenue(context): return dg.MaterializeResult()")
    monkeypatch.syspath_prepend(shop.folder)

    shop.defs = dg.load_from_defs_folder(path_within_project=shop.folder)
    dg.Definitions.validate_loadable(shop.defs)
    assert shop.defs.resolve_sensor_def("contract_alerts")
    shop.write(frame(BAD))
    assert shop.run("orders").failed == {"amount.range"}
    assert "amount.range" in shop.run("revenue").errors


def test_the_component_takes_what_enforce_takes():
    assert set(cd.ContractsComponent.model_fields) == set(inspect.signature(cd.enforce).parameters) - {"defs"}
