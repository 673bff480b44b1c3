"""Several databases in one code location, and foreign keys and SQL rules between places."""

import dagster as dg
import duckdb
import pandas as pd
import pytest
import sqlglot
from dagster_duckdb import DuckDBResource
from dagster_duckdb_pandas import DuckDBPandasIOManager

import contracts_dagster as cd
from contracts_dagster.engines.duckdb import connect
from contracts_dagster.engines.duckdb.scratch import copy_query, scratch_duckdb
from tests.contract_files import custom
from tests.orchestration.shop import child
from tests.postgres import postgres  # noqa: F401

KEY = {"name": "id", "logicalType": "integer"}
USER = {"name": "user", "logicalType": "integer", "relationships": [{"to": "users.id"}]}
NIGHTLY = {"scheduler": "cron", "schedule": "0 1 * * *"}
APART = {"crm": "crm", "*": "duckdb"}
ALL, FK = dg.AssetSelection.all(), "user.foreign_key"


@pytest.fixture
def shop(shop):
    """Beside the orders lies a namesake of their parent, against which every key would pass."""
    shop.contract(properties=[USER])
    describe_users(shop)
    shop.crm, shop.users, shop.data = str(shop.folder / "crm.duckdb"), [1], pd.DataFrame({"user": [1, 2, 2, None]})
    shop.resources["crm"] = DuckDBResource(database=shop.crm)
    shop.write(pd.DataFrame({"id": [1, 2]}), "users")
    return shop


def describe_users(shop, **top):
    shop.contract({"id": "crm", **top}, {"users": {"properties": [KEY]}}, file="crm")


def forget_users(shop):
    (shop.folder / "contracts/crm.odcs.yaml").unlink()
    shop.contract(properties=[USER])


def in_crm(shop):
    @dg.asset
    def users(crm: dg.ResourceParam[object]) -> None:
        with crm.get_connection() as client:
            client.execute("DROP TABLE IF EXISTS users")
            client.execute(f"CREATE TABLE users AS SELECT unnest(ARRAY{shop.users}) AS id")

    return users


def returned(shop, name="users", **arguments):
    @dg.asset(name=name, **arguments)
    def frame() -> pd.DataFrame:
        return pd.DataFrame({"id": shop.users}) if name == "users" else shop.data

    return frame


def in_files(shop):
    path = shop.folder / "users.csv"
    describe_users(shop, servers=[{"server": "s", "type": "local", "format": "csv", "path": str(path)}])
    return dg.asset(name="users")(lambda: pd.DataFrame({"id": shop.users}).to_csv(path, index=False))


def in_delta(shop):
    describe_users(shop, servers=[{"server": "s", "type": "local", "format": "delta", "path": str(shop.folder / "u")}])
    return shop.audited("users", lambda: pd.DataFrame({"id": shop.users}), "crm")


def in_io_manager(shop):
    shop.resources["tables"] = DuckDBPandasIOManager(database=shop.crm)
    return returned(shop, io_manager_key="tables")


def published(shop):
    return shop.audited("users", lambda: pd.DataFrame({"id": shop.users}), "crm", resource="crm")


def orphans(run):
    return run.checks[FK].metadata["value"].value


def blocks_until_the_parent_is_repaired(shop):
    run = shop.run("orders", "revenue")
    assert (run.built, run.checks[FK].severity.value) == ({"orders", "revenue"}, "WARN")
    assert "does not exist" in run.checks[FK].description
    run = shop.run(ALL)
    assert (run.failed, orphans(run), "revenue" in run.built) == ({FK}, 2, False)
    shop.users = [1, 2]
    assert shop.run(ALL).built == {"users", "orders", "revenue"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parent", "resource", "producer"),
    [
        (in_crm, APART, "ordinary"),
        (in_crm, APART, "audited"),
        (published, "duckdb", "audited"),
        (in_io_manager, "duckdb", "ordinary"),
        (returned, {"crm": None, "*": "duckdb"}, "audited"),
        (in_files, {"crm": None, "*": "duckdb"}, "ordinary"),
        (in_delta, {"crm": None, "*": "duckdb"}, "ordinary"),
    ],
)
def test_a_parent_is_where_its_contract_puts_it(shop, parent, resource, producer):
    users = parent(shop)
    shop.enforce(getattr(shop, producer)(), users, child(), resource=resource)
    blocks_until_the_parent_is_repaired(shop)


