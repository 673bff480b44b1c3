"""Takes rows or columns out of a frame with its own library, so that no value and no dtype changes."""

import os
import sys
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from contracts_dagster.model import folded, refusal

_NO_STREAMS = (("pyspark.sql", "DataFrame"), ("pandas", "Series"), ("polars", "Series"), ("pyarrow", "ChunkedArray"))
"""They speak Arrow's protocol, but are computed elsewhere or are one column."""


def is_held(value: object) -> bool:
    """Whether it is a frame whose rows are in memory."""
    tables = isinstance(value, pa.Table | pa.RecordBatch)
    return tables or _is(value, "pandas", "DataFrame") or _is(value, "polars", "DataFrame")


def is_empty(value: Any) -> bool:
    return is_held(value) and len(value) == 0


def column_labels(frame: Any) -> list[Any]:
    return list(frame.column_names if isinstance(frame, pa.Table | pa.RecordBatch) else frame.columns)


def held(value: Any, columns: Collection[str] | None = None) -> Any:
    """A lazy frame computed, and a stream read to its end. What is no local frame is given back as it is.

    With `columns`, the others are dropped.
    """
    if _is(value, "polars", "LazyFrame"):
        if columns is not None:
            value = value.select(sys.modules["polars"].nth(_positions(value.collect_schema().names(), columns)))
        return value.collect()
    if _is(value, "pyarrow.dataset", "Dataset"):
        value = value.to_table()
    elif isinstance(value, pa.RecordBatchReader):
        value = value.read_all()
    elif hasattr(value, "__arrow_c_stream__") and not (is_held(value) or any(_is(value, *it) for it in _NO_STREAMS)):
        value = pa.table(value)
    if columns is None or not is_held(value):
        return value
    kept = _positions(column_labels(value), columns)
    if _is(value, "pandas", "DataFrame"):
        # A slice would keep the whole of a block alive.
        return value.take(kept, axis=1)
    return value[:, kept] if _is(value, "polars", "DataFrame") else value.select(kept)


def typed_like(given: Any, frame: Any) -> Any:
    """What `held` made of `given`, or some of its rows, in the type of `given` where one can be made."""
    if _is(given, "polars", "LazyFrame"):
        return frame.lazy()
    if _is(given, "pyarrow.dataset", "Dataset"):
        return sys.modules["pyarrow.dataset"].dataset(frame)
    return frame.to_reader() if isinstance(given, pa.RecordBatchReader) else frame


def _positions(labels: list[Any], columns: Collection[str]) -> list[int]:
    """Of these columns in any spelling, and of labels that are no text. Without a column there would be no rows."""
    wanted = set(map(folded, columns))
    found = [i for i, label in enumerate(labels) if not isinstance(label, str) or folded(label) in wanted]
    return found or list(range(len(labels)))[:1]


def rereadable(frame: Any) -> Any:
    """A frame that gives the same rows each time. Raises ContractError for anything else."""
    if isinstance(frame, str | os.PathLike):
        fix = "Read it into a frame, or run `contracts test --rejects FILE`."
        raise refusal("split()", "It takes a frame, not the path of a file.", fix)
    if _is(frame, "polars", "LazyFrame"):
        return held(frame)
    fix = "Pass a pandas or Polars frame, or an Arrow table."
    try:
        rows = held(frame)
        rows = pa.table(rows) if hasattr(rows, "__arrow_c_stream__") and not is_held(rows) else rows
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise refusal("split()", f"The {type(frame).__name__} gives no table ({type(error).__name__}).", fix) from None
    if not is_held(rows):
        raise refusal("split()", f"A {type(frame).__name__} is not a frame.", fix)
    return rows


def split_frame(given: Any, frame: Any, failed: Mapping[int, list[str]], name: str) -> tuple[Any, Any]:
    """The rows that are not in `failed`, and those that are, with their lists as the column `name`.

    `frame` is what `rereadable` made of `given`, whose type the parts have where one can be made.
    """
    is_bad = np.zeros(len(frame), bool)
    is_bad[list(failed)] = True
    lists = [failed[position] for position in sorted(failed)]
    if _is(frame, "pandas", "DataFrame"):
        good, bad = frame.take(np.flatnonzero(~is_bad)), frame.take(np.flatnonzero(is_bad))
        bad[name] = np.fromiter(lists, object, len(lists))
        return good, bad
    if _is(frame, "polars", "DataFrame"):
        polars = sys.modules["polars"]
        good, bad = frame.filter(polars.Series(~is_bad)), frame.filter(polars.Series(is_bad))
        bad = bad.with_columns(polars.Series(name, lists, polars.List(polars.String)))
        return typed_like(given, good), typed_like(given, bad)
    good, bad = _arrow_rows(frame, ~is_bad), _arrow_rows(frame, is_bad)
    bad = bad.append_column(name, pa.array(lists, pa.list_(pa.string())))
    return typed_like(given, good), typed_like(given, bad)


def _arrow_rows(rows: Any, wanted: Any) -> Any:
    try:
        return rows.filter(pa.array(wanted))
    except pa.ArrowNotImplementedError:
        # Arrow cannot filter string views or run-end encoding, but it can slice anything.
        edges = np.flatnonzero(np.diff(wanted, prepend=False, append=False)).reshape(-1, 2)
        runs = [rows.slice(0, 0), *(rows.slice(first, end - first) for first, end in edges)]
        return pa.concat_tables(runs) if isinstance(rows, pa.Table) else pa.concat_batches(runs)


def _is(frame: object, library: str, kind: str) -> bool:
    return library in sys.modules and isinstance(frame, getattr(sys.modules[library], kind))
