"""Publishes to PostgreSQL.

A load is one transaction, from its staging to its commit. Its lock, its settings and its temporary tables end with
that, so a pooler in transaction mode may give the connection to anyone afterwards.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import psycopg
from sqlglot import exp

from contracts_dagster.engines.interface import scratch_name
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.postgres.change import write
from contracts_dagster.engines.postgres.connection import SETTINGS, Postgres, reported
from contracts_dagster.engines.postgres.ddl import advisory_lock, create_table
from contracts_dagster.engines.postgres.upload import LONGEST_NAME, temporary, upload
from contracts_dagster.engines.staging import one_select
from contracts_dagster.engines.writing import Commit, Writer
from contracts_dagster.model import Table
from contracts_dagster.model.trees import Expr, cast, column, identifier, named, subquery
from contracts_dagster.sources.source import Source

_SCRATCH = """SELECT relname FROM pg_catalog.pg_class
WHERE relnamespace = pg_catalog.pg_my_temp_schema() AND relkind = %s AND starts_with(relname, 'contracts_staged_')"""


class PostgresWriter(Writer):
    longest_name = LONGEST_NAME
    modes = ("replace", "append", "merge")

    def __init__(self, connection: Postgres) -> None:
        self._connection = connection
        self._promised: Table | None = None

    @contextmanager
    def stage(self, data: object, table: Table, target: exp.Table) -> Iterator[Source]:
        connection, name, self._promised = self._connection, scratch_name(), table
        try:
            # Whatever the server's default: each statement must see what the load before this one has committed.
            connection.run("BEGIN ISOLATION LEVEL READ COMMITTED")
            # Parts of an audit run in Python, and the server would take that for an abandoned transaction.
            connection.configure({"idle_in_transaction_session_timeout": "0"})
            # One load of a table at a time, or two partitions could each pass with the same key.
            advisory_lock(connection, "load", target.name)
            if isinstance(data, str):
                # A table, not a view: a second reading could give other rows than those that were audited.
                select = one_select(data, "postgres")
                connection.run(f"CREATE TEMP TABLE {name} AS SELECT * FROM (\n{select}\n) AS staged")
                connection.run(f"ANALYZE pg_temp.{name}")
                source = Source(relation=temporary(name))
            else:
                with self._savepoint():
                    source = upload(connection, data, table, name)
            yield source
        finally:
            # It fails only on a connection that is lost, and the server has then rolled back.
            with suppress(psycopg.Error):
                connection.client.rollback()

    def view(self, query: exp.Query) -> exp.Table:
        view = temporary(scratch_name())
        if isinstance(query, exp.Union):
            query = self._aligned(query.left, query.right)
        with self._savepoint():
            self._connection.run(f"CREATE VIEW {self._connection.sql(view)} AS {self._connection.sql(query)}")
        return view

    def keep(self, query: exp.Query) -> exp.Table:
        kept = temporary(scratch_name())
        with self._savepoint():
            self._connection.run(f"CREATE TABLE {self._connection.sql(kept)} AS {self._connection.as_stored(query)}")
            self._connection.run(f"ANALYZE {self._connection.sql(kept)}")
        return kept

    def commit(self, load: Commit) -> None:
        additions = [each.as_commit() for each in load.additions]
        with self._committing():
            rows, *added = [self.keep(each.rows) for each in (load, *additions)]
            # Our own views of the table would keep its columns from changing.
            self._drop_scratch("VIEW")
            write(self._connection, load, rows, self._promised)
            # All at once and in one order, so that two loads never wait for each other.
            for name in sorted(each.target.name for each in additions):
                advisory_lock(self._connection, "addition", name)
            for each, its_rows in zip(additions, added, strict=True):
                write(self._connection, each, its_rows, None)

    def tables(self, schema: str) -> list[str]:
        listing = "SELECT tablename FROM pg_catalog.pg_tables WHERE schemaname = %s"
        return [name for (name,) in self._connection.execute(listing, [schema])]

    def copy(self, source: exp.Table, target: exp.Table, dropping: Sequence[exp.Table]) -> None:
        with self._committing():
            create_table(self._connection, target, source)
            for table in dropping:
                self._connection.run(f"DROP TABLE {self._connection.sql(table)}")

    def _aligned(self, *sides: exp.Query) -> exp.Query:
        """A union that PostgreSQL takes: it finds no common type for text and UUIDs, or for NULLs of another type."""
        rows = [Rows(subquery(side, "side")) for side in sides]
        ours, theirs = (self._connection.describe(side) for side in sides)
        values: list[list[Expr]] = [[], []]
        for name in ours:
            families = {ours[name].family, theirs[name].family}
            for side, parts in zip(rows, values, strict=True):
                value: Expr = column(name)
                if families <= {"string", "label"}:
                    value = cast(value, "TEXT")
                elif len(families) > 1 and self._connection.fetch(side.select(exp.Count(this=value))) == [(0,)]:
                    value = exp.Null()
                parts.append(named(value, name))
        first, second = (side.select(*parts) for side, parts in zip(rows, values, strict=True))
        return exp.Union(this=first, expression=second, distinct=False)

    @contextmanager
    def _savepoint(self) -> Iterator[None]:
        with reported(), self._connection.client.transaction():
            self._connection.configure(SETTINGS)
            yield

    @contextmanager
    def _committing(self) -> Iterator[None]:
        with self._savepoint():
            yield
            self._drop_scratch("VIEW")
            self._drop_scratch("TABLE")
        with reported():
            self._connection.client.commit()

    def _drop_scratch(self, kind: str) -> None:
        found = self._connection.execute(_SCRATCH, ["v" if kind == "VIEW" else "r"])
        if names := ", ".join(f"pg_temp.{self._connection.sql(identifier(name))}" for (name,) in found):
            self._connection.run(f"DROP {kind} {names}")
