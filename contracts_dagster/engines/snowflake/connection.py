"""Snowflake, on a connection that may be borrowed. Each statement carries its own settings, and changes none."""

import json
import math
import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa
from snowflake.connector import SnowflakeConnection, errors
from snowflake.connector.cursor import SnowflakeCursor
from sqlglot import exp
from sqlglot.errors import SqlglotError

from contracts_dagster.engines.interface import PlainStrings, rows_of
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.snowflake import variants
from contracts_dagster.engines.snowflake.dialect import DIALECT
from contracts_dagster.engines.snowflake.faults import reworded
from contracts_dagster.engines.snowflake.results import column_type, holds_json, parsed, table_of
from contracts_dagster.engines.snowflake.tables import Tables
from contracts_dagster.engines.target import Target
from contracts_dagster.engines.warehouse.connection import GRACE_SECONDS, Statement, Warehouse
from contracts_dagster.engines.warehouse.faults import Transient
from contracts_dagster.model import Column, EngineError, Op
from contracts_dagster.model.trees import Expr, call, spelled_type, text
from contracts_dagster.model.types import NESTED, ColumnType
from contracts_dagster.sources.source import Conversion

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")
_STAMPS = (exp.DataType.Type.TIMESTAMPTZ, exp.DataType.Type.TIMESTAMPNTZ, exp.DataType.Type.TIMESTAMPLTZ)
_CLOCK = "HH24:MI:SS.FF9"
SETTINGS = {
    "TIMEZONE": "UTC",
    "QUOTED_IDENTIFIERS_IGNORE_CASE": "false",
    # Or a result would be cut without a word.
    "ROWS_PER_RESULTSET": "0",
    "MULTI_STATEMENT_COUNT": "1",
    "PYTHON_CONNECTOR_QUERY_RESULT_FORMAT": "ARROW",
    **{f"{kind}_INPUT_FORMAT": "AUTO" for kind in ("DATE", "TIME", "TIMESTAMP")},
    # For casts to text, which by default keep only milliseconds.
    "BINARY_OUTPUT_FORMAT": "HEX",
    "DATE_OUTPUT_FORMAT": "YYYY-MM-DD",
    "TIME_OUTPUT_FORMAT": _CLOCK,
    "TIMESTAMP_NTZ_OUTPUT_FORMAT": f"YYYY-MM-DD {_CLOCK}",
    **{f"TIMESTAMP_{kind}_OUTPUT_FORMAT": f"YYYY-MM-DD {_CLOCK}TZH:TZM" for kind in ("LTZ", "TZ")},
}