@pytest.mark.needs("postgres")
def test_between_duckdb_and_postgres(shop, postgres):  # noqa: F811
    warehouse = cd.PostgresResource(url=postgres.url)
    shop.enforce(
        shop.ordinary(),
        in_crm(shop),
        child(),
        resource=APART,
        definitions={"resources": {**shop.resources, "crm": warehouse}},
    )
    blocks_until_the_parent_is_repaired(shop)

    shop.users, shop.resources["warehouse"] = [2], warehouse
    shop.contract(properties=[USER], **custom(divertUpTo=5))
    shop.enforce(shop.audited(resource="warehouse"), in_crm(shop), resource=APART)
    assert shop.run(ALL).built == {"users", "orders"}
    with warehouse.get_connection() as client:
        assert client.execute('SELECT "user", _failed FROM contracts_quarantine.orders_diverted').fetchall() == [
            (1, [FK])
        ]


@pytest.mark.slow
def test_the_guard_judges_again_when_the_parent_changes(shop):
    shop.enforce(returned(shop, "orders"), in_crm(shop), child(), resource={"crm": "crm"})
    assert shop.run(ALL).failed == {FK}
    assert FK in shop.run("revenue").errors
    shop.users = [1, 2]
    shop.run(dg.AssetSelection.assets("users").without_checks())
    assert shop.run("revenue").built == {"revenue"}


@pytest.mark.slow
def test_orphans_are_diverted_from_a_range_of_partitions(shop):
    day = {"name": "day", "logicalType": "string", "partitioned": True}
    shop.contract(properties=[day, USER], **custom(divertUpTo=5))
    days, policy = dg.StaticPartitionsDefinition(["a", "b"]), dg.BackfillPolicy.single_run()
    shop.enforce(shop.audited(partitions_def=days, backfill_policy=policy), in_crm(shop), resource=APART)
    shop.run("users")
    span = {"dagster/asset_partition_range_start": "a", "dagster/asset_partition_range_end": "b"}
    assert shop.run("orders", data=pd.DataFrame({"day": [*"aabb"], "user": [1, 2, 1, 3]}), tags=span).built
    assert shop.sql("SELECT day, user, _failed FROM contracts_quarantine.orders_diverted ORDER BY 1") == [
        ("a", 2, [FK]),
        ("b", 3, [FK]),
    ]
    assert shop.sql("FROM orders ORDER BY 1") == [("a", 1), ("b", 1)]


@pytest.mark.slow
def test_a_partition_answers_for_its_own_rows_against_every_partition_of_the_parent(shop):
    shop.contract(properties=[{"name": "day", "logicalType": "string", "partitioned": True}, USER])
    days = dg.StaticPartitionsDefinition(["a", "b"])
    users = returned(shop, partitions_def=days)
    shop.enforce(shop.ordinary(partitions_def=days), users, resource={"crm": None, "*": "duckdb"})
    shop.data = pd.DataFrame({"day": [*"abb"], "user": [1, 1, 9]})
    assert shop.run(ALL, partition_key="a").failed == set()
    shop.users = [5]
    assert orphans(shop.run(ALL, partition_key="b")) == 1


@pytest.mark.slow
def test_a_read_only_child_and_no_file_is_held_while_another_is_opened(shop, monkeypatch):
    shop.write(shop.data)
    shop.resources["duckdb"] = DuckDBResource(database=shop.database, connection_config={"access_mode": "READ_ONLY"})
    shop.enforce(dg.asset(name="orders")(lambda: None), in_crm(shop), resource=APART)
    clients, opening = [], connect._when_unlocked

    def alone(*arguments):
        for client in clients:
            with pytest.raises(duckdb.ConnectionException):
                client.execute("SELECT 1")
        clients.append(opening(*arguments))
        return clients[-1]

    monkeypatch.setattr(connect, "_when_unlocked", alone)
    assert orphans(shop.run(ALL)) == 2


def test_a_step_that_reads_a_parent_in_duckdb_is_in_its_pool(shop):
    defs = shop.enforce(returned(shop, "orders"), in_crm(shop), resource={"crm": "crm"})
    assert {it.op.pool for it in defs.asset_checks if FK in {key.name for key in it.check_keys}} == {"duckdb"}


RULE = {"id": "known", "type": "sql", "mustBe": 0}
RULE["query"] = 'SELECT count(*) FROM orders WHERE "user" NOT IN (SELECT id FROM users)'


def siblings(shop, rule=RULE, **top):
    (shop.folder / "contracts/crm.odcs.yaml").unlink()
    shop.contract(top, {"orders": {"properties": [USER], "quality": [rule]}, "users": {"properties": [KEY]}})


