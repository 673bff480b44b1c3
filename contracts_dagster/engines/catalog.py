"""What a database says of its own tables, for `contracts import`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol


class CatalogColumn(NamedTuple):
    name: str
    type: str
    """As the engine spells it."""
    required: bool
    comment: str | None
    labels: Sequence[str] = ()
    """Of an enum whose `type` does not list them."""


@dataclass(frozen=True)
class Constraint:
    kind: Literal["primary", "unique", "foreign", "check"]
    columns: Sequence[str]
    definition: str
    parent: str | None = None
    parent_columns: Sequence[str] = ()


class Catalog(Protocol):
    """It is made and read inside one session of its connection."""

    def name(self) -> str:
        """Of the database."""

    def server(self) -> Mapping[str, object]:
        """The keys of an ODCS server that reaches it, without a credential."""

    def tables(self) -> Mapping[tuple[str, str], str | None]:
        """The comment of each table and view, by its schema and name."""

    def columns(self, schema: str, table: str) -> Sequence[CatalogColumn]: ...

    def constraints(self, schema: str, table: str) -> Sequence[Constraint]: ...
