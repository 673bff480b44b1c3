"""What `Writer.commit` promises, on every engine that writes and in every mode that it declares."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal
from itertools import count

import pyarrow as pa
import pytest

from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.writing import Addition
from contracts_dagster.model.errors import EngineError
from contracts_dagster.model.names import QUARANTINE_SCHEMA
from contracts_dagster.model.trees import cast, column, table_named, text
from contracts_dagster.model.types.vocabulary import TYPES
from tests.engines.committing import WAYS, Loaded
from tests.engines.enrolment import enrolled, harness

LONG_ID = 1234567890123456800
"""The nearest double is spelled the same, and is another number."""
_names = count(1)


@pytest.fixture(scope="module", params=enrolled(lambda engine: engine.writer))
def database(request):
    with harness(request.param).database() as target:
        yield request.param, target


@pytest.fixture
def table(database, request):
    table = Loaded(*database, f"orders {next(_names)}")
    way = request.node.callspec.params.get("way")
    with table.engine.connect(table.target) as connection:
        if way in ("append", "merge") and way not in table.engine.writer(connection).modes:
            pytest.skip(f"{table.name} declares no {way}")
    return table


def row(id_, day, **more):
    return pa.table({"id": [id_], "day": [day], **{n: v if isinstance(v, pa.Array) else [v] for n, v in more.items()}})


def diverted(table):
    return table_named(f"{table.table.name}_diverted", QUARANTINE_SCHEMA)


@pytest.mark.parametrize(("way", "kept"), [("whole", []), ("partition", [2]), ("append", [1, 2]), ("merge", [1, 2])])
def test_a_load_replaces_only_its_own_rows_and_may_bring_a_column(table, way, kept):
    table.commit(pa.table({"id": [1, 2], "day": ["mon", "tue"]}), way)
    table.commit(row(3, "mon", note="new"), way)
    assert table.rows("id", "note") == [*((each, None) for each in kept), (3, "new")]
    table.commit(row(4, "mon").slice(0, 0), way)
    assert table.rows("id") == [(each,) for each in kept + [3] * (way in ("append", "merge"))]


@pytest.mark.parametrize("way", ["merge"])
def test_a_merge_updates_by_key_and_keeps_the_columns_that_it_lacks(table, way):
    table.commit(pa.table({"id": [1, 2], "day": ["mon", "mon"], "note": ["a", "b"]}), way)
    table.commit(pa.table({"id": [2, 3], "day": ["tue", "tue"]}), way)
    table.commit(pa.table({"id": [3, 4]}), way)
    assert table.rows() == [(1, "mon", "a"), (2, "tue", "b"), (3, "tue", None), (4, None, None)]


@pytest.mark.slow
@pytest.mark.parametrize("way", ["merge"])
def test_a_merge_guesses_no_winner(table, way):
    table.commit(pa.table({"id": [1, 1], "day": ["mon", "tue"]}))
    assert "Delete all but one" in table.refusal(row(1, "wed"), way)
    for ids in ([2, 2], [2, None]):
        assert "missing or repeated" in table.refusal(pa.table({"id": ids, "day": ["mon", "tue"]}), way)
    assert "needs a primary key" in table.refusal(row(2, "wed"), way, key=[])


@pytest.mark.parametrize("way", WAYS)
def test_other_rows_than_were_audited_are_refused(table, way):
    table.commit(row(1, "mon"))
    assert "2 rows were audited" in table.refusal(row(2, "mon", note="new"), way, count=2)


def test_rows_that_the_table_would_hold_outside_their_partition_are_refused(table):
    table.commit(row(1, 0.5))
    # ClickHouse spells a whole float as it does an integer.
    written, day = ("0.1", pa.scalar(0.1, pa.float32())) if table.name == "clickhouse" else (str(10**15), 10**15)
    as_written = cast(column("day"), "TEXT").eq(text(written))
    assert "outside its partitions" in table.refusal(row(2, day), "partition", replacing=as_written)


def test_a_load_and_its_additions_are_committed_together_or_not_at_all(table):
    table.commit(row(1, "mon"), adding=diverted(table))
    published = Addition(rows=Rows(table.table).select(), count=1, target=diverted(table))
    miscounted = Addition(rows=published.rows, count=5, target=published.target)
    assert "5 rows were audited" in table.refusal(row(2, "mon"), additions=[miscounted])
    table.commit(row(3, "mon"), additions=[published])
    assert (table.rows("id"), table.rows("id", table=diverted(table))) == ([(3,)], [(1,), (1,)])


def test_an_addition_loses_no_value_whose_type_differs(table):
    for value in (LONG_ID, "two", 3):
        table.commit(row(1, "mon", x=value), adding=diverted(table))
    assert {str(value) for (value,) in table.rows("x", table=diverted(table))} == {str(LONG_ID), "two", "3"}


def ns(value):
    return pa.array([value], pa.timestamp("ns"))


PAIRS = {
    "a long id and a whole float": (LONG_ID, 7.0, True),
    "a long id and a fraction": (LONG_ID, 0.5, True),
    "a fraction and a long id": (0.5, LONG_ID, True),
    "a long decimal and a float": (Decimal("12345678901234567.89"), 0.25, True),
    "decimals of two scales": (Decimal("9" * 30), Decimal("0." + "1" * 20), False),
    "a single and a double": (pa.array([0.1], pa.float32()), 1e300, True),
    "a long id and a huge float": (LONG_ID, 1e22, True),
    "seconds and microseconds": (pa.array([1], pa.timestamp("s")), datetime(2030, 1, 1, 1, 1, 1, 1), True),
    "a far year and nanoseconds": (datetime(9999, 1, 1), ns(1), False),
    "a local time and an instant": (datetime(2030, 1, 1), datetime(2030, 1, 1, tzinfo=UTC), False),
    "a number and text": (7, "007", False),
    "lists of long ids and of fractions": ([LONG_ID], [0.5], False),
    "a list of text and an empty one": (["a"], pa.array([[]], pa.list_(pa.string())), True),
    "structs of long ids and of fractions": ({"a": LONG_ID}, {"a": 0.5}, False),
}
"""A published value, a value of the next load, and whether one column must be able to hold both."""


@pytest.mark.slow
@pytest.mark.parametrize("way", ["partition", "merge"])
def test_no_value_changes_for_a_column_to_hold_two_loads(table, way):
    holds = getattr(harness(table.name), "holds", lambda _: True)
    for pair, (old, new, must_fit) in PAIRS.items():
        first, second = row(1, "tue", x=old), row(2, "mon", x=new)
        if not (holds(first["x"].type) and holds(second["x"].type)):
            continue
        table.table, expected = table_named(f"{way} {pair}"), [(1, first["x"][0].as_py())]
        table.commit(first)
        try:
            table.commit(second, way)
            expected.append((2, second["x"][0].as_py()))
        except EngineError:
            # Without decimals, an engine has no type for long ids beside fractions.
            assert not (must_fit and table.engine.dialect.types.has(TYPES["decimal"])), pair
        assert table.rows("id", "x") == expected, pair


@pytest.mark.parametrize("database", enrolled(lambda engine: engine.writer, without="LAKE"), indirect=True)
@pytest.mark.parametrize("way", WAYS)
def test_a_load_keeps_the_constraints_and_defaults_of_the_table(table, way):
    table.sql("CREATE TABLE {t} (id INT PRIMARY KEY, day TEXT NOT NULL, x INT CHECK (x < 9), origin TEXT DEFAULT 'db')")
    table.commit(row(1, "tue", x=1.0), way, "tue")
    table.commit(row(2, "mon", x=2), way)
    assert table.rows()[-1] == (2, "mon", 2, "db")
    for broken in (row(3, "mon", x=1).drop_columns("day"), row(3, "mon", x=9)):
        assert "constraint" in table.refusal(broken, way).lower()


def test_loads_of_one_table_take_turns_from_their_staging(table):
    order, staged = [], threading.Event()

    def second():
        table.commit(row(2, "mon"), meanwhile=lambda: (order.append(table.rows("id")), staged.set()))

    with ThreadPoolExecutor() as pool:
        later = []
        table.commit(row(1, "mon"), meanwhile=lambda: (later.append(pool.submit(second)), staged.wait(0.5)))
        later[0].result()
    assert (order, table.rows("id")) == ([[(1,)]], [(2,)])


def test_loads_of_several_tables_may_create_one_schema_and_one_addition(database):
    with harness(database[0]).database() as target, ThreadPoolExecutor(4) as pool:
        tables = [Loaded(database[0], target, f"t{number}") for number in range(4)]
        shared = table_named("shared", QUARANTINE_SCHEMA)
        for done in [pool.submit(each.commit, row(1, each.table.name), adding=shared) for each in tables]:
            done.result()
        assert tables[0].rows("day", table=shared) == [("t0",), ("t1",), ("t2",), ("t3",)]
