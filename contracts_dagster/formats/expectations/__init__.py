"""Great Expectations suites, as the JSON that its file context stores. The library itself is not loaded."""

from contracts_dagster.formats.expectations.reader import read
from contracts_dagster.formats.expectations.writer import write

__all__ = ["read", "write"]
