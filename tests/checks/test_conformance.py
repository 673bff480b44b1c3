"""Every kind of clause gives the same status and value on every backend.

A case in cases/*.yaml has `properties` (a table `t`) or `tables`, each with `rows`: DuckDB SQL, which a backend is
given as Arrow. `expect` maps a check, by its name or `column.kind`, to its status, value and words in its message;
every other check must pass. `hides` lists what the report must not hold. `stored` gives a column its own type
on some engines: `{column: {postgres: char(4)}}`.
"""

import json
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
import sqlglot
import yaml

from contracts_dagster.checks.audit import audit
from contracts_dagster.sources.source import Partition, Source
from tests.checks.engines import ENGINES, opened
from tests.contract_files import contract

NOW = datetime(2030, 1, 1, 12, tzinfo=UTC)
CASES = [
    pytest.param(case, id=f"{file.stem}/{case['name']}")
    for file in sorted(Path(__file__).with_name("cases").glob("*.yaml"))
    for case in yaml.safe_load(file.read_text(encoding="utf-8"))["cases"]
]
TABLE_KEYS = ("properties", "quality", "relationships", "customProperties")


@pytest.fixture(scope="module", params=ENGINES)
def engine(request):
    with opened(request.param) as backend_and_load:
        yield backend_and_load


@pytest.fixture(scope="module")
def arrow():
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        yield lambda sql: connection.sql(sql).to_arrow_table()


def stored_as(table, rows):
    fields = [field.with_metadata(table.get("stored", {}).get(field.name, {})) for field in rows.schema]
    return pa.table(rows.columns, schema=pa.schema(fields))


def checks_of(case, backend, load, arrow):
    tables = case.get("tables") or {"t": case}
    declared = {
        name: {key: t[key] for key in TABLE_KEYS if key in t} for name, t in tables.items() if "properties" in t
    }
    promised = contract(declared, case.get("top"))
    relations = {name: load(name, stored_as(t, arrow(t["rows"]))) for name, t in tables.items() if "rows" in t}
    checks = []
    for table in promised.tables:
        spec, source, partition = tables[table.name], Source(relation=relations[table.name]), None
        if "partition" in spec:
            predicate = sqlglot.parse_one(spec["partition"], "duckdb")
            partition = Partition(predicate, source if "staged" in spec else None)
        if "staged" in spec:
            source = Source(relation=load("staged", arrow(spec["staged"])))
        now = datetime.fromisoformat(case["now"]) if "now" in case else NOW
        report = audit(backend, promised, table, source, now=now, partition=partition, stands_for=relations[table.name])
        checks += report.checks
    return checks


def labels(check):
    by_kind = f"{check.column}.{check.kind}" if check.column else check.kind
    return {check.name, check.name.rpartition(".")[2], by_kind}


@pytest.mark.parametrize("case", CASES)
def test_case(case, engine, arrow):
    backend, load = engine
    checks = checks_of(case, backend, load, arrow)
    for label, (status, *details) in case["expect"].items():
        (check,) = [check for check in checks if label in labels(check)]
        assert check.status == status, check.message
        if details:
            assert check.value == (details[0] and pytest.approx(details[0], rel=1e-12)), check.message
        assert all(words in check.message for words in details[1:]), check.message
    assert [(c.name, c.message) for c in checks if c.status != "pass" and not labels(c) & set(case["expect"])] == []

    shown = json.dumps([check.to_json() for check in checks], allow_nan=False, ensure_ascii=False)
    assert [secret for secret in case.get("hides", []) if secret in shown] == []
    for check in (check for check in checks if check.failing_rows and check.kind != "custom"):
        assert "hides" in case or check.sample.rows, check.name
        if check.query:
            found = len(backend.fetch(sqlglot.parse_one(check.query, backend.dialect)))
            of_keys = (
                check.kind in ("unique", "primary_key") or getattr(check.clause, "metric", "") == "duplicateValues"
            )
            assert found > 0 if of_keys else found == check.failing_rows, check.query
