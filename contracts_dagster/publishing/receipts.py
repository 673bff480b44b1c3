"""What keeps a retry from adding a load twice: a row for each load and partition, written in the load's transaction."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from datetime import datetime
from hashlib import sha256

from sqlglot import exp

from contracts_dagster.engines.interface import Connection
from contracts_dagster.engines.load_sql import LoadSql
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.writing import Addition
from contracts_dagster.model import EngineError, MissingTable, Table, folded
from contracts_dagster.model.trees import (
    Expr,
    any_of,
    binary,
    call,
    cast,
    column,
    count_rows,
    equal,
    named,
    subquery,
)
from contracts_dagster.publishing.quarantine import OWNER, SideTables

FORMAT = 1
_COLUMNS = {
    "format": "INTEGER",
    OWNER: "TEXT",
    "run_id": "TEXT",
    "root_run_id": "TEXT",
    "backfill_id": "TEXT",
    "partition_key": "TEXT",
    "loaded": "BIGINT",
    "digest": "TEXT",
    "diverted": "BIGINT",
    "diverted_rows": "TEXT",
    "failed": "TEXT",
    "published_at": "TIMESTAMPTZ",
}


@dataclass(frozen=True)
class Run:
    id: str
    root: str
    """The run that it retries or re-executes, however indirectly, or else its own id."""
    backfill: str | None = None
    """Set where a backfill launched it, which may try a partition again in a run that is no child of this one."""


@dataclass(frozen=True, kw_only=True)
class Receipt:
    run_id: str
    partition: str | None
    loaded: int = 0
    """Its rows, with those that were diverted."""
    digest: str | None = None
    """Of those rows. A replacement needs none."""
    diverted: int = 0
    diverted_rows: str = ""
    """The `row_tag` of each, joined by commas."""
    failed: Mapping[str, int] = field(default_factory=dict)
    """By check, the diverted rows that broke it."""


def earlier_receipts(connection: Connection, receipts: exp.Table, run: Run) -> dict[str | None, list[Receipt]]:
    """By partition, what the tries of this run have published, oldest first."""
    try:
        stored = {folded(name): column(name) for name in connection.describe(Rows(receipts).select())}
    except MissingTable:
        return {}
    ours = [
        equal(stored["root_run_id"], run.root),
        *([equal(stored["backfill_id"], run.backfill)] * bool(run.backfill)),
    ]
    names, found = [name for name in stored if name != "published_at"], defaultdict(list)
    query = Rows(receipts, any_of(ours)).select(*(stored[name] for name in names))
    for values in connection.fetch(query.order_by(stored["published_at"])):
        row = dict(zip(names, values, strict=True))
        if row["format"] != FORMAT:
            cause = (
                f"a receipt in {connection.sql(receipts)} has format {row['format']}, and this release reads {FORMAT}"
            )
            raise EngineError(f"{cause}. Upgrade contracts_dagster in this code location")
        row |= {"partition": row["partition_key"], "failed": json.loads(row["failed"])}
        found[row["partition"]].append(Receipt(**{name: row[name] for name in Receipt.__dataclass_fields__}))
    return dict(found)


def addition(sql: LoadSql, tables: SideTables, run: Run, written: Iterable[Receipt], now: datetime) -> Addition:
    shared = {"format": FORMAT, "root_run_id": run.root, "backfill_id": run.backfill, "published_at": now.isoformat()}
    shared[OWNER] = tables.schema
    stored = (shared | asdict(it) | {"partition_key": it.partition, "failed": json.dumps(it.failed)} for it in written)
    rows = [[None if row[name] is None else str(row[name]) for name in _COLUMNS] for row in stored]
    typed = [named(cast(column(name), type_), sql.stored_name(name)) for name, type_ in _COLUMNS.items()]
    query = Rows(subquery(sql.constants(list(_COLUMNS), rows), "receipt")).select(*typed)
    return Addition(rows=query, count=len(rows), target=tables.receipts)


def digest_of(connection: Connection, sql: LoadSql, table: Table, rows: Rows) -> tuple[int, str]:
    """The number of rows, and a hash of all but their volatile columns, in whatever order rows and columns come."""
    with connection.session():
        row, group = column("row"), call("substr", column("row"), 1, 2)
        hashed = Rows(
            subquery(rows.select(named(_hash(sql, table, connection.describe(rows.select())), "row")), "hashed")
        )
        # In groups, since the hashes of a large load would not fit in one string.
        groups = sorted(connection.fetch(hashed.select(sql.hash_of_all(row), count_rows()).group_by(group)))
    return sum(count for _, count in groups), sha256("".join(hash_ for hash_, _ in groups).encode()).hexdigest()[:32]


def row_tag(sql: LoadSql, table: Table, names: Iterable[str]) -> Expr:
    """An id for each row of a load that is the same in every attempt: a hash, and a number among equal rows."""
    own = call("substr", _hash(sql, table, names), 1, 16)
    # Any order will do, and Snowflake wants one.
    place = exp.Window(this=exp.RowNumber(), partition_by=[own.copy()], order=exp.Order(expressions=[own.copy()]))
    return binary(exp.DPipe, own, ":", cast(place, "TEXT"))


def _hash(sql: LoadSql, table: Table, names: Iterable[str]) -> Expr:
    volatile = {folded(declared.physical_name) for declared in table.columns if declared.volatile}
    return sql.row_hash([name for name in sorted(names) if folded(name) not in volatile])
