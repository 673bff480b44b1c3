"""What an engine is: a dialect, a connection that reads, and optionally a writer. docs/architecture.md adds one."""

import uuid
from abc import abstractmethod
from collections.abc import Callable, Collection, Generator, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Protocol

from sqlglot import ErrorLevel, exp
from sqlglot.errors import SqlglotError

from contracts_dagster.engines.catalog import Catalog
from contracts_dagster.engines.constants import typed_constant
from contracts_dagster.engines.measures import Measure, Rows, Shortcut
from contracts_dagster.engines.target import Target
from contracts_dagster.engines.writing import Writer
from contracts_dagster.model import Column, Dialect, EngineError, Op
from contracts_dagster.model.trees import Expr, as_tree, call, limited, named, number, subquery, text
from contracts_dagster.model.types import ColumnType
from contracts_dagster.sources.source import Conversion, Locate

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

BATCH_ROWS = 100_000
MOST_STRINGS = 2_000_000
"""The most values from the data that are written into the text of one query."""


@dataclass(frozen=True)
class Proof:
    """What a server has shown of its operations. Under None is the standard SQL that every check needs."""

    right: frozenset[Op | None]
    wrong: Mapping[Op | None, str]
    """With the first thing that was wrong."""


class Connection(Protocol):
    """An open connection, enough to check and to guard. Subclass it, and write `session`, `describe` and `arrow`.

    Its methods raise EngineError and nothing else, and leave the connection usable.
    """

    dialect: Dialect
    locate: Locate | None = None
    """Set where it was given frames or files. Otherwise a table is looked for by name, in its server's schema."""
    has_schemas: bool = True
    """Whether a name such as `sales.orders` can mean a table in a schema."""
    widest_query: int = 1000
    """The most aggregates in one query."""
    rule_seconds: float = 600
    """How long a SQL rule may take, unless CONTRACTS_SQL_SECONDS says otherwise."""
    billed: bool = False
    """Whether each scan costs money, so that all that is measured of the same rows must be one query.

    An aggregate must then be able to hold a subquery over the arrays of its own row.
    """
    bytes_billed: int | None = None
    """For all its queries so far, where the server bills by bytes and says how many."""
    spells_floats: bool = True
    """Whether a float that is cast to text keeps all of its digits."""
    server_id: Hashable = None
    """Equal for connections to one server, which `session` then has prove its operations. See `proofs.prove`."""
    proves_everything: bool = False
    """Whether it must do without an operation that no question could be asked about."""
    proof: Proof | None = None
    proving: bool = False

    @abstractmethod
    def session(self) -> AbstractContextManager[None]:
        """Held for an audit, and may be nested. The time zone is UTC, and afterwards every setting is as it was."""

    @abstractmethod
    def describe(self, query: exp.Query) -> Mapping[str, ColumnType]:
        """The columns of a query, in order, without running it. Raises MissingTable."""

    @abstractmethod
    def arrow(self, query: exp.Query) -> "pa.Table":
        """The rows of a query."""

    def fetch(self, query: exp.Query) -> list[tuple[Any, ...]]:
        """Rows of Python values: dicts for structs and maps, lists for arrays, aware datetimes for zoned times."""
        return rows_of(self.arrow(query))

    def batches(self, query: exp.Query) -> Generator["pa.RecordBatch"]:
        """The rows of a query whose columns are all text, and that may have more of them than fit in memory."""
        yield from self.arrow(query).to_batches(BATCH_ROWS)

    def has_row(self, rows: Rows) -> bool:
        return bool(self.fetch(limited(rows.select(number(1)), 1)))

    def frame(self, query: exp.Query) -> "pd.DataFrame":
        from contracts_dagster.sources.database import to_pandas

        return to_pandas(self.arrow(query))

    def sql(self, tree: Expr) -> str:
        try:
            return tree.sql(self.dialect.name, unsupported_level=ErrorLevel.RAISE)
        except SqlglotError as error:
            raise EngineError(f"{self.dialect.name} cannot run it: {error}") from error

    def as_stored(self, tree: Expr) -> str:
        """SQL that reads its tables as they are, where `sql` would even out their collations or types."""
        return self.sql(tree)

    # For SQL rules, in a dialect that has Op.SQL_RULE.

    def run_rule(self, query: exp.Query, seconds: float) -> list[tuple[Any, ...]]:
        """The first EXAMPLES rows of a user's query, which must not be able to write. Raises RuleTimeout."""
        raise EngineError(f"the {self.dialect.title} engine runs no SQL rules")

    def run_written(self, sql: str, seconds: float) -> list[tuple[Any, ...]]:
        """As `run_rule`, for the text of a SELECT in the server's own dialect."""
        raise EngineError(f"the {self.dialect.title} engine runs no SQL rules in its own dialect")

    def require_visible(self, query: exp.Query) -> None:
        """Raises EngineError if a policy may hide what this query would read. Asked before a SQL rule runs."""
        return

    def require(self, table: exp.Table) -> None:
        """Raises MissingTable for a name that the engine would take for something else, such as a file."""
        return

    # For engines that need them.

    def constant(self, value: object, type_: ColumnType) -> Expr:
        """A Python value as a column of this type would give it, built without any Op. For the proofs of operations.

        Raises EngineError for a value that no column can hold.
        """
        return typed_constant(self.dialect, value, type_)

    def refresh(self, table: exp.Table) -> None:
        """Forgets what is cached of a table, which another step may have replaced."""
        return

    def dialect_for(self, rows: Rows, stored: Mapping[str, ColumnType]) -> Dialect:
        """The dialect for checks of these rows, where some tables need other operations than the rest."""
        return self.dialect

    def relations(self) -> Collection[tuple[str, str, bool]]:
        """The schema and name of each table, and whether it is a view. Without them, only declared views are known."""
        return ()

    def relations_of(self, table: exp.Table) -> Collection[tuple[str, str, bool]]:
        """Those of `relations` that tell whether this table is a view, where listing them all is slow."""
        return self.relations()

    def compiles(self, pattern: str) -> bool:
        """Whether it takes this pattern in its dialect's flavor. One that it does not is matched in Python."""
        try:
            return bool(self.fetch(exp.Select(expressions=[self.dialect.build(Op.REGEX_MATCH, text(""), pattern)])))
        except EngineError:
            return False

    def as_hex(self, value: Expr) -> Expr:
        """Bytes as hexadecimal digits."""
        return call("hex", value)

    def from_json(self, rows: Rows, name: str, declared: Column) -> Conversion | None:
        """How a column that is stored as JSON gets its declared type. With None, its `type` check fails."""
        return None

    # Tuning. None of these may change an answer.

    def among(self, value: Expr, strings: Sequence[str]) -> Expr:
        """Whether a string is one of these, which come from the data: at least one, and maybe millions."""
        return exp.In(this=value, expressions=[as_tree(string) for string in strings])

    def among_many(self, batches: Iterable["pa.RecordBatch"]) -> Callable[[Expr], Expr]:
        """As `among`, for strings in one column that need not fit in memory."""
        strings: list[str] = []
        for batch in batches:
            if len(strings) + len(batch) > MOST_STRINGS:
                raise EngineError(
                    f"over {MOST_STRINGS:,} distinct keys have no parent, and as many have one. "
                    f"That is more than {self.dialect.title} can be asked for the rows of"
                )
            strings += batch.column(0).to_pylist()
        return lambda value: self.among(value, strings)

    def hold(self, query: exp.Query, name: str) -> exp.Table | exp.Subquery:
        """The rows of a costly query that the session will read several times."""
        return subquery(query, name)

    def shortcuts(
        self, rows: Rows, measures: Sequence[Measure], shown: Collection[str], count: int
    ) -> Mapping[Measure, Shortcut]:
        """For any of the measures. `shown` are the columns that samples need, and `count` is the number of rows."""
        return {}


