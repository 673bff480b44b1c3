"""The tables that are kept for a published one in the schema `contracts_quarantine`."""

import re
from datetime import datetime
from hashlib import sha256
from typing import Literal

from sqlglot import exp

from contracts_dagster.engines.interface import Connection, Writer
from contracts_dagster.model import QUARANTINE_SCHEMA
from contracts_dagster.model.trees import table_named

KEPT_LOADS = 3
"""How many rejected loads of each table stay in the quarantine."""


def quarantine(writer: Writer, staged: exp.Table, target: exp.Table, now: datetime) -> exp.Table:
    """Keeps a rejected load for `target` as it came, and drops the oldest copies beyond KEPT_LOADS."""
    prefix, suffix = "__".join(filter(None, (target.db, target.name))), f"__{now:%Y%m%d_%H%M%S_%f}"
    if writer.longest_name and len((prefix + suffix).encode()) > writer.longest_name:
        prefix = _hashed(prefix, prefix, writer.longest_name - len(suffix))
    kept, copy = table_named(prefix + suffix, QUARANTINE_SCHEMA), re.escape(prefix) + r"__\d{8}_\d{6}_\d{6}"
    earlier = sorted(
        name for name in writer.tables(QUARANTINE_SCHEMA) if re.fullmatch(copy, name) and name != kept.name
    )
    expired = earlier[: max(0, len(earlier) - KEPT_LOADS + 1)]
    writer.copy(staged, kept, [table_named(name, QUARANTINE_SCHEMA) for name in expired])
    return kept


def companion(
    connection: Connection, writer: Writer, target: exp.Table, kind: Literal["diverted", "receipts"]
) -> exp.Table:
    """`orders_diverted`, or `orders_diverted_in_shop` for a table outside the default schema. None is shared."""
    dialect = connection.dialect
    # On PostgreSQL, each role may find another table by one name.
    schema = (
        target.db or connection.fetch(exp.Select(expressions=[exp.CurrentSchema()]))[0][0] or dialect.default_schema
    )
    table, schema = (name if dialect.ddl.case_sensitive else name.lower() for name in (target.name, schema))
    place = "" if schema == dialect.default_schema else f"_in_{schema}"
    name = f"{table}_{kind}{place}"
    ambiguous = len(re.findall("_(?:diverted|receipts)(?=_in_|$)", name)) > 1
    if ambiguous or (writer.longest_name and len(name.encode()) > writer.longest_name):
        room = writer.longest_name and writer.longest_name - len(kind) - 1
        name = f"{_hashed(table, repr((schema, table)), room)}_{kind}"
    # In the table's own catalog, since one transaction writes both.
    return table_named(name, QUARANTINE_SCHEMA, target.catalog)


def _hashed(name: str, identity: str, most_bytes: int | None) -> str:
    start = name.encode()[: most_bytes and most_bytes - 9].decode(errors="ignore")
    return f"{start}_{sha256(identity.encode()).hexdigest()[:8]}"
