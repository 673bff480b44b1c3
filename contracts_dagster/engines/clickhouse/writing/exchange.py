"""Puts a table that was built in the place of another, once, whatever other loads do and whenever a process dies.

ClickHouse has no locks, and no statement that changes two tables or none. But it renames one table atomically, and a
table keeps its UUID. So a commit is known by the UUID of the table that it has built, and goes in these steps:

1. It renames that table to `next`, and the rows for its receipts and diverted rows to `pending`.
2. It *settles* every other commit of the target. That renames the other's `next` to `ended`, so that it can no longer
   be exchanged. If the target has the other's UUID by then, its pending rows are added to their tables. Then all of its
   tables are dropped.
3. If the target is still as it was audited, it exchanges `next` with the target. That is the commit.
4. It settles itself.

Of two commits, the later to take step 1 sees the earlier in step 2. Any step of settling can be done again.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from hashlib import sha256

from sqlglot import exp

from contracts_dagster.engines.clickhouse.connection import ClickHouse
from contracts_dagster.engines.clickhouse.faults import ServerError
from contracts_dagster.engines.clickhouse.tables import literal, where_named
from contracts_dagster.engines.clickhouse.writing.definition import Version, version_of
from contracts_dagster.engines.writing import Overtaken
from contracts_dagster.model import QUARANTINE_SCHEMA, EngineError, MissingTable
from contracts_dagster.model.trees import dotted, table_named

AddPending = Callable[[exp.Table, exp.Table], None]
"""Adds the rows of the first table to the second, unless it has them."""
_EXISTS = 57


class Exchanges:
    """The commits of one table."""

    def __init__(self, connection: ClickHouse, target: exp.Table, add: AddPending) -> None:
        self._connection, self._target, self._add = connection, target, add
        self._prefix = f"contracts_commit1_{sha256(repr((target.db, target.name)).encode()).hexdigest()[:16]}_"

    def commit(
        self, built: exp.Table, audited: Version | None, *, keeps_rows: bool, pending: Mapping[str, exp.Table]
    ) -> None:
        """`pending` has the rows for each table of the quarantine. Raises Overtaken."""
        connection, sql, target = self._connection, self._connection.sql, self._target
        own = self._uuid(built)
        # With the table's last insert, by which a later one is known.
        watched = audited and keeps_rows and target.db != QUARANTINE_SCHEMA
        next_ = self._named(own, f"next{audited.last_block}" if audited and watched else "next")
        renames = {built: next_} | {rows: self._named(own, f"pending{n}") for n, rows in enumerate(pending.values())}
        for name, rows in pending.items():
            connection.command(f"ALTER TABLE {sql(rows)} MODIFY COMMENT {literal(name)}")
        try:
            connection.command(f"RENAME TABLE {', '.join(f'{sql(a)} TO {sql(b)}' for a, b in renames.items())}")
            self.settle(but=own)
            if not _is_same(version_of(connection, target), audited, keeps_rows):
                raise Overtaken(f"another writer changed {dotted(target)} while the load was audited")
            how = "EXCHANGE TABLES {} AND {}" if audited else "RENAME TABLE {} TO {}"
            connection.command(how.format(sql(next_), sql(target)))
            # A proxy, or clickhouse-connect in older releases, sends a statement again if its answer is lost.
            if self._uuid(next_) == own:
                raise Overtaken(f"the exchange of {dotted(target)} reached the server twice, which undid it")
        except EngineError as error:
            # Only the answer may have been lost.
            if self._settle(own):
                return
            if isinstance(error, MissingTable) or (isinstance(error, ServerError) and error.code == _EXISTS):
                raise Overtaken(f"another load of {dotted(target)} was committed at the same moment") from None
            raise
        try:
            self._settle(own)
        except Displaced:
            raise
        except EngineError as error:
            cause = f"the load is in {dotted(target)}, but its receipts, diverted rows or cleaning up still wait"
            raise EngineError(
                f"{cause}, and the next try sees to them: {error}", quotes_data=error.quotes_data
            ) from None

    def settle(self, but: str = "") -> None:
        for id_ in sorted({name.removeprefix(self._prefix)[:32] for name in self._listed("")} - {but}):
            self._settle(id_)

    def _settle(self, id_: str) -> bool:
        """Whether it was committed."""
        connection, sql = self._connection, self._connection.sql
        for name in self._listed(f"{id_}_next"):
            with suppress(MissingTable):
                self._end(name)
        committed = self._uuid(self._target) == id_
        for name, comment in sorted(self._listed(id_).items(), reverse=True):
            # Another load may be settling it too.
            with suppress(MissingTable):
                if committed and "_pending" in name:
                    self._add(_own(name), _own(comment))
                elif (last := re.search(r"_ended(\d+)$", name)) and self._uuid(_own(name)) != id_:
                    self._keep_late_rows(_own(name), int(last[1]), id_)
                connection.command(f"DROP TABLE IF EXISTS {sql(_own(name))}")
        return committed

    def _end(self, name: str) -> None:
        old, new = (self._connection.sql(_own(it)) for it in (name, name.replace("_next", "_ended")))
        try:
            self._connection.command(f"RENAME TABLE {old} TO {new}")
        except ServerError as error:
            # Another load has just done so. ClickHouse looks for the new name before it misses the old one.
            if error.code != _EXISTS:
                raise

    def _keep_late_rows(self, old: exp.Table, last_block: int, id_: str) -> None:
        """An INSERT that began before the exchange goes into the old table, and would be dropped with it."""
        connection, name = self._connection, self._connection.sql(old)
        # It waits for every statement that is using the table.
        connection.command(f"DETACH TABLE {name} SYNC")
        self._attach(old)
        if (found := version_of(connection, old)) is None:
            raise MissingTable("another load is settling it")
        if found.last_block > last_block:
            kept = _own(f"{self._target.name[:40]}_displaced_{id_[:8]}")
            connection.command(f"RENAME TABLE {name} TO {connection.sql(kept)}")
            raise Displaced(
                f"a load is in {dotted(self._target)}, but something else wrote to the table at that very moment, and "
                f"those rows are only in {dotted(kept)}, the table as it was before. Copy them over, and drop that"
            )

    def _attach(self, table: exp.Table) -> None:
        try:
            self._connection.command(f"ATTACH TABLE IF NOT EXISTS {self._connection.sql(table)}")
        except ServerError as error:
            if error.code != _EXISTS:
                raise
            raise MissingTable("it is still in use, and a later load settles it") from None

    def _listed(self, start: str) -> dict[str, str]:
        """The tables of commits whose ids start so, with their comments. A detached one is attached again."""
        ours = f"database = {literal(QUARANTINE_SCHEMA)} AND startsWith({{}}, {literal(self._prefix + start)})"
        found = self._connection.rows(
            f"SELECT name, comment, 0 FROM system.tables WHERE {ours.format('name')} "
            f"UNION ALL SELECT table, '', 1 FROM system.detached_tables WHERE {ours.format('table')}"
        )
        for name in (name for name, _, detached in found if detached):
            with suppress(MissingTable):
                self._attach(_own(name))
        return {name: comment for name, comment, _ in found}

    def _uuid(self, table: exp.Table) -> str:
        found = self._connection.rows(f"SELECT uuid FROM system.tables WHERE {where_named(table.db, table.name)}")
        return str(found[0][0]).replace("-", "") if found else ""

    def _named(self, id_: str, state: str) -> exp.Table:
        return _own(f"{self._prefix}{id_}_{state}")


class Displaced(EngineError):
    """Rows of another writer are in a table of the quarantine, and not in their own."""


def _own(name: str) -> exp.Table:
    return table_named(name, QUARANTINE_SCHEMA)


def _is_same(now: Version | None, audited: Version | None, keeps_rows: bool) -> bool:
    if now is None or audited is None or keeps_rows:
        return now == audited
    return (now.uuid, now.created) == (audited.uuid, audited.created)
