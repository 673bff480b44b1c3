"""A table that a foreign key or a SQL rule names, and that is not on the connection of the audited table."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from contracts_dagster.checks.columns import MappedTable
from contracts_dagster.checks.mapping import map_table, typed_query
from contracts_dagster.engines.interface import Connection
from contracts_dagster.model import Column, ContractError, EngineError, MissingTable, Table
from contracts_dagster.sources.location import NoData
from contracts_dagster.sources.source import Source

if TYPE_CHECKING:
    from contracts_dagster.checks.travelling_keys import ParentKeys


@dataclass(frozen=True, kw_only=True)
class Elsewhere(Source):
    """What a `Locate` gives for such a table. Its `relation` is not to be read on the audited connection."""

    table: Table
    place: str
    """Where it is, in words."""
    opening: Callable[[], AbstractContextManager[tuple[Connection, Source]]]
    stack: ExitStack
    """What is fetched is fetched once, and kept until this ends."""
    _keys: dict[tuple[Column, ...], "ParentKeys | EngineError"] = field(default_factory=dict, init=False)
    _copies: list[Source] = field(default_factory=list, init=False)

    def keys(self, key: Sequence[Column]) -> "ParentKeys":
        """Raises MissingTable or EngineError."""
        from contracts_dagster.checks.travelling_keys import ParentKeys

        if (columns := tuple(key)) not in self._keys:
            try:
                with self._opened() as (connection, source):
                    mapped = map_table(connection, self.table, source)
                    require_key(mapped, key)
                    self._keys[columns] = ParentKeys(mapped, key, self.stack)
            except EngineError as error:
                error.add_note(self.place)
                self._keys[columns] = error
        if isinstance(found := self._keys[columns], EngineError):
            raise found
        return found

    def copied_to(self, connection: Connection) -> Source:
        """For a SQL rule. Only what DuckDB reads for us is copied, and only to DuckDB."""
        from contracts_dagster.engines.duckdb.connection import DuckDB
        from contracts_dagster.engines.duckdb.scratch import copy_query

        fix = "A query runs in one database: put both tables there, or state the rule as a relationship"
        apart = EngineError(f"its query reads {self.table.name}, which is in {self.place}. {fix}")
        if self.in_database or not isinstance(connection, DuckDB):
            raise apart
        if not self._copies:
            with self._opened() as (home, source):
                if source.in_database or not isinstance(home, DuckDB):
                    raise apart
                copy = copy_query(home, typed_query(home, source), connection)
            self._copies.append(replace(source, relation=copy, conversions={}, pieces={}))
        return self._copies[0]

    @contextmanager
    def _opened(self) -> Iterator[tuple[Connection, Source]]:
        with ExitStack() as stack:
            try:
                connection, source = stack.enter_context(self.opening())
            except NoData as error:
                raise MissingTable(f"{self.place} has no data for {self.table.name}") from error
            except MissingTable:
                raise
            except (ContractError, EngineError) as error:
                cause = f"{self.table.name} cannot be read from {self.place}: {' '.join(str(error).split())}"
                raise EngineError(cause.rstrip("."), quotes_data=getattr(error, "quotes_data", True)) from error
            if source.unread:
                raise EngineError(source.unread.words)
            stack.enter_context(connection.session())
            yield connection, source


def require_key(parent: MappedTable, key: Sequence[Column]) -> None:
    for part in key:
        if (state := parent.slot(part).state) in ("missing", "mistyped"):
            fault = "missing" if state == "missing" else "of the wrong type"
            raise EngineError(f"{parent.table.name}.{part.path}, which it refers to, is {fault}")
