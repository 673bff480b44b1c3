"""The tables and views of a DuckDB database, for `contracts import`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from contracts_dagster.engines.catalog import CatalogColumn, Constraint
from contracts_dagster.engines.duckdb.connection import DuckDB

_HERE = "database_name = current_database()"
_TABLES = f"""SELECT schema_name, table_name, comment FROM duckdb_tables() WHERE {_HERE}
    UNION ALL SELECT schema_name, view_name, comment FROM duckdb_views() WHERE {_HERE} AND NOT internal ORDER BY 1, 2"""
_COLUMNS = f"""SELECT column_name, data_type, NOT is_nullable, comment FROM duckdb_columns()
    WHERE {_HERE} AND schema_name = ? AND table_name = ? ORDER BY column_index"""
_CONSTRAINTS = f"""SELECT lower(split_part(constraint_type, ' ', 1)), constraint_column_names, constraint_text,
        referenced_table, referenced_column_names
    FROM duckdb_constraints() WHERE {_HERE} AND schema_name = ? AND table_name = ? AND constraint_type <> 'NOT NULL'"""


@dataclass(frozen=True)
class DuckDBCatalog:
    connection: DuckDB
    address: str

    def server(self) -> Mapping[str, object]:
        return {"database": self.address}

    def name(self) -> str:
        return Path(self.address).name.partition(".")[0].strip("_- ") or "data"

    def tables(self) -> Mapping[tuple[str, str], str | None]:
        return {(schema, name): comment for schema, name, comment in self.connection.execute(_TABLES)}

    def columns(self, schema: str, table: str) -> Sequence[CatalogColumn]:
        return [CatalogColumn(*row) for row in self.connection.execute(_COLUMNS, [schema, table])]

    def constraints(self, schema: str, table: str) -> Sequence[Constraint]:
        return [Constraint(*row) for row in self.connection.execute(_CONSTRAINTS, [schema, table])]
