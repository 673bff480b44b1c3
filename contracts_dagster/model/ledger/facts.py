"""What is recorded about a table. Each fact has a position: its id in Dagster's event log, which rises with time."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from contracts_dagster.model.bookmark import Bookmark
from contracts_dagster.model.verdict import Verdict

Stage = Literal["started", "complete", "partial", "failed", "skipped", "rejected"]
"""`partial`: one op of a graph has ended. `failed`: it raised or was killed, maybe after writing. `skipped`: it ended
well without an output. `rejected`: it is certain that the table was not touched."""


class Window(NamedTuple):
    """The positions between which a table was read."""

    start: int
    end: int | None = None
    """None while it is still being read."""

    def overlaps(self, start: int, end: int | None) -> bool:
        return (end is None or end > self.start) and (self.end is None or start <= self.end)


@dataclass(frozen=True, kw_only=True)
class Cause:
    """A blocking clause that some data broke, or could not be shown to keep."""

    asset: str
    """The contracted asset."""
    contract: str
    version: str
    clause: str
    message: str
    partition: str | None = None
    through: str | None = None
    """The affected asset, where the data was not read from the contracted one or a view of it."""


@dataclass(frozen=True, kw_only=True)
class Write:
    """A step is about to write a table, or has stopped. An end repeats its start, so it means something alone."""

    id: str
    stage: Stage
    run_id: str
    step: str = ""
    at: float = 0
    """When it started, in seconds since 1970."""
    process: str = ""
    """Tells, on the same machine, whether the writer is still alive."""
    partitions: tuple[str, ...] = ()
    """None of them is the whole table."""
    audited: bool = False
    """Whether only data that keeps its blocking clauses can reach the table, and all at once."""
    excused: bool = False
    """Under an override or `block=False`. What it builds holds nobody."""
    in_graph: bool = False
    """Whether the step is one op of a graph-backed asset."""
    beneath: bool = False
    """Whether the table is a view, and what is written is a table that it shows."""
    parents: tuple[str, ...] = ()
    """Those through which a breach could reach it, so that other code locations can follow them."""
    view: bool = False
    views_below: str = ""
    """A hash of the declared views that show this table, once their shapes are recorded."""
    read: Mapping[str, Window] = field(default_factory=dict)
    """By parent, when it was read, where that is not the whole time of the write."""
    causes: tuple[Cause, ...] | None = None
    """At its end: the breaches that it was built from. None where that is not known yet."""
    abandoned: bool = False
    """Whether another step recorded this end, on finding the writer gone."""
    read_until: int | None = None
    """The position up to which `causes` were looked for."""


@dataclass(frozen=True, kw_only=True)
class Trace:
    """What was found out later about the data that some builds had read."""

    builds: tuple[tuple[str | None, int], ...]
    """Each is a partition, and the position at which its write started."""
    causes: tuple[Cause, ...] = ()
    as_of: int = 0


@dataclass(frozen=True, kw_only=True)
class Shape:
    """Whether an asset is a view, as its definition or the database says. A view need never be materialized."""

    view: bool
    parents: tuple[str, ...] = ()


@dataclass(frozen=True)
class Move:
    """An asset's data has been found outside any database, or in one again. Unlike a verdict, it outlasts a wipe."""

    outside: bool


@dataclass(frozen=True)
class Materialization:
    partition: str | None = None
    run_id: str = ""


@dataclass(frozen=True)
class Unreadable:
    """A record that is damaged, or from a later release."""

    partitions: tuple[str, ...] = ()
    """Those that it was about. Without any, it may have been about all."""


Fact = Write | Trace | Shape | Move | Materialization | Verdict | Bookmark | Unreadable
