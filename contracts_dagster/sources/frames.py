"""pandas and Polars frames and Arrow tables. A column of one type keeps it; a mixed one is judged value by value."""

import cmath
import datetime as dt
import json
import sys
import uuid
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import duckdb
import pyarrow as pa

from contracts_dagster.model import Column, folded, refusal
from contracts_dagster.model.trees import column, table_named
from contracts_dagster.sources.context import ReadContext
from contracts_dagster.sources.conversions.json_values import LONG_NUMBER
from contracts_dagster.sources.duckdb_sql import try_cast
from contracts_dagster.sources.fragments import Fragment, Storage
from contracts_dagster.sources.old_duckdb import FILTERS_STRING_VIEWS, refuse_nanoseconds
from contracts_dagster.sources.pandas_scan import scan_in_place

MAX_DEPTH = 100
LEAST_CHUNK_ROWS = 10_000
_TYPE_NAMES: list[tuple[type | tuple[type, ...], str]] = [
    (str, "string"),
    (bool, "boolean"),
    (int, "integer"),
    (float, "float"),
    (Decimal, "decimal"),
    (dt.date, "date"),
    (dt.time, "time"),
    (dt.timedelta, "interval"),
    (bytes, "bytes"),
    (Mapping, "object"),
    ((list, tuple, set, frozenset), "array"),
]


def read_frame(context: ReadContext, data: Any) -> Fragment:
    header, stored = _columns(context, data)
    if not header:
        raise refusal(context.place, "It has no columns.", "Give it the contract's columns, even if it has no rows.")
    names = context.column_names(header, context.place)
    if scanned := scan_in_place(context, names, stored):
        return scanned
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
        types: dict[str, Storage] = dict(context.column_types(rows))
    except duckdb.Error as error:
        cause = f"DuckDB cannot read one of its columns ({str(error).splitlines()[0]})."
        raise refusal(context.place, cause, "Convert that column to a plain type.") from None
    computed = {name: try_cast(column(name), "JSON") for name in mixed}
    return Fragment(rows, types | dict.fromkeys(mixed, "json"), computed=computed, typed_dates=True)


def _columns(context: ReadContext, data: Any) -> tuple[list[str], Sequence[Any]]:
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(data, pandas.DataFrame):
        header = [_label(label) for label in data.columns]
        # A named index, such as groupby makes, counts as a column.
        known = set(map(folded, header))
        given = [(level, _label(name)) for level, name in enumerate(data.index.names) if name is not None]
        levels = [level for level, name in given if folded(name) not in known]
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
    # As views and chunk by chunk, nothing is copied. But each chunk costs some time in every query.
    as_views = series.dtype == polars.String and FILTERS_STRING_VIEWS
    level = polars.CompatLevel.newest() if as_views else polars.CompatLevel.oldest()
    if 1 < series.n_chunks() <= len(series) // LEAST_CHUNK_ROWS and not series.dtype.is_nested():
        return pa.chunked_array([chunk.to_arrow(compat_level=level) for chunk in series.get_chunks()])
    return series.to_arrow(compat_level=level)


def _label(label: object) -> str:
    return ".".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)


def _arrow(values: Any, declared: Column | None) -> tuple[pa.Array | pa.ChunkedArray, bool]:
    """The column, and whether it had to be written as JSON."""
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
    if dtype != "object" or _is_uniform_column(values, declared):
        try:
            return _readable(pa.array(values, from_pandas=True)), False
        except (pa.ArrowException, OverflowError, ValueError, TypeError):
            pass
    return pa.array([_as_json(value, declared) for value in values], pa.large_string()), True


