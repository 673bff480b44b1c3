"""`check()`: the kinds of data that it takes, and where it looks when it is given none."""

import json
import subprocess
import sys
from datetime import UTC, datetime

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from contracts_dagster import ContractError, check, load_contracts
from contracts_dagster.checks.audit import audit
from contracts_dagster.checks.checking import check_data, parse_data
from contracts_dagster.engines.duckdb.connection import DuckDB
from contracts_dagster.model.errors import EngineError
from contracts_dagster.model.trees import table_named
from contracts_dagster.sources.source import Source
from tests.contract_files import contract, write_contract

QTY = {"name": "qty", "logicalType": "integer", "logicalTypeOptions": {"minimum": 1}}
ROWS = {"qty": [0, 5]}
TWO = {
    "items": {"properties": [QTY]},
    "sales": {"properties": [QTY | {"relationships": [{"to": "items.qty"}]}]},
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text("qty\n0\n5\n")
    return tmp_path


def database(path, sql="CREATE TABLE t AS FROM unnest([0, 5]) v(qty)"):
    with duckdb.connect(path) as connection:
        connection.execute(sql)
    return path


def outcomes(report):
    return {f"{c.object}:{c.name}": (c.status, c.value) for c in report.checks if c.status != "pass"}


@pytest.mark.parametrize(
    "data",
    [
        lambda: pd.DataFrame(ROWS),
        lambda: pl.DataFrame(ROWS),
        lambda: pa.table(ROWS),
        lambda: "t.csv",
        lambda: "*.csv",
        lambda: {"t": "t.csv"},
        lambda: database("shop.duckdb"),
        lambda: database("main.db"),
        lambda: {"t": database("it's.v2.duckdb")},
        lambda: duckdb.connect(database("shop.duckdb"), read_only=True),
        lambda: duckdb.sql("FROM unnest([0, 5]) v(qty)"),
    ],
)
def test_kinds_of_data(data):
    report = check(contract(properties=[QTY]), data())
    assert (report.status, report.rows, outcomes(report)) == ("fail", {"t": 2}, {"t:qty.range": ("fail", 1)})


def test_a_borrowed_connection_is_left_as_it_was():
    connection = duckdb.connect()
    connection.execute("CREATE TABLE items AS SELECT 5 qty; SET TimeZone = 'Asia/Tokyo'")
    state = "SELECT name, value FROM duckdb_settings() UNION ALL SELECT name, '' FROM (SHOW ALL TABLES) ORDER BY ALL"
    before = connection.execute(state).fetchall()
    report = check(contract(TWO), {"items": connection, "sales": "t.csv"})
    assert outcomes(report) == {"sales:qty.range": ("fail", 1), "sales:qty.foreign_key": ("fail", 1)}
    assert connection.execute(state).fetchall() == before


def test_inside_a_transaction():
    connection = duckdb.connect()
    connection.execute("BEGIN; CREATE TABLE t AS SELECT 5 qty")
    rule = {"type": "sql", "query": "SELECT sum(qty) FROM {object}", "mustBe": 5}
    assert check(contract(properties=[QTY], quality=[rule]), connection).status == "pass"
    with pytest.raises(ContractError, match="aborted the transaction"):
        check(contract(properties=[QTY], quality=[rule | {"query": "SELECT sum(qty << 99) FROM t"}]), connection)


def test_an_object_without_data_says_how_to_give_it():
    report = check(contract(TWO), {"sales": "t.csv"})
    errors = [each for each in report.checks if each.status == "error"]
    assert [each.kind for each in errors if each.object == "sales"] == ["foreign_key"]
    assert len(errors) == 4
    assert all("--data items=PATH" in each.message for each in errors)
    assert (report.status, report.rows) == ("fail", {"sales": 2})


def test_a_parent_in_another_contract_or_in_none(folder):
    write_contract(folder / "contracts/items.odcs.yaml", {"items": TWO["items"]}, {"id": "stock"})
    write_contract(folder / "contracts/sales.odcs.yaml", {"sales": TWO["sales"]})
    (folder / "items.csv").write_text("qty\n5.0\n")
    for promised in (load_contracts("contracts")["c"], contract({"sales": TWO["sales"]})):
        assert outcomes(check(promised, {"sales": "t.csv", "items": "items.csv"}))["sales:qty.foreign_key"] == (
            "fail",
            1,
        )


def test_a_table_that_only_a_rule_reads():
    rule = {"id": "r", "type": "sql", "query": "SELECT sum(qty) - (SELECT total FROM Ledger) FROM t", "mustBe": 0}
    promised = contract(properties=[{"name": "qty", "logicalType": "integer"}], quality=[rule])
    assert check(promised, {"t": "t.csv", "ledger": pa.table({"total": [5]})}).status == "pass"
    books = database("books.duckdb", "CREATE TABLE ledger AS SELECT 4 total")
    assert outcomes(check_data(promised, [("t", "t.csv"), (None, books)])) == {"t:r": ("fail", 1)}
    assert "--data Ledger=PATH" in check(promised, "t.csv").checks[-1].message


def test_an_unbuilt_parent_warns_only_when_asked_to():
    connection, promised = duckdb.connect(), contract(TWO)
    connection.execute("CREATE TABLE sales AS SELECT 5 qty")
    arguments = (DuckDB(connection), promised, promised.table("sales"), Source(relation=table_named("sales")))
    for warns, status in ((True, "warn"), (False, "error")):
        report = audit(*arguments, now=datetime.now(UTC), is_unbuilt=lambda _, warns=warns: warns)
        assert outcomes(report) == {"sales:qty.foreign_key": (status, None)}


def test_json_enum_and_uuid_columns_in_a_database():
    connection = duckdb.connect()
    connection.execute("""CREATE TABLE t AS SELECT d::JSON doc, 'b'::ENUM('a', 'b') kind, uuid() id
        FROM unnest(['{"qty": 0}', '{"qty": "x"}', '{"qty": 2}', '7']) v(d)""")
    properties = [
        {"name": "doc", "logicalType": "object", "properties": [QTY]},
        {"name": "kind", "logicalType": "string", "enum": [{"value": "a"}, {"value": "z"}]},
        {"name": "id", "logicalType": "string", "unique": True, "logicalTypeOptions": {"format": "uuid"}},
    ]
    assert outcomes(check(contract(properties=properties), connection)) == {
        "t:doc.type": ("fail", 1),
        "t:doc.qty.type": ("fail", 1),
        "t:doc.qty.range": ("fail", 1),
        "t:kind.enum": ("fail", 4),
    }


def test_a_column_that_cannot_be_read_costs_only_its_own_clauses():
    connection = duckdb.connect()
    connection.execute("CREATE VIEW t AS SELECT 0 qty, x::INT broken FROM unnest(['1', 'x']) v(x)")
    report = check(contract(properties=[QTY, QTY | {"name": "broken"}]), connection)
    assert outcomes(report) == {"t:qty.range": ("fail", 2), "t:broken.range": ("error", None)}


def test_servers(folder):
    database("shop.duckdb", "CREATE SCHEMA sales; CREATE TABLE sales.t AS SELECT 0 qty")
    servers = [
        {"server": "db", "type": "duckdb", "database": "shop.duckdb", "schema": "sales"},
        {"server": "drop", "type": "local", "path": "{object}.csv", "format": "csv"},
        {"server": "lost", "type": "duckdb", "database": "lost.duckdb"},
        {"server": "bus", "type": "kinesis"},
    ]
    promised = contract(properties=[QTY], top={"servers": servers})
    assert check(promised, server="db").rows == {"t": 1}
    assert check(promised, server="drop").rows == {"t": 2}
    assert check(contract(properties=[QTY], top={"servers": servers[:1]})).rows == {"t": 1}
    for server, words in {
        None: "several servers",
        "bd": "no server",
        "lost": "no DuckDB database",
        "bus": "kinesis",
    }.items():
        with pytest.raises(ContractError, match=words):
            check(promised, server=server)
    assert not (folder / "lost.duckdb").exists()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (None, "no data"),
        ({}, "empty"),
        ("t.csv", "does not say which"),
        ({"sale": "t.csv"}, "Did you mean `sales`"),
        ({"items": "lost.csv", "sales": "gone.csv"}, "(?s)lost.csv.*gone.csv"),
        ({"items": 7}, "not data"),
        ("torn.duckdb", "cannot be opened"),
    ],
)
def test_refusals(folder, data, words):
    (folder / "torn.duckdb").write_text("not a database")
    with pytest.raises(ContractError, match=words):
        check(contract(TWO), data)


