"""What an engine's writer is asked to do."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Literal, Protocol

from sqlglot import exp

from contracts_dagster.engines.load_sql import LoadSql
from contracts_dagster.model import QUARANTINE_SCHEMA, EngineError, Table
from contracts_dagster.model.trees import Expr, table_named
from contracts_dagster.sources.source import Source

Mode = Literal["replace", "append", "merge"]
MOST_COMMITS = 20
"""How often a commit is tried. A try is overtaken only when another writer has succeeded, so the loads progress."""


class Overtaken(EngineError):
    """The table has changed since the load was audited, and nothing was written. The load can be audited again."""


@dataclass(frozen=True, kw_only=True)
class Addition:
    """Rows for a table of our own, which is only ever added to. It is created, and gains columns, as needed.

    A column whose type cannot hold both its old and its new values exactly becomes text.
    """

    rows: exp.Select
    count: int
    target: exp.Table

    def as_commit(self) -> "Commit":
        return Commit(rows=self.rows, count=self.count, target=self.target, mode="append")


@dataclass(frozen=True, kw_only=True)
class Commit:
    """All that one load writes."""

    rows: exp.Select
    count: int
    """How many rows were audited."""
    target: exp.Table
    mode: Mode = "replace"
    replacing: Expr | None = None
    """For `replace`, the test for the published rows to delete, evaluated in UTC. None is all of them."""
    key: Sequence[str] = ()
    """The primary key's columns, as `rows` names them. In a `merge`, a row takes the place of that with its key."""
    additions: Sequence[Addition] = ()

    @property
    def is_whole(self) -> bool:
        """Whether no published row stays."""
        return self.mode == "replace" and self.replacing is None


class Writer(Protocol):
    """What `contract_asset` needs in order to publish. It raises EngineError, and a failed call changes nothing."""

    longest_name: int | None = None
    """Of a table, in bytes."""
    tables_keep_case: bool = False
    """Whether the case of a table's name counts, even where that of a column's does not."""
    modes: tuple[Mode, ...] = ("replace",)
    """Those that it can commit atomically."""
    load_sql: LoadSql = LoadSql()

    @abstractmethod
    def stage(self, data: object, table: Table, target: exp.Table) -> AbstractContextManager[Source]:
        """A frame, or the rows of a SELECT given as a string, as a table that no other load uses.

        No other load changes `target`, or a table of its name in another schema, until this one has committed or the
        context has ended, or else `commit` raises Overtaken. Nothing of it may outlast the context, or a killed process
        by more than hours, and it may be gone after `commit` or `copy`.
        """

    @abstractmethod
    def view(self, query: exp.Query) -> exp.Table:
        """A name for a query, until the load is committed or copied."""

    def session(self) -> AbstractContextManager[None]:
        """Held while a query for `keep` is built and kept, since it may read what lasts only for a session."""
        return nullcontext()

    @abstractmethod
    def keep(self, query: exp.Query) -> exp.Table:
        """Materializes a query: like `view`, but it is run once, in UTC, and its rows are stored with their types."""

    @abstractmethod
    def commit(self, load: Commit) -> None:
        """Writes a load in one transaction, and verifies there that it wrote those rows and changed no others.

        Columns go by name. It creates the schema, the table and new columns as needed. It never rounds a value to
        fit a column, and never weakens what the table's owner defined. Every query is read before anything is written.
        """

    def place(self, table: exp.Table) -> str | None:
        """Where a user finds a table, if not by its name in SQL."""
        return None

    def schema_of(self, table: exp.Table) -> str | None:
        """None leaves it to the server's CURRENT_SCHEMA."""
        return table.db or None

    def quarantined(self, name: str) -> exp.Table:
        """Where a rejected load of this name is kept."""
        return table_named(name, QUARANTINE_SCHEMA)

    @abstractmethod
    def tables(self, schema: str) -> list[str]:
        """The names of the tables in a schema, which need not exist."""

    @abstractmethod
    def copy(self, source: exp.Table, target: exp.Table, dropping: Sequence[exp.Table]) -> None:
        """Creates a table, and its schema, with the rows of another as they are, and drops some others."""
