"""Without Dagster, a foreign key's parent is read from its own contract's server."""

from datetime import UTC, datetime

import duckdb
import pandas as pd
import pytest

import contracts_dagster as cd
from contracts_dagster.engines.postgres import connect
from contracts_dagster.evolution.gate.built_tables import check_built_tables
from tests.contract_files import write_contract
from tests.postgres import postgres  # noqa: F401

KEY = {"name": "id", "logicalType": "integer"}
ORDERS = {"orders": {"properties": [{"name": "user", "logicalType": "integer", "relationships": [{"to": "users.id"}]}]}}
FRAME = pd.DataFrame({"user": [1, 2, 2]})


def database(file, name="prod", **more):
    return {"server": name, "type": "duckdb", "database": f"{file}.duckdb", **more}


def files(path, name="prod"):
    return {"server": name, "type": "local", "path": path, "format": "csv"}


SHOP, CRM = database("shop"), database("crm")


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    """The namesake beside the orders leaves no orphan, the one in the schema `crm` one, and the real parent two."""
    monkeypatch.chdir(tmp_path)
    with duckdb.connect("shop.duckdb") as shop, duckdb.connect("crm.duckdb") as crm:
        shop.execute("CREATE TABLE orders AS FROM FRAME; CREATE TABLE users AS FROM range(3) v(id)")
        shop.execute("CREATE SCHEMA crm; CREATE TABLE crm.users AS SELECT 2 AS id")
        crm.execute("CREATE TABLE users AS SELECT 1 AS id")
    FRAME.to_csv("orders.csv", index=False)
    (tmp_path / "users.csv").write_text("id\n1\n")


@pytest.fixture
def key(tmp_path):
    def checked(ours, theirs, *data, **options):
        write_contract(tmp_path / "c/shop.odcs.yaml", ORDERS, {"id": "shop", "servers": ours})
        write_contract(tmp_path / "c/crm.odcs.yaml", {"users": {"properties": [KEY]}}, {"id": "crm", "servers": theirs})
        report = cd.check(cd.load_contracts(tmp_path / "c")["shop"], *data, **options)
        return next(check for check in report.checks if check.kind == "foreign_key")

    return checked


@pytest.mark.parametrize(
    ("ours", "theirs", "server", "orphans"),
    [
        ([SHOP], [CRM], None, 2),
        ([SHOP], [files("users.csv")], None, 2),
        ([files("orders.csv")], [CRM], None, 2),
        ([files("{object}.csv")], [files("{object}.csv")], None, 2),
        ([SHOP], [database("./shop", schema="crm")], None, 1),
        ([SHOP], [SHOP], None, 0),
        ([SHOP], [], None, 0),
        ([SHOP], [database("none", "dev"), CRM], None, 2),
        ([{**SHOP, "environment": "x"}], [database("none", "a"), database("crm", "b", environment="x")], None, 2),
        # The parent has no server for development, where all tables are in one database.
        ([database("shop", "dev"), database("far")], [CRM], "dev", 0),
        ([database("shop", "dev"), database("far")], [database("far", "live")], "dev", 0),
    ],
)
def test_the_server_of_the_parent(key, ours, theirs, server, orphans):
    check = key(ours, theirs, server=server)
    assert check.value == orphans, check.message


def test_one_database_keeps_its_query(key):
    assert key([SHOP], [database("shop", schema="crm")]).query.endswith('"shop"."crm"."users" WHERE NOT "id" IS NULL)')


def test_data_that_is_given_comes_first(key):
    assert key([SHOP], [CRM], FRAME).sample.rows == ((2,), (2,))
    assert key([SHOP], [CRM], {"orders": FRAME, "users": pd.DataFrame({"id": [2]})}).value == 1
    assert key([SHOP], [CRM], "shop.duckdb").value == 0
    assert key([SHOP], [database("shop", schema="crm")], "shop.duckdb").value == 1
    duckdb.connect("empty.duckdb").close()
    assert key([SHOP], [CRM], {"orders": FRAME, "users": "empty.duckdb"}).status == "error"
    with duckdb.connect() as client:
        assert key([SHOP], [CRM], client.execute("CREATE TABLE orders AS FROM FRAME")).value == 2


@pytest.mark.parametrize(
    ("theirs", "words"),
    [
        ([database("none")], "There is no DuckDB database at none.duckdb"),
        ([database("crm", schema="other")], "its parent table users does not exist"),
        ([files("none.csv")], "its parent table users does not exist"),
        ([database("crm", "a"), database("shop2", "b")], "several servers (a, b)"),
        ([{"server": "prod", "type": "oracle", "host": "h", "port": 1, "serviceName": "s"}], "type oracle cannot be"),
    ],
)
def test_a_parent_that_cannot_be_read_is_an_error(key, theirs, words):
    check = key([SHOP], theirs)
    assert (check.status, words in check.message) == ("error", True), check.message


def test_the_command_finds_it_beside_one_file_and_lists_the_rows(key, cli, tmp_path):
    key([SHOP], [CRM])
    done = cli("test", "c/shop.odcs.yaml", "--data", "orders.csv", "--rejects", "rejects.csv")
    assert done.code == 1 and "2 of 3 rows have a value in user that is not in users" in done.said
    assert list(pd.read_csv(tmp_path / "rejects.csv").user) == [2, 2]


def test_the_gate_reads_only_the_data_that_it_is_given(key):
    key([SHOP], [CRM])
    (report,) = check_built_tables(cd.load_contracts("c"), ["orders=orders.csv"], None, datetime.now(UTC)).reports
    assert [check.status for check in report.checks if check.kind == "foreign_key"] == ["error"]


def on_postgres(host, port=5432, name="crm"):
    return {"server": "prod", "type": "postgres", "host": host, "port": port, "database": name, "schema": "public"}


@pytest.mark.needs("postgres")
def test_a_parent_in_postgres(key, postgres, monkeypatch):  # noqa: F811
    with cd.PostgresResource(url=postgres.url).get_connection() as client:
        client.execute("CREATE TABLE users AS SELECT 1 AS id")
    monkeypatch.setenv("PGUSER", postgres.user)
    monkeypatch.setenv("PGPASSWORD", postgres.password)
    monkeypatch.delenv("PGHOST", raising=False)
    server = on_postgres(postgres.host, postgres.port, postgres.name)
    assert key([SHOP], [server]).value == 2

    # As if it were another machine: the user asked for the child, and whoever wrote the parent chose the host.
    monkeypatch.setattr(connect, "_THIS_MACHINE", ())
    monkeypatch.setenv("PGPASSFILE", "none")
    assert "asks for a password, and none was given" in key([SHOP], [server]).message
    monkeypatch.setenv("PGHOST", postgres.host)
    assert key([SHOP], [server]).value == 2
