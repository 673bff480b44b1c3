"""Rejected loads are kept as they came, in a schema of their own."""

from datetime import datetime
from hashlib import sha256

from sqlglot import exp

from contracts_dagster.engines.interface import Writer
from contracts_dagster.model.names import QUARANTINE_SCHEMA
from contracts_dagster.model.trees import table_named

KEPT_LOADS = 3
"""Of each table."""


def quarantine(writer: Writer, staged: exp.Table, target: exp.Table, now: datetime) -> exp.Table:
    """Copies a load that was meant for `target`, and drops the oldest copies beyond KEPT_LOADS."""
    prefix, suffix = "__".join(filter(None, (target.db, target.name))), f"__{now:%Y%m%d_%H%M%S_%f}"
    if writer.longest_name and len((prefix + suffix).encode()) > writer.longest_name:
        start = prefix.encode()[: writer.longest_name - len(suffix) - 9].decode(errors="ignore")
        prefix = f"{start}_{sha256(prefix.encode()).hexdigest()[:8]}"
    kept = table_named(prefix + suffix, QUARANTINE_SCHEMA)
    earlier = sorted(n for n in writer.tables(QUARANTINE_SCHEMA) if n[: -len(suffix)] == prefix and n != kept.name)
    expired = earlier[: max(0, len(earlier) - KEPT_LOADS + 1)]
    writer.copy(staged, kept, [table_named(name, QUARANTINE_SCHEMA) for name in expired])
    return kept
