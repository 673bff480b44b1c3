"""A table as the engine is handed it, whether it came from a database, a frame or a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sqlglot import exp


@dataclass(frozen=True)
class Conversion:
    """How a column that has no stored type of its own (text, JSON, mixed Python objects) gets the contract's.

    Both are expressions over the unqualified columns of the source's relation. They never raise on any value.
    """

    value: exp.Expr
    """The typed value, never rounded; NULL where it is absent or does not fit. The engine then holds it to the
    declared length, width, precision and scale, as it does for typed storage."""
    misfits: Mapping[str, exp.Expr]
    """By `Column.path`, for the column and those nested in it: true for a row with a value that does not fit."""


@dataclass(frozen=True, kw_only=True)
class Source:
    relation: exp.Table
    """A table or view on the backend's connection, with the data's own column names."""
    conversions: Mapping[str, Conversion] = field(default_factory=dict)
    """By stored column name. A column that has none is typed storage."""
    notes: tuple[str, ...] = ()
    """What was detected while reading."""
    files: tuple[str, ...] = ()
    """The files that `relation` reads when it is queried, so that the engine can shut out all others."""
