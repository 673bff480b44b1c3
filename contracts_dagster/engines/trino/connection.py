"""Trino's connection. It refuses a table or a column that its access control shows this user only in part."""

import tempfile
from collections.abc import Collection, Generator, Mapping
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

from sqlglot import exp
from trino.dbapi import Connection as Client

from contracts_dagster.engines.interface import BATCH_ROWS, rows_of, text_batch
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.target import Target
from contracts_dagster.engines.trino.dialect import DIALECT, FLAVOR
from contracts_dagster.engines.trino.faults import reworded
from contracts_dagster.engines.trino.nested import with_unnest_joined
from contracts_dagster.engines.trino.protocol import results, tables_read
from contracts_dagster.engines.trino.types import arrow_table, spelling, stored_type, timestamps
from contracts_dagster.engines.warehouse.connection import Statement, Warehouse
from contracts_dagster.model import Dialect, EngineError, Op, Unavailable
from contracts_dagster.model.patterns.translation import is_small, respell
from contracts_dagster.model.trees import Expr, call, cast_to, column, named, subquery, table_named, text
from contracts_dagster.model.types import ColumnType

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_JONI = replace(FLAVOR, lookaround=True)


class Trino(Warehouse):
    dialect = DIALECT
    needs_all_rows = True

    def __init__(self, target: Target, client: Client) -> None:
        super().__init__(target)
        self.client, self.server_id = client, (client.host, client.port)
        self._catalogs: set[str] = set()
        self._has_masks = False

    def run(self, statement: Statement) -> "pa.Table":
        rows = list(results(self.client, statement))
        return arrow_table(statement.handle.columns or (), rows)

    def cancel(self, statement: Statement) -> None:
        if statement.handle:
            statement.handle.cancel()

    def fault(self, error: Exception) -> EngineError:
        return reworded(error)

    def describe(self, query: exp.Query) -> Mapping[str, ColumnType]:
        for table in query.find_all(exp.Table):
            self.refresh(table)
        return self._planned(self.sql(query), reads=False)

    def arrow(self, query: exp.Query) -> "pa.Table":
        return self.execute(self._unmasked(query))

    def run_written(self, sql: str, seconds: float) -> list[tuple[Any, ...]]:
        self._planned(sql, reads=True)
        return super().run_written(sql, seconds)

    def batches(self, query: exp.Query) -> Generator["pa.RecordBatch"]:
        import pyarrow as pa

        def spooled(statement: Statement) -> list[int]:
            """Through a file, so that another try can start afresh."""
            rows, sizes = results(self.client, statement), []
            spool.seek(0)
            while some := list(islice(rows, BATCH_ROWS)):
                sizes.append(spool.write(text_batch(some).serialize()))
            spool.seek(0)
            return sizes

        schema = pa.schema({f"c{position}": pa.large_string() for position in range(len(query.selects))})
        with tempfile.TemporaryFile() as spool:
            for size in self.send(self._unmasked(query), spooled):
                yield pa.ipc.read_record_batch(pa.py_buffer(spool.read(size)), schema)

    def frame(self, query: exp.Query) -> "pd.DataFrame":
        """Timestamps come as text in UTC: the client rounds them, and cannot tell an hour that is shown twice."""
        from contracts_dagster.sources.database import to_pandas

        stored = self.describe(query)
        times = {name: type_ for name, type_ in stored.items() if type_.family == "timestamp"}
        spelled = {name: named(DIALECT.build(Op.STRING, column(name), own), name) for name, own in times.items()}
        table = self.arrow(Rows(subquery(query, "rows")).select(*(spelled.get(it) or column(it) for it in stored)))
        for name, own in times.items():
            table = table.set_column(list(stored).index(name), name, timestamps(table[name], own))
        return to_pandas(table)

    def sql(self, tree: Expr) -> str:
        return super().sql(with_unnest_joined(tree) if tree.find(exp.Explode) else tree)

    def constant(self, value: Any, type_: ColumnType) -> Expr:
        if value is None or not type_.fields:
            return cast_to(exp.Null(), spelling(type_)) if value is None else super().constant(value, type_)
        fields = (self.constant(value[name], own) for name, own in type_.fields.items())
        return cast_to(call("ROW", *fields), spelling(type_))

    def dialect_for(self, rows: Rows, stored: Mapping[str, ColumnType]) -> Dialect:
        return replace(self.dialect, regex=_JONI)

    def compiles(self, pattern: str) -> bool:
        """The server is asked about lookaround, which RE2J lacks, and of which Joni takes only some behind."""
        if is_small(pattern) and not any(start in pattern for start in ("(?=", "(?!", "(?<")):
            return True
        tests = [call("regexp_like", "aé", each) for each in (respell(r"a\b", _JONI), pattern)]
        try:
            return bool(self.fetch(exp.Select(expressions=tests))[0][0])
        except Unavailable:
            raise
        except EngineError:
            return False

    def refresh(self, table: exp.Table) -> None:
        if catalog := table.catalog or self.client.catalog:
            self._catalogs.add(catalog.lower())

    def relations(self) -> Collection[tuple[str, str, bool]]:
        """In the catalogs of the tables that it was asked about. Of namesakes in two of them, the view counts."""
        listings = (self.sql(table_named("tables", "information_schema", each)) for each in self._catalogs)
        queries = [f"SELECT table_schema, table_name, table_type = 'VIEW' FROM {listing}" for listing in listings]
        return rows_of(self.execute(f"{' UNION '.join(queries)} ORDER BY 3")) if queries else ()

    def relations_of(self, table: exp.Table) -> Collection[tuple[str, str, bool]]:
        """Only its schema is listed: a whole catalog takes a request to the metastore for each one that it has."""
        if not (schema := table.db or self.client.schema):
            return self.relations()
        listing = self.sql(table_named("tables", "information_schema", table.catalog))
        where = f"table_schema = {self.sql(text(schema.lower()))}"
        return rows_of(
            self.execute(f"SELECT table_schema, table_name, table_type = 'VIEW' FROM {listing} WHERE {where}")
        )

    def as_hex(self, value: Expr) -> Expr:
        return call("to_hex", value)

    def _unmasked(self, query: exp.Query) -> str:
        sql = self.sql(query)
        if self._has_masks:
            self._planned(sql, reads=True)
        return sql

    def _planned(self, sql: str, *, reads: bool) -> Mapping[str, ColumnType]:
        """The columns of a query, which is not run. Raises EngineError for a row filter, or a mask that it `reads`."""

        def plan(statement: Statement) -> tuple[Any, list[dict[str, Any]]]:
            list(results(self.client, statement))
            return statement.handle.columns, tables_read(self.client, statement) if self.needs_all_rows else []

        columns, tables = self.send(f"SELECT * FROM (\n{sql}\n) LIMIT 0", plan)
        for table in tables:
            name, fix = f"{table['schema']}.{table['table']}", "Use a user to whom it does not apply"
            if table["filters"]:
                raise Unavailable(f"a row filter hides rows of {name} from this user. {fix}")
            masked = [each["column"] for each in table["columns"] if each.get("mask")]
            self._has_masks |= bool(masked)
            if masked and reads:
                raise EngineError(f"a mask hides the values of {name}.{masked[0]} from this user. {fix}")
        return {each["name"]: stored_type(each["typeSignature"]) for each in columns}
