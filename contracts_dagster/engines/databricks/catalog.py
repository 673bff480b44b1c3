"""The tables of a catalog, their columns and their keys, for `contracts import`."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from contracts_dagster.engines.catalog import Catalog, CatalogColumn, Constraint, ConstraintKind
from contracts_dagster.engines.databricks.connect import settings_at
from contracts_dagster.engines.databricks.connection import Databricks
from contracts_dagster.engines.databricks.tables import described, spelled
from contracts_dagster.model import MissingTable
from contracts_dagster.model.trees import table_named, text

_TABLES = """
SELECT table_schema, table_name, comment FROM information_schema.tables
WHERE table_schema <> 'information_schema' AND table_schema = coalesce({schema}, table_schema)
ORDER BY table_schema, table_name
"""
_KEYS = """
SELECT c.constraint_name, c.constraint_type, k.column_name, p.table_catalog = k.table_catalog AS is_near,
  p.table_schema, p.table_name, p.column_name AS parent_column
FROM information_schema.table_constraints AS c
JOIN information_schema.key_column_usage AS k
  ON k.constraint_schema = c.constraint_schema AND k.constraint_name = c.constraint_name
LEFT JOIN information_schema.referential_constraints AS r
  ON r.constraint_schema = c.constraint_schema AND r.constraint_name = c.constraint_name
LEFT JOIN information_schema.key_column_usage AS p
  ON p.constraint_catalog = r.unique_constraint_catalog AND p.constraint_schema = r.unique_constraint_schema
  AND p.constraint_name = r.unique_constraint_name AND p.ordinal_position = k.position_in_unique_constraint
WHERE c.table_schema = {schema} AND c.table_name = {table}
ORDER BY c.constraint_name, k.ordinal_position
"""
_KINDS: dict[str, ConstraintKind] = {"PRIMARY KEY": "primary", "FOREIGN KEY": "foreign", "UNIQUE": "unique"}


def catalog(connection: Databricks, address: str) -> Catalog:
    # An import proposes clauses from the rows that the user may see. Only a check needs all of them.
    connection.needs_all_rows = False
    settings, ((name,),) = settings_at(address), connection.rows("SELECT current_catalog() AS name")

    def rows(query: str, **strings: str | None) -> list[tuple[Any, ...]]:
        literals = {key: connection.sql(text(value)) if value else "NULL" for key, value in strings.items()}
        return connection.rows(query.format(**literals))

    def tables() -> list[tuple[Any, ...]]:
        try:
            return rows(_TABLES, schema=settings.get("schema", "").lower())
        except MissingTable:
            # The Hive metastore has no information_schema.
            return [(schema, table, None) for schema, table, temporary in rows("SHOW TABLES") if not temporary]

    def columns(schema: str, table: str) -> Iterator[CatalogColumn]:
        about = connection.about(table_named(table, schema))
        for each, type_ in zip(about["columns"], described(about).columns.values(), strict=True):
            limit = each["type"].get("length") if type_.family == "string" else None
            written = f"VARCHAR({limit})" if limit else spelled(type_)
            yield CatalogColumn(each["name"], written, not each.get("nullable", True), each.get("comment"))

    def keys(schema: str, table: str) -> Iterator[Constraint]:
        try:
            found = rows(_KEYS, schema=schema, table=table)
        except MissingTable:
            return
        for (constraint, kind), group in groupby(found, lambda row: row[:2]):
            _, _, own, (near, *_), (home, *_), (parent, *_), theirs = zip(*group, strict=True)
            definition = f"{kind} {constraint} ({', '.join(own)})"
            beside = near and home == schema
            yield Constraint(_KINDS.get(kind, "check"), own, definition, parent if beside else None, theirs)

    server = {"host": settings["host"], "catalog": name}
    return Catalog(database=name, server=server, tables=tables(), columns=columns, constraints=keys)
