"""What a database says of its own tables, for `contracts import`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from contracts_dagster.model.types import ColumnType

ConstraintKind = Literal["primary", "unique", "foreign", "check"]


class CatalogColumn(NamedTuple):
    name: str
    type: str
    """As the engine spells it."""
    required: bool
    comment: str | None
    labels: Sequence[str] = ()
    """Of an enum whose `type` does not list them."""
    stored: ColumnType | None = None
    """Where the engine reads its own types better than sqlglot does."""


class Constraint(NamedTuple):
    kind: ConstraintKind
    columns: Sequence[str]
    definition: str
    parent: str | None = None
    parent_columns: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Catalog:
    """It is made and used inside one session of its connection."""

    database: str
    server: Mapping[str, object]
    """The keys of an ODCS server that reaches it, without a credential."""
    tables: Sequence[tuple[Any, ...]]
    """The schema, the name and the comment of each table and view."""
    columns: Callable[[str, str], Iterable[CatalogColumn]]
    """Takes a schema and a table."""
    constraints: Callable[[str, str], Iterable[Constraint]] = lambda schema, table: ()
    schema_key: str = "schema"
    """What its ODCS server calls a schema."""
