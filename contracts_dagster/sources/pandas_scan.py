"""Lets DuckDB read a large pandas frame where it lies. Arrow would need a copy of all the text in Python's strings."""

import datetime as dt
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from contracts_dagster.model.trees import cast_to, column, named, select, table_named
from contracts_dagster.sources.context import ReadContext
from contracts_dagster.sources.fragments import Fragment
from contracts_dagster.sources.old_duckdb import CUTS_NANOSECONDS

LARGE_ROWS = 500_000
_SLICE_ROWS = 8_192
_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_NUMPY = {*_INTEGERS, "float32", "float64", *(f"datetime64[{unit}]" for unit in ("s", "ms", "us", "ns"))}
_NULLABLE = {*(name.replace("u", "U").replace("i", "I") for name in _INTEGERS), "boolean"}


class _Scanned(NamedTuple):
    values: Any
    """Next to each other: DuckDB 1 misreads those of `frame[::2]`."""
    cast: str | None = None
    """The type that Arrow would give them, where DuckDB's reading gives another."""


def scan_in_place(context: ReadContext, names: Sequence[str], columns: Sequence[Any]) -> Fragment | None:
    """None unless that spares a copy, and DuckDB gives each column the type and the values that Arrow does."""
    pandas = sys.modules.get("pandas")
    if not pandas or not isinstance(columns[0], pandas.Series) or len(columns[0]) < LARGE_ROWS:
        return None
    if not any(_holds_objects(each.dtype) for each in columns):
        return None
    series, values = {}, []
    for name, given in zip(names, columns, strict=True):
        if not (found := _objects(given, pandas.NA) if _holds_objects(given.dtype) else _typed(given)):
            return None
        series[name] = pandas.Series(found.values, dtype=found.values.dtype, copy=False)
        values.append(named(cast_to(column(name), found.cast) if found.cast else column(name), name))
    rows = select(values, table_named(registered := context.scratch_name()))
    try:
        context.connection.register(registered, pandas.DataFrame(series, copy=False))
        context.cleanup.callback(context.release, context.connection.unregister, registered)
        types = context.column_types(rows)
    except duckdb.Error:
        return None
    # DuckDB takes the type of objects from a sample, which may hold only NULLs.
    is_text = all(str(types[name]) == "VARCHAR" for name, each in series.items() if each.dtype.kind == "O")
    return Fragment(rows, types, typed_dates=True) if is_text else None


def _holds_objects(dtype: Any) -> bool:
    if dtype.name == "category":
        return bool(dtype.categories.dtype.kind == "O")
    return dtype.name == "object" or getattr(dtype, "storage", None) == "python"


def _typed(series: Any) -> _Scanned | None:
    dtype = series.dtype
    if str(dtype) == "bool":
        # To NumPy any byte but 0 is true, and DuckDB expects 1.
        return _Scanned(series.to_numpy().view(np.uint8) != 0)
    if str(dtype) in _NUMPY:
        return _Scanned(np.ascontiguousarray(series.to_numpy()))
    if str(dtype) in _NULLABLE:
        return _Scanned(series.array.copy())
    if not getattr(dtype, "tz", None):
        return None
    times = series.array.tz_convert("UTC")
    if dtype.unit != "ns":
        return _Scanned(times.copy())
    # DuckDB reads a time with a zone to the microsecond.
    coarse = times.as_unit("us").copy()
    is_exact = ((coarse == times) | times.isna()).all()
    return _Scanned(coarse, None if CUTS_NANOSECONDS else "TIMESTAMPTZ_NS") if is_exact else None


def _objects(series: Any, na: object) -> _Scanned | None:
    """For text and for dates. DuckDB would make text of any other object."""
    objects, kinds = np.ascontiguousarray(series.to_numpy(object)), set[type]()
    for values, own in _present(objects, na):
        kinds |= own
        if not (kinds <= {dt.date} or (kinds == {str} and _is_unicode(values))):
            return None
    if kinds != {dt.date}:
        return _Scanned(objects)
    days = pa.array(objects, pa.date32(), from_pandas=True)
    return _Scanned(days.cast(pa.timestamp("s")).to_numpy(zero_copy_only=False), "DATE")


def _present(objects: Any, na: object) -> Iterator[tuple[list[Any], set[type]]]:
    """A slice at a time, the values that are not missing, and their types."""
    for start in range(0, len(objects), _SLICE_ROWS):
        values = objects[start : start + _SLICE_ROWS].tolist()
        if not (kinds := set(map(type, values))) <= {str, dt.date}:
            values = [it for it in values if not (it is None or it is na or (type(it) is float and it != it))]
            kinds = set(map(type, values))
        yield values, kinds


def _is_unicode(texts: Sequence[str]) -> bool:
    """DuckDB does not notice half of a surrogate pair."""
    try:
        "".join(texts).encode()
    except UnicodeEncodeError:
        return False
    return True
