"""What the engine needs of a database. The defaults are standard SQL: a backend says only how it differs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from sqlglot import ErrorLevel, exp
from sqlglot.errors import SqlglotError

from contracts_dagster.engines.measures import Measure, Rows, Shortcut, key_names
from contracts_dagster.model.errors import EngineError
from contracts_dagster.model.patterns.translation import Flavor
from contracts_dagster.model.schema import Column
from contracts_dagster.model.trees import (
    all_of,
    call,
    cast,
    column,
    identifier,
    is_null,
    named,
    number,
    subquery,
    text,
)
from contracts_dagster.model.types.vocabulary import ColumnType
from contracts_dagster.sources.source import Conversion, Locate

if TYPE_CHECKING:
    import pandas as pd


class Connection(ABC):
    """An open connection. Its methods raise EngineError and nothing else, and leave the connection usable."""

    dialect: ClassVar[str]
    """sqlglot's name for it."""
    flavor: ClassVar[Flavor]
    """How it spells regular expressions."""
    default_schema: ClassVar[str] = "public"
    """Where a table is that is named without a schema."""
    widest_query: ClassVar[int] = 1000
    """The most aggregates in one query."""
    rule_seconds: ClassVar[float] = 600
    """How long a SQL rule may take, unless CONTRACTS_SQL_SECONDS says otherwise."""

    @abstractmethod
    def session(self) -> AbstractContextManager[None]:
        """Held for an audit: the session's time zone is UTC, and afterwards everything is as it was."""

    @abstractmethod
    def describe(self, query: exp.Query) -> Mapping[str, ColumnType]:
        """The columns of a query, in order, without running it. Raises MissingTable."""

    @abstractmethod
    def fetch(self, query: exp.Query) -> list[tuple[Any, ...]]:
        """Rows of Python values: dicts for structs and maps, lists for arrays, aware datetimes for zoned times."""

    @abstractmethod
    def run_rule(self, query: exp.Query, seconds: float) -> list[tuple[Any, ...]]:
        """Two or more first rows of a user's query, which may not write, reach outside, or take any longer."""

    def frame(self, query: exp.Query) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.fetch(query), columns=list(self.describe(query)))

    def compiles(self, pattern: str) -> bool:
        """Whether it takes this pattern in its `flavor`. One that is too large for it goes by the slow path."""
        return True

    def sql(self, tree: exp.Expr) -> str:
        try:
            return tree.sql(self.dialect, unsupported_level=ErrorLevel.RAISE)
        except SqlglotError as error:
            raise EngineError(f"{self.dialect} cannot run it: {error}") from error

    # Tuning. Neither may change an answer.

    def hold(self, query: exp.Query, name: str) -> exp.Table | exp.Subquery:
        """The rows of a costly query that the session will read several times."""
        return subquery(query, name)

    def shortcuts(
        self, rows: Rows, measures: Sequence[Measure], shown: Collection[str], count: int
    ) -> Mapping[Measure, Shortcut]:
        """For any of the measures. `shown` are the columns that samples need, and `count` is the number of rows."""
        return {}

    # Expressions. Each is NULL where its argument is, and none may raise on any value.

    def matches(self, value: exp.Expr, pattern: str) -> exp.Expr:
        """Whether a pattern in this backend's `flavor` is found anywhere in a string."""
        return exp.RegexpLike(this=value, expression=text(pattern))

    def among(self, value: exp.Expr, strings: Sequence[str]) -> exp.Expr:
        """Whether a string is one of these, which come from the data: at least one, and maybe millions."""
        return exp.In(this=value, expressions=[text(string) for string in strings])

    def absent(self, values: Sequence[exp.Expr], rows: Rows, keys: Sequence[exp.Expr]) -> exp.Expr:
        """Whether none of the rows has these values, which are not NULL, as its keys."""
        # The rows show only these names, so the unqualified columns in `values` cannot be taken for theirs.
        names = [f"parent {name}" for name in key_names(keys)]
        parent = Rows(subquery(rows.select(*map(named, keys, names)), "parent"))
        same = (exp.EQ(this=column(name), expression=value) for name, value in zip(names, values, strict=True))
        return exp.Not(this=exp.Exists(this=parent.select(number(1), where=all_of(same))))

    def characters(self, value: exp.Expr) -> exp.Expr:
        """The code points of a string."""
        return call("length", value)

    def micros(self, value: exp.Expr, stored: ColumnType) -> exp.Expr:
        """The microseconds from 1970 to a date or timestamp. One without a zone counts as UTC."""
        return exp.Mul(this=exp.Extract(this=exp.var("EPOCH"), expression=value), expression=number(1_000_000))

    def instant(self, value: exp.Expr, zone: str) -> exp.Expr:
        """A timestamp without a zone, as the moment when clocks in this IANA zone showed it."""
        return exp.Paren(this=exp.AtTimeZone(this=value, zone=text(zone)))

    def wall_clock(self, value: exp.Expr, zone: str) -> exp.Expr:
        """The reverse of `instant`."""
        return exp.Paren(this=exp.AtTimeZone(this=value, zone=text(zone)))

    def literal(self, spelling: str, stored: ColumnType) -> exp.Expr:
        """A date, time or timestamp in ISO 8601, to compare with a column that is stored so."""
        naive = "TIMESTAMPNTZ" if stored.family == "timestamp" else stored.family
        return cast(text(spelling), "TIMESTAMPTZ" if stored.zoned and stored.family == "timestamp" else naive)

    def field(self, value: exp.Expr, name: str, stored: ColumnType) -> exp.Expr:
        """A field of a struct, or the value under this key of a map."""
        return exp.Dot(this=exp.Paren(this=value), expression=identifier(name))

    def null(self, value: exp.Expr, stored: ColumnType) -> exp.Expr:
        """Whether a value is NULL itself, as a struct whose fields all are is not."""
        return is_null(value)

    def entries(self, value: exp.Expr, part: Literal["item", "key", "value"], stored: ColumnType) -> exp.Expr:
        """The items of an array, or the keys or the values of a map, as an array."""
        return value if part == "item" else call(f"map_{part}s", value)

    def spelled(self, value: exp.Expr, stored: ColumnType) -> exp.Expr:
        """A value that is no string as text, in DuckDB's spelling."""
        return cast(value, "TEXT")

    def size(self, value: exp.Expr, stored: ColumnType) -> exp.Expr:
        """The items of an array, or the entries of a map."""
        return call("cardinality", value)

    def with_fields(self, value: exp.Expr, fields: Mapping[str, exp.Expr]) -> exp.Expr:
        """A struct with some fields replaced, or as it is where the engine cannot do that."""
        return value

    def with_items(self, array: exp.Expr, name: str, item: exp.Expr) -> exp.Expr:
        """An array with `item` in place of each item, which that calls `name`; or as it is, likewise."""
        return array

    def any_item(self, array: exp.Expr, name: str, test: Callable[[exp.Expr], exp.Expr]) -> exp.Expr:
        """Whether a test, which may hold a subquery, is true of some item. `name` is free for the item's variable."""
        items = exp.Unnest(expressions=[array], alias=exp.TableAlias(this=identifier(name), columns=[identifier(name)]))
        found = exp.Select(expressions=[number(1)], from_=exp.From(this=items))
        found.set("where", exp.Where(this=test(column(name, name))))
        return exp.Exists(this=found)

    def repeats_item(self, array: exp.Expr) -> exp.Expr:
        """Whether an array holds the same item twice. NULL items are ignored."""
        alias = exp.TableAlias(this=identifier("items"), columns=[identifier("item")])
        item = column("item", "items")
        test = exp.GT(this=exp.Count(this=item), expression=exp.Count(this=exp.Distinct(expressions=[item])))
        items = exp.From(this=exp.Unnest(expressions=[array], alias=alias))
        return exp.Subquery(this=exp.Select(expressions=[test], from_=items))

    def from_json(self, rows: Rows, name: str, declared: Column) -> Conversion | None:
        """How a column that is stored as JSON gets its declared type. None leaves it unread, and not passed."""
        return None


@dataclass(frozen=True)
class Store:
    """An open backend, and where the tables are on it."""

    backend: Connection
    locate: Locate
