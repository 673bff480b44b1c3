"""PostgreSQL, through `PostgresResource`."""

import hashlib
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

from contracts_dagster.engines.interface import Connection
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.postgres import replace as postgres_publishing
from contracts_dagster.engines.postgres.connection import SETTINGS, Postgres, reported
from contracts_dagster.engines.postgres.resource import PostgresResource
from contracts_dagster.engines.postgres.upload import LONGEST_NAME, temporary, upload
from contracts_dagster.model.errors import EngineError
from contracts_dagster.model.schema import Table
from contracts_dagster.model.trees import cast, column, named, subquery, table_named
from contracts_dagster.orchestration.warehouses.interface import QUARANTINE_SCHEMA, Warehouse
from contracts_dagster.sources.source import Source


@contextmanager
def connect(resource: PostgresResource, config: Mapping[str, Any], *, create: bool) -> Iterator[Warehouse]:
    with reported(), resource.get_connection() as connection:
        # What a subclass has set up stays, and each transaction from here on is ours.
        connection.commit()
        connection.autocommit = True
        yield PostgresWarehouse(Postgres(connection))


class PostgresWarehouse(Warehouse):
    def __init__(self, backend: Postgres) -> None:
        self._backend = backend
        self._views: list[exp.Table] = []

    @property
    def backend(self) -> Connection:
        return self._backend

    @contextmanager
    def stage(self, data: object, table: Table) -> Iterator[Source]:
        # One load of a table at a time, or two partitions could each pass with the same key. The lock ends with the
        # connection, as do the temporary tables.
        lock = [f"contracts load {table.physical_name}"]
        self._backend.run("SELECT pg_catalog.pg_advisory_lock(hashtextextended(%s, 0))", lock)
        name = _scratch_name()
        if isinstance(data, str):
            # A table, not a view: a second reading could give other rows than those that were audited.
            self._backend.run(f"CREATE TEMP TABLE {name} AS SELECT * FROM (\n{_one_select(data)}\n) AS staged")
            self._backend.run(f"ANALYZE pg_temp.{name}")
            yield Source(relation=temporary(name))
        else:
            with self._transaction():
                source = upload(self._backend, data, table, name)
            yield source

    def view(self, query: exp.Query) -> exp.Table:
        view = temporary(_scratch_name())
        if isinstance(query, exp.Union):
            query = self._aligned(query.left, query.right)
        with self._transaction():
            self._backend.run(f"CREATE VIEW {self._backend.sql(view)} AS {self._backend.sql(query)}")
        self._views.append(view)
        return view

    def publish(self, rows: exp.Select, target: exp.Table, replacing: exp.Expr | None) -> None:
        with self._transaction():
            # Our own views of the table would keep its columns from changing.
            for view in reversed(self._views):
                self._backend.run(f"DROP VIEW {self._backend.sql(view)}")
            load = temporary(_scratch_name())
            self._backend.run(
                f"CREATE VIEW {self._backend.sql(load)} AS {self._backend.as_stored(rows.transform(_exact))}"
            )
            postgres_publishing.publish(self._backend, load, target, replacing)
            self._backend.run(f"DROP VIEW {self._backend.sql(load)}")
        self._views.clear()

    def quarantine(self, staged: Source, prefix: str, suffix: str, keep: int) -> exp.Table:
        if len((prefix + suffix).encode()) > LONGEST_NAME:
            start = prefix.encode()[: LONGEST_NAME - len(suffix) - 9].decode(errors="ignore")
            prefix = f"{start}_{hashlib.sha256(prefix.encode()).hexdigest()[:8]}"
        target = table_named(prefix + suffix, QUARANTINE_SCHEMA)
        with self._transaction():
            listing = "SELECT tablename FROM pg_catalog.pg_tables WHERE schemaname = %s"
            names = [name for (name,) in self._backend.execute(listing, [QUARANTINE_SCHEMA])]
            earlier = sorted(name for name in names if name[: -len(suffix)] == prefix)
            postgres_publishing.create(self._backend, target, staged.relation)
            for name in earlier[: max(0, len(earlier) - keep + 1)]:
                self._backend.run(f"DROP TABLE {self._backend.sql(table_named(name, QUARANTINE_SCHEMA))}")
        return target

    def load(self, query: exp.Select, wanted: Any) -> object:
        package = getattr(wanted, "__module__", "").partition(".")[0]
        if package not in ("polars", "pyarrow"):
            return super().load(query, wanted)
        rows = self._backend.arrow(query)
        return wanted(rows) if package == "polars" else rows

    def _aligned(self, *sides: exp.Query) -> exp.Query:
        """A union that PostgreSQL takes: it finds no common type for text and UUIDs, or for NULLs of another type."""
        rows = [Rows(subquery(side, "side")) for side in sides]
        ours, theirs = (self._backend.describe(side) for side in sides)
        values: list[list[exp.Expr]] = [[], []]
        for name in ours:
            families = {ours[name].family, theirs[name].family}
            for side, parts in zip(rows, values, strict=True):
                value: exp.Expr = column(name)
                if families <= {"string", "label"}:
                    value = cast(value, "TEXT")
                elif len(families) > 1 and self._backend.fetch(side.select(exp.Count(this=value))) == [(0,)]:
                    value = exp.Null()
                parts.append(named(value, name))
        first, second = (side.select(*parts) for side, parts in zip(rows, values, strict=True))
        return exp.Union(this=first, expression=second, distinct=False)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with reported(), self._backend.connection.transaction():
            self._backend.configure(SETTINGS)
            yield


def _exact(node: exp.Expr) -> exp.Expr:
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


def _scratch_name() -> str:
    return f"contracts_staged_{uuid.uuid4().hex}"
