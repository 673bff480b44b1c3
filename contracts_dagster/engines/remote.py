"""What the engines on other machines share: they are held to DuckDB's answers."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from sqlglot import exp

from contracts_dagster.engines.interface import Connection
from contracts_dagster.model.errors import EngineError
from contracts_dagster.model.trees import cast, named
from contracts_dagster.model.types.vocabulary import ColumnType

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


class Remote(Connection):
    """A backend that reads every table through `plain_columns`, and translates SQL rules."""

    title: ClassVar[str]
    """Its name in messages."""

    @abstractmethod
    def plain_columns(self, table: exp.Table) -> Mapping[str, exp.Expr]:
        """Each column of a table, such that strings have no padding and are equal only if their code points are.

        Empty if the table does not exist.
        """

    @abstractmethod
    def arrow(self, query: exp.Query) -> "pa.Table": ...

    @abstractmethod
    def run_translated(self, sql: str, seconds: float) -> list[tuple[Any, ...]]:
        """Raises `overdue(seconds)` if it takes any longer."""

    @abstractmethod
    def rounded(self, value: exp.Expr, *, to_even: bool) -> exp.Expr:
        """A double as the nearest whole one. A half goes to the even one, or else away from zero."""

    def require(self, table: exp.Table) -> None:
        """Raises MissingTable for a name in a SQL rule that the engine would take for anything but a table."""

    def in_code_point_order(self, value: exp.Expr) -> exp.Expr:
        """A string that sorts by code point."""
        return value

    def in_unicode(self, value: exp.Expr) -> exp.Expr:
        """A string of which `lower` and `upper` know every letter."""
        return value

    def respelled(self, node: exp.Expr) -> exp.Expr:
        """In place of a node that sqlglot would spell with another meaning."""
        return node

    def sql(self, tree: exp.Expr) -> str:
        if not isinstance(tree, exp.Query):
            return super().sql(tree)
        return super().sql(tree.transform(self._plain))

    def as_stored(self, tree: exp.Expr) -> str:
        """SQL that reads its tables as they are."""
        return super().sql(tree)

    def frame(self, query: exp.Query) -> "pd.DataFrame":
        import duckdb

        # By way of DuckDB, so that an expectation sees the same dtypes on every engine.
        rows = self.arrow(query)
        try:
            with duckdb.connect() as connection:
                connection.execute("SET TimeZone = 'UTC'")
                frame = connection.from_arrow(rows).df()
        except duckdb.Error as error:
            raise EngineError(f"its rows do not fit a pandas frame: {error}", quotes_data=True) from error
        frame.columns = rows.column_names
        return frame

    def run_rule(self, query: exp.Query, seconds: float) -> list[tuple[Any, ...]]:
        from contracts_dagster.checks.sql_rules.translation import translate

        with self.session():
            return self.run_translated(self.as_stored(translate(query, self)), seconds)

    def spelled(self, value: exp.Expr, stored: ColumnType) -> exp.Expr:
        if stored.family not in ("string", "label", "integer", "decimal", "boolean", "date"):
            raise EngineError(f"it reads {stored.name} values as text, which {self.title} spells in its own way")
        return cast(value, "TEXT")

    def _plain(self, node: exp.Expr) -> exp.Expr:
        if not isinstance(node, exp.Table) or not isinstance(node.this, exp.Identifier):
            return self.respelled(node)
        table = exp.Table(**{part: node.args[part].copy() for part in ("this", "db", "catalog") if node.args.get(part)})
        columns = self.plain_columns(table)
        if all(isinstance(value, exp.Column) for value in columns.values()):
            return node
        parts = [value if isinstance(value, exp.Column) else named(value, name) for name, value in columns.items()]
        alias = node.args.get("alias") or exp.TableAlias(this=node.this)
        return exp.Subquery(this=exp.Select(expressions=parts, from_=exp.From(this=table)), alias=alias).copy()


def overdue(seconds: float) -> EngineError:
    fix = "Make it cheaper, or allow it more in CONTRACTS_SQL_SECONDS"
    return EngineError(f"its query took over {seconds:g} seconds. {fix}")