def test_two_resources_for_one_file_share_a_connection(shop):
    siblings(shop)
    (shop.folder / "link.duckdb").symlink_to(shop.database)
    shop.resources["crm"] = DuckDBResource(database=str(shop.folder / "link.duckdb"), connection_config={"threads": 1})
    users = shop.audited("users", lambda: pd.DataFrame({"id": [1]}), resource="crm")
    shop.enforce(shop.audited(), users)
    run = shop.run(ALL)
    assert (orphans(run), run.checks["known"].metadata["value"].value) == (2, 2)


@pytest.mark.needs("postgres")
def test_two_addresses_of_one_postgres_database_share_a_connection(shop, postgres):  # noqa: F811
    siblings(shop)
    urls = {"a": postgres.url, "b": f"{postgres.url}?application_name=other"}
    shop.resources = {key: cd.PostgresResource(url=url) for key, url in urls.items()}
    users = shop.audited("users", lambda: pd.DataFrame({"id": [1]}), resource="b")
    shop.enforce(shop.audited(resource="a"), users, resource="a")
    assert shop.run(ALL).checks["known"].metadata["value"].value == 2


@pytest.mark.slow
def test_a_rule_never_reads_a_namesake_of_a_table_in_another_database(shop):
    siblings(shop)
    shop.enforce(shop.audited(), shop.audited("users", lambda: pd.DataFrame({"id": [1, 2]}), resource="crm"))
    run = shop.run(ALL)
    assert (run.failed, run.built) == ({"known"}, {"users"})
    assert r"its query reads users, which is in the database \`crm\`" in run.checks["known"].description


@pytest.mark.slow
@pytest.mark.parametrize("place", ["frames", "files", "delta", "mixed"])
def test_a_rule_reads_siblings_that_are_in_no_database(shop, place):
    server = {"server": "s", "type": "local", "format": "csv", "path": str(shop.folder / "{object}.csv")}
    lake = {**server, "format": "delta", "path": str(shop.folder / "{object}")}
    siblings(shop, servers={"files": [server], "delta": [lake]}.get(place, []))
    shop.data.astype("Int64").dropna().to_csv(shop.folder / "orders.csv", index=False)
    (shop.folder / "users.csv").write_text("ID,note\n1,a\n")
    shop.sql("DROP TABLE users")
    if place == "files":
        shop.enforce(*(dg.asset(name=name)(lambda: None) for name in ("orders", "users")), resource={})
    elif place == "delta":
        shop.enforce(shop.audited(), shop.audited("users", lambda: pd.DataFrame({"id": [1]})), resource={})
    elif place == "frames":
        shop.enforce(returned(shop, "orders", deps=["users"]), returned(shop), resource={})
    else:
        with pytest.warns(UserWarning, match="Its data may be"):
            shop.enforce(shop.audited(), returned(shop))
    run = shop.run(ALL)
    assert (orphans(run), run.checks["known"].metadata["value"].value) == (2, 2)


@pytest.mark.parametrize("parent", [in_crm, returned, in_io_manager])
def test_a_parent_without_a_contract_is_found_by_its_asset(shop, parent):
    forget_users(shop)
    shop.enforce(shop.ordinary(), parent(shop), resource={"*": "duckdb"} if parent is returned else "duckdb")
    assert orphans(shop.run(ALL)) == 2


@pytest.mark.slow
def test_a_parent_without_a_contract_or_an_asset_is_beside_the_child_or_an_error(shop):
    forget_users(shop)
    shop.enforce(shop.ordinary())
    assert orphans(shop.run(ALL)) == 0
    shop.enforce(returned(shop, "orders"), child(), resource={})
    run = shop.run(ALL)
    assert "nothing says where users is" in run.checks[FK].description and run.built == {"orders"}


@pytest.mark.parametrize(
    ("resource", "has_server", "found"),
    [
        (APART, False, 3),
        ({"order-events": "duckdb"}, True, 2),
        ("duckdb", False, 0),
        ({"order-events": "duckdb"}, False, "users has no asset here, and nothing says where it is"),
        ({"crm": "gone", "*": "duckdb"}, False, r"there is no resource \`gone\`"),
    ],
)
def test_a_parent_without_an_asset_goes_by_its_contract(shop, resource, has_server, found):
    (shop.folder / "users.csv").write_text("id\n1\n")
    with duckdb.connect(shop.crm) as client:
        client.execute("CREATE TABLE users AS SELECT 9 AS id")
    server = {"server": "s", "type": "local", "format": "csv", "path": str(shop.folder / "users.csv")}
    describe_users(shop, status="draft", servers=[server] * has_server)
    shop.enforce(shop.ordinary(), child(), resource=resource)
    run = shop.run(ALL)
    assert found in run.checks[FK].description if isinstance(found, str) else orphans(run) == found
    assert ("revenue" in run.built) == (found == 0)


