"""Two majors that share the tables which did not change, as the gate sees them."""

import json

import duckdb
import pytest

from tests.contract_files import contract, custom
from tests.evolution.project import consumer
from tests.two_majors import CHANGED, EMAIL, FRESH, ID, NAME, SEEN, first, second

C1, C2 = "v1.odcs.yaml", "v2.odcs.yaml"
NOTE = {"name": "note", "logicalType": "string"}
STRICT = {**NAME, "logicalTypeOptions": {"maxLength": 9}}
ALLOW = custom(extraColumns="allow")
COUNT = {"id": "some", "metric": "rowCount", "mustBeGreaterThan": 0}


def served(**settings):
    return {
        "servers": [
            {"server": "prod", "type": "postgres", "host": "a", "port": 1, "database": "d", "schema": "s"} | settings
        ]
    }


def customers(*columns, **keys):
    return {"customers": {"properties": [ID, *(columns or [NAME]), SEEN], **keys}}


def sla(**keys):
    return {"slaProperties": [{key: value for key, value in (FRESH | keys).items() if value}]}


# What the first major has, what the second has, and whether they may share `customers`.
PAIRS = {
    "alike": ({}, {}, True),
    "other words for the table": ({}, {"tables": customers(description="Buyers")}, True),
    "a stronger promise": ({}, {"tables": customers(STRICT)}, True),
    "a stronger promise under full": (custom(compatibility="full"), {"tables": customers(STRICT)}, False),
    "a weaker promise": ({"tables": customers(STRICT)}, {}, False),
    "a weaker promise under none": ({"tables": customers(STRICT), **custom(compatibility="none")}, {}, False),
    "another meaning": ({}, {"tables": customers(NAME | {"description": "Nickname"})}, False),
    "a column less": ({"tables": customers(NAME, NOTE)}, {}, False),
    "a column more": ({}, {"tables": customers(NAME, NOTE)}, False),
    "a column more, where allowed": ({"tables": customers(**ALLOW)}, {"tables": customers(NAME, NOTE, **ALLOW)}, True),
    "a classification less": (
        {"tables": customers(NAME, EMAIL)},
        {"tables": customers(NAME, EMAIL | {"classification": "public"})},
        False,
    ),
    "a check renamed": (
        {"tables": customers(quality=[COUNT])},
        {"tables": customers(quality=[COUNT | {"id": "any"}])},
        False,
    ),
    "rows diverted": ({}, {"tables": customers(**custom(divertUpTo=5))}, False),
    "the same latency": (sla(), sla(), True),
    "a longer latency": (sla(), sla(value=9), False),
    "a latency less": (sla(), {}, False),
    "a longer latency on another table": (sla(element="orders.seen"), sla(element="orders.seen", value=9), True),
    "a longer repair for all": (sla(property="ttr", element=None), sla(property="ttr", element=None, value=9), False),
    "the same server": (served(), served(), True),
    "another host": (served(), served(host="b"), False),
}


@pytest.mark.parametrize(("old", "new", "shares"), PAIRS.values(), ids=PAIRS)
def test_a_new_major_shares_a_table_that_its_checks_cover(project, old, new, shares):
    project.commit({C1: first(**old)})
    project.write({C2: second(**new)})
    found = json.loads(project.gate("--format", "json").out)["objections"]
    assert {it["rule"] for it in found} == (set() if shares else {"table-shared"})
    assert shares or any("`physicalName: customers_v2`" in it["fix"] for it in found)


def test_a_later_edit_of_a_shared_table_is_made_in_both(project):
    project.commit({C1: first(), C2: second()})
    project.write({C1: first(customers(STRICT), version="1.1.0")})
    (objection,) = json.loads(project.gate("--format", "json").out)["objections"]
    assert (objection["rule"], objection["file"]) == ("table-shared", f"contracts/{C1}")
    assert objection["fix"] == f"Make the same change in contracts/{C2}, or undo it here."
    project.write({C2: second(customers(STRICT), version="2.1.0")})
    assert project.objections() == []


def test_editorial_in_one_major_does_not_part_the_meanings(project):
    project.commit({C1: first(), C2: second()})
    log = custom(changelog=[{"version": "2.0.1", "why": "Words.", "editorial": ["customers.name"]}])
    project.write({C2: second(customers(NAME | {"description": "Nickname"}), version="2.0.1", **log)})
    assert "table-shared" in project.objections()


def test_a_disagreement_at_the_base_stops_no_other_change(project):
    project.commit({C1: first(customers(STRICT)), C2: second()})
    project.write({C2: second(version="2.0.1", tags=["x"])})
    assert project.objections() == []


@pytest.mark.parametrize("version", ["1.1.0", "2.0.0"])
def test_the_advice_names_only_the_tables_that_change(project, version):
    project.commit({C1: first()})
    project.write({C1: first({"orders": {"properties": CHANGED["properties"]}}, version=version)})
    assert "new tables (`physicalName: orders_v2`), the other tables as they are, and" in project.gate().out


