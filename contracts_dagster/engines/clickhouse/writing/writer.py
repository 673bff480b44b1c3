"""The steps of a load. What it stages are ordinary tables in the quarantine's database, so that it needs no session."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from sqlglot import exp

from contracts_dagster.engines.clickhouse.connection import ClickHouse
from contracts_dagster.engines.clickhouse.dialect import as_type
from contracts_dagster.engines.clickhouse.tables import SCRATCH, literal
from contracts_dagster.engines.clickhouse.types import quoted
from contracts_dagster.engines.clickhouse.writing.casts import ClickHouseLoadSql, look_up
from contracts_dagster.engines.clickhouse.writing.change import PLAIN, build, count
from contracts_dagster.engines.clickhouse.writing.definition import Version, require_exchangeable, version_of
from contracts_dagster.engines.clickhouse.writing.exchange import Exchanges
from contracts_dagster.engines.clickhouse.writing.upload import copy_rows
from contracts_dagster.engines.duckdb.connection import DuckDB
from contracts_dagster.engines.interface import scratch_name
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.staging import one_select, upload
from contracts_dagster.engines.verifying import require_count
from contracts_dagster.engines.writing import MOST_COMMITS, Commit, Overtaken, Writer
from contracts_dagster.model import QUARANTINE_SCHEMA, EngineError, Table
from contracts_dagster.model.trees import Expr, call, column, named, subquery, table_named
from contracts_dagster.model.types import NUMERIC
from contracts_dagster.sources.source import Source

ABANDONED_HOURS = 12
"""After this long, what a load has staged is taken to be a killed one's, and any other load drops it."""
_MARKS = 20
"""How many of the additions that a table has got are named in its comment."""
_locks: dict[object, threading.Lock] = {}
"""Loads in one process take turns, which spares them a second audit."""


