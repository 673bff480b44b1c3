"""What `contracts import postgres` reads: tables, columns and constraints."""

from itertools import starmap

from contracts_dagster.engines.catalog import Catalog, CatalogColumn, Constraint
from contracts_dagster.engines.postgres.connection import FROM_USER_TABLES, Postgres

_TABLES = f"SELECT n.nspname, c.relname, obj_description(c.oid, 'pg_class') {FROM_USER_TABLES} ORDER BY 1, 2"
_OID = """(SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = %s AND c.relname = %s)"""
_COLUMNS = f"""SELECT a.attname,
        CASE WHEN t.typtype = 'd' THEN format_type(t.typbasetype, t.typtypmod)
            ELSE format_type(a.atttypid, a.atttypmod) END,
        a.attnotnull OR t.typnotnull, col_description(a.attrelid, a.attnum),
        ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder)
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    WHERE a.attrelid = {_OID} AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum"""
_NAMES = """ARRAY(SELECT attname::text FROM unnest({key}) WITH ORDINALITY AS k (number, position)
    JOIN pg_attribute ON attrelid = {table} AND attnum = number ORDER BY position)"""
_CONSTRAINTS = f"""SELECT CASE contype WHEN 'p' THEN 'primary' WHEN 'u' THEN 'unique' WHEN 'f' THEN 'foreign'
            ELSE 'check' END,
        {_NAMES.format(key="conkey", table="conrelid")}, pg_get_constraintdef(oid),
        (SELECT relname FROM pg_class WHERE oid = confrelid AND relnamespace = connamespace),
        {_NAMES.format(key="confkey", table="confrelid")}
    FROM pg_constraint WHERE conrelid = {_OID} AND contype <> 'n' AND convalidated ORDER BY conname"""


def catalog(connection: Postgres, _address: str) -> Catalog:
    # An import proposes clauses from the rows that the user may see. Only a check needs all of them.
    connection.configure({"row_security": "on"})
    info = connection.client.info
    return Catalog(
        database=info.dbname,
        server={"host": info.host, "port": info.port, "database": info.dbname},
        tables=connection.execute(_TABLES),
        columns=lambda schema, table: starmap(CatalogColumn, connection.execute(_COLUMNS, [schema, table])),
        constraints=lambda schema, table: starmap(Constraint, connection.execute(_CONSTRAINTS, [schema, table])),
    )
