"""Rows on their way between two connections."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sqlglot import exp

from contracts_dagster.engines.duckdb.connection import DuckDB, reported
from contracts_dagster.sources.database import open_duckdb

MEGABYTES = 256
"""The memory limit of a scratch database. What does not fit is spilled to a temporary folder."""


@contextmanager
def scratch_duckdb() -> Iterator[DuckDB]:
    settings: dict[str, Any] = {"memory_limit": f"{MEGABYTES}MB", "threads": 2, "preserve_insertion_order": False}
    with (
        tempfile.TemporaryDirectory(prefix="contracts-") as folder,
        open_duckdb(temp_directory=str(Path(folder, "spilled")), **settings) as client,
    ):
        connection = DuckDB(client, own_limit=True)
        with connection.session():
            yield connection


def copy_query(home: DuckDB, query: exp.Query, target: DuckDB) -> exp.Table:
    """A temporary table with the very types of the query, until `target` is closed. `home` must be our own."""
    home.describe(query)
    home.execute("SET arrow_lossless_conversion = true")
    with reported():
        found = home.client.sql(home.sql(query))
        types = {name: str(type_) for name, type_ in zip(found.columns, found.types, strict=True)}
    with closing(home.batches(query)) as batches:
        return target.receive(types, batches, lasting=True)
