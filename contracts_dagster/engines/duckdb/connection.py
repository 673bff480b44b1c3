"""DuckDB, on a connection that is borrowed: it is never closed, and its settings are put back."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from itertools import count
from typing import TYPE_CHECKING, Any, TypeVar

import duckdb
from sqlglot import exp

from contracts_dagster.engines.duckdb.dialect import DIALECT
from contracts_dagster.engines.duckdb.plan import Plan
from contracts_dagster.engines.duckdb.sandbox import vet
from contracts_dagster.engines.interface import Connection
from contracts_dagster.engines.measures import EXAMPLES, Measure, Rows, Shortcut
from contracts_dagster.model.errors import EngineError, MissingTable
from contracts_dagster.model.patterns.translation import Flavor
from contracts_dagster.model.problems import ContractError
from contracts_dagster.model.schema import Column
from contracts_dagster.model.trees import call, cast, column, identifier, not_null, number, table_named, text, when
from contracts_dagster.model.types.stored import stored_type
from contracts_dagster.model.types.vocabulary import ColumnType
from contracts_dagster.sources.source import Conversion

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
_AFTERWORD = re.compile(r"\n\s*(?:LINE \d+:|Possible solutions|Candidate functions:)")
_scratch = count(1)
_Result = TypeVar("_Result")


class DuckDB(Connection):
    """`audit(DuckDB(connection), ...)`. Use it outside a transaction, which any failing query would abort."""

    dialect = "duckdb"
    default_schema = "main"
    flavor = Flavor(end="$", code_point=lambda point: f"\\x{{{point:X}}}", ascii_boundary=True)
    rule_seconds = 60
    large = 1_000_000
    """The rows from which the tuned plan repays its further queries and its imports."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, *, frugal: bool = False) -> None:
        """`frugal` says that the memory limit is of our own setting, and so is lifted for a query that needs more."""
        self.connection = connection
        self._frugal = frugal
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
        for table in query.find_all(exp.Table):
            self.require([part.name for part in table.parts])
        with _reported():
            relation = self.connection.sql(self.sql(query))
            # What holds only NULLs in a frame has a type of its own, which DuckDB stores as INTEGER.
            spellings = (re.sub(r'"NULL"(?=[\[,)])', "INTEGER", str(type_)) for type_ in relation.types)
            types = (stored_type(spelling, DIALECT) for spelling in spellings)
            return dict(zip(relation.columns, types, strict=True))

    def fetch(self, query: exp.Query) -> list[tuple[Any, ...]]:
        return self.execute(self.sql(query))

    def frame(self, query: exp.Query) -> "pd.DataFrame":
        with _reported():
            return self._with_room(lambda: self.connection.execute(self.sql(query)).df())

    def run_rule(self, query: exp.Query, seconds: float) -> list[tuple[Any, ...]]:
        return self.run_text(self.sql(query), seconds)

    def run_text(self, sql: str, seconds: float) -> list[tuple[Any, ...]]:
        def run() -> list[tuple[Any, ...]]:
            with self._read_only():
                return self.connection.execute(sql).fetchmany(EXAMPLES)

        vet(sql, self.execute, self.require)
        with self._setting("max_execution_time", str(max(1, round(seconds * 1000)))), _reported():
            try:
                return self._with_room(run)
            except duckdb.InterruptException:
                fix = "Make it cheaper, or allow it more in CONTRACTS_SQL_SECONDS"
                raise EngineError(f"its query took over {seconds:g} seconds. {fix}") from None

    def execute(self, sql: str) -> list[tuple[Any, ...]]:
        with _reported():
            return self._with_room(lambda: self.connection.execute(sql).fetchall())

    def require(self, parts: Sequence[str]) -> None:
        """Raises MissingTable unless the catalog has it. Any other query would try a name with a dot as a file."""
        name = ".".join(identifier(part).sql("duckdb") for part in parts)
        try:
            self.execute(f"SELECT 1 FROM pragma_table_info({text(name).sql('duckdb')}) LIMIT 0")
        except EngineError as error:
            if not isinstance(error.__cause__, duckdb.CatalogException | duckdb.BinderException):
                raise
            raise MissingTable(f"the table {'.'.join(parts)} does not exist") from error

    def afterwards(self, sql: str) -> None:
        """Runs a statement when the session ends."""
        self._cleanup.callback(self._tidy, sql)

    def in_transaction(self) -> bool:
        return self.execute("SELECT current_transaction_id()") == self.execute("SELECT current_transaction_id()")

    def compiles(self, pattern: str) -> bool:
        # Only counted repeats make a pattern too large.
        if not re.search(r"(?<!\\x)\{", pattern):
            return True
        try:
            return bool(self.fetch(exp.Select(expressions=[self.matches(text(""), pattern)])))
        except EngineError:
            return False

    def hold(self, query: exp.Query, name: str) -> exp.Table:
        table = table_named(f"contracts_{name}_{next(_scratch)}", catalog="temp", schema="main")
        self.execute(f"CREATE TEMP TABLE {self.sql(table)} AS {self.sql(query)}")
        self.afterwards(f"DROP TABLE {self.sql(table)}")
        return table

    def shortcuts(
        self, rows: Rows, measures: Sequence[Measure], shown: Collection[str], count: int
    ) -> Mapping[Measure, Shortcut]:
        return Plan(self, rows, shown, count).shortcuts(measures)

    @contextmanager
    def batches(self, query: exp.Query, rows: int) -> Iterator[Iterable["pa.RecordBatch"]]:
        """In any order. Until the block ends, the connection takes no other query: see `aside`."""
        import pyarrow as pa

        with self.unordered(), _reported():
            try:
                with self.connection.sql(self.sql(query)).to_arrow_reader(rows) as reader:
                    yield reader
            except (OSError, pa.ArrowException) as error:
                raise EngineError(str(error), quotes_data=True) from error

    def unordered(self) -> AbstractContextManager[None]:
        """Rows come as threads find them, and a LIMIT ends the scan as soon as it is met."""
        return self._setting("preserve_insertion_order", "false")

    def aside(self, query: exp.Query) -> list[tuple[Any, ...]]:
        """A query that reads no table."""
        with _reported(), self.connection.cursor() as cursor:
            return cursor.execute(self.sql(query)).fetchall()

    def absent(self, values: Sequence[exp.Expr], rows: Rows, keys: Sequence[exp.Expr]) -> exp.Expr:
        if len(keys) > 1:
            return super().absent(values, rows, keys)
        # For NOT EXISTS, DuckDB first gathers every row of the child.
        parent = exp.Subquery(this=rows.select(keys[0], where=not_null(keys[0])))
        return exp.Not(this=exp.In(this=values[0], query=parent))

    def among(self, value: exp.Expr, strings: Sequence[str]) -> exp.Expr:
        if len(strings) <= 100:
            return super().among(value, strings)
        import pyarrow as pa

        name = f"contracts_strings_{next(_scratch)}"
        self.connection.register(name, pa.table({name: pa.array(strings, pa.large_string())}))
        self.afterwards(f"DROP VIEW temp.{name}")
        return exp.In(this=value, query=exp.Subquery(this=Rows(table_named(name)).select(column(name))))

    def matches(self, value: exp.Expr, pattern: str) -> exp.Expr:
        return call("regexp_matches", value, text(pattern))

    def micros(self, value: exp.Expr, stored: ColumnType) -> exp.Expr:
        return call("epoch_us", cast(value, "TIMESTAMPTZ") if stored.zoned else value)

    def literal(self, spelling: str, stored: ColumnType) -> exp.Expr:
        if not stored.name.endswith(("_NS", "TIMETZ")):
            return super().literal(spelling, stored)
        # Nanoseconds, as pandas has them, span only these years.
        if stored.family == "timestamp" and not "1678" <= spelling[:4] <= "2261":
            spelling = "infinity" if spelling[:4] > "2261" else "-infinity"
        return exp.Cast(this=text(spelling), to=exp.DataType.build(stored.name, dialect="duckdb", udt=True))

    def wall_clock(self, value: exp.Expr, zone: str) -> exp.Expr:
        return call("timezone", text(zone), cast(value, "TIMESTAMPTZ"))

    def instant(self, value: exp.Expr, zone: str) -> exp.Expr:
        return call("timezone", text(zone), cast(value, "TIMESTAMPNTZ"))

    def field(self, value: exp.Expr, name: str, stored: ColumnType) -> exp.Expr:
        return call("map_extract_value" if stored.family == "map" else "struct_extract", value, text(name))

    def size(self, value: exp.Expr, stored: ColumnType) -> exp.Expr:
        return call("cardinality" if stored.family == "map" else "len", value)

    def with_fields(self, value: exp.Expr, fields: Mapping[str, exp.Expr]) -> exp.Expr:
        changes = (exp.PropertyEQ(this=identifier(name), expression=field) for name, field in fields.items())
        return when(not_null(value), call("struct_update", value, *changes))

    def with_items(self, array: exp.Expr, name: str, item: exp.Expr) -> exp.Expr:
        return call("list_transform", array, exp.Lambda(this=item, expressions=[identifier(name)], colon=True))

    def any_item(self, array: exp.Expr, name: str, test: Callable[[exp.Expr], exp.Expr]) -> exp.Expr:
        body = test(column(name))
        if body.find(exp.Select):
            return super().any_item(array, name, test)
        found = call("list_filter", array, exp.Lambda(this=body, expressions=[identifier(name)], colon=True))
        return exp.GT(this=call("len", found), expression=number(0))

    def repeats_item(self, array: exp.Expr) -> exp.Expr:
        return exp.LT(this=call("list_unique", array), expression=call("list_count", array))

    def from_json(self, rows: Rows, name: str, declared: Column) -> Conversion | None:
        from contracts_dagster.sources.readers import json_conversion

        try:
            with _reported():
                return json_conversion(self.connection, rows.relation, name, declared)
        except ContractError as error:
            raise EngineError(str(error).rstrip("."), quotes_data=True) from error

    def _with_room(self, run: Callable[[], _Result]) -> _Result:
        try:
            return run()
        except duckdb.OutOfMemoryException:
            if not self._frugal:
                raise
        self._frugal = False
        self.connection.execute("RESET memory_limit")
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
            self._tidy(f"SET SESSION {name} = {text(before).sql('duckdb')}")

    @contextmanager
    def _read_only(self) -> Iterator[None]:
        if self.in_transaction():
            yield
            return
        self.execute("BEGIN TRANSACTION READ ONLY")
        try:
            yield
        finally:
            self._tidy("ROLLBACK")

    def _tidy(self, sql: str) -> None:
        # It fails only on a connection that is already lost, which the checks have then said.
        with suppress(EngineError):
            self.execute(sql)


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        words = " ".join(_AFTERWORD.split(str(error))[0].split())
        raise EngineError(words[:500], quotes_data=not isinstance(error, _WITHOUT_DATA)) from error
    except (OverflowError, ValueError) as error:
        raise EngineError(f"Python has no such value: {error}", quotes_data=True) from error
    except RuntimeError as error:
        # This is what DuckDB makes of Ctrl-C, which must not pass for one clause's fault.
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from error
        raise
