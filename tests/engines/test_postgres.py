"""PostgreSQL from the command line and from `check`."""

import json
import socket

import duckdb
import psycopg
import pytest
from psycopg.rows import dict_row

from contracts_dagster import ContractError, PostgresResource, check
from contracts_dagster.model import EngineError
from tests.contract_files import contract, write_contract

pytestmark = pytest.mark.needs("postgres")
QTY = {"name": "qty", "logicalType": "integer", "logicalTypeOptions": {"minimum": 1}}


def server(database, /, **keys):
    address = {"host": database.host, "port": database.port, "database": database.name, "schema": "Shop"}
    return {"server": "production", "type": "postgres", **address, **keys}


def values(report):
    return {each.name: (each.status, each.value) for each in report.checks}


@pytest.fixture
def shop(connection, database, monkeypatch):
    connection.execute('CREATE SCHEMA "Shop"; CREATE TABLE "Shop".t AS SELECT generate_series(0, 2) qty')
    monkeypatch.setenv("PGUSER", database.user)
    monkeypatch.setenv("PGPASSWORD", database.password)


def test_a_server_is_checked_with_credentials_from_the_environment(shop, database, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_PORT", str(database.port))
    servers = [server(database, port="${SHOP_PORT}", schema="${SHOP_SCHEMA:-Shop}"), server(database, server="other")]
    path = write_contract(tmp_path / "c.odcs.yaml", properties=[QTY], top={"servers": servers})
    result = cli("test", path, "--server", "production", "--format", "json")
    failed = [(each["name"], each["value"]) for each in json.loads(result.out)["checks"] if each["status"] != "pass"]
    assert (result.code, failed) == (1, [("qty.range", 1)])


@pytest.mark.parametrize(
    ("environment", "keys", "words"),
    [
        ({"PGPASSWORD": "hunter2"}, {}, "refused the user or the password"),
        ({"PGUSER": "hunter2"}, {}, "refused the user or the password"),
        ({"PGPASSWORD": ""}, {}, "asks for a password"),
        ({}, {"database": "nowhere"}, "no such database"),
        ({}, {"port": "closed"}, "nothing listens"),
        ({}, {"host": "me:hunter2@127.0.0.1"}, "connection string where a name belongs"),
        ({}, {"schema": "${PGPASSWORD}"}, "may hold a credential"),
        ({}, {"schema": "${NOT_SET}"}, "NOT_SET, which is not set"),
    ],
)
def test_a_server_that_cannot_be_used(shop, database, cli, tmp_path, monkeypatch, environment, keys, words):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with socket.socket() as closed:
        closed.bind((database.host, 0))
        keys = {"port": closed.getsockname()[1]} if "port" in keys else keys
        path = write_contract(tmp_path / "c.odcs.yaml", properties=[QTY], top={"servers": [server(database, **keys)]})
        result = cli("test", path)
    assert (result.code, words in result.said) == (2, True), result.said
    assert "hunter2" not in result.said and database.password not in result.said


def test_a_connection_is_left_as_it_was(database):
    broken = {"id": "broken", "type": "sql", "query": "SELECT sum(1 // qty) FROM t", "mustBe": 0}
    with psycopg.connect(database.url, row_factory=dict_row, options="-c TimeZone=Asia/Tokyo") as connection:
        assert check(contract(properties=[QTY]), connection).checks[0].message.endswith("the table t does not exist")
        assert connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE
        connection.execute("CREATE TABLE t AS SELECT 0 qty")
        found = values(check(contract(properties=[QTY], quality=[broken]), connection))
        assert (found["qty.range"], found["broken"]) == (("fail", 1), ("error", None))
        connection.execute("INSERT INTO t VALUES (1)")
        assert connection.execute("SHOW TimeZone").fetchone() == {"TimeZone": "Asia/Tokyo"}
    with pytest.raises(ContractError, match="It is closed"):
        check(contract(properties=[QTY]), connection)


def test_nothing_can_be_written_even_through_a_view(connection):
    connection.execute("CREATE TABLE t AS SELECT 1 qty; CREATE SEQUENCE n; CREATE VIEW next AS SELECT nextval('n') v")
    rule = {"id": "writes", "type": "sql", "query": "SELECT v FROM next", "mustBe": 1}
    (found,) = (c for c in check(contract(properties=[QTY], quality=[rule]), connection).checks if c.name == "writes")
    assert (found.status, "read-only" in found.message) == ("error", True)
    assert connection.execute("SELECT is_called FROM n").fetchone() == (False,)


def test_rows_that_a_policy_hides_do_not_pass(connection, database):
    reader = f"reader_{database.name}"
    connection.execute(
        f"CREATE TABLE t AS SELECT 0 qty; CREATE ROLE {reader}; GRANT SELECT ON t TO {reader};"
        f"ALTER TABLE t ENABLE ROW LEVEL SECURITY; SET ROLE {reader}"
    )
    checks = check(contract(properties=[QTY]), connection).checks
    assert {(each.status, "row-level security" in each.message) for each in checks} == {("error", True)}


def test_its_own_types(connection):
    connection.execute(
        """
        CREATE TYPE mood AS ENUM ('good', 'odd'); CREATE DOMAIN price AS numeric(6, 2);
        CREATE TYPE pair AS (a int, b text);
        CREATE TABLE t (m mood, p price, u uuid, n numeric, at timestamptz, written text, pairs pair[], f float8);
        INSERT INTO t VALUES
            ('good', 1.5, gen_random_uuid(), 1e60, 'infinity', '2030-02-30', ARRAY[(1, 'x')::pair], 1),
            ('odd', 'NaN', NULL, 0.5, '2030-01-01 11:00Z', '2030-01-01T12:30:00+01:00', ARRAY[(NULL, NULL)::pair], 1);
        """
    )
    spelled = {"id": "spelled", "metric": "invalidValues", "mustBe": 0, "arguments": {"pattern": "^1$"}}
    pair = {"logicalType": "object", "required": True, "properties": [QTY | {"name": "a", "required": True}]}
    properties = [
        {"name": "m", "logicalType": "string", "enum": [{"value": "good"}, {"value": "gone"}]},
        {"name": "p", "logicalType": "number", "physicalType": "numeric(6,2)", "required": True},
        {"name": "u", "logicalType": "string", "logicalTypeOptions": {"format": "uuid"}},
        {"name": "n", "logicalType": "integer"},
        {"name": "at", "logicalType": "timestamp"},
        {"name": "written"},
        {"name": "pairs", "logicalType": "array", "items": pair},
        {"name": "f", "logicalType": "number", "quality": [spelled]},
    ]
    ages = [{"property": "latency", "value": 2, "unit": "h", "element": f"t.{name}"} for name in ("at", "written")]
    report = check(contract(properties=properties, top={"slaProperties": ages}), connection, now="2030-01-01T12:00Z")
    assert {(c.column, c.kind): (c.status, c.value) for c in report.checks if c.status != "pass" or c.value} == {
        ("m", "enum"): ("fail", 1),
        ("p", "required"): ("fail", 1),
        ("n", "type"): ("fail", 1),
        ("pairs[].a", "required"): ("fail", 1),
        ("f", "metric"): ("error", None),
        ("at", "freshness"): ("pass", 3600),
        ("written", "freshness"): ("pass", 1800),
    }
    assert all(each.sample.rows for each in report.checks if each.status == "fail")


def test_json_is_typed_as_it_is_on_duckdb(connection):
    documents = [
        {
            "Qty": 1,
            "day": "2028-02-29",
            "at": "2030-01-01T10:00:00Z",
            "tags": ["a", "a"],
            "grid": [[1], [0]],
            "on": True,
        },
        {"Qty": "1", "day": "2029-02-29", "at": "2030-01-01 12:00:00", "tags": [1, None], "grid": [1], "on": 1, "x": 1},
        {"Qty": 0.5, "day": 5, "at": "soon", "tags": "a", "stock": {"1": 2, "2": -1}},
        {"Qty": 0, "day": None, "tags": [], "stock": {"k": "many"}},
        [],
        None,
    ]
    integers = {"logicalType": "array", "items": QTY}
    late = {"maximum": "2030-01-01T11:30:00Z", "defaultTimezone": "Europe/Berlin"}
    inside = [
        QTY | {"required": True, "unique": True},
        {"name": "day", "logicalType": "date", "required": True},
        {"name": "at", "logicalType": "timestamp", "logicalTypeOptions": late},
        {"name": "on", "logicalType": "boolean"},
        {"name": "grid", "logicalType": "array", "items": integers},
        {
            "name": "stock",
            "logicalType": "map",
            "map": {"key": QTY | {"name": "key"}, "value": QTY | {"name": "value"}},
        },
        {
            "name": "tags",
            "logicalType": "array",
            "logicalTypeOptions": {"minItems": 1, "uniqueItems": True},
            "items": {"logicalType": "string", "required": True},
        },
    ]
    whole = {"name": "doc", "logicalType": "object", "required": True, "logicalTypeOptions": {"minProperties": 3}}
    rule = {"id": "total", "type": "sql", "query": "SELECT sum(doc.qty) FROM t", "mustBe": 0}
    promised, rows = (
        contract(properties=[whole | {"properties": inside}], quality=[rule]),
        [[json.dumps(d)] for d in documents],
    )
    connection.execute("CREATE TABLE t (doc json)").executemany("INSERT INTO t VALUES (%s)", rows)
    with duckdb.connect() as local:
        local.execute("CREATE TABLE t (doc JSON)").executemany("INSERT INTO t VALUES (?)", rows)
        right = values(check(promised, local))
    assert values(check(promised, connection)) == right
    assert sum(status == "fail" for status, _ in right.values()) > 12


def test_a_rule_sees_nan_as_null_in_a_composite_of_many_fields(connection):
    names = [f"f{i}" for i in range(60)]
    connection.execute(f"CREATE TYPE wide AS ({', '.join(f'{name} float8' for name in names)})")
    connection.execute("CREATE TABLE t (w wide); INSERT INTO t (w.f0, w.f59) VALUES (1, 'NaN'), (2, 3)")
    wide = {"name": "w", "logicalType": "object", "properties": [{"name": n, "logicalType": "number"} for n in names]}
    rule = {"type": "sql", "query": "SELECT sum(w.f0) + sum(w.f59) FROM t", "mustBe": 6}
    assert check(contract(properties=[wide], quality=[rule]), connection).checks[-1].value == 6


def test_a_resource_without_its_driver_says_how_to_install_the_extra(monkeypatch):
    monkeypatch.setattr("contracts_dagster.engines.postgres.resource.find_spec", lambda name: None)
    with pytest.raises(EngineError, match=r'pip install "\.\[postgres\]"'), PostgresResource().get_connection():
        pass
