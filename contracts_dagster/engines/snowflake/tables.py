"""Finds tables by names in any case, and what keeps their columns from being read as they are. No warehouse runs."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

from sqlglot import exp

from contracts_dagster.model import EngineError, MissingTable, Unavailable
from contracts_dagster.model.names import upper_if_bare
from contracts_dagster.model.trees import Expr, call, cast_to, column, dotted, table_named, text

Ask = Callable[[str], list[dict[str, Any]]]
EXEMPT = "CONTRACTS_SNOWFLAKE_EXEMPT"
_FIX = f"If nothing is hidden from this role, set {EXEMPT}=1"
MOST_SHOWN = 10_000
"""The most rows that a SHOW gives."""


@dataclass(frozen=True)
class StoredTable:
    name: exp.Table
    """In full, and in its own case."""
    columns: Mapping[str, Mapping[str, Any]]
    """The rows of DESCRIBE TABLE, by name."""
    has_row_policy: bool
    is_view: bool

    @cached_property
    def plain(self) -> dict[str, Expr]:
        """Each column without collation, and with NULL for JSON's null."""
        return {name: _plain(column(name), row["type"]) for name, row in self.columns.items()}

    def refuse_policies(self, is_read: Callable[[str], bool]) -> None:
        """No query can tell whether a policy hides anything from this role, so the user must say that none does."""
        masked = [name for name, row in self.columns.items() if row.get("policy name") and is_read(name)]
        if self.has_row_policy:
            raise Unavailable(f"a row access policy may hide rows of {dotted(self.name)}. {_FIX}")
        if masked and not _is_exempt():
            raise EngineError(f"a masking policy may hide the values of {masked[0]} in {dotted(self.name)}. {_FIX}")


@dataclass
class Tables:
    ask: Ask
    known: dict[str, StoredTable | None] = field(default_factory=dict)
    databases: set[str] = field(default_factory=set)
    """Those of the tables that were named, as they were written."""

    @cached_property
    def home(self) -> tuple[str | None, str]:
        """The session's database and schema."""
        ((database, schema),) = (row.values() for row in self.ask("SELECT CURRENT_DATABASE(), CURRENT_SCHEMA()"))
        return database, schema or "PUBLIC"

    def find(self, table: exp.Table) -> StoredTable | None:
        """Raises EngineError where the name could mean several."""
        self.databases.add(table.catalog)
        if (key := dotted(table)) not in self.known:
            # SHOW does not list all that can be read, such as a stream.
            (name, is_view), found = self._shown(table) or (_as_new(table), False), None
            with suppress(MissingTable):
                columns = {row["name"]: row for row in self.ask(f"DESCRIBE TABLE {name.sql('snowflake')}")}
                found = StoredTable(name, columns, not _is_exempt() and self._has_row_policy(name), is_view)
            self.known[key] = self.known[dotted(name)] = found
        return self.known[key]

    def forget(self, table: exp.Table) -> None:
        """Under every name that may mean it, and all that were missing."""
        self.databases.add(table.catalog)
        own = _spellings(table.name)[0].upper()
        self.known = {key: it for key, it in self.known.items() if it and it.name.name.upper() != own}

    def name(self, table: exp.Table) -> exp.Table:
        """As it is stored, or else as Snowflake would store it."""
        return found.name.copy() if (found := self.find(table)) else _as_new(table)

    def listed(self) -> Iterator[tuple[str, str, bool]]:
        """As `Connection.relations`, for the session's database and those of the tables that were named."""
        found = {each.name.catalog for each in self.known.values() if each}
        named = (_spellings(each) for each in self.databases if each)
        found.update(name for spellings in named if found.isdisjoint(spellings) for name in spellings)
        for database in filter(None, {self.home[0], *found}):
            place = table_named(database).sql("snowflake")
            try:
                rows = self.ask(f"SHOW TERSE OBJECTS IN DATABASE {place} LIMIT {MOST_SHOWN}")
            except MissingTable:
                continue
            if len(rows) >= MOST_SHOWN:
                names = 'table_schema AS "schema_name", table_name AS "name", table_type AS "kind"'
                rows = self.ask(f"SELECT {names} FROM {place}.information_schema.tables")
            yield from ((row["schema_name"], row["name"], "VIEW" in row["kind"]) for row in rows)

    def _has_row_policy(self, name: exp.Table) -> bool:
        """The plan shows it to any reader, also through a view. POLICY_REFERENCES does so only to its owner."""
        try:
            return "(+ RowAccessPolicy)" in str(
                self.ask(f"EXPLAIN USING TABULAR SELECT * FROM {name.sql('snowflake')}")
            )
        except EngineError as error:
            # So it says of a view of INFORMATION_SCHEMA, which can be read all the same.
            if "EXPLAIN command has insufficient privilege" in str(error):
                raise Unavailable(
                    f"Snowflake will not say whether a policy hides rows of {dotted(name)}. {_FIX}"
                ) from None
            raise

    def _shown(self, table: exp.Table) -> tuple[exp.Table, bool] | None:
        """Its stored name, and whether it is a view."""
        if not (table.catalog or self.home[0]):
            raise EngineError(f"no database is chosen for {dotted(table)}. Name one in the server or the resource")
        databases = _spellings(table.catalog) if table.catalog else [str(self.home[0])]
        schemas, wanted = _spellings(table.db) if table.db else [self.home[1]], _spellings(table.name)
        like = text(wanted[-1].replace("\\", "_")).sql("snowflake")
        for database, schema in product(databases, schemas):
            with suppress(MissingTable):
                rows = self.ask(f"SHOW TERSE OBJECTS LIKE {like} IN SCHEMA {table_named(schema, database).sql()}")
                alike = sorted({row["name"] for row in rows if row["name"].upper() == wanted[0].upper()})
                if len(names := [name for name in alike if name in wanted] or alike * (table.name in wanted)) > 1:
                    fix = f"As its physicalName, write the one that is meant in quotes, such as '\"{names[-1]}\"'"
                    raise EngineError(f"{schema} has the tables {' and '.join(names)}. {fix}")
                if names:
                    is_view = any(row["name"] == names[0] and "VIEW" in row["kind"] for row in rows)
                    return table_named(names[0], schema, database), is_view
        return None


def _is_exempt() -> bool:
    return os.environ.get(EXEMPT) == "1"


def _as_new(table: exp.Table) -> exp.Table:
    return table_named(*(_spellings(part.name)[0] for part in reversed(table.parts)))


def _spellings(name: str) -> list[str]:
    """What a name may be stored as, the likelier first. One that is written in quotes keeps its case."""
    if quoted := re.fullmatch('"(.+)"', name):
        return [quoted[1].replace('""', '"')]
    return list(dict.fromkeys([upper_if_bare(name), name, name.upper()]))


def _plain(value: Expr, type_: str) -> Expr:
    if type_.startswith("VECTOR"):
        return cast_to(value, "ARRAY")
    if type_ == "VARIANT":
        return call("STRIP_NULL_VALUE", value)
    return call("COLLATE", value, "") if re.match(r"VARCHAR\S* COLLATE", type_) else value
