"""A foreign key gives the same count, sample and bad rows across two connections as on one."""

import json
from contextlib import ExitStack, nullcontext
from functools import partial

import pytest

from contracts_dagster.checks.audit import audit, subject_of
from contracts_dagster.checks.bad_rows import mark_rows
from contracts_dagster.checks.elsewhere import Elsewhere
from contracts_dagster.engines import interface
from contracts_dagster.engines.duckdb import connection as duckdb_connection
from contracts_dagster.engines.postgres import connection as postgres_connection
from contracts_dagster.model.trees import table_named
from contracts_dagster.sources.source import Source
from tests.contract_files import contract
from tests.engines.enrolment import harness, opened
from tests.engines.test_conformance import CASES, NOW, arrow, audits_of, stored_as
from tests.spark import on_spark

PAIRS = [
    pytest.param(pair, id="-to-".join(pair), marks=getattr(harness(other), "MARKS", ()))
    for other, pair in [
        ("duckdb", ("duckdb-tuned", "duckdb")),
        ("postgres", ("duckdb", "postgres")),
        ("postgres", ("postgres", "duckdb")),
    ]
]
FOLDED = {"duckdb": "COLLATE nocase", "postgres": "text COLLATE folded"}
TOKYO = {"logicalType": "timestamp", "logicalTypeOptions": {"defaultTimezone": "Asia/Tokyo"}}
BYTES = {"logicalType": "string", "physicalType": "BLOB"}
# The child's type and values, the parent's, and the number of rows without a parent.
KEYS = {
    "widths": ("TINYINT", [1, 2, 2, None], "BIGINT", [1, 2**40, None], 2),
    "beyond-a-double": ("BIGINT", [2**53, 2**53 + 1], "DECIMAL(20, 0)", [2**53], 1),
    "scales": ("DECIMAL(3, 3)", ["0.5", "-0.5", "0", "0.05"], "DECIMAL(9, 1)", ["0.5", "0", "5", "50"], 2),
    "zeros-that-count": ("INT", [0, 1, 10, 100, -10], "DECIMAL(9, 2)", ["0", "10", "-10", "1.01"], 2),
    "integers-as-floats": ("DOUBLE", ["1", "nan", "-0.0", "1.5", "inf"], "INT", [0, 1], 2),
    "floats": ("FLOAT", ["0.1", "0.5", "inf"], "DOUBLE", ["0.1", "0.5", "inf"], 1),
    "shortest-digits": ("DOUBLE", ["0.30000000000000004", "1e300", "0.3"], "DOUBLE", ["0.3", "1e300"], 1),
    "numbers-as-text": ("INT", [1, 2, 7], "TEXT", ["1", "02", "7 "], 2),
    "text": ("TEXT", ["a", "A", "a ", "", "é", "e\u0301", "it's", '\\"{,}', "NULL"], "TEXT", ["a", "é", "", "x"], 6),
    "mostly-found": ("TEXT", ["a", "b", "c", "it's \\"], "TEXT", ["a", "b", "c"], 1),
    "booleans": ("BOOLEAN", ["true", "false"], "TEXT", ["true"], 1),
    "uuids": ("UUID", ["0" * 32, "F" * 32], "TEXT", ["ffffffff-ffff-ffff-ffff-ffffffffffff"], 1),
    "bytes": ("BLOB", ["A\\x00", "\\xFF", ""], "BLOB", ["A\\x00", ""], 1),
    "declared-bytes": (("BLOB", BYTES), ["A\\x00", "\\xFF"], ("BLOB", BYTES), ["A\\x00"], 1),
    "dates": ("DATE", ["2030-01-01", "2030-01-02"], "TIMESTAMPTZ", ["2030-01-01 00:00:00Z", "2030-01-02 01:00:00Z"], 1),
    "zones": (
        "TIMESTAMPTZ",
        ["2030-01-01 00:00:00.000001+00", "2030-01-01 09:00:00.000001+00"],
        ("TIMESTAMP", TOKYO),
        ["2030-01-01 09:00:00.000001"],
        1,
    ),
    "times": ("TIME", ["12:00:00.5", "12:00:00"], "TIME", ["12:00:00.500"], 1),
    "no-parents": ("INT", [1, 2, None], "INT", [None], 2),
    "no-children": ("INT", [None], "TEXT", ["a"], 0),
    "no-orphans": ("INT", [1, 1], "INT", [1, 2], 0),
}


@pytest.fixture(scope="module")
def databases():
    """Two of DuckDB, since a parent must not be on its child's connection, and one of any other engine."""
    with ExitStack() as stack:
        found = {}

        def database(label, side):
            key = label, side * label.startswith("duckdb")
            return found.get(key) or found.setdefault(key, stack.enter_context(opened(label)))

        yield database


