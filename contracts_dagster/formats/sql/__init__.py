"""SQL: exports CREATE TABLE, and imports the tables that a script creates."""

from contracts_dagster.formats.sql.reader import read
from contracts_dagster.formats.sql.writer import write

__all__ = ["read", "write"]
