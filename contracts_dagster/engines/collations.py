"""For engines whose string columns may have a collation or padding, which would make unequal strings equal."""

from abc import abstractmethod
from collections.abc import Mapping

from sqlglot import exp

from contracts_dagster.engines.interface import Connection
from contracts_dagster.model.trees import Expr, named


class PlainStrings(Connection):
    """A connection whose queries read every table through `plain_columns`."""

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
