"""Applies each statement of a SQL script to the tables that it has made so far."""

import re

from sqlglot import exp

from contracts_dagster.formats.importing.properties import object_of
from contracts_dagster.formats.sql.alterations import alter_table, drop_constraint
from contracts_dagster.formats.sql.column_types import description
from contracts_dagster.formats.sql.database import Database, is_same_table
from contracts_dagster.formats.sql.definitions import Malformed, add_column, add_element, copy_columns, parsed
from contracts_dagster.formats.sql.script import NAME, Span
from contracts_dagster.formats.sql.tables import Constraint, SqlTable
from contracts_dagster.model.names import unquoted

_CREATE = (
    rf"CREATE (?:OR REPLACE )?((?:(?!(?:AS|FOR|ON)\b)\w+ )*?)TABLE (?:IF NOT EXISTS )?({NAME})"
    r"(?: ON CLUSTER \S+| CLUSTER BY(?: LINEAR)?\s*\(~*\)(?=\s*\())?"
)
_SETS_SCHEMA = {
    **dict.fromkeys(("postgres", "redshift"), r"SET (?:SESSION |LOCAL )?search_path\s*(?:=|TO\b)\s*"),
    **dict.fromkeys(
        ("mysql", "singlestore", "doris", "starrocks", "clickhouse", "hive", "spark", "databricks", "trino", "duckdb"),
        r"USE (?:SCHEMA |DATABASE )?(?!CATALOG )",
    ),
    "snowflake": r"USE SCHEMA |CREATE (?:OR REPLACE )?(?:TRANSIENT )?SCHEMA (?:IF NOT EXISTS )?",
}
"""What comes before the name of the schema in which the next tables are made."""
_OTHER_STATEMENTS = (
    r"(?:CREATE|ALTER|DROP|COMMENT|SET|RESET|SELECT|WITH|INSERT|REPLACE|UPDATE|DELETE|MERGE|COPY|TRUNCATE|USE|BEGIN|START"
    r"|COMMIT|END|LOCK|UNLOCK|PRAGMA|ANALYZE|VACUUM|REFRESH|DELIMITER|PRINT|DECLARE|RETURN|IF)\b"
)
_HARMLESS = (
    r"OWNER TO|(?:EN|DIS)ABLE |REPLICA |CLUSTER |(?:NO )?FORCE |ATTACH |CHECK CONSTRAINT|SET\s*\(|AUTO_INCREMENT"
    rf"|ADD (?:CONSTRAINT {NAME} )?DEFAULT\b"
    rf"|ALTER (?:COLUMN )?{NAME} (?:(?:SET|DROP) (?:DEFAULT|STA|STO|COMP)|ADD GENERATED)"
)


def apply(database: Database, statement: Span) -> None:
    """Raises Malformed."""
    if found := statement.match(_CREATE):
        _create_table(database, statement, *found)
    elif found := statement.match(rf"ALTER TABLE (?:IF EXISTS )?(?:ONLY )?({NAME})(?: WITH (?:NO)?CHECK)?"):
        table = database.find(database.table_name(found[0].text))
        for action in found[1].split():
            if not action.match(_HARMLESS) and not (table and alter_table(database, table, action)):
                (table or database).notes.append(
                    f"line {action.line} is left out: ALTER TABLE {found[0].text} {action.words}"
                )
    elif found := statement.match(rf"CREATE UNIQUE (?:\w+ )?INDEX\b(.*?)\bON (?:ONLY )?({NAME})[^(]*\((~*)\)"):
        _create_unique_index(database, statement, *found)
    elif found := statement.match(
        rf"CREATE (?:OR REPLACE )?(?:TYPE|DOMAIN) (?:IF NOT EXISTS )?({NAME}) (?:AS\b|FROM )?"
    ):
        _create_type(database, *found)
    elif found := statement.match(rf"COMMENT ON (TABLE|COLUMN) ({NAME}) IS\b"):
        _comment(database, *found)
    elif found := statement.match(r"DROP TABLE (?:IF EXISTS )?(.*?)(?: CASCADE.*| RESTRICT| PURGE)?$"):
        dropped = [database.table_name(name.text) for name in found[0].split()]
        database.tables = [it for it in database.tables if not any(is_same_table(it.name, name) for name in dropped)]
    elif found := statement.match(rf"DROP INDEX (?:CONCURRENTLY )?(?:IF EXISTS )?({NAME})"):
        for table in database.tables:
            drop_constraint(table, database.name(found[0].text).name)
    elif found := statement.match(rf"(?:{_SETS_SCHEMA.get(database.dialect, '(?!)')})({NAME}|'_*')"):
        first = database.name(found[0].text.strip("'").partition(",")[0]).name
        database.current_schema = first if first not in ("$user", "pg_catalog") else None
    elif found := statement.match(rf"CREATE [\w\s=@]*?\bVIEW (?:IF NOT EXISTS )?({NAME})"):
        database.notes.append(
            f"{found[0].text}: it is a view, and the script does not give its types, so it is left out"
        )
    elif statement.match(
        r"RENAME\b|ALTER (?:TYPE|DOMAIN) (?!.*OWNER TO)|DO\b|CREATE (?:ASSERTION|RULE)"
    ) or not statement.match(_OTHER_STATEMENTS):
        database.notes.append(f"line {statement.line} is left out: {statement.words}")


