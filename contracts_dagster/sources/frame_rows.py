"""Takes rows out of a frame with its own library, so that no value and no dtype changes."""

import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from contracts_dagster.model import refusal


def rereadable(frame: Any) -> Any:
    """A frame that gives the same rows each time: a lazy one is computed, and a stream is read to its end."""
    if _is(frame, "polars", "LazyFrame"):
        return frame.collect()
    if _is(frame, "pandas", "DataFrame") or _is(frame, "polars", "DataFrame"):
        return frame
    if isinstance(frame, pa.Table | pa.RecordBatch):
        return frame
    if isinstance(frame, str | os.PathLike):
        fix = "Read it into a frame, or run `contracts test --rejects FILE`."
        raise refusal("split()", "It takes a frame, not the path of a file.", fix)
    fix = "Pass a pandas or Polars frame, or an Arrow table."
    if not hasattr(frame, "__arrow_c_stream__"):
        raise refusal("split()", f"A {type(frame).__name__} is not a frame.", fix)
    try:
        return pa.table(frame)
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise refusal("split()", f"The {type(frame).__name__} gives no table ({type(error).__name__}).", fix) from None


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
        return (good, bad) if given is frame else (good.lazy(), bad.lazy())
    good, bad = _arrow_rows(frame, ~is_bad), _arrow_rows(frame, is_bad)
    bad = bad.append_column(name, pa.array(lists, pa.list_(pa.string())))
    return (good.to_reader(), bad.to_reader()) if isinstance(given, pa.RecordBatchReader) else (good, bad)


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
