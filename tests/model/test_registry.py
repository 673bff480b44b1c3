import json

import pytest

from contracts_dagster import ContractError, load_contracts
from tests.contract_files import contract_text, write_contract

ID = {"name": "id", "logicalType": "string"}


def write_consumer(folder, **use):
    consumer = {"consumer": "bi-mart", "uses": [{"contract": "c", "version": "^1.0", **use}]}
    (folder / "bi.consumer.yaml").write_text(json.dumps(consumer))


def test_a_second_major_must_be_named(tmp_path):
    write_contract(tmp_path / "v1.odcs.yaml")
    assert load_contracts(tmp_path)["c"].key == "c@1"
    write_contract(tmp_path / "deep" / "v2.yml", top={"version": "2.0.0"})
    contracts = load_contracts(tmp_path)
    assert str(contracts["c@2"].version) == "2.0.0"
    with pytest.raises(KeyError, match="c@1 or c@2"):
        contracts["c"]


def test_errors_of_every_file_are_raised_together(tmp_path):
    write_contract(tmp_path / "a.odcs.yaml")
    write_contract(tmp_path / "b.odcs.yaml", top={"version": "1.1.0"})
    (tmp_path / "c.odcs.yaml").write_text("")
    (tmp_path / "policy.yaml").write_text("migrationWindow: 3")
    with pytest.raises(ContractError) as refused:
        load_contracts(tmp_path)
    assert sorted(p.place.file.removeprefix(f"{tmp_path}/") for p in refused.value.problems) == [
        "b.odcs.yaml",
        "c.odcs.yaml",
        "policy.yaml",
    ]


def test_only_contracts_are_read_from_a_folder_and_none_is_missed(tmp_path):
    (tmp_path / "orders.JSON").write_bytes(contract_text().encode("utf-16"))
    (tmp_path / "defs.yaml").write_text("type: something_else")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert [contract.key for contract in load_contracts(tmp_path)] == ["c@1"]


def test_an_empty_or_missing_folder_is_refused(tmp_path):
    (tmp_path / "contracts").mkdir()
    with pytest.raises(ContractError, match="holds no contract"):
        load_contracts(tmp_path / "contracts")
    with pytest.raises(ContractError, match="Did you mean `contracts`"):
        load_contracts(tmp_path / "contract")


@pytest.mark.parametrize("to", ["people.id", "crm.odcs.yaml#/schema/people_obj/properties/id_prop"])
@pytest.mark.parametrize("path", ["", "shop.odcs.yaml"])
def test_a_foreign_key_finds_its_parent_in_another_contract(tmp_path, to, path):
    people = {"id": "people_obj", "properties": [ID | {"id": "id_prop", "physicalName": "person_id"}]}
    write_contract(tmp_path / "crm.odcs.yaml", {"people": people}, {"id": "crm"})
    write_contract(tmp_path / "shop.odcs.yaml", properties=[ID | {"relationships": [{"to": to}]}])
    parent = load_contracts(tmp_path / path)["c"].clauses[1].parent
    assert (parent.contract, parent.table.name, parent.key[0].physical_name) == ("crm", "people", "person_id")


def test_an_unquoted_pin_keeps_its_zero(tmp_path):
    write_contract(tmp_path / "c.odcs.yaml", top={"version": "1.10.2"})
    (tmp_path / "bi.consumer.yml").write_text("consumer: bi\nuses:\n  - {contract: c, version: 1.10}")
    contracts = load_contracts(tmp_path)
    assert [consumer.name for consumer, _ in contracts.uses_of(contracts["c"])] == ["bi"]


def test_a_consumers_rules_carry_its_name_and_only_warn(tmp_path):
    write_contract(tmp_path / "c.odcs.yaml", properties=[ID])
    rules = [
        {"element": "t.id", "metric": "nullValues", "mustBe": 0},
        {"id": "enough", "metric": "rowCount", "mustBeGreaterThan": 9},
        {"id": "lost", "element": "t.gone", "metric": "nullValues", "mustBe": 0},
    ]
    write_consumer(tmp_path, quality=rules)
    contracts = load_contracts(tmp_path)
    clauses = contracts.consumer_clauses(contracts["c"])
    assert [clause.name for clause in clauses] == ["bi_mart.id.nullValues", "bi_mart.enough", "bi_mart.lost"]
    assert {(clause.severity, clause.blocking, clause.consumer) for clause in clauses} == {
        ("warning", False, "bi-mart")
    }
    assert clauses[2].dangling


def test_a_consumers_rule_is_held_to_the_standard(tmp_path):
    write_contract(tmp_path / "c.odcs.yaml", properties=[ID])
    write_consumer(tmp_path, quality=[{"type": "sql", "query": "DROP TABLE t", "mustBe": 0}])
    with pytest.raises(ContractError, match=r"bi\.consumer\.yaml:1: This rule cannot run"):
        load_contracts(tmp_path)
