"""Lets DuckDB read a large pandas frame where it lies. Arrow would need a copy of all the text in Python's strings."""

import sys
from collections.abc import Sequence
from typing import Any

import duckdb
import numpy as np

from contracts_dagster.model.trees import table_named
from contracts_dagster.sources.context import ReadContext
from contracts_dagster.sources.fragments import Fragment

LARGE_ROWS = 500_000
_SLICE_ROWS = 8_192
_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_NUMPY = {*_INTEGERS, "bool", "float32", "float64", *(f"datetime64[{unit}]" for unit in ("s", "ms", "us", "ns"))}
_NULLABLE = {*(name.replace("u", "U").replace("i", "I") for name in _INTEGERS), "boolean"}


def scan_in_place(context: ReadContext, names: Sequence[str], columns: Sequence[Any]) -> Fragment | None:
    """None unless that spares a copy, and DuckDB gives each column the type and the values that Arrow does."""
    pandas = sys.modules.get("pandas")
    if not pandas or not isinstance(columns[0], pandas.Series) or len(columns[0]) < LARGE_ROWS:
        return None
    given = dict(zip(names, columns, strict=True))
    texts = [name for name, values in given.items() if _may_be_text(values.dtype)]
    if not texts or not all(name in texts or _is_read_alike(values.dtype) for name, values in given.items()):
        return None
    scanned = {}
    for name, values in given.items():
        # DuckDB 1 misreads an array whose values are not next to each other, as in `frame[::2]`.
        if name in texts or isinstance(values.dtype, np.dtype):
            array = np.ascontiguousarray(values.to_numpy(object if name in texts else None))
        else:
            array = values.array.copy()
        if name in texts and not _is_text(array, pandas.NA):
            return None
        scanned[name] = pandas.Series(array, dtype=array.dtype, copy=False)
    rows = table_named(context.scratch_name())
    try:
        context.connection.register(rows.name, pandas.DataFrame(scanned, copy=False))
        context.cleanup.callback(context.release, context.connection.unregister, rows.name)
        types = context.column_types(rows)
    except duckdb.Error:
        return None
    # DuckDB takes the type from a sample, which may hold only NULLs.
    is_faithful = list(types) == list(names) and all(str(types[name]) == "VARCHAR" for name in texts)
    return Fragment(rows, types, typed_dates=True) if is_faithful else None


def _may_be_text(dtype: Any) -> bool:
    if dtype.name == "category":
        return bool(dtype.categories.dtype.kind == "O")
    return dtype.name == "object" or getattr(dtype, "storage", None) == "python"


def _is_read_alike(dtype: Any) -> bool:
    if getattr(dtype, "tz", None):
        # DuckDB would cut these to the microsecond.
        return bool(dtype.unit != "ns")
    return str(dtype) in _NUMPY or str(dtype) in _NULLABLE


def _is_text(values: Any, na: object) -> bool:
    """DuckDB would make text of any other object, and does not notice half of a surrogate pair."""
    for start in range(0, len(values), _SLICE_ROWS):
        part = values[start : start + _SLICE_ROWS].tolist()
        if set(map(type, part)) != {str}:
            part = [it for it in part if not (it is None or it is na or (type(it) is float and it != it))]
            if set(map(type, part)) - {str}:
                return False
        try:
            "".join(part).encode()
        except UnicodeEncodeError:
            return False
    return True
