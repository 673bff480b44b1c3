"""What `fit` needs to know of SQLite's columns, and how its answer is carried out."""

import re

from sqlglot import exp

from contracts_dagster.engines.fitting import Casts, Layout, SqlType, StoredColumn
from contracts_dagster.engines.measures import Rows
from contracts_dagster.model.trees import column, identifier, not_null, spelled_type
from contracts_sqlite import DIALECT

_NUMBERS = {"INT", "REAL"}


def layout_of(connection, table):
    types = connection.describe(Rows(table).select())
    listing = "SELECT sql FROM sqlite_master WHERE tbl_name = ?"
    made = " ".join(re.sub('"[^"]*"', "", sql or "") for (sql,) in connection.execute(listing, [table.name]))
    defined = re.search(r"\b(KEY|NULL|CHECK|UNIQUE|DEFAULT|COLLATE|TRIGGER|INDEX)\b", made, re.IGNORECASE)
    columns = {name: StoredColumn(name=name, type=SqlType(type_.name, type_)) for name, type_ in types.items()}
    return Layout(Rows(table), columns, "a constraint, a default, an index or a trigger" if defined else None)


class SQLiteCasts(Casts):
    text = SqlType("TEXT", DIALECT.types.read("TEXT"))

    def __init__(self, connection):
        self.connection = connection

    def converted(self, source, type_):
        return exp.Cast(this=column(source.name), to=spelled_type(type_.spelling))

    def holds(self, rows, source, type_):
        value = column(source.name)
        # SQLite compares an integer with a float exactly.
        numbers = {source.type.spelling, type_.spelling} <= _NUMBERS
        changed = exp.NEQ(this=self.converted(source, type_), expression=value) if numbers else not_null(value)
        return not self.connection.has_row(rows.only(changed))

    def wider(self, old, new):
        return [new]


def alter(connection, table, fitted):
    def run(action):
        connection.execute(f"ALTER TABLE {name} {action}")

    name = connection.sql(table.rows.relation)
    for own, type_ in fitted.added.items():
        run(f"ADD COLUMN {connection.sql(identifier(own))} {type_.spelling}")
    # A view of the load is no reason to refuse.
    connection.execute("PRAGMA legacy_alter_table = on")
    for own, type_ in fitted.retyped.items():
        quoted = connection.sql(identifier(own))
        run(f"ADD COLUMN contracts_retyped {type_.spelling}")
        connection.execute(f"UPDATE {name} SET contracts_retyped = {quoted}")
        run(f"DROP COLUMN {quoted}")
        run(f"RENAME COLUMN contracts_retyped TO {quoted}")
    for own in fitted.dropped:
        run(f"DROP COLUMN {connection.sql(identifier(own))}")
