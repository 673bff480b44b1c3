"""What users may rely on. Lines may be added to `surface.txt`; none that was released may change or go.

REWRITE_DOCS=1 writes it anew, and `tests/upgrade` compares it with the released one.
"""

import dataclasses
import inspect
import json
import os
import re
import subprocess
from pathlib import Path

import dagster as dg
import duckdb
import pytest
from dagster_duckdb import DuckDBResource

import contracts_dagster
from contracts_dagster.incidents.alert import Alert, BreachDetail
from contracts_dagster.model import Override, Report
from contracts_dagster.model.lint import _CUSTOM_NAMES
from contracts_dagster.orchestration.event_log.incidents import read_incidents
from contracts_dagster.orchestration.event_log.verdicts import record, record_override
from tests.contract_files import write_contract
from tests.incidents.servers import Hook
from tests.incidents.shop import START, verdict
from tests.test_docs import command_lines

PINNED = Path(__file__).with_name("surface.txt")


def python_names():
    for name in contracts_dagster.__all__:
        value = getattr(contracts_dagster, name)
        if hasattr(value, "model_fields"):
            yield f"{name}({', '.join(value.model_fields)})"
            continue
        bare = inspect.signature(value.__init__ if inspect.isclass(value) else value)
        plain = [p.replace(annotation=p.empty) for p in bare.parameters.values() if p.name != "self"]
        yield f"{name}{bare.replace(parameters=plain, return_annotation=bare.empty)}"


def flags(cli):
    for words in command_lines():
        options = cli(*words, "--help").out.partition("Options:")[2]
        yield f"contracts {' '.join(words)}"
        yield from (
            f"contracts {' '.join(words)} {flag}"
            for flag in re.findall(r"(?m)^  (?:-\w, )?(--(?!help)[\w-]+)", options)
        )


def keys(value, path):
    if isinstance(value, list):
        yield from (key for item in value for key in keys(item, f"{path}[]"))
    elif isinstance(value, dict) and not path.endswith(("rows", "sample[]", "bytes_billed")):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from keys(inner, f"{path}.{key}")


def json_keys(cli, folder):
    old = write_contract(folder / "old.yaml", properties=[{"name": "a", "logicalType": "integer"}])
    new = write_contract(folder / "new.yaml", properties=[{"name": "a", "logicalType": "string"}])
    (folder / "t.csv").write_text("a\nx\n")
    for arguments in (["lint", old], ["test", old, "--data", folder / "t.csv"], ["diff", old, new], *in_a_project(cli)):
        yield from keys(json.loads(cli(*arguments, "--format", "json").out), f"json {arguments[0]}")
    # Only a warehouse that bills by the byte gives this key.
    billed = Report(contract="c", version="1.0.0", checks=(), bytes_billed={"t": 1}).to_json()
    yield from (key for path in ("json test", "json gate.reports[]") for key in keys(billed, path))


def webhook_keys():
    alert = Alert(id="1", event="opened", at=START, summary="s", details=(BreachDetail(name="n", message="m"),))
    with Hook() as hook:
        assert contracts_dagster.Webhook(hook.url).send(alert) is None
    return keys(hook.taken[0], "json webhook")


