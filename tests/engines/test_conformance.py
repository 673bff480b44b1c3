"""Every kind of clause gives the same status and value on every engine, or an `error` for an operation that it lacks.

A case in cases/*.yaml has `properties` (a table `t`) or `tables`, each with `rows`: DuckDB SQL, which an engine is
given as Arrow. `expect` maps a check, by its name or `column.kind`, to its status, value and words in its message;
every other check must pass. `hides` lists what the report must not hold. `stored` gives a column its own type
on some engines: `{column: {postgres: char(4)}}`.
"""

import json
import re
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
import sqlglot
import yaml

from contracts_dagster.checks.audit import audit
from contracts_dagster.engines.proofs import ask
from contracts_dagster.engines.qualified import find_table
from contracts_dagster.model.dialects import Op
from contracts_dagster.sources.source import Partition, Source
from tests.contract_files import contract
from tests.engines.enrolment import ENGINES, emulator_fails, harness, opened, runs_case

NOW = datetime(2030, 1, 1, 12, tzinfo=UTC)
CASES = [
    pytest.param(case, id=f"{file.stem}/{case['name']}")
    for file in sorted(Path(__file__).with_name("cases").glob("*.yaml"))
    for case in yaml.safe_load(file.read_text(encoding="utf-8"))["cases"]
]
TABLE_KEYS = ("properties", "quality", "relationships", "customProperties")


@pytest.fixture(scope="module")
def engine(request):
    with opened(request.param) as connection_and_load:
        yield connection_and_load


@cache
def arrow(sql):
    with duckdb.connect() as connection:
        return pa.table(connection.execute("SET TimeZone = 'UTC'").sql(sql))


def can_store(label, case):
    holds = getattr(harness(label.removesuffix("-tuned")), "holds", None)
    queries = (t[key] for t in (case.get("tables") or {"t": case}).values() for key in ("rows", "staged") if key in t)
    if stores := getattr(harness(label.removesuffix("-tuned")), "stores", None):
        return all(stores(arrow(sql)) for sql in queries)
    return holds is None or all(holds(field.type) for sql in queries for field in arrow(sql).schema)


def refused(check, dialect):
    """Whether it is an error for an operation, which the dialect must then really lack, or its server get wrong."""
    if found := re.search(r"it needs the operation (\w+)", check.message):
        assert (check.status, check.value, Op[found[1]] in dialect.refuted) == ("error", None, True), check.message
        return True
    if dialect.name == "bigquery" and 'its query has `"s"("a", "b", "c", "d")`' in check.message:
        # It has no names for columns after a table's alias.
        return (check.status, check.value) == ("error", None)
    if not (found := re.search(r"has no operation (\w+)", check.message)):
        return False
    assert (check.status, check.value, Op[found[1]] in dialect.ops) == ("error", None, False), check.message
    return True


def stored_as(table, rows):
    fields = [field.with_metadata(table.get("stored", {}).get(field.name, {})) for field in rows.schema]
    return pa.table(rows.columns, schema=pa.schema(fields))


def audits_of(case, load):
    """Loads its tables, and gives the arguments of each one's audit."""
    tables = case.get("tables") or {"t": case}
    declared = {
        name: {key: t[key] for key in TABLE_KEYS if key in t} for name, t in tables.items() if "properties" in t
    }
    promised = contract(declared, case.get("top"))
    relations = {name: load(name, stored_as(t, arrow(t["rows"]))) for name, t in tables.items() if "rows" in t}
    for table in promised.tables:
        spec, source, partition = tables[table.name], Source(relation=relations[table.name]), None
        if "partition" in spec:
            predicate = sqlglot.parse_one(spec["partition"], "duckdb")
            partition = Partition(predicate, source if "staged" in spec else None)
        if "staged" in spec:
            source = Source(relation=load("staged", arrow(spec["staged"])))
        now = datetime.fromisoformat(case["now"]) if "now" in case else NOW
        stands_for = relations[table.name] if "staged" in spec else None
        yield (promised, table, source), {"now": now, "partition": partition, "stands_for": stands_for}


def checks_of(case, connection, load):
    return [check for given, options in audits_of(case, load) for check in audit(connection, *given, **options).checks]


def labels(check):
    by_kind = f"{check.column}.{check.kind}" if check.column else check.kind
    return {check.name, check.name.rpartition(".")[2], by_kind}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "case"),
    [
        pytest.param(each.id, case.values[0], id=f"{each.id}-{case.id}", marks=each.marks)
        for each in ENGINES
        for case in CASES
        if runs_case(each.id, case.id)
        and can_store(each.id, case.values[0])
        and case.id not in (emulator_fails(each.id) or ())
    ],
    indirect=["engine"],
    scope="module",
)
def test_case(engine, case):
    assert_conforms(case, *engine)


@pytest.mark.parametrize(
    "engine", [each for each in ENGINES if emulator_fails(each.id) is None], indirect=True, scope="module"
)
def test_a_real_server_proves_its_operations(engine):
    connection, _ = engine
    proof = ask(connection)
    assert proof.wrong == {}
    assert proof.right >= {None, *(connection.dialect.ops if connection.proves_everything else ())}


@pytest.mark.parametrize("engine", ENGINES, indirect=True, scope="module")
def test_a_physical_name_may_give_the_schema(engine):
    connection, load = engine
    name = load("qualified", arrow("SELECT 1 AS n")).name
    schemas = [schema for schema, table, _ in connection.relations() if table.lower() == name]
    physical = f"{schemas[0]}.{name}" if schemas and connection.has_schemas else name
    counted = {"type": "sql", "query": "SELECT count(*) FROM {object}", "mustBe": 1}
    rules = [counted] * (Op.SQL_RULE in connection.dialect.ops)
    promised = contract(physicalName=physical, properties=[{"name": "n", "required": True}], quality=rules)
    source = Source(relation=find_table(connection, promised.tables[0], None, None))
    report = audit(connection, promised, promised.tables[0], source, now=NOW)
    assert (report.status, report.rows) == ("pass", {"t": 1})


def assert_conforms(case, connection, load):
    """Gives the checks that were refused."""
    checks = checks_of(case, connection, load)
    refusals = [check for check in checks if refused(check, connection.dialect)]
    for label, (status, *details) in case["expect"].items():
        (check,) = [check for check in checks if label in labels(check)]
        if check in refusals:
            continue
        assert check.status == status, check.message
        if details:
            assert check.value == (details[0] and pytest.approx(details[0], rel=1e-12)), check.message
        fold = str.upper if connection.dialect.ddl.upper_case else str
        assert all(fold(words) in fold(check.message) for words in details[1:]), check.message
    others = (check for check in checks if check not in refusals and not labels(check) & set(case["expect"]))
    assert [(check.name, check.message) for check in others if check.status != "pass"] == []

    shown = json.dumps([check.to_json() for check in checks], allow_nan=False, ensure_ascii=False)
    assert [secret for secret in case.get("hides", []) if secret in shown] == []
    for check in (check for check in checks if check.failing_rows and check.kind != "custom"):
        assert "hides" in case or check.sample.rows, check.name
        if check.query:
            found = len(connection.fetch(sqlglot.parse_one(check.query, connection.dialect.name)))
            of_keys = (
                check.kind in ("unique", "primary_key") or getattr(check.clause, "metric", "") == "duplicateValues"
            )
            assert found > 0 if of_keys else found == check.failing_rows, check.query
    return refusals
