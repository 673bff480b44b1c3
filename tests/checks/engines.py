"""The backends that the conformance suite runs on. One line in ENGINES enrols another."""

from contextlib import contextmanager
from importlib import import_module

import duckdb
import pytest

from contracts_dagster.engines.duckdb.connection import DuckDB
from contracts_dagster.model.trees import table_named
from tests.spark import on_spark

ENGINES = [
    pytest.param("tests.checks.engines:plain_duckdb", id="duckdb"),
    pytest.param("tests.checks.engines:tuned_duckdb", id="duckdb-tuned"),
    pytest.param("tests.engines.engines:postgres", id="postgres", marks=pytest.mark.needs("postgres")),
    pytest.param("tests.engines.engines:spark", id="spark", marks=on_spark),
]
"""Each names a context manager that is entered once. It gives `(backend, load)`, and `load(name, arrow_table)`
makes or replaces a table and returns its `exp.Table`. All tables go in one schema."""


def opened(name):
    module, _, function = name.partition(":")
    return getattr(import_module(module), function)()


@contextmanager
def plain_duckdb():
    with duckdb.connect() as connection:
        # Nothing may depend on the session's zone.
        connection.execute("SET TimeZone = 'Pacific/Chatham'")
        backend = DuckDB(connection)

        def load(name, rows):
            connection.register("arriving", rows)
            connection.execute(f"CREATE OR REPLACE TABLE {backend.sql(table_named(name))} AS FROM arriving")
            return table_named(name)

        yield backend, load


@contextmanager
def tuned_duckdb():
    with plain_duckdb() as (backend, load):
        backend.large = 0
        yield backend, load
