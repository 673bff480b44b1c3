import json
from xml.etree import ElementTree

import pytest

from tests.contract_files import write_contract

QTY = {"name": "qty", "logicalType": "integer", "logicalTypeOptions": {"minimum": 1}}
PROSE = {"id": "prose", "type": "text", "description": "Checked by the supplier."}


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_contract(tmp_path / "c.odcs.yaml", properties=[QTY], quality=[PROSE])

    def run(csv, *arguments):
        (tmp_path / "t.csv").write_text(csv)
        return cli("test", "c.odcs.yaml", "--data", "t.csv", *arguments)

    return run


def test_the_report_shows_what_did_not_pass_worst_first(run):
    result = run("qty,memo\n0,a\n2,b\n")
    words = [line.split()[0] for line in result.out.splitlines() if line.startswith("  ") and line[2] != " "]
    assert (result.code, words) == (1, ["FAIL", "WARN", "SKIP", "PASS"])
    assert result.out.endswith("c 1.0.0 is breached: 1 failed, 1 warned, 1 skipped, 1 passed.\n")


def test_warnings_exit_0(run):
    result = run("qty,memo\n2,b\n", "--format", "json")
    assert (result.code, json.loads(result.out)["status"]) == (0, "warn")


def test_every_format_carries_the_same_finding(run):
    said = {name: run("qty\n0\n2\n", "--format", name) for name in ("json", "junit", "github", "markdown")}
    assert {result.code for result in said.values()} == {1}
    (failed,) = [check for check in json.loads(said["json"].out)["checks"] if check["status"] == "fail"]
    assert ElementTree.fromstring(said["junit"].out.encode()).find(".//failure").get("message") == failed["message"]
    assert f"title=t%3A qty.range::{failed['message']}" in said["github"].out
    assert failed["message"].replace("<", "&lt;") in said["markdown"].out


def test_a_table_without_data_fails_unless_it_is_left_out(run, cli, tmp_path):
    run("qty\n2\n")
    write_contract(tmp_path / "c.odcs.yaml", {"t": {"properties": [QTY]}, "u": {"properties": [QTY]}})
    assert cli("test", "c.odcs.yaml", "--data", "t=t.csv").code == 1
    assert cli("test", "c.odcs.yaml", "--data", "t=t.csv", "--object", "t").code == 0


@pytest.mark.parametrize(
    ("arguments", "says"),
    [(["--now", "noon"], "ISO 8601"), (["--object", "tt"], "Did you mean `t`"), (["--format", "xml"], "junit")],
)
def test_a_wrong_argument_exits_2(run, arguments, says):
    result = run("qty\n2\n", *arguments)
    assert (result.code, result.out) == (2, "")
    assert says in result.err
