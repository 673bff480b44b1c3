"""What a database says of its own tables, for `contracts import`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple


class CatalogColumn(NamedTuple):
    name: str
    type: str
    """As the engine spells it."""
    required: bool
    comment: str | None
    labels: Sequence[str] = ()
    """Of an enum whose `type` does not list them."""


class Constraint(NamedTuple):
    kind: Literal["primary", "unique", "foreign", "check"]
    columns: Sequence[str]
    definition: str
    parent: str | None = None
    parent_columns: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Catalog:
    """The queries that describe a database. They run inside one session of its connection."""

    database: str
    server: Mapping[str, object]
    """The keys of an ODCS server that reaches it, without a credential."""
    execute: Callable[[str, Sequence[object] | None], list[tuple[Any, ...]]]
    tables: str
    """Gives the schema, the name and the comment of each table and view."""
    columns: str
    """Takes a schema and a table as parameters, and gives the fields of each CatalogColumn."""
    constraints: str
    """Takes the same, and gives the fields of each Constraint."""
