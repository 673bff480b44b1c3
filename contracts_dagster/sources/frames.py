"""pandas and Polars frames and Arrow tables. A column of one type keeps it; a mixed one is judged value by value."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import duckdb
from sqlglot import exp

from contracts_dagster.model.names import folded
from contracts_dagster.model.problems import refusal
from contracts_dagster.model.schema import Column
from contracts_dagster.model.trees import column, select, table_named
from contracts_dagster.sources.context import ReadContext
from contracts_dagster.sources.conversions.duckdb_sql import try_cast
from contracts_dagster.sources.fragments import Fragment, Storage
from contracts_dagster.sources.old_duckdb import refuse_nanoseconds
from contracts_dagster.sources.python_values import as_json, is_uniform

if TYPE_CHECKING:
    import pyarrow as pa


def read_frame(context: ReadContext, data: Any) -> Fragment:
    import pyarrow as pa

    header, stored = _columns(context, data)
    if not header:
        raise refusal(context.place, "It has no columns.", "Give it the contract's columns, even if it has no rows.")
    names = context.column_names(header, context.place)
    declared = context.declared_columns(names)
    arrays, mixed = [], set()
    for name, values in zip(names, stored, strict=True):
        array, is_json = _arrow(values, declared.get(name))
        refuse_nanoseconds(array, name, context.place)
        arrays.append(array)
        if is_json:
            mixed.add(name)
            context.note(f"`{name}` has no single stored type; each value is judged by its own.")
    registered = context.scratch_name()
    try:
        context.connection.register(registered, pa.table(arrays, names=names))
        context.cleanup.callback(context.release, context.connection.unregister, registered)
        rows = table_named(registered)
        types: dict[str, Storage] = dict(context.column_types(select([exp.Star()], rows)))
    except duckdb.Error as error:
        cause = f"DuckDB cannot read one of its columns ({str(error).splitlines()[0]})."
        raise refusal(context.place, cause, "Convert that column to a plain type.") from None
    computed = {name: try_cast(column(name), "JSON") for name in mixed}
    return Fragment(rows, types | dict.fromkeys(mixed, "json"), computed=computed, typed_dates=True)


def _columns(context: ReadContext, data: Any) -> tuple[list[str], Sequence[Any]]:
    import pyarrow as pa

    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(data, pandas.DataFrame):
        header = [_label(label) for label in data.columns]
        # A named index, such as groupby makes, counts as a column.
        known = set(map(folded, header))
        levels = [
            n for n, name in enumerate(data.index.names) if name is not None and folded(_label(name)) not in known
        ]
        index = [pandas.Series(data.index.get_level_values(level)) for level in levels]
        return [_label(series.name) for series in index] + header, index + [series for _, series in data.items()]
    if polars and isinstance(data, polars.LazyFrame | polars.DataFrame):
        frame = data.lazy().collect()
        return frame.columns, [_from_polars(polars, series) for series in frame.get_columns()]
    if not hasattr(data, "__arrow_c_stream__") and not isinstance(data, pa.RecordBatch):
        cause = f"A {type(data).__name__} is not data that can be checked."
        raise refusal(context.place, cause, "Pass a pandas or Polars frame, an Arrow table, or the path of a file.")
    try:
        table = data if isinstance(data, pa.Table) else pa.table(data)
    except (pa.ArrowException, ValueError, TypeError) as error:
        cause = f"The {type(data).__name__} gives no table ({type(error).__name__})."
        raise refusal(context.place, cause, "Pass a pandas or Polars frame, or an Arrow table.") from None
    return table.column_names, table.columns


def _from_polars(polars: Any, series: Any) -> Any:
    if series.dtype in (polars.Object, polars.Int128):
        return series.to_list()
    return series.to_arrow(compat_level=polars.CompatLevel.oldest())


def _label(label: object) -> str:
    return ".".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)


def _arrow(values: Any, declared: Column | None) -> tuple["pa.Array | pa.ChunkedArray", bool]:
    """The column, and whether it had to be written as JSON."""
    import pyarrow as pa

    if isinstance(values, pa.Array | pa.ChunkedArray):
        try:
            return _readable(values), False
        except pa.ArrowNotImplementedError:
            values = values.to_pylist()
    dtype = str(getattr(values, "dtype", "object"))
    if dtype == "category":
        values, dtype = values.astype(object), "object"
    elif dtype.startswith("Sparse"):
        return _arrow(values.sparse.to_dense(), declared)
    elif dtype.startswith("period"):
        return _arrow(values.dt.to_timestamp(), declared)
    # Arrow would make a date of a timestamp, UTC of a time without a zone, and 1.0 of True, to suit their neighbours.
    if dtype != "object" or is_uniform(values if isinstance(values, list) else values.dropna(), declared):
        try:
            return _readable(pa.array(values, from_pandas=True)), False
        except (pa.ArrowException, OverflowError, ValueError, TypeError):
            pass
    return pa.array([as_json(value, declared) for value in values], pa.large_string()), True


def _readable(array: "pa.Array | pa.ChunkedArray") -> "pa.Array | pa.ChunkedArray":
    import pyarrow as pa

    if pa.types.is_dictionary(array.type):
        return _readable(array.cast(array.type.value_type))
    if pa.types.is_float16(array.type):
        return array.cast(pa.float32())
    if pa.types.is_decimal256(array.type) and array.type.precision <= 38:
        return array.cast(pa.decimal128(array.type.precision, array.type.scale))
    if pa.types.is_decimal256(array.type):
        raise pa.ArrowNotImplementedError("DuckDB has no decimal of over 38 digits")
    return array