class Snowflake(Warehouse, PlainStrings):
    """`log_in` gives the client. A table's name may be in any case: see `Tables`."""

    dialect = DIALECT
    spells_floats = False

    def __init__(self, target: Target, log_in: Callable[[], SnowflakeConnection], secrets: list[str]) -> None:
        super().__init__(target)
        self.secrets = [*secrets, *self.secrets]
        self.client = self.send("", lambda _: log_in())
        self.server_id = self.client.host, self.client.port, self.client.account
        self.tables = Tables(lambda sql: self.execute(sql).to_pylist())

    @contextmanager
    def session(self) -> Iterator[None]:
        # A table that was missing may have been built since.
        self.tables.known = {name: table for name, table in self.tables.known.items() if table}
        with super().session():
            yield

    def run(self, statement: Statement) -> pa.Table:
        if statement.writes:
            self.tables.known.clear()
        return self.with_cursor(statement, lambda cursor, how: table_of(cursor.execute(statement.sql, **how) or cursor))

    def with_cursor(self, statement: Statement, work: Callable[[SnowflakeCursor, dict[str, Any]], T]) -> T:
        """`work` is given the keywords that `execute` must be called with."""
        seconds = math.ceil(statement.seconds)
        own = {"QUERY_TAG": statement.tag_text, "STATEMENT_TIMEOUT_IN_SECONDS": str(seconds)}
        # `timeout` takes the place of the connection's `network_timeout`, at which the connector cancels a query.
        how = {"_statement_params": SETTINGS | own, "timeout": seconds + int(GRACE_SECONDS), "_no_retry": True}
        with closing(self.client.cursor(SnowflakeCursor)) as statement.handle:
            try:
                return work(statement.handle, how)
            except errors.Error as error:
                # Only the answer may have been lost, and the query would run on beside its next try.
                if isinstance(reworded(error), Transient):
                    with suppress(Exception):
                        self.cancel(statement)
                raise

    def cancel(self, statement: Statement) -> None:
        # By the id of its request, as the connector does on Ctrl-C. The query's own id comes only with its answer.
        if request := statement.handle and statement.handle._request_id:
            body = {"sqlText": statement.sql, "requestId": str(request)}
            assert self.client.rest
            self.client.rest.request(f"/queries/v1/abort-request?requestId={uuid.uuid4()}", body, _no_retry=True)

    def fault(self, error: Exception) -> EngineError:
        return reworded(error)

    def describe(self, query: exp.Query) -> Mapping[str, ColumnType]:
        sql = self.sql(query)
        columns = self.send(sql, lambda sent: self.with_cursor(sent, lambda cursor, how: cursor.describe(sql, **how)))
        return {each.name: column_type(each) for each in columns}

    def arrow(self, query: exp.Query) -> pa.Table:
        self.require_visible(query)
        return super().arrow(query)

    def require_visible(self, query: exp.Query) -> None:
        for table in (each for each in query.find_all(exp.Table) if isinstance(each.this, exp.Identifier)):
            if found := self.tables.find(table):
                found.refuse_policies(partial(_reads, query))

    def run_written(self, sql: str, seconds: float) -> list[tuple[Any, ...]]:
        def is_named(name: str) -> bool:
            return bool(re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", sql))

        for found in self.tables.known.values():
            if found and is_named(found.name.name):
                found.refuse_policies(is_named)
        return super().run_written(sql, seconds)

    def fetch(self, query: exp.Query) -> list[tuple[Any, ...]]:
        table = self.arrow(query)
        nested = list(map(holds_json, table.schema))
        return [tuple(parsed(v) if is_ else v for v, is_ in zip(row, nested, strict=True)) for row in rows_of(table)]

    def frame(self, query: exp.Query) -> "pd.DataFrame":
        from contracts_dagster.sources.database import to_pandas

        frame = to_pandas(table := self.arrow(query))
        for field in filter(holds_json, table.schema):
            frame[field.name] = list(map(parsed, table[field.name].to_pylist()))
        return frame

    def sql(self, tree: Expr) -> str:
        return super().sql(self._respelled(tree))

    def as_stored(self, tree: Expr) -> str:
        return super().as_stored(self._respelled(tree))

    def plain_columns(self, table: exp.Table) -> Mapping[str, Expr]:
        return found.plain if (found := self.tables.find(table)) else {}

    def refresh(self, table: exp.Table) -> None:
        self.tables.forget(table)

    def relations(self) -> list[tuple[str, str, bool]]:
        """Of namesakes in two databases, the view counts."""
        return sorted(self.tables.listed(), key=lambda row: row[2])

    def relations_of(self, table: exp.Table) -> list[tuple[str, str, bool]]:
        found = self.tables.find(table)
        return [(found.name.db, found.name.name, found.is_view)] if found else self.relations()

    def constant(self, value: object, type_: ColumnType) -> Expr:
        if type_.family in NESTED:
            return call("PARSE_JSON", None if value is None else text(json.dumps(value)))
        return super().constant(str(value) if isinstance(value, float) else value, type_)

    def as_hex(self, value: Expr) -> Expr:
        return call("HEX_ENCODE", value)

    def from_json(self, rows: Rows, name: str, declared: Column) -> Conversion:
        # Its question proves how a value in a VARIANT gets its type.
        self.dialect.require(Op.FIELD)
        found, structure = isinstance(rows.relation, exp.Table) and self.tables.find(rows.relation), None
        with suppress(SqlglotError):
            structure = exp.DataType.build(found.columns[name]["type"], "snowflake") if found else None
        return variants.conversion(name, declared, structure)

    def _respelled(self, tree: Expr) -> Expr:
        """With the names that its tables are stored under, and what sqlglot would not write as Snowflake reads it."""
        tree = tree.transform(variants.flattened)
        own = {each.alias for each in tree.find_all(exp.CTE)}
        for table in list(tree.find_all(exp.Table)):
            if isinstance(table.this, exp.Identifier) and (table.db or table.name not in own):
                alias = table.args.get("alias") or exp.TableAlias(this=table.this)
                table.args.update(self.tables.name(table).args)
                table.set("alias", alias if isinstance(table.parent, exp.From | exp.Join) else table.args.get("alias"))
        return tree.transform(_as_documented)


def _reads(query: exp.Query, name: str) -> bool:
    """A column that a subquery only hands on, or that a sample shows, decides nothing."""
    top = query.copy()  # Trees share their nodes, and only in a copy does each know its parent.

    def decides(value: exp.Column) -> bool:
        holder = value.parent
        handed_on = isinstance(holder, exp.Alias) and holder.alias == name and holder.parent is not top
        return not (handed_on or (holder is top and not top.args.get("distinct")))

    return any(each.name == name and decides(each) for each in top.find_all(exp.Column))


def _as_documented(node: Expr) -> Expr:
    """Timestamps get their usual names. sqlglot writes `\\a` and `\\v`, which Snowflake reads as letters."""
    if isinstance(node, exp.DataType) and node.is_type(*_STAMPS) and not node.expressions:
        return spelled_type(node.this.name.replace("TIMESTAMP", "TIMESTAMP_"))
    if not (isinstance(node, exp.Literal) and node.is_string and re.search("[\0\a\v]", node.name)):
        return node
    return exp.Var(this="'" + re.sub(r"[\0-\x1f'\\]", lambda found: f"\\x{ord(found[0]):02x}", node.name) + "'")
