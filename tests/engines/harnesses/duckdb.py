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
    collations = {field.name: (field.metadata or {}).get(b"duckdb", b"").decode() for field in rows.schema}
    if any(collations.values()):
        described = connection.execute("DESCRIBE arriving")
        columns = (f"{connection.sql(identifier(n))} {collations[n] or type_}" for n, type_, *_ in described)
        connection.execute(f"CREATE OR REPLACE TABLE {table} ({', '.join(columns)}); INSERT INTO {table} FROM arriving")
    else:
        connection.execute(f"CREATE OR REPLACE TABLE {table} AS FROM arriving")
    connection.client.unregister("arriving")
