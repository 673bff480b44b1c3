"""PostgreSQL, on a psycopg connection that is borrowed. An audit reads one snapshot, and can write nothing."""

import re
import struct
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import psycopg
from psycopg import errors
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row
from sqlglot import exp

from contracts_dagster.engines.interface import BATCH_ROWS, PlainStrings, text_batch
from contracts_dagster.engines.measures import EXAMPLES, Rows
from contracts_dagster.engines.postgres import json_columns
from contracts_dagster.engines.postgres.dialect import DIALECT
from contracts_dagster.engines.postgres.types import Types, arrow_column, is_plain, plain
from contracts_dagster.engines.proofs import prove
from contracts_dagster.model import Column, EngineError, MissingTable, Op, RuleTimeout, Unavailable
from contracts_dagster.model.trees import Expr, call, cast_to, collated, column, identifier, text
from contracts_dagster.model.types import ColumnType
from contracts_dagster.sources.source import Conversion

if TYPE_CHECKING:
    import pyarrow as pa

SETTINGS = {
    "TimeZone": "UTC",
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    "extra_float_digits": "1",
    "standard_conforming_strings": "on",
    "transform_null_equals": "off",
    "array_nulls": "on",
    # An error, where a policy would hide rows from the count without a word.
    "row_security": "off",
    # Compiling a thousand aggregates takes longer than running them.
    "jit": "off",
}
_COLUMNS = """
SELECT attname, atttypid, atttypmod, coalesce(collname NOT IN ('default', 'C'), false)
FROM pg_catalog.pg_attribute LEFT JOIN pg_catalog.pg_collation c ON c.oid = attcollation
WHERE attrelid = pg_catalog.to_regclass(%s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_UNICODE = ("pg_c_utf8", "C.utf8", "C.UTF-8", "und-x-icu", "default")
# Classes of SQLSTATE whose words come from the query or the server, never from a row.
_WITHOUT_DATA = ("08", "0A", "25", "2B", "3D", "3F", "40", "42", "53", "55", "57")
FROM_USER_TABLES = """FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
        AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'"""


class _Single(Loader):
    """The value of a `real` itself, as other engines give it, and not the double nearest to its shortest spelling."""

    def load(self, data: Buffer) -> float:
        return float(struct.unpack("f", struct.pack("f", float(bytes(data))))[0])


