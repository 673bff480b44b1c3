from contextlib import contextmanager
from datetime import date
from decimal import Decimal

import pyarrow as pa
from sqlglot import exp

from contracts_dagster.engines import verifying
from contracts_dagster.engines.fitting import fit
from contracts_dagster.engines.interface import rows_of, scratch_name
from contracts_dagster.engines.writing import Writer
from contracts_dagster.model.errors import EngineError
from contracts_dagster.model.trees import identifier, table_named
from contracts_dagster.sources.source import Source
from contracts_sqlite.columns import SQLiteCasts, alter, layout_of


def spelling(type_):
    """None for a type that SQLite has nothing like."""
    if pa.types.is_timestamp(type_):
        return "TIMESTAMPTZ" if type_.tz else "TIMESTAMP"
    if pa.types.is_decimal(type_):
        return "REAL" if type_.precision <= 15 else None
    plain = {pa.string(): "TEXT", pa.large_string(): "TEXT", pa.float64(): "REAL", pa.bool_(): "BOOLEAN"}
    return "INT" if pa.types.is_signed_integer(type_) else (plain | {pa.date32(): "DATE"}).get(type_)


def create(connection, table, rows):
    """From an Arrow table. A field's metadata may give its type."""
    types = [(field.metadata or {}).get(b"sqlite", b"").decode() or spelling(field.type) for field in rows.schema]
    if None in types:
        raise EngineError(f"SQLite has no type for {rows.column_names[types.index(None)]}")
    columns = (f"{connection.sql(identifier(n))} {type_}" for n, type_ in zip(rows.column_names, types, strict=True))
    connection.execute(f"CREATE TABLE {connection.sql(table)} ({', '.join(columns)})")
    for row in rows_of(rows):
        if any(getattr(value, "nanosecond", 0) for value in row):
            raise EngineError("times are kept to the microsecond")
        values = [str(v) if isinstance(v, date) else float(v) if isinstance(v, Decimal) else v for v in row]
        connection.execute(f"INSERT INTO {connection.sql(table)} VALUES ({', '.join('?' * len(row))})", values)


class SQLiteWriter(Writer):
    """A load is one transaction, which holds the whole database."""

    modes = ("replace", "append", "merge")

    def __init__(self, connection):
        self.connection, self.sql, self.execute = connection, connection.sql, connection.execute

    @contextmanager
    def stage(self, data, table, target):
        staged, self.promised = table_named(scratch_name(), "temp"), table
        self.execute("BEGIN IMMEDIATE")
        try:
            if isinstance(data, str):
                self.execute(f"CREATE TABLE {self.sql(staged)} AS SELECT * FROM (\n{data.rstrip('; ')}\n)")
            else:
                create(self.connection, staged, pa.table(data))
            yield Source(relation=staged)
        finally:
            self.connection.client.rollback()

    def view(self, query):
        view = table_named(scratch_name(), "temp")
        self.execute(f"CREATE VIEW {self.sql(view)} AS {self.sql(query)}")
        return view

    def keep(self, query):
        kept, types = table_named(scratch_name(), "temp"), self.connection.describe(query)
        self.execute(f"CREATE TABLE {self.sql(kept)} ({', '.join(map(self.defined, types.items()))})")
        self.execute(f"INSERT INTO {self.sql(kept)} {self.sql(query)}")
        return kept

    def commit(self, load):
        commits = [load, *(addition.as_commit() for addition in load.additions)]
        with self.committing():
            for commit, rows in [(commit, self.keep(commit.rows)) for commit in commits]:
                self.write(commit, rows, self.promised if commit is load else None)

    def write(self, commit, rows, promised):
        name, load = self.sql(commit.target), layout_of(self.connection, rows)
        columns = ", ".join(self.defined((each.name, each.type.stored)) for each in load.columns.values())
        self.execute(f"CREATE TABLE IF NOT EXISTS {name} ({columns})")
        table = layout_of(self.connection, commit.target)
        fitted = fit(SQLiteCasts(self.connection), table, load, commit, promised)
        verifying.require_partition(self.connection, commit, load, fitted)
        alter(self.connection, table, fitted)
        new, changes = f"({self.sql(fitted.select(load))}) AS new", self.connection.client.total_changes
        written, missing = 0, "true"
        if commit.mode == "replace":
            changes += self.execute(f"DELETE FROM {name} WHERE {self.sql(commit.replacing or exp.true())}").rowcount
        if commit.mode == "merge":
            verifying.require_keys(self.connection, commit, load.rows)
            same = " AND ".join(f"{name}.{each} = new.{each} COLLATE BINARY" for each in self.quoted(commit.key))
            values = ", ".join(f"{each} = new.{each}" for each in self.quoted(fitted.names.values()))
            written = self.execute(f"UPDATE {name} SET {values} FROM {new} WHERE {same}").rowcount
            missing = f"NOT EXISTS (SELECT 1 FROM {name} WHERE {same})"
        listed = ", ".join(self.quoted(fitted.values))
        written += self.execute(f"INSERT INTO {name} ({listed}) SELECT * FROM {new} WHERE {missing}").rowcount
        if commit.mode == "merge" and written > commit.count:
            raise verifying.repeated_key(commit)
        verifying.require_count(commit, written)
        # It counts what triggers and foreign keys do too.
        if self.connection.client.total_changes != changes + written:
            raise verifying.changes_other_rows(commit, "the database")

    def quoted(self, names):
        return [self.sql(identifier(name)) for name in names]

    def tables(self, schema):
        return [name for (name,) in self.execute(f"SELECT name FROM {schema}.sqlite_master WHERE type = 'table'")]

    def copy(self, source, target, dropping):
        with self.committing():
            self.execute(f"CREATE TABLE {self.sql(target)} AS SELECT * FROM {self.sql(source)}")
            for table in dropping:
                self.execute(f"DROP TABLE {self.sql(table)}")

    def defined(self, column):
        name, type_ = column
        return f"{self.sql(identifier(name))} {type_.name}"

    @contextmanager
    def committing(self):
        self.execute("SAVEPOINT writing")
        try:
            yield
        except BaseException:
            self.execute("ROLLBACK TO writing")
            raise
        self.execute("COMMIT")
