"""DuckDB, on a connection that is borrowed: it is never closed, and its settings are put back."""

import re
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from itertools import count
from typing import TYPE_CHECKING, Any, TypeVar

import duckdb
from sqlglot import exp

from contracts_dagster.engines.duckdb.dialect import DIALECT, by_code_point, stored_type, strings_in
from contracts_dagster.engines.duckdb.sandbox import time_limit, vet
from contracts_dagster.engines.interface import BATCH_ROWS, Connection
from contracts_dagster.engines.measures import EXAMPLES, Rows
from contracts_dagster.model import Column, ContractError, Dialect, EngineError, MissingTable
from contracts_dagster.model.trees import Expr, collated, column, equal, identifier, table_named, text
from contracts_dagster.model.types import ColumnType
from contracts_dagster.sources.source import Conversion
from contracts_dagster.sources.storage.faults import words_within

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_SETTINGS = {
    "TimeZone": "UTC",
    "Calendar": "gregorian",
    # Or a table that is missing would be looked for among our own Python variables.
    "python_enable_replacements": "false",
}
_WITHOUT_DATA = (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException, duckdb.TransactionException)
_HINTS = re.compile(r"\n\s*(?:LINE \d+:|Possible solutions|Candidate functions:)|\. Detail: Python exception")
_FROM_ARROW = re.compile(r"^.*?Unknown error: (?=the \w+ table )")
_INTERRUPTED = re.compile(r"Detail: Python exception(?s:.*)\n\S*(?:KeyboardInterrupt|InterruptedError):?\s*$")
"""What Arrow makes of Ctrl-C, if that comes while Python reads rows for DuckDB."""
_scratch = count(1)
_Result = TypeVar("_Result")


