"""What a refusal says to paste does pass, however the file indents its lists."""

import json
import re

import pytest

from tests.evolution.project import NOW

FILE = "c.odcs.yaml"
BASE = """\
apiVersion: v3.1.0
kind: DataContract
id: c
version: 1.0.0
status: active
schema: [{name: t, properties: [{name: net amount, description: Net}]}]
"""
CHANGELOG = "customProperties:\n- property: changelog\n  value:\n"
TAILS = [
    "",
    "customProperties:\n- property: compatibility\n  value: full\n",
    "customProperties:\n    - property: compatibility\n      value: full\n",
    f"{CHANGELOG}  - version: 1.0.0\n    why: First.\n",
    f"{CHANGELOG}      - version: 1.0.0\n        why: First.\n",
]


def only_fix(project):
    [objection] = json.loads(project.gate("--format", "json", now=NOW).out)["objections"]
    return objection["fix"]


def follow(project, name, text):
    project.write({name: text})
    sentence, _, lines = only_fix(project).partition("\n")
    if version := re.search("`(version: [0-9.]+)`", sentence):
        text = re.sub("(?m)^version: .*", version[1], text)
    project.write({name: f"{text}{lines}\n"})
    assert project.objections() == []


@pytest.mark.parametrize("tail", TAILS)
def test_a_rewording(project, tail):
    project.commit({FILE: BASE + tail})
    follow(project, FILE, BASE.replace("Net", "Without tax") + tail)


@pytest.mark.parametrize("tail", [*TAILS, f"{CHANGELOG}  - version: 2.0.0\n    why: Moved.\n"])
def test_a_migration_note(project, tail):
    project.commit({FILE: BASE})
    follow(project, "v2.odcs.yaml", BASE.replace("1.0.0", "2.0.0").replace("name: t", "name: t_v2") + tail)


@pytest.mark.parametrize("tail", ["", "slaProperties:\n- property: latency\n  value: 1h\n"])
def test_an_end_of_life(project, tail):
    project.commit({FILE: BASE + tail})
    follow(project, FILE, BASE.replace("1.0.0", "1.1.0").replace("active", "deprecated") + tail)


def test_columns_that_are_listed_already_stay_listed(project):
    project.commit({FILE: BASE})
    entry = f"{CHANGELOG}  - version: 1.0.1\n    editorial: [t.other]\n"
    project.write({FILE: BASE.replace("Net", "Without tax") + entry})
    assert only_fix(project).endswith('in place of its `editorial`:\n    editorial: [t.other, "t.net amount"]')
