"""dbt: exports model YAML, and imports from a manifest."""

from contracts_dagster.formats.dbt.reader import read, read_each
from contracts_dagster.formats.dbt.writer import write

__all__ = ["read", "read_each", "write"]
