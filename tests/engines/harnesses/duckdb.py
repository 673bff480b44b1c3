import tempfile
from contextlib import contextmanager

import pyarrow as pa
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
    columns = []
    for field in rows.schema:
        value = quoted = connection.sql(identifier(field.name))
        if collation := (field.metadata or {}).get(b"duckdb", b"").decode():
            value = f"[x {collation} FOR x IN {quoted}]" if pa.types.is_list(field.type) else f"{quoted} {collation}"
        columns.append(f"{value} AS {quoted}")
    connection.execute(f"CREATE OR REPLACE TABLE {table} AS SELECT {', '.join(columns)} FROM arriving")
    connection.client.unregister("arriving")