def test_extra_clauses_some_objects_and_progress():
    promised, said = contract(TWO), []
    extra = contract({"items": {"properties": [QTY], "quality": [{"id": "few", "metric": "rowCount", "mustBe": 1}]}})
    report = check_data(
        promised, [("items", "t.csv")], objects=["items"], extra=extra.clauses[-1:], progress=said.append
    )
    assert outcomes(report) == {"items:qty.range": ("fail", 1), "items:few": ("fail", 2)}
    assert "items: checking 2 rows" in said


def test_parse_data(folder):
    (folder / "day=1").mkdir()
    assert parse_data("orders=a=b.csv") == ("orders", "a=b.csv")
    assert parse_data("orders=*.csv") == ("orders", "*.csv")
    for path in ("t.csv", "drop/day=1/*.csv", "day=1/a.csv", "day=*/*.csv"):
        assert parse_data(path) == (None, path)


def test_great_expectations_gets_only_what_it_reads_and_keeps_quiet(monkeypatch, capfd):
    import great_expectations as gx
    from great_expectations.data_context.data_context.context_factory import project_manager

    ours, frames, frame = gx.get_context(mode="ephemeral"), [], DuckDB.frame
    monkeypatch.setattr(DuckDB, "frame", lambda *arguments: frames.append(frame(*arguments)) or frames[-1])
    implementation = {"type": "expect_column_sum_to_be_between", "kwargs": {"min_value": 5}}
    rule = {"type": "custom", "engine": "greatExpectations", "implementation": implementation}
    promised = contract(properties=[{"name": "qty", "quality": [rule]}, {"name": "memo"}])
    assert check(promised, pa.table(ROWS | {"memo": ["a", "b"]})).status == "pass"
    assert [list(each.columns) for each in frames] == [["qty"]]
    assert project_manager.get_expectations_store() is ours.expectations_store
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
def test_without_an_expectation_no_heavy_library_is_loaded(folder):
    write_contract(folder / "c.odcs.yaml", properties=[QTY])
    program = (
        "import sys, contracts_dagster as c; c.check(c.load_contracts('c.odcs.yaml')['c'], 't.csv');"
        "print({'great_expectations', 'dagster'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Tokyo"])
