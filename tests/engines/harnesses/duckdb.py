import tempfile
from contextlib import contextmanager

from dagster_duckdb import DuckDBResource

from contracts_dagster.engines.target import Target
from contracts_dagster.model.trees import identifier


@contextmanager
def database():
    with tempfile.TemporaryDirectory() as folder:
        yield Target(resource=DuckDBResource(database=f"{folder}/warehouse.duckdb"), writing=True)


def load(connection, name, rows):
    # Nothing may depend on the session's zone.
    connection.execute("SET TimeZone = 'Pacific/Chatham'")
    table = connection.sql(identifier(name))
    connection.client.register("arriving", rows)
    connection.execute(f"CREATE OR REPLACE TABLE {table} AS FROM arriving")
    connection.client.unregister("arriving")