class ClickHouseWriter(Writer):
    # A table is a file, in whose name each byte but a letter or a digit takes three.
    longest_name = 64
    modes = ("replace", "append", "merge")
    load_sql = ClickHouseLoadSql()

    def __init__(self, connection: ClickHouse) -> None:
        self._connection = connection
        self._scratch: list[exp.Table] = []
        self._promised: Table | None = None
        self._audited: Version | None = None
        self._select: tuple[str, exp.Table] | None = None

    @contextmanager
    def stage(self, data: object, table: Table, target: exp.Table) -> Iterator[Source]:
        connection, target, self._promised = self._connection, self._placed(target), table

        def copy(local: DuckDB, query: exp.Select, _: str) -> exp.Table:
            copy_rows(local, connection, query, table, copied := self._new_name())
            return copied

        with _locks.setdefault((connection.client.address, target.name), threading.Lock()), connection.caching_scans():
            try:
                self._create_database(QUARANTINE_SCHEMA)
                self._drop_abandoned()
                self._select = (one_select(data, "clickhouse"), self._new_name()) if isinstance(data, str) else None
                self._begin(target)
                yield (
                    Source(relation=self._select[1])
                    if self._select
                    else upload(data, table, scratch_name(), copy, look_up)
                )
            finally:
                # It fails only where the server is lost, and a later load then drops them.
                with suppress(EngineError):
                    self._drop(self._scratch[::-1])

    def view(self, query: exp.Query) -> exp.Table:
        view, sql = self._new_name(), self._connection.sql
        aligned = self._aligned(query.left, query.right) if isinstance(query, exp.Union) else query
        self._connection.command(f"CREATE VIEW {sql(view)} AS {sql(aligned)}")
        return view

    def keep(self, query: exp.Query) -> exp.Table:
        return self._store(self._connection.sql(query), self._new_name())

    def commit(self, load: Commit) -> None:
        connection, load = self._connection, replace(load, target=self._placed(load.target))
        try:
            self._create_database(load.target.db)
            require_exchangeable(connection, load.target, keeps_rows=not load.is_whole)
            rows, pending = self.keep(load.rows), {}
            for each in load.additions:
                require_exchangeable(connection, each.target, keeps_rows=True)
                pending[each.target.name] = self.keep(each.rows)
                require_count(each.as_commit(), count(connection, Rows(pending[each.target.name])))
            self._exchange(load, rows, self._audited, self._promised, pending)
        except Overtaken:
            self._begin(load.target)
            raise

    def schema_of(self, table: exp.Table) -> str:
        return table.db or self._connection.database

    def tables(self, schema: str) -> list[str]:
        listing = f"SELECT name FROM system.tables WHERE database = {literal(schema)}"
        return [name for (name,) in self._connection.rows(listing) if not name.startswith(SCRATCH)]

    def copy(self, source: exp.Table, target: exp.Table, dropping: Sequence[exp.Table]) -> None:
        sql = self._connection.sql
        self._connection.command(f"RENAME TABLE {sql(self.keep(Rows(source).select()))} TO {sql(target)}")
        self._drop(dropping)

    def _begin(self, target: exp.Table) -> None:
        """Fixes the version of the table that the load is audited with. A SELECT may read it, so that comes after."""
        Exchanges(self._connection, target, self._add).settle()
        self._connection.refresh(target)
        self._audited = version_of(self._connection, target)
        if self._select:
            written, staged = self._select
            self._drop([staged])
            self._store(f"SELECT * FROM (\n{written}\n)", staged)

    def _exchange(
        self,
        load: Commit,
        rows: exp.Table,
        version: Version | None,
        promised: Table | None,
        pending: dict[str, exp.Table],
        comment: str | None = None,
    ) -> None:
        connection, built = self._connection, self._new_name()
        connection.refresh(load.target)
        try:
            build(connection, load, rows, built, version, promised)
        except EngineError:
            # What was built from a table that changed meanwhile may have failed for that reason.
            if version_of(connection, load.target) == version:
                raise
            raise Overtaken(f"another writer changed {load.target.name} while the load was written") from None
        if comment is not None:
            connection.command(f"ALTER TABLE {connection.sql(built)} MODIFY COMMENT {literal(comment)}")
        exchanges = Exchanges(connection, load.target, self._add)
        exchanges.commit(built, version, keeps_rows=not load.is_whole, pending=pending)
        connection.refresh(load.target)

    def _add(self, pending: exp.Table, target: exp.Table) -> None:
        """The table's comment names the rows that it has got, so that no second try adds them again."""
        connection, mark = self._connection, pending.name.split("_", 3)[3]
        for tries_left in reversed(range(MOST_COMMITS)):
            version = version_of(connection, target)
            theirs, _, marks = (version.comment if version else "").partition("contracts: added ")
            if mark in marks.split():
                return
            load = Commit(
                rows=Rows(pending).select(), count=count(connection, Rows(pending)), target=target, mode="append"
            )
            try:
                comment = f"{theirs}contracts: added {' '.join([mark, *marks.split()][:_MARKS])}"
                self._exchange(load, pending, version, None, {}, comment)
                return
            except Overtaken as error:
                if not tries_left:
                    raise EngineError(str(error)) from None

    def _aligned(self, *sides: exp.Query) -> exp.Query:
        """Of two types with no other in common, a union makes a Variant, in which 1 is not 1.0."""
        rows = [Rows(subquery(side, "side")) for side in sides]
        ours, theirs = (self._connection.describe(side) for side in sides)

        def value(name: str) -> Expr:
            families = {ours[name].family, theirs[name].family}
            if families <= {"string", "label"}:
                return call("toString", column(name))
            mixed = len(families) > 1 and "float" in families and families <= set(NUMERIC)
            return as_type(column(name), "Nullable(Float64)") if mixed else column(name)

        first, second = (side.select(*(named(value(name), name) for name in ours)) for side in rows)
        return exp.Union(this=first, expression=second, distinct=False)

    def _store(self, select: str, table: exp.Table) -> exp.Table:
        connection = self._connection
        # A bare NULL, or an empty list, has a type that cannot be stored.
        types = {name: it.replace("(Nothing)", "(String)") for name, it, *_ in connection.rows(f"DESCRIBE ({select})")}
        columns = ", ".join(f"{quoted(name)} {type_}" for name, type_ in types.items())
        # In one statement, which fails if a proxy or a driver sends it again.
        connection.command(f"CREATE TABLE {connection.sql(table)} ({columns}) {PLAIN} AS SELECT * FROM (\n{select}\n)")
        return table

    def _create_database(self, name: str) -> None:
        # It asks first, since even IF NOT EXISTS needs the right to create one.
        if not self._connection.rows(f"SELECT 1 FROM system.databases WHERE name = {literal(name)}"):
            self._connection.command(f"CREATE DATABASE IF NOT EXISTS {quoted(name)}")

    def _drop_abandoned(self) -> None:
        found = self._connection.rows(
            f"SELECT name FROM system.tables WHERE database = {literal(QUARANTINE_SCHEMA)} AND startsWith(name, "
            f"'contracts_staged_') AND metadata_modification_time < now() - INTERVAL {ABANDONED_HOURS} HOUR"
        )
        self._drop([table_named(name, QUARANTINE_SCHEMA) for (name,) in found])

    def _drop(self, tables: Sequence[exp.Table]) -> None:
        if tables:
            self._connection.command(f"DROP TABLE IF EXISTS {', '.join(map(self._connection.sql, tables))}")

    def _new_name(self) -> exp.Table:
        self._scratch.append(table_named(scratch_name(), QUARANTINE_SCHEMA))
        return self._scratch[-1]

    def _placed(self, table: exp.Table) -> exp.Table:
        return table_named(table.name, self.schema_of(table))