def test_timestamps_as_pandas_has_them(zone):
    moments = pd.Series(["2030-01-01 09:00:00.000000001", "2030-01-01 09:00:00.000000002"], dtype="datetime64[ns]")
    frame = pd.DataFrame({"m": moments.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else moments})
    bounds = {"minimum": "0001-01-02T00:00:00Z", "maximum": "2030-01-01T08:00:00Z"}
    levels = [{"property": kind, "value": 900, "unit": "y", "element": "t.m"} for kind in ("latency", "retention")]
    declared = {"name": "m", "logicalType": "timestamp", "unique": True, "logicalTypeOptions": bounds}
    report = check(contract(properties=[declared], top={"slaProperties": levels}), frame, now="2030-01-01T10:00:00Z")
    assert outcomes(report) == {"t:m.range": ("fail", 2)}
    assert [each.value for each in report.checks[-2:]] == [3600, 3600]
    assert [each.sample.rows[0][0][:19] for each in report.checks if each.sample] == ["2030-01-01T09:00:00"]


def test_a_sample_of_every_stored_type_is_json():
    connection = duckdb.connect()
    connection.execute("CREATE TABLE t AS FROM test_all_types() UNION ALL FROM test_all_types()")
    names = connection.table("t").columns
    report = check(contract(properties=[{"name": name, "unique": True} for name in names]), connection)
    repeated = [each for each in report.checks if each.kind == "unique"]
    assert [(each.column, each.message) for each in repeated if each.status != "fail" or not each.sample] == []
    assert len(json.loads(json.dumps(report.to_json(), allow_nan=False))["checks"]) == 2 * len(names) + 1


def test_a_rule_that_counts_rows_shows_them():
    rule = {"type": "sql", "query": "SELECT count(*) FROM {object} o WHERE o.qty < 3", "mustBe": 0}
    properties = [{"name": "id"}, {"name": "qty"}, {"name": "mail", "classification": "pii"}]
    rows = pa.table({"id": ["a", "b"], "qty": [0, 5], "mail": ["x", "y"]})
    failed = check(contract(properties=properties, quality=[rule]), rows).checks[-1]
    assert (failed.failing_rows, failed.sample.columns, failed.sample.rows) == (1, ("qty", "id"), ((0, "a"),))
    assert failed.query == 'SELECT * FROM "t" AS o WHERE o.qty < 3'


