"""What PostgreSQL's catalog says of a table that is loaded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlglot import exp

from contracts_dagster.engines.fitting import Layout, SqlType, StoredColumn, first_sign, load_comment
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.postgres.connection import Postgres

_COLUMNS = """
SELECT attname, pg_catalog.format_type(atttypid, atttypmod), attgenerated <> '',
    pg_catalog.col_description(attrelid, attnum), attacl IS NOT NULL OR EXISTS (
        SELECT FROM pg_catalog.pg_depend WHERE (refobjid, refobjsubid) = (attrelid, attnum)
        AND refclassid = 'pg_catalog.pg_class'::regclass AND classid <> 'pg_catalog.pg_rewrite'::regclass),
    atttypmod >= 0 OR typtype IN ('d', 'e') OR attcollation <> typcollation
FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_type t ON t.oid = atttypid
WHERE attrelid = pg_catalog.to_regclass(%s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_FAMILY = """
WITH RECURSIVE family (oid) AS (
    SELECT pg_catalog.to_regclass(%s)::oid
    UNION SELECT inhrelid FROM pg_catalog.pg_inherits, family WHERE inhparent = oid
) SELECT oid FROM family
"""
_FACTS = """
SELECT relkind = 'r' AND cardinality(family) > 1, relispartition OR relkind = 'p' OR cardinality(family) > 1
        OR EXISTS (SELECT FROM pg_catalog.pg_inherits WHERE inhrelid = c.oid),
    EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE conrelid = c.oid)
        OR EXISTS (SELECT FROM pg_catalog.pg_index WHERE indrelid = c.oid AND indisunique)
        OR EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND attnotnull),
    EXISTS (SELECT FROM pg_catalog.pg_attrdef WHERE adrelid = c.oid),
    EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = ANY(family) AND NOT tgisinternal),
    relrowsecurity, pg_catalog.row_security_active(c.oid), pg_catalog.pg_has_role(relowner, 'USAGE'),
    ARRAY(SELECT rulename::text FROM pg_catalog.pg_rewrite WHERE ev_class = c.oid AND ev_enabled IN ('O', 'A')
        AND ev_type = ANY(%s::"char"[]))
FROM pg_catalog.pg_class c, CAST(%s AS oid[]) AS family WHERE c.oid = pg_catalog.to_regclass(%s)
"""
_KEYS = """
SELECT conrelid, conrelid::regclass::text, confdeltype, confupdtype FROM pg_catalog.pg_constraint
WHERE contype = 'f' AND confrelid = ANY(%s::oid[]) ORDER BY 2
"""
_PUBLICATIONS = """
SELECT c.oid::regclass::text, pubname, relreplident, pubdelete, pubupdate, relreplident = 'f' OR EXISTS (
    SELECT FROM pg_catalog.pg_index WHERE indrelid = c.oid AND indimmediate
    AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END)
FROM pg_catalog.pg_publication p, pg_catalog.pg_class c
WHERE c.oid = ANY(%s::oid[]) AND relkind = 'r' AND EXISTS (
    SELECT FROM pg_catalog.pg_get_publication_tables(pubname::text) AS listed
    WHERE listed.relid = c.oid OR listed.relid IN (SELECT pg_catalog.pg_partition_ancestors(c.oid)))
"""
_EVENTS = {"replace": ["3", "4"], "append": ["3"], "merge": ["2", "3"]}
"""A rule's event is 2 for UPDATE, 3 for INSERT and 4 for DELETE."""


class IncomingKey(NamedTuple):
    """A foreign key to the table or to one of its partitions. Its actions are pg_constraint's letters."""

    oid: int
    table: str
    on_delete: str
    on_update: str


class Publication(NamedTuple):
    table: str
    """The table, or one of its partitions."""
    name: str
    identity: str
    deletes: bool
    updates: bool
    identified: bool


@dataclass(frozen=True, kw_only=True)
class Definition:
    layout: Layout
    family: Sequence[int]
    """The table, its partitions, and the tables that inherit from it."""
    has_children: bool
    has_triggers: bool
    hides_rows: bool
    may_alter: bool
    rules: Sequence[str]
    """Those that would rewrite the load's statements."""
    keys: Sequence[IncomingKey]
    publications: Sequence[Publication]


def layout_of(connection: Postgres, table: exp.Table, defined_by: str | None = None) -> Layout:
    stored = connection.describe(Rows(table).select())
    columns = {}
    for name, spelling, generated, comment, annotated, limited in connection.execute(_COLUMNS, [connection.sql(table)]):
        ours = comment == load_comment(type_ := SqlType(spelling, stored[name]))
        columns[name] = StoredColumn(
            name=name,
            type=type_,
            generated=generated,
            annotated=annotated or (comment is not None and not ours),
            limited=limited,
            came_with_load=ours,
        )
    return Layout(Rows(table), columns, defined_by)


def definition_of(connection: Postgres, table: exp.Table, mode: str) -> Definition:
    name = connection.sql(table)
    family = [oid for (oid,) in connection.execute(_FAMILY, [name])]
    ((children, partitioned, constraints, defaults, triggers, policies, hides_rows, may_alter, rules),) = (
        connection.execute(_FACTS, [_EVENTS[mode], family, name])
    )
    publications = [Publication(*row) for row in connection.execute(_PUBLICATIONS, [family])]
    signs = {
        "a constraint": constraints,
        "a default or a generated column": defaults,
        "a trigger": triggers,
        "partitions or a parent": partitioned,
        "row-level security": policies,
        "a publication": publications,
    }
    defined_by = first_sign(signs)
    return Definition(
        # Rows that are hidden cannot be described, and the load is refused for them.
        layout=Layout(Rows(table), {}) if hides_rows else layout_of(connection, table, defined_by),
        family=family,
        has_children=children,
        has_triggers=triggers,
        hides_rows=hides_rows,
        may_alter=may_alter,
        rules=rules,
        keys=[IncomingKey(*row) for row in connection.execute(_KEYS, [family])],
        publications=publications,
    )