def build(file, name="'Ann'", orders="1"):
    with duckdb.connect(file) as db:
        db.execute(f"""
            CREATE TABLE customers AS SELECT 1 AS id, {name} AS name, TIMESTAMP '2030-01-01' AS seen;
            CREATE TABLE orders AS SELECT {orders} AS id, 5.0 AS amount, TIMESTAMP '2030-01-01' AS seen;
            CREATE TABLE orders_v2 AS SELECT 1 AS id, TIMESTAMP '2030-01-01' AS seen;
            CREATE TABLE lines AS SELECT 1 AS id, 1 AS order_id""")


def test_a_shared_table_is_checked_once_but_against_the_parent_of_each_major(project):
    rule = {"id": "named", "element": "customers.name", "metric": "nullValues", "mustBe": 0}
    project.commit({C1: first(), C2: second(), "bi.consumer.yaml": consumer(columns=(), quality=[rule])})
    build("branch.duckdb", orders="2")
    old, new = json.loads(project.gate("--data", "branch.duckdb", "--format", "json").out)["reports"]
    assert {(it["name"], it["status"]) for it in old["checks"] if it["object"] != "orders"} == {
        ("bi_mart.name.named", "pass"),
        ("order_id.foreign_key", "fail"),
        ("orphans", "fail"),
    }
    assert {it["object"] for it in new["checks"]} == {"customers", "orders", "lines"}
    assert new["status"] == "pass"


@pytest.mark.slow
def test_a_shared_table_is_compared_once_and_each_major_announces_a_restatement(project):
    readers = {f"{name}.consumer.yaml": consumer(name, pin, ()) for name, pin in (("old", "^1.0"), ("new", "^2.0"))}
    project.commit({C1: first(), C2: second(), **readers})
    build("main.duckdb")
    build("branch.duckdb", name="'Anne'")
    builds = ("--data", "branch.duckdb", "--against", "main.duckdb")

    def restating(version):
        return {"version": version, **custom(changelog=[{"version": version, "restated": ["customers.name"]}])}

    found = json.loads(project.gate(*builds, "--format", "json").out)
    (compared,) = (it for it in found["comparisons"] if it["object"] == "customers")
    assert compared["columns"][0]["hurts"] == ["new", "old"]
    project.write({C2: second(**restating("2.1.0"))})
    found = json.loads(project.gate(*builds, "--format", "json").out)["objections"]
    assert [(it["rule"], it["file"]) for it in found] == [("values-changed", f"contracts/{C1}")]
    project.write({C1: first(**restating("1.1.0"))})
    assert project.objections(*builds) == []


def named(physical, **keys):
    return {"tables": customers(NAME, physicalName=physical, **keys)}


BIGQUERY = {"servers": [{"server": "prod", "type": "bigquery", "project": "p", "dataset": "s"}]}
TOPICS = {"servers": [{"server": "prod", "type": "kafka", "host": "a:1"}]}


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        (served(), named("s.customers") | served(), True),
        (served(), named('d."s"."customers"') | served(), True),
        (served(), named("other.customers") | served(), False),
        (served(), named("other.s.customers") | served(), False),
        (served(), served(schema="S"), True),
        (named("s.customers") | served(), named("s.customers") | served(schema="v2"), True),
        (named("s.customers") | served(), named("s.customers") | served(database="v2"), False),
        (BIGQUERY, named("`p.s.customers`") | BIGQUERY, True),
        (TOPICS, named("public.customers") | TOPICS, False),
        ({}, named("s.customers"), True),
        (named("s.customers"), named("[s].[customers]"), True),
        (named("s.customers"), named("v2.customers"), False),
        (named("customers", **custom(assetKey="s/customers")), named("v2.customers"), False),
    ],
)
def test_a_table_is_known_however_its_name_is_written(project, old, new, is_same):
    tables = new.get("tables", customers())
    without_name = {"customers": tables["customers"] | {"properties": [ID, SEEN]}}
    project.commit({C1: first(**old)})
    project.write({C2: second(**new | {"tables": without_name})})
    found = json.loads(project.gate("--format", "json").out)["objections"]
    about = [it for it in found if it["rule"] == "table-shared" and "customers" in it["message"].split(" is also")[0]]
    assert bool(about) == is_same


def test_the_new_name_that_is_offered_keeps_its_quotes(project):
    project.commit({C1: first(customers(NAME, NOTE, physicalName='s."customers"'))})
    project.write({C2: second(**named('s."customers"'))})
    (found,) = json.loads(project.gate("--format", "json").out)["objections"]
    assert 's."customers_v2"' in found["fix"].replace("\\", "")


def test_the_name_that_is_offered_stays_qualified():
    table = contract({"orders": {"physicalName": "shop.orders_v2", "properties": [ID]}}).table()
    assert table.stored_name[:2] == ("orders_v2", "shop")
