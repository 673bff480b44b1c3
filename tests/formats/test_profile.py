"""Imports from data: the result lints, passes on that data, and copies nothing personal."""

import json
from decimal import Decimal

import duckdb
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from contracts_dagster.formats.importing.personal import is_personal, may_be_personal
from contracts_dagster.model.registry import load_contract
from tests.formats.samples import promises
from tests.postgres import postgres  # noqa: F401

NOW = "2030-03-02T00:00:00Z"
ORDERS = """SELECT i AS order_id, i % 7 AS customer_id, CASE WHEN i % 2 = 0 THEN 'new' ELSE 'paid' END AS status,
    CASE WHEN i = 3 THEN CAST('NaN' AS FLOAT8) ELSE i * 1.5 END AS weight, CASE WHEN i > 1 THEN 'n' || i END AS note,
    'user' || i % 2 || '@example.com' AS notify, CASE WHEN i % 2 = 0 THEN 'female' ELSE 'male' END AS gender,
    CASE WHEN i % 2 = 0 THEN 'Ada Byron' ELSE 'Alan Turing' END AS handler, DATE '2031-01-01' AS due,
    TIMESTAMP '2030-03-01 22:00:00' - i * INTERVAL '1 hour' AS created_at
    FROM generate_series(1, 40) AS numbers (i)"""


@pytest.fixture
def run(cli, tmp_path):
    """Imports, and proves the contract on the server that the import named."""

    def imported(format, source, *options):
        target = tmp_path / "contracts" / "c.odcs.yaml"
        result = cli("import", format, source, "--now", NOW, "-o", target, *options)
        assert result.code == 0, result.err
        assert cli("lint", target).code == 0
        report = json.loads(cli("test", target, "--now", NOW, "--format", "json").out)
        assert report["status"] == "pass", [check for check in report["checks"] if check["status"] != "pass"]
        return load_contract(target), result.err

    return imported


@pytest.mark.parametrize(
    "format", ["csv", "parquet", "duckdb", pytest.param("postgres", marks=pytest.mark.needs("postgres"))]
)
def test_it_proposes_what_holds_and_copies_nothing_personal(format, run, tmp_path, request, monkeypatch):
    source = tmp_path / f"orders.{format}"
    if format == "postgres":
        database = request.getfixturevalue("postgres")
        source = database.url
        monkeypatch.setenv("PGUSER", database.user)
        monkeypatch.setenv("PGPASSWORD", database.password)
    with (
        psycopg.connect(source)
        if format == "postgres"
        else duckdb.connect(source if format == "duckdb" else "") as connection
    ):
        connection.execute(
            f"COPY ({ORDERS}) TO '{source}'" if format in ("csv", "parquet") else f"CREATE TABLE orders AS {ORDERS}"
        )
    contract, err = run(format, source, *(["--object", "orders"] * (format == "postgres")))
    proposed = {clause.promise for clause in contract.clauses if clause.kind not in ("type", "required", "columns")}
    key, fresh = "order_id is the primary key: unique and never null", "the newest created_at is at most 1 day old"
    assert (contract.id, proposed) == ("orders", {key, fresh, "status is one of new, paid"})
    assert [c.name for c in contract.tables[0].columns if not c.required] == ["weight", "note"]
    assert [c.name for c in contract.tables[0].columns if c.hidden] == ["notify", "gender"]
    for value in ("example.com", "female", "Turing"):
        assert value not in contract.document.text + err


@pytest.mark.parametrize(
    ("values", "logical"),
    [
        (["1", "-2", "NA", ""], "integer"),
        (["007", "12"], "string"),
        (["12345678901234567890123", "1"], "string"),
        (["1", "2.5", "1e3"], "number"),
        (["1.234,50", "0,5"], "number"),
        (["1", "2", "x"], "string"),
        (["1.2.3", "10.0.0.1"], "string"),
        (["yes", "No"], "boolean"),
        (["0", "1"], "integer"),
        (["2030-01-31", "2030-02-01"], "date"),
        (["31.01.2030", "01.02.2030"], "date"),
        (["2030-02-30", "2030-01-01"], "string"),
        (["03/04/2025", "05/06/2025"], "string"),
        (["2030-01-31 10:00", "2030-02-01T10:00:00+02:00"], "timestamp"),
        (["09:30", "23:59:59"], "time"),
        (["", ""], "string"),
    ],
)
def test_a_column_of_a_messy_file_gets_the_type_that_all_its_values_have(values, logical, run, tmp_path):
    lines = ["Export vom Montag", "", "Nr;Größe (cm);Ort", *(f"{i};{value};Köln" for i, value in enumerate(values))]
    (tmp_path / "März.csv").write_bytes("\r\n".join(lines).encode("cp1252"))
    contract, err = run("csv", tmp_path / "März.csv")
    assert contract.tables[0].column("Größe (cm)").type.logical == logical
    assert ("left as a string" in err) == (values[0] == "03/04/2025")


def test_a_file_with_only_a_header_proposes_nothing(run, tmp_path):
    (tmp_path / "t.csv").write_text("id,name\n")
    contract, err = run("csv", tmp_path / "t.csv")
    assert {clause.kind for clause in contract.clauses} == {"type", "columns"}
    assert "no rows" in err


def test_old_readings_get_a_compound_key_and_no_freshness(run, tmp_path):
    rows = (
        "SELECT i % 2 AS sensor_id, DATE '2020-01-01' + (i // 2)::INT AS day, {'v': [i]} AS body FROM range(20) t (i)"
    )
    duckdb.connect().execute(f"COPY ({rows}) TO '{tmp_path / 'readings'}' (FORMAT parquet, PER_THREAD_OUTPUT)")
    contract, err = run("parquet", tmp_path / "readings")
    assert {
        "(sensor_id, day) is the primary key: unique and never null",
        "body.v[] is an integer (64 bits)",
    } <= promises(contract)
    assert not contract.service_levels
    assert "no freshness is proposed" in err


