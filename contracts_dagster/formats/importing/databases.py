"""Imports the tables and views of a database, with their declared keys, and profiles them where they are."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

from contracts_dagster.engines.catalog import CatalogColumn, Constraint
from contracts_dagster.engines.registry import engines
from contracts_dagster.engines.target import Target
from contracts_dagster.formats.importing.draft import Draft, ImportRequest, contract_id
from contracts_dagster.formats.importing.profile import ProfiledTable, profile
from contracts_dagster.formats.importing.properties import (
    Property,
    array_of,
    declared_sql,
    enum_of,
    map_of,
    mark_primary_key,
    object_of,
    unique_together,
)
from contracts_dagster.model import QUARANTINE_SCHEMA, EngineError, refusal
from contracts_dagster.model.trees import table_named
from contracts_dagster.model.types import LOGICAL_TYPES, ColumnType
from contracts_dagster.sources.source import Source


def read(request: ImportRequest) -> Draft:
    name, address = request.format, request.source
    engine = engines()[name]
    assert engine.catalog
    # An address that is no file may hold a password.
    request = request if os.path.isfile(address) else replace(request, source=f"the {engine.dialect.title} database")  # noqa: PTH113 - Path raises on a long URL
    rows = "Its rows"
    try:
        # One session, so that what is proposed held at one moment.
        with engine.connect(Target(address=address)) as connection, connection.session():
            catalog = engine.catalog(connection, address)
            comments = {(schema, table): about for schema, table, about in catalog.tables}
            schema, tables = _choose_tables(request, comments, engine.dialect.default_schema)
            server = {"server": name, "type": name, **catalog.server, catalog.schema_key: schema}
            called = contract_id(tables[0] if len(tables) == 1 else catalog.database)
            draft = Draft(called, top={"servers": [server]}, profiled=True)
            for table in tables:
                properties = [_property(column, engine.dialect.name) for column in catalog.columns(schema, table)]
                entry: Property = {"name": table, "description": comments[schema, table], "properties": properties}
                draft.objects.append(entry)
                _declare(entry, catalog.constraints(schema, table), tables, draft)
                if request.source == address:
                    draft.data[table] = address
            for entry in draft.objects:
                if request.now:
                    rows = f"The rows of {entry['name']}"
                    source = Source(relation=table_named(entry["name"], schema))
                    profile(entry, ProfiledTable(connection, source), draft, request.now)
    except EngineError as error:
        cause = f"{rows} cannot be read." if error.quotes_data else f"Cannot read it: {str(error).rstrip('.')}."
        raise refusal(request.source, cause, "Check that its tables can be read, or name some with --object.") from None
    return draft


def _property(column: CatalogColumn, dialect: str) -> Property:
    def declared(type_: str) -> Property:
        return array_of(declared(type_[:-2])) if type_.endswith("[]") else declared_sql(type_, dialect)

    keys = _of_type(column.stored) if column.stored else declared(column.type)
    keys = {"logicalType": "string", "enum": enum_of(column.labels)} if column.labels else keys
    return {"name": column.name, "description": column.comment, "required": column.required} | keys


def _of_type(type_: ColumnType) -> Property:
    if type_.item:
        return map_of(_of_type(type_.key), _of_type(type_.item)) if type_.key else array_of(_of_type(type_.item))
    if type_.fields:
        return object_of([{"name": name} | _of_type(field) for name, field in type_.fields.items()])
    logical = LOGICAL_TYPES.get(type_.family) or ("string" if type_.family == "label" else None)
    return ({"logicalType": logical} if logical else {}) | {"physicalType": type_.name}


def _choose_tables(
    request: ImportRequest, tables: Iterable[tuple[str, str]], default_schema: str
) -> tuple[str, list[str]]:
    """A schema and tables in it: those named with --object, or else all in the default schema or the only one."""
    known = {f"{schema}.{name}": (schema, name) for schema, name in tables if schema != QUARANTINE_SCHEMA}
    usual = [name for name, (schema, _) in known.items() if schema == default_schema]
    chosen = [known[name] for name in request.choose(list(known), "table", usual)]
    if len(schemas := sorted({schema for schema, _ in chosen})) > 1:
        cause = f"The tables are in several schemas ({', '.join(schemas)}), and a contract's server has one."
        raise refusal(request.source, cause, "Name those of one schema, as in --object SCHEMA.TABLE.")
    return schemas[0], [name for _, name in chosen]


def _declare(entry: Property, constraints: Iterable[Constraint], tables: Sequence[str], draft: Draft) -> None:
    """Adds what the database itself holds a table to. `tables` are those that the contract will have."""
    columns = {column["name"]: column for column in entry["properties"]}
    for constraint in constraints:
        key = [columns[name] for name in constraint.columns]
        if constraint.kind == "primary":
            mark_primary_key(key)
        elif constraint.kind == "unique" and len(key) == 1:
            key[0]["unique"] = True
        elif constraint.kind == "unique" and all(column["required"] for column in key):
            entry.setdefault("quality", []).append(unique_together(list(constraint.columns)))
        elif constraint.kind == "foreign" and constraint.parent in tables:
            to = [f"{constraint.parent}.{name}" for name in constraint.parent_columns]
            sources = [f"{entry['name']}.{name}" for name in constraint.columns]
            link: Property = {"to": to[0]} if len(key) == 1 else {"from": sources, "to": to}
            (key[0] if len(key) == 1 else entry).setdefault("relationships", []).append(link)
        elif constraint.kind == "check" and any(column.get("logicalType") == "string" for column in key):
            # Its text may list values, and nothing here knows whether they are personal.
            draft.notes.append(f"{entry['name']}: left to the database: a CHECK on {', '.join(constraint.columns)}")
        else:
            draft.notes.append(f"{entry['name']}: left to the database: {constraint.definition}")
