"""What one load does to one PostgreSQL table. The table itself stays, with its views, grants and indexes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from sqlglot import exp

from contracts_dagster.engines import verifying
from contracts_dagster.engines.fitting import Fit, Layout, fit
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.postgres import ddl
from contracts_dagster.engines.postgres.casts import PostgresCasts
from contracts_dagster.engines.postgres.connection import Postgres
from contracts_dagster.engines.postgres.definition import Definition, definition_of, layout_of
from contracts_dagster.engines.postgres.types import plain
from contracts_dagster.engines.writing import Commit
from contracts_dagster.model import EngineError, Table
from contracts_dagster.model.trees import Expr, column, dotted, identifier

LOCK_SECONDS = 60
_KIND = "SELECT relkind FROM pg_catalog.pg_class WHERE oid = pg_catalog.to_regclass(%s)"
_ACTIONS = ("c", "n", "d")
"""CASCADE, SET NULL and SET DEFAULT."""
_VERSIONS = """
SELECT coalesce(sum(pg_catalog.pg_stat_get_xact_tuples_inserted(oid) + updated), 0),
    coalesce(sum(pg_catalog.pg_stat_get_xact_tuples_deleted(oid) + updated), 0)
FROM unnest(%s::oid[]) AS oid, pg_catalog.pg_stat_get_xact_tuples_updated(oid) AS updated
"""


def write(connection: Postgres, commit: Commit, rows: exp.Table, promised: Table | None) -> None:
    """Inside the caller's transaction. Readers see the old rows until it commits, and wait only if a column changes.

    `promised` is None for a table of our own.
    """
    target, name, key = commit.target, connection.sql(commit.target), commit.key if commit.mode != "replace" else ()
    if commit.mode == "merge":
        verifying.require_keys(connection, commit, Rows(rows))
    if not (kinds := connection.execute(_KIND, [name])):
        verifying.require_count(commit, ddl.create_table(connection, target, rows))
        ddl.claim_name(connection, target)
        ddl.index_key(connection, target, key)
        if promised is not None:
            ddl.comment_types(connection, target, None, promised)
        return
    if kinds[0][0] not in ("r", "p"):
        raise EngineError(f"{name} is a view or a foreign table, and contract_asset publishes only tables")
    # An append needs no right but to insert, and holds up no other writer.
    connection.run(f"LOCK TABLE {name} IN {'SHARE ' * (commit.mode != 'append')}ROW EXCLUSIVE MODE")
    # While a change of columns waits for a reader, every later reader waits for it.
    connection.configure({"lock_timeout": f"{LOCK_SECONDS}s"})
    ddl.claim_name(connection, target)
    found, load = definition_of(connection, target, commit.mode), layout_of(connection, rows)
    _refuse(commit, found)
    if (fitted := fit(PostgresCasts(connection), found.layout, load, commit, promised)).retyped:
        # Again, now that nobody can add a value which the new type would round.
        connection.run(f"LOCK TABLE {name}")
        fitted = fit(PostgresCasts(connection), found.layout, load, commit, promised)
    verifying.require_partition(connection, commit, load, fitted)
    ddl.identify_rows(connection, commit, found)
    ddl.alter(connection, commit, found.layout, fitted)
    _Change(connection, commit, found, load, fitted).apply()
    if promised is not None and (fitted.added or fitted.retyped):
        ddl.comment_types(connection, target, found.layout, promised)
    if not found.layout.defined_by:
        if fitted.retyped:
            ddl.freeze(connection, target)
        if found.may_alter:
            ddl.index_key(connection, target, [fitted.names[each] for each in key])


def _refuse(commit: Commit, found: Definition) -> None:
    name = dotted(commit.target)
    if found.hides_rows:
        raise EngineError(f"row-level security may hide rows of {name} from this role. Use a role with BYPASSRLS")
    if found.rules:
        cause = f"the rule {', '.join(found.rules)} on {name} would rewrite the load"
        raise EngineError(f"{cause}, so what it writes cannot be verified. Drop the rule, or use a trigger")
    children = {key.table: None for key in found.keys if key.on_delete in _ACTIONS and key.oid not in found.family}
    if commit.mode == "replace" and children:
        cause = f"replacing the rows of {name} would delete or change rows of {', '.join(children)}"
        raise EngineError(f"{cause}. Give that foreign key ON DELETE NO ACTION, or load with mode='merge'")


class _Checksum(NamedTuple):
    """The number of some rows, and the sum of their hashes."""

    rows: int
    digest: int


class _Change:
    def __init__(self, connection: Postgres, commit: Commit, found: Definition, load: Layout, fitted: Fit) -> None:
        self._connection, self._commit, self._found, self._fit = connection, commit, found, fitted
        self._name, self._new = connection.sql(commit.target), f"({connection.as_stored(fitted.select(load))})"
        self._key = [fitted.names[name] for name in commit.key]
        self._hash = f"hashtextextended(ROW({', '.join(map(self._quoted, fitted.names.values()))})::text, 0)"
        self._versions_removed = self._versions_added = 0
        """How many row versions its own statements have deleted or updated, and inserted or updated."""

    def apply(self) -> None:
        commit, audited = self._commit, self._checksum(f'{self._new} AS "new"')
        verifying.require_count(commit, audited.rows)
        with self._watching_other_rows():
            written = self._merge() if commit.mode == "merge" else self._replace_or_append()
            # Deferred triggers and keys run now, while what they do can still be seen.
            self._connection.run("SET CONSTRAINTS ALL IMMEDIATE")
        if written != audited:
            raise verifying.not_as_audited(commit)

    def _replace_or_append(self) -> _Checksum:
        commit, found, deleting = self._commit, self._found, self._deleted_rows()
        # A trigger may route the rows to the tables that inherit from this one, and RETURNING then shows none.
        routing = found.has_children and found.has_triggers
        staying = self._checksum(f"{self._name} WHERE NOT coalesce({deleting}, false)") if routing else None
        due = self._one(f"SELECT count(*) FROM {self._name} WHERE {deleting}")[0] if found.has_triggers else None
        # DELETE, since a reader's snapshot would find the table empty after TRUNCATE.
        gone = f"gone AS (DELETE FROM {self._name} WHERE {deleting} RETURNING tableoid)"
        counts = f"SELECT count(*), count(*) FILTER (WHERE tableoid <> {found.family[0]}) FROM gone"
        returning, sums = f"RETURNING {self._hash} AS hash", "SELECT count(*), coalesce(sum(hash), 0) FROM came"
        if commit.mode == "append" or any(key.oid in found.family and key.on_delete != "a" for key in found.keys):
            # A key of the table to itself acts when a statement ends, and would then hit the new rows.
            deleted, of_children = (0, 0) if commit.mode == "append" else self._one(f"WITH {gone} {counts}")
            returned = self._one(f"WITH came AS ({self._insert()} {returning}) {sums}")
        else:
            # One statement, since foreign keys into the table are checked at its end. The count makes the deletion
            # come first, for the table's unique indexes.
            came = f"came AS ({self._insert('(SELECT count(*) FROM gone) >= 0')} {returning})"
            both = self._one(f"WITH {gone}, {came} SELECT * FROM ({counts}) AS a, ({sums}) AS b")
            (deleted, of_children), returned = both[:2], both[2:]
        written = _Checksum(*map(int, returned))
        if found.has_children and of_children and written.rows == commit.count:
            cause = f"replacing the rows of {dotted(commit.target)} would delete rows of a table that inherits from it"
            raise EngineError(f"{cause}. Detach that table with NO INHERIT")
        if due not in (None, deleted):
            raise verifying.not_as_audited(commit)
        if staying:
            now = self._checksum(self._name)
            written = _Checksum(now.rows - staying.rows, now.digest - staying.digest)
        self._versions_removed, self._versions_added = deleted, written.rows
        return written

    def _merge(self) -> _Checksum:
        old, new, same = f'{self._name} AS "old"', f'{self._new} AS "new"', self._same_key()
        if others := [self._quoted(name) for name in self._fit.names.values() if name not in self._key]:
            changes = ", ".join(f'{name} = "new".{name}' for name in others)
            self._versions_removed = self._connection.run(
                f"UPDATE {old} SET {changes} FROM {new} WHERE {same}"
            ).rowcount
        inserted = self._connection.run(self._insert(f"NOT EXISTS (SELECT FROM {old} WHERE {same})")).rowcount
        self._versions_added = self._versions_removed + inserted
        # With the load's keys, since one that is equal may be spelled otherwise, as 1 and 1.0 are.
        parts = [*(f'"new".{self._quoted(name)}' for name in self._key), *(f'"old".{name}' for name in others)]
        written = self._checksum(f"(SELECT {', '.join(parts)} FROM {old} JOIN {new} ON {same}) AS merged")
        if written.rows > self._commit.count:
            raise verifying.repeated_key(self._commit)
        return written

    def _insert(self, where: str = "true") -> str:
        columns = ", ".join(map(self._quoted, self._fit.values))
        rows = f'SELECT * FROM {self._new} AS "new" WHERE {where}'
        return f"INSERT INTO {self._name} ({columns}) OVERRIDING SYSTEM VALUE {rows}"

    def _deleted_rows(self) -> str:
        """The test for the rows that are deleted. No collation makes `EU` a row of the partition `eu`."""
        commit = self._commit
        if commit.mode == "append" or commit.replacing is None:
            return str(commit.is_whole)
        exact = self._connection.plain_columns(commit.target)
        test = commit.replacing.transform(lambda n: exact.get(n.name, n).copy() if isinstance(n, exp.Column) else n)
        return self._connection.sql(test)

    def _same_key(self) -> str:
        """By the column's own equality, which its index serves, and then by code point."""
        tests: list[list[Expr]] = []
        stored = self._connection.describe(Rows(self._commit.target).select())
        for name in self._key:
            sides: list[Expr] = [column(name, "old"), column(name, "new")]
            tests += [sides, [plain(side, stored[name]) for side in sides]]
        # Once each, or the planner would expect too few matches.
        return " AND ".join(dict.fromkeys(" = ".join(map(self._connection.sql, sides)) for sides in tests))

    @contextmanager
    def _watching_other_rows(self) -> Iterator[None]:
        """Compares the server's own count of the rows that it has written with ours, which reads no table."""
        commit, found = self._commit, self._found
        acts = {"replace": "on_delete", "merge": "on_update"}.get(commit.mode)
        acting = {key.oid: key.table for key in found.keys if acts and getattr(key, acts) in _ACTIONS}
        if not (acting or found.has_triggers):
            yield
            return
        if self._one("SELECT current_setting('track_counts')") != ("on",):
            cause = f"{dotted(commit.target)} has a trigger or a foreign key's action, and what that changes"
            raise EngineError(f"{cause} cannot be seen while the server's track_counts is off. Turn it on")
        watched = {table: [oid] for oid, table in acting.items() if oid not in found.family}
        watched[own := dotted(commit.target)] = list(found.family)
        before = {table: self._one(_VERSIONS, oids) for table, oids in watched.items()}
        yield
        for table, oids in watched.items():
            begun, ended = (now - then for now, then in zip(self._one(_VERSIONS, oids), before[table], strict=True))
            as_expected = (
                (begun, ended) == (self._versions_added, self._versions_removed) if table == own else not ended
            )
            if not as_expected:
                raise verifying.changes_other_rows(commit, table)

    def _checksum(self, rows: str) -> _Checksum:
        count, digest = self._one(f"SELECT count(*), coalesce(sum({self._hash}), 0) FROM {rows}")
        return _Checksum(count, int(digest))

    def _quoted(self, name: str) -> str:
        return self._connection.sql(identifier(name))

    def _one(self, statement: str, *values: object) -> tuple[Any, ...]:
        return self._connection.run(statement, values or None).fetchall()[0]
