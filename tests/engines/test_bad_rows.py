"""The rows that are marked are those that the checks count, on every engine that writes and has lists."""

import random
from collections import Counter
from contextlib import contextmanager

import pyarrow as pa
import pytest
from sqlglot import exp

from contracts_dagster.checks.audit import audit, subject_of
from contracts_dagster.checks.bad_rows import SEPARATOR, mark_rows
from contracts_dagster.engines.registry import engines
from contracts_dagster.model import Op
from contracts_dagster.model.trees import column, equal
from contracts_dagster.sources.source import Partition, Source
from tests.contract_files import contract, custom
from tests.engines.enrolment import enrolled, opened
from tests.engines.test_conformance import CASES, NOW, audits_of, can_store

WRITERS = enrolled(lambda engine: engine.writer and Op.UNNEST in engine.dialect.ops)
on_every_writer = pytest.mark.parametrize("engine", WRITERS, indirect=True, scope="module")
ID = {"name": "id", "logicalType": "integer", "primaryKey": True}
BOSS = {"name": "boss", "logicalType": "integer", "relationships": [{"to": "t.id"}]}
PAY = {"name": "pay", "logicalType": "integer", "logicalTypeOptions": {"minimum": 0}}


@pytest.fixture(scope="module")
def engine(request):
    with opened(request.param) as connection_and_load:
        yield connection_and_load


def marks(connection, promised, table, source, now=NOW, **options):
    """What was marked, and its rows."""
    with connection.session():
        subject = subject_of(connection, promised, table, source, now=now, **options)
        with numbering_writer(connection, table) as writer:
            marked = mark_rows(subject, promised.clauses_of(table), writer)
            assert list(connection.describe(marked.query)) == [*subject.mapped.stored, marked.column]
            rows = connection.fetch(marked.query)
        return marked, [(*row, names and names.split(SEPARATOR)) for *row, names in rows] if writer else rows


@contextmanager
def numbering_writer(connection, table):
    """None, unless the engine can number rows only by storing them."""
    engine = engines()[connection.dialect.name]
    if (writer := engine.writer(connection)).load_sql.row_id is None:
        yield None
        return
    with writer.stage("SELECT 1 AS id", table, exp.table_("unwritten")):
        yield writer


def failed_by_id(engine, promised, **columns):
    connection, load = engine
    _, rows = marks(connection, promised, promised.tables[0], Source(relation=load("t", pa.table(columns))))
    return {row[0]: row[-1] for row in rows if row[-1]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "case"),
    [
        pytest.param(each.id, case.values[0], id=f"{each.id}-{case.id}", marks=each.marks)
        for each in WRITERS
        for case in CASES
        if can_store(each.id, case.values[0]) and "fail" in str(case.values[0]["expect"])
    ],
    indirect=["engine"],
    scope="module",
)
def test_marks_agree_with_the_counts_of_the_conformance_cases(engine, case):
    connection, load = engine
    for given, options in audits_of(case, load):
        report = audit(connection, *given, **options | {"stands_for": exp.table_(given[1].name)})
        marked, rows = marks(connection, *given, **options)
        times = Counter(name for row in rows for name in row[-1] or ())
        assert [len(rows)] == list(report.rows.values())
        for check in report.checks:
            found, count = times[check.name], check.failing_rows or 0
            by_rows = check.clause.scope in ("row", "key") or check.clause in marked.clauses
            if not (by_rows and check.clause.blocking and (check.status == "pass" or count)):
                assert (found, check.clause in marked.clauses) == (0, False), check.name
            elif check.clause.scope == "key":
                # A check counts the surplus rows, and the first of each key is marked too.
                assert bool(found) == bool(count) and found <= 2 * count, check.name
            elif check.kind == "foreign_key" and check.clause.parent.table is given[1]:
                assert found >= count, check.name
            else:
                assert found == count, check.name


@on_every_writer
def test_the_descendants_of_a_marked_row_are_marked(engine):
    found = failed_by_id(
        engine,
        contract(properties=[ID, BOSS, PAY]),
        id=[1, 2, 3, 4, 5, 6, 7, 8, 9, 10],
        boss=[None, 1, 2, 4, 6, 5, 99, 7, None, 9],
        pay=[-1, 1, 1, -1, -1, 1, 1, 1, 1, 1],
    )
    low, orphan = ["pay.range"], ["boss.foreign_key"]
    assert found == {1: low, 2: orphan, 3: orphan, 4: low, 5: orphan + low, 6: orphan, 7: orphan, 8: orphan}


