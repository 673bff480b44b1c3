"""The cases of changes.yaml, through the command line."""

import json
from pathlib import Path

import pytest
import yaml

from tests.contract_files import contract_text, write_contract

CASES = yaml.safe_load(Path(__file__).with_name("changes.yaml").read_text(encoding="utf-8"))["cases"]


def having(key):
    return [pytest.param(case, id=case["name"]) for case in CASES if key in case]


@pytest.mark.parametrize("case", having("bump"))
def test_diff(case, cli, tmp_path):
    result = cli(
        "diff",
        *(write_contract(tmp_path / f"{side}.yaml", **case[side]) for side in ("old", "new")),
        "--format",
        "json",
    )
    assert (json.loads(result.out)["bump"], result.code) == (case["bump"], case["bump"] == "major")
    assert all(word in result.out for word in case.get("says", ()))


@pytest.mark.parametrize("case", having("base"))
def test_gate(case, project):
    def text(name, spec):
        return spec and (contract_text(**spec) if name.endswith(".odcs.yaml") else json.dumps(spec))

    for side in ("base", "head"):
        project.commit({name: text(name, spec) for name, spec in case[side].items()})
    result = project.gate(base="HEAD~1", now=case.get("now", "2030-01-01"))
    assert result.code == case["exit"], result.said
    assert all(word in result.out for word in case.get("says", ()))
