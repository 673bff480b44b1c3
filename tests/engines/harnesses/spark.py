import uuid
from contextlib import contextmanager

import pyarrow as pa

from contracts_dagster.engines.target import Target
from contracts_dagster.model.trees import table_named
from tests.spark import cluster, on_spark

MARKS = on_spark


@contextmanager
def database():
    yield Target(resource=cluster().session)


def load(connection, name, rows):
    from pyspark.sql.pandas.types import from_arrow_schema

    session, rows = connection.spark, with_signed_types(rows)
    frame = session.createDataFrame(rows, from_arrow_schema(rows.schema, prefer_timestamp_ntz=True))
    types = {field.name: (field.metadata or {}).get(b"spark", b"").decode() for field in rows.schema}
    if any(types.values()):
        # Only a table has CHAR columns.
        columns = (f"`{each.name}` {types[each.name] or each.dataType.simpleString()}" for each in frame.schema)
        stored = f"stored_{uuid.uuid4().hex}"
        session.sql(f"CREATE TABLE {stored} ({', '.join(columns)}) USING parquet")
        frame.write.insertInto(stored)
        frame = session.table(stored)
    frame.createOrReplaceTempView(connection.sql(table_named(name)))


def with_signed_types(rows):
    return rows.cast(pa.schema([field.with_type(_for_spark(field.type)) for field in rows.schema]))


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