class PlainStrings(Connection):
    """For an engine whose strings may have a collation or padding: its queries read tables through `plain_columns`."""

    @abstractmethod
    def plain_columns(self, table: exp.Table) -> Mapping[str, Expr]:
        """Each column of a table, such that strings have no padding and are equal only if their code points are.

        Empty if the table does not exist.
        """

    def sql(self, tree: Expr) -> str:
        return super().sql(tree.transform(self._plain) if isinstance(tree, exp.Query) else tree)

    def as_stored(self, tree: Expr) -> str:
        """SQL that reads its tables as they are."""
        return super().sql(tree)

    def _plain(self, node: Expr) -> Expr:
        if not isinstance(node, exp.Table) or not isinstance(node.this, exp.Identifier):
            return node
        table = exp.Table(**{part: node.args[part].copy() for part in ("this", "db", "catalog") if node.args.get(part)})
        columns = self.plain_columns(table)
        if all(isinstance(value, exp.Column) for value in columns.values()):
            return node
        parts = [value if isinstance(value, exp.Column) else named(value, name) for name, value in columns.items()]
        alias = node.args.get("alias") or exp.TableAlias(this=node.this)
        return exp.Subquery(this=exp.Select(expressions=parts, from_=exp.From(this=table)), alias=alias).copy()


