"""A table as a SQL script defines it."""

from dataclasses import dataclass, field
from typing import Literal

from sqlglot import exp

from contracts_dagster.formats.importing.properties import Property, find_column
from contracts_dagster.model import folded
from contracts_dagster.model.names import QualifiedName
from contracts_dagster.model.trees import Expr, identifier


@dataclass
class Constraint:
    kind: Literal["primary", "unique", "foreign", "check", "other"]
    written: str
    name: str = ""
    columns: list[str] = field(default_factory=list)
    condition: Expr | None = None
    """Of a CHECK, or the WHERE of a partial index."""
    expressions: list[Expr] = field(default_factory=list)
    """The key of a unique index, where it is not just columns."""
    parent: QualifiedName | None = None
    parent_columns: list[str] = field(default_factory=list)
    strict_nulls: bool = False
    """NULLS NOT DISTINCT, or MATCH FULL."""
    no_inherit: bool = False

    @property
    def references(self) -> list[exp.Column]:
        return [it for tree in (self.condition, *self.expressions) if tree for it in tree.find_all(exp.Column)]

    def rename(self, old: str, new: str) -> None:
        self.columns = renamed(self.columns, old, new)
        for column in self.references:
            if folded(column.name) == folded(old):
                column.set("this", identifier(new))


@dataclass
class SqlTable:
    name: QualifiedName
    columns: list[Property] = field(default_factory=list)
    constraints: list[Constraint] = field(default_factory=list)
    description: str | None = None
    notes: list[str] = field(default_factory=list)

    def column(self, name: str) -> Property | None:
        return find_column(self.columns, name)


def renamed(names: list[str], old: str, new: str) -> list[str]:
    return [new if folded(name) == folded(old) else name for name in names]
