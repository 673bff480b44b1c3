"""Frames, files, database files and connections, brought together on one DuckDB connection."""

import glob
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import duckdb

from contracts_dagster.engines.duckdb.connection import DuckDB
from contracts_dagster.engines.interface import Store
from contracts_dagster.model.contract import Contract, Server
from contracts_dagster.model.errors import EngineError, MissingTable
from contracts_dagster.model.problems import ContractError, Problem, refusal
from contracts_dagster.model.schema import Table
from contracts_dagster.model.trees import identifier, table_named, text
from contracts_dagster.sources.objects import by_object
from contracts_dagster.sources.readers import is_database, read
from contracts_dagster.sources.source import Given, Source

MEGABYTES_A_THREAD = 100
"""Of memory, on a connection of our own. What does not fit is spilled to a temporary folder."""


@dataclass(frozen=True)
class _Database:
    catalog: str | None = None
    schema: str | None = None

    def source(self, table: Table) -> Source:
        return Source(
            relation=table_named(table.physical_name, self.schema or ("main" if self.catalog else None), self.catalog)
        )


@dataclass
class _Shelf:
    """Where each table is."""

    backend: DuckDB
    named: dict[Table, Source] = field(default_factory=dict)
    databases: list[_Database] = field(default_factory=list)

    def locate(self, table: Table, contract: str | None) -> Source | None:
        # A SQL rule names a table that no contract describes in any case.
        by_name = (source for known, source in self.named.items() if known.name.casefold() == table.name.casefold())
        if found := self.named.get(table) or (next(by_name, None) if contract is None else None):
            return found
        candidates = [database.source(table) for database in self.databases]
        return next(filter(self._exists, candidates), candidates[0] if candidates else None)

    def _exists(self, source: Source) -> bool:
        try:
            self.backend.require([part.name for part in source.relation.parts])
        except MissingTable:
            return False
        return True


@contextmanager
def open_data(
    contract: Contract, given: Sequence[Given], progress: Callable[[str], None] | None = None, schema: str | None = None
) -> Iterator[Store]:
    """Raises ContractError for data that cannot be read. `schema` is where the tables of a database are."""
    connections = {id(data): data for _, data in given if isinstance(data, duckdb.DuckDBPyConnection)}
    if len(connections) > 1:
        raise refusal("check()", "It was given several DuckDB connections.", "Attach the databases to one of them.")
    with ExitStack() as stack:
        borrowed = next(iter(connections.values()), None)
        shelf = _Shelf(DuckDB(borrowed or stack.enter_context(_connection(given)), frugal=not borrowed))
        stack.enter_context(_borrowing(shelf.backend) if borrowed else shelf.backend.session())
        attached: dict[Path, str] = {}
        problems: list[Problem] = []
        for table, data in by_object(contract, given, _holds_tables):
            try:
                if _holds_tables(data):
                    catalog = (
                        _attach(shelf.backend, Path(data), attached) if isinstance(data, str | os.PathLike) else None
                    )
                    shelf.databases.append(_Database(catalog, schema))
                    shelf.named |= {table: shelf.databases[-1].source(table)} if table else {}
                elif table:
                    name = f"contracts_data_{len(shelf.named) + 1}"
                    source = stack.enter_context(read(shelf.backend.connection, data, table, name, progress))
                    shelf.named[table] = replace(source, in_database=False)
            except ContractError as error:
                problems += error.problems
        if problems:
            raise ContractError(*problems)
        if not borrowed and attached:
            shelf.backend.execute(f"USE {identifier(next(iter(attached.values()))).sql('duckdb')}")
        elif not borrowed:
            _shut_in(shelf.backend, [file for source in shelf.named.values() for file in source.files])
        yield Store(shelf.backend, shelf.locate)


