"""docs/clauses.md against the code."""

import re
from pathlib import Path
from typing import get_args

from contracts_dagster.checks import evidence
from contracts_dagster.checks import patterns as matching
from contracts_dagster.checks.audit import MOST_SAMPLES
from contracts_dagster.checks.judges import JUDGES
from contracts_dagster.engines.duckdb.connection import DuckDB
from contracts_dagster.model import clauses
from contracts_dagster.model.patterns.string_formats import STRING_FORMATS
from contracts_dagster.model.report import Status

PAGE = (Path(__file__).parents[2] / "docs" / "clauses.md").read_text(encoding="utf-8")


def first_column(header):
    table = PAGE[PAGE.index(f"| {header} |") :].partition("\n\n")[0]
    return set(re.findall(r"^\| `(\w+)` \|", table.partition("\n")[2], re.MULTILINE))


def test_the_tables_are_complete():
    assert first_column("`kind`") == {kind.kind for kind in JUDGES} | {"text"}
    assert first_column("`metric` | Counts") == set(get_args(clauses.MetricName))
    assert first_column("Status") == set(get_args(Status))
    assert set(re.findall(r"`([\w-]+)`", PAGE.partition("The formats are")[2].partition("\n\n")[0])) == set(
        STRING_FORMATS
    )


def test_the_limits_are_the_codes():
    limits = PAGE.partition("## Limits")[2]
    assert f"{DuckDB.rule_seconds} seconds on DuckDB" in limits
    assert f"{matching.BATCH_SECONDS:g} seconds for each" in limits
    assert f"{matching.MOST_VALUES // 10**6} million distinct" in limits
    assert f"first {MOST_SAMPLES} failing" in limits
    assert f"{evidence.LONGEST_CELL} characters" in limits


def test_every_type_of_clause_has_a_judge():
    def leaves(kind):
        ours = [child for child in kind.__subclasses__() if child.__module__.startswith("contracts_dagster.")]
        return {leaf for child in ours for leaf in leaves(child)} or {kind}

    assert leaves(clauses.Clause) - {clauses.Unenforced} == set(JUDGES)
