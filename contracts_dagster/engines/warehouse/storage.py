"""What the shared writer needs of one warehouse: its tables, its bulk path and its transactions."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Literal

import pyarrow as pa
from sqlglot import exp

from contracts_dagster.engines.fitting import Layout, SqlType
from contracts_dagster.engines.interface import scratch_name
from contracts_dagster.engines.load_sql import LoadSql
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.warehouse.casts import WarehouseCasts
from contracts_dagster.engines.warehouse.connection import Warehouse
from contracts_dagster.model import QUARANTINE_SCHEMA, EngineError, MissingTable
from contracts_dagster.model.trees import Expr, column, count_rows, dotted, identifier, named, table_named

Kind = Literal["TABLE", "VIEW"]


@dataclass(frozen=True)
class Step:
    """A statement of a transaction."""

    sql: str
    rows: int | None = None
    """How many it must change. Otherwise the transaction is rolled back."""
    fault: EngineError | None = None
    """What is then raised."""


class Storage(ABC):
    """For one load at a time. Its scratch objects are in `contracts_quarantine`, beside the loaded table."""

    casts: WarehouseCasts
    load_sql: LoadSql

    def __init__(self, connection: Warehouse) -> None:
        self.connection, self.sql = connection, connection.sql
        self.target = table_named("")
        self.scratches: list[tuple[Kind, exp.Table]] = []

    @abstractmethod
    def placed(self, table: exp.Table) -> exp.Table:
        """With its catalog and its schema."""

    @abstractmethod
    def require_schemas(self) -> None:
        """Creates that of `target` and the quarantine, where they are missing."""

    @abstractmethod
    def names_beside(self, table: exp.Table) -> list[str]:
        """The names of the tables in this table's schema. Neither it nor the schema need exist."""

    @abstractmethod
    def layout(self, table: exp.Table) -> Layout:
        """A column with a collation has COLLATE in the name of its stored type, and not in its spelling."""

    @abstractmethod
    def scratch_statement(self, kind: Kind, table: exp.Table, definition: str) -> str:
        """Creates an object that ends by itself. `definition` is columns in brackets, or AS and a query."""

    @abstractmethod
    def sent_as(self, type_: pa.DataType) -> tuple[pa.DataType, str] | None:
        """The type in which such values are uploaded, and its spelling. None has nested values sent as JSON."""

    @abstractmethod
    def parsed(self, json: Expr, family: str) -> Expr:
        """The text of a value of that family, as a column for it holds it."""

    @abstractmethod
    def receive(self, table: exp.Table, files: Iterable[IO[bytes]]) -> None:
        """Adds the rows of Parquet files to a scratch table that has their columns."""

    @abstractmethod
    def transact(self, steps: Sequence[Step]) -> None:
        """All or none. Raises Overtaken if the server ends it in favour of another transaction."""

    @abstractmethod
    def replace_all(self, table: exp.Table, columns: str, query: str) -> list[str]:
        """Statements for a transaction. The last adds the rows."""

    @abstractmethod
    def alter(self, table: exp.Table, added: Mapping[str, SqlType], retyped: Mapping[str, SqlType]) -> None: ...

    @abstractmethod
    def drop_columns(self, table: exp.Table, names: Sequence[str]) -> None: ...

    @abstractmethod
    def rename(self, table: exp.Table, to: exp.Table) -> None:
        """Within its schema. It fails if the name is taken."""

    def every_row(self, table: exp.Table, alias: str | None = None) -> list[Expr]:
        """Tests that all rows pass, and without which the server would refuse to change the table."""
        return []

    def require_writable(self, table: exp.Table, read: Sequence[str] | None) -> None:
        """`read` are the columns that decide which rows change. None where all of them are replaced."""
        return

    def require_name(self, name: str) -> None:
        """Raises EngineError for one that no column can have."""
        return

    def run(self, statement: str) -> None:
        self.connection.execute(statement, writes=True)

    def exists(self, table: exp.Table) -> bool:
        try:
            self.connection.refresh(table)
            self.connection.describe(Rows(table).select())
        except MissingTable:
            return False
        return True

    def count(self, table: exp.Table) -> int:
        return int(self.connection.fetch(Rows(table).select(named(count_rows(), "n")))[0][0])

    def quarantined(self, name: str) -> exp.Table:
        return table_named(name, self.load_sql.stored_name(QUARANTINE_SCHEMA), self.target.catalog)

    def scratch(self, kind: Kind, definition: str, name: str | None = None) -> exp.Table:
        table = self.quarantined(self.load_sql.stored_name(name or scratch_name()))
        self.scratches.append((kind, table))
        self.run(self.scratch_statement(kind, table, definition))
        return table

    def view(self, query: exp.Query, name: str | None = None) -> exp.Table:
        return self.scratch("VIEW", f"AS {self.sql(query)}", name)

    def keep(self, query: exp.Query, name: str | None = None) -> exp.Table:
        return self.scratch("TABLE", f"AS {self.sql(query)}", name)

    def drop(self, table: exp.Table, kind: Kind = "TABLE") -> None:
        self.run(f"DROP {kind} IF EXISTS {self.sql(table)}")

    def clear(self) -> None:
        """Drops the scratch tables and views. One that cannot be dropped now expires by itself."""
        with suppress(EngineError):
            for kind, table in reversed(self.scratches):
                self.drop(table, kind)
        self.scratches = []

    def quoted(self, name: str) -> str:
        return self.sql(identifier(name))

    def defined(self, types: Mapping[str, SqlType]) -> list[str]:
        return [f"{self.quoted(name)} {type_.spelling}" for name, type_ in types.items()]


def without_collation(layout: Layout, name: str, alias: str | None = None) -> Expr:
    """A column, for a statement in which `EU` must not be taken for `eu`."""
    value, stored = column(name, alias), layout.columns.get(name)
    collated = stored and re.search(r"\bCOLLATE\b", stored.type.stored.name) and stored.type.stored.family == "string"
    return exp.Anonymous(this="COLLATE", expressions=[value, exp.Literal.string("")]) if collated else value


def not_a_table(table: exp.Table) -> EngineError:
    return EngineError(f"{dotted(table)} is a view or the like, and contract_asset publishes only ordinary tables")
