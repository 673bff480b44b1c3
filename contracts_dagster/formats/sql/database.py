"""The tables and types that a SQL script has made so far, and which of them a name means."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from contracts_dagster.formats.sql.tables import SqlTable
from contracts_dagster.model import folded
from contracts_dagster.model.names import DEFAULT_SCHEMAS, QualifiedName, split_qualified, unquoted


@dataclass
class Database:
    dialect: str
    tables: list[SqlTable] = field(default_factory=list)
    types: list[SqlTable] = field(default_factory=list)
    """Each domain, enum and composite type, as a table with the one column `value`."""
    notes: list[str] = field(default_factory=list)
    current_schema: str | None = None
    """As USE or the search path last set it."""
    created_in: set[str | None] = field(default_factory=set)
    """For each table the current schema, or None if it named its own."""

    def stored_name(self, name: QualifiedName) -> QualifiedName:
        """Without a schema that goes without saying: the default one, or the only one that the script is run in."""
        is_usual = folded(name.schema or "") in DEFAULT_SCHEMAS or self.created_in == {name.schema}
        return QualifiedName(name.name) if is_usual and not name.catalog else name

    def find(self, name: QualifiedName, among: Iterable[SqlTable] | None = None) -> SqlTable | None:
        def schema(of: QualifiedName) -> str:
            return "" if folded(of.schema or "") in DEFAULT_SCHEMAS else folded(of.schema or "")

        alike = [it for it in (self.tables if among is None else among) if folded(it.name.name) == folded(name.name)]
        same = [it for it in alike if it.name == name] or [it for it in alike if schema(it.name) == schema(name)]
        loose = [it for it in alike if not (it.name.schema and name.schema)]
        return same[0] if same else loose[0] if len(loose) == 1 else None

    def name(self, written: str) -> QualifiedName:
        written = re.sub(r'("(?:[^"]|"")*")|([^"]+)', lambda it: it[1] or self.bare_name(it[2]), written)
        return split_qualified(written) or QualifiedName(written)

    def table_name(self, written: str) -> QualifiedName:
        return self.in_schema(self.name(written))

    def in_schema(self, name: QualifiedName) -> QualifiedName:
        """In the current schema, unless only the default one has such a table."""
        if name.schema or not self.current_schema:
            return name
        here = name._replace(schema=self.current_schema)
        in_current, in_default = (any(is_same_table(it.name, each) for it in self.tables) for each in (here, name))
        return name if in_default and not in_current else here

    def bare_name(self, name: str) -> str:
        return name.lower() if self.dialect in ("postgres", "redshift") else name

    def column_name(self, written: str) -> str:
        return self.bare_name(written) if unquoted(written) == written else unquoted(written)


def is_same_table(one: QualifiedName, other: QualifiedName) -> bool:
    """Whatever their case, and with or without a default schema."""
    plain = (it._replace(schema=None) if folded(it.schema or "") in DEFAULT_SCHEMAS else it for it in (one, other))
    return len({folded(str(it)) for it in plain}) == 1
