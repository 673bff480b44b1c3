"""A frame or files in, a table on a DuckDB connection out."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import duckdb
from duckdb import DuckDBPyConnection
from sqlglot import exp

from contracts_dagster.model.problems import refusal
from contracts_dagster.model.schema import Column, Table
from contracts_dagster.sources.conversions.columns import Untyped, find_conversions
from contracts_dagster.sources.files.delimited import read_delimited
from contracts_dagster.sources.files.json_records import read_json
from contracts_dagster.sources.files.listing import File, find_files, is_database
from contracts_dagster.sources.files.parquet import read_parquet
from contracts_dagster.sources.files.workbooks import read_workbook
from contracts_dagster.sources.frames import read_frame
from contracts_dagster.sources.parts import Part, combine
from contracts_dagster.sources.reading import Reading
from contracts_dagster.sources.source import Conversion, Source

__all__ = ["is_database", "json_conversion", "read"]

READERS: dict[str, Callable[[Reading, Sequence[File]], list[Part]]] = {
    "CSV": read_delimited,
    "JSON": read_json,
    "Parquet": read_parquet,
    "xlsx": read_workbook,
}
_MACHINE_FAULTS = (OSError, duckdb.IOException, duckdb.OutOfMemoryException, duckdb.PermissionException)


@contextmanager
def read(
    connection: DuckDBPyConnection,
    data: object,
    table: Table,
    name: str,
    progress: Callable[[str], None] | None = None,
) -> Iterator[Source]:
    """Shows a path, glob, folder or frame as the temporary view `name`, until the block ends.

        with read(connection, "drop/*.csv", table, "orders") as source:
            print(source.notes)

    Call it outside a transaction. Raises ContractError for data that is malformed or can be read in two ways.
    """
    with ExitStack() as cleanup:
        path = os.fsdecode(data) if isinstance(data, str | os.PathLike) else None
        reading = Reading(connection, table, name, path or f"the frame for {table.name}", cleanup, progress)
        try:
            source = combine(reading, [read_frame(reading, data)] if path is None else _read_files(reading, path))
        except duckdb.InterruptException:
            raise
        except (duckdb.Error, OSError) as error:
            # DuckDB's other messages may quote the data, which may be classified.
            is_about_the_machine = isinstance(error, _MACHINE_FAULTS)
            cause = str(error).splitlines()[0] if is_about_the_machine else type(error).__name__
            fix = "Check that the data is whole and readable, and that memory and the temporary folder have room."
            raise refusal(reading.place, f"Reading it failed: {cause}.", fix) from None
        yield source


def _read_files(reading: Reading, path: str) -> list[Part]:
    files = find_files(reading, path)
    return READERS[files[0].format](reading, files)


def json_conversion(connection: DuckDBPyConnection, rows: exp.Expr, name: str, declared: Column) -> Conversion | None:
    """For the JSON column `name` of a table or query that is in a database already. It creates nothing."""
    reading = Reading(connection, Table(name=name, physical_name=name), name, f"column {name}", ExitStack())
    stored = Untyped(rows, name, declared, is_json=True, separator=None, typed_dates=False, as_written=True)
    return find_conversions(reading, [stored]).get(name)
