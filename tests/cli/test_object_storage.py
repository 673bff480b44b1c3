"""The commands take URLs of object storage where they take paths."""

import csv

import pytest
import yaml

from tests.contract_files import write_contract
from tests.object_stores import sas_token
from tests.sources.test_object_storage import AMOUNT, needs_azurite, parquet

pytestmark = pytest.mark.needs("weed")


def test_rejects_name_the_object_and_its_line(cli, s3, tmp_path):
    s3.put("t/day=1/a.csv", "amount\n1\n-2\n")
    s3.put("t/day=2/a.csv", "amount\nx\n")
    s3.put("p/day=1/a.parquet", parquet(amount=[1, -2]))
    server = {"server": "lake", "type": "s3", "location": f"{s3.url}/t/day={{partition}}/"}
    file, rejects = (
        write_contract(tmp_path / "c.yaml", top={"servers": [server]}, properties=[AMOUNT]),
        tmp_path / "r.csv",
    )

    def rows(*arguments):
        assert cli("test", file, "--rejects", rejects, *arguments).code == 1
        return list(csv.reader(rejects.read_text(encoding="utf-8-sig").splitlines()))[1:]

    assert rows() == [
        ["-2", "1", "amount.range", "day=1/a.csv", "line 3"],
        ["x", "2", "amount.type", "day=2/a.csv", "line 2"],
    ]
    assert rows("--data", f"t={s3.url}/p") == [["-2", "1", "amount.range", "a.parquet", "record 2"]]


def test_the_gate_checks_a_branchs_objects(s3, tmp_path):
    from datetime import UTC, datetime

    from contracts_dagster import load_contracts
    from contracts_dagster.evolution.gate.built_tables import check_built_tables

    write_contract(tmp_path / "c.odcs.yaml", properties=[AMOUNT])
    url = s3.put("branch=x/t.parquet", parquet(amount=[-1]))
    for data in (url, f"t={url}"):
        (report,) = check_built_tables(load_contracts(tmp_path), [data], None, datetime.now(UTC)).reports
        assert (report.status, report.rows) == ("fail", {"t": 1})


@pytest.mark.parametrize("format_", ["csv", "parquet"])
def test_an_import_gives_a_contract_that_finds_its_data(cli, s3, tmp_path, format_):
    s3.put(f"orders/day=1/0.{format_}", parquet(amount=[1, 2]) if format_ == "parquet" else "amount\n1\n2\n")
    file = tmp_path / "c.yaml"
    assert cli("import", format_, f"{s3.url}/orders", "-o", file).code == 0
    found = yaml.safe_load(file.read_text())
    assert found["servers"] == [{"server": "s3", "type": "s3", "location": f"{s3.url}/orders", "format": format_}]
    assert (found["id"], [each["name"] for each in found["schema"][0]["properties"]]) == ("orders", ["amount", "day"])
    assert cli("test", file).code == 0


@needs_azurite
def test_no_command_repeats_a_sas_token(cli, azure, tmp_path):
    url = azure.put("orders.parquet", parquet(amount=[1]))
    signed = f"{url}?{sas_token()}"
    imported = cli("import", "parquet", signed)
    assert yaml.safe_load(imported.out)["servers"] == [
        {"server": "azure", "type": "azure", "location": url, "format": "parquet"}
    ]
    file = write_contract(tmp_path / "c.yaml", properties=[AMOUNT])
    tested = cli("test", file, "--data", signed, "--format", "json")
    others = [cli("import", name, signed) for name in ("avro", "arrow", "protobuf", "jsonschema", "dbt", "duckdb")]
    assert (tested.code, {each.code for each in others}) == (0, {2})
    assert [each.said for each in (imported, tested, *others) if "sig=" in each.said] == []
