"""A scratch DuckDB database, in which a lake table becomes a view when a query first names it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import duckdb
from sqlglot import exp

from contracts_dagster.engines.duckdb.connection import reported
from contracts_dagster.engines.duckdb.data import own_client
from contracts_dagster.engines.duckdb.lakes.interface import Lake, LakeTable
from contracts_dagster.engines.duckdb.plan import TunedDuckDB
from contracts_dagster.engines.interface import scratch_name
from contracts_dagster.model import MissingTable, without_case
from contracts_dagster.model.trees import Expr, identifier, table_named
from contracts_dagster.sources.snapshots import Snapshot, register


class LakeConnection(TunedDuckDB):
    """A table is opened once, so all clauses see one snapshot of it."""

    def __init__(self, client: duckdb.DuckDBPyConnection, lake: Lake) -> None:
        super().__init__(client, own_limit=True)
        self.lake = lake
        self._tables: dict[tuple[str, str], LakeTable] = {}
        self._met: set[tuple[str, ...]] = set()

    def table(self, name: exp.Table) -> LakeTable:
        """It need not exist."""
        if (key := _key(name)) not in self._tables:
            table = self.lake.open(name)
            if table.snapshot:
                self.execute(f"CREATE SCHEMA IF NOT EXISTS {self.sql(identifier(name.db or 'main'))}")
                self.execute(f"CREATE VIEW {self.sql(name)} AS {super().sql(self.rows_of(table.snapshot))}")
            self._tables[key] = table
        return self._tables[key]

    def is_open(self, name: exp.Table) -> bool:
        return _key(name) in self._tables

    def forget(self, name: exp.Table) -> None:
        """The next query reads the table as it then is."""
        if (table := self._tables.pop(_key(name), None)) and table.snapshot:
            self.execute(f"DROP VIEW {self.sql(name)}")
        self._met.clear()

    def forget_schema(self, schema: str, but: exp.Table) -> None:
        for key in [key for key in self._tables if key[0] == without_case(schema) and key != _key(but)]:
            self.forget(table_named(*reversed(key)))

    def rows_of(self, snapshot: Snapshot) -> exp.Select:
        with reported():
            return register(self.client, snapshot, scratch_name())

    def sql(self, tree: Expr) -> str:
        if isinstance(tree, exp.Query):
            self.open_tables(tree)
        return super().sql(tree)

    def open_tables(self, query: Expr) -> None:
        defined = {each.alias for each in query.find_all(exp.CTE)}
        for table in query.find_all(exp.Table):
            path = tuple(part.name for part in table.parts)
            if (
                isinstance(table.this, exp.Identifier)
                and path not in self._met
                and (table.db or path[0] not in defined)
            ):
                with suppress(MissingTable):
                    self.require_path(path)
                self._met.add(path)

    def require_path(self, parts: Sequence[str]) -> None:
        try:
            super().require_path(parts)
        except MissingTable:
            if len(parts) > 2:
                raise
            if (table := self.table(table_named(*reversed(parts)))).snapshot is None:
                raise MissingTable(f"{table.title} does not exist") from None

    def relations(self) -> list[tuple[str, str, bool]]:
        """Our views stand for tables."""
        return [(schema, name, False) for schema, name, _ in super().relations()]


@contextmanager
def connected(lake: Lake, *, writing: bool) -> Iterator[LakeConnection]:
    with own_client() as client:
        connection = LakeConnection(client, lake)
        if not writing:
            # In case a SQL rule gets past the sandbox. A load's own SELECT may read files.
            connection.execute("SET enable_external_access = false")
        with connection.session():
            yield connection


def _key(name: exp.Table) -> tuple[str, str]:
    return without_case(name.db or "main"), without_case(name.name)
