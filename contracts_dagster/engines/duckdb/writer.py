"""DuckDB, through dagster-duckdb's resource or IO manager."""

import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
from dagster_duckdb import DuckDBResource
from sqlglot import exp

from contracts_dagster.engines.duckdb.connection import DuckDB
from contracts_dagster.engines.duckdb.dialect import DIALECT
from contracts_dagster.engines.interface import Connection
from contracts_dagster.model.errors import EngineError, MissingTable
from contracts_dagster.model.schema import Table
from contracts_dagster.model.trees import column, identifier, table_named
from contracts_dagster.model.types.stored import stored_type
from contracts_dagster.model.types.vocabulary import NUMERIC
from contracts_dagster.orchestration.warehouses.interface import QUARANTINE_SCHEMA, Warehouse
from contracts_dagster.sources.readers import read
from contracts_dagster.sources.source import Source

LOCK_WAIT_SECONDS = 60.0


@contextmanager
def connect(resource: object, config: Mapping[str, Any], *, create: bool) -> Iterator[Warehouse]:
    if isinstance(resource, DuckDBResource):
        config = {"database": resource.database, "connection_config": resource.connection_config}
    database = str(config["database"])
    # DuckDB would make an empty database of a mistyped path. A name with a colon is in memory, or remote.
    if not create and ":" not in database and not Path(database).expanduser().exists():
        raise MissingTable(f"the database file {database} does not exist")
    with ExitStack() as stack:
        try:
            if isinstance(resource, DuckDBResource) and type(resource).get_connection != DuckDBResource.get_connection:
                # A subclass may attach databases or load extensions that its tables need.
                connection = stack.enter_context(resource.get_connection())
            else:
                connection = _open(database, config.get("connection_config") or {})
        except duckdb.Error as error:
            # What follows a `?` in the name of a remote database may be a token.
            raise EngineError(str(error).replace(database, database.partition("?")[0])) from None
        # dagster-duckdb does not close on an exception, which would leave the file locked.
        stack.enter_context(closing(connection))
        yield DuckDBWarehouse(connection)


def _open(database: str, settings: Mapping[str, Any]) -> duckdb.DuckDBPyConnection:
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            # As dagster-duckdb opens it: one process cannot hold a file under two configurations.
            return duckdb.connect(database, config={"custom_user_agent": "dagster", **settings})
        except duckdb.IOException as error:
            if "lock" not in str(error).replace(database, "").lower():
                raise
            if time.monotonic() >= deadline:
                cause = f"the database was locked by another process for {LOCK_WAIT_SECONDS:g} seconds"
                raise EngineError(f"{cause} (limit the pool `duckdb` to 1): {error}") from error
            time.sleep(0.2)


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise EngineError(str(error), quotes_data=True) from error


