"""What the shared suites need of this engine: see tests/engines/enrolment.py."""

import tempfile
from contextlib import contextmanager

from contracts_dagster.engines.target import Target
from contracts_dagster.model.trees import table_named
from contracts_sqlite.connection import SQLiteResource
from contracts_sqlite.writer import create, spelling


@contextmanager
def database():
    with tempfile.TemporaryDirectory() as folder:
        yield Target(resource=SQLiteResource(f"{folder}/warehouse.db"))


def holds(type_):
    return spelling(type_) is not None


def load(connection, name, rows):
    connection.execute(f"DROP TABLE IF EXISTS {connection.sql(table_named(name))}")
    create(connection, table_named(name), rows)
