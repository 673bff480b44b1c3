"""One version of a lake table as a view in DuckDB. Each query reads only its columns, of only the files that it needs.

Rows come from the format's own library, which knows its deletes and renames. A filter only chooses the files for it.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds
from duckdb import DuckDBPyConnection
from pyarrow.fs import LocalFileSystem
from sqlglot import exp

from contracts_dagster.model import EngineError
from contracts_dagster.model.trees import Expr, column, named, not_null, select, table_named, when
from contracts_dagster.sources.old_duckdb import refuse_nanoseconds


@dataclass(frozen=True)
class Span:
    """No value of a column lies outside it."""

    low: Any
    high: Any
    nulls: bool = False


Region = Mapping[str, Span]
"""The rows that lie within each of these columns' spans."""


class Snapshot(ABC):
    title: str
    """How errors name it: "the Delta table lake/orders"."""
    schema: pa.Schema

    @property
    @abstractmethod
    def file_count(self) -> int: ...

    @abstractmethod
    def spans(self, name: str) -> Sequence[Span | None]:
        """Of an ordered column in each file, where the table's metadata tell."""

    @abstractmethod
    def batches(self, names: Sequence[str], files: Sequence[int], chosen_by: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """These columns of at least these files, which were chosen by the spans of the columns `chosen_by`."""

    @abstractmethod
    def cause_of(self, error: BaseException) -> str:
        """Words for an error of its library, without credentials."""


def is_ordered(type_: pa.DataType) -> bool:
    """Whether DuckDB, Arrow and both formats compare its values alike. For floats they do not: NaN."""
    if pa.types.is_timestamp(type_):
        return bool(type_.unit == "us")
    return pa.types.is_integer(type_) or type_ in (pa.date32(), pa.string(), pa.large_string())


def nullable(type_: pa.DataType) -> pa.DataType:
    """Without NOT NULL at any depth. Arrow takes the fields of a NULL struct for a breach of it."""
    if pa.types.is_struct(type_):
        return pa.struct((field.name, nullable(field.type)) for field in type_)
    if pa.types.is_map(type_):
        return pa.map_(nullable(type_.key_type), nullable(type_.item_type))
    if pa.types.is_list(type_) or pa.types.is_large_list(type_):
        return pa.large_list(nullable(type_.value_type))
    return type_


def register(client: DuckDBPyConnection, snapshot: Snapshot, name: str) -> exp.Select:
    """Makes it the temporary view `name`, whose columns are numbered, and gives the query for the table's own."""
    client.register(name, _Dataset(snapshot))
    values: list[Expr] = []
    for number, field in enumerate(snapshot.schema):
        value = column(_numbered(number))
        # DuckDB hands a filter on a bare column or a struct's field to Arrow, and does not test the rows again.
        is_safe = is_ordered(field.type) or (pa.types.is_nested(field.type) and not pa.types.is_struct(field.type))
        values.append(named(value if is_safe else when(not_null(value), value.copy()), field.name))
    return select(values, table_named(name))


def _numbered(number: int) -> str:
    return f"column_{number}"


class _Dataset(ds.Dataset):  # type: ignore[misc]
    """DuckDB asks a dataset for a scanner in each query, and that for a reader."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._names = {_numbered(number): name for number, name in enumerate(snapshot.schema.names)}
        self._schema = pa.schema(zip(self._names, map(nullable, snapshot.schema.types), strict=True))
        self._indexes: dict[tuple[str, ...], ds.FileSystemDataset] = {}

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def scanner(self, columns: Sequence[str] | None = None, filter: ds.Expression | None = None) -> "_Scanner":
        wanted = pa.schema(self._schema.field(name) for name in columns or self._names)
        return _Scanner(pa.RecordBatchReader.from_batches(wanted, self._read(wanted.names, filter)))

    def _read(self, wanted: Sequence[str], test: ds.Expression | None) -> Iterator[pa.RecordBatch]:
        snapshot, words = self._snapshot, set() if test is None else set(re.findall(r"column_\d+", str(test)))
        tested = tuple(name for name in self._names if name in words)
        schema = pa.schema(self._schema.field(name) for name in dict.fromkeys([*wanted, *tested]))
        names, ordered = [self._names[it] for it in schema.names], tuple(filter(self._is_ordered, tested))
        try:
            files: Sequence[int] = range(snapshot.file_count)
            if ordered:
                files = [int(each.path) for each in self._index(ordered).get_fragments(test)]
            for batch in snapshot.batches(names, files, [self._names[it] for it in ordered]) if files else ():
                rows = pa.table([batch.column(name) for name in names], names=schema.names).cast(schema)
                for name, values in zip(names, rows.columns, strict=True):
                    refuse_nanoseconds(values, name, snapshot.title)
                yield from (rows if test is None else rows.filter(test)).select(wanted).to_batches()
        except Exception as error:  # noqa: BLE001 - each kind of storage has errors of its own
            raise EngineError(f"{snapshot.title} cannot be read: {snapshot.cause_of(error)}") from None

    def _is_ordered(self, name: str) -> bool:
        return is_ordered(self._schema.field(name).type)

    def _index(self, names: tuple[str, ...]) -> ds.FileSystemDataset:
        """Stand-ins for the files, by number, from which Arrow picks those that a filter may match. None is opened."""
        if names not in self._indexes:
            format_, storage, fragments = ds.ParquetFileFormat(), LocalFileSystem(), []
            for number, spans in enumerate(zip(*(self._snapshot.spans(self._names[it]) for it in names), strict=True)):
                known = (self._within(name, span) for name, span in zip(names, spans, strict=True) if span)
                fragments.append(format_.make_fragment(str(number), storage, reduce(and_, known, ds.scalar(True))))
            self._indexes[names] = ds.FileSystemDataset(fragments, self._schema, format_, storage)
        return self._indexes[names]

    def _within(self, name: str, span: Span) -> ds.Expression:
        value, type_ = ds.field(name), self._schema.field(name).type
        above, below = value >= pa.scalar(span.low, type_), value <= pa.scalar(span.high, type_)
        return (above | value.is_null()) & (below | value.is_null()) if span.nulls else above & below


@dataclass(frozen=True)
class _Scanner:
    reader: pa.RecordBatchReader

    def to_reader(self) -> pa.RecordBatchReader:
        return self.reader