class Postgres(PlainStrings):
    """`audit(Postgres(connection), ...)`. Inside a transaction it works under a savepoint, and sees its rows."""

    def __init__(self, client: "psycopg.Connection[Any]") -> None:
        self.client = client
        self.dialect = replace(DIALECT, ops={**DIALECT.ops, Op.CHAR_LENGTH: self._length, Op.UNICODE: self._in_unicode})
        self.server_id = client.info.host, client.info.port, client.info.dbname
        self._types: Types | None = None
        self._tables: dict[str, Mapping[str, Expr]] = {}

    @contextmanager
    def session(self) -> Iterator[None]:
        if self._types:
            yield
            return
        with reported():
            ours = self.client.info.transaction_status == TransactionStatus.IDLE
            with self.client.transaction(force_rollback=True):
                self.run(f"SET TRANSACTION {'ISOLATION LEVEL REPEATABLE READ, ' * ours}READ ONLY")
                self.configure(SETTINGS)
                self._types, self._tables = Types(self.execute), {}
                try:
                    prove(self)
                    yield
                finally:
                    self._types = None

    def configure(self, settings: Mapping[str, str]) -> None:
        """Until the transaction or the savepoint ends."""
        calls = ", ".join(["pg_catalog.set_config(%s, %s, true)"] * len(settings))
        self.run(f"SELECT {calls}", [part for pair in settings.items() for part in pair])

    def run(self, sql: str, values: Sequence[object] | None = None) -> "psycopg.Cursor[tuple[Any, ...]]":
        """With a plain cursor and tuples, whatever factories the connection's owner has set."""
        if "\0" in sql:
            raise EngineError("it holds the character U+0000, which PostgreSQL cannot take")
        with reported():
            cursor = psycopg.Cursor(self.client, row_factory=tuple_row)
            cursor.adapters.register_loader("float4", _Single)
            return cursor.execute(sql, values, prepare=False)

    def execute(self, sql: str, values: Sequence[object] | None = None) -> list[tuple[Any, ...]]:
        """Under a savepoint, so that a failure leaves the transaction usable."""
        with reported(), self.client.transaction(force_rollback=True):
            return self.run(sql, values).fetchall()

    def describe(self, query: exp.Query) -> Mapping[str, ColumnType]:
        with self.session(), reported(), self.client.transaction(force_rollback=True):
            return dict(self._columns(self.run(f"SELECT * FROM ({self.sql(query)}) AS described LIMIT 0")))

    def fetch(self, query: exp.Query) -> list[tuple[Any, ...]]:
        with self.session(), reported(), self.client.transaction(force_rollback=True):
            cursor = self.run(self.sql(query))
            nested = [(stored.item or stored).family == "object" for _, stored in self._columns(cursor)]
            if not any(nested):
                return cursor.fetchall()
            # The driver would give a composite value as one string.
            names = [f"c{position}" for position in range(len(nested))]
            rows = exp.Subquery(this=query, alias=exp.TableAlias(this="fetched", columns=list(map(identifier, names))))
            parts = (call("to_jsonb", column(n)) if is_ else column(n) for n, is_ in zip(names, nested, strict=True))
            return self.run(self.sql(Rows(rows).select(*parts))).fetchall()

    def arrow(self, query: exp.Query) -> "pa.Table":
        import pyarrow as pa

        with self.session():
            types, rows = self.describe(query), self.fetch(query)
        try:
            columns = [arrow_column([row[i] for row in rows], stored) for i, stored in enumerate(types.values())]
        except pa.ArrowException as error:
            raise EngineError(f"a column holds values of several types: {error}", quotes_data=True) from error
        return pa.table(columns, names=list(types))

    def batches(self, query: exp.Query) -> Generator["pa.RecordBatch"]:
        with self.session(), reported(), self.client.transaction(force_rollback=True):
            # By default a cursor is planned for its first rows.
            self.configure({"cursor_tuple_fraction": "1"})
            self.run(f"DECLARE contracts_batches NO SCROLL CURSOR FOR {self.sql(query)}")
            while rows := self.run(f"FETCH {BATCH_ROWS} FROM contracts_batches").fetchall():
                yield text_batch(rows)

    def run_rule(self, query: exp.Query, seconds: float) -> list[tuple[Any, ...]]:
        return self.run_written(self.as_stored(query), seconds)

    def run_written(self, sql: str, seconds: float) -> list[tuple[Any, ...]]:
        with self.session(), reported(), self.client.transaction(force_rollback=True):
            self.configure({"statement_timeout": str(max(1, round(seconds * 1000)))})
            try:
                return self.run(f"SELECT * FROM ({sql}) AS rule LIMIT {EXAMPLES}").fetchall()
            except EngineError as error:
                if isinstance(error.__cause__, errors.QueryCanceled):
                    raise RuleTimeout(seconds) from None
                if isinstance(error.__cause__, psycopg.OperationalError) and not error.quotes_data:
                    raise Unavailable(str(error)) from error
                raise

    def plain_columns(self, table: exp.Table) -> Mapping[str, Expr]:
        with self.session():
            assert self._types
            if (name := self.sql(table)) not in self._tables:
                found = [(n, self._types.stored(*type_), own) for n, *type_, own in self.execute(_COLUMNS, [name])]
                self._tables[name] = {
                    n: column(n) if is_plain(stored) and not own else plain(column(n), stored)
                    for n, stored, own in found
                }
            return self._tables[name]

    def constant(self, value: object, type_: ColumnType) -> Expr:
        if type_.family in ("object", "map"):
            raise EngineError("only a type that is created can name the fields of a composite value")
        return super().constant(value, type_)

    def relations(self) -> list[tuple[str, str, bool]]:
        return self.execute(f"SELECT n.nspname, c.relname, c.relkind = 'v' {FROM_USER_TABLES}")

    def compiles(self, pattern: str) -> bool:
        # In any other encoding, the numbers in a pattern are not code points.
        return self._encoding == "UTF8" and super().compiles(pattern)

    def among(self, value: Expr, strings: Sequence[str]) -> Expr:
        items = ",".join('"' + re.sub(r'["\\]', r"\\\g<0>", string) + '"' for string in strings)
        return exp.Paren(this=exp.EQ(this=value, expression=call("ANY", cast_to(text(f"{{{items}}}"), "TEXT[]"))))

    def as_hex(self, value: Expr) -> Expr:
        return call("encode", value, "hex")

    def _length(self, value: Expr) -> Expr:
        if self._encoding == "SQL_ASCII":
            return call("length", call("convert_to", value, text("SQL_ASCII")), text("UTF8"))
        return call("length", value)

    def from_json(self, rows: Rows, name: str, declared: Column) -> Conversion | None:
        return json_columns.conversion(self.fetch, rows, name, declared)

    def _in_unicode(self, value: Expr) -> Expr:
        return collated(cast_to(value, "TEXT"), self._unicode)

    @property
    def _encoding(self) -> str | None:
        with reported():
            return self.client.info.parameter_status("server_encoding")

    @cached_property
    def _unicode(self) -> str:
        usable = "SELECT collname FROM pg_catalog.pg_collation WHERE collname = ANY(%s)"
        names = {name for (name,) in self.execute(usable, [list(_UNICODE)])} if self._encoding == "UTF8" else set()
        return next((name for name in _UNICODE if name in names), "default")

    def _columns(self, cursor: "psycopg.Cursor[Any]") -> list[tuple[str, ColumnType]]:
        result, types = cursor.pgresult, self._types
        assert result and types
        found = enumerate(cursor.description or ())
        return [(each.name, types.stored(each.type_code, result.fmod(i))) for i, each in found]


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        words = " ".join((error.diag.message_primary or str(error)).split())[:500]
        if isinstance(error, errors.UndefinedTable) and (name := re.fullmatch('relation "(.*)" does not exist', words)):
            raise MissingTable(f"the table {name[1]} does not exist") from error
        # In another language than English, only the code tells.
        kind = MissingTable if isinstance(error, errors.UndefinedTable) and "FROM" not in words else EngineError
        raise kind(words, quotes_data=not (error.sqlstate or "").startswith(_WITHOUT_DATA)) from error
