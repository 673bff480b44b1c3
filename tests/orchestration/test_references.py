import dagster as dg
import pandas as pd
import pytest

from tests.orchestration.shop import child

KEY = {"name": "id", "logicalType": "integer", "unique": True}


def refers(name, to):
    return {"name": name, "logicalType": "integer", "relationships": [{"to": to}]}


@pytest.fixture
def shop(shop):
    # Named so that, left to itself, Dagster would build and check the parent last.
    shop.contract(tables={"orders": {"properties": [refers("user", "users.id")]}, "users": {"properties": [KEY]}})
    shop.data, shop.users = pd.DataFrame({"user": [1, 2]}), [1, 2]
    return shop


def users(shop, producer="ordinary", **arguments):
    return getattr(shop, producer)("users", lambda: pd.DataFrame({"id": shop.users}), **arguments)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("orders", "parent"), [(a, b) for a in ("ordinary", "audited") for b in ("ordinary", "audited")]
)
def test_a_key_is_checked_after_its_parent(shop, orders, parent):
    late = users(shop, parent, deps=["slow"])
    shop.enforce(getattr(shop, orders)(), late, child("slow", "slower"), child("slower", "outside"), child())
    assert shop.run(dg.AssetSelection.all()).failed == set()
    shop.users = [1]
    run = shop.run(dg.AssetSelection.all())
    assert (run.failed, "revenue" in run.built) == ({"user.foreign_key"}, False)


def test_a_parent_that_was_never_built_warns(shop):
    shop.enforce(shop.ordinary(), users(shop), child())
    run = shop.run("orders", "revenue")
    assert (run.built, run.checks["user.foreign_key"].severity.value) == ({"orders", "revenue"}, "WARN")
    assert shop.run("revenue").built == {"revenue"}


def test_a_breach_of_the_parent_stops_neither_the_check_nor_other_children(shop):
    shop.users = [1, 2, 2]
    shop.enforce(shop.ordinary(), users(shop), child())
    run = shop.run(dg.AssetSelection.all())
    assert (run.failed, run.built) == ({"id.unique"}, {"orders", "users", "revenue"})
    assert set(run.checks) == set(shop.check_specs())


def test_a_parent_without_its_key_says_who_needs_it(shop):
    shop.enforce(shop.ordinary(), shop.ordinary("users"))
    assert shop.run("users").checks["key_for.orders"].description == "the table lacks id"


@pytest.mark.slow
def test_repairing_the_parent_frees_the_children(shop):
    shop.users = [1]
    shop.enforce(shop.ordinary(), users(shop), child())
    assert shop.run(dg.AssetSelection.all()).failed == {"user.foreign_key"}
    shop.users = [1, 2]
    shop.run("users")
    assert shop.run("revenue").built == {"revenue"}


@pytest.mark.slow
def test_a_parent_that_is_built_from_the_table_is_never_held_by_its_own_key(shop):
    shop.enforce(shop.ordinary(), users(shop, deps=["orders"]))
    shop.run("orders", "users")
    shop.users = [1, 2, 3]
    run = shop.run("orders", "users", data=pd.DataFrame({"user": [3]}))
    assert (run.built, run.failed) == ({"orders", "users"}, set())


@pytest.mark.parametrize("producer", ["ordinary", "audited"])
def test_tables_that_refer_to_each_other_still_load(shop, producer):
    tables = {
        a: {"properties": [KEY, refers("other", f"{b}.id")]} for a, b in (("orders", "users"), ("users", "orders"))
    }
    shop.contract(tables=tables)
    shop.enforce(getattr(shop, producer)(), getattr(shop, producer)("users"))
    assert shop.run("orders", "users", data=pd.DataFrame({"id": [1], "other": [1]})).built == {"orders", "users"}


@pytest.mark.slow
def test_a_partitioned_table_may_refer_to_one_in_another_schema(shop):
    day = {"name": "day", "logicalType": "string", "partitioned": True}
    server = {"server": "s", "type": "duckdb", "database": "x", "schema": "crm"}
    shop.contract({"id": "crm", "servers": [server]}, {"users": {"properties": [KEY]}}, file="crm")
    shop.contract(properties=[day, refers("user", "crm.odcs.yaml#/schema/users/properties/id")])
    days = dg.StaticPartitionsDefinition(["a", "b"])
    shop.enforce(shop.ordinary(partitions_def=days), users(shop, "audited", contract="crm"))
    shop.data = pd.DataFrame({"day": ["a", "b"], "user": [1, 9]})
    assert shop.run("orders", "users", partition_key="a").failed == set()
    assert shop.run("orders", partition_key="b").checks["user.foreign_key"].metadata["value"].value == 1


@pytest.mark.parametrize("producer", ["ordinary", "audited"])
def test_a_parent_without_a_contract_comes_first_too(shop, producer):
    shop.contract(properties=[refers("user", "users.id")])
    shop.enforce(getattr(shop, producer)(), users(shop, deps=["slow"]), child("slow", "slower"), child("slower", "x"))
    assert shop.run(dg.AssetSelection.all()).checks["user.foreign_key"].passed
