"""A connection to ClickHouse. It holds nothing on the server: every setting goes with each statement."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from sqlglot import exp

from contracts_dagster.engines.clickhouse import faults, settings
from contracts_dagster.engines.clickhouse.clients import Client, Native, Result, python_value
from contracts_dagster.engines.clickhouse.dialect import DIALECT, as_type
from contracts_dagster.engines.clickhouse.rewriting import as_standard
from contracts_dagster.engines.clickhouse.tables import READ_DIRECTLY, SCRATCH, TableScan, literal, scan_of
from contracts_dagster.engines.clickhouse.types import quoted, spelled, stored_type
from contracts_dagster.engines.references import references
from contracts_dagster.engines.target import Target
from contracts_dagster.engines.warehouse.connection import Statement, Warehouse
from contracts_dagster.model import QUARANTINE_SCHEMA, EngineError
from contracts_dagster.model.patterns.translation import is_small
from contracts_dagster.model.trees import Expr, call, number, text
from contracts_dagster.model.types import ColumnType

if TYPE_CHECKING:
    import pyarrow as pa


class ClickHouse(Warehouse):
    dialect = DIALECT

    def __init__(self, target: Target, open_client: Callable[[], Client]) -> None:
        """Raises EngineError."""
        super().__init__(target)
        self.client = self.send("", lambda _: open_client())
        self.zone, self.in_utc = "UTC", True
        asked = self.send(settings.QUERY, lambda it: self.client.query(_tagged(it), {}, it.id))
        self.zone, version, self.database, listed = next(iter(self._values(asked)), ("UTC", "", "", ()))
        self.profile = settings.Profile(tuple(each.values()) for each in listed)
        self.in_utc = self.zone.removeprefix("Etc/") in ("UTC", "UCT", "GMT", "Universal", "Zulu")
        self.server_id = (self.client.address, version, self.zone)
        self._scans: dict[tuple[str, str], TableScan] = {}
        self._sessions = 0
        self._met_undecodable = False

    @contextmanager
    def session(self) -> Iterator[None]:
        with self.caching_scans(), super().session():
            yield

    @contextmanager
    def caching_scans(self) -> Iterator[None]:
        """Inside it, the server is asked only once how a table must be read."""
        self._sessions += 1
        try:
            yield
        finally:
            self._sessions -= 1
            if not self._sessions:
                self._scans.clear()

    def run(self, statement: Statement) -> "pa.Table":
        return self._as_arrow(self._query(self._decodable(statement) if self._met_undecodable else statement))

    def cancel(self, statement: Statement) -> None:
        self.client.interrupt(f"KILL QUERY WHERE query_id = {literal(statement.id)} ASYNC")

    def fault(self, error: Exception) -> EngineError:
        return faults.reworded(error)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """Runs a query of the server's metadata, such as DESCRIBE or one of `system`."""
        return self._values(self.send(sql, self._query))

    def command(self, sql: str, **extra: object) -> None:
        """A statement that writes, with these settings."""

        def run(statement: Statement) -> None:
            self.client.command(_tagged(statement), self.profile.for_statement(statement, extra), statement.id)

        self.send(sql, run, writes=True)

    def insert(self, table: str, stream: bytes) -> None:
        """Adds the rows of an Arrow stream to a table that has just its columns."""

        def run(statement: Statement) -> None:
            self.client.insert(table, stream, self.profile.for_statement(statement, {}), statement.id)

        self.send(f"INSERT INTO {table}", run, writes=True)

    def describe(self, query: exp.Query) -> Mapping[str, ColumnType]:
        return {name: stored_type(type_, self.in_utc) for name, type_ in self.spellings(query).items()}

    def spellings(self, query: exp.Query) -> dict[str, str]:
        """The types of a query's columns, as the server spells them."""
        found = {name: type_ for name, type_, *_ in self.rows(f"DESCRIBE ({self.sql(query)})")}
        self._met_undecodable |= not all(map(self.client.decodes, found.values()))
        return found

    def sql(self, tree: Expr) -> str:
        tree = as_standard(tree)
        for table in references(tree) if isinstance(tree, exp.Query) else ():
            if not (isinstance(table.parent, exp.Final) or table.meta.get(READ_DIRECTLY)):
                table.replace(self.scan(table).of(table))
        return super().sql(tree)

    def refresh(self, table: exp.Table) -> None:
        self._scans.clear()

    def relations(self) -> Collection[tuple[str, str, bool]]:
        found = self.rows("SELECT database, name, engine = 'View' FROM system.tables WHERE NOT is_temporary")
        return [(database, name, bool(is_view)) for database, name, is_view in found]

    def compiles(self, pattern: str) -> bool:
        return is_small(pattern)

    def among(self, value: Expr, strings: Sequence[str]) -> Expr:
        # They were fetched with a replacement character for what is not UTF-8.
        return super().among(call("toValidUTF8", value), strings)

    def constant(self, value: object, type_: ColumnType) -> Expr:
        if type_.family == "time":
            raise EngineError("only recent releases have times of day")
        if value is None and (type_.item or type_.fields):
            raise EngineError("it cannot be NULL")
        return call("materialize", as_type(self._literal(value, type_), spelled(type_)))

    def _literal(self, value: Any, type_: ColumnType) -> Expr:
        if value is None:
            return exp.Null()
        if type_.key and type_.item:
            pairs = ((text(key), self._literal(item, type_.item)) for key, item in value.items())
            return call("map", *(part for pair in pairs for part in pair))
        if type_.item:
            return call("array", *(self._literal(item, type_.item) for item in value))
        if type_.fields:
            return call("tuple", *(self._literal(value[name], own) for name, own in type_.fields.items()))
        if isinstance(value, datetime):
            return call("toDateTime64", str(value.replace(tzinfo=None)), 6, "UTC")
        if isinstance(value, float) and abs(value) < float("inf"):
            return number(value)
        return text(str(value).lower() if isinstance(value, bool) else str(value))

    def scan(self, table: exp.Table) -> TableScan:
        """Raises EngineError for a table whose rows a policy hides."""
        if table.db == QUARANTINE_SCHEMA and table.name.startswith(SCRATCH):
            return TableScan()
        key = (table.db, table.name)
        scan = self._scans.get(key) or scan_of(self.rows, *key)
        if self._sessions:
            self._scans[key] = scan
        return scan

    def _decodable(self, statement: Statement) -> Statement:
        """With text in place of the columns that the driver cannot read."""
        described = self._values(self._query(replace(statement, sql=f"DESCRIBE (\n{statement.sql}\n)")))
        texts = [
            f"if(isNull({quoted(name)}), NULL, {'toJSONString' if 'Tuple(' in type_ else 'toString'}({quoted(name)})) "
            f"AS {quoted(name)}"
            for name, type_, *_ in described
            if not self.client.decodes(type_)
        ]
        sql = f"SELECT * REPLACE ({', '.join(texts)}) FROM (\n{statement.sql}\n)"
        return replace(statement, sql=sql) if texts else statement

    def _query(self, statement: Statement) -> Result:
        return self.client.query(_tagged(statement), self.profile.for_statement(statement, {}), statement.id)

    def _values(self, result: Result) -> list[tuple[Any, ...]]:
        types = [stored_type(type_, self.in_utc) for type_ in result.types]
        zone = ZoneInfo(self.zone) if isinstance(self.client, Native) else UTC
        return [
            tuple(python_value(it, type_, zone) for it, type_ in zip(row, types, strict=True)) for row in result.rows
        ]

    def _as_arrow(self, result: Result) -> "pa.Table":
        from contracts_dagster.engines.clickhouse.arrow import table_of

        types = [stored_type(type_, self.in_utc) for type_ in result.types]
        return table_of(result.names, types, self._values(result))


def _tagged(statement: Statement) -> str:
    """The tag is in the text too, for a user who may not set `log_comment`."""
    return f"{statement.sql}\n-- {statement.tag_text}\n"
