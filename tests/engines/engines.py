"""PostgreSQL and Spark as the conformance suite takes them: a backend, and a way to give it an Arrow table."""

import uuid
from contextlib import contextmanager

import duckdb
import psycopg
import pyarrow as pa

from contracts_dagster.engines.duckdb.connection import DuckDB
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.postgres.connection import Postgres
from contracts_dagster.engines.postgres.upload import copy_rows
from contracts_dagster.engines.spark.connection import Spark
from contracts_dagster.model.trees import identifier, table_named
from tests.postgres import running_server
from tests.spark import cluster

_FIELD_TYPES = {
    pa.string().id: "text",
    pa.int32().id: "integer",
    pa.int64().id: "bigint",
    pa.float64().id: "float8",
    pa.decimal128(1).id: "numeric",
}


@contextmanager
def postgres():
    with running_server() as create, psycopg.connect(create().url, autocommit=True) as connection:
        # Nothing may depend on the session's settings.
        connection.execute("SET TimeZone = 'Pacific/Chatham'; SET DateStyle = 'German, DMY'")
        connection.execute("CREATE EXTENSION citext")
        connection.execute(
            "CREATE COLLATION folded (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
        )
        backend = Postgres(connection)
        yield backend, lambda name, rows: load_postgres(backend, name, rows)


def load_postgres(backend, name, rows):
    """A struct is stored as a composite value. Maps, and structs in arrays, are stored as JSON."""
    table = table_named(name)
    backend.run(f"DROP TABLE IF EXISTS {backend.sql(table)}")
    with duckdb.connect() as connection:
        local = DuckDB(connection)
        connection.register("arriving", rows)
        with local.session():
            copy_rows(local, backend, Rows(table_named("arriving")).select(), table)
    for field in rows.schema:
        quoted = backend.sql(identifier(field.name))
        if type_ := (field.metadata or {}).get(b"postgres", b"").decode():
            using = f"{quoted}::text::{type_.partition(' COLLATE')[0]}"
        elif pa.types.is_struct(field.type) and not any(pa.types.is_nested(part.type) for part in field.type):
            type_ = f"composite_{uuid.uuid4().hex}"
            parts = (f"{backend.sql(identifier(part.name))} {_FIELD_TYPES[part.type.id]}" for part in field.type)
            backend.run(f"CREATE TYPE {type_} AS ({', '.join(parts)})")
            using = f"jsonb_populate_record(NULL::{type_}, {quoted})"
        else:
            continue
        backend.run(f"ALTER TABLE {backend.sql(table)} ALTER {quoted} TYPE {type_} USING {using}")
    return table


@contextmanager
def spark():
    session = cluster().session
    yield Spark(session), lambda name, rows: load_spark(session, name, rows)


def load_spark(session, name, rows):
    from pyspark.sql.pandas.types import from_arrow_schema

    rows = rows.cast(pa.schema([field.with_type(_for_spark(field.type)) for field in rows.schema]))
    frame = session.createDataFrame(rows, from_arrow_schema(rows.schema, prefer_timestamp_ntz=True))
    types = {field.name: (field.metadata or {}).get(b"spark", b"").decode() for field in rows.schema}
    if any(types.values()):
        # Only a table has CHAR columns.
        columns = (f"`{each.name}` {types[each.name] or each.dataType.simpleString()}" for each in frame.schema)
        stored = f"stored_{uuid.uuid4().hex}"
        session.sql(f"CREATE TABLE {stored} ({', '.join(columns)}) USING parquet")
        frame.write.insertInto(stored)
        frame = session.table(stored)
    frame.createOrReplaceTempView(Spark(session).sql(table_named(name)))
    return table_named(name)


def _for_spark(type_):
    """Spark has no unsigned integers, dictionaries or lists of a fixed size, and timestamps only in microseconds."""
    if pa.types.is_unsigned_integer(type_):
        return pa.int64() if type_.bit_width < 64 else pa.decimal128(20)
    if pa.types.is_dictionary(type_):
        return type_.value_type
    if pa.types.is_timestamp(type_):
        return pa.timestamp("us", type_.tz)
    if pa.types.is_fixed_size_list(type_):
        return pa.list_(type_.value_type)
    return type_
