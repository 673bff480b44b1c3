"""What one load does to one DuckDB table. It is planned outside the transaction, which a failing query aborts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import duckdb
from sqlglot import exp

from contracts_dagster.engines import verifying
from contracts_dagster.engines.duckdb.casts import DuckDBCasts
from contracts_dagster.engines.duckdb.connection import DuckDB
from contracts_dagster.engines.duckdb.definition import Definition, definition_of, layout_of
from contracts_dagster.engines.fitting import declared_columns, fit, load_comment, to_comment
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.writing import Commit
from contracts_dagster.model import EngineError, Table, match_names
from contracts_dagster.model.trees import (
    Expr,
    collated,
    column,
    dotted,
    identifier,
    named,
    spelled_type,
    subquery,
    text,
)
from contracts_dagster.model.types import ColumnType, DeclaredType
from contracts_dagster.sources.old_duckdb import DELETES_PAST_IDLE_INDEXES


def planned(connection: DuckDB, commit: Commit, promised: Table | None) -> Callable[[], None]:
    """Gives what to run inside the transaction. `promised` is None for a table of our own."""
    found = definition_of(connection, commit.target)
    # A table that is made anew reads its rows once, before it replaces anything, so they need no copy.
    anew = promised is not None and (found is None or (commit.is_whole and not found.layout.defined_by))
    rows = Rows(subquery(commit.rows, "load") if anew else connection.hold(commit.rows, "load"))
    if commit.mode == "merge":
        verifying.require_keys(connection, commit, rows)
    change = _Change(connection, commit, found, rows, promised) if found else None

    def write() -> None:
        if change is None:
            verifying.require_count(commit, create_table(connection, commit.target, rows.select()))
        else:
            (change.rebuild if anew else change.apply)()
        if promised is not None:
            for each in to_comment(
                found.layout if found else None, layout_of(connection, Rows(commit.target)), promised
            ):
                place = f"{connection.sql(commit.target)}.{connection.sql(identifier(each.name))}"
                connection.execute(f"COMMENT ON COLUMN {place} IS {connection.sql(text(load_comment(each.type)))}")

    return write


def create_table(connection: DuckDB, target: exp.Table, rows: exp.Select, *, replacing: bool = False) -> int:
    """With its schema. Gives the number of its rows."""
    if target.db:
        schema = exp.Table(db=target.args["db"], catalog=target.args.get("catalog"))
        connection.execute(connection.sql(exp.Create(this=schema, kind="SCHEMA", exists=True)))
    connection.execute(connection.sql(exp.Create(this=target, kind="TABLE", replace=replacing, expression=rows)))
    return int(connection.execute(f"SELECT count(*) FROM {connection.sql(target)}")[0][0])


def _names_type(declared: DeclaredType, stored: ColumnType) -> bool:
    return bool(declared.physical) or (declared.logical, stored.family) == ("integer", "float")


class _Change:
    def __init__(self, connection: DuckDB, commit: Commit, found: Definition, rows: Rows, promised: Table | None):
        self._connection, self._commit, self._found, self._sql = connection, commit, found, connection.sql
        self._casts, self._load, table = DuckDBCasts(connection), layout_of(connection, rows), found.layout
        if commit.is_whole and not table.defined_by:
            # A new table costs nothing here, so a column whose type the contract names takes that type at once.
            declared = declared_columns(promised, table).items()
            typed = {name for name, each in declared if _names_type(each.type, table.columns[name].type.stored)}
            typed &= {*match_names(list(self._load.columns), table.columns).values()}
            table = replace(table, columns={name: each for name, each in table.columns.items() if name not in typed})
        self._fit = fit(self._casts, table, self._load, commit, promised)
        verifying.require_partition(connection, commit, self._load, self._fit)
        self._name, self._new = self._sql(commit.target), f"({self._sql(self._fit.select(self._load))})"
        self._key = [self._fit.names[name] for name in commit.key]
        types = {name: each.type for name, each in found.layout.columns.items()} | self._fit.retyped
        self._strings = [name for name, type_ in types.items() if found.collated and type_.stored.family == "string"]
        """The columns that may have a collation."""

    def rebuild(self) -> None:
        """Replaces all of a table that has nothing to keep but indexes and comments."""
        names, old = self._fit.names, self._found.layout.columns
        columns = [named(self._fit.values[own], name) for name, own in names.items()]
        settled = {*self._fit.dropped, *match_names(list(names), old).values()}
        for name, each in old.items():
            if name not in settled:
                columns.append(named(exp.Cast(this=exp.Null(), to=spelled_type(each.type.spelling)), name))
        verifying.require_count(self._commit, self._recreate(self._load.rows.select(*columns)))

    def apply(self) -> None:
        commit = self._commit
        # DuckDB cannot alter a table after it has changed its rows in the same transaction.
        self._alter()
        if self._found.collated and commit.mode == "replace" and commit.replacing is not None:
            self._refuse_other_spellings(commit.replacing)
        with self._watching_triggers():
            if commit.mode == "replace":
                self._delete()
            written = self._merge() if commit.mode == "merge" else self._insert()
        verifying.require_count(commit, written)

    def _alter(self) -> None:
        table, retyped = self._found.layout, self._fit.retyped
        if retyped and not table.defined_by:
            # ALTER refuses a table that has an index.
            values = {name: self._casts.converted(table.columns[name], type_) for name, type_ in retyped.items()}
            self._recreate(table.rows.select(*(named(values.get(n, column(n)), n) for n in table.columns)))
        else:
            for name, type_ in retyped.items():
                value = self._sql(self._casts.converted(table.columns[name], type_))
                self._run(f"ALTER TABLE {self._name} ALTER {self._quoted(name)} TYPE {type_.spelling} USING {value}")
        for name, type_ in self._fit.added.items():
            self._run(f"ALTER TABLE {self._name} ADD COLUMN {self._quoted(name)} {type_.spelling}")

    def _recreate(self, rows: exp.Select) -> int:
        count = create_table(self._connection, self._commit.target, rows, replacing=True)
        for statement in self._found.annotations:
            self._run(statement)
        return count

    def _delete(self) -> None:
        if DELETES_PAST_IDLE_INDEXES:
            self._insert("false")
        try:
            self._run(f"DELETE FROM {self._name} WHERE {self._replaced()}")
        except EngineError as error:
            if not isinstance(error.__cause__, duckdb.ConstraintException):
                raise
            cause = f"a foreign key refers to rows of {dotted(self._commit.target)}, and DuckDB cannot replace those"
            raise EngineError(f"{cause}. Drop that key, or load with mode='merge'") from error

    def _insert(self, where: str = "true") -> int:
        return self._run(f'INSERT INTO {self._name} BY NAME SELECT * FROM {self._new} AS "new" WHERE {where}')

    def _merge(self) -> int:
        same, key = self._same(self._key), ", ".join(f'"old".{self._quoted(name)}' for name in self._key)
        # An inner join, which skips the row groups that lie outside the load's keys.
        matches = f'SELECT {key} FROM {self._name} AS "old" JOIN {self._new} AS "new" ON {same}'
        self._run(f"CREATE TEMP TABLE contracts_matched AS {matches}")
        matched = self._run("SELECT count(*) FROM temp.contracts_matched")
        distinct = f"SELECT DISTINCT {', '.join(self._exact(self._key, 'kept'))} FROM temp.contracts_matched AS kept"
        if matched != self._run(f"SELECT count(*) FROM ({distinct})"):
            raise verifying.repeated_key(self._commit)
        others = [self._quoted(name) for name in self._fit.names.values() if name not in self._key]
        if matched and others:
            changes = ", ".join(f'{name} = "new".{name}' for name in others)
            matched = self._run(f'UPDATE {self._name} AS "old" SET {changes} FROM {self._new} AS "new" WHERE {same}')
        inserted = self._insert(f'NOT EXISTS (SELECT 1 FROM temp.contracts_matched AS "old" WHERE {same})')
        self._run("DROP TABLE temp.contracts_matched")
        return matched + inserted

    def _replaced(self) -> str:
        """The test for the published rows that the load replaces or updates."""
        commit = self._commit
        if commit.mode == "merge":
            same = self._same(self._key, old=self._quoted(commit.target.name), new='"contracts: new"')
            return f'EXISTS (SELECT 1 FROM {self._new} AS "contracts: new" WHERE {same})'
        return "false" if commit.mode == "append" else self._sql(commit.replacing or exp.true())

    def _same(self, names: list[str], old: str = '"old"', new: str = '"new"') -> str:
        pairs = zip(self._exact(names, old), self._exact(names, new), strict=True)
        return " AND ".join(" = ".join(pair) for pair in pairs) or "true"

    def _exact(self, names: list[str], side: str) -> list[str]:
        """These columns, such that no collation makes two spellings equal."""
        values = {name: f"{side}.{self._quoted(name)}" for name in names}
        return [f"encode({value})" if name in self._strings else value for name, value in values.items()]

    def _refuse_other_spellings(self, replacing: Expr) -> None:
        """Under NOCASE, the rows of `EU` may be another partition's, or this one's as an earlier load spelled it."""
        own = match_names([each.name for each in replacing.find_all(exp.Column)], self._strings)

        def exactly(node: Expr) -> Expr:
            return collated(node.copy(), "binary") if isinstance(node, exp.Column) and node.name in own else node

        meant = self._sql(replacing.transform(exactly))
        others = f'(SELECT * FROM {self._name} WHERE ({self._replaced()}) AND NOT coalesce({meant}, false)) AS "old"'
        alike = self._same([name for name in own.values() if name in self._fit.values])
        spelled_so = f'EXISTS (SELECT 1 FROM {self._new} AS "new" WHERE {alike})'
        if count := self._run(f"SELECT count(*) FROM {others} WHERE NOT {spelled_so}"):
            raise EngineError(
                f"this load would replace {count:,} of the rows of {dotted(self._commit.target)} whose "
                f"{', '.join(own.values())} it spells differently, because a collation makes them equal. Spell them "
                "alike, or drop the collation"
            )

    @contextmanager
    def _watching_triggers(self) -> Iterator[None]:
        """Reads the whole table back. Without a trigger, nothing can come between a statement and the rows."""
        if not self._found.has_triggers:
            yield
            return
        everything = [*self._found.layout.columns, *self._fit.added]
        row, own = (
            f"hash(CAST(row({', '.join(map(self._quoted, names))}) AS VARCHAR))"
            for names in (everything, self._fit.names.values())
        )
        staying = f"FROM {self._name} WHERE NOT coalesce({self._replaced()}, false)"
        self._run(f"CREATE TEMP TABLE contracts_staying AS SELECT {row} AS whole, {own} AS own {staying}")
        yield
        lost = f"SELECT whole FROM temp.contracts_staying EXCEPT ALL SELECT {row} FROM {self._name}"
        if self._run(f"SELECT count(*) FROM ({lost})"):
            raise verifying.changes_other_rows(self._commit, dotted(self._commit.target))
        expected = f"(SELECT own FROM temp.contracts_staying UNION ALL SELECT {own} FROM {self._new})"
        tallies = (
            self._connection.execute(f"SELECT count(*), sum(own) FROM {rows}")
            for rows in (expected, f"(SELECT {own} AS own FROM {self._name})")
        )
        if next(tallies) != next(tallies):
            raise verifying.not_as_audited(self._commit)
        self._run("DROP TABLE temp.contracts_staying")

    def _quoted(self, name: str) -> str:
        return self._sql(identifier(name))

    def _run(self, statement: str) -> int:
        """Gives the number that it answers with: of the rows that it has changed, for one."""
        answer = self._connection.execute(statement)
        return int(answer[0][0]) if answer else 0
