"""What users may rely on. Lines may be added to `surface.txt`; none that was released may change or go."""

import dataclasses
import inspect
import json
import re
from pathlib import Path

import contracts_dagster
from tests.contract_files import write_contract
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
    elif isinstance(value, dict) and not path.endswith(("rows", "sample[]")):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from keys(inner, f"{path}.{key}")


def json_keys(cli, folder):
    old = write_contract(folder / "old.yaml", properties=[{"name": "a", "logicalType": "integer"}])
    new = write_contract(folder / "new.yaml", properties=[{"name": "a", "logicalType": "string"}])
    (folder / "t.csv").write_text("a\nx\n")
    for arguments in (["lint", old], ["test", old, "--data", folder / "t.csv"], ["diff", old, new]):
        yield from keys(json.loads(cli(*arguments, "--format", "json").out), f"json {arguments[0]}")


def test_the_surface_is_the_pinned_one(cli, tmp_path):
    found = dict.fromkeys([*python_names(), *flags(cli), *json_keys(cli, tmp_path)])
    assert list(found) == PINNED.read_text().splitlines()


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
