import uuid
from contextlib import contextmanager

import duckdb
import pyarrow as pa
import pytest

from contracts_dagster import PostgresResource
from contracts_dagster.engines.duckdb.connection import DuckDB
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.target import Target
from contracts_dagster.model.trees import identifier, table_named
from tests.postgres import running_server

MARKS = pytest.mark.needs("postgres")
_FIELD_TYPES = {
    pa.string().id: "text",
    pa.int32().id: "integer",
    pa.int64().id: "bigint",
    pa.float64().id: "float8",
    pa.decimal128(1).id: "numeric",
}


@contextmanager
def database():
    with running_server() as create:
        resource = PostgresResource(url=create().url)
        with resource.get_connection() as client:
            # Nothing may depend on the session's settings.
            client.execute("ALTER ROLE CURRENT_USER SET TimeZone = 'Pacific/Chatham'")
            client.execute("ALTER ROLE CURRENT_USER SET DateStyle = 'German, DMY'")
            client.execute("CREATE EXTENSION citext")
            client.execute(
                "CREATE COLLATION folded (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
            )
        yield Target(resource=resource)


def load(connection, name, rows):
    """A struct is stored as a composite value. Maps, and structs in arrays, are stored as JSON."""
    from contracts_dagster.engines.postgres.upload import copy_rows

    table = table_named(name)
    connection.run(f"DROP TABLE IF EXISTS {connection.sql(table)}")
    with duckdb.connect() as client:
        local = DuckDB(client)
        client.register("arriving", rows)
        with local.session():
            copy_rows(local, connection, Rows(table_named("arriving")).select(), table)
    for field in rows.schema:
        quoted = connection.sql(identifier(field.name))
        if type_ := (field.metadata or {}).get(b"postgres", b"").decode():
            using = f"{quoted}::text::{type_.partition(' COLLATE')[0]}"
        elif pa.types.is_struct(field.type) and not any(pa.types.is_nested(part.type) for part in field.type):
            type_ = f"composite_{uuid.uuid4().hex}"
            parts = (f"{connection.sql(identifier(part.name))} {_FIELD_TYPES[part.type.id]}" for part in field.type)
            connection.run(f"CREATE TYPE {type_} AS ({', '.join(parts)})")
            using = f"jsonb_populate_record(NULL::{type_}, {quoted})"
        else:
            continue
        connection.run(f"ALTER TABLE {connection.sql(table)} ALTER {quoted} TYPE {type_} USING {using}")
