"""The tables of a PyIceberg catalog. A schema stands for a namespace."""

from contextlib import suppress
from types import MappingProxyType

from pyiceberg.catalog import Catalog
from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError
from sqlglot import exp

from contracts_dagster.engines.duckdb.lakes.interface import Lake
from contracts_dagster.engines.iceberg.table import IcebergTable
from contracts_dagster.sources.iceberg import table_path
from contracts_dagster.sources.lake_errors import cause_of


class IcebergLake(Lake):
    title = "Iceberg"
    naming = "A SELECT names a table of its catalog as `namespace.table`, or one of its own namespace as `table`"
    comment_key = b"doc"
    spellings = MappingProxyType({"TINYINT": "INTEGER", "SMALLINT": "INTEGER"})

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog

    def open(self, name: exp.Table) -> IcebergTable:
        return IcebergTable(self.catalog, table_path(name.db, name.name))

    def place(self, name: exp.Table) -> str:
        return ".".join(table_path(name.db, name.name))

    def tables(self, schema: str) -> list[str]:
        try:
            return [path[-1] for path in self.catalog.list_tables(schema)]
        except NoSuchNamespaceError:
            return []

    def cause_of(self, error: BaseException) -> str:
        return cause_of(error, self.catalog.properties)

    def drop(self, name: exp.Table) -> None:
        # Another load may drop it too.
        with suppress(NoSuchTableError, FileNotFoundError):
            self.catalog.purge_table(table_path(name.db, name.name))
