"""Spark, classic or over Spark Connect, on a session that is borrowed: its settings are put back."""

import re
import threading
import uuid
from collections.abc import Generator, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Any

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession, types
from pyspark.sql.types import StructType
from sqlglot import exp

from contracts_dagster.engines.interface import BATCH_ROWS, PlainStrings, rows_of, text_batch
from contracts_dagster.engines.measures import EXAMPLES
from contracts_dagster.engines.proofs import prove
from contracts_dagster.engines.spark import columns
from contracts_dagster.engines.spark.dialect import DIALECT, among_listed, java_matches
from contracts_dagster.engines.spark.errors import missing_table, server_words
from contracts_dagster.engines.spark.sessions import SETTINGS_QUERY, in_utc, require_rule_settings, without_variables
from contracts_dagster.engines.spark.times import timestamp_constant
from contracts_dagster.model import EngineError, MissingTable, RuleTimeout
from contracts_dagster.model.trees import Expr, column, dotted
from contracts_dagster.model.types import ColumnType

if TYPE_CHECKING:
    import pyarrow as pa

_SUBSTITUTE = "spark.sql.variable.substitute"
_SETTINGS = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    # Or a sum would wrap around, and a cast that fails would give NULL.
    "spark.sql.ansi.enabled": "true",
    "spark.sql.parser.escapedStringLiterals": "false",
    # Or ${env:NAME} would be replaced, also inside a contract's strings.
    _SUBSTITUTE: "false",
}
_DECLARED = "__CHAR_VARCHAR_TYPE_STRING"


class Spark(PlainStrings):
    """`audit(Spark(session), ...)`."""

    dialect = DIALECT

    def __init__(self, session: SparkSession) -> None:
        self.spark = session
        self.server_id: Hashable = "this process" if isinstance(session, SparkSession) else session.client.host
        self._cleanup: ExitStack | None = None
        self._schemas: dict[str, StructType] = {}
        self._refused = frozenset(_SETTINGS)

    @contextmanager
    def session(self) -> Iterator[None]:
        if self._cleanup:
            yield
            return
        with ExitStack() as self._cleanup:
            try:
                self._refused = frozenset(name for name, value in _SETTINGS.items() if not self._set(name, value))
                if self._refused:
                    # What a server has proved with these settings says nothing of a session without them.
                    self.server_id = (self.spark, self._refused)
                prove(self)
                yield
            finally:
                self._cleanup, self._schemas = None, {}

    def describe(self, query: exp.Query) -> Mapping[str, ColumnType]:
        with self.session():
            schema = self._schema(self.sql(query))
        if len(set(schema.names)) < len(schema):
            twice = next(name for name in schema.names if schema.names.count(name) > 1)
            raise EngineError(f"the table has several columns named {twice}")
        return {field.name: columns.as_read(_stored(field.dataType)) for field in schema}

    def arrow(self, query: exp.Query) -> "pa.Table":
        # Not `collect`, which gives timestamps in the zone of this machine, and without it.
        with self.session(), reported():
            return in_utc(self.spark.sql(self.sql(query)).toArrow())

    def sql(self, tree: Expr) -> str:
        return self._escaped(tree, super().sql(tree))

    def as_stored(self, tree: Expr) -> str:
        return self._escaped(tree, super().as_stored(tree))

    def batches(self, query: exp.Query) -> Generator["pa.RecordBatch"]:
        with self.session(), reported():
            rows = self.spark.sql(self.sql(query)).toLocalIterator()
            while some := list(islice(rows, BATCH_ROWS)):
                yield text_batch(some)

    def run_rule(self, query: exp.Query, seconds: float) -> list[tuple[Any, ...]]:
        return self.run_written(self.as_stored(query), seconds)

    def run_written(self, sql: str, seconds: float) -> list[tuple[Any, ...]]:
        tag, done, late = f"contracts-{uuid.uuid4().hex}", threading.Event(), threading.Event()

        # On a classic session, a tag of the session's own is known only to the thread that added it.
        if isinstance(self.spark, SparkSession):
            context = self.spark.sparkContext
            add, cancel, remove = context.addJobTag, context.cancelJobsWithTag, context.removeJobTag
        else:
            add, cancel, remove = self.spark.addTag, self.spark.interruptTag, self.spark.removeTag

        def watch() -> None:
            # Again and again, since a query runs as several jobs and may be between two of them.
            while not done.wait(0.5 if late.is_set() else seconds):
                late.set()
                with suppress(EngineError), reported():
                    cancel(tag)

        watcher = threading.Thread(target=watch, daemon=True)
        try:
            with self.session(), reported():
                if self._refused:
                    require_rule_settings(rows_of(self.spark.sql(SETTINGS_QUERY).toArrow())[0])
                add(tag)
                watcher.start()
                try:
                    return rows_of(self.spark.sql(sql).limit(EXAMPLES).toArrow())
                finally:
                    done.set()
                    watcher.join()
                    remove(tag)
        except EngineError:
            if late.is_set():
                raise RuleTimeout(seconds) from None
            raise

    def plain_columns(self, table: exp.Table) -> Mapping[str, Expr]:
        with self.session():
            try:
                schema = self._schema(f"SELECT * FROM {self.sql(table)}")
            except MissingTable:
                return {}
            # Only then: with it, files whose columns differ in case from their table's are read as NULL.
            if _clashes(schema) and not self._set("spark.sql.caseSensitive", "true"):
                cause = f"{dotted(table)} has names that differ only in case, which this session will not tell apart"
                raise EngineError(f"{cause}. Rename them in a view")
        return {field.name: _plain_column(field) for field in schema}

    def refresh(self, table: exp.Table) -> None:
        # Whatever keeps a table from being refreshed is said when it is read. Serverless compute refuses both calls.
        cached = False
        with suppress(EngineError), reported():
            cached = self.spark.catalog.isCached(self.sql(table))
        with suppress(EngineError), reported():
            if not cached:
                self.spark.catalog.refreshTable(self.sql(table))

    def compiles(self, pattern: str) -> bool:
        return java_matches(pattern)

    def require(self, table: exp.Table) -> None:
        # Spark would read csv.`name` as a file.
        with reported():
            if not self.spark.catalog.tableExists(self.sql(table)):
                raise MissingTable(f"the table {dotted(table)} does not exist")

    def among(self, value: Expr, strings: Sequence[str]) -> Expr:
        return super().among(value, strings) if len(strings) <= 1000 else among_listed(value, strings)

    def constant(self, value: object, type_: ColumnType) -> Expr:
        return timestamp_constant(value) if isinstance(value, datetime) else super().constant(value, type_)

    def _escaped(self, tree: Expr, sql: str) -> str:
        return without_variables(tree, sql) if _SUBSTITUTE in self._refused else sql

    def _schema(self, sql: str) -> StructType:
        if sql not in self._schemas:
            with reported():
                self._schemas[sql] = self.spark.sql(sql).schema
        return self._schemas[sql]

    def _set(self, name: str, value: str) -> bool:
        """Sets it until the session ends, and tells whether it has the value. One that cannot be read is left alone."""
        assert self._cleanup
        with suppress(EngineError), reported():
            if (before := self.spark.conf.get(name)) == value:
                return True
            self.spark.conf.set(name, value)
            self._cleanup.callback(self._restore_setting, name, before)
            return self.spark.conf.get(name) == value
        return False

    def _restore_setting(self, name: str, value: Any) -> None:
        # It fails only on a session that is already lost, which the checks have then said.
        with suppress(EngineError), reported():
            self.spark.conf.set(name, value)


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except EngineError:
        raise
    # Py4J, gRPC, Arrow and PySpark share no class of error. Each becomes a check that could not run.
    except Exception as error:  # noqa: BLE001
        raise _reworded(error) from None


