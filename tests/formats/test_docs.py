import re
import shlex
from pathlib import Path

import dagster as dg
import duckdb
from dagster_duckdb import DuckDBResource

import contracts_dagster
from contracts_dagster.formats import FORMATS
from contracts_dagster.formats.starters import STARTERS
from tests.formats.test_dbt_manifests import manifest, model
from tests.formats.test_dcs import LIBRARY

PAGE = (Path(__file__).parents[2] / "docs/formats.md").read_text()


def table(heading):
    rows = re.search(rf"(?m)^\| {heading} \|.*\n.*\n((?:\|.*\n)+)", PAGE)[1].splitlines()
    cells = ([cell.strip() for cell in row.split("|")[1:-1]] for row in rows)
    return {name: rest for first, *rest in cells for name in re.findall(r"`(.*?)`", first)}


def test_the_tables_agree_with_the_code():
    listed = {name: (bool(cells[0]), bool(cells[1])) for name, cells in table("Format").items()}
    assert listed == {name: (True, format.exports) for name, format in FORMATS.items()}
    assert list(table("Kind")) == list(STARTERS)
    source = "".join(path.read_text() for path in Path(contracts_dagster.__file__).parent.rglob("*.py"))
    assert table("Property").keys() == set(re.findall(r'"((?:avro|protobuf|iceberg)[A-Z]\w+)"', source))


def test_the_examples_run_and_put_a_table_under_contract(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with duckdb.connect("warehouse.duckdb") as connection:
        connection.execute("CREATE TABLE orders AS SELECT i AS order_id, now() AS created_at FROM range(9) t (i)")
    commands = re.findall(r"(?m)^contracts (.*)", PAGE.replace('"$SCHEMA_REGISTRY_URL"', "mock://registry"))
    Path("schema.sql").write_text("CREATE TABLE t (id serial)")
    Path("datacontract.yaml").write_text(LIBRARY)
    Path("my_project").mkdir()
    manifest(Path("my_project"), model("t"))
    for command in commands:
        assert cli(*shlex.split(command)).code == 0, command
    resources = {"duckdb": DuckDBResource(database="warehouse.duckdb")}
    plain = dg.Definitions([dg.AssetSpec("orders")], resources=resources)
    definitions = contracts_dagster.enforce(plain, contracts_dagster.load_contracts("my_contracts"))
    checks = {key.name for key in definitions.resolve_asset_graph().asset_check_keys}
    assert {"primary_key", "created_at.freshness"} <= checks
