"""The tables of docs/changes.md and docs/governance.md are the code's own."""

import re
from pathlib import Path
from typing import get_args

from contracts_dagster.evolution.diff.rules import RULES, level_of
from contracts_dagster.evolution.gate.objections import OBJECTIONS
from contracts_dagster.evolution.signing.verification import SignatureState


def table(page, heading):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    lines = re.search(rf"(?m)^\| {heading} \|.*\n(?:\|.*\n)+", text)[0].splitlines()
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines[2:]]


def test_rules():
    assert table("changes.md", "Rule") == [[f"`{name}`", *rule] for name, rule in RULES.items()]


def test_objections():
    assert table("changes.md", "Objection") == [[f"`{name}`", purpose] for name, purpose in OBJECTIONS.items()]


def test_levels():
    modes = ("forward", "backward", "full", "none")
    levels = {effect: [level_of(name, mode) for mode in modes] for name, (effect, _) in RULES.items()}
    assert {effect: row for effect, *row in table("changes.md", "Effect")} == levels


def test_states():
    assert [state.strip("`") for state, _ in table("governance.md", "State")] == list(get_args(SignatureState))
