"""What `Writer.commit` promises, on every engine that has the mode."""

import pyarrow as pa
import pytest

from contracts_dagster.engines.interface import Addition, Commit
from contracts_dagster.engines.measures import Rows
from contracts_dagster.model.names import QUARANTINE_SCHEMA
from contracts_dagster.model.trees import table_named
from tests.engines.enrolment import enrolled, harness
from tests.engines.test_publishing import PROMISED, Warehouse, rows


@pytest.fixture(scope="module", params=["duckdb", enrolled(lambda engine: engine.dialect.name == "postgres")[0]])
def database(request):
    with harness(request.param).database() as target:
        yield request.param, target


@pytest.fixture
def warehouse(database):
    return Warehouse(*database)


def commit(warehouse, data, adding=None, **options):
    with warehouse.connect() as connection:
        writer = warehouse.engine.writer(connection)
        with writer.stage(data, PROMISED.table(), warehouse.table) as staged:
            query = Rows(staged.relation).select()
            additions = [Addition(rows=query, count=len(data), target=adding)] if adding else []
            writer.commit(Commit(rows=query, count=len(data), target=warehouse.table, additions=additions, **options))


def test_an_append_keeps_the_earlier_rows(warehouse):
    commit(warehouse, rows((1, "mon", 1)), mode="append", key=["id"])
    commit(warehouse, rows((2, "mon", 2.5), note=["new"]), mode="append", key=["id"])
    assert warehouse.rows("id", "qty", "note") == [(1, 1, None), (2, 2.5, "new")]


def test_a_merge_updates_by_key_and_keeps_the_columns_that_it_lacks(warehouse):
    commit(warehouse, rows((1, "mon", 1.5), (2, "mon", 2.5), note=["a", "b"]), mode="merge", key=["id"])
    commit(warehouse, rows((2, "tue", 4.5), (3, "tue", 3.5)), mode="merge", key=["id"])
    assert warehouse.rows("id", "day", "qty", "note") == [
        (1, "mon", 1.5, "a"),
        (2, "tue", 4.5, "b"),
        (3, "tue", 3.5, None),
    ]


def test_an_addition_whose_types_differ_becomes_text(warehouse):
    aside = table_named(f"{warehouse.table.name}_diverted", QUARANTINE_SCHEMA)
    commit(warehouse, pa.table({"id": [1], "_failed": [["a", "b"]]}), aside)
    commit(warehouse, pa.table({"id": ["two"], "_failed": [["c"]]}), aside)
    commit(warehouse, pa.table({"id": [3], "_failed": [["d"]]}), aside)
    assert warehouse.rows("id", "_failed", table=aside) == [("1", ["a", "b"]), ("3", ["d"]), ("two", ["c"])]
