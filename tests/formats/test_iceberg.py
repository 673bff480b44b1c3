import json

import dagster as dg
import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.schema import Schema, index_by_name

from contracts_dagster import check, enforce, load_contracts
from contracts_dagster.formats import export
from contracts_dagster.model.problems import ContractError
from tests.contract_files import contract, write_contract
from tests.formats.samples import FLAT, NESTED, NESTED_ROW, ROW, column, everything, imported, version

A, B, C = (column(name, "string") for name in "abc")
CUSTOMERS = {"properties": [column("id", "integer", primaryKey=True)]}
ORDERS = {
    "properties": [column("customer", "integer", options={"minimum": 1}, relationships=[{"to": "customers.id"}])],
    "quality": [
        {"id": "some", "type": "sql", "query": "SELECT count(*) FROM {object}, customers", "mustBeGreaterThan": 0}
    ],
}


def schema(source, **options):
    return Schema.model_validate_json(export(source, "iceberg", **options).content)


@pytest.fixture
def catalog(tmp_path):
    with SqlCatalog("lake", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=f"file://{tmp_path}") as catalog:
        catalog.create_namespace("shop")
        yield catalog


def servers(catalog, **settings):
    server = {"server": "lake", "type": "iceberg", "catalog": "lake", "catalogUrl": catalog.properties["uri"]}
    return {"servers": [server | {"namespace": "shop"} | settings]}


def write(catalog, name, **columns):
    rows = pa.table(columns)
    table = catalog.load_table(f"shop.{name}") if catalog.table_exists(f"shop.{name}") else None
    table.overwrite(rows) if table else catalog.create_table(f"shop.{name}", rows.schema).append(rows)


def test_a_table_made_from_the_export_passes_the_contract_on_its_server(catalog):
    table = catalog.create_table("shop.t", schema(everything()))
    assert table.schema().identifier_field_names() == {"id"}
    source = contract(properties=FLAT + NESTED, top=servers(catalog))
    assert check(source).status == "pass"
    table.append(pa.Table.from_pylist([ROW | NESTED_ROW], table.schema().as_arrow()))
    assert (check(source).status, check(source).rows) == ("pass", {"t": 1})
    table.append(
        pa.Table.from_pylist(
            [ROW | NESTED_ROW | {"id": "o2", "email": None, "status": "lost"}], table.schema().as_arrow()
        )
    )
    assert [(c.name, c.value) for c in check(source).checks if c.breached] == [("status.enum", 1)]
    table.delete("id = 'o2'")
    assert check(source).status == "pass"


def test_ids_survive_adding_moving_and_removing():
    old = index_by_name(schema(version("1.0.0", A, B, *NESTED)))
    new = index_by_name(schema(version("2.0.0", *reversed(NESTED), C, B)))
    assert {name: new[name] for name in old if name != "a"} == {name: old[name] for name in old if name != "a"}
    assert new["c"] not in old.values()


def test_an_imported_table_keeps_its_ids_and_a_dropped_id_is_not_reused(catalog, tmp_path):
    table = catalog.create_table("shop.t", schema(version("1.0.0", A, B, *NESTED)))
    table.update_schema().delete_column("a").commit()
    source, _ = imported("iceberg", tmp_path / "shop" / "t")
    assert index_by_name(schema(source)) == index_by_name(table.schema())
    data = json.loads(json.dumps(source.document.data["schema"][0]["properties"]))
    assert index_by_name(schema(version("1.1.0", C, *data)))["c"] > table.metadata.last_column_id


def test_the_schema_that_is_replaced_keeps_its_ids():
    published = {"type": "struct", "fields": [{"id": 4, "name": "b", "required": False, "type": "string"}]}
    assert schema(version("1.0.0", A, B), published=json.dumps(published)).find_field("b").field_id == 4


def test_import_from_a_catalog_profiles_the_table_and_names_its_server(catalog, cli, tmp_path, monkeypatch):
    write(catalog, "events", event_id=list(range(20)), kind=["a", "b"] * 10)
    # PyIceberg reads its configuration once, on import.
    monkeypatch.setattr("pyiceberg.catalog._ENV_CONFIG.config", {"catalog": {"lake": catalog.properties}})
    assert cli("import", "iceberg", "shop.events", "--catalog", "lake", "-o", tmp_path / "c.odcs.yaml").code == 0
    assert "primaryKey" in (tmp_path / "c.odcs.yaml").read_text()
    assert cli("test", tmp_path / "c.odcs.yaml").code == 0
    write(catalog, "events", event_id=[1], kind=["c"])
    assert cli("test", tmp_path / "c.odcs.yaml").code == 1


def test_keys_and_rules_reach_other_tables_and_a_missing_table_never_passes(catalog):
    source = contract({"orders": ORDERS, "customers": CUSTOMERS}, top=servers(catalog))
    write(catalog, "orders", customer=[1, 2])
    assert {c.status for c in check(source).checks if c.object == "customers"} == {"error"}
    write(catalog, "customers", id=[1])
    assert [(c.name, c.value) for c in check(source).checks if c.status != "pass"] == [("customer.foreign_key", 1)]


def test_a_mistyped_catalog_is_refused_and_not_created(catalog, tmp_path):
    with pytest.raises(ContractError, match=r"There is no catalog at .* or create the catalog first"):
        check(contract(properties=[A], top=servers(catalog, catalogUrl=f"sqlite:///{tmp_path}/typo.db")))
    assert not (tmp_path / "typo.db").exists()


@pytest.mark.parametrize(("customer", "holds"), [(1, True), (0, False)])
def test_in_dagster_a_breach_stops_the_child_in_this_run_and_the_next(customer, holds, catalog, tmp_path):
    write_contract(tmp_path / "contracts/c.odcs.yaml", {"orders": ORDERS, "customers": CUSTOMERS}, top=servers(catalog))
    write(catalog, "customers", id=[1])
    built = []

    @dg.asset(deps=["customers"])
    def orders() -> None:
        write(catalog, "orders", customer=[customer])

    @dg.asset(deps=[orders])
    def revenue() -> None:
        built.append(1)

    jobs = [dg.define_asset_job("both", [orders, revenue]), dg.define_asset_job("child", [revenue])]
    own = dg.Definitions([dg.AssetSpec("customers"), orders, revenue], jobs=jobs, resources={"lake": catalog})
    definitions = enforce(own, load_contracts(tmp_path / "contracts"), resource="lake")
    with dg.DagsterInstance.ephemeral() as instance:
        runs = [
            definitions.resolve_job_def(job.name).execute_in_process(instance=instance, raise_on_error=False)
            for job in jobs
        ]
    failed = {each.check_name for each in runs[0].get_asset_check_evaluations() if not each.passed}
    assert (len(built), len(failed)) == ((2, 0) if holds else (0, 2)), failed
