"""The rows of a query as a lake table takes them: a stream, with the table's own fields and their comments."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from uuid import UUID

import pyarrow as pa

from contracts_dagster.engines.duckdb.definition import layout_of
from contracts_dagster.engines.duckdb.lakes.connection import LakeConnection
from contracts_dagster.engines.duckdb.lakes.interface import Revision
from contracts_dagster.engines.fitting import Layout, load_comment, to_comment
from contracts_dagster.engines.measures import Rows
from contracts_dagster.model import Table
from contracts_dagster.sources.snapshots import nullable

_BATCH_ROWS = 65_536


def revision_of(
    connection: LakeConnection,
    rows: Rows,
    promised: Table | None,
    before: Layout | None = None,
    fields: Sequence[pa.Field] = (),
    **more: Any,
) -> Revision:
    """`rows` must read no lake table, since a library that pulls them cannot be asked for others meanwhile."""
    query, old = connection.sql(rows.select()), {field.name: field for field in fields}
    limited = to_comment(before, layout_of(connection, rows), promised) if promised else ()
    comments = {each.name: {connection.lake.comment_key: load_comment(each.type)} for each in limited}

    def stored(field: pa.Field) -> pa.Field:
        if field.name in old and field.name not in more["retyped"]:
            return old[field.name]
        is_annotated = before and field.name in old and before.columns[field.name].annotated
        return field.with_metadata(old[field.name].metadata if is_annotated else comments.get(field.name, {}))

    schema = pa.schema(map(stored, connection.arrow(rows.select().limit(0)).schema))

    @contextmanager
    def reader() -> Iterator[pa.RecordBatchReader]:
        # DuckDB runs no other query while a result is open, as one is that a library has given up on.
        with connection.client.sql(query).arrow(_BATCH_ROWS) as batches:
            yield pa.RecordBatchReader.from_batches(schema, (_as_stored(batch, schema) for batch in batches))

    return Revision(schema=schema, rows=reader, **more)


def _as_stored(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    columns = []
    for values, field in zip(batch.columns, schema, strict=True):
        try:
            columns.append(values.cast(field.type))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            # DuckDB makes the fields of a NULL struct NULL too. Built anew, only a true breach of NOT NULL is left.
            items = [_with_uuids(each, field.type) for each in values.to_pylist()]
            columns.append(pa.array(items, _plain(nullable(field.type))).cast(field.type))
    return pa.record_batch(columns, schema=schema)


def _with_uuids(value: Any, type_: pa.DataType) -> Any:
    """DuckDB gives a UUID as text, and Iceberg stores its 16 bytes."""
    if value is None:
        return None
    if pa.types.is_struct(type_):
        return {field.name: _with_uuids(value[field.name], field.type) for field in type_}
    if pa.types.is_map(type_):
        return [(_with_uuids(key, type_.key_type), _with_uuids(item, type_.item_type)) for key, item in value]
    if pa.types.is_nested(type_):
        return [_with_uuids(item, type_.value_type) for item in value]
    return UUID(value).bytes if isinstance(type_, pa.UuidType) else value


def _plain(type_: pa.DataType) -> pa.DataType:
    """Arrow builds no nested UUIDs from Python's values."""
    if pa.types.is_struct(type_):
        return pa.struct((field.name, _plain(field.type)) for field in type_)
    if pa.types.is_map(type_):
        return pa.map_(_plain(type_.key_type), _plain(type_.item_type))
    if pa.types.is_nested(type_):
        return pa.large_list(_plain(type_.value_type))
    return type_.storage_type if isinstance(type_, pa.UuidType) else type_
