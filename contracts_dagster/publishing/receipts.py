"""What keeps a retry from adding a load twice: a row for each load and partition, written in the load's transaction."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from hashlib import sha256
from typing import Any

from sqlglot import exp

from contracts_dagster.engines.interface import Connection
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.writing import Addition
from contracts_dagster.model import EngineError, MissingTable, Table, folded
from contracts_dagster.model.trees import (
    Expr,
    any_of,
    as_tree,
    binary,
    call,
    cast,
    column,
    equal,
    identifier,
    named,
    subquery,
    text,
)
from contracts_dagster.publishing.quarantine import OWNER, Companions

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


def earlier_tries(connection: Connection, receipts: exp.Table, run: Run) -> dict[str | None, list[Receipt]]:
    """By partition, what the tries of this run have published, oldest first."""
    ours = [
        equal(column("root_run_id"), run.root),
        *([equal(column("backfill_id"), run.backfill)] * bool(run.backfill)),
    ]
    query, found = Rows(receipts, any_of(ours)).select().order_by(column("published_at")), defaultdict(list)
    try:
        names = [name for name in connection.describe(query) if name != "published_at"]
    except MissingTable:
        return {}
    for values in connection.fetch(query.select(*map(column, names), append=False)):
        row = dict(zip(names, values, strict=True))
        if row["format"] != FORMAT:
            cause = (
                f"a receipt in {connection.sql(receipts)} has format {row['format']}, and this release reads {FORMAT}"
            )
            raise EngineError(f"{cause}. Upgrade contracts_dagster in this code location")
        row |= {"partition": row["partition_key"], "failed": json.loads(row["failed"])}
        found[row["partition"]].append(Receipt(**{name: row[name] for name in Receipt.__dataclass_fields__}))
    return dict(found)


def addition(tables: Companions, run: Run, written: Iterable[Receipt], now: datetime) -> Addition:
    shared = {"format": FORMAT, "root_run_id": run.root, "backfill_id": run.backfill, "published_at": now.isoformat()}
    shared[OWNER] = tables.schema
    stored = (shared | asdict(it) | {"partition_key": it.partition, "failed": json.dumps(it.failed)} for it in written)
    rows: list[list[Any]] = [[row[name] for name in _COLUMNS] for row in stored]
    alias = exp.TableAlias(this=identifier("receipt"), columns=list(map(identifier, _COLUMNS)))
    values = exp.Values(expressions=[exp.Tuple(expressions=list(map(as_tree, row))) for row in rows], alias=alias)
    typed = [named(cast(column(name), type_), name) for name, type_ in _COLUMNS.items()]
    query = exp.Select(expressions=typed, from_=exp.From(this=values))
    return Addition(rows=query, count=len(rows), target=tables.receipts)


def digest_of(connection: Connection, table: Table, rows: Rows) -> tuple[int, str]:
    """The number of rows, and a hash of all but their volatile columns, in whatever order rows and columns come."""
    with connection.session():
        row, group = column("row"), call("substr", column("row"), 1, 2)
        hashed = Rows(subquery(rows.select(named(_hash(table, connection.describe(rows.select())), "row")), "hashed"))
        # In groups, since the hashes of a large load would not fit in one string.
        listed = exp.GroupConcat(this=exp.Order(this=row, expressions=[exp.Ordered(this=row)]), separator=text(""))
        groups = sorted(
            connection.fetch(hashed.select(call("md5", listed), exp.Count(this=exp.Star())).group_by(group))
        )
    return sum(count for _, count in groups), sha256("".join(hash_ for hash_, _ in groups).encode()).hexdigest()[:32]


def row_tag(table: Table, names: Iterable[str]) -> Expr:
    """Tells a row with these columns from the others of its load, also from equal ones, in each try alike."""
    own = call("substr", _hash(table, names), 1, 16)
    return binary(exp.DPipe, own, ":", cast(exp.Window(this=exp.RowNumber(), partition_by=[own.copy()]), "TEXT"))


def _hash(table: Table, names: Iterable[str]) -> Expr:
    volatile = {folded(declared.physical_name) for declared in table.columns if declared.volatile}
    return call("md5", _joined([*(_spelled(n) for n in sorted(names) if folded(n) not in volatile), text("")]))


def _spelled(name: str) -> Expr:
    """With its length, so that no two rows are spelled alike."""
    value = cast(column(name), "TEXT")
    return exp.Coalesce(
        this=binary(exp.DPipe, cast(call("length", value), "TEXT"), ":", value), expressions=[text("-")]
    )


def _joined(parts: Sequence[Expr]) -> Expr:
    half = len(parts) // 2
    return binary(exp.DPipe, _joined(parts[:half]), _joined(parts[half:])) if half else parts[0]
