"""From real runs on a real instance, through the command, to the page."""

import runpy

import pytest

from contracts_dagster.orchestration.catalog_inputs import defined_graph
from contracts_dagster.orchestration.event_log.history import materialized_graph
from contracts_dagster.orchestration.event_log.instance import open_instance
from tests.catalog.site_files import Page
from tests.contract_files import write_contract

DEFINITIONS = """
from pathlib import Path
import dagster as dg
from dagster_duckdb import DuckDBResource
from contracts_dagster import contract_asset, enforce, load_contracts

HERE = Path(__file__).parent
contracts = load_contracts(HERE / "contracts")

@contract_asset(contracts["c"], deps=["shop"])
def t():
    return (HERE / "load.sql").read_text()

@dg.asset(deps=[t])
def revenue(): ...

@dg.asset(deps=[revenue])
def never_built(): ...

resources = {"duckdb": DuckDBResource(database=str(HERE / "shop.duckdb"))}
job = dg.define_asset_job("load", [t, revenue])
defs = enforce(dg.Definitions(assets=[t, revenue, never_built], jobs=[job], resources=resources), contracts)
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    amount = {"name": "amount", "logicalType": "integer", "logicalTypeOptions": {"minimum": 0}}
    drift = {"id": "volume", "type": "custom", "engine": "drift"}
    drift["implementation"] = {"measure": "rowCount", "minHistory": 3}
    write_contract(root / "contracts/c.odcs.yaml", properties=[amount], quality=[drift])
    (root / "definitions.py").write_text(DEFINITIONS)
    (root / "dagster.yaml").write_text("telemetry: {enabled: false}")
    job = runpy.run_path(str(root / "definitions.py"))["defs"].resolve_job_def("load")
    with open_instance(root) as instance:
        for first, rows in [(0, 100), (-1, 100), (0, 100), (0, 100), (0, 40)]:
            (root / "load.sql").write_text(f"SELECT range + {first} AS amount FROM range({rows})")
            job.execute_in_process(instance=instance, raise_on_error=False)
    return root


@pytest.fixture
def build(cli, project, tmp_path, monkeypatch):
    monkeypatch.setenv("DAGSTER_HOME", str(project))

    def run(*options):
        result = cli("catalog", project / "contracts", "--output", tmp_path, *options)
        return Page((tmp_path / "contracts/c/v1.html").read_bytes()) if result.code == 0 else result

    return run


@pytest.mark.slow
def test_the_page_has_the_record_of_the_runs(build):
    page = build("--dagster-url", "https://dagster.example.com/")
    assert "the table has 40 rows; 100 is usual" in page.text
    assert "amount.range Enforced Blocks and pages Holds 80% of 5 checks" in page.text
    assert "Past incidents" in page.text
    assert "c@1 feeds revenue" in page.text
    assert "https://dagster.example.com/assets/t" in page.values("href")
    assert page.values("class").count("band") == 2


def test_without_history_it_is_unknown_and_definitions_give_the_lineage(build, project):
    page = build("--no-history", "--definitions", project / "definitions.py")
    assert "Health is unknown" in page.text
    assert "revenue feeds never_built" in page.text


def test_an_instance_that_cannot_be_read_stops_the_build(build, monkeypatch, tmp_path):
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / "nowhere"))
    assert "no Dagster instance" in build().err


@pytest.mark.slow
def test_the_instance_knows_the_parents_of_what_was_built(project):
    with open_instance(project) as instance:
        assert materialized_graph(instance) == {"t": ["shop"], "revenue": ["t"]}


@pytest.mark.parametrize(
    ("code", "cause"), [("1 / 0", "ZeroDivisionError"), ("x = 1", "0 `Definitions`"), (None, "no such")]
)
def test_definitions_that_cannot_be_loaded(build, tmp_path, code, cause):
    if code:
        (tmp_path / "broken.py").write_text(code)
    result = build("--no-history", "--definitions", tmp_path / "broken.py")
    assert (result.code, cause in result.err) == (2, True)


def test_definitions_that_are_made_lazily(tmp_path):
    made = "dg.Definitions(assets=[dg.AssetSpec('b', deps=['a'])])"
    code = f"import dagster as dg\n@dg.definitions\ndef defs(): return {made}"
    (tmp_path / "lazy.py").write_text(code)
    assert defined_graph(tmp_path / "lazy.py")["b"] == ["a"]
