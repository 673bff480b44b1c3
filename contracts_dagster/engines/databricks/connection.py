"""Reads tables on a SQL warehouse, in Spark's SQL."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from typing import Any

import pyarrow as pa
from sqlglot import exp

from contracts_dagster.engines.databricks import ENGINE
from contracts_dagster.engines.databricks.session import Session
from contracts_dagster.engines.databricks.tables import (
    Described,
    column_of,
    described,
    mark_strings,
    result_type,
    sections,
    strings_in,
)
from contracts_dagster.engines.interface import PlainStrings, rows_of
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.spark import columns
from contracts_dagster.engines.spark.dialect import among_listed, java_matches
from contracts_dagster.engines.spark.sessions import (
    SETTINGS_QUERY,
    VARIABLE,
    require_rule_settings,
    without_variables,
    wrong_settings,
)
from contracts_dagster.engines.spark.times import timestamp_constant
from contracts_dagster.engines.target import Target
from contracts_dagster.model import EngineError, MissingTable, Unavailable
from contracts_dagster.model.trees import Expr, column, dotted, limited, named, subquery, table_named, text
from contracts_dagster.model.types import ColumnType

_PARAMETERS = {"spark.sql.session.timeZone": "TIMEZONE", "spark.sql.ansi.enabled": "ANSI_MODE"}
"""What a warehouse calls the settings that it lets a session change."""
_VIEWS = "table_type IN ('VIEW', 'METRIC_VIEW')"


class Databricks(Session, PlainStrings):
    dialect = ENGINE.dialect
    needs_all_rows = True
    """Whether a row filter or a column mask makes a query an error."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._tables: dict[str, Mapping[str, Any] | EngineError] | None = None
        self._catalogs: set[str] = set()

    @contextmanager
    def session(self) -> Iterator[None]:
        if self._tables is not None:
            yield
            return
        self._tables = {}
        try:
            with super().session():
                yield
        finally:
            self._tables = None

    def describe(self, query: exp.Query) -> Mapping[str, ColumnType]:
        source = query.args["from_"].this if query.args.get("from_") else None
        if isinstance(source, exp.Table) and query == Rows(source).select():
            return {name: columns.as_read(type_) for name, type_ in self._described(source).columns.items()}
        schema = self.execute(self.sql(limited(Rows(subquery(query, "described")).select(), 0))).schema
        if twice := [name for name in schema.names if schema.names.count(name) > 1]:
            raise EngineError(f"the table has several columns named {twice[0]}")
        return {field.name: result_type(field) for field in schema}

    def sql(self, tree: Expr) -> str:
        return without_variables(tree, super().sql(tree))

    def arrow(self, query: exp.Query) -> pa.Table:
        with self.session():
            self.require_visible(query)
            return super().arrow(query)

    def fetch(self, query: exp.Query) -> list[tuple[Any, ...]]:
        """Spark may give two expressions the same name, and older connectors cannot return such a result."""
        if isinstance(query, exp.Select):
            kept = (exp.Alias, exp.Column, exp.Star)
            parts = [it if isinstance(it, kept) else named(it, f"value_{at}_") for at, it in enumerate(query.selects)]
            query = query.select(*(each.copy() for each in parts), append=False)
        return super().fetch(query)

    def as_stored(self, tree: Expr) -> str:
        return without_variables(tree, super().as_stored(tree))

    def plain_columns(self, table: exp.Table) -> Mapping[str, Expr]:
        try:
            stored = self._described(table).columns
        except MissingTable:
            return {}
        return {name: columns.plain(column(name), type_) for name, type_ in stored.items()}

    def run_rule(self, query: exp.Query, seconds: float) -> list[tuple[Any, ...]]:
        return self.run_written(self.as_stored(query), seconds)

    def run_written(self, sql: str, seconds: float) -> list[tuple[Any, ...]]:
        if VARIABLE[0] in sql:
            raise EngineError(f"`{VARIABLE[0]}` in its query starts a variable. In a string, write {VARIABLE[1]}")
        with ExitStack() as changed:
            if wrong := wrong_settings(self.rows(SETTINGS_QUERY)[0]):
                for name in wrong.keys() & _PARAMETERS.keys():
                    self._try_setting(_PARAMETERS[name], wrong[name], changed)
                require_rule_settings(self.rows(SETTINGS_QUERY)[0])
            return super().run_written(sql, seconds)

    def require_visible(self, query: exp.Query) -> None:
        read = {each.name.lower() for each in query.find_all(exp.Column)}
        for table in query.find_all(exp.Table) if self.needs_all_rows else ():
            with suppress(MissingTable):
                masked = self._described(table).masked if isinstance(table.this, exp.Identifier) else frozenset()
                if hidden := sorted(masked if query.is_star else masked & read):
                    cause = f"{dotted(table)}.{hidden[0]} has a column mask, which may hide bad values"
                    raise EngineError(f"{cause}. If it hides none from this user, check a view of the table")

    def require(self, table: exp.Table) -> None:
        # Databricks would read csv.`name` as a file.
        self._described(table)

    def refresh(self, table: exp.Table) -> None:
        self._catalogs.add(table.catalog)
        if self._tables:
            self._tables.clear()

    def relations(self) -> Collection[tuple[str, str, bool]]:
        """Those in the catalogs that it was asked about, and the views of all. Among namesakes, the view counts."""
        found = [row for catalog in sorted(self._catalogs) for row in self._listed(catalog)]
        # Without Unity Catalog there is no other catalog.
        with suppress(MissingTable):
            found += self._in_information_schema("system", _VIEWS)
        return sorted(found, key=lambda row: row[2])

    def relations_of(self, table: exp.Table) -> Collection[tuple[str, str, bool]]:
        return self._listed(table.catalog, table)

    def compiles(self, pattern: str) -> bool:
        return java_matches(pattern)

    def among(self, value: Expr, strings: Sequence[str]) -> Expr:
        return super().among(value, strings) if len(strings) <= 1000 else among_listed(value, strings)

    def constant(self, value: object, type_: ColumnType) -> Expr:
        if isinstance(value, datetime):
            return timestamp_constant(value)
        given = super().constant(value, type_)
        if type_.family != "string":
            return given
        return columns.plain(columns.with_collation(given, "UTF8_LCASE"), columns.string_type(collated=True))

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return rows_of(self.execute(sql))

    def about(self, table: exp.Table) -> Mapping[str, Any]:
        """Its description, which is asked for once in a session. Raises MissingTable."""
        name = self.as_stored(table_named(table.name, table.db, table.catalog))
        self._catalogs.add(table.catalog)
        with self.session():
            assert self._tables is not None
            if name not in self._tables:
                try:
                    self._tables[name] = self._describe_extended(table, name)
                except MissingTable:
                    self._tables[name] = MissingTable(f"the table {dotted(table)} does not exist")
            if isinstance(found := self._tables[name], EngineError):
                raise found
            return found

    def _describe_extended(self, table: exp.Table, name: str) -> Mapping[str, Any]:
        listed, facts = sections(self.rows(f"DESCRIBE TABLE EXTENDED {name}"))

        def whole(column_name: str, spelling: str) -> str:
            if " more field" not in spelling:
                return spelling
            rows = self.rows(f"DESCRIBE TABLE {name} {self.as_stored(column(column_name))}")
            return str(next(row[1] for row in rows if row[0] == "data_type"))

        about: dict[str, Any]
        try:
            about = json.loads(self.rows(f"DESCRIBE TABLE EXTENDED {name} AS JSON")[0][0])
        except EngineError as error:
            # A materialized view has no JSON, and nor has any table before Databricks Runtime 16.2.
            if not str(error).startswith(("[UNSUPPORTED_FEATURE", "[PARSE_SYNTAX_ERROR", "[NOT_SUPPORTED_COMMAND")):
                raise
            if facts["type"] == "FOREIGN":
                cause = f"{dotted(table)} is a foreign table, whose own database may compare strings otherwise"
                raise Unavailable(f"{cause}. Check it there, or check a materialized view of it") from None
            fields = self.execute(f"SELECT * FROM {name} LIMIT 0").schema
            if fields.names != [row[0] for row in listed]:
                raise Unavailable(f"{dotted(table)} is described with other columns than it has. Refresh it") from None
            about = {"columns": [column_of(f, whole(*row[:2]), row[2]) for f, row in zip(fields, listed, strict=True)]}
        else:
            spellings = {row[0]: row[1] for row in listed}
            for each in (each for each in about["columns"] if strings_in(each["type"])):
                if "char(" in (spelling := whole(each["name"], spellings.get(each["name"], ""))):
                    mark_strings(each, spelling)
        # Only some runtimes have row filters and masks in the JSON.
        return about | {key: value for key, value in facts.items() if value}

    def _listed(self, catalog: str, only: exp.Table | None = None) -> list[tuple[Any, ...]]:
        with suppress(MissingTable):
            which = f"table_name = {self.sql(text(only.name.lower()))}" if only else "true"
            return self._in_information_schema(catalog, which)
        # The Hive metastore has no information_schema.
        schemas = [only.db] if only and only.db else [row[0] for row in self.rows("SHOW SCHEMAS")]
        listings = (self.rows(f"SHOW VIEWS IN {self.as_stored(table_named(each, catalog))}") for each in schemas)
        return [(schema, name, True) for listing in listings for schema, name, *_ in listing]

    def _in_information_schema(self, catalog: str, condition: str) -> list[tuple[Any, ...]]:
        listing = self.as_stored(table_named("tables", "information_schema", catalog))
        where = f"table_schema <> 'information_schema' AND {condition}"
        return self.rows(f"SELECT table_schema, table_name, {_VIEWS} AS is_view FROM {listing} WHERE {where}")

    def _described(self, table: exp.Table) -> Described:
        found = described(self.about(table))
        if found.filtered and self.needs_all_rows:
            cause = f"{dotted(table)} has a row filter, which may hide bad rows"
            raise Unavailable(f"{cause}. If it hides none from this user, check a view of the table")
        return found

    def _try_setting(self, name: str, value: str, changed: ExitStack) -> None:
        try:
            before = self.rows(f"SET {name}")[0][1]
            self.execute(f"SET {name} = {value}")
            changed.callback(self.restore_setting, name, before)
        except Unavailable:
            raise
        except EngineError:
            return
