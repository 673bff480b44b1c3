"""An operation that a dialect lacks makes an `error` of the checks that need it, and changes no other answer."""

from dataclasses import replace

import pyarrow as pa
import pytest

from contracts_dagster.checks.audit import audit
from contracts_dagster.model.dialects import Op
from contracts_dagster.sources.source import Source
from tests.contract_files import contract
from tests.engines.enrolment import opened
from tests.engines.test_conformance import CASES, NOW, assert_conforms, checks_of

FOR_RULES = {
    Op.SQL_RULE: "SELECT count(*) FROM t",
    Op.ROUND_TIES: "SELECT max(round(x)) FROM t",
    Op.SORT_KEY: "SELECT count(s) FROM t",
    Op.UNICODE: "SELECT count(lower(s)) FROM t",
}


@pytest.fixture(scope="module")
def duckdb():
    with opened("duckdb") as (connection, load):
        yield connection, load


@pytest.fixture(scope="module")
def users(duckdb):
    """For each operation, the conformance cases that build it."""
    connection, load = duckdb
    found, whole = {}, connection.dialect

    def watched(op, case):
        def build(*arguments):
            found.setdefault(op, {})[case["name"]] = case
            return whole.ops[op](*arguments)

        return build

    for (case,) in (each.values for each in CASES):
        connection.dialect = replace(whole, ops={op: watched(op, case) for op in whole.ops})
        checks_of(case, connection, load)
    connection.dialect = whole
    return {op: list(cases.values()) for op, cases in found.items()}


def without(monkeypatch, connection, *ops):
    kept = {op: build for op, build in connection.dialect.ops.items() if op not in ops}
    monkeypatch.setattr(connection, "dialect", replace(connection.dialect, ops=kept))


@pytest.mark.slow
@pytest.mark.parametrize("op", [op for op in Op if op not in FOR_RULES], ids=lambda op: op.name)
def test_a_missing_operation_is_refused(op, duckdb, users, monkeypatch):
    without(monkeypatch, duckdb[0], op)
    refusals = next(filter(None, (assert_conforms(case, *duckdb) for case in users[op])))
    assert all(f"DuckDB engine has no operation {op.name} ({op.value})" in check.message for check in refusals)


@pytest.mark.slow
def test_a_dialect_without_operations_gives_no_wrong_answer(duckdb, monkeypatch):
    without(monkeypatch, duckdb[0], *Op)
    refused = [len(assert_conforms(each.values[0], *duckdb)) for each in CASES]
    assert 0 in refused and max(refused) > 0


@pytest.mark.needs("postgres")
def test_a_rule_is_translated_only_with_the_operations_that_it_needs():
    with opened("postgres") as (connection, load):
        source = Source(relation=load("t", pa.table({"x": [1.0], "s": ["a"]})))

        def judged(query):
            promised = contract(properties=[{"name": "x"}], quality=[{"type": "sql", "query": query, "mustBe": 1}])
            return audit(connection, promised, promised.table(), source, now=NOW).checks[-1]

        for op, query in FOR_RULES.items():
            assert judged(query).status == "pass"
            with pytest.MonkeyPatch.context() as patch:
                without(patch, connection, op)
                check = judged(query)
            assert (check.status, f"no operation {op.name}" in check.message) == ("error", True)


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("SELECT count(*) FROM t WHERE n > 0", "pass"),
        ("SELECT count(X) FROM t", "error"),
        ("SELECT count(*) FROM (SELECT DISTINCT * FROM t)", "error"),
        ("SELECT count(a) FROM t v(a, b)", "error"),
        ("SELECT count(DISTINCT t) FROM t", "error"),
        ("SELECT count(*) FROM t NATURAL JOIN t u", "error"),
        ("SELECT count(#1) FROM t", "error"),
    ],
)
def test_a_rule_is_refused_only_if_it_reads_a_column_that_cannot_be_typed(query, status, duckdb, monkeypatch):
    connection, load = duckdb
    without(monkeypatch, connection, Op.IS_NAN)
    properties = [{"name": "x", "logicalType": "number"}, {"name": "n", "logicalType": "integer"}]
    promised = contract(properties=properties, quality=[{"type": "sql", "query": query, "mustBe": 1}])
    source = Source(relation=load("t", pa.table({"x": [float("nan")], "n": [1]})))
    assert audit(connection, promised, promised.table(), source, now=NOW).checks[-1].status == status