class DuckDBWarehouse(Warehouse):
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection

    @cached_property
    def backend(self) -> Connection:
        return DuckDB(self._connection)

    @contextmanager
    def stage(self, data: object, table: Table) -> Iterator[Source]:
        # Everything staged is temporary, so a killed process leaves nothing behind in the database.
        name = _scratch_name()
        if not isinstance(data, str):
            with read(self._connection, data, table, name) as source:
                yield source
            return
        with _reported():
            statements = self._connection.extract_statements(data)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise EngineError("a string that a contract_asset returns must be one SELECT")
            # A table, not a view: a second reading could give other rows than those that were audited.
            self._connection.execute(f"CREATE TEMP TABLE {name} AS\n{statements[0].query}")
        yield Source(relation=table_named(name))
        self._run(exp.Drop(tables=[table_named(name)], kind="TABLE"))

    def view(self, query: exp.Query) -> exp.Table:
        name = table_named(_scratch_name())
        temporary = exp.Properties(expressions=[exp.TemporaryProperty()])
        self._run(exp.Create(this=name, kind="VIEW", expression=query, properties=temporary))
        return name

    def publish(self, rows: exp.Select, target: exp.Table, replacing: exp.Expr | None) -> None:
        with self.backend.session():
            existing = None
            if replacing is not None:
                with suppress(MissingTable):
                    existing = self.backend.describe(exp.select("*").from_(target))
            if existing is None:
                self._commit(*_create(target, rows))
                return
            # DuckDB cannot alter a table after it has changed its rows in the same transaction.
            alterations = list(self._alterations(rows, target))
            deletion = exp.Delete(this=target, where=exp.Where(this=replacing))
            self._commit(*alterations, deletion, exp.Insert(this=target, expression=rows, by_name=True))

    def quarantine(self, staged: Source, prefix: str, suffix: str, keep: int) -> exp.Table:
        target = table_named(prefix + suffix, QUARANTINE_SCHEMA)
        listing = "SELECT table_name FROM duckdb_tables() WHERE database_name = current_database() AND schema_name = ?"
        with _reported():
            names = {name for (name,) in self._connection.execute(listing, [QUARANTINE_SCHEMA]).fetchall()}
        earlier = sorted(name for name in names - {target.name} if name[: -len(suffix)] == prefix)
        expired = earlier[: max(0, len(earlier) - keep + 1)]
        drops = [exp.Drop(tables=[table_named(name, QUARANTINE_SCHEMA)], kind="TABLE") for name in expired]
        self._commit(*_create(target, exp.select("*").from_(staged.relation)), *drops)
        return target

    def load(self, query: exp.Select, wanted: Any) -> object:
        package = getattr(wanted, "__module__", "").partition(".")[0]
        with self.backend.session(), _reported():
            result = self._connection.execute(self.backend.sql(query))
            if package == "polars":
                # The annotation is the class, so Polars need not be a dependency of ours.
                return wanted(result.to_arrow_table())
            return result.to_arrow_table() if package == "pyarrow" else result.df()

    def _alterations(self, rows: exp.Select, target: exp.Table) -> Iterator[exp.Expr]:
        """What lets the table take these rows unchanged. An INSERT alone would round 2.6 into an integer column."""
        table, load = exp.select("*").from_(target), exp.select("*").from_(rows.subquery("staged"))
        stored = {name.casefold(): type_ for name, type_ in self._types(table).items()}
        for name, new in self._types(load).items():
            action: exp.Expr
            if (old := stored.get(name.casefold())) is None:
                action = exp.ColumnDef(this=identifier(name), kind=_verbatim(new))
            elif old == new or self._only_nulls(load, name):
                continue
            elif self._only_nulls(table, name):
                action = exp.AlterColumn(this=identifier(name), dtype=_verbatim(new), using=exp.Null())
            elif (wider := self._wider(table, load, name, old, new)) != old:
                action = exp.AlterColumn(this=identifier(name), dtype=_verbatim(wider))
            else:
                continue
            yield exp.Alter(this=target, kind="TABLE", actions=[action])

    def _wider(self, table: exp.Select, load: exp.Select, name: str, old: str, new: str) -> str:
        a, b = (stored_type(type_, DIALECT) for type_ in (old, new))
        families = {a.family, b.family}
        alike = len(families) == 1 or families <= set(NUMERIC) or families == {"string", "label"}
        if not alike or a.zoned != b.zoned:
            raise EngineError(f"{name} is {a.name} in the other partitions and {b.name} in this load; cast it")
        both = exp.union(*(query.select(column(name), append=False) for query in (table, load)), distinct=False)
        return next(iter(self._types(both).values()))

    def _types(self, query: exp.Query) -> dict[str, str]:
        return {row[0]: row[1] for row in self._run(exp.Describe(this=query))}

    def _only_nulls(self, query: exp.Select, name: str) -> bool:
        return self._run(query.select(exp.Count(this=column(name)), append=False)) == [(0,)]

    def _commit(self, *statements: exp.Expr) -> None:
        self._run(exp.Transaction())
        try:
            for statement in statements:
                self._run(statement)
            self._run(exp.Commit())
        except BaseException:
            # A commit that failed has already been rolled back.
            with suppress(duckdb.TransactionException):
                self._connection.rollback()
            raise

    def _run(self, statement: exp.Expr) -> list[tuple[Any, ...]]:
        with _reported():
            return self._connection.execute(self.backend.sql(statement)).fetchall()


def _create(target: exp.Table, rows: exp.Select) -> Iterator[exp.Expr]:
    if target.db:
        schema = exp.Table(db=target.args["db"], catalog=target.args.get("catalog"))
        yield exp.Create(this=schema, kind="SCHEMA", exists=True)
    yield exp.Create(this=target, kind="TABLE", replace=True, expression=rows)


def _verbatim(type_: str) -> exp.Expr:
    """A type as DuckDB itself spelled it."""
    return exp.DataType(this=exp.DataType.Type.USERDEFINED, kind=exp.Var(this=type_))


def _scratch_name() -> str:
    return f"contracts_staged_{uuid.uuid4().hex}"