DECLARED = """CREATE SCHEMA shop; CREATE TYPE mood AS ENUM ('NO', 'on');
    CREATE TABLE shop.customers (id INT PRIMARY KEY, m mood, tags TEXT[], u UUID UNIQUE,
        price DECIMAL(5, 2) CHECK (price > 0));
    CREATE TABLE shop."Order Lines" (a INT, b INT, customer INT REFERENCES shop.customers (id), PRIMARY KEY (b, a));
    COMMENT ON COLUMN shop.customers.m IS 'How they feel.';
    INSERT INTO shop.customers VALUES (1, 'on', ARRAY['a'], NULL, 1); INSERT INTO shop."Order Lines" VALUES (1, 1, 1)"""
KEPT = {
    "m is one of NO, on",
    "tags[] is a string",
    "u is unique",
    "price is a number (DECIMAL(5,2))",
    "(b, a) is the primary key: unique and never null",
    "customer is found in customers (id)",
}


def test_duckdb_keeps_what_its_tables_declare(run, tmp_path):
    with duckdb.connect(tmp_path / "store.duckdb") as connection:
        connection.execute(DECLARED)
        connection.execute("""CREATE VIEW shop.odd AS SELECT {'a b': MAP {1: [2.5]}} AS s,
            INTERVAL 1 DAY AS i, 'x'::BLOB AS b,
            '{}'::JSON AS j, union_value(n := 1) AS u, [1, 2]::INT[2] AS v, 1::HUGEINT AS h, 1.5::FLOAT AS f""")
    contract, err = run("duckdb", tmp_path / "store.duckdb")
    assert KEPT | {"s.a b{}[] is a number (DECIMAL(2,1))"} <= promises(contract)
    assert (contract.id, contract.table("customers").column("m").description) == ("store", "How they feel.")
    assert "left to the database: CHECK" in err


@pytest.mark.needs("postgres")
def test_postgres_keeps_what_its_tables_declare_and_not_the_password(run, cli, postgres, monkeypatch):  # noqa: F811
    monkeypatch.setenv("PGUSER", postgres.user)
    monkeypatch.setenv("PGPASSWORD", postgres.password)
    with psycopg.connect(postgres.url) as connection:
        connection.execute(DECLARED)
    contract, _ = run("postgres", postgres.url, "--object", "customers", "--object", "shop.Order Lines")
    assert promises(contract) >= KEPT
    assert contract.servers[0].settings == {
        "host": postgres.host,
        "port": postgres.port,
        "database": postgres.name,
        "schema": "shop",
    }
    for address in (f"postgresql://nobody:hunter2@{postgres.host}:{postgres.port}/x", "hunter2"):
        refused = cli("import", "postgres", address)
        assert refused.code == 2
        assert "hunter2" not in refused.said


def test_a_declaration_that_the_data_breaks_is_withdrawn(run, tmp_path):
    with duckdb.connect(tmp_path / "d.duckdb") as connection:
        connection.execute("CREATE TABLE t (x DOUBLE PRIMARY KEY); INSERT INTO t VALUES ('NaN'), (1)")
    contract, err = run("duckdb", tmp_path / "d.duckdb")
    assert {clause.kind for clause in contract.clauses} == {"type", "columns"}
    assert "the data breaks it" in err


def test_schema_only_reads_no_rows(run, tmp_path):
    duckdb.connect().execute(f"COPY ({ORDERS}) TO '{tmp_path / 'orders.parquet'}'")
    contract, _ = run("parquet", tmp_path / "orders.parquet", "--schema-only")
    assert {clause.kind for clause in contract.clauses} <= {"type", "columns", "required"}


@pytest.mark.parametrize(
    ("name", "values", "personal", "doubtful"),
    [
        ("customerEmail", ["a"], True, True),
        ("FIRST_NAME", ["a"], True, True),
        ("date of birth", [], True, True),
        ("addresses", [], True, True),
        ("x", ["+44 20 7946 0000"], True, True),
        ("x", ["123-45-6789"], True, True),
        ("x", ["DE89 3704 0044 0532 0130 00"], True, True),
        ("name", ["ada"], False, True),
        ("created_by", ["ada"], False, True),
        ("x", ["Ada Byron", "Turing, Alan"], False, True),
        ("x", ["ada.byron", "alan.turing"], False, True),
        ("x", ["5551234567"], False, True),
        ("customer_tier", ["Gold Plus"], False, False),
        ("status", ["In Progress", "On Hold"], False, False),
        ("shipping", ["express", "next day"], False, False),
    ],
)
def test_what_looks_personal(name, values, personal, doubtful):
    assert (is_personal(name, values), may_be_personal(name, values)) == (personal, doubtful)


def test_a_column_that_cannot_be_read_is_not_said_to_break_a_clause(cli, tmp_path):
    rows = pa.table({"price": pa.array([Decimal("1.250")], pa.decimal128(7, 3))})
    pq.write_table(rows, tmp_path / "t.parquet", use_dictionary=False, column_encoding={"price": "BYTE_STREAM_SPLIT"})
    said = " ".join(cli("import", "parquet", tmp_path / "t.parquet").said.split())
    assert "it could not be checked" in said and "BYTE_STREAM_SPLIT" in said and "breaks" not in said
