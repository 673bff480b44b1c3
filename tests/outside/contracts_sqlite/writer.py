from contextlib import contextmanager
from datetime import date
from decimal import Decimal

import pyarrow as pa

from contracts_dagster.engines.interface import Writer, rows_of, scratch_name
from contracts_dagster.engines.measures import Rows
from contracts_dagster.model.errors import EngineError
from contracts_dagster.model.trees import identifier, not_true, table_named
from contracts_dagster.sources.source import Source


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
        values = [str(v) if isinstance(v, date) else float(v) if isinstance(v, Decimal) else v for v in row]
        connection.execute(f"INSERT INTO {connection.sql(table)} VALUES ({', '.join('?' * len(row))})", values)


class SQLiteWriter(Writer):
    def __init__(self, connection):
        self.connection, self.sql, self.execute = connection, connection.sql, connection.execute

    @contextmanager
    def stage(self, data, table, target):
        staged = table_named(scratch_name(), "temp")
        if isinstance(data, str):
            self.execute(f"CREATE TABLE {self.sql(staged)} AS SELECT * FROM (\n{data.rstrip('; ')}\n)")
        else:
            create(self.connection, staged, pa.table(data))
        yield Source(relation=staged)

    def view(self, query):
        view = table_named(scratch_name(), "temp")
        self.execute(f"CREATE VIEW {self.sql(view)} AS {self.sql(query)}")
        return view

    def keep(self, query):
        kept, types = table_named(scratch_name(), "temp"), self.connection.describe(query)
        columns = ", ".join(f"{self.sql(identifier(name))} {type_.name}" for name, type_ in types.items())
        self.execute(f"CREATE TABLE {self.sql(kept)} ({columns})")
        self.execute(f"INSERT INTO {self.sql(kept)} {self.sql(query)}")
        return kept

    def commit(self, load):
        rows, target, replacing = load.rows, load.target, load.replacing
        old = self.connection.describe(Rows(target).select()) if self.exists(target) and replacing else {}
        new = self.connection.describe(rows)
        # SQLite's types are only preferences, so no value is changed to fit one.
        types = {name: type_.name for name, type_ in (old | new).items()}
        kept = [(Rows(target, not_true(replacing)).select(), old)] if old else []
        columns, rebuilt = ", ".join(f'"{name}" {type_}' for name, type_ in types.items()), scratch_name()
        with self.transaction():
            self.execute(f"CREATE TABLE {rebuilt} ({columns})")
            for query, names in (*kept, (rows, new)):
                listed = ", ".join(self.sql(identifier(name)) for name in names)
                self.execute(f"INSERT INTO {rebuilt} ({listed}) {self.sql(query)}")
            self.execute(f"DROP TABLE IF EXISTS {self.sql(target)}")
            self.execute("PRAGMA legacy_alter_table = on")
            self.execute(f"ALTER TABLE {rebuilt} RENAME TO {self.sql(identifier(target.name))}")

    def tables(self, schema):
        return [name for (name,) in self.execute(f"SELECT name FROM {schema}.sqlite_master WHERE type = 'table'")]

    def copy(self, source, target, dropping):
        with self.transaction():
            self.execute(f"CREATE TABLE {self.sql(target)} AS SELECT * FROM {self.sql(source)}")
            for table in dropping:
                self.execute(f"DROP TABLE {self.sql(table)}")

    def exists(self, table):
        return table.name in self.tables("main")

    @contextmanager
    def transaction(self):
        self.execute("BEGIN")
        with self.connection.client:
            yield
