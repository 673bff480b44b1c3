"""Publishes to Snowflake, where any DDL commits the open transaction. So none is sent between BEGIN and its end."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import IO, Any

import pyarrow as pa
from sqlglot import exp

from contracts_dagster.engines.fitting import Layout, SqlType, StoredColumn, first_sign
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.snowflake.casts import SnowflakeCasts, SnowflakeSql
from contracts_dagster.engines.snowflake.connection import Snowflake
from contracts_dagster.engines.snowflake.tables import MOST_SHOWN
from contracts_dagster.engines.warehouse.faults import Transient
from contracts_dagster.engines.warehouse.storage import Kind, Step, Storage, not_a_table
from contracts_dagster.engines.warehouse.upload import is_bytes, is_text
from contracts_dagster.engines.warehouse.writer import WarehouseWriter
from contracts_dagster.model import EngineError, MissingTable
from contracts_dagster.model.names import upper_if_bare
from contracts_dagster.model.trees import (
    Expr,
    all_of,
    call,
    cast_to,
    column,
    dotted,
    is_null,
    table_named,
    text,
)
from contracts_dagster.model.types import TYPES

# By default the string `\N` would be loaded as NULL, and bytes as text.
_COPY_OPTIONS = (
    "FILE_FORMAT = (TYPE = PARQUET USE_VECTORIZED_SCANNER = TRUE USE_LOGICAL_TYPE = TRUE BINARY_AS_TEXT = FALSE "
    "NULL_IF = ()) MATCH_BY_COLUMN_NAME = CASE_SENSITIVE ON_ERROR = ABORT_STATEMENT PURGE = TRUE"
)
_PLAIN = (
    (pa.types.is_boolean, pa.bool_(), "BOOLEAN"),
    (pa.types.is_uint64, pa.decimal128(38, 0), "NUMBER(38,0)"),
    (pa.types.is_integer, pa.int64(), "NUMBER(38,0)"),
    (pa.types.is_floating, pa.float64(), "FLOAT"),
    (pa.types.is_date, pa.date32(), "DATE"),
    (is_bytes, pa.binary(), "BINARY"),
    (is_text, pa.string(), "VARCHAR"),
)


class SnowflakeWriter(WarehouseWriter):
    longest_name = 255

    def __init__(self, connection: Snowflake) -> None:
        super().__init__(_Storage(connection))


class _Storage(Storage):
    connection: Snowflake

    def __init__(self, connection: Snowflake) -> None:
        super().__init__(connection)
        self.casts, self.load_sql = SnowflakeCasts(connection), SnowflakeSql(self)
        self._database = ""
        """The target's, as it is stored."""

    def placed(self, table: exp.Table) -> exp.Table:
        # This raises if nothing names a database.
        self.connection.tables.find(table)
        database, schema = (_exactly(name or "") for name in self.connection.tables.home)
        return table_named(table.name, table.db or schema, table.catalog or database)

    def require_schemas(self) -> None:
        connection = self.connection
        wanted = [connection.tables.name(each) for each in (self.target, self.quarantined("any"))]
        self._database = wanted[0].catalog
        shown = self._show(f"TERSE SCHEMAS IN DATABASE {table_named(self._database).sql('snowflake')}")
        # Even with IF NOT EXISTS, it takes the right to create schemas.
        for schema in sorted({_schema(each) for each in wanted if each.db not in {row["name"] for row in shown}}):
            self.run(f"CREATE SCHEMA IF NOT EXISTS {schema}")
            # The new schema has become the session's, and would be taken for that of a SELECT's tables.
            if database := connection.tables.home[0]:
                with suppress(MissingTable):
                    self.run(f"USE SCHEMA {table_named(connection.tables.home[1], database).sql('snowflake')}")

    def names_beside(self, table: exp.Table) -> list[str]:
        with suppress(MissingTable):
            schema = _schema(self.connection.tables.name(table))
            return [row["name"] for row in self._show(f"TERSE TABLES IN SCHEMA {schema} LIMIT {MOST_SHOWN}")]
        return []

    def layout(self, table: exp.Table) -> Layout:
        if (found := self.connection.tables.find(table)) is None:
            raise MissingTable(f"the table {dotted(table)} does not exist")
        like = text(found.name.name.replace("\\", "_")).sql("snowflake")
        shown = self._show(f"TABLES LIKE {like} IN SCHEMA {_schema(found.name)}")
        own = next((row for row in shown if row["name"] == found.name.name), None)
        if own is None or "Y" in (own.get("is_dynamic"), own.get("is_external"), own.get("is_event")):
            raise not_a_table(table)
        types, columns = self.connection.describe(Rows(table).select()), {}
        for name, row in found.columns.items():
            stored = TYPES["json"] if row["type"].startswith("VECTOR") else types[name]
            columns[name] = StoredColumn(
                name=name,
                type=SqlType(row["type"].partition(" COLLATE ")[0], replace(stored, name=row["type"])),
                generated=row["kind"] != "COLUMN" or bool(row.get("expression")),
                annotated=any(row.get(key) for key in ("comment", "policy name", "privacy domain")),
            )
        rows = found.columns.values()
        signs = {
            "a constraint": any(row["null?"] == "N" or "Y" in (row["primary key"], row["unique key"]) for row in rows),
            "a default": any(row["default"] for row in rows),
            "a generated column": any(each.generated for each in columns.values()),
            "a clustering key": own.get("cluster_by"),
            "a row access policy": found.has_row_policy,
        }
        return Layout(Rows(table), columns, first_sign(signs))

    def require_writable(self, table: exp.Table, read: Sequence[str] | None) -> None:
        """The connection refuses to read a table whose policies may hide rows, or the columns that are asked for."""
        if read:
            self.connection.has_row(Rows(table, all_of([exp.false(), *(is_null(column(name)) for name in read)])))

    def run(self, statement: str) -> None:
        """Keeps the cache of tables, which the connection would clear: each takes three statements to find again."""
        tables, alters = self.connection.tables, statement.startswith(("ALTER", "DROP"))
        try:
            self._send(statement)
        finally:
            known = ((name, it) for name, it in tables.known.items() if it)
            tables.known = {name: it for name, it in known if not (alters and it.name.sql("snowflake") in statement)}

    def scratch_statement(self, kind: Kind, table: exp.Table, definition: str) -> str:
        return f"CREATE TEMPORARY {kind} {self._in_quarantine(table)} {definition}"

    def drop(self, table: exp.Table, kind: Kind = "TABLE") -> None:
        is_scratch = (kind, table) in self.scratches
        self.run(f"DROP {kind} IF EXISTS {self._in_quarantine(table) if is_scratch else self.sql(table)}")

    def sent_as(self, type_: pa.DataType) -> tuple[pa.DataType, str] | None:
        if pa.types.is_decimal(type_):
            return type_, f"NUMBER({type_.precision},{type_.scale})"
        if pa.types.is_timestamp(type_):
            unit = "ns" if type_.unit == "ns" else "us"
            return pa.timestamp(unit, type_.tz and "UTC"), f"TIMESTAMP_{'TZ' if type_.tz else 'NTZ'}(9)"
        if pa.types.is_time(type_):
            return pa.time64("ns" if type_.unit == "ns" else "us"), "TIME(9)"
        return next(((sent, spelling) for test, sent, spelling in _PLAIN if test(type_)), None)

    def parsed(self, json: Expr, family: str) -> Expr:
        spelling = {"array": "ARRAY", "object": "OBJECT", "map": "OBJECT"}.get(family, "VARIANT")
        return cast_to(call("PARSE_JSON", json), spelling)

    def receive(self, table: exp.Table, files: Iterable[IO[bytes]]) -> None:
        """By way of the table's own stage, which ends with it."""
        stored, sent = self.connection.tables.name(table), 0
        stage = text(f"@{_schema(stored)}.%{stored.name}").sql("snowflake")
        for sent, file in enumerate(files, 1):
            self._send(f"PUT 'file://part_{sent}.parquet' {stage} AUTO_COMPRESS = FALSE", file_stream=file)
        if sent:
            self.run(f"COPY INTO {self.sql(table)} FROM {stage} {_COPY_OPTIONS}")

    def transact(self, steps: Sequence[Step]) -> None:
        is_committing = False
        try:
            self._send("BEGIN TRANSACTION")
            for step in steps:
                if self._send(step.sql) != step.rows and step.fault:
                    raise step.fault
            is_committing = True
            self._send("COMMIT")
        except BaseException as error:
            if isinstance(error, Transient) and not is_committing:
                # The statement may still be on its way, and after a ROLLBACK it would be committed alone.
                self._end_session()
            else:
                self._roll_back()
            raise

    def replace_all(self, table: exp.Table, columns: str, query: str) -> list[str]:
        # Unlike DELETE, it also removes the rows that a policy hides.
        return [f"INSERT OVERWRITE INTO {self.sql(table)} ({columns}) {query}"]

    def alter(self, table: exp.Table, added: Mapping[str, SqlType], retyped: Mapping[str, SqlType]) -> None:
        assert not retyped
        if added:
            self.run(f"ALTER TABLE {self.sql(table)} ADD COLUMN {', '.join(self.defined(added))}")

    def drop_columns(self, table: exp.Table, names: Sequence[str]) -> None:
        self.run(f"ALTER TABLE {self.sql(table)} DROP COLUMN {', '.join(map(self.quoted, names))}")

    def rename(self, table: exp.Table, to: exp.Table) -> None:
        self.run(f"ALTER TABLE {self.sql(table)} RENAME TO {self.sql(to)}")

    def _in_quarantine(self, table: exp.Table) -> str:
        """A name of our own, which need not be looked up."""
        return table_named(table.name, table.db, self._database).sql("snowflake")

    def _roll_back(self) -> None:
        """A failed statement leaves the transaction open, and the next DROP would commit what came before it."""
        try:
            self._send("ROLLBACK")
        except BaseException as error:
            self._end_session()
            if not isinstance(error, EngineError):
                raise

    def _end_session(self) -> None:
        """Nothing can commit its transaction afterwards, even if the server is not reached."""
        client = self.connection.client
        client.close(retry=False)
        # The connector hides a failure to log out, and stays open.
        if client.rest:
            client.rest.close()

    def _send(self, sql: str, **options: Any) -> int | None:
        """The number of rows that it has changed."""

        def work(cursor: Any, how: dict[str, Any]) -> int | None:
            cursor.execute(sql, **how, **options)
            return cursor.rowcount  # type: ignore[no-any-return]

        return self.connection.send(sql, partial(self.connection.with_cursor, work=work), writes=True)

    def _show(self, what: str) -> list[dict[str, Any]]:
        return self.connection.execute(f"SHOW {what}").to_pylist()  # type: ignore[no-any-return]


def _schema(stored: exp.Table) -> str:
    return table_named(stored.db, stored.catalog).sql("snowflake")


def _exactly(name: str) -> str:
    """A stored name, such that the connection does not take it for one in upper case."""
    return name if name == upper_if_bare(name) else f'"{name}"'
