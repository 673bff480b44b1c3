"""Reading `divertUpTo`, `immutable`, `window` and `volatile`."""

from datetime import timedelta
from decimal import Decimal

import pytest

from contracts_dagster.model.clauses import Diverted, Immutable, Unenforced
from tests.contract_files import contract, custom

ID = {"name": "id", "logicalType": "integer", "primaryKey": True}
AMOUNT = {"name": "amount", "logicalType": "integer", "logicalTypeOptions": {"minimum": 0}}
AT = {"name": "created_at", "physicalName": "ts", "logicalType": "timestamp"}


def of_kind(read, kind):
    return [clause for clause in read.clauses if clause.kind == kind]


def the_warning(read):
    (warning,) = read.warnings
    return f"{warning.cause} {warning.fix}"


@pytest.mark.parametrize(
    ("written", "limit", "percent"),
    [
        (10, "10", False),
        ("10", "10", False),
        (10.0, "10", False),
        (0, "0", False),
        ("0.1%", "0.1", True),
        (" 2 %", "2", True),
        ("100%", "100", True),
    ],
)
def test_a_limit(written, limit, percent):
    (clause,) = of_kind(contract(properties=[ID], **custom(divertUpTo=written)), "diverted")
    assert isinstance(clause, Diverted)
    assert (clause.name, clause.limit, clause.percent, clause.blocking) == ("diverted", Decimal(limit), percent, True)


@pytest.mark.parametrize(
    ("written", "reason"),
    [
        (-1, "`-1` is negative"),
        ("-1%", "`-1%` is negative"),
        ("101%", "more than the whole load"),
        (0.1, "no whole number of rows"),
        (True, "`true` is no limit"),
        ("ten", "`ten` is no limit"),
        ("0,1%", "is no limit"),
        ("9" * 5000, "is no limit"),
        (None, "an empty value is no limit"),
        ([1], "a list is no limit"),
        ({"rows": 1}, "a mapping is no limit"),
    ],
)
def test_a_limit_that_cannot_be_read_diverts_nothing(written, reason):
    read = contract(properties=[ID], **custom(divertUpTo=written))
    assert not of_kind(read, "diverted")
    assert "no row is diverted" in the_warning(read) and reason in the_warning(read)


def test_of_two_limits_neither_counts():
    twice = [{"property": "divertUpTo", "value": value} for value in (1, 2)]
    read = contract(properties=[ID], customProperties=twice)
    assert not of_kind(read, "diverted")
    assert "set twice" in the_warning(read)


@pytest.mark.parametrize("column", ["created_at", "ts"])
def test_a_window(column):
    table = contract(properties=[AT], **custom(window={"column": column, "last": "7d"})).table()
    assert (table.window.column, table.window.last) == (table.columns[0], timedelta(days=7))


@pytest.mark.parametrize(
    ("written", "told"),
    [
        ("tumbling", "`tumbling` names no column"),
        ({"column": "created_at"}, "no `last`"),
        ({"last": "7d"}, "no `column`"),
        ({"column": "created_at", "lats": "7d"}, "Did you mean `last`?"),
        ({"column": "created_at", "last": "7d", "slide": "1d"}, "unknown key `slide`"),
        ({"column": "createdat", "last": "7d"}, "Did you mean `created_at`?"),
        ({"column": ["a"], "last": "7d"}, "a list is no column"),
        ({"column": "amount", "last": "7d"}, "no top-level date or timestamp. Use one of: created_at."),
        ({"column": "audit.created_at", "last": "7d"}, "no top-level date or timestamp"),
        ({"column": "created_at", "last": 7}, "`7` is no length of time"),
        ({"column": "created_at", "last": "0d"}, "`0d` is no length of time"),
        ({"column": "created_at", "last": "-7d"}, "`-7d` is no length of time"),
    ],
)
def test_a_window_that_cannot_be_read_leaves_no_row_out(written, told):
    read = contract(properties=[AMOUNT, AT, {"name": "audit", "properties": [AT]}], **custom(window=written))
    assert read.table().window is None
    assert "cover every row" in the_warning(read) and told in the_warning(read)


def test_immutable_goes_by_the_primary_key():
    read = contract(properties=[ID, AMOUNT | custom(immutable=True), AT | custom(immutable=False)])
    (clause,) = of_kind(read, "immutable")
    assert isinstance(clause, Immutable)
    assert (clause.name, clause.key, clause.blocking) == ("amount.immutable", read.table().columns[:1], True)


@pytest.mark.parametrize(
    ("properties", "reason"),
    [
        ([AMOUNT | custom(immutable=True)], "no primary key"),
        ([ID | custom(immutable=True)], "in the primary key"),
        ([ID, {"name": "price", "properties": [AMOUNT | custom(immutable=True)]}], "top-level"),
        ([ID, {"name": "prices", "items": AMOUNT | custom(immutable=True)}], "top-level"),
        ([ID, AMOUNT | custom(immutable="after closing")], "neither true nor false"),
    ],
)
def test_an_immutable_that_cannot_be_kept_is_not_enforced(properties, reason):
    (clause,) = of_kind(contract(properties=properties), "immutable")
    assert isinstance(clause, Unenforced) and reason in clause.reason
    assert not clause.blocking and not clause.can_fail


def test_volatile():
    marked = [AT | custom(volatile=True), AMOUNT | custom(volatile="high"), ID]
    read = contract(properties=marked)
    assert [column.volatile for column in read.table().columns] == [True, False, False]
    assert "`volatile` is ignored" in the_warning(read)


def test_a_rule_keeps_a_name_that_a_load_clause_would_have():
    def names(limit):
        amount = AMOUNT | custom(immutable=True) | {"quality": [{"id": "immutable", "type": "text"}]}
        rule = {"id": "diverted", "metric": "rowCount", "mustBe": 1}
        read = contract(properties=[ID, amount], quality=[rule], **custom(divertUpTo=limit))
        return {clause.kind: clause.name for clause in read.clauses if clause.scope == "table"}

    assert names(1) == names("2%")
    assert names(1) == {
        "metric": "diverted",
        "text": "amount.immutable",
        "diverted": "diverted_5acf82",
        "immutable": "amount.immutable_54c854",
    }