@pytest.fixture(params=PAIRS)
def sides(request, databases, monkeypatch):
    for module in (duckdb_connection, postgres_connection):
        monkeypatch.setattr(module, "BATCH_ROWS", 2)
    return databases(request.param[0], "child"), databases(request.param[1], "parent")


def values(stored, listed):
    spelled = ", ".join("NULL" if it is None else "'" + str(it).replace("'", "''") + "'" for it in listed)
    type_, declared = stored if isinstance(stored, tuple) else (stored, {})
    return {"name": "k", **declared}, f"SELECT k::{type_} AS k FROM unnest([{spelled}]::TEXT[]) v(k)"


def to_parent(child, parent, **more):
    (declared, rows), (target, parent_rows) = child, parent
    own = {"properties": [{**declared, "relationships": [{"to": "p.k"}]}], "rows": rows, **more}
    return {"tables": {"p": {"properties": [target], "rows": parent_rows, **more}, "t": own}}


def findings(case, child, parent=None):
    """Of each foreign key. With a `parent`, its tables are read there, and those beside the child are empty."""
    connection, load = child
    found = []
    for (promised, table, source), options in audits_of(case, load):
        if not (keys := [c for c in promised.clauses_of(table) if c.kind == "foreign_key"]):
            continue
        with ExitStack() as stack:

            def locate(other, _):
                spec, relation = case["tables"].get(other.name), table_named(other.physical_name)
                if spec:
                    parent[1](other.name, stored_as(spec, arrow(spec["rows"])))
                opening = partial(nullcontext, (parent[0], Source(relation=relation)))
                return Elsewhere(relation=relation, table=other, place="the other place", opening=opening, stack=stack)

            for name in {key.parent.table.name for key in keys} & case["tables"].keys() if parent else ():
                load(name, arrow(case["tables"][name]["rows"]).slice(0, 0))
            options["locate"] = locate if parent else None
            checks = audit(connection, promised, table, source, clauses=keys, **options).checks
            for c in checks:
                words = c.message.removesuffix(" in the other place")
                found.append((c.status, c.value, words, c.sample and sorted(c.sample.rows, key=str)))
            with connection.session():
                marked = mark_rows(subject_of(connection, promised, table, source, **options), keys)
                found.append(sorted(str(row[-1]) for row in connection.fetch(marked.query)))
    return found


@pytest.fixture(scope="module")
def on_one_connection():
    return {}


@pytest.mark.parametrize("name", KEYS)
def test_types(sides, databases, on_one_connection, name):
    *spec, orphans = KEYS[name]
    case = to_parent(values(*spec[:2]), values(*spec[2:]))
    (*check, sample), marks = findings(case, *sides)
    if name not in on_one_connection:
        on_one_connection[name] = findings(case, databases("duckdb", "child"))
    (*expected, its_sample), its_marks = on_one_connection[name]
    assert (check, marks, check[1]) == (expected, its_marks, orphans)
    assert sample == its_sample or (orphans > 5 and len(sample) == 5)


ACROSS = [
    case
    for case in CASES
    if any("relationships" in json.dumps(t, default=str) for t in case.values[0].get("tables", {}).values())
]


@pytest.mark.parametrize("case", ACROSS)
def test_the_conformance_cases(sides, case):
    assert findings(case, *sides) == findings(case, sides[0])


def test_a_collation_on_either_side_joins_nothing(sides):
    case = to_parent(values("TEXT", ["a", "A", "b", "c"]), values("TEXT", ["a", "B", "c"]), stored={"k": FOLDED})
    assert findings(case, *sides)[0][1::2] == (2, [("A",), ("b",)])


def test_parts_of_a_key_do_not_run_together(sides):
    columns = [{"name": "a"}, {"name": "b"}]
    rows = "FROM (VALUES ('1', '23'), ('12', '3'), ('1:1', '1'), ('1', '1:1'), ('x', NULL)) v(a, b)"
    key = [{"from": ["t.a", "t.b"], "to": ["p.a", "p.b"]}]
    parent = {"properties": columns, "rows": "FROM (VALUES (1, '23'), (1, '1:1'), (12, NULL)) v(a, b)"}
    case = {"tables": {"p": parent, "t": {"properties": columns, "relationships": key, "rows": rows}}}
    assert findings(case, *sides)[0][1::2] == (2, [("12", "3"), ("1:1", "1")])


def test_a_parent_inside_an_array(sides):
    target = {"name": "k", "logicalType": "array", "items": {"logicalType": "object"}}
    target["items"]["properties"] = [{"name": "id", "logicalType": "integer"}]
    case = to_parent(values("INT", [1, 2, 3]), (target, "FROM (VALUES ([{id: 1}, NULL]), ([{id: 3}]), (NULL)) v(k)"))
    case["tables"]["t"]["properties"][0]["relationships"] = [{"to": "schema/p/properties/k/properties/id"}]
    assert findings(case, *sides)[0][1::2] == (1, [(2,)])


