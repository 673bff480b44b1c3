"""JSON Schema for one row. Any draft is imported."""

from contracts_dagster.formats.json_schema.reader import read
from contracts_dagster.formats.json_schema.writer import write

__all__ = ["read", "write"]
