"""Creates and alters the tables that are loaded, inside the load's transaction."""

import json
import tempfile
from collections.abc import Sequence

from sqlglot import exp

from contracts_dagster.engines.fitting import Fit, Layout, load_comment, to_comment
from contracts_dagster.engines.postgres.casts import PostgresCasts
from contracts_dagster.engines.postgres.connection import Postgres, reported
from contracts_dagster.engines.postgres.definition import Definition, layout_of
from contracts_dagster.engines.postgres.upload import LONGEST_NAME
from contracts_dagster.engines.writing import Commit
from contracts_dagster.model import EngineError, Table
from contracts_dagster.model.trees import as_tree, dotted, identifier, text

_VIEWS = """
SELECT DISTINCT ev_class::regclass::text FROM pg_catalog.pg_depend
JOIN pg_catalog.pg_rewrite r ON r.oid = objid AND classid = 'pg_catalog.pg_rewrite'::regclass
JOIN pg_catalog.pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
WHERE refobjid = pg_catalog.to_regclass(%s) AND attname = %s ORDER BY 1
"""
_INDEXED = """
SELECT FROM pg_catalog.pg_index JOIN pg_catalog.pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0])
WHERE indrelid = pg_catalog.to_regclass(%s) AND attname = ANY(%s)
"""
_CLAIM = """
SELECT reltype::regtype::text, pg_catalog.obj_description(reltype, 'pg_type'), pg_catalog.pg_has_role(relowner, 'USAGE')
FROM pg_catalog.pg_class WHERE oid = pg_catalog.to_regclass(%s)
"""
_CLAIMED = "contracts: loaded as "


def advisory_lock(connection: Postgres, kind: str, name: str) -> None:
    """Waits for the lock on a name, cut to the length that PostgreSQL keeps, and holds it until the commit."""
    lock = "SELECT pg_catalog.pg_advisory_xact_lock(hashtextextended(%s || %s::text::name::text, 0))"
    connection.run(lock, [f"contracts {kind} ", name])


def create_table(connection: Postgres, target: exp.Table, rows: exp.Table) -> int:
    """With its schema. Gives the number of its rows."""
    # IF NOT EXISTS would need the right to create schemas even where this one exists.
    listed = "SELECT FROM pg_catalog.pg_namespace WHERE nspname = %s::text::name"
    if target.db and not connection.execute(listed, [target.db]):
        advisory_lock(connection, "schema", target.db)
        if not connection.execute(listed, [target.db]):
            connection.run(f"CREATE SCHEMA {connection.sql(identifier(target.db))}")
    return connection.run(f"CREATE TABLE {connection.sql(target)} AS TABLE {connection.sql(rows)}").rowcount


def claim_name(connection: Postgres, target: exp.Table) -> None:
    """Lets only one of the names that PostgreSQL cuts to the same one load the table.

    The first is noted on the table's row type, since the comment on the table itself is its owner's.
    """
    # A name is cut between characters, of up to four bytes.
    if not (long := [part for part in (target.db, target.name) if len(part.encode()) > LONGEST_NAME - 4]):
        return
    claim = _CLAIMED + json.dumps(long, ensure_ascii=False)
    ((row_type, noted, may_alter),) = connection.execute(_CLAIM, [connection.sql(target)])
    if noted is None and may_alter:
        connection.run(f"COMMENT ON TYPE {row_type} IS {connection.sql(text(claim))}")
    elif noted and noted.startswith(_CLAIMED) and noted != claim:
        raise EngineError(
            f"PostgreSQL keeps {LONGEST_NAME} bytes of a name, so {dotted(target)} is the table that is loaded as "
            f"{noted.removeprefix(_CLAIMED)}. Give one of them a shorter name"
        )


def index_key(connection: Postgres, target: exp.Table, key: Sequence[str]) -> None:
    """Without an index, each append or merge would read the whole table to look for its keys."""
    name = connection.sql(target)
    if key and not connection.execute(_INDEXED, [name, list(key)]):
        connection.run(f"CREATE INDEX ON {name} ({', '.join(connection.sql(identifier(each)) for each in key)})")
        connection.run(f"ANALYZE {name}")


def identify_rows(connection: Postgres, commit: Commit, found: Definition) -> None:
    """PostgreSQL deletes and updates no row of a published table that has no replica identity."""
    for each in found.publications:
        if each.identified or not {"replace": each.deletes, "merge": each.updates}.get(commit.mode):
            continue
        statement = f"ALTER TABLE {each.table} REPLICA IDENTITY FULL"
        if each.identity != "d" or not found.may_alter:
            raise EngineError(
                f"{each.table} is in the publication {each.name} and has no replica identity, so its rows cannot be "
                f"replaced. Have its owner run {statement}"
            )
        connection.run(statement)


def alter(connection: Postgres, commit: Commit, table: Layout, fit: Fit) -> None:
    name, casts = connection.sql(commit.target), PostgresCasts(connection)
    for own in (*fit.retyped, *fit.dropped):
        if views := [view for (view,) in connection.execute(_VIEWS, [name, own])]:
            old = table.columns[own].type.spelling
            need = f"needs the type of {own} changed from {old}" if own in fit.retyped else f"has no {own}"
            raise EngineError(
                f"the load {need}, and that column of {name} is used by the view {', '.join(views)}. "
                "Change the load, or change the view first"
            )
    changes = [f"ADD COLUMN {connection.sql(identifier(own))} {type_.spelling}" for own, type_ in fit.added.items()]
    changes += [f"DROP COLUMN {connection.sql(identifier(own))}" for own in fit.dropped]
    for own, type_ in fit.retyped.items():
        value = "NULL" if commit.is_whole else connection.sql(casts.converted(table.columns[own], type_))
        changes.append(f"ALTER COLUMN {connection.sql(identifier(own))} TYPE {type_.spelling} USING {value}")
    if fit.retyped and commit.is_whole:
        connection.run(f"TRUNCATE {name}")
    if changes:
        connection.run(f"ALTER TABLE {name} {', '.join(changes)}")


def comment_types(connection: Postgres, target: exp.Table, before: Layout | None, promised: Table) -> None:
    after = layout_of(connection, target)
    comments: dict[str, str | None] = {
        name: None for name, it in (before or after).columns.items() if it.came_with_load
    }
    comments |= {each.name: load_comment(each.type) for each in to_comment(before, after, promised)}
    for name in comments.keys() & after.columns.keys():
        place, comment = f"{connection.sql(target)}.{connection.sql(identifier(name))}", as_tree(comments[name])
        connection.run(f"COMMENT ON COLUMN {place} IS {connection.sql(comment)}")


def freeze(connection: Postgres, target: exp.Table) -> None:
    """Writes a table's rows again, such that every snapshot sees them.

    After a change of type, a reader whose snapshot is older would find the table empty. Only COPY FREEZE writes rows
    that it sees, and only into a table that was just truncated.
    """
    name = connection.sql(target)
    with reported(), tempfile.TemporaryFile() as spool:
        with connection.run("SELECT").copy(f"COPY {name} TO STDOUT") as reading:
            spool.writelines(reading)
        spool.seek(0)
        connection.run(f"TRUNCATE {name}")
        with connection.run("SELECT").copy(f"COPY {name} FROM STDIN (FREEZE)") as writing:
            while block := spool.read(1 << 20):
                writing.write(block)
