"""Frames, files, database files and connections, brought together on one DuckDB connection."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb

from contracts_dagster.engines.duckdb.connection import DuckDB
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.errors import EngineError, MissingTable
from contracts_dagster.model.problems import ContractError, Problem, refusal
from contracts_dagster.model.schema import Table
from contracts_dagster.model.trees import identifier, table_named, text
from contracts_dagster.sources.database import open_duckdb
from contracts_dagster.sources.objects import by_object, given_source
from contracts_dagster.sources.readers import is_database, read
from contracts_dagster.sources.source import Given, Source

MEGABYTES_A_THREAD = 100
"""The memory limit for each thread, on a connection of our own. What does not fit is spilled to a temporary folder."""


@dataclass(frozen=True)
class _Database:
    catalog: str | None = None
    schema: str | None = None

    def source(self, table: Table) -> Source:
        return Source(
            relation=table_named(table.physical_name, self.schema or ("main" if self.catalog else None), self.catalog)
        )


@dataclass
class _Tables:
    """Where each table is."""

    connection: DuckDB
    named: dict[Table, Source] = field(default_factory=dict)
    databases: list[_Database] = field(default_factory=list)

    def locate(self, table: Table, contract: str | None) -> Source | None:
        if found := given_source(self.named, table, contract):
            return found
        candidates = [database.source(table) for database in self.databases]
        return next(filter(self._exists, candidates), candidates[0] if candidates else None)

    def _exists(self, source: Source) -> bool:
        try:
            self.connection.require(source.relation)
        except MissingTable:
            return False
        return True


@contextmanager
def open_data(
    contract: Contract, given: Sequence[Given], progress: Callable[[str], None] | None = None, schema: str | None = None
) -> Iterator[DuckDB]:
    """Raises ContractError for data that cannot be read. `schema` is where the tables of a database are."""
    clients = {id(data): data for _, data in given if isinstance(data, duckdb.DuckDBPyConnection)}
    if len(clients) > 1:
        raise refusal("check()", "It was given several DuckDB connections.", "Attach the databases to one of them.")
    with ExitStack() as stack:
        borrowed = next(iter(clients.values()), None)
        tables = _Tables(DuckDB(borrowed or stack.enter_context(_own_client(given)), frugal=not borrowed))
        stack.enter_context(_borrowing(tables.connection) if borrowed else tables.connection.session())
        attached: dict[Path, str] = {}
        problems: list[Problem] = []
        for table, data in by_object(contract, given, holds_tables):
            try:
                if holds_tables(data):
                    catalog = (
                        _attach(tables.connection, Path(data), attached)
                        if isinstance(data, str | os.PathLike)
                        else None
                    )
                    tables.databases.append(_Database(catalog, schema))
                    tables.named |= {table: tables.databases[-1].source(table)} if table else {}
                elif table:
                    name = f"contracts_data_{len(tables.named) + 1}"
                    source = stack.enter_context(read(tables.connection.client, data, table, name, progress))
                    tables.named[table] = replace(source, in_database=False)
            except ContractError as error:
                problems += error.problems
        if problems:
            raise ContractError(*problems)
        tables.connection.has_tables = bool(borrowed or attached)
        if not borrowed and attached:
            tables.connection.execute(f"USE {identifier(next(iter(attached.values()))).sql('duckdb')}")
        elif not borrowed:
            _allow_only(tables.connection, [file for source in tables.named.values() for file in source.files])
        tables.connection.locate = tables.locate
        yield tables.connection


def holds_tables(data: object) -> bool:
    if not isinstance(data, str | os.PathLike):
        return isinstance(data, duckdb.DuckDBPyConnection)
    # Known by its name where possible: to open and close a file drops any lock that this process holds on it.
    path = Path(os.fsdecode(data))
    return (path.suffix.lower() in (".duckdb", ".ddb") and path.is_file()) or is_database(str(path))


@contextmanager
def _own_client(given: Sequence[Given]) -> Iterator[duckdb.DuckDBPyConnection]:
    with (
        tempfile.TemporaryDirectory(prefix="contracts-") as folder,
        open_duckdb(temp_directory=folder, enable_external_file_cache=False) as client,
    ):
        threads = int(client.execute("SELECT current_setting('threads')").fetchall()[0][0])
        # Parsed text is kept in memory up to the limit, so text files get few threads and a low limit.
        paths = (os.fsdecode(data) for _, data in given if isinstance(data, str | os.PathLike))
        if any(not path.lower().endswith((".parquet", ".duckdb")) for path in paths):
            threads = min(threads, 4)
        client.execute(f"SET threads = {threads}; SET memory_limit = '{max(4, threads) * MEGABYTES_A_THREAD}MB'")
        client.execute("SET parquet_metadata_cache = true")
        yield client


@contextmanager
def _borrowing(connection: DuckDB) -> Iterator[None]:
    try:
        connection.execute("SELECT 1")
    except EngineError as error:
        raise refusal("the DuckDB connection", f"It cannot be used: {error}.", "Give an open connection.") from error
    with connection.session():
        yield
    try:
        connection.execute("SELECT 1")
    except EngineError as error:
        cause = "A clause could not run, and DuckDB aborted the transaction that was open."
        raise refusal(
            "the DuckDB connection", cause, "Roll back, and check outside a transaction to see which."
        ) from error


def _attach(connection: DuckDB, path: Path, attached: dict[Path, str]) -> str:
    if (file := path.resolve()) not in attached:
        # Under its usual name where that is free, since its views may use it.
        taken = {name.casefold() for (name,) in connection.execute("SELECT database_name FROM duckdb_databases()")}
        usual = path.name.partition(".")[0]
        name = usual if usual and usual.casefold() not in {*taken, "main"} else f"contracts_database_{len(taken)}"
        try:
            connection.execute(
                f"ATTACH {text(str(file)).sql('duckdb')} AS {identifier(name).sql('duckdb')} (TYPE duckdb, READ_ONLY)"
            )
        except EngineError as error:
            fix = "If a program has it open for writing, wait for that; if this one does, pass check() the connection."
            raise refusal(str(path), f"The database cannot be opened: {error}.", fix) from error
        attached[file] = name
        connection.afterwards(f"DETACH {identifier(name).sql('duckdb')}")
    return attached[file]


def _allow_only(connection: DuckDB, files: Sequence[str]) -> None:
    """Bars other files, in case a SQL rule gets past the sandbox. Not for a database, whose views may read files."""
    connection.execute(f"SET allowed_paths = [{', '.join(text(file).sql('duckdb') for file in files)}]")
    connection.execute("SET enable_external_access = false")
