"""Publishes to a lake table in one commit, which succeeds only on the snapshot that the load was audited with."""

import random
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa
from sqlglot import exp

from contracts_dagster.engines.duckdb.lakes import pending
from contracts_dagster.engines.duckdb.lakes.change import audited_rows, revision_for
from contracts_dagster.engines.duckdb.lakes.connection import LakeConnection
from contracts_dagster.engines.duckdb.lakes.interface import Revision
from contracts_dagster.engines.duckdb.lakes.selects import with_tables
from contracts_dagster.engines.duckdb.lakes.storable import LakeCasts
from contracts_dagster.engines.duckdb.writer import DuckDBWriter
from contracts_dagster.engines.interface import scratch_name
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.writing import MOST_COMMITS, Commit, Overtaken
from contracts_dagster.model import QUARANTINE_SCHEMA, EngineError, Table
from contracts_dagster.model.trees import count_rows, table_named
from contracts_dagster.sources.source import Source

MOST_SMALL_FILES = 100
"""Each load adds one to its receipts, and the next reads them. At this many they are gathered into one."""
_locks: dict[str, threading.Lock] = {}
"""By table. Loads in one process take turns, which spares them a second audit."""


class LakeWriter(DuckDBWriter):
    _connection: LakeConnection

    def __init__(self, connection: LakeConnection) -> None:
        super().__init__(connection)
        self._lake, self._reads_target = connection.lake, False
        self._target = table_named("")

    @contextmanager
    def stage(self, data: object, table: Table, target: exp.Table) -> Iterator[Source]:
        self._target = target
        self._connection.forget(target)
        with super().stage(data, table, target) as staged:
            self._reads_target = self._connection.is_open(target)
            self._complete(target)
            yield staged

    def commit(self, load: Commit) -> None:
        connection, target = self._connection, load.target
        with connection.session(), self._reported(f"{self.place(target)} cannot be written"):
            revision = revision_for(connection, load, self._promised)
            additions = {each.target.name: self._as_stored(each.as_commit()) for each in load.additions}
            if additions:
                number = self._next_number(target, [each.target for each in load.additions])
                files = {pending.path_of(number): pending.encoded(additions)}
                revision = replace(revision, marks={pending.MARK: number}, files=files)
            try:
                self._write(target, revision)
            except Overtaken as error:
                if self._reads_target:
                    raise EngineError(f"{error}, and the load's SELECT had read it. Run the load again") from None
                self._complete(target)
                raise
        try:
            if additions:
                self._add_all(target, number, files[pending.path_of(number)])
        except EngineError as error:
            cause = f"the load is in {self.place(target)}, but its receipts or diverted rows still wait there"
            raise EngineError(f"{cause}, and the next try adds them: {error}", quotes_data=error.quotes_data) from error

    def tables(self, schema: str) -> list[str]:
        with self._reported(f"the tables in {schema} cannot be listed"):
            return self._lake.tables(schema)

    def copy(self, source: exp.Table, target: exp.Table, dropping: Sequence[exp.Table]) -> None:
        with self._connection.session(), self._reported(f"{self.place(target)} cannot be written"):
            ((count,),) = self._connection.fetch(Rows(source).select(count_rows()))
            commit = Commit(rows=Rows(source).select(), count=count, target=target)
            self._write(target, revision_for(self._connection, commit, None))
            for table in dropping:
                self._connection.forget(table)
                self._lake.drop(table)

    def place(self, table: exp.Table) -> str:
        return self._lake.place(table)

    def _lock(self, table: str | None) -> threading.Lock:
        return _locks.setdefault(self.place(self._target), threading.Lock())

    def _stage_query(self, query: str, name: str) -> None:
        with with_tables(self._connection, query, self._target.db) as runnable:
            super()._stage_query(runnable, name)

    def _write(self, name: exp.Table, revision: Revision) -> None:
        """Afterwards, also after a failure, the connection has the table as it then is. Raises Overtaken."""
        table = self._connection.table(name)
        try:
            with revision.rows() as rows:
                table.commit(revision, rows)
        except Exception as error:  # noqa: BLE001 - the table itself tells best what has happened
            self._connection.forget(name)
            now = self._connection.table(name)
            if now.version == table.version:
                raise EngineError(
                    f"{table.title} refused the load: {table.cause_of(error)}", quotes_data=True
                ) from None
            if revision.marks and all(now.mark(it) == number for it, number in revision.marks.items()):
                return  # Only the answer was lost.
            for path in revision.files:
                now.remove_file(path)
            raise Overtaken(f"another writer changed {table.title} while the load was audited") from None
        self._connection.forget(name)

    def _as_stored(self, addition: Commit) -> pa.Table:
        rows = LakeCasts(self._connection).storable(audited_rows(self._connection, addition), None).rows
        return self._connection.arrow(rows.select())

    def _next_number(self, target: exp.Table, companions: Sequence[exp.Table]) -> int:
        """Above all earlier ones, even if a clock is behind, and unlike that of a load at the same moment."""
        mark = pending.mark_of(target.db, target.name)
        earlier = [self._connection.table(each).mark(mark) for each in companions]
        return max(time.time_ns(), self._connection.table(target).mark(pending.MARK), *earlier) + random.randint(
            1, 10**9
        )

    def _complete(self, target: exp.Table) -> None:
        """Adds what the last load has left pending, so that no later commit takes the place of its mark too soon."""
        with self._reported(f"the last load of {self.place(target)} cannot be completed"):
            table = self._connection.table(target)
            if (number := table.mark(pending.MARK)) and (content := table.read_file(pending.path_of(number))):
                self._add_all(target, number, content)
        self._connection.forget_schema(QUARANTINE_SCHEMA, but=target)

    def _add_all(self, target: exp.Table, number: int, content: bytes) -> None:
        with self._reported(f"{QUARANTINE_SCHEMA} cannot be written"):
            for name, rows in pending.decoded(content):
                self._add(table_named(name, QUARANTINE_SCHEMA), rows, pending.mark_of(target.db, target.name), number)
            self._connection.table(target).remove_file(pending.path_of(number))

    def _add(self, companion: exp.Table, rows: pa.Table, mark: str, number: int) -> None:
        connection, name = self._connection, scratch_name()
        self._client.register(name, rows)
        commit = Commit(rows=Rows(table_named(name)).select(), count=len(rows), target=companion, mode="append")
        connection.forget(companion)
        for tries_left in reversed(range(MOST_COMMITS)):
            if (table := connection.table(companion)).mark(mark) >= number:
                return
            files = table.snapshot.file_count if table.snapshot else 0
            anew = files >= MOST_SMALL_FILES and re.search("_receipts(_in_|$)", companion.name) is not None
            try:
                with connection.session():
                    revision = revision_for(connection, commit, None, anew=anew)
                    self._write(companion, replace(revision, marks={mark: number}))
                return
            except Overtaken as error:
                if not tries_left:
                    raise EngineError(str(error)) from None

    @contextmanager
    def _reported(self, what: str) -> Iterator[None]:
        try:
            yield
        except EngineError:
            raise
        except Exception as error:  # noqa: BLE001 - each kind of catalog and storage has errors of its own
            raise EngineError(f"{what}: {self._lake.cause_of(error)}", quotes_data=True) from None