class DuckDB(Connection):
    """Use it outside a transaction, which any failing query would abort."""

    dialect = DIALECT
    rule_seconds = 60

    def __init__(self, client: duckdb.DuckDBPyConnection, *, own_limit: bool = False) -> None:
        """`own_limit` says that we set the memory limit, which is then lifted for a query that needs more."""
        self.client = client
        self._own_limit = own_limit
        self._cleanup = ExitStack()

    @contextmanager
    def session(self) -> Iterator[None]:
        outer, self._cleanup = self._cleanup, ExitStack()
        try:
            with self._cleanup:
                for name, value in _SETTINGS.items():
                    self._cleanup.enter_context(self._setting(name, value))
                yield
        finally:
            self._cleanup = outer

    def describe(self, query: exp.Query) -> Mapping[str, ColumnType]:
        defined = {each.alias for each in query.find_all(exp.CTE)}
        for table in query.find_all(exp.Table):
            if table.db or table.name not in defined:
                self.require(table)
        with reported():
            relation = self.client.sql(self.sql(query))
            # What holds only NULLs in a frame has a type of its own, which DuckDB stores as INTEGER.
            spellings = (re.sub(r'"NULL"(?=[\[,)])', "INTEGER", str(type_)) for type_ in relation.types)
            types = (stored_type(spelling) for spelling in spellings)
            return dict(zip(relation.columns, types, strict=True))

    def dialect_for(self, rows: Rows, stored: Mapping[str, ColumnType]) -> Dialect:
        strings = [each for name, type_ in stored.items() for each in strings_in(column(name), type_)]
        if not strings:
            return self.dialect
        # No catalog lists the collations of a view. But DuckDB refuses to bind a comparison between two of them.
        probe = rows.select(*(equal(each, collated(text(""), "binary")) for each in strings))
        try:
            with reported():
                self.client.sql(self.sql(probe))
        except EngineError:
            return by_code_point(self.dialect)
        ((default,),) = self.execute("SELECT current_setting('default_collation')")
        return by_code_point(self.dialect) if default else self.dialect

    def fetch(self, query: exp.Query) -> list[tuple[Any, ...]]:
        return self.execute(self.sql(query))

    def arrow(self, query: exp.Query) -> "pa.Table":
        with reported():
            return self._with_memory(lambda: self.client.sql(self.sql(query)).to_arrow_table())

    def batches(self, query: exp.Query) -> Generator["pa.RecordBatch"]:
        import pyarrow as pa

        try:
            with reported(), self._with_memory(lambda: self.client.sql(self.sql(query)).arrow(BATCH_ROWS)) as reader:
                yield from reader
        except (OSError, pa.ArrowException) as error:
            raise EngineError(str(error), quotes_data=True) from error

    def receive(
        self, types: Mapping[str, str], batches: Iterable["pa.RecordBatch"], *, lasting: bool = False
    ) -> exp.Table:
        """A temporary table of another connection's rows, for the session or else as long as the connection."""
        import pyarrow as pa

        table = table_named(f"contracts_received_{next(_scratch)}", catalog="temp", schema="main")
        columns = ", ".join(f"{self.sql(identifier(name))} {type_}" for name, type_ in types.items())
        self.execute(f"CREATE TEMP TABLE {self.sql(table)} ({columns})")
        if not lasting:
            self.at_session_end(f"DROP TABLE {self.sql(table)}")
        for batch in batches:
            with reported():
                self.client.register(arriving := f"{table.name}_batch", pa.table(batch))
                try:
                    self.execute(f"INSERT INTO {self.sql(table)} FROM {arriving}")
                finally:
                    self.client.unregister(arriving)
        return table

    def take(self, rows: "pa.Table") -> exp.Table:
        """A temporary table of rows that another engine gave, for as long as the connection."""
        with reported():
            found = self.client.from_arrow(rows)
            types = {name: str(type_) for name, type_ in zip(found.columns, found.types, strict=True)}
        return self.receive(types, rows.to_batches(BATCH_ROWS), lasting=True)

    def frame(self, query: exp.Query) -> "pd.DataFrame":
        with reported():
            return self._with_memory(lambda: self.client.execute(self.sql(query)).df())

    def run_rule(self, query: exp.Query, seconds: float) -> list[tuple[Any, ...]]:
        return self.run_text(self.sql(query), seconds)

    def run_text(self, sql: str, seconds: float) -> list[tuple[Any, ...]]:
        def run() -> list[tuple[Any, ...]]:
            with self._read_only(), time_limit(self.client.interrupt, seconds):
                return self.client.execute(sql).fetchmany(EXAMPLES)

        vet(sql, self.execute, self.require_path)
        with reported():
            return self._with_memory(run)

    def execute(self, sql: str, values: Sequence[object] | None = None) -> list[tuple[Any, ...]]:
        with reported():
            return self._with_memory(lambda: self.client.execute(sql, values).fetchall())

    def require(self, table: exp.Table) -> None:
        self.require_path([part.name for part in table.parts])

    def relations(self) -> list[tuple[str, str, bool]]:
        listed = "SELECT table_schema, table_name, table_type = 'VIEW' FROM information_schema.tables"
        return self.execute(f"{listed} WHERE table_catalog <> 'temp' ORDER BY table_catalog = current_database()")

    def exists(self, table: exp.Table) -> bool:
        try:
            self.require(table)
        except MissingTable:
            return False
        return True

    def require_path(self, parts: Sequence[str]) -> None:
        """Raises MissingTable unless the catalog has it. Any other query would try a name with a dot as a file."""
        name = ".".join(identifier(part).sql("duckdb") for part in parts)
        try:
            self.execute(f"SELECT 1 FROM pragma_table_info({text(name).sql('duckdb')}) LIMIT 0")
        except EngineError as error:
            if not isinstance(error.__cause__, duckdb.CatalogException | duckdb.BinderException):
                raise
            raise MissingTable(f"the table {'.'.join(parts)} does not exist") from error

    def at_session_end(self, sql: str) -> None:
        self._cleanup.callback(self._clean_up, sql)

    def in_transaction(self) -> bool:
        return self.execute("SELECT current_transaction_id()") == self.execute("SELECT current_transaction_id()")

    def compiles(self, pattern: str) -> bool:
        # Only counted repeats make a pattern too large.
        return not re.search(r"(?<!\\x)\{", pattern) or super().compiles(pattern)

    def hold(self, query: exp.Query, name: str) -> exp.Table:
        table = table_named(f"contracts_{name}_{next(_scratch)}", catalog="temp", schema="main")
        self.execute(f"CREATE TEMP TABLE {self.sql(table)} AS {self.sql(query)}")
        self.at_session_end(f"DROP TABLE {self.sql(table)}")
        return table

    def unordered(self) -> AbstractContextManager[None]:
        """Rows come as threads find them, and a LIMIT ends the scan as soon as it is met."""
        return self._setting("preserve_insertion_order", "false")

    def among(self, value: Expr, strings: Sequence[str]) -> Expr:
        if len(strings) <= 100:
            return super().among(value, strings)
        import pyarrow as pa

        name = f"contracts_strings_{next(_scratch)}"
        self.client.register(name, pa.table({name: pa.array(strings, pa.large_string())}))
        self.at_session_end(f"DROP VIEW temp.{name}")
        return exp.In(this=value, query=exp.Subquery(this=Rows(table_named(name)).select(column(name))))

    def among_many(self, batches: Iterable["pa.RecordBatch"]) -> Callable[[Expr], Expr]:
        name = f"contracts_strings_{next(_scratch)}"
        strings = Rows(self.receive({name: "TEXT"}, batches)).select(column(name))
        return lambda value: exp.In(this=value, query=exp.Subquery(this=strings))

    def from_json(self, rows: Rows, name: str, declared: Column) -> Conversion | None:
        from contracts_dagster.sources.readers import json_conversion

        try:
            with reported():
                return json_conversion(self.client, rows.relation, name, declared)
        except ContractError as error:
            raise EngineError(str(error).rstrip("."), quotes_data=True) from error

    def limit_memory(self, megabytes: int) -> None:
        """Only where we set the limit."""
        if self._own_limit:
            self._clean_up(f"SET memory_limit = '{megabytes}MB'")

    def _with_memory(self, run: Callable[[], _Result]) -> _Result:
        try:
            return run()
        except duckdb.OutOfMemoryException:
            if not self._own_limit:
                raise
        self._own_limit = False
        # In DuckDB 1, RESET changes the setting and not the limit that is in force.
        self.client.execute("RESET memory_limit").execute("SET memory_limit = current_setting('memory_limit')")
        return run()

    @contextmanager
    def _setting(self, name: str, value: str) -> Iterator[None]:
        before = str(self.execute(f"SELECT current_setting('{name}')::TEXT")[0][0])
        if before == value:
            yield
            return
        self.execute(f"SET SESSION {name} = {text(value).sql('duckdb')}")
        try:
            yield
        finally:
            self._clean_up(f"SET SESSION {name} = {text(before).sql('duckdb')}")

    @contextmanager
    def _read_only(self) -> Iterator[None]:
        if self.in_transaction():
            yield
            return
        self.execute("BEGIN TRANSACTION READ ONLY")
        try:
            yield
        finally:
            self._clean_up("ROLLBACK")

    def _clean_up(self, sql: str) -> None:
        # It fails only on a connection that is already lost, which the checks have then said.
        with suppress(EngineError):
            self.execute(sql)


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        if _INTERRUPTED.search(str(error)):
            raise KeyboardInterrupt from error
        if of_storage := words_within(str(error)):
            raise EngineError(of_storage) from error
        words = " ".join(_FROM_ARROW.sub("", _HINTS.split(str(error))[0]).split())
        raise EngineError(words[:500], quotes_data=not isinstance(error, _WITHOUT_DATA)) from error
    except (OverflowError, ValueError) as error:
        raise EngineError(f"Python has no such value: {error}", quotes_data=True) from error
    except RuntimeError as error:
        # This is what DuckDB makes of Ctrl-C, which must not pass for one clause's fault.
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from error
        raise