def test_our_own_memory_limit_gives_way_to_a_query_that_needs_more():
    query = "SELECT len(list(range)) FROM range(3000000)"
    connection = duckdb.connect(config={"memory_limit": "10MB"})
    with pytest.raises(EngineError, match="Out of Memory"):
        DuckDB(connection).run_text(query, 60)
    connection = duckdb.connect()
    connection.execute("SET memory_limit = '10MB'")
    assert DuckDB(connection, own_limit=True).run_text(query, 60) == [(3000000,)]


def rule(id_, query, result):
    return {"id": id_, "type": "sql", "query": query, "mustBe": result}


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_rules_work_on_the_nanosecond_times_of_pandas_and_lose_no_digit(zone):
    times = {"x": ["2030-01-01 11:00"] * 2, "fine": [f"2030-01-01 11:00:00.00000000{n}" for n in (1, 2)]}
    frame = pd.DataFrame({name: pd.DatetimeIndex(texts, tz=zone).as_unit("ns") for name, texts in times.items()})
    expectation = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "x", "min_value": "2030-01-01"}}
    rules = [
        rule("recent", "SELECT count(*) FROM t WHERE x < now() AND now() - x < INTERVAL 2 HOUR", 2),
        rule("apart", "SELECT count(DISTINCT fine) FROM t", 2),
        {"type": "custom", "engine": "greatExpectations", "implementation": expectation},
    ]
    promised = contract(properties=[{"name": name, "logicalType": "timestamp"} for name in times], quality=rules)
    assert outcomes(check(promised, frame, now="2030-01-01T12:00:00Z")) == {}


@pytest.mark.parametrize("logical", ["date", "timestamp"])
def test_an_expectation_finds_dates_in_its_set(folder, logical):
    (folder / "t.csv").write_text("x\n2030-01-01\n2030-01-02\n2030-01-02\n")
    expectation = {"type": "expect_column_values_to_be_in_set", "kwargs": {"column": "x", "value_set": ["2030-01-02"]}}
    rules = [{"id": "known", "type": "custom", "engine": "greatExpectations", "implementation": expectation}]
    promised = contract(properties=[{"name": "x", "logicalType": logical}], quality=rules)
    assert outcomes(check(promised, "t.csv")) == {"t:known": ("fail", 1)}


def test_what_holds_only_nulls_passes_as_anything_at_any_depth():
    lines = {"name": "lines", "logicalType": "array", "items": {"logicalType": "object", "properties": [QTY]}}
    who = {"name": "who", "logicalType": "object", "properties": [{"name": "NULL", "logicalType": "string"}, QTY]}
    rows = pa.table({"lines": [[], None], "who": [{"NULL": None, "qty": 0}, None]})
    assert outcomes(check(contract(properties=[lines, who]), rows)) == {"t:who.qty.range": ("fail", 1)}


def test_a_rule_may_name_a_sibling_file_with_the_schema():
    tables = {"items": {"properties": [QTY]}, "sales": {"quality": [rule("n", "SELECT sum(qty) FROM main.items", 5)]}}
    report = check(contract(tables), {"items": "t.csv", "sales": "t.csv"})
    assert [each.value for each in report.checks if each.kind == "sql"] == [5]


def test_rules_see_nan_and_misfits_as_null_inside_structs_and_arrays():
    fields = [QTY, {"name": "net kg", "logicalType": "number"}, {"name": "absent", "logicalType": "string"}]
    lines = {"name": "lines", "logicalType": "array", "items": {"logicalType": "object", "properties": fields}}
    rows = pa.table({"lines": [[{"qty": 1.0, "net kg": float("nan")}, {"qty": 2.5, "net kg": 4.0}, None], None]})
    over = "FROM (SELECT unnest(lines) line FROM t)"
    rules = [
        rule("qty", f"SELECT sum(line.qty) {over}", 1),
        rule("kg", f'SELECT sum(line."net kg") {over}', 4),
        rule("lines", f"SELECT count(line) {over}", 2),
    ]
    report = check(contract(properties=[lines], quality=rules), rows)
    assert [each.value for each in report.checks if each.kind == "sql"] == [1, 4, 2]
