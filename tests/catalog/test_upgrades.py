import pytest

from contracts_dagster.catalog.site import build_site
from contracts_dagster.evolution.gate.consumers import matrix
from contracts_dagster.formats.serialization import to_yaml
from contracts_dagster.model.registry import read_registry
from tests.catalog.records import NOW
from tests.catalog.site_files import Page
from tests.contract_files import contract_text, custom

A, B = {"name": "a", "required": True, **custom(mask="x")}, {"name": "b"}


def company(use, *later, **first):
    """Version 1 has the columns a and b. Each later major is its columns and its status."""
    files = {"1.odcs.yaml": contract_text(top=first, properties=[A, B])}
    for major, (columns, status) in enumerate(later, 2):
        top = {"version": f"{major}.0.0", "status": status}
        files[f"{major}.odcs.yaml"] = contract_text(top=top, properties=columns)
    files["consumer.yaml"] = to_yaml({"consumer": "mart", "uses": [{"contract": "c", "version": "^1.0"} | use]})
    return read_registry({name: text.encode() for name, text in files.items()})


def told(contracts):
    return Page(build_site(contracts, now=NOW)["consumers.html"]).text


@pytest.mark.parametrize(
    ("use", "columns", "affected"),
    [
        ({}, [A], True),
        ({"columns": ["t.a"]}, [A], False),
        ({"columns": ["t.a"]}, [A | {"required": False}, B], True),
        ({}, [A, B, {"name": "new"}], False),
        ({"columns": ["t.a"], "quality": [{"element": "t.b", "metric": "nullValues", "mustBe": 0}]}, [A], True),
        ({}, [A | custom(mask="withheld from the site, and still a change"), B], True),
    ],
)
def test_it_says_what_the_gate_says(use, columns, affected):
    contracts = company(use, (columns, "active"))
    cell = matrix(contracts, "c").rows[0][2][1]
    assert (cell.state == "breaks") == affected
    paths = ", ".join(cell.obstacles)
    words = f"Affected by 2.0.0 It has to adapt to {paths}." if affected else "Not affected by 2.0.0"
    assert words in told(contracts)
    assert "1.0.0 has no end of life yet" in told(contracts)


def test_each_later_major_is_named_unless_it_is_retired():
    text = told(company({}, ([A], "retired"), ([A, B], "active"), ([A], "draft")))
    assert ("2.0.0" in text, "Not affected by 3.0.0" in text, "Affected by 4.0.0 Draft" in text) == (False, True, True)


@pytest.mark.slow
def test_an_end_without_a_successor():
    ended = company({}, status="deprecated", slaProperties=[{"property": "endOfLife", "value": "2030-03-01"}])
    assert "None yet 1.0.0 ended on 1 Mar 2030." in told(ended)


@pytest.mark.slow
def test_one_that_still_pins_a_retired_version_is_told_what_changed_since():
    assert "Affected by 2.0.0 It has to adapt to t.b." in told(company({}, ([A], "active"), status="retired"))