def _reworded(error: Exception) -> EngineError:
    words = server_words(str(error))
    if missing := missing_table(words):
        return missing
    # A Spark Connect address carries its token.
    words = re.sub(r"sc://\S+|(?i:bearer) \S+|token=\S+", "…", " ".join(words.split()))
    return EngineError(words[:500] or type(error).__name__, quotes_data=not isinstance(error, AnalysisException))


def _stored(type_: types.DataType, declared: Expr | None = None) -> ColumnType:
    parts = iter([part.args.get("kind") or part for part in declared.expressions] if declared else [])

    def inner(its_type: types.DataType) -> ColumnType:
        return _stored(its_type, next(parts, None))

    if isinstance(type_, types.ArrayType):
        return columns.array_type(inner(type_.elementType))
    if isinstance(type_, types.MapType):
        return columns.map_type(inner(type_.keyType), inner(type_.valueType))
    if isinstance(type_, types.StructType):
        return columns.struct_type({each.name: inner(each.dataType) for each in type_})
    if isinstance(type_, types.DecimalType):
        return columns.decimal_type(type_.precision, type_.scale)
    if (found := columns.scalar_type(type_.typeName(), type_.simpleString())).family != "string":
        return found
    padded = isinstance(type_, types.CharType) or (declared is not None and declared.this == exp.DataType.Type.CHAR)
    return columns.string_type(padded=padded, collated="collate" in type_.simpleString())


def _plain_column(field: types.StructField) -> Expr:
    # A CHAR is a string to Spark, and only the metadata of its column tells that it is padded.
    declared = str(field.metadata.get(_DECLARED) or "")
    padded = exp.DataType.build(declared, dialect="spark") if "char(" in declared.lower() else None
    return columns.plain(column(field.name), _stored(field.dataType, padded))


def _clashes(type_: types.DataType) -> bool:
    """Whether a struct in it has fields whose names differ only in case."""
    if isinstance(type_, types.StructType):
        return len({name.lower() for name in type_.names}) < len(type_) or any(_clashes(f.dataType) for f in type_)
    inner = getattr(type_, "elementType", None) or getattr(type_, "valueType", None)
    return inner is not None and _clashes(inner)
