"""Publishes to PostgreSQL. A table's rows are replaced and the table is kept, with its views, grants and indexes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

from contracts_dagster.engines.interface import Commit, Writer, scratch_name
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.postgres.connection import SETTINGS, Postgres, reported
from contracts_dagster.engines.postgres.types import as_type
from contracts_dagster.engines.postgres.upload import LONGEST_NAME, temporary, upload
from contracts_dagster.model import EngineError, Table, match_names
from contracts_dagster.model.trees import Expr, cast, column, identifier, named, not_null, subquery
from contracts_dagster.model.types import NUMERIC, ColumnType
from contracts_dagster.model.types.widening import comparable
from contracts_dagster.sources.source import Source

LOCK_SECONDS = 60
_KIND = "SELECT relkind FROM pg_catalog.pg_class WHERE oid = pg_catalog.to_regclass(%s)"
_COLUMNS = """
SELECT attname, pg_catalog.format_type(atttypid, atttypmod), attgenerated <> '' FROM pg_catalog.pg_attribute
WHERE attrelid = pg_catalog.to_regclass(%s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_CASCADES = """
SELECT conrelid::regclass::text FROM pg_catalog.pg_constraint
WHERE contype = 'f' AND confrelid = pg_catalog.to_regclass(%s) AND conrelid <> confrelid
AND confdeltype IN ('c', 'n', 'd')
"""
_VIEWS = """
SELECT DISTINCT ev_class::regclass::text FROM pg_catalog.pg_depend
JOIN pg_catalog.pg_rewrite r ON r.oid = objid AND classid = 'pg_catalog.pg_rewrite'::regclass
JOIN pg_catalog.pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
WHERE refobjid = pg_catalog.to_regclass(%s) AND attname = %s ORDER BY 1
"""


class PostgresWriter(Writer):
    longest_name = LONGEST_NAME
    modes = ("replace", "append", "merge")

    def __init__(self, connection: Postgres) -> None:
        self._connection = connection
        self._views: list[exp.Table] = []

    @contextmanager
    def stage(self, data: object, table: Table, target: exp.Table) -> Iterator[Source]:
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

    def keep(self, query: exp.Query) -> exp.Table:
        kept = temporary(scratch_name())
        with self._transaction():
            self._connection.run(f"CREATE TABLE {self._connection.sql(kept)} AS {self._connection.as_stored(query)}")
            self._connection.run(f"ANALYZE {self._connection.sql(kept)}")
        return kept

    def commit(self, load: Commit) -> None:
        added = [Commit(rows=each.rows, count=each.count, target=each.target, mode="append") for each in load.additions]
        with self._transaction():
            kept = [self.keep(each.rows) for each in (load, *added)]
            # Our own views of the table would keep its columns from changing.
            for view in reversed(self._views):
                self._connection.run(f"DROP VIEW {self._connection.sql(view)}")
            for each, rows in zip((load, *added), kept, strict=True):
                _write(self._connection, rows, each, or_text=each is not load)
        self._views.clear()

    def tables(self, schema: str) -> list[str]:
        listing = "SELECT tablename FROM pg_catalog.pg_tables WHERE schemaname = %s"
        return [name for (name,) in self._connection.execute(listing, [schema])]

    def copy(self, source: exp.Table, target: exp.Table, dropping: Sequence[exp.Table]) -> None:
        with self._transaction():
            _create_table(self._connection, target, source)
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


@dataclass(frozen=True)
class _Side:
    """The table, or the load."""

    rows: Rows
    types: Mapping[str, str]
    """As PostgreSQL spells them, with domains and enums by name."""
    stored: Mapping[str, ColumnType]


def _create_table(connection: Postgres, target: exp.Table, rows: exp.Table) -> None:
    # IF NOT EXISTS alone would need the right to create schemas even where this one exists.
    if target.db and not connection.execute("SELECT FROM pg_catalog.pg_namespace WHERE nspname = %s", [target.db]):
        connection.run(
            "SELECT pg_catalog.pg_advisory_xact_lock(hashtextextended(%s, 0))", [f"contracts schema {target.db}"]
        )
        connection.run(f"CREATE SCHEMA IF NOT EXISTS {connection.sql(identifier(target.db))}")
    connection.run(f"CREATE TABLE {connection.sql(target)} AS TABLE {connection.sql(rows)}")


def _write(connection: Postgres, rows: exp.Table, load: Commit, *, or_text: bool) -> None:
    """Inside the caller's transaction. Readers see the old rows until it commits, and wait only if a column changes."""
    target, replacing = load.target, load.replacing
    name = connection.sql(target)
    if not (kinds := connection.execute(_KIND, [name])):
        _create_table(connection, target, rows)
        if load.mode != "replace" and load.key:
            connection.run(f"CREATE INDEX ON {name} ({', '.join(connection.sql(identifier(k)) for k in load.key)})")
        return
    if kinds[0][0] not in ("r", "p"):
        raise EngineError(f"{name} is a view or a foreign table, and contract_asset publishes only tables")
    connection.run(f"LOCK TABLE {name} IN SHARE ROW EXCLUSIVE MODE")
    if load.mode == "replace" and (children := [child for (child,) in connection.execute(_CASCADES, [name])]):
        cause = f"replacing the rows of {name} would delete or change rows of {', '.join(children)}"
        raise EngineError(f"{cause}. Give that foreign key ON DELETE NO ACTION")
    # While a change of columns waits for a reader, every later reader waits for it.
    connection.configure({"lock_timeout": f"{LOCK_SECONDS}s"})
    values = _prepare(connection, rows, target, whole=load.mode == "replace" and replacing is None, or_text=or_text)
    where = ""
    if replacing is not None:
        plain = connection.plain_columns(target)
        test = replacing.transform(lambda n: plain.get(n.name, n).copy() if isinstance(n, exp.Column) else n)
        where = f" WHERE {connection.sql(test)}"
    columns = ", ".join(connection.sql(identifier(each)) for each in values)
    if load.mode != "replace":
        new = Rows(rows).select(*(named(value, each) for each, value in values.items()))
        adding = f'INSERT INTO {name} ({columns}) OVERRIDING SYSTEM VALUE SELECT * FROM ({connection.as_stored(new)}) AS "new"'
        if load.mode == "merge":
            own = match_names(list(_side(connection, rows).types), values)
            key = [connection.sql(identifier(own[each])) for each in load.key]
            same = " AND ".join(f'"old".{each} = "new".{each}' for each in key)
            quoted = (connection.sql(identifier(each)) for each in own.values())
            if changes := ", ".join(f'{each} = "new".{each}' for each in quoted if each not in key):
                connection.run(
                    f'UPDATE {name} AS "old" SET {changes} FROM ({connection.as_stored(new)}) AS "new" WHERE {same}'
                )
            adding += f' WHERE NOT EXISTS (SELECT FROM {name} AS "old" WHERE {same})'
        connection.run(adding)
        return
    # DELETE, since a reader's snapshot would find the table empty after TRUNCATE. One statement, since foreign keys
    # into the table are checked at its end. The count makes the deletion come first, for the table's unique indexes.
    connection.run(
        f"WITH gone AS (DELETE FROM {name}{where} RETURNING 1) "
        f"INSERT INTO {name} ({columns}) OVERRIDING SYSTEM VALUE "
        f"SELECT {', '.join(map(connection.sql, values.values()))} FROM {connection.sql(rows)} "
        "WHERE (SELECT count(*) FROM gone) >= 0"
    )


def _prepare(
    connection: Postgres, rows: exp.Table, target: exp.Table, *, whole: bool, or_text: bool
) -> dict[str, Expr]:
    """Alters the table until it can take the load unchanged. Gives the value for each of its columns."""
    name, table, load = connection.sql(target), _side(connection, target), _side(connection, rows)
    generated = {each for each, _, is_generated in connection.execute(_COLUMNS, [name]) if is_generated}
    matches = match_names(list(load.types), table.types)
    values: dict[str, Expr] = {}
    changes: dict[str, str] = {}
    emptied = False
    for each, new in load.types.items():
        quoted = connection.sql(identifier(own := matches.get(each, each)))
        if own in generated:
            raise EngineError(f"{own} is a generated column of {name}, so a load cannot set it. Leave it out")
        if (type_ := table.types.get(own)) is None:
            changes[own], type_ = f"ADD COLUMN {quoted} {new}", new
        elif not (or_text and type_ == "text") and not _holds(connection, load, each, type_, table.stored[own]):
            type_ = new if whole else "text" if or_text else _wider(connection, table, own, load, each)
            lost = whole and not _holds(connection, table, own, type_, load.stored[each])
            emptied, kept = emptied or lost, exp.Null() if lost else _converted(table, own, type_)
            changes[own] = f"ALTER COLUMN {quoted} TYPE {type_} USING {connection.sql(kept)}"
        values[own] = _converted(load, each, type_)
    for own in (each for each in table.types if each not in values and each not in generated):
        if whole:
            changes[own] = f"DROP COLUMN {connection.sql(identifier(own))}"
        else:
            # Not the column's default, which the audit has not seen.
            values[own] = as_type(exp.Null(), table.types[own])
    for own in changes:
        if views := [view for (view,) in connection.execute(_VIEWS, [name, own])]:
            need = f"needs the type of {own} changed from {table.types[own]}" if own in values else f"has no {own}"
            raise EngineError(
                f"the load {need}, and that column of {name} is used by the view {', '.join(views)}. "
                "Change the load, or change the view first"
            )
    if emptied:
        connection.run(f"DELETE FROM {name}")
    if changes:
        connection.run(f"ALTER TABLE {name} {', '.join(changes.values())}")
    return values


def _side(connection: Postgres, table: exp.Table) -> _Side:
    types = {name: type_ for name, type_, _ in connection.execute(_COLUMNS, [connection.sql(table)])}
    return _Side(Rows(table), types, connection.describe(Rows(table).select()))


def _converted(side: _Side, name: str, type_: str) -> Expr:
    if side.types[name] == type_:
        return column(name)
    # By way of text, since a cast from a float to a decimal keeps only 15 digits, and not all types have a cast.
    value = as_type(column(name), "TEXT")
    whole = side.stored[name].family in NUMERIC and type_ in ("smallint", "integer", "bigint")
    return as_type(as_type(value, "NUMERIC") if whole else value, type_)


def _holds(connection: Postgres, side: _Side, name: str, type_: str, stored: ColumnType) -> bool:
    """Whether each value of a column would be the same in that type."""
    if side.types[name] == type_:
        return True
    changed = not_null(column(name))
    if comparable(side.stored[name], stored):
        there = as_type(_converted(side, name, type_), "TEXT")
        # An integer does not read 3.00.
        back = as_type(there, "NUMERIC" if side.stored[name].family in ("integer", "decimal") else side.types[name])
        changed = exp.NullSafeNEQ(this=back, expression=column(name))
    try:
        return not connection.has_row(side.rows.only(changed))
    except EngineError as error:
        # A value that the type refuses, or a type that cannot be compared.
        if str(getattr(error.__cause__, "sqlstate", "")).startswith(("22", "23", "42")):
            return False
        raise


def _wider(connection: Postgres, table: _Side, own: str, load: _Side, name: str) -> str:
    """A type for the values of both."""
    new = load.stored[name]
    widest = ["numeric"] if new.family in NUMERIC else ["text"] if new.family in ("string", "label") else []
    for type_ in (load.types[name], *widest):
        if _holds(connection, table, own, type_, new):
            return type_
    raise EngineError(
        f"{own} is {table.types[own]} in the other partitions and {load.types[name]} in this load; cast it"
    )
