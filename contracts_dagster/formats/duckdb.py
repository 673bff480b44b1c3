"""Tables and views of a DuckDB database file."""

from pathlib import Path

import duckdb

from contracts_dagster.formats.importing.databases import Constraint, choose_tables, declare, draft_of, profile_all
from contracts_dagster.formats.importing.draft import Draft, Origin
from contracts_dagster.formats.importing.sql_types import declared_sql
from contracts_dagster.model.problems import refusal

_HERE = "database_name = current_database()"
_TABLES = f"""SELECT schema_name, table_name, comment FROM duckdb_tables() WHERE {_HERE}
    UNION ALL SELECT schema_name, view_name, comment FROM duckdb_views() WHERE {_HERE} AND NOT internal ORDER BY 1, 2"""
_COLUMNS = f"""SELECT column_name, data_type, is_nullable, comment FROM duckdb_columns()
    WHERE {_HERE} AND schema_name = ? AND table_name = ? ORDER BY column_index"""
_CONSTRAINTS = f"""SELECT lower(split_part(constraint_type, ' ', 1)), constraint_column_names, constraint_text,
        referenced_table, referenced_column_names
    FROM duckdb_constraints() WHERE {_HERE} AND schema_name = ? AND table_name = ? AND constraint_type <> 'NOT NULL'"""


def read(origin: Origin) -> Draft:
    if not Path(origin.source).is_file():
        raise refusal(origin.source, "There is no such database file.", "Give its path, and the table with --object.")
    try:
        with duckdb.connect(
            origin.source, read_only=True, config={"autoinstall_known_extensions": False}
        ) as connection:
            connection.execute("SET enable_progress_bar = false")
            return _draft(connection, origin)
    except duckdb.Error as error:
        fix = "Check that it is a DuckDB database, and that no program has it open for writing."
        raise refusal(origin.source, f"Cannot read the database: {str(error).splitlines()[0]}", fix) from None


def _draft(connection: duckdb.DuckDBPyConnection, origin: Origin) -> Draft:
    comments = {(schema, name): comment for schema, name, comment in connection.execute(_TABLES).fetchall()}
    schema, names = choose_tables(origin, comments, "main")
    server = {"server": "duckdb", "type": "duckdb", "database": origin.source, "schema": schema}
    draft = draft_of(origin.stem, names, server)
    for name in names:
        properties = [
            {"name": column, "description": comment, "required": not nullable} | declared_sql(type_, "duckdb")
            for column, type_, nullable, comment in connection.execute(_COLUMNS, [schema, name]).fetchall()
        ]
        draft.objects.append(entry := {"name": name, "description": comments[schema, name], "properties": properties})
        constraints = [Constraint(*row) for row in connection.execute(_CONSTRAINTS, [schema, name]).fetchall()]
        declare(entry, constraints, names, draft)
        draft.data[name] = origin.source
    profile_all(draft, origin, schema, lambda query: connection.execute(query.sql("duckdb")).fetchall())
    return draft