@on_every_writer
def test_a_long_chain_is_followed_to_its_end(engine):
    ids = range(3000)
    found = failed_by_id(
        engine, contract(properties=[ID, BOSS, PAY]), id=ids, boss=[None, *ids[:-1]], pay=[-(n == 9) for n in ids]
    )
    assert sorted(found) == list(ids[9:])


@on_every_writer
def test_a_child_stays_while_any_good_row_has_its_parents_key(engine):
    numbers = [{"name": name, "logicalType": "integer"} for name in "abxy"]
    promised = contract(properties=[ID, *numbers, PAY], relationships=[{"from": ["t.x", "t.y"], "to": ["t.a", "t.b"]}])
    keys = {
        "a": [1, 1, 12, 0, 0],
        "b": [23, 23, 3, 0, 0],
        "x": [None, None, None, 1, 12],
        "y": [None, None, None, 23, 3],
    }
    assert sorted(failed_by_id(engine, promised, id=[1, 2, 3, 4, 5], pay=[-1, 1, -1, 1, 1], **keys)) == [1, 3, 5]


@on_every_writer
def test_descendants_are_found_through_an_array(engine):
    bosses = {"name": "bosses", "logicalType": "array", "items": BOSS}
    promised = contract(properties=[ID, bosses, PAY])
    found = failed_by_id(engine, promised, id=[1, 2, 3, 4], bosses=[[], [4, 1], [2], None], pay=[-1, 1, 1, 1])
    assert sorted(found) == [1, 2, 3]


@on_every_writer
def test_only_blocking_rules_without_a_tolerance_mark(engine):
    rules = [
        {"id": "some", "metric": "nullValues", "mustBeLessThan": 2},
        {"id": "warns", "metric": "nullValues", "mustBe": 0, "severity": "warning"},
        {"id": "lets", "metric": "nullValues", "mustBe": 0} | custom(blocking=False),
        {"id": "none", "metric": "nullValues", "mustBe": 0},
    ]
    promised = contract(properties=[ID, PAY | {"quality": rules}], quality=[{"metric": "rowCount", "mustBe": 9}])
    assert failed_by_id(engine, promised, id=[1, 2, 3], pay=[None, None, 1]) == {1: ["pay.none"], 2: ["pay.none"]}


@on_every_writer
def test_a_sql_rule_marks_the_rows_that_it_counts_if_it_judges_each_alone(engine):
    queries = {
        "round": "SELECT count(*) FROM {object} WHERE PAY BETWEEN 0 AND 9 OR pay BETWEEN 11 AND 19",
        "known": "SELECT count(*) FROM t AS own WHERE NOT EXISTS (SELECT 1 FROM known k WHERE k.id = own.id)",
        "recent": "SELECT count(*) FROM t WHERE id = 1 AND now() > TIMESTAMPTZ '2029-12-31'",
        "mean": "SELECT count(*) FROM t WHERE pay > (SELECT avg(pay) FROM t)",
        "total": "SELECT sum(pay) FROM t WHERE pay > 0",
    }
    rules = [{"id": name, "type": "sql", "query": query, "mustBe": 0} for name, query in queries.items()]
    rules.append({"id": "few", "type": "sql", "query": "SELECT count(*) FROM t WHERE pay > 0", "mustBeLessThan": 2})
    engine[1]("known", pa.table({"id": [1, 2, 4, 5]}))
    found = failed_by_id(
        engine, contract(properties=[ID, PAY], quality=rules), id=[1, 2, 3, 4, 5], pay=[10, 11, 12, 0.5, 90]
    )
    # A rule that is refused marks nothing.
    known = ["known"] if engine[0].dialect.name != "clickhouse" else []
    assert found == {1: ["recent"], 2: ["round"], 3: ["round", *known], 4: ["pay.type"]}


