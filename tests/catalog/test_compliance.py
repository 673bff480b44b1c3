import json
import re
from pathlib import Path

import pytest

from contracts_dagster.model.compliance import violations
from contracts_dagster.model.document import parse_document
from contracts_dagster.model.policy import REQUIREMENTS, PersonalData, Policy, read_policy
from contracts_dagster.model.problems import ContractError
from tests.contract_files import contract, write_contract

AT = {"name": "at", "logicalType": "timestamp"}
KEPT = {"property": "retention", "value": 1, "unit": "y"}


def policy(*require, **personal):
    return read_policy(parse_document(json.dumps({"require": require, "personalData": personal}), "policy.yaml"))


def causes(demand, *columns, top=None, **table):
    return [
        problem.cause for problem in violations(contract(properties=list(columns), top=top, **table), policy(demand))
    ]


def test_nothing_is_demanded_by_default_or_of_a_retired_contract():
    columns = [{"name": "email"}]
    assert len(violations(contract(properties=columns), policy(*REQUIREMENTS))) == 4
    assert violations(contract(properties=columns), Policy()) == []
    assert violations(contract(properties=columns, top={"status": "retired"}), policy(*REQUIREMENTS)) == []


def test_an_owner():
    assert causes("owner") == ["The policy demands an owner."]
    assert causes("owner", top={"team": {"name": "checkout"}}) == []


@pytest.mark.parametrize(
    ("column", "lacking"),
    [
        ({"name": "amount", "description": "Net of tax."}, []),
        ({"name": "amount"}, ["t.amount"]),
        ({"name": "amount", "description": "The amount. TODO"}, ["t.amount"]),
        ({"name": "a", "description": "Where to send.", "properties": [{"name": "zip"}]}, ["t.a.zip"]),
        ({"name": "a", "description": "Free labels.", "logicalType": "array", "items": {"logicalType": "string"}}, []),
    ],
)
def test_a_meaning_for_every_column(column, lacking):
    assert [re.search("`(.*)`", cause)[1] for cause in causes("meaning", column)] == lacking


@pytest.mark.parametrize(
    ("column", "personal", "classified"),
    [
        ({"name": "a", "tags": ["PII"]}, True, False),
        ({"name": "a", "tags": ["pii:email"], "classification": "public"}, True, False),
        ({"name": "a", "tags": ["personal-data"], "classification": "restricted"}, True, True),
        ({"name": "a", "classification": "pii"}, True, True),
        ({"name": "a", "classification": "internal"}, False, True),
        ({"name": "a", "tags": ["non-pii", "pii: false", "personalised", "philosophy"]}, False, False),
        ({"name": "customerEmail"}, True, False),
        ({"name": "FIRSTNAME"}, True, False),
        ({"name": "a", "physicalName": "Date of Birth"}, True, False),
        ({"name": "a", "logicalType": "string", "logicalTypeOptions": {"format": "email"}}, True, False),
        ({"name": "support_email", "classification": "public"}, False, False),
        ({"name": "has_email", "logicalType": "boolean"}, False, False),
        ({"name": "emails_sent"}, False, False),
        ({"name": "a", "classification": "secret", "properties": [{"name": "phone"}]}, True, True),
        ({"name": "a", "properties": [{"name": "phone"}]}, True, False),
    ],
)
def test_personal_data(column, personal, classified):
    assert bool(causes("classification", column)) == (personal and not classified)
    assert bool(causes("retention", column)) == personal


def test_a_table_or_contract_that_is_marked_as_personal():
    assert len(causes("classification", AT, tags=["pii"]) + causes("retention", AT, tags=["pii"])) == 2
    assert (
        len(causes("classification", AT, top={"tags": ["pii"]}) + causes("retention", AT, top={"tags": ["pii"]})) == 2
    )
    assert causes("classification", AT | {"classification": "restricted"}, tags=["pii"]) == []


def test_a_mark_on_the_contract_spares_its_other_tables_once_one_is_known_to_be_meant():
    tables = {"people": {"properties": [{"name": "email", "classification": "pii"}]}, "colours": {"properties": [AT]}}
    found = violations(contract(tables, top={"tags": ["pii"]}), policy("classification", "retention"))
    assert ["`people`" in problem.cause for problem in found] == [True]


def test_only_a_retention_that_is_checked_counts():
    email = {"name": "email"}
    assert "names no date" in causes("retention", email, AT, top={"slaProperties": [KEPT]})[0]
    assert causes("retention", email, AT, top={"slaProperties": [KEPT | {"element": "t.at"}]}) == []


def test_the_policy_says_what_is_personal():
    found = contract(properties=[{"name": "email"}, {"name": "badge_no"}, {"name": "a", "tags": ["hr"]}])
    problems = violations(found, policy("classification", labels=["hr"], columns=["badge_*"]))
    assert [re.search("`(.*?)`", problem.cause)[1] for problem in problems] == ["t.badge_no", "t.a"]


def test_a_misspelt_demand_is_refused():
    with pytest.raises(ContractError, match="owner"):
        policy("onwer")


def test_lint_enforces_it(cli, tmp_path):
    write_contract(tmp_path / "c.odcs.yaml", properties=[AT])
    assert cli("lint", tmp_path).code == 0
    (tmp_path / "policy.yaml").write_text("require: [owner]")
    result = cli("lint", tmp_path)
    assert (result.code, "demands an owner" in result.said) == (1, True)


def test_the_manual_has_every_demand_and_default():
    manual = (Path(__file__).parents[2] / "docs/compliance.md").read_text()
    assert all(f"`{word}`" in manual for word in (*REQUIREMENTS, *PersonalData.labels, *PersonalData.columns))
