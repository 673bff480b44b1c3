"""Frames and lists of constants as scratch tables in a warehouse, by way of Parquet."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from sqlglot import exp

from contracts_dagster.engines import staging
from contracts_dagster.engines.duckdb.connection import DuckDB
from contracts_dagster.engines.interface import BATCH_ROWS, scratch_name
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.warehouse.storage import Storage
from contracts_dagster.model import EngineError, Table
from contracts_dagster.model.trees import Expr, call, cast, column, equal, named, subquery
from contracts_dagster.model.types import NESTED, ColumnType
from contracts_dagster.sources.source import Source

FILE_BYTES = 100_000_000
"""Each file is held in memory, so that a killed process leaves none on the disk."""


def upload_frame(storage: Storage, data: object, table: Table) -> Source:
    source = staging.upload(data, table, scratch_name(), partial(_copy, storage), partial(_look_up, storage))
    stored_name = storage.load_sql.stored_name
    return replace(source, conversions={stored_name(name): each for name, each in source.conversions.items()})


def upload_text(storage: Storage, names: Sequence[str], rows: Sequence[Sequence[str | None]]) -> exp.Select:
    batch = pa.record_batch([pa.array(values, pa.string()) for values in zip(*rows, strict=True)], names=list(names))
    table = _send(storage, batch.schema, [batch])
    return Rows(table).select(*(named(column(_wire_name(n)), name) for n, name in enumerate(names)))


def is_bytes(type_: pa.DataType) -> bool:
    return bool(pa.types.is_binary(type_) or pa.types.is_large_binary(type_))


def is_text(type_: pa.DataType) -> bool:
    """Whether it is sent as a string, as categories and a column of only NULLs are too."""
    return bool(type_ in (pa.string(), pa.large_string(), pa.null()) or pa.types.is_dictionary(type_))


def _copy(storage: Storage, local: DuckDB, query: exp.Select, name: str) -> exp.Table:
    rows, stored = Rows(subquery(query, "leaving")), local.describe(query)
    sent, arrived, title = list[Expr](), list[Expr](), storage.connection.dialect.title
    for position, field in enumerate(local.arrow(rows.select().limit(0)).schema):
        value, there, type_ = column(field.name), column(_wire_name(position)), stored[field.name]
        storage.require_name(field.name)
        if type_.family == "json" or _has_zoned_time(type_) or not storage.sent_as(field.type):
            if type_.family not in (*NESTED, "json"):
                cause = f"{field.name} is {type_.name} in this load, and {title} takes no such type"
                raise EngineError(f"{cause}. Cast the column to one that it has")
            value, there = cast(call("to_json", value), "TEXT"), storage.parsed(there, type_.family)  # type: ignore[assignment]
        sent.append(named(value, field.name))
        arrived.append(named(there, storage.load_sql.stored_name(field.name)))
    try:
        batches = local.client.sql(local.sql(rows.select(*sent))).arrow(BATCH_ROWS)
        table = _send(storage, batches.schema, batches)
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        raise EngineError(str(error), quotes_data=True) from error
    only_renamed = all(isinstance(each.this, exp.Column) for each in arrived)
    return (storage.view if only_renamed else storage.keep)(Rows(table).select(*arrived), name)


def _send(storage: Storage, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> exp.Table:
    """Its columns are named by position, since each loader has its own rules for the names in a file."""
    types = {_wire_name(n): found for n, field in enumerate(schema) if (found := storage.sent_as(field.type))}
    columns = ", ".join(f"{storage.quoted(name)} {spelling}" for name, (_, spelling) in types.items())
    table, wire = storage.scratch("TABLE", f"({columns})"), pa.schema({n: type_ for n, (type_, _) in types.items()})
    counts: list[int] = []

    def exact() -> Iterator[pa.RecordBatch]:
        for batch in filter(len, batches):
            counts.append(len(batch))
            arrays = map(partial(_exactly, storage), batch.schema.names, batch.columns, wire.types)
            yield pa.record_batch(list(arrays), schema=wire)

    storage.receive(table, _files(exact()))
    if (arrived := storage.count(table)) != sum(counts):
        title = storage.connection.dialect.title
        raise EngineError(f"{sum(counts):,} rows were sent to {title}, and {arrived:,} arrived. Run the load again")
    return table


def _exactly(storage: Storage, name: str, values: pa.Array, type_: pa.DataType) -> pa.Array:
    title = storage.connection.dialect.title
    if _has_null_item(values):
        raise EngineError(f"a list in {name} has a NULL item, which {title} cannot store. Leave such items out")
    try:
        values = values.cast(type_)
        values.validate(full=True)
    except pa.ArrowInvalid:
        cause = f"{name} has a value that {title} cannot store exactly, such as a time too fine or a number too long"
        raise EngineError(f"{cause}. Round or cast it") from None
    return values


def _files(batches: Iterator[pa.RecordBatch]) -> Iterator[io.BytesIO]:
    for first in batches:
        with pq.ParquetWriter(file := io.BytesIO(), first.schema, store_schema=False) as writer:
            writer.write_batch(first)
            while file.tell() < FILE_BYTES and (batch := next(batches, None)) is not None:
                writer.write_batch(batch)
        file.seek(0)
        yield file


def _look_up(storage: Storage, table: exp.Table, name: str) -> Callable[[str], Expr]:
    same = equal(column(staging.WRITTEN), column(storage.load_sql.stored_name(name)))
    # Only an aggregate shows these servers that a correlated subquery has one row.
    return lambda wanted: exp.Subquery(this=Rows(table).select(call("ANY_VALUE", column(wanted)), where=same))


def _wire_name(position: int) -> str:
    return f"COLUMN_{position}_"


def _has_zoned_time(type_: ColumnType) -> bool:
    """Arrow would drop its offset."""
    parts = filter(None, (type_.item, *type_.fields.values()))
    return (type_.family == "time" and type_.zoned) or any(map(_has_zoned_time, parts))


def _has_null_item(values: pa.Array) -> bool:
    if pa.types.is_struct(values.type):
        return any(map(_has_null_item, values.flatten()))
    return pa.types.is_nested(values.type) and bool(values.flatten().null_count or _has_null_item(values.flatten()))
