"""A table to be checked, whether it came from a database, a frame or a file."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from sqlglot import exp

from contracts_dagster.model import Table
from contracts_dagster.model.offsets import Spans, size
from contracts_dagster.model.trees import Expr
from contracts_dagster.model.types import ColumnType

PIECE = "contracts: partition"
"""In a table that is stored as one piece for each partition, the added column that holds the partition's key."""
PARTITION, OFFSET, FAULT = "contracts: stream partition", "contracts: offset", "contracts: fault"
"""In the rows of a stream, the added columns that say where each message is, and why it could not be decoded."""
ADDED = (PIECE, PARTITION, OFFSET, FAULT)


@dataclass(frozen=True)
class Conversion:
    """How a column that has no stored type of its own (text, JSON, mixed Python objects) gets the contract's.

    Both are expressions over the unqualified columns of the source's relation. They never raise on any value.
    """

    value: Expr
    """The typed value, never rounded; NULL where it is absent or does not fit. The engine then holds it to the
    declared length, width, precision and scale, as it does for typed storage."""
    misfits: Mapping[str, Expr]
    """By `Column.path`, for the column and those nested in it: true for a row with a value that does not fit."""
    stored: ColumnType | None = None
    """The type of `value`, where the connection's `describe` would not give all of it."""
    written: Expr | None = None
    """The value as its author wrote it, as text, where the column holds it in an encoding of ours."""
    unzoned: Mapping[str, int] = field(default_factory=dict)
    """By `Column.path`, how many times are written without the zone that the contract promises."""


@dataclass(frozen=True)
class Parsed:
    """Numbers and times that a reader parsed as it went, which spares a query their conversion."""

    of: exp.Table
    relation: exp.Table
    """The rows and columns of `of`, and more columns."""
    columns: Mapping[str, str]
    """By stored name, the column that equals its conversion's `value`. None of these has a misfit."""


@dataclass(frozen=True)
class Origin:
    """A file that rows were read from."""

    path: Path
    rows: Expr
    """A table, a query or a call of a table function that has as many rows."""
    reread: Callable[[], Iterator[tuple[str, Mapping[str, str]]]] | None = None
    """Gives each row's place, such as "line 7", and by column any cells as they are written. Raises ContractError."""


class Unread(NamedTuple):
    """The rows that were left out."""

    most: int
    words: str


class Stream(Protocol):
    """Messages that are only ever added, and that expire. Its methods raise EngineError."""

    name: str
    identity: str
    """Offsets mean nothing for a stream with another."""
    held: Spans
    """The offsets that it held when it was opened."""
    limit: int
    """The most offsets to read at a time."""
    limit_setting: str
    last_read: dict[int, tuple[int, int]]
    """By partition, the offset and the time of the last message that has been read."""

    def read(self, *parts: Spans) -> AbstractContextManager["Source"]:
        """As one table. The parts must not overlap."""

    def still_has(self, stamps: Mapping[int, tuple[int, int]]) -> bool:
        """False if another message is in the place of one of these, from `last_read`."""

    def unread(self, count: int) -> Unread | None:
        words = f"{count:,} of the {size(self.held):,} offsets of {self.name} were not read"
        return Unread(count, f"{words}. Raise {self.limit_setting}") if count else None


@dataclass(frozen=True, kw_only=True)
class Source:
    relation: exp.Table
    """A table or view on the engine's connection, with the data's own column names."""
    conversions: Mapping[str, Conversion] = field(default_factory=dict)
    """By stored column name. A column that has none is typed storage."""
    parsed: Parsed | None = None
    untyped: Mapping[str, str] = field(default_factory=dict)
    """The columns that are stored without a type, each as `text` or `json`, whether or not the contract gives one."""
    notes: tuple[str, ...] = ()
    """What was detected while reading."""
    files: tuple[str, ...] = ()
    """The files that `relation` reads when it is queried, so that the engine can shut out all others."""
    origins: tuple[Origin, ...] = ()
    """The user's files, in the order of their rows."""
    in_database: bool = True
    """False for a file or a frame. The queries in its report are then for a table with the object's physical name."""
    in_place: bool = False
    """Whether a copy of its converted rows would cost more than it saves, as it would fetch all of a remote file."""
    pieces: Mapping[str, "Source | None"] = field(default_factory=dict)
    """Where it is stored in pieces, those that were found, by partition. Each that is to be judged is a Source too."""
    faults: Mapping[str | None, Exception] = field(default_factory=dict)
    """The pieces that `relation` lacks since they cannot be read. None stands for any that is not judged."""
    unread: Unread | None = None
    undecoded: str = ""
    """How many messages could not be decoded, and why. Each is a row that breaks every column's type."""
    stream: Stream | None = None
    """Set where nothing has been read yet, and `relation` does not exist."""


Locate = Callable[[Table, str | None], Source | None]
"""Finds a table, given the id of its contract. A table that no contract describes, as a SQL rule or a foreign key may
name one, comes with only its name and None. The source need not exist: a missing table is reported as such."""

Given = tuple[str | None, object]
"""What a user passed as data: the name of the object that it is for, or None, and the data itself."""


@dataclass(frozen=True)
class Partition:
    """The part of a table that an audit covers."""

    predicate: Expr
    """True for the partition's rows. Over unqualified stored columns, and evaluated with the time zone UTC."""
    published: Source | None = None
    """Set when the audited source is a staged load: all of its rows are then the partition, and the rest of the table
    is what this one holds outside the predicate. It need not exist yet."""
    key: str | None = None
    """Dagster's name for it, by which drift rules tell its earlier verdicts from those of others."""


def how_to_give(name: str) -> str:
    return f"Give it with --data {name}=PATH, or to check() as {{{name!r}: data}}"