def _create_table(database: Database, statement: Span, kind: Span, name: Span, rest: Span) -> None:
    table = SqlTable(database.name(name.text))
    if kind.match(r".*\b(?:TEMP|TEMPORARY|VOLATILE)\b") or name.text.startswith("#"):
        return
    database.created_in.add(None if table.name.schema else database.current_schema)
    table.name = table.name._replace(schema=table.name.schema or database.current_schema)
    if not (found := rest.match(r"\((~*)\)")):
        if rest.match(r"\("):
            raise Malformed(f"The bracket after {name.text} is never closed.")
        if not (found := rest.match(rf"LIKE {NAME}")):
            database.notes.append(f"{table.name}: the script does not list its columns, so it is left out")
            return
        found = [rest, found[0].part(found[0].end)]
    body, tail = found
    if namesake := next((it for it in database.tables if is_same_table(it.name, table.name)), None):
        if statement.match(r".*?TABLE IF NOT EXISTS"):
            return
        database.tables.remove(namesake)
        database.notes.append(f"{table.name}: line {statement.line} creates it again, so the earlier one is left out")
    for parents in (tail.match(r".*?\bINHERITS\s*\((~*)\)") or [])[:1]:
        for parent in parents.split():
            copy_columns(database, table, parent, checks=True)
        table.constraints = [each for each in table.constraints if not each.no_inherit]
    for element in body.split():
        add_element(database, table, element)
    for listed in (tail.match(r".*?\bPARTITIONED BY\s*\((~*)\)") or [])[:1]:
        # Hive and Spark define such columns there.
        for element in (each for each in listed.split() if each.match(r"\w+ \w")):
            add_element(database, table, element)
    if about := tail.match(r".*?\b(COMMENT\s*=?\s*'_*'|OPTIONS\s*\(~*\))"):
        table.description = description(parsed(database, f"CREATE TABLE t (a INT) {about[0].text}"))
    database.tables.append(table)


def _create_unique_index(
    database: Database, statement: Span, called: Span, name: Span, listed: Span, tail: Span
) -> None:
    parts = (part.without(r"\s(?:ASC|DESC|NULLS\s+\w+)\b") for part in listed.split())
    parts = (re.sub(r'(?<=[\w")])\s+"?\w+_ops"?\s*$', "", part) for part in parts)
    parts = (re.sub(r"^(\S+?)\s*\((\d+)\)\s*$", r"LEFT(\1, \2)", part) for part in parts)
    where = tail.match(r".*?\bWHERE\b(.*?)(?:\bWITH\s*\(.*)?$")
    tree = parsed(database, f"SELECT {', '.join(parts)} FROM t" + (f" WHERE {where[0].text}" if where else ""))
    if (table := database.find(database.table_name(name.text))) is None or not isinstance(tree, exp.Select):
        (table or database).notes.append(f"line {statement.line} is left out: {statement.words}")
        return
    own = (called.match(rf"(?:CONCURRENTLY )?(?:IF NOT EXISTS )?({NAME})?") or [called])[0].text
    index = Constraint("unique", statement.words, own and database.name(own).name, expressions=tree.expressions)
    index.condition = tree.args["where"].this if where else None
    index.strict_nulls = bool(tail.match(r".*NULLS NOT DISTINCT"))
    table.constraints.append(index)


def _create_type(database: Database, name: Span, definition: Span) -> None:
    type_ = SqlTable(database.name(name.text))
    if fields := definition.match(r"\((~*)\)$"):
        for element in fields[0].split():
            add_column(database, type_, element)
        type_.notes += [f"`{each.written}` is not enforced on a field" for each in type_.constraints]
        type_.columns, type_.constraints = [object_of(type_.columns)], []
    else:
        add_column(database, type_, definition, "value")
    database.notes += [f"{type_.name}: {note.removeprefix('value: ')}" for note in type_.notes]
    database.types.insert(0, type_)


def _comment(database: Database, kind: Span, name: Span, text: Span) -> None:
    said = parsed(database, f"SELECT {text.text}")
    about = "".join(it.name for it in said.walk() if isinstance(it.args.get("this"), str)) if said else None
    if kind.text.upper() == "TABLE":
        if table := database.find(database.table_name(name.text)):
            table.description = about
    elif (parts := name.match(r"(.*)\.")) and (table := database.find(database.table_name(parts[0].text))):
        (table.column(unquoted(parts[1].text)) or {})["description"] = about
