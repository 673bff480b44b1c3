"""Publishes to a warehouse whose transactions take DML on several tables, and no DDL."""

import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256

from sqlglot import exp

from contracts_dagster.engines.load_sql import LoadSql
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.staging import one_select
from contracts_dagster.engines.warehouse.casts import shortest_decimal
from contracts_dagster.engines.warehouse.change import Change
from contracts_dagster.engines.warehouse.lease import Lease
from contracts_dagster.engines.warehouse.storage import Storage
from contracts_dagster.engines.warehouse.upload import upload_frame, upload_text
from contracts_dagster.engines.writing import Commit, Overtaken, Writer
from contracts_dagster.model import EngineError, Table, Unavailable
from contracts_dagster.model.trees import Expr, as_tree, cast, dotted, named, table_named
from contracts_dagster.model.types import ColumnType
from contracts_dagster.model.types.type_map import split_spelling
from contracts_dagster.sources.source import Source

MOST_WRITTEN = 100_000
"""The most characters of constants in a statement, whose text may have only a megabyte."""


class WarehouseSql(LoadSql):
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def constants(self, names: Sequence[str], rows: Sequence[Sequence[str | None]]) -> exp.Select:
        if len(rows) > 1 or sum(len(value or "") for value in rows[0]) > MOST_WRITTEN:
            return upload_text(self._storage, names, rows)
        return exp.Select(expressions=list(map(named, (cast(as_tree(value), "TEXT") for value in rows[0]), names)))

    def among(self, value: Expr, words: Sequence[str]) -> Expr:
        return exp.In(this=value, query=exp.Subquery(this=self.constants(["word"], [[word] for word in words])))

    def exact_cast(self, value: Expr, stored: ColumnType, type_: str) -> Expr:
        scale = split_spelling(type_)[2] if stored.family == "float" else None
        return shortest_decimal(value, cast(value, type_), scale or 0)


class WarehouseWriter(Writer):
    modes = ("replace", "append", "merge")

    def __init__(self, storage: Storage) -> None:
        self._storage, self.load_sql = storage, storage.load_sql
        self._promised: Table | None = None
        self._restage: tuple[str, exp.Table] | None = None
        """A SELECT, which is run again with each lease, with where its rows are."""

    @contextmanager
    def stage(self, data: object, table: Table, target: exp.Table) -> Iterator[Source]:
        storage = self._storage
        select = one_select(data, storage.connection.dialect.name) if isinstance(data, str) else None
        with storage.connection.session():
            self._promised, self._restage, storage.target = table, None, storage.placed(target)
            storage.require_schemas()
            self._lease = Lease(storage)
            try:
                # It may read the table, through a view too, and must then see every earlier load.
                if select:
                    self._take_lease()
                    source = Source(relation=self._staged(select))
                    self._restage = select, source.relation
                else:
                    source = upload_frame(storage, data, table)
                    self._take_lease()
                yield source
            finally:
                self._lease.end()
                storage.clear()

    def view(self, query: exp.Query) -> exp.Table:
        self._lease.renew()
        return self._storage.view(query)

    def keep(self, query: exp.Query) -> exp.Table:
        self._lease.renew()
        return self._storage.keep(query)

    def commit(self, load: Commit) -> None:
        try:
            self._commit(load)
        except Overtaken:
            self._lease.end()
            self._take_lease()
            if self._restage:
                select, staged = self._restage
                self._storage.drop(staged)
                self._staged(select, staged.name)
            raise

    def schema_of(self, table: exp.Table) -> str:
        return self._storage.placed(table).db

    def quarantined(self, name: str) -> exp.Table:
        return self._storage.quarantined(name)

    def tables(self, schema: str) -> list[str]:
        storage = self._storage
        return storage.names_beside(storage.placed(table_named("any", schema, storage.target.catalog)))

    def copy(self, source: exp.Table, target: exp.Table, dropping: Sequence[exp.Table]) -> None:
        storage = self._storage
        storage.run(f"CREATE TABLE {storage.sql(target)} AS {storage.sql(Rows(source).select())}")
        for table in dropping:
            storage.drop(table)

    def _staged(self, select: str, name: str | None = None) -> exp.Table:
        # A table, not a view: a second reading could give other rows than those that were audited.
        return self._storage.scratch("TABLE", f"AS SELECT * FROM (\n{select}\n) AS staged_", name)

    def _take_lease(self) -> None:
        if unfinished := self._lease.take():
            self._rename_first_load(unfinished)
        self._storage.connection.refresh(self._storage.target)

    def _commit(self, load: Commit) -> None:
        storage, lease = self._storage, self._lease
        lease.renew()
        change = Change(storage, load, self._promised)
        added = [(Change(storage, each.as_commit(), None), each.target) for each in load.additions]
        lease.require()
        # A table that is created is empty until the transaction, so it gets its name only afterwards.
        table = self._first_load_table() if change.is_first else load.target
        names = json.dumps([(each.name, each.db, each.catalog) for each in (table, storage.target)])
        steps = []
        for each, its_table in [*added, (change, table)]:
            each.prepare(its_table)
            steps += each.steps(its_table)
        lease.commit(steps, names if change.is_first else "", keeping=bool(change.dropped))
        if change.is_first:
            self._rename_first_load(names)
        elif change.dropped and lease.is_held:
            try:
                storage.drop_columns(table, change.dropped)
            except EngineError as error:
                cause = f"the load is in {dotted(table)}, which still has {', '.join(change.dropped)}, now empty"
                raise EngineError(f"{cause}: {error}", quotes_data=error.quotes_data) from None
            finally:
                lease.end()

    def _first_load_table(self) -> exp.Table:
        """A temporary name beside the table's. The empty tables that failed first loads have left are dropped."""
        storage, target = self._storage, self._storage.target
        prefix = self.load_sql.stored_name(f"contracts_first_{sha256(target.name.encode()).hexdigest()[:8]}_")
        if left := [name for name in storage.names_beside(target) if name.startswith(prefix)]:
            # Only now is it certain that none of them is a later load's.
            self._lease.require()
            for name in left:
                with suppress(EngineError):
                    storage.drop(table_named(name, target.db, target.catalog))
        return table_named(self.load_sql.stored_name(prefix + uuid.uuid4().hex), target.db, target.catalog)

    def _rename_first_load(self, names: str) -> None:
        """Gives a first load, which is committed, its table's name. The next load does so if this one is killed."""
        storage, (first_load, table) = self._storage, (table_named(*parts) for parts in json.loads(names))
        try:
            if storage.exists(first_load):
                storage.rename(first_load, table)
        except EngineError as error:
            if isinstance(error, Unavailable) or storage.exists(first_load):
                cause = (
                    f"the first load of {dotted(table)} is in {dotted(first_load)}, which cannot be renamed: {error}"
                )
                fix = "The next load tries again. If the name is taken, move those rows and drop their table"
                raise EngineError(f"{cause}. {fix}", quotes_data=error.quotes_data) from None
        self._lease.finished(names)
