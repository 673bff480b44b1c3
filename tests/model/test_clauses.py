from dataclasses import FrozenInstanceError, replace

import pytest

from contracts_dagster.model import clauses
from tests.contract_files import contract, custom

SKU = {"name": "sku", "logicalType": "string"}
PROPERTIES = [
    SKU | {"primaryKey": True, "logicalTypeOptions": {"pattern": "^a", "format": "email", "maxLength": 9}},
    {"name": "code", "logicalType": "string", "required": True, "unique": True, "enum": [{"value": "a"}]},
    {"name": "qty", "logicalType": "integer", "logicalTypeOptions": {"minimum": 0, "multipleOf": 2}},
    {"name": "tags", "logicalType": "array", "logicalTypeOptions": {"uniqueItems": True}, "items": SKU},
    {"name": "at", "logicalType": "timestamp"} | custom(immutable=True),
    {"name": "shop", "logicalType": "string", "relationships": [{"to": "shops.id"}]},
]
RULES = [
    {"metric": "rowCount", "mustBeGreaterThan": 0},
    {"type": "sql", "query": "SELECT count(*) FROM {object}", "mustBe": 0},
    {"type": "custom", "engine": "gx", "implementation": {"type": "expect_table_row_count_to_equal", "value": 1}},
    {"type": "custom", "engine": "drift", "implementation": {"measure": "rowCount"}},
    {"type": "text", "description": "Looks right"},
]
AGES = [{"property": name, "value": 1, "unit": "d", "element": "t.at"} for name in ("latency", "retention")]


@pytest.fixture(scope="module")
def one_of_each():
    return contract(properties=PROPERTIES, quality=RULES, top={"slaProperties": AGES}, **custom(divertUpTo=1)).clauses


def classes(found):
    return {type(clause).__name__ for clause in found}


def test_every_class_has_its_scope(one_of_each):
    def leaves(base):
        ours = [child for child in base.__subclasses__() if child.__module__.startswith("contracts_dagster.")]
        return {leaf for child in ours for leaf in leaves(child)} or {base}

    assert {type(clause) for clause in one_of_each} == leaves(clauses.Clause)
    assert {c.scope: classes(d for d in one_of_each if d.scope == c.scope) for c in one_of_each} == {
        "schema": {"Columns"},
        "row": {"Type", "Required", "Enum", "Pattern", "StringFormat", "MultipleOf", "Range", "Length"}
        | {"UniqueItems", "ForeignKey"},
        "key": {"Unique", "PrimaryKey"},
        "table": {"Metric", "SqlRule", "Expectation", "Drift", "Freshness", "Retention", "Unenforced"}
        | {"Diverted", "Immutable"},
    }


@pytest.mark.parametrize("base", [clauses.Clause, clauses.ColumnClause, clauses.KeyClause])
def test_a_new_class_must_say_its_scope(base):
    class Unscoped(base):
        kind, promise = "custom", "something holds"

    with pytest.raises(TypeError, match=r"abstract.*scope"):
        Unscoped(name="n", object="t")


def test_every_clause_is_frozen_and_equal_only_to_itself(one_of_each):
    for clause in one_of_each:
        assert clause != replace(clause)
        with pytest.raises(FrozenInstanceError):
            clause.scope = "row"


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("follows_clock", {"Freshness", "Retention"}),
        ("reads_other_tables", {"ForeignKey", "SqlRule"}),
        ("free_form", {"SqlRule", "Expectation"}),
        ("has_measure", {"Metric", "SqlRule", "Expectation", "Drift", "Freshness", "Retention", "Diverted"}),
        ("needs_load", {"Diverted", "Immutable"}),
        ("quotes_values", {"Enum", "Metric", "Expectation"}),
        ("counts_nulls", {"Required"}),
    ],
)
def test_what_each_class_declares(one_of_each, flag, expected):
    assert classes(clause for clause in one_of_each if getattr(clause, flag)) == expected


def test_prose_is_not_enforced_and_cannot_fail(one_of_each):
    assert classes(c for c in one_of_each if not c.enforced) == {"Unenforced"}
    assert classes(c for c in one_of_each if not c.can_fail) == {"Unenforced"}


def test_a_scheduled_rule_follows_the_clock():
    assert contract(properties=[SKU], quality=[RULES[0] | {"schedule": "0 23 * * *"}]).clauses[-1].follows_clock


@pytest.mark.parametrize(
    ("rule", "scope"),
    [
        ({"metric": "nullValues", "mustBe": 0}, "row"),
        ({"metric": "missingValues", "mustBeLessThan": 1}, "row"),
        ({"metric": "invalidValues", "arguments": {"pattern": "^a"}, "mustBeLessOrEqualTo": 0}, "row"),
        ({"metric": "duplicateValues", "mustBe": 0}, "key"),
        ({"metric": "duplicateValues", "mustBeLessThan": 10}, "table"),
        ({"metric": "nullValues", "mustBeLessThan": 1, "unit": "percent"}, "table"),
        ({"metric": "nullValues", "mustBeGreaterThan": 0}, "table"),
        ({"metric": "rowCount", "mustBe": 0}, "table"),
    ],
)
def test_a_metric_blames_rows_only_if_it_tolerates_none(rule, scope):
    (metric,) = [c for c in contract(properties=[SKU | {"quality": [rule]}]).clauses if c.kind == "metric"]
    assert metric.scope == scope