def judged(child, parent, declared=None, target=None):
    key = {"name": "k", **(declared or {}), "relationships": [{"to": "p.k"}]}
    promised = contract({"t": {"properties": [key]}, "p": {"properties": [{"name": "k", **(target or {})}]}})
    return key_check(promised, child, parent)


def key_check(promised, child, parent):
    opening, relation = partial(nullcontext, (parent, Source(relation=table_named("p")))), table_named("t")
    with ExitStack() as stack:
        there = Elsewhere(
            relation=relation, table=promised.table("p"), place="the other place", opening=opening, stack=stack
        )
        report = audit(
            child, promised, promised.table("t"), Source(relation=relation), now=NOW, locate=lambda *_: there
        )
    return next(check for check in report.checks if check.kind == "foreign_key")


def test_no_classified_key_is_shown(sides):
    (child, load), (parent, load_parent) = sides
    load("t", arrow(values("TEXT", ["secret-1", "secret-2", "secret-3"])[1]))
    load_parent("p", arrow(values("TEXT", ["secret-1"])[1]))
    check = judged(child, parent, {"classification": "restricted"})
    assert check.value == 2 and "secret" not in json.dumps(check.to_json())


@pytest.mark.needs("postgres")
@pytest.mark.parametrize(
    ("theirs", "ours", "orphans"),
    [
        (("numeric", ["1.000", 10**45, f"2.{'0' * 45}1"]), ("HUGEINT", [1, 2]), 1),
        (("timestamptz", ["infinity", "0044-03-15 BC"]), ("TIMESTAMPTZ", ["infinity", "0044-03-15"]), 1),
        (("char(4)", ["a"]), ("TEXT", ["a", "a   "]), 1),
        (("interval", ["1 day"]), ("INTERVAL", ["1 day"]), None),
    ],
)
def test_values_that_python_or_duckdb_has_no_type_for(databases, theirs, ours, orphans):
    (child, _), (parent, _) = databases("duckdb", "child"), databases("postgres", "parent")
    child.execute(f"CREATE OR REPLACE TABLE t AS {values(*ours)[1]}")
    parent.run("DROP TABLE IF EXISTS p")
    parent.run(f"CREATE TABLE p AS SELECT k::{theirs[0]} FROM unnest(%s::text[]) k", [list(map(str, theirs[1]))])
    check = judged(child, parent)
    assert (check.status, check.value) == ("fail" if orphans else "error", orphans), check.message


def test_a_nul_in_a_key(databases):
    (child, _), (parent, _) = databases("duckdb", "child"), databases("duckdb", "parent")
    child.execute("CREATE OR REPLACE TABLE t AS FROM unnest(['a', 'a' || chr(0), 'b' || chr(0)]) v(k)")
    parent.execute("CREATE OR REPLACE TABLE p AS FROM unnest(['a', 'b' || chr(0)]) v(k)")
    assert judged(child, parent).sample.rows == (("a\0",),)


@pytest.mark.needs("postgres")
def test_only_the_shorter_list_must_fit_in_a_query(databases, monkeypatch):
    monkeypatch.setattr(interface, "MOST_STRINGS", 10)
    (child, load), (parent, load_parent) = databases("postgres", "child"), databases("duckdb", "parent")
    load("t", arrow("FROM range(100) v(k)"))
    for parents, orphans in ((10, 90), (90, 10), (50, None)):
        load_parent("p", arrow(f"FROM range({parents}) v(k)"))
        check = judged(child, parent)
        assert (check.status, check.value) == ("fail" if orphans else "error", orphans)


@pytest.mark.parametrize(
    "pair",
    [pytest.param(pair, id="-to-".join(pair), marks=on_spark) for pair in (("spark", "duckdb"), ("duckdb", "spark"))],
)
def test_one_key_of_many_types_to_and_from_spark(databases, pair):
    columns = [{"name": name} for name in "abcde"]
    key = [{"from": [f"t.{name}" for name in "abcde"], "to": [f"p.{name}" for name in "abcde"]}]
    row = "SELECT 'it''s \\' a, 0.5::DECIMAL({}) b, 1e10::DOUBLE c, '\\xFF'::BLOB d, TIMESTAMPTZ '2030-01-01 {}+00' e"
    rows = " UNION ALL ".join(row.format("3, 3", time) for time in ("00:00:00.5", "00:00:01", "00:00:01"))
    (child, load), (parent, load_parent) = databases(pair[0], "child"), databases(pair[1], "parent")
    load("t", arrow(rows))
    load_parent("p", arrow(row.format("9, 1", "00:00:00.5")))
    promised = contract({"t": {"properties": columns, "relationships": key}, "p": {"properties": columns}})
    check = key_check(promised, child, parent)
    assert (check.status, check.value) == ("fail", 2), check.message
