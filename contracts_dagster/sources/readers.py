"""Reads a frame or files as a view on a DuckDB connection."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import chain

import duckdb
from duckdb import DuckDBPyConnection

from contracts_dagster.model import Column, ContractError, EngineError, Place, Problem, Table, counted, refusal
from contracts_dagster.model.trees import Expr, column
from contracts_dagster.sources.context import ReadContext
from contracts_dagster.sources.conversions.columns import find_conversions
from contracts_dagster.sources.conversions.json_values import normalized
from contracts_dagster.sources.conversions.raw_columns import RawColumn
from contracts_dagster.sources.delta_folders import delta_fragments, is_delta
from contracts_dagster.sources.files.choosing import DataFile
from contracts_dagster.sources.files.delimited import read_delimited
from contracts_dagster.sources.files.json_records import read_json
from contracts_dagster.sources.files.listing import find_files, is_database
from contracts_dagster.sources.files.objects import find_objects, open_together
from contracts_dagster.sources.files.parquet import read_parquet
from contracts_dagster.sources.files.workbooks import read_workbook
from contracts_dagster.sources.fragments import Fragment, combine
from contracts_dagster.sources.location import Location, NoData, Pieces
from contracts_dagster.sources.source import PIECE, Conversion, Source
from contracts_dagster.sources.storage.faults import Changed, StorageError
from contracts_dagster.sources.storage.urls import is_url, without_secrets

__all__ = ["is_database", "json_conversion", "read", "read_faults"]

READERS: dict[str, Callable[[ReadContext, Sequence[DataFile]], list[Fragment]]] = {
    "CSV": read_delimited,
    "JSON": read_json,
    "Parquet": read_parquet,
    "xlsx": read_workbook,
}
_READINGS = 3
"""How often a table is listed and opened before an object that keeps changing is an error."""
_MACHINE_FAULTS = (OSError, duckdb.IOException, duckdb.OutOfMemoryException, duckdb.PermissionException)


@contextmanager
def read(
    connection: DuckDBPyConnection,
    data: object,
    table: Table,
    name: str,
    progress: Callable[[str], None] | None = None,
) -> Iterator[Source]:
    """Makes a path, glob, folder or frame the temporary view `name`, until the block ends.

        with read(connection, "drop/*.csv", table, "orders") as source:
            print(source.notes)

    Call it outside a transaction. Raises ContractError for data that is malformed or can be read in two ways.
    """
    place = without_secrets(os.fsdecode(data)) if isinstance(data, str | os.PathLike) else f"the frame for {table.name}"
    for readings_left in reversed(range(_READINGS)):
        with ExitStack() as cleanup:
            context = ReadContext(connection, table, name, place, cleanup)
            context.progress = progress or context.progress
            try:
                source = _source(context, data)
            except Changed:
                if readings_left:
                    continue
                raise
            yield source
            return


def _source(context: ReadContext, data: object) -> Source:
    with read_faults(context):
        return _in_pieces(context, data) if isinstance(data, Pieces) else combine(context, _fragments(context, data))


@contextmanager
def read_faults(context: ReadContext) -> Iterator[None]:
    """Raises ContractError for what DuckDB or the machine raises while data is read."""
    try:
        yield
    except duckdb.InterruptException:
        raise
    except (duckdb.Error, OSError) as error:
        if context.storage.failure:
            raise context.storage.failure from None
        # DuckDB's other messages may quote the data, which may be classified.
        cause = str(error).splitlines()[0] if isinstance(error, _MACHINE_FAULTS) else type(error).__name__
        fix = "Check that the data is whole and readable, and that memory and the temporary folder have room."
        raise refusal(context.place, f"Reading it failed: {cause}.", fix) from None


def _in_pieces(context: ReadContext, data: Pieces) -> Source:
    fragments: dict[str | None, list[Fragment]] = {}
    pieces: dict[str, Source | None] = {}
    missing, faults = list[NoData](), dict[str | None, Exception]()

    @contextmanager
    def reading(key: str | None, own: ReadContext) -> Iterator[None]:
        try:
            with read_faults(own):
                yield
        except NoData as error:
            missing.append(error)
        except (ContractError, EngineError) as error:
            if isinstance(error, StorageError) or not data.partial:
                raise
            faults[key] = error

    files = (each for each in data.by_key.values() if isinstance(each, Location) and each.format != "delta")
    if remote := [each for each in files if is_url(each.path)]:
        open_together(context, remote)
    for key, piece in data.by_key.items():
        place = (
            without_secrets(os.fspath(piece)) if isinstance(piece, Location) else f"{context.place}, partition {key}"
        )
        own = replace(context, view_name=context.scratch_name(), place=place)
        with reading(key, own):
            if isinstance(piece, EngineError):
                raise piece
            found = _fragments(own, piece)
            pieces[key] = replace(combine(own, found), in_database=False) if key in data.judged else None
            fragments[key] = [replace(each, partition={**each.partition, PIECE: key}) for each in found]
    with reading(None, context):
        stray = _files(context, data.rest) if data.rest and pieces else []
        for file in stray[:1]:
            context.note(f"{counted(len(stray), 'file')} outside every partition, such as {file.place}.")
        # One at a time, so that a file which is still being written hides no other.
        for file in stray:
            with reading(None, replace(context, place=file.place)):
                found = READERS[file.format](context, [file])
                fragments.setdefault(None, []).extend(
                    replace(it, partition={**it.partition, PIECE: None}) for it in found
                )
    if not pieces:
        none = NoData(Problem(Place(context.place), "It has no partition.", "Add one."))
        raise next(chain(faults.values(), missing), none)
    try:
        whole = combine(context, list(chain(*fragments.values())))
    except ContractError as error:
        # Each may be sound, and their dates or numbers spelled in different ways.
        if (first := next((key for key, source in pieces.items() if source), None)) is None:
            raise
        whole, faults[None] = combine(replace(context, view_name=context.scratch_name()), fragments[first]), error
    return replace(whole, pieces=pieces, faults=faults)


def _fragments(context: ReadContext, data: object) -> list[Fragment]:
    if is_delta(context, data):
        return delta_fragments(context, data)
    if not isinstance(data, str | os.PathLike):
        from contracts_dagster.sources.frames import read_frame  # It loads Arrow, which files do not need.

        return [read_frame(context, data)]
    files = _files(context, data if isinstance(data, Location) else Location(os.fsdecode(data), literal=True))
    return READERS[files[0].format](context, files)


def _files(context: ReadContext, location: Location) -> list[DataFile]:
    find = find_objects if is_url(location.path) else find_files
    try:
        return find(context, location)
    except NoData:
        if location.nested() != location:
            with suppress(NoData):
                return find(context, location.nested())
        raise


def json_conversion(connection: DuckDBPyConnection, rows: Expr, name: str, declared: Column) -> Conversion | None:
    """For the JSON column `name` of a table or query that is in a database already. It creates nothing."""
    context = ReadContext(connection, Table(name=name, physical_name=name), name, f"column {name}", ExitStack())
    raw = RawColumn(context, declared, normalized(column(name)), rows, from_json=True)
    return find_conversions({name: raw}).get(name)