@on_every_writer
@pytest.mark.parametrize(("published", "marked"), [(1, ["low"]), (-1, None)])
def test_a_sql_rule_that_other_partitions_break_marks_nothing(engine, published, marked):
    connection, load = engine
    rule = {"id": "low", "type": "sql", "query": "SELECT count(*) FROM t WHERE id < 0", "mustBe": 0}
    promised = contract(properties=[ID], quality=[rule])
    partition = Partition(exp.false(), Source(relation=load("t", pa.table({"id": [published]}))))
    staged = Source(relation=load("staged", pa.table({"id": [-2]})))
    assert marks(connection, promised, promised.tables[0], staged, partition=partition)[1] == [(-2, marked)]


@on_every_writer
def test_a_clause_that_cannot_be_judged_marks_nothing_and_is_named(engine):
    connection, load = engine
    promised = contract(properties=[ID | {"relationships": [{"to": "nowhere.id"}]}, PAY])
    source = Source(relation=load("t", pa.table({"id": [1], "contracts: FAILED": ["x"]})))
    marked, rows = marks(connection, promised, promised.tables[0], source)
    assert rows == [(1, "x", None)]
    statuses = {check.name: check.status for check in marked.unjudged}
    assert statuses == {"id.foreign_key": "error", "pay.type": "fail", "pay.range": "skipped"}


PROMISED = contract(
    properties=[
        ID,
        BOSS,
        PAY | {"physicalType": "smallint"},
        {"name": "code", "logicalType": "string", "unique": True, "logicalTypeOptions": {"pattern": "^(?!9)"}},
        {"name": "tags", "logicalType": "array", "items": {"logicalType": "integer", "unique": True}},
        {"name": "day", "logicalType": "integer"},
    ],
    quality=[
        {"id": "pair", "metric": "duplicateValues", "mustBe": 0, "arguments": {"properties": ["pay", "boss"]}},
        {
            "id": "own_boss",
            "type": "sql",
            "query": "SELECT count(*) FROM {object} WHERE pay = id OR boss % 7 = 0",
            "mustBe": 0,
        },
    ],
)
SCHEMA = pa.schema(
    {"id": "int64", "boss": "int64", "pay": "float64", "code": "string", "tags": pa.list_(pa.int64()), "day": "int64"}
)


def random_rows(draw, day):
    def sometimes(value):
        return None if draw.random() < 0.3 else value

    return [
        {
            "id": None if draw.random() < 0.03 else draw.randrange(200),
            "boss": draw.choice([None, None, draw.randrange(200)]),
            "pay": sometimes(draw.choice([-1, 0.5, 40000, *draw.sample(range(400), 30)])),
            "code": sometimes(str(draw.randrange(800))),
            "tags": sometimes([draw.randrange(2000) for _ in range(draw.randrange(3))]),
            "day": day,
        }
        for _ in range(60)
    ]


@pytest.mark.slow
@on_every_writer
@pytest.mark.parametrize("seed", range(6))
def test_the_rows_without_a_mark_pass_and_no_row_changes(engine, seed):
    (connection, load), draw, table = engine, random.Random(seed), PROMISED.tables[0]
    given = random_rows(draw, 1)
    for row in draw.sample(given, 25):
        row["boss"] = draw.choice(given)["id"]
    published = Source(relation=load("t", pa.Table.from_pylist(random_rows(draw, 0), SCHEMA)))
    partition = Partition(equal(column("day"), 1), published) if seed % 2 else None
    options = {"partition": partition, "stands_for": exp.table_("t")}

    staged = Source(relation=load("staged", pa.Table.from_pylist(given, SCHEMA)))
    marked, rows = marks(connection, PROMISED, table, staged, **options)
    assert Counter(repr(row[:-1]) for row in rows) == Counter(
        map(repr, connection.fetch(exp.select("*").from_("staged")))
    )
    good = [dict(zip(SCHEMA.names, row[:-1], strict=True)) for row in rows if row[-1] is None]
    assert 0 < len(good) < len(given)

    rest = Source(relation=load("staged", pa.Table.from_pylist(good, SCHEMA)))
    report = audit(connection, PROMISED, table, rest, now=NOW, clauses=marked.clauses, **options)
    assert not marked.unjudged
    assert [check.message for check in report.checks if check.status != "pass"] == []
