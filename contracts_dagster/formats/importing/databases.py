"""Imports the tables and views of a database, with their declared keys, and profiles them where they are."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

from contracts_dagster.engines.catalog import CatalogColumn, Constraint
from contracts_dagster.engines.registry import engines
from contracts_dagster.engines.target import Target
from contracts_dagster.formats import kinds
from contracts_dagster.formats.importing.draft import Draft, Origin, contract_id, enum_of
from contracts_dagster.formats.importing.profile import Rows, profile
from contracts_dagster.formats.importing.sql_types import declared_sql
from contracts_dagster.formats.kinds import Property
from contracts_dagster.model.errors import EngineError
from contracts_dagster.model.names import QUARANTINE_SCHEMA
from contracts_dagster.model.problems import refusal
from contracts_dagster.model.trees import table_named


def read_database(name: str, origin: Origin) -> Draft:
    """`name` is that of an engine with a catalog."""
    engine, address = engines()[name], origin.source
    assert engine.catalog
    # An address that is no file may hold a password.
    origin = origin if os.path.isfile(address) else replace(origin, source=f"the {engine.dialect.title} database")  # noqa: PTH113 - Path raises on a long URL
    try:
        # One session, so that what is proposed held at one moment.
        with engine.connect(Target(address=address)) as connection, connection.session():
            catalog = engine.catalog(connection, address)
            comments = catalog.tables()
            schema, tables = _choose_tables(origin, comments, engine.dialect.default_schema)
            server = {"server": name, "type": name, **catalog.server(), "schema": schema}
            called = contract_id(tables[0] if len(tables) == 1 else catalog.name())
            draft = Draft(called, top={"servers": [server]}, profiled=True)
            for table in tables:
                properties = [_property(column, engine.dialect.name) for column in catalog.columns(schema, table)]
                entry: Property = {"name": table, "description": comments[schema, table], "properties": properties}
                draft.objects.append(entry)
                _declare(entry, catalog.constraints(schema, table), tables, draft)
                if origin.source == address:
                    draft.data[table] = address
            for entry in draft.objects:
                if origin.now:
                    profile(entry, Rows(table_named(entry["name"], schema), connection.fetch), draft, origin.now)
    except EngineError as error:
        cause = "Its rows cannot be read." if error.quotes_data else f"Cannot read it: {str(error).rstrip('.')}."
        raise refusal(origin.source, cause, "Check that its tables can be read, or name some with --object.") from None
    return draft


def _property(column: CatalogColumn, dialect: str) -> Property:
    def declared(type_: str) -> Property:
        return kinds.array_of(declared(type_[:-2])) if type_.endswith("[]") else declared_sql(type_, dialect)

    keys = {"logicalType": "string", "enum": enum_of(column.labels)} if column.labels else declared(column.type)
    return {"name": column.name, "description": column.comment, "required": column.required} | keys


def _choose_tables(origin: Origin, tables: Iterable[tuple[str, str]], default_schema: str) -> tuple[str, list[str]]:
    """A schema and tables in it: those named with --object, or else all in the default schema or the only one."""
    known = {f"{schema}.{name}": (schema, name) for schema, name in tables if schema != QUARANTINE_SCHEMA}
    usual = [name for name, (schema, _) in known.items() if schema == default_schema]
    chosen = [known[name] for name in origin.choose(list(known), "table", usual)]
    if len(schemas := sorted({schema for schema, _ in chosen})) > 1:
        cause = f"The tables are in several schemas ({', '.join(schemas)}), and a contract's server has one."
        raise refusal(origin.source, cause, "Name those of one schema, as in --object SCHEMA.TABLE.")
    return schemas[0], [name for _, name in chosen]


def _declare(entry: Property, constraints: Iterable[Constraint], tables: Sequence[str], draft: Draft) -> None:
    """Adds what the database itself holds a table to. `tables` are those that the contract will have."""
    columns = {column["name"]: column for column in entry["properties"]}
    for constraint in constraints:
        key = [columns[name] for name in constraint.columns]
        if constraint.kind == "primary":
            for position, column in enumerate(key, 1):
                column |= {"primaryKey": True} | ({"primaryKeyPosition": position} if len(key) > 1 else {})
        elif constraint.kind == "unique" and len(key) == 1:
            key[0]["unique"] = True
        elif constraint.kind == "unique" and all(column["required"] for column in key):
            rule = {"metric": "duplicateValues", "arguments": {"properties": list(constraint.columns)}, "mustBe": 0}
            entry.setdefault("quality", []).append(rule)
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
