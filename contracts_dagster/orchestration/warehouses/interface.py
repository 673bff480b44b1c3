"""What `enforce` and `contract_asset` need of a database, beyond the engine's backend."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Any

from sqlglot import exp

from contracts_dagster.engines.interface import Connection
from contracts_dagster.model.errors import EngineError
from contracts_dagster.model.schema import Table
from contracts_dagster.sources.source import Source

QUARANTINE_SCHEMA = "contracts_quarantine"


class Warehouse(ABC):
    """An open connection. Checks and the guard need only `backend`; `contract_asset` needs the rest."""

    @property
    @abstractmethod
    def backend(self) -> Connection: ...

    def source(self, table: exp.Table) -> Source:
        """A published table as the engine reads it. It need not exist."""
        return Source(relation=table)

    def stage(self, data: object, table: Table) -> AbstractContextManager[Source]:
        """A frame, or the rows of a SELECT given as a string, held still where no other session sees them.

        Nothing of it may outlast the block, or the process if that is killed.
        """
        raise self._read_only()

    def view(self, query: exp.Query) -> exp.Table:
        """A name for a query, until the connection closes."""
        raise self._read_only()

    def publish(self, rows: exp.Select, target: exp.Table, replacing: exp.Expr | None) -> None:
        """In one transaction and by column name: these rows in place of the table, or of its rows that match.

        It creates the schema, the table and new columns as needed, and never rounds a value to fit a column.
        `replacing` is evaluated in UTC.
        """
        raise self._read_only()

    def quarantine(self, staged: Source, prefix: str, suffix: str, keep: int) -> exp.Table:
        """Keeps rejected rows as they came, as `prefix + suffix` in QUARANTINE_SCHEMA.

        Of the tables with that prefix and a suffix as long, all but the last `keep` by name are dropped.
        """
        raise self._read_only()

    def load(self, query: exp.Select, wanted: Any) -> object:
        """Rows for a child's argument with the annotation `wanted`: a pandas DataFrame unless it asks otherwise."""
        with self.backend.session():
            return self.backend.frame(query)

    def _read_only(self) -> EngineError:
        return EngineError(f"contract_asset cannot publish to {self.backend.dialect}; use an ordinary asset")