@contextmanager
def open_server(contract: Contract, server: Server) -> Iterator[Store]:
    """A relative path is looked for from the working folder, and then from the contract's."""
    key = "database" if server.type == "duckdb" else "path"
    written, place = str(server.settings.get(key) or ""), contract.document.place(server.at)
    if not written:
        raise refusal(place, f"The server {server.name} has no `{key}`.", "Add it, or give the data with --data.")
    given: list[Given] = []
    if server.type == "duckdb":
        given = [(None, path := _found(written, contract))]
        if not _holds_tables(path):
            raise refusal(
                place, f"There is no DuckDB database at {written}.", "Correct the path, or build the database."
            )
    else:
        for table in contract.tables:
            path = table.physical_name.join(re.split(r"\{(?:object|model|table)\}", written))
            if path == written and len(contract.tables) > 1 and not _holds_tables(_found(path, contract)):
                cause = f"The server {server.name} has one path for {len(contract.tables)} objects."
                raise refusal(place, cause, "Write {object} where their names go, as in data/{object}.csv.")
            given.append((table.name, _found(path, contract)))
    with open_data(contract, given, schema=server.settings.get("schema")) as store:
        yield store


def _found(path: str, contract: Contract) -> str:
    beside = os.path.join(os.path.dirname(contract.document.file), path)  # noqa: PTH118, PTH120 - it may be a glob
    return next((each for each in (path, beside) if Path(each).exists() or glob.glob(each, recursive=True)), path)  # noqa: PTH207


def _holds_tables(data: object) -> bool:
    if not isinstance(data, str | os.PathLike):
        return isinstance(data, duckdb.DuckDBPyConnection)
    # Known by its name where possible: to open and close a file drops any lock that this process holds on it.
    path = Path(os.fsdecode(data))
    return (path.suffix.lower() in (".duckdb", ".ddb") and path.is_file()) or is_database(str(path))


@contextmanager
def _connection(given: Sequence[Given]) -> Iterator[duckdb.DuckDBPyConnection]:
    with tempfile.TemporaryDirectory(prefix="contracts-") as folder:
        config: dict[str, Any] = {
            "temp_directory": folder,
            "autoinstall_known_extensions": False,
            "enable_external_file_cache": False,
        }
        with duckdb.connect(config=config) as connection:
            threads = int(connection.execute("SELECT current_setting('threads')").fetchall()[0][0])
            # Text is held once it is parsed, which fills whatever memory there is. So it gets the least.
            paths = (os.fsdecode(data) for _, data in given if isinstance(data, str | os.PathLike))
            if any(not path.lower().endswith((".parquet", ".duckdb")) for path in paths):
                threads = min(threads, 4)
            connection.execute(
                f"SET threads = {threads}; SET memory_limit = '{max(4, threads) * MEGABYTES_A_THREAD}MB'"
            )
            connection.execute("SET enable_progress_bar = false; SET parquet_metadata_cache = true")
            yield connection


@contextmanager
def _borrowing(backend: DuckDB) -> Iterator[None]:
    try:
        backend.execute("SELECT 1")
    except EngineError as error:
        raise refusal("the DuckDB connection", f"It cannot be used: {error}.", "Give an open connection.") from error
    with backend.session():
        yield
    try:
        backend.execute("SELECT 1")
    except EngineError as error:
        cause = "A clause could not run, and DuckDB aborted the transaction that was open."
        raise refusal(
            "the DuckDB connection", cause, "Roll back, and check outside a transaction to see which."
        ) from error


def _attach(backend: DuckDB, path: Path, attached: dict[Path, str]) -> str:
    if (file := path.resolve()) not in attached:
        # Under its usual name where that is free, since its views may use it.
        taken = {name.casefold() for (name,) in backend.execute("SELECT database_name FROM duckdb_databases()")}
        usual = path.name.partition(".")[0]
        name = usual if usual and usual.casefold() not in {*taken, "main"} else f"contracts_database_{len(taken)}"
        try:
            backend.execute(
                f"ATTACH {text(str(file)).sql('duckdb')} AS {identifier(name).sql('duckdb')} (TYPE duckdb, READ_ONLY)"
            )
        except EngineError as error:
            fix = "If a program has it open for writing, wait for that; if this one does, pass check() the connection."
            raise refusal(str(path), f"The database cannot be opened: {error}.", fix) from error
        attached[file] = name
        backend.afterwards(f"DETACH {identifier(name).sql('duckdb')}")
    return attached[file]


def _shut_in(backend: DuckDB, files: Sequence[str]) -> None:
    """A second wall around SQL rules. Not for a database, whose views may read files of their own."""
    backend.execute(f"SET allowed_paths = [{', '.join(text(file).sql('duckdb') for file in files)}]")
    backend.execute("SET enable_external_access = false")