def _readable(array: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if pa.types.is_dictionary(array.type):
        return _readable(array.cast(array.type.value_type))
    if pa.types.is_float16(array.type):
        return array.cast(pa.float32())
    if pa.types.is_decimal256(array.type) and array.type.precision <= 38:
        return array.cast(pa.decimal128(array.type.precision, array.type.scale))
    if pa.types.is_decimal256(array.type):
        raise pa.ArrowNotImplementedError("DuckDB has no decimal of over 38 digits")
    return array


def _is_uniform_column(values: Any, declared: Column | None) -> bool:
    if isinstance(values, list):
        return _is_uniform(values, declared)
    is_text = sys.modules["pandas"].api.types.infer_dtype(values, skipna=True) == "string"
    return is_text or _is_uniform(values.dropna(), declared)


def _is_uniform(values: Iterable[Any], declared: Column | None, depth: int = 0) -> bool:
    """Whether Arrow can hold the values without changing any."""
    values = list(values)
    types = set(map(type, values)) - {type(None)}
    if len(types) <= 1 and types <= {str, bool, int, float, Decimal, dt.date, dt.time}:
        return True
    values = [value for value in map(_plain, values) if value is not None]
    kinds = {_type_name(value) for value in values}
    if len(kinds) > 1 or depth > MAX_DEPTH:
        return False
    if kinds == {"array"}:
        return _is_uniform((item for value in values for item in value), declared and declared.items, depth + 1)
    if kinds != {"object"}:
        return kinds != {"other"}
    # Arrow makes a struct of dicts, which lacks a field that no row fills, and is not what a map is.
    if declared and declared.type.logical in ("map", "object"):
        return False
    fields: dict[Any, list[Any]] = {}
    for value in values:
        for key, item in value.items():
            fields.setdefault(key, []).append(item)
    return bool(fields) and all(_is_uniform(items, None, depth + 1) for items in fields.values())


def _plain(value: Any) -> Any:
    """None for every spelling of a missing value, and Python's own types for NumPy's."""
    name = type(value).__name__
    if name == "datetime64":
        value = value.astype("datetime64[us]").item()
    elif name in ("float32", "float16"):
        value = float(str(value))
    elif type(value).__module__ == "numpy":
        value = value.tolist()
    if name in ("NAType", "NaTType") or (isinstance(value, Decimal) and value.is_nan()):
        return None
    return None if isinstance(value, float | complex) and cmath.isnan(value) else value


def _type_name(value: Any) -> str:
    # Arrow would cut a pandas Timestamp to the microsecond.
    if getattr(value, "nanosecond", None):
        return "other"
    if isinstance(value, dt.datetime):
        return "timestamp" if value.tzinfo is None else "zoned timestamp"
    return next((kind for types, kind in _TYPE_NAMES if isinstance(value, types)), "other")


def _as_json(value: Any, declared: Column | None, depth: int = 0) -> str | None:
    """JSON that keeps the value's own type and every digit."""
    value = _plain(value)
    if value is None:
        return None
    kind, logical = _type_name(value), declared.type.logical if declared else None
    if kind == "boolean":
        return json.dumps(value)
    if kind in ("integer", "float", "decimal"):
        written = json.dumps(value) if kind == "float" else str(Decimal(value))
        return f'{LONG_NUMBER}{written}"}}' if len(written) > 16 and logical else written
    if kind == "array" and depth < MAX_DEPTH:
        return f"[{','.join(_as_json(item, declared and declared.items, depth + 1) or 'null' for item in value)}]"
    if kind == "object" and depth < MAX_DEPTH:
        children = {folded(child.physical_name): child for child in declared.properties} if declared else {}
        other = declared.map_value if declared else None
        pairs = ((str(k), _as_json(v, children.get(folded(str(k)), other), depth + 1)) for k, v in value.items())
        return "{" + ",".join(f"{_quoted(key)}:{item or 'null'}" for key, item in pairs) + "}"
    written = _quoted("..." if kind in ("array", "object") else str(value))
    # JSON has one type for text, dates and all else, so a value of the wrong type is wrapped in an object.
    is_temporal = isinstance(value, dt.date | dt.time)
    is_text = kind == "string" or isinstance(value, uuid.UUID)
    if logical in ("string", "date", "time", "timestamp") and not (is_text if logical == "string" else is_temporal):
        return f"{{{_quoted(type(value).__name__)}:{written}}}"
    return written


def _quoted(text: str) -> str:
    return json.dumps(text.encode("utf-8", "backslashreplace").decode(), ensure_ascii=False)
