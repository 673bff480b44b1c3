"""Publishes to DuckDB."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import duckdb
from sqlglot import exp

from contracts_dagster.engines.duckdb.connection import DuckDB
from contracts_dagster.engines.duckdb.dialect import stored_type
from contracts_dagster.engines.interface import Commit, Writer, scratch_name
from contracts_dagster.model import EngineError, Table, without_case
from contracts_dagster.model.trees import Expr, column, identifier, spelled_type, table_named
from contracts_dagster.model.types.widening import comparable
from contracts_dagster.sources.readers import read
from contracts_dagster.sources.source import Source


class DuckDBWriter(Writer):
    modes = ("replace", "append", "merge")

    def __init__(self, connection: DuckDB) -> None:
        self._connection, self._client = connection, connection.client

    @contextmanager
    def stage(self, data: object, table: Table, target: exp.Table) -> Iterator[Source]:
        # Everything staged is temporary, so a killed process leaves nothing behind in the database.
        name = scratch_name()
        if not isinstance(data, str):
            with read(self._client, data, table, name) as source:
                yield source
            return
        try:
            statements = self._client.extract_statements(data)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise EngineError("a string that a contract_asset returns must be one SELECT")
            # A table, not a view: a second reading could give other rows than those that were audited.
            self._client.execute(f"CREATE TEMP TABLE {name} AS\n{statements[0].query}")
        except duckdb.Error as error:
            # In full, since it points to the place in the user's query.
            raise EngineError(str(error), quotes_data=True) from error
        yield Source(relation=table_named(name))
        self._run(f"DROP TABLE {name}")

    def view(self, query: exp.Query) -> exp.Table:
        name = scratch_name()
        self._run(f"CREATE TEMP VIEW {name} AS {self._connection.sql(query)}")
        return table_named(name)

    def keep(self, query: exp.Query) -> exp.Table:
        name = scratch_name()
        with self._connection.session():
            self._run(f"CREATE TEMP TABLE {name} AS {self._connection.sql(query)}")
        return table_named(name)

    def commit(self, load: Commit) -> None:
        with self._connection.session():
            statements = list(self._statements(load))
            for each in load.additions:
                added = Commit(rows=each.rows, count=each.count, target=each.target, mode="append")
                statements += self._statements(added, or_text=True)
            self._in_transaction(*statements)

    def _statements(self, load: Commit, or_text: bool = False) -> Iterator[Expr | str]:
        rows, target, sql = load.rows, load.target, self._connection.sql
        if (load.mode == "replace" and load.replacing is None) or not self._connection.exists(target):
            yield from _create(target, rows)
            return
        # DuckDB cannot alter a table after it has changed its rows in the same transaction.
        yield from self._alterations(rows, target, or_text)
        if load.mode == "merge":
            same = " AND ".join(f"{sql(column(name, 'old'))} = {sql(column(name, 'new'))}" for name in load.key)
            others = [name for name in self._types(rows) if name not in load.key]
            values = ", ".join(f"{sql(identifier(name))} = {sql(column(name, 'new'))}" for name in others)
            update = f"WHEN MATCHED THEN UPDATE SET {values} " if values else ""
            yield (
                f'MERGE INTO {sql(target)} AS "old" USING ({sql(rows)}) AS "new" ON {same} '
                f"{update}WHEN NOT MATCHED THEN INSERT BY NAME"
            )
            return
        if load.mode == "replace":
            yield exp.Delete(this=target, where=exp.Where(this=load.replacing))
        yield exp.Insert(this=target, expression=rows, by_name=True)

    def tables(self, schema: str) -> list[str]:
        listing = "SELECT table_name FROM duckdb_tables() WHERE database_name = current_database() AND schema_name = ?"
        return [name for (name,) in self._connection.execute(listing, [schema])]

    def copy(self, source: exp.Table, target: exp.Table, dropping: Sequence[exp.Table]) -> None:
        drops = (f"DROP TABLE {self._connection.sql(table)}" for table in dropping)
        self._in_transaction(*_create(target, exp.select("*").from_(source)), *drops)

    def _alterations(self, rows: exp.Select, target: exp.Table, or_text: bool) -> Iterator[Expr]:
        """The ALTERs that let the table hold these rows. An INSERT alone would round 2.6 into an integer column."""
        table, load = exp.select("*").from_(target), exp.select("*").from_(rows.subquery("staged"))
        stored = {without_case(name): type_ for name, type_ in self._types(table).items()}
        for name, new in self._types(load).items():
            action: Expr
            if (old := stored.get(without_case(name))) is None:
                action = exp.ColumnDef(this=identifier(name), kind=spelled_type(new))
            elif old == new or self._only_nulls(load, name):
                continue
            elif self._only_nulls(table, name):
                action = exp.AlterColumn(this=identifier(name), dtype=spelled_type(new), using=exp.Null())
            elif or_text:
                action = exp.AlterColumn(this=identifier(name), dtype=spelled_type("VARCHAR"))
            elif (wider := self._wider(table, load, name, old, new)) != old:
                action = exp.AlterColumn(this=identifier(name), dtype=spelled_type(wider))
            else:
                continue
            yield exp.Alter(this=target, kind="TABLE", actions=[action])

    def _wider(self, table: exp.Select, load: exp.Select, name: str, old: str, new: str) -> str:
        a, b = (stored_type(type_) for type_ in (old, new))
        # What arrays and maps hold is left to the UNION.
        if not comparable(replace(a, item=None), b):
            raise EngineError(f"{name} is {a.name} in the other partitions and {b.name} in this load; cast it")
        both = exp.union(*(query.select(column(name), append=False) for query in (table, load)), distinct=False)
        return next(iter(self._types(both).values()))

    def _types(self, query: exp.Query) -> dict[str, str]:
        return {row[0]: row[1] for row in self._run(exp.Describe(this=query))}

    def _only_nulls(self, query: exp.Select, name: str) -> bool:
        return self._run(query.select(exp.Count(this=column(name)), append=False)) == [(0,)]

    def _in_transaction(self, *statements: Expr | str) -> None:
        self._run("BEGIN")
        try:
            for statement in statements:
                self._run(statement)
            self._run("COMMIT")
        except BaseException:
            # A commit that failed has already been rolled back.
            with suppress(duckdb.TransactionException):
                self._client.rollback()
            raise

    def _run(self, statement: Expr | str) -> list[tuple[Any, ...]]:
        return self._connection.execute(statement if isinstance(statement, str) else self._connection.sql(statement))


def _create(target: exp.Table, rows: exp.Select) -> Iterator[Expr]:
    if target.db:
        schema = exp.Table(db=target.args["db"], catalog=target.args.get("catalog"))
        yield exp.Create(this=schema, kind="SCHEMA", exists=True)
    yield exp.Create(this=target, kind="TABLE", replace=True, expression=rows)
