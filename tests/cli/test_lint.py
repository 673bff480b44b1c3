import json
import subprocess
import sys

import pytest

from tests.contract_files import custom, write_contract

OWNED = {"team": {"name": "a-team"}, "support": [{"channel": "a-oncall", "scope": "notifications"}]}
AMOUNT = {"name": "net_amount", "logicalType": "number"}
ID, AT = {"name": "id", "primaryKey": True}, {"name": "at", "logicalType": "timestamp"}
DAY = {"column": "at", "last": "1d"}


def lint(cli, path):
    result = cli("lint", path, "--format", "json")
    return result.code, [f"{p['message']} {p['fix']}" for p in json.loads(result.out)["problems"]]


def test_a_sound_contract_has_no_findings(cli, tmp_path):
    described = AMOUNT | {"description": "Order value in euros, excluding tax."}
    assert lint(cli, write_contract(tmp_path / "c.yaml", top=OWNED, properties=[described])) == (0, [])


@pytest.mark.parametrize(
    ("table", "top", "says"),
    [
        ({}, {"team": {}}, "no owner"),
        ({}, {"support": [{"channel": "news", "scope": "announcements"}]}, "no alert channel"),
        ({"properties": [AMOUNT | {"description": "The net amount."}]}, {}, "says nothing"),
        ({"properties": [AMOUNT | {"description": "TODO"}]}, {}, "says nothing"),
        ({"properties": [AMOUNT | {"relationships": [{"to": "t.netamount"}]}]}, {}, "did you mean `t.net_amount`"),
        ({"quality": [{"id": "prose", "type": "text", "description": "Fine."}]}, {}, "`prose` is not enforced"),
        ({"quality": [{"type": "custom", "engine": "soda", "implementation": "x"}]}, {}, "no engine `soda`"),
        (
            {"properties": [{"name": "a", "logicalType": "string", "logicalTypeOptions": {"format": "emial"}}]},
            {},
            "`email` is known",
        ),
        ({}, {"slaProperties": [{"property": "latancy", "value": "1h"}]}, "Did you mean `latency`"),
        ({}, {"slaProperties": [{"property": "latency", "value": "1h"}]}, "names no column"),
        ({"properties": [{"name": "a", "logicalType": "date", "logicalTypeOptions": {"format": "%d"}}]}, {}, "`dd`"),
        (custom(extraColumn="fail"), {}, "Did you mean `extraColumns`"),
        ({}, custom(extraColumns="fail"), "Move it to the object"),
        ({}, custom(divertUpTo=1), "Move it to the object"),
        ({"properties": [AMOUNT | custom(window=DAY)]}, {}, "Move it to the object"),
        ({"properties": [{"name": "a", "items": AMOUNT | custom(divertUpTo=1)}]}, {}, "Move it to the object"),
        (custom(immutable=True), {}, "Move it to the property"),
        ({"quality": [{"metric": "rowCount", "mustBe": 1, **custom(volatile=True)}]}, {}, "Move it to the property"),
        (custom(divert_up_to=1), {}, "Did you mean `divertUpTo`?"),
        ({}, custom(divertUpto=1), "Did you mean `divertUpTo`, on the object?"),
        ({"properties": [AMOUNT | custom(imutable=True)]}, {}, "Did you mean `immutable`?"),
        (custom(divertUpTo="ten"), {}, "no row is diverted"),
        (custom(divertUpTo="100%"), {}, "published as an empty one"),
        ({"properties": [AMOUNT | custom(immutable=True)]}, {}, "Set `primaryKey: true`"),
        ({"properties": [ID, AMOUNT | custom(immutable=True, volatile=True)]}, {}, "Remove one of the two"),
        ({"properties": [ID | custom(volatile=True)]}, {}, "is in the primary key"),
        ({"properties": [{"name": "at"}], **custom(window=DAY)}, {}, "no top-level date or timestamp"),
        (
            {"properties": [AT], **custom(window=DAY)},
            {"slaProperties": [{"property": "latency", "value": "2d", "element": "t.at"}]},
            "shorter than the latency of 2 days",
        ),
    ],
)
def test_warnings_do_not_fail(cli, tmp_path, table, top, says):
    code, (problem,) = lint(cli, write_contract(tmp_path / "c.yaml", top=OWNED | top, **table))
    assert code == 0
    assert says in problem


def test_sound_promises_about_loads_have_no_findings(cli, tmp_path):
    columns = [ID, AMOUNT | custom(immutable=True), AT | custom(volatile=True)]
    path = write_contract(tmp_path / "c.yaml", top=OWNED, properties=columns, **custom(divertUpTo="1%", window=DAY))
    assert lint(cli, path) == (0, [])


def test_pins_are_judged_in_a_folder(cli, tmp_path):
    write_contract(tmp_path / "c.odcs.yaml", top=OWNED, properties=[AMOUNT])
    consumer = tmp_path / "bi.consumer.yaml"
    consumer.write_text("consumer: bi\nuses: [{contract: c, version: ^2}]")
    assert lint(cli, tmp_path) == (0, ["No version of c satisfies `^2`. Pin one of: 1.0.0."])
    assert lint(cli, consumer) == (0, [])


def test_an_error_exits_1_with_file_line_cause_and_fix(cli, tmp_path):
    path = tmp_path / "c.odcs.yaml"
    path.write_text("apiVersion: v3.1.0\nkind: DataContract\nid: c\nversion: 1.0.0\nshema: []\n")
    result = cli("lint", path)
    assert result.code == 1
    assert f"{path}:5: error: `shema` is not a key of the contract.\n  fix: Did you mean `schema`?" in result.out


def test_a_missing_file_exits_2(cli, tmp_path):
    result = cli("lint", tmp_path / "nope.yaml")
    assert (result.code, result.out) == (2, "")
    assert "no such file" in result.err


@pytest.mark.slow
def test_lint_loads_no_heavy_library(tmp_path):
    path = write_contract(tmp_path / "c.yaml", quality=[{"type": "sql", "query": "SELECT 1", "mustBe": 1}])
    script = "import sys; from contracts_dagster.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, "lint", path], capture_output=True, text=True, check=True)
    assert "is valid" in done.stdout
    assert not {"dagster", "pandas", "great_expectations", "duckdb"} & set(done.stdout.split())


def test_one_file_is_held_to_the_policy_of_its_folder(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = write_contract(tmp_path / "contracts" / "shop" / "c.odcs.yaml", properties=[AMOUNT])
    assert cli("lint", path).code == 0
    (tmp_path / "contracts" / "policy.yaml").write_text("require: [owner]")
    assert cli("lint", path).code == 1
