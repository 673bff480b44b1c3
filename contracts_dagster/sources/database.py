"""Opens DuckDB for our own use: in memory, or on a file."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from contracts_dagster.model import EngineError

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


def open_duckdb(path: str | Path = ":memory:", *, read_only: bool = False, **config: Any) -> duckdb.DuckDBPyConnection:
    """It downloads no extension, and draws no progress bar."""
    client = duckdb.connect(path, read_only=read_only, config={"autoinstall_known_extensions": False, **config})
    return client.execute("SET enable_progress_bar = false")


def to_pandas(rows: "pa.Table") -> "pd.DataFrame":
    """By way of DuckDB, so that a frame has the same dtypes from every engine."""
    try:
        with open_duckdb() as client:
            frame = client.execute("SET TimeZone = 'UTC'").from_arrow(rows).df()
    except duckdb.Error as error:
        raise EngineError(f"its rows do not fit a pandas frame: {error}", quotes_data=True) from error
    frame.columns = rows.column_names
    return frame
