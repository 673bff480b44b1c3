"""What `contracts import duckdb` reads: tables, columns and constraints."""

from itertools import starmap
from pathlib import Path

from contracts_dagster.engines.catalog import Catalog, CatalogColumn, Constraint
from contracts_dagster.engines.duckdb.connection import DuckDB

_HERE = "database_name = current_database()"
_TABLES = f"""SELECT schema_name, table_name, comment FROM duckdb_tables() WHERE {_HERE}
    UNION ALL SELECT schema_name, view_name, comment FROM duckdb_views() WHERE {_HERE} AND NOT internal ORDER BY 1, 2"""
_COLUMNS = f"""SELECT column_name, data_type, NOT is_nullable, comment FROM duckdb_columns()
    WHERE {_HERE} AND schema_name = ? AND table_name = ? ORDER BY column_index"""
_CONSTRAINTS = f"""SELECT lower(split_part(constraint_type, ' ', 1)), constraint_column_names, constraint_text,
        referenced_table, referenced_column_names
    FROM duckdb_constraints() WHERE {_HERE} AND schema_name = ? AND table_name = ? AND constraint_type <> 'NOT NULL'"""


def catalog(connection: DuckDB, path: str) -> Catalog:
    return Catalog(
        database=Path(path).name.partition(".")[0].strip("_- ") or "data",
        server={"database": path},
        tables=connection.execute(_TABLES),
        columns=lambda schema, table: starmap(CatalogColumn, connection.execute(_COLUMNS, [schema, table])),
        constraints=lambda schema, table: starmap(Constraint, connection.execute(_CONSTRAINTS, [schema, table])),
    )
