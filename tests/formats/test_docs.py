import re
import runpy
import shlex
from pathlib import Path

import dagster as dg
import duckdb

import contracts_dagster
from contracts_dagster.formats import FORMATS
from contracts_dagster.formats.starters import STARTERS
from tests.formats.test_dbt_manifests import manifest, model
from tests.formats.test_dcs import LIBRARY

PAGE = (Path(__file__).parents[2] / "docs/formats.md").read_text()


def table(heading):
    rows = re.search(rf"(?m)^\| {heading} \|.*\n.*\n((?:\|.*\n)+)", PAGE)[1].splitlines()
    return {row.split("|")[1].strip(" `"): [cell.strip() for cell in row.split("|")[2:-1]] for row in rows}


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
    for example in reversed(re.findall(r"(?s)```python\n(.*?)```", PAGE)):
        Path("definitions.py").write_text(example)
        definitions = runpy.run_path("definitions.py")["defs"]
        dg.Definitions.validate_loadable(definitions)
    checks = {key.name for key in definitions.resolve_asset_graph().asset_check_keys}
    assert {"primary_key", "created_at.freshness"} <= checks