@dataclass(frozen=True)
class Engine:
    """The registration that an entry point in the group `contracts_dagster.engines` names.

    Every registration is imported whenever one is needed, so it should name its functions with `deferred`.
    """

    dialect: Dialect
    server_types: Collection[str]
    """The `type`s of its ODCS servers. `TYPE:NAME` is a server of that type with `format: NAME`."""
    resource_types: Collection[str]
    """Prefixes of the dotted class names of the Dagster resources that it takes."""
    connect: Callable[[Target], AbstractContextManager[Connection]]
    """Raises EngineError where the database cannot be reached, and ContractError for a fault in a server or in data."""
    writer: Callable[[Any], Writer] | None = None
    """Takes a connection from `connect`. None where a table cannot be replaced atomically."""
    catalog: Callable[[Any, str], Catalog] | None = None
    """Takes a connection from `connect` and its address, for `contracts import`."""
    data_types: Collection[str] = ()
    """Prefixes of the class names of the connections and frames that `check()` takes. DuckDB gets all other data."""
    direct: Collection[str] = ()
    """Those of `server_types` that Dagster reaches with no resource: files, object storage, lake tables and topics."""
    streams: bool = False
    """Whether its tables are streams, to which messages may come at any time."""
    namespace: Callable[[Target], tuple[str | None, str | None]] = Target.namespace
    """The catalog and the schema of a server's tables. None leaves either to the connection."""
    database: Callable[[Target], object] | None = None
    """Equal for two resources, or two servers, whose tables one connection can read. It gives None where unsure."""
    billed: bool = False
    """Whether its queries cost money, so that nobody should find out by their bill that a schedule sends some."""
    pool: str | None = None
    """The Dagster pool for every step that uses it, if it cannot serve several at a time."""
    only_if_named: bool = False
    """Whether its resources mostly serve other ends, and so stand for a database only where `resource` names one."""
    io_manager: str | None = None
    """The dotted name of its IO managers' class, if they put an asset where Dagster's `DbIOManager` does."""


def deferred(path: str) -> Callable[..., Any]:
    """The function or class `module:name`, imported, with its driver, only when it is called."""
    return lambda *arguments: resolve_name(path)(*arguments)


def scratch_name() -> str:
    """For a staged table or a view."""
    return f"contracts_staged_{uuid.uuid4().hex}"


def text_batch(rows: Sequence[Sequence[str]]) -> "pa.RecordBatch":
    import pyarrow as pa

    columns = [pa.array(values, pa.large_string()) for values in zip(*rows, strict=True)]
    return pa.record_batch(columns, names=[f"c{position}" for position in range(len(columns))])


def rows_of(table: "pa.Table") -> list[tuple[Any, ...]]:
    try:
        return list(zip(*(values.to_pylist(maps_as_pydicts="lossy") for values in table.columns), strict=True))
    except (OverflowError, ValueError) as error:
        raise EngineError(f"Python has no such value: {error}", quotes_data=True) from error
