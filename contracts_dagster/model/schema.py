"""The shape of the data that a contract describes: tables, their columns, and the columns' types."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from contracts_dagster.model.document import Pointer
from contracts_dagster.model.durations import duration_words
from contracts_dagster.model.names import QualifiedName, folded, split_qualified
from contracts_dagster.model.types import TYPES, ColumnType, DeclaredType


@dataclass(frozen=True)
class Step:
    """One step from a row towards a value: a named field, each item of an array, or each key or value of a map."""

    into: Literal["field", "item", "key", "value"]
    name: str = ""
    """A field's physical name."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Column:
    """An ODCS property, at any depth. Columns are equal only to themselves: compare their `path` across versions."""

    name: str
    physical_name: str
    path: str
    """How reports name it: `amount`, `address.zip`, `lines[].qty`, a map's values `tags{}` and its keys `tags{key}`."""
    steps: tuple[Step, ...]
    """From the row to the value. A top-level column has one step."""
    type: DeclaredType
    required: bool = False
    """Also true for a part of the primary key."""
    description: str = ""
    unit: str | None = None
    classification: str | None = None
    hidden: bool = False
    """Whether it, or a column that holds it, is classified other than `public`. Its values are then never shown."""
    volatile: bool = False
    """Whether it may differ between two builds of the same data, as a load time does."""
    measure: bool = False
    """Whether it is an aggregate of other columns, and so need not be stored. If it is, it is checked."""
    partition_position: int | None = None
    """Set for a `partitioned` column: its rank among them, from 1."""
    properties: tuple["Column", ...] = ()
    items: "Column | None" = None
    map_key: "Column | None" = None
    map_value: "Column | None" = None
    at: Pointer = ()

    @property
    def children(self) -> tuple["Column", ...]:
        return (*self.properties, *(part for part in (self.items, self.map_key, self.map_value) if part))

    @property
    def storage(self) -> ColumnType:
        """The type to store it as. An object or a map that does not declare what it holds can only be JSON."""
        undescribed = {"object": not self.properties, "map": not (self.map_key and self.map_value)}
        return TYPES["json"] if undescribed.get(self.type.logical or "") else self.type.storage

    def walk(self) -> Iterator["Column"]:
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True)
class Window:
    """The rows of a table that row rules cover: the recent ones, and those whose time is NULL."""

    column: Column
    """A top-level date or timestamp."""
    last: timedelta

    @property
    def words(self) -> str:
        return f"rows whose {self.column.path} is in the last {duration_words(self.last)}, or null"


@dataclass(frozen=True, kw_only=True, eq=False)
class Table:
    """An ODCS schema object."""

    name: str
    physical_name: str
    columns: tuple[Column, ...] = ()
    description: str = ""
    asset_key: tuple[str, ...] | None = None
    null_markers: tuple[str, ...] = ()
    decimal_separator: str | None = None
    """`.` or `,` in this table's text files. None leaves it to be detected."""
    window: Window | None = None
    at: Pointer = ()

    @property
    def qualified(self) -> QualifiedName | None:
        """Its physical name read as `schema.table`, if it can be. It may yet be one name, or a file's."""
        return split_qualified(self.physical_name)

    @property
    def is_surely_qualified(self) -> bool:
        """Whether it has quotes or ends in the object's name, with or without `_v2`. `orders.v2` does not."""
        if not (parts := self.qualified) or not parts.schema:
            return False
        is_named = re.fullmatch(rf"{re.escape(folded(self.name))}(_v[0-9]+)?", folded(parts.name))
        return bool(is_named) or any(quote in self.physical_name for quote in '"`[')

    @property
    def stored_name(self) -> QualifiedName:
        """Its name in parts, as far as that can be told without asking a database."""
        return (self.is_surely_qualified and self.qualified) or QualifiedName(self.physical_name)

    def walk(self) -> Iterator[Column]:
        """Every column, nested ones included, each before its children."""
        for column in self.columns:
            yield from column.walk()

    def column(self, path: str) -> Column | None:
        return next((column for column in self.walk() if column.path == path), None)
