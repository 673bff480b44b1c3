"""Tables and views of a PostgreSQL database, profiled where they are."""

from dataclasses import replace
from typing import Any

from contracts_dagster.formats import kinds
from contracts_dagster.formats.extras import needs
from contracts_dagster.formats.importing.databases import Constraint, choose_tables, declare, draft_of, profile_all
from contracts_dagster.formats.importing.draft import Draft, Origin, enum_of
from contracts_dagster.formats.importing.sql_types import declared_sql
from contracts_dagster.formats.kinds import Property
from contracts_dagster.model.problems import refusal

_TABLES = """SELECT n.nspname, c.relname, c.oid, obj_description(c.oid, 'pg_class')
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
        AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema' ORDER BY 1, 2"""
_COLUMNS = """SELECT a.attname, a.attnotnull OR t.typnotnull, col_description(a.attrelid, a.attnum),
        CASE WHEN t.typtype = 'd' THEN format_type(t.typbasetype, t.typtypmod)
            ELSE format_type(a.atttypid, a.atttypmod) END,
        ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder)
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    WHERE a.attrelid = %s AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum"""
_NAMES = """ARRAY(SELECT attname::text FROM unnest({key}) WITH ORDINALITY AS k (number, position)
    JOIN pg_attribute ON attrelid = {table} AND attnum = number ORDER BY position)"""
_CONSTRAINTS = f"""SELECT CASE contype WHEN 'p' THEN 'primary' WHEN 'u' THEN 'unique' WHEN 'f' THEN 'foreign'
            ELSE 'check' END,
        {_NAMES.format(key="conkey", table="conrelid")}, pg_get_constraintdef(oid),
        (SELECT relname FROM pg_class WHERE oid = confrelid AND relnamespace = connamespace),
        {_NAMES.format(key="confkey", table="confrelid")}
    FROM pg_constraint WHERE conrelid = %s AND contype <> 'n' AND convalidated ORDER BY conname"""
_PLACE = "the PostgreSQL database"
"""In place of its address, which may hold a password."""


def read(origin: Origin) -> Draft:
    """From a URL or a connection string. libpq takes what it leaves out from PGPASSWORD and the like."""
    with needs("postgres"):
        import psycopg
    fix = "Give it as postgresql://USER@HOST:PORT/DATABASE, with the password in PGPASSWORD."
    try:
        settings = psycopg.conninfo.conninfo_to_dict(origin.source)
    except psycopg.Error:
        raise refusal(_PLACE, "Its address is neither a URL nor a connection string.", fix) from None
    try:
        with psycopg.connect(origin.source, connect_timeout=settings.get("connect_timeout", 10)) as connection:
            # One snapshot, so that what is proposed held at one moment.
            connection.read_only, connection.isolation_level = True, psycopg.IsolationLevel.REPEATABLE_READ
            return _draft(connection, replace(origin, source=_PLACE))
    except psycopg.Error as error:
        raise refusal(_PLACE, f"Cannot read it: {str(error).splitlines()[0].rstrip('.')}.", fix) from None


def _draft(connection: Any, origin: Origin) -> Draft:
    tables = {(schema, name): (oid, comment) for schema, name, oid, comment in connection.execute(_TABLES)}
    schema, names = choose_tables(origin, tables, "public")
    info = connection.info
    server = {"server": "postgres", "type": "postgres", "host": info.host, "port": info.port}
    draft = draft_of(info.dbname, names, server | {"database": info.dbname, "schema": schema})
    for name in names:
        oid, about = tables[schema, name]
        properties = [
            {"name": column, "description": comment, "required": required} | _declared(type_, labels)
            for column, required, comment, type_, labels in connection.execute(_COLUMNS, [oid])
        ]
        draft.objects.append(entry := {"name": name, "description": about, "properties": properties})
        declare(entry, [Constraint(*row) for row in connection.execute(_CONSTRAINTS, [oid])], names, draft)
    profile_all(draft, origin, schema, lambda query: connection.execute(query.sql("postgres")).fetchall())
    return draft


def _declared(type_: str, labels: list[str]) -> Property:
    if labels:
        return {"logicalType": "string", "enum": enum_of(labels)}
    return kinds.array_of(_declared(type_[:-2], [])) if type_.endswith("[]") else declared_sql(type_, "postgres")