def in_a_project(cli):
    """Sets the working folder up so that these commands have much to list, and returns them."""

    server = {"server": "local", "type": "duckdb", "database": "branch.duckdb"}

    def write(version, *more, **top):
        head = {"version": version, "team": {"name": "shop"}, "servers": [server], **top}
        rule = {"id": "odd", "type": "sql", "query": "SELECT no_such_function()", "mustBe": 0}
        columns = [{"name": "id", "logicalType": "integer", "primaryKey": True}, {"name": "n", "required": True}]
        write_contract(Path("contracts/c.odcs.yaml"), None, head, properties=[*columns, *more], quality=[rule])
        assert [cli("sign", "contracts/c.odcs.yaml", "--key", team).code for team in signers] == [0, 0]

    def commit():
        for arguments in (["init", "-q"], ["add", "contracts"], ["commit", "-qm", "Change"]):
            subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments], check=True)

    signers = {}
    for team in ("shop", "finance"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", team], check=True)
        signers[team] = [Path(f"{team}.pub").read_text().strip()]
    files = {
        "contracts/policy.yaml": json.dumps({"signers": signers}),
        "contracts/bi.consumer.yaml": json.dumps({"consumer": "bi", "uses": [{"contract": "c", "version": "^1.0"}]}),
        "assets.py": "import dagster as dg\ndefs = dg.Definitions([dg.AssetSpec('t'), dg.AssetSpec('b', deps=['t'])])",
        "dagster.yaml": "telemetry: {enabled: false}",
    }
    Path("contracts").mkdir()
    for name, text in files.items():
        Path(name).write_text(text)
    write("1.0.0"), commit(), write("1.1.0", {"name": "x"}), commit(), write("1.2.0")
    for name, factor in (("main", 1), ("branch", 2)):
        with duckdb.connect(f"{name}.duckdb") as db:
            db.execute(f"CREATE TABLE t AS SELECT i AS id, i * {factor} AS n, 1 AS x FROM range(50) AS _(i)")
    with dg.DagsterInstance.get() as instance:
        record(instance, verdict("n.required", contract="c", object="t", asset="t"))
        override = json.loads((PINNED.parent / "stored/verdicts-1/override.json").read_text()) | {"contract": "c"}
        record_override(instance, Override.loads(json.dumps(override)), dg.AssetKey("t"))
        (incident,) = read_incidents(instance)
    assert cli("incidents", "mute", incident.id, "--until", "1h", "--reason", "known").code == 0
    gate = ["gate", "--base", "HEAD", "--data", "branch.duckdb", "--against", "main.duckdb"]
    others = ["log", "c"], ["verify"], ["incidents"]
    orphan = {"name": "id", "relationships": [{"to": "gone.id"}]}
    tables = {"t": {"properties": [orphan]}, "gone": {"properties": [{"name": "id"}]}}
    probed = write_contract(Path("probed.yaml"), tables, {"servers": [server]})
    return ["probe", probed], [*gate, "--definitions", "assets.py"], *others


def custom_properties():
    for page, table in (("contracts", "## What ODCS lacks"), ("formats", "### Custom properties")):
        rows = (PINNED.parents[1] / "docs" / f"{page}.md").read_text().partition(table)[2].partition("\n#")[0]
        for name in re.findall(r"(?m)^\| (?:[^`|]+ \| )?`(\w+)` \|", rows):
            yield f"custom property {name}"
    manual = " ".join(path.read_text() for path in (PINNED.parents[1] / "docs").glob("*.md"))
    of_servers = ("delimiter", "endpointUrl", "region", "topic")
    yield from (f"custom property {name}" for name in of_servers if f"`{name}`" in manual)


def tags_and_metadata():
    """Those that the manual tells users to set or read."""
    package = Path(contracts_dagster.__file__).parent
    source = "".join(path.read_text() for path in (package / "orchestration").rglob("*.py"))
    manual = "".join(path.read_text() for path in (PINNED.parents[1] / "docs").glob("*.md"))
    named = set(re.findall(r'"(contracts/\w+)"', source)) & set(re.findall(r"contracts/\w+", manual))
    return (f"dagster key {name}" for name in sorted(named))


def dagster_names(folder):
    """What `enforce` adds, for users' selections, alert policies and links."""
    latencies = [{"property": "latency", "value": n, "unit": "m", "element": "t.at"} for n in (5, 30, 180, 600)]
    for n, promise in enumerate([*latencies, latencies[0] | {"property": "retention"}]):
        promise = promise | {"element": f"t{n}.at"}
        tables = {f"t{n}": {"properties": [{"name": "at", "logicalType": "timestamp"}]}}
        write_contract(folder / f"{n}.odcs.yaml", tables, {"id": f"c{n}", "slaProperties": [promise]})
    assets = [dg.AssetSpec(f"t{n}") for n in range(5)]
    plain = dg.Definitions(assets, resources={"duckdb": DuckDBResource(database="unused.duckdb")})
    defs = contracts_dagster.enforce(plain, contracts_dagster.load_contracts(folder))
    for kind, found in (("schedule", defs.schedules), ("sensor", defs.sensors), ("job", defs.jobs)):
        yield from sorted(f"dagster {kind} {it.name}" for it in found)
    added = {spec.key for spec in defs.resolve_all_asset_specs()} - {spec.key for spec in assets}
    yield from sorted(f"dagster asset {key.to_user_string()}" for key in added)


@pytest.mark.needs("git", "ssh-keygen")
def test_the_surface_is_the_pinned_one(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {"DAGSTER_HOME": tmp_path, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": 1}.items():
        monkeypatch.setenv(name, str(value))
    found = [*python_names(), *flags(cli), *json_keys(cli, tmp_path), *webhook_keys(), *custom_properties()]
    found = list(dict.fromkeys([*found, *dagster_names(tmp_path / "timed"), *tags_and_metadata()]))
    if os.environ.get("REWRITE_DOCS"):
        PINNED.write_text("\n".join(found) + "\n")
    assert found == PINNED.read_text().splitlines()
    assert {f"custom property {name}" for names in _CUSTOM_NAMES.values() for name in names} <= set(found)


@pytest.mark.slow
def test_what_the_functions_return_keeps_its_attributes(tmp_path):
    (tmp_path / "t.csv").write_text("a\n1\n")
    path = write_contract(tmp_path / "c.yaml", top={"team": {"name": "a-team"}}, properties=[{"name": "a"}])
    (contract,) = contracts_dagster.load_contracts(path)
    assert (contract.id, str(contract.version), contract.status, contract.owner) == ("c", "1.0.0", "active", "a-team")
    report = contracts_dagster.check(contract, tmp_path / "t.csv")
    assert (report.contract, report.version, report.status, report.rows) == ("c", "1.0.0", "pass", {"t": 1})
    check = report.checks[0]
    assert (check.name, check.object, check.column, check.kind) == ("a.type", "t", "a", "type")
    assert (check.status, check.value) == ("pass", 0)
    assert {"message", "sample", "query"} <= {field.name for field in dataclasses.fields(check)}
