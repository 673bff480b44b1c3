"""The shape of the data that a contract describes: tables, their columns, and the columns' types."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from contracts_dagster.model.document import Pointer

Logical = Literal[
    "string", "integer", "number", "boolean", "date", "timestamp", "time", "object", "array", "map", "vector"
]


@dataclass(frozen=True, kw_only=True)
class DeclaredType:
    """What `logicalType`, `physicalType` and the type's options promise. Two spellings of one type are equal."""

    logical: Logical | None = None
    """None promises only that the column is there. Without a `logicalType` it follows from a known `physicalType`."""
    physical: str | None = field(default=None, compare=False)
    """As written."""
    opaque: str | None = None
    """The `physicalType` in lower case, where the fields below cannot say what it is: `uuid`, `bytea`, a domain."""
    length: int | None = None
    """The most code points of a string, as in VARCHAR(n)."""
    precision: int | None = None
    scale: int | None = None
    """Set together with `precision`, for DECIMAL(p, s)."""
    integer_bits: int | None = None
    """From INT, BIGINT or the `format` i32, u8 and so on. A `number` stored as INT has it too, and must be whole."""
    unsigned: bool = False
    float_bits: int | None = None
    format: str | None = None
    """How a date, time or timestamp is spelled in text: a Java pattern such as `dd/MM/yyyy`."""
    zoned: bool | None = None
    """Whether a timestamp carries its zone; None where the contract does not say."""
    default_timezone: str = "UTC"
    """The IANA zone of values that carry none."""
    dimensions: int | None = None
    """The number of elements of a vector."""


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

    def walk(self) -> Iterator["Column"]:
        yield self
        for child in self.children:
            yield from child.walk()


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
    at: Pointer = ()

    def walk(self) -> Iterator[Column]:
        """Every column, nested ones included, each before its children."""
        for column in self.columns:
            yield from column.walk()

    def column(self, path: str) -> Column | None:
        return next((column for column in self.walk() if column.path == path), None)
