"""What is kept for a published table in `contracts_quarantine`, which is a schema or a folder."""

import re
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from pathlib import Path

from sqlglot import exp

from contracts_dagster.engines.interface import Connection
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.writing import Writer
from contracts_dagster.model import QUARANTINE_SCHEMA, MissingTable, match_names
from contracts_dagster.model.trees import cast, column, limited, named, table_named

KEPT_LOADS = 3
"""How many rejected loads of each table stay in the quarantine."""
OWNER = "table_schema"


def quarantine(writer: Writer, staged: exp.Table, target: exp.Table, now: datetime) -> exp.Table:
    """Keeps a rejected load for `target` as it came, and drops the oldest copies beyond KEPT_LOADS."""
    prefix, suffix = "__".join(filter(None, (target.db, target.name))), f"__{now:%Y%m%d_%H%M%S_%f}"
    if writer.longest_name and len((prefix + suffix).encode()) > writer.longest_name:
        prefix = _hashed(prefix, prefix, writer.longest_name - len(suffix))
    kept = writer.quarantined(writer.load_sql.stored_name(prefix + suffix))
    copy = re.escape(kept.name.removesuffix(suffix)) + r"__\d{8}_\d{6}_\d{6}"
    earlier = sorted(
        name for name in writer.tables(QUARANTINE_SCHEMA) if re.fullmatch(copy, name) and name != kept.name
    )
    expired = earlier[: max(0, len(earlier) - KEPT_LOADS + 1)]
    writer.copy(staged, kept, list(map(writer.quarantined, expired)))
    return kept


def quarantine_file(connection: Connection, staged: exp.Table, folder: Path, now: datetime) -> Path:
    """The same where there is no database: a Parquet file, in a folder that has only the loads of one table."""
    import pyarrow.parquet as pq

    with connection.session():
        fields = connection.arrow(limited(Rows(staged).select(), 0)).schema
        # Parquet has no such types, and their text loses nothing.
        unfit = {it.name for it in fields if re.search(r"\b(month_day_nano_interval|\w+_union)\b", str(it.type))}
        parts = (named(cast(column(name), "TEXT"), name) if name in unfit else column(name) for name in fields.names)
        rows = connection.arrow(Rows(staged).select(*parts))
    folder.mkdir(parents=True, exist_ok=True)
    kept = folder / f"{now:%Y%m%d_%H%M%S_%f}.parquet"
    pq.write_table(rows, unfinished := kept.with_suffix(".part"))
    unfinished.replace(kept)
    earlier = sorted(it for it in folder.iterdir() if re.fullmatch(r"[\d_]{22}\.(parquet|part)", it.name) and it < kept)
    for expired in earlier[: max(0, len(earlier) - KEPT_LOADS + 1)]:
        expired.unlink(missing_ok=True)
    return kept


@dataclass(frozen=True)
class SideTables:
    """The tables in the quarantine that the loads of one table add to."""

    diverted: exp.Table
    receipts: exp.Table
    schema: str
    """That of the loaded table. Each receipt has it, under OWNER."""


def side_tables(connection: Connection, writer: Writer, target: exp.Table) -> SideTables:
    """`orders_diverted`, or `orders_diverted_in_shop` if an `orders` of another schema has taken that name.

    Writers let the loads of tables of one name take turns, so two cannot take it at once.
    """
    dialect, stored = connection.dialect, writer.load_sql.stored_name
    # On PostgreSQL, each role may find another table by one name.
    current = exp.Select(expressions=[exp.CurrentSchema()])
    found = writer.schema_of(target) or connection.fetch(current)[0][0] or dialect.default_schema
    keep_case = dialect.ddl.case_sensitive or writer.tables_keep_case
    table, schema = (name if keep_case else name.lower() for name in (target.name, found))

    def named_for(place: str) -> SideTables:
        names = (_side_table_name(table, kind, place, writer.longest_name) for kind in ("diverted", "receipts"))
        # In the table's own catalog, since one transaction writes both.
        diverted, receipts = (table_named(stored(name), stored(QUARANTINE_SCHEMA), target.catalog) for name in names)
        return SideTables(diverted, receipts, schema)

    plain, placed = named_for(""), named_for(f"_in_{schema}")
    is_free = _owner(connection, placed.receipts) is None and _owner(connection, plain.receipts) in (None, schema)
    return plain if is_free else placed


def _owner(connection: Connection, receipts: exp.Table) -> str | None:
    try:
        owner = match_names([OWNER], connection.describe(Rows(receipts).select())).get(OWNER, OWNER)
    except MissingTable:
        return None
    return next((schema for (schema,) in connection.fetch(limited(Rows(receipts).select(column(owner)), 1))), None)


def _side_table_name(table: str, kind: str, place: str, longest: int | None) -> str:
    name = f"{table}_{kind}{place}"
    ambiguous = len(re.findall("_(?:diverted|receipts)(?=_in_|$)", name)) > 1
    if ambiguous or (longest and len(name.encode()) > longest):
        return f"{_hashed(table, repr((place, table)), longest and longest - len(kind) - 1)}_{kind}"
    return name


def _hashed(name: str, identity: str, most_bytes: int | None) -> str:
    start = name.encode()[: most_bytes and most_bytes - 9].decode(errors="ignore")
    return f"{start}_{sha256(identity.encode()).hexdigest()[:8]}"