def test_one_key_for_all_contracts_warns_of_a_parent_whose_server_is_elsewhere(shop):
    describe_users(shop, status="draft", servers=[{"server": "s", "type": "local", "format": "csv", "path": "u.csv"}])
    with pytest.warns(UserWarning, match='pass resource={"crm": None, "\\*": "duckdb"}'):
        shop.enforce(shop.ordinary())


def test_contract_assets_find_each_other_without_enforce(shop):
    shop.defs = dg.Definitions([shop.audited(), published(shop)], resources=shop.resources)
    shop.run("users")
    run = shop.run("orders")
    assert (orphans(run), run.built) == (2, set())


def test_a_parents_resource_that_fails_costs_one_check_and_shows_no_secret(shop):
    @dg.resource
    def crm():
        raise ConnectionError("password=hunter2")

    describe_users(shop, status="draft")
    shop.enforce(shop.ordinary(), child(), resource=APART, definitions={"resources": {**shop.resources, "crm": crm}})
    run = shop.run(ALL)
    assert (run.failed, run.built) == ({FK}, {"orders"})
    assert "see the run's log" in run.checks[FK].description and "hunter2" not in run.checks[FK].description


def test_a_copy_for_a_rule_keeps_its_types():
    wide = "SELECT uuid() AS id, (1::HUGEINT << 126) + 1 AS n, 'a'::ENUM('a') AS e, {'j': '1'::JSON} AS s"
    with scratch_duckdb() as home, scratch_duckdb() as target:
        home.execute(f"CREATE TABLE t AS {wide}")
        target.execute("SET enable_external_access = false")
        query = "SELECT typeof(COLUMNS(*)), * FROM {}"
        copy = target.sql(copy_query(home, sqlglot.parse_one("SELECT * FROM t"), target))
        assert target.execute(query.format(copy)) == home.execute(query.format("t"))


@pytest.mark.slow
def test_a_parent_without_a_contract_may_bring_its_own_io_manager(shop):
    forget_users(shop)
    shop.contract(properties=[USER], quality=[{"metric": "rowCount", "mustBeGreaterThan": 0, **NIGHTLY}])
    users = returned(shop, io_manager_def=DuckDBPandasIOManager(database=shop.crm))
    dg.Definitions.validate_loadable(shop.enforce(shop.ordinary(), users))
    assert orphans(shop.run(ALL)) == 2
    assert orphans(shop.run("orders")) == 2


def in_a_load(shop, *assets, **options):
    shop.enforce(*assets, shop.audited(), **options)
    return shop.run(ALL)


def test_with_one_key_a_table_beside_the_child_comes_before_the_frame_that_it_is_loaded_from(shop):
    forget_users(shop)
    assert not in_a_load(shop, returned(shop)).failed


def test_a_parent_that_reads_one_database_and_writes_the_childs(shop):
    forget_users(shop)
    duckdb.connect(shop.crm).close()
    shop.data = pd.DataFrame({"user": [3]})

    @dg.asset
    def users(crm: DuckDBResource) -> None: ...

    assert in_a_load(shop, users).checks[FK].metadata["failing_rows"].value == 1


@pytest.mark.slow
def test_a_parent_that_was_built_and_is_gone_rejects_the_load(shop):
    shop.users = [1, 2]
    assert not in_a_load(shop, in_crm(shop), resource=APART).failed
    with duckdb.connect(shop.crm) as client:
        client.execute("DROP TABLE users")
    shop.instance.wipe_assets([dg.AssetKey("users")])
    run = shop.run("orders")
    assert run.built == set() and r"does not exist in the database \`crm\`" in run.checks[FK].description


def test_an_external_parent_that_is_not_found_rejects_the_load(shop):
    describe_users(shop, servers=[{"server": "s", "type": "local", "format": "csv", "path": "mistyped.csv"}])
    run = in_a_load(shop, dg.AssetSpec("users"), resource={"order-events": "duckdb"})
    assert run.built == set() and "does not exist in the server s" in run.checks[FK].description


def test_one_key_warns_of_an_asset_that_uses_only_another_database(shop):
    with pytest.warns(
        UserWarning, match=r'users: It uses the database `crm`.* resource=\{"crm": "crm", "\*": "duckdb"'
    ):
        shop.enforce(in_crm(shop), shop.audited())
