"""A frame as a temporary table in PostgreSQL."""

import io
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import duckdb
from pyarrow import csv
from sqlglot import exp

from contracts_dagster.engines import staging
from contracts_dagster.engines.duckdb.connection import DuckDB
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.postgres.connection import Postgres, reported
from contracts_dagster.engines.postgres.types import TYPE_MAP
from contracts_dagster.model import EngineError, Table
from contracts_dagster.model.trees import (
    Expr,
    call,
    cast,
    cast_to,
    column,
    equal,
    identifier,
    number,
    table_named,
    text,
    when,
)
from contracts_dagster.model.types import TYPES, ColumnType
from contracts_dagster.model.types.widening import nearest_type
from contracts_dagster.sources.source import Source

LONGEST_NAME = 63
"""In bytes. PostgreSQL cuts a longer one short."""


@dataclass(frozen=True)
class _Transfer:
    """How one DuckDB column is sent to PostgreSQL."""

    type: str
    """Its type in PostgreSQL."""
    spelling: Expr
    """DuckDB's expression for the text that PostgreSQL reads."""


def upload(connection: Postgres, data: object, table: Table, name: str) -> Source:
    def copy(local: DuckDB, query: exp.Select, its_name: str) -> exp.Table:
        return copy_rows(local, connection, query, temporary(its_name))

    return staging.upload(data, table, name, copy, partial(_look_up, connection))


def temporary(name: str) -> exp.Table:
    return table_named(name, "pg_temp")


def copy_rows(local: DuckDB, connection: Postgres, query: exp.Select, target: exp.Table) -> exp.Table:
    """Creates a table in PostgreSQL with the rows of a query in DuckDB."""
    rows, stored = Rows(query.subquery("leaving")), local.describe(query)
    transfers = {name: _transfer(column(name), type_) for name, type_ in stored.items()}
    _refuse_losses(local, rows, stored)
    definitions = ", ".join(f"{connection.sql(identifier(name))} {each.type}" for name, each in transfers.items())
    connection.run(f"CREATE TABLE {connection.sql(target)} ({definitions})")
    spelled = rows.select(*(each.spelling for each in transfers.values()))
    with reported(), connection.run("SELECT").copy(f"COPY {connection.sql(target)} FROM STDIN (FORMAT csv)") as copy:
        for block in _blocks(local, spelled):
            copy.write(block)
    # Nothing else gathers the statistics of a temporary table.
    connection.run(f"ANALYZE {connection.sql(target)}")
    return target


def _blocks(local: DuckDB, query: exp.Select) -> Iterator[bytes]:
    try:
        for batch in local.client.sql(local.sql(query)).arrow(100_000):
            csv.write_csv(batch, block := io.BytesIO(), csv.WriteOptions(include_header=False))
            yield block.getvalue()
    except duckdb.Error as error:
        raise EngineError(str(error), quotes_data=True) from error


def _refuse_losses(local: DuckDB, rows: Rows, stored: Mapping[str, ColumnType]) -> None:
    for name, type_ in stored.items():
        if len(name.encode()) > LONGEST_NAME:
            raise EngineError(f"the name of the column {name} is over PostgreSQL's {LONGEST_NAME} bytes. Shorten it")
        nanos = exp.Mod(this=call("nanosecond", column(name)), expression=number(1000))
        if type_.nanoseconds and local.has_row(rows.only(exp.NEQ(this=nanos, expression=number(0)))):
            raise EngineError(f"{name} has nanoseconds, and PostgreSQL keeps microseconds. Round it first")


def _look_up(connection: Postgres, table: exp.Table, name: str) -> Callable[[str], Expr]:
    written = column(staging.WRITTEN)
    connection.run(f"CREATE INDEX ON {connection.sql(table)} USING hash ({connection.sql(written)})")
    same = exp.EQ(this=written, expression=cast_to(column(name), "TEXT"))
    return lambda wanted: exp.Subquery(this=Rows(table).select(column(wanted), where=same))


def _transfer(value: Expr, stored: ColumnType) -> _Transfer:
    if stored.family == "array" and stored.item and stored.item.family not in ("array", "object", "map"):
        item = _transfer(column("item"), stored.item)
        escaped = call("regexp_replace", item.spelling, text(r'["\\]'), text(r"\\\0"), text("g"))
        quoted = exp.Coalesce(this=_joined(text('"'), escaped, text('"')), expressions=[text("NULL")])
        items = call("list_transform", value, exp.Lambda(this=quoted, expressions=[identifier("item")], colon=True))
        # DuckDB 1.4 joins no items to NULL.
        inside = when(equal(call("len", value), 0), "", call("array_to_string", items, ","))
        return _Transfer(f"{item.type}[]", _joined(text("{"), inside, text("}")))
    if stored.family in ("array", "object", "map", "json"):
        return _Transfer("JSONB", _without_nan(cast(call("to_json", value), "TEXT")))
    # Nanoseconds were refused before. Every integer beyond a BIGINT gets the same type, so that loads agree.
    wanted = TYPES["int128"] if stored.word == "uint64" else replace(stored, nanoseconds=False)
    type_ = TYPE_MAP.spell(nearest_type(wanted, TYPE_MAP))
    if type_ == "BYTEA":
        return _Transfer(type_, _joined(text("\\x"), call("hex", value)))
    if type_ in ("DATE", "TIMESTAMP", "TIMESTAMPTZ"):
        # DuckDB writes the era before the time, and in brackets.
        return _Transfer(type_, call("regexp_replace", cast(value, "TEXT"), text(r" \(BC\)(.*)"), text(r"\1 BC")))
    return _Transfer(type_, cast(value, "TEXT"))


def _joined(*parts: Expr) -> Expr:
    return parts[0] if len(parts) == 1 else exp.DPipe(this=parts[0], expression=_joined(*parts[1:]))


def _without_nan(json: Expr) -> Expr:
    """DuckDB writes NaN into JSON, and it means NULL. No control character is in JSON, so one can serve as a mark."""
    marked = call("regexp_replace", json, text(r'("(?:[^"\\]|\\.)*")|(NaN)'), text("\\1\x01\\2"), text("g"))
    mended = call("replace", call("replace", marked, text("\x01NaN"), text("null")), text("\x01"), text(""))
    return when(call("contains", json, text("NaN")), mended, json)
