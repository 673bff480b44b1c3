"""Publishes to PostgreSQL."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

from contracts_dagster.engines.interface import Writer, scratch_name
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.postgres.connection import SETTINGS, Postgres, reported
from contracts_dagster.engines.postgres.replace import create_table, replace_rows
from contracts_dagster.engines.postgres.upload import LONGEST_NAME, temporary, upload
from contracts_dagster.model.errors import EngineError
from contracts_dagster.model.schema import Table
from contracts_dagster.model.trees import Expr, cast, column, named, subquery
from contracts_dagster.sources.source import Source


class PostgresWriter(Writer):
    longest_name = LONGEST_NAME

    def __init__(self, connection: Postgres) -> None:
        self._connection = connection
        self._views: list[exp.Table] = []

    @contextmanager
    def stage(self, data: object, table: Table) -> Iterator[Source]:
        # One load of a table at a time, or two partitions could each pass with the same key. The lock ends with the
        # connection, as do the temporary tables.
        lock = [f"contracts load {table.physical_name}"]
        self._connection.run("SELECT pg_catalog.pg_advisory_lock(hashtextextended(%s, 0))", lock)
        name = scratch_name()
        if isinstance(data, str):
            # A table, not a view: a second reading could give other rows than those that were audited.
            self._connection.run(f"CREATE TEMP TABLE {name} AS SELECT * FROM (\n{_one_select(data)}\n) AS staged")
            self._connection.run(f"ANALYZE pg_temp.{name}")
            yield Source(relation=temporary(name))
        else:
            with self._transaction():
                source = upload(self._connection, data, table, name)
            yield source

    def view(self, query: exp.Query) -> exp.Table:
        view = temporary(scratch_name())
        if isinstance(query, exp.Union):
            query = self._aligned(query.left, query.right)
        with self._transaction():
            self._connection.run(f"CREATE VIEW {self._connection.sql(view)} AS {self._connection.sql(query)}")
        self._views.append(view)
        return view

    def commit(self, rows: exp.Select, target: exp.Table, replacing: Expr | None) -> None:
        with self._transaction():
            # Our own views of the table would keep its columns from changing.
            for view in reversed(self._views):
                self._connection.run(f"DROP VIEW {self._connection.sql(view)}")
            load = temporary(scratch_name())
            self._connection.run(
                f"CREATE VIEW {self._connection.sql(load)} AS {self._connection.as_stored(rows.transform(_exact))}"
            )
            replace_rows(self._connection, load, target, replacing)
            self._connection.run(f"DROP VIEW {self._connection.sql(load)}")
        self._views.clear()

    def tables(self, schema: str) -> list[str]:
        listing = "SELECT tablename FROM pg_catalog.pg_tables WHERE schemaname = %s"
        return [name for (name,) in self._connection.execute(listing, [schema])]

    def copy(self, source: exp.Table, target: exp.Table, dropping: Sequence[exp.Table]) -> None:
        with self._transaction():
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
    def _transaction(self) -> Iterator[None]:
        with reported(), self._connection.client.transaction():
            self._connection.configure(SETTINGS)
            yield


def _exact(node: Expr) -> Expr:
    """A cast from a float to a decimal would keep only 15 digits. One from its text keeps them all."""
    if isinstance(node, exp.Cast) and node.to.is_type("decimal"):
        return exp.Cast(this=cast(node.this, "TEXT"), to=node.to)
    return node


def _one_select(written: str) -> str:
    """Without its closing semicolon. Inside brackets, PostgreSQL itself takes nothing that writes."""
    try:
        tokens = sqlglot.tokenize(written, "postgres")
    except SqlglotError:
        tokens = []
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    starts = (TokenType.SELECT, TokenType.WITH, TokenType.VALUES, TokenType.TABLE, TokenType.L_PAREN)
    if not tokens or tokens[0].token_type not in starts or any(t.token_type == TokenType.SEMICOLON for t in tokens):
        raise EngineError("a string that a contract_asset returns must be one SELECT")
    return written[: tokens[-1].end + 1]
