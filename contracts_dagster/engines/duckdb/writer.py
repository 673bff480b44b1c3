"""Publishes to DuckDB. Only one process can write to a file, so its loads take turns by locks in that process."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from typing import Any

import duckdb
from sqlglot import exp

from contracts_dagster.engines.duckdb.change import create_table, planned
from contracts_dagster.engines.duckdb.connection import DuckDB
from contracts_dagster.engines.interface import scratch_name
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.writing import Commit, Writer
from contracts_dagster.model import EngineError, Table, without_case
from contracts_dagster.model.trees import table_named
from contracts_dagster.sources.readers import read
from contracts_dagster.sources.source import Source

_locks: dict[tuple[str, str | None], threading.Lock] = {}
"""By database and table. That of no table is held for a transaction: two that both create a schema would conflict."""


class DuckDBWriter(Writer):
    modes = ("replace", "append", "merge")

    def __init__(self, connection: DuckDB) -> None:
        self._connection, self._client = connection, connection.client
        self._promised: Table | None = None

    @contextmanager
    def stage(self, data: object, table: Table, target: exp.Table) -> Iterator[Source]:
        # Everything staged is temporary, so a killed process leaves nothing behind in the database.
        name, self._promised = scratch_name(), table
        with self._lock(without_case(target.name)):
            if isinstance(data, str):
                self._stage_query(data, name)
                yield Source(relation=table_named(name))
                self._run(f"DROP TABLE {name}")
                return
            with read(self._client, data, table, name) as source:
                if isinstance(data, os.PathLike):
                    # A file may be replaced after its audit.
                    source = replace(source, relation=self.keep(Rows(source.relation).select()))
                yield source

    def view(self, query: exp.Query) -> exp.Table:
        name = scratch_name()
        self._run(f"CREATE TEMP VIEW {name} AS {self._connection.sql(query)}")
        return table_named(name)

    def session(self) -> AbstractContextManager[None]:
        return self._connection.session()

    def keep(self, query: exp.Query) -> exp.Table:
        name = scratch_name()
        with self._connection.session():
            self._run(f"CREATE TEMP TABLE {name} AS {self._connection.sql(query)}")
        return table_named(name)

    def commit(self, load: Commit) -> None:
        with self._connection.session(), self._lock(None):
            changes = [planned(self._connection, load, self._promised)]
            changes += [planned(self._connection, each.as_commit(), None) for each in load.additions]
            with self._transaction():
                for change in changes:
                    change()

    def tables(self, schema: str) -> list[str]:
        listing = "SELECT table_name FROM duckdb_tables() WHERE database_name = current_database() AND schema_name = ?"
        return [name for (name,) in self._connection.execute(listing, [schema])]

    def copy(self, source: exp.Table, target: exp.Table, dropping: Sequence[exp.Table]) -> None:
        with self._lock(None), self._transaction():
            create_table(self._connection, target, Rows(source).select())
            for table in dropping:
                self._run(f"DROP TABLE {self._connection.sql(table)}")

    def _stage_query(self, query: str, name: str) -> None:
        try:
            statements = self._client.extract_statements(query)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise EngineError("a string that a contract_asset returns must be one SELECT")
            # A table, not a view: a second reading could give other rows than those that were audited.
            self._client.execute(f"CREATE TEMP TABLE {name} AS\n{statements[0].query}")
        except duckdb.Error as error:
            # In full, since it points to the place in the user's query.
            raise EngineError(str(error), quotes_data=True) from error

    def _lock(self, table: str | None) -> threading.Lock:
        here = "SELECT coalesce(path, database_name) FROM duckdb_databases() WHERE database_name = current_database()"
        return _locks.setdefault((os.path.realpath(self._run(here)[0][0]), table), threading.Lock())

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._run("BEGIN")
        try:
            yield
            self._run("COMMIT")
        except BaseException:
            # A commit that failed has already been rolled back.
            with suppress(duckdb.TransactionException):
                self._client.rollback()
            raise

    def _run(self, statement: str) -> list[tuple[Any, ...]]:
        return self._connection.execute(statement)
