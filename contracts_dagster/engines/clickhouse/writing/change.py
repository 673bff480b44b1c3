"""Builds a table as one load would leave it, under another name. Partitions that stay are hard links, not copies."""

import re
from collections.abc import Collection, Mapping

from sqlglot import exp

from contracts_dagster.engines import verifying
from contracts_dagster.engines.clickhouse.connection import ClickHouse
from contracts_dagster.engines.clickhouse.tables import literal
from contracts_dagster.engines.clickhouse.types import nullable, quoted
from contracts_dagster.engines.clickhouse.writing.casts import ClickHouseCasts
from contracts_dagster.engines.clickhouse.writing.definition import LIMITED, Version, definition_of, layout_of
from contracts_dagster.engines.fitting import Layout, StoredColumn, fit, load_comment, to_comment
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.writing import Commit
from contracts_dagster.model import EngineError, Op, Table
from contracts_dagster.model.trees import (
    Expr,
    all_of,
    call,
    column,
    count_rows,
    dotted,
    equal,
    is_null,
    named,
    not_true,
    number,
    subquery,
    text,
)

PLAIN = "ENGINE = MergeTree ORDER BY tuple()"


def count(connection: ClickHouse, rows: Rows) -> int:
    return int(connection.fetch(rows.select(count_rows()))[0][0])


def build(
    connection: ClickHouse,
    commit: Commit,
    load: exp.Table,
    built: exp.Table,
    version: Version | None,
    promised: Table | None,
) -> None:
    """`load` has the commit's rows, and `version` is its target's. `promised` is None for a table of our own."""
    rows = Rows(load)
    verifying.require_count(commit, count(connection, rows))
    if commit.mode == "merge":
        verifying.require_keys(connection, commit, rows)
    layout = layout_of(connection, rows)
    if version:
        _Change(connection, commit, layout, built, version, promised).build()
        return
    noted = to_comment(None, layout, promised) if promised else []
    columns = (
        f"{quoted(name)} {_stored_as(spelling, layout.columns[name])}{_comment(layout.columns[name], noted)}"
        for name, spelling in connection.spellings(rows.select()).items()
    )
    sql = connection.sql
    connection.command(f"CREATE TABLE {sql(built)} ({', '.join(columns)}) {PLAIN} AS {sql(rows.select())}")


def _stored_as(spelling: str, each: StoredColumn) -> str:
    """So that a later load may have a NULL. A Tuple can only in recent releases, and then says so itself."""
    return spelling if each.type.stored.family == "object" else nullable(each.type.spelling)


def _comment(each: StoredColumn, noted: Collection[StoredColumn]) -> str:
    return f" COMMENT {literal(load_comment(each.type))}" if each in noted else ""


class _Change:
    def __init__(
        self,
        connection: ClickHouse,
        commit: Commit,
        load: Layout,
        built: exp.Table,
        version: Version,
        promised: Table | None,
    ) -> None:
        self._connection, self._commit, self._load, self._built = connection, commit, load, built
        self._version, self._promised, self._casts = version, promised, ClickHouseCasts(connection)
        self._table = definition_of(connection, commit.target, version)
        self._fit = fit(self._casts, self._table.layout, load, commit, promised)
        verifying.require_partition(connection, commit, load, self._fit)
        self._new = Rows(subquery(self._fit.select(load), "new"))
        self._key = [self._fit.names[name] for name in commit.key] if commit.mode == "merge" else []
        unstored = {*self._fit.dropped, *self._table.aliases}
        self._old: dict[str, Expr] = {name: column(name) for name in self._table.layout.columns if name not in unstored}
        for name, type_ in self._fit.retyped.items():
            self._old[name] = self._casts.converted(self._table.layout.columns[name], type_)

    def build(self) -> None:
        connection, commit = self._connection, self._commit
        built, target = connection.sql(self._built), connection.sql(commit.target)
        connection.command(f"CREATE TABLE {built} AS {target}")
        if commit.is_whole:
            self._alter(built)
            self._add_new_rows(None)
            self._verify(commit.count)
            return
        before, deleting = count(connection, Rows(commit.target)), self._deleted_rows()
        gone = self._by_partition(deleting) if deleting is not None else {}
        if self._key and sum(gone.values()) and self._repeats_a_key(Rows(commit.target, deleting)):
            raise verifying.repeated_key(commit)
        # A lightweight UPDATE is kept in a partition of its own, and the one that it changes cannot be linked.
        patched = {it: found[1] for it in self._version.blocks if (found := re.fullmatch(r"patch-\w+-(.+)", it))}
        stored = self._version.blocks.keys() - patched.keys()
        everything = self._fit.retyped or (gone and self._merges_across_partitions(before))
        rewritten = stored if everything else {*gone, *patched.values()}
        if linked := sorted(stored - rewritten):
            connection.command(
                f"ALTER TABLE {built} {', '.join(f'ATTACH PARTITION ID {literal(it)} FROM {target}' for it in linked)}"
            )
        self._alter(built)
        if rewritten:
            within = exp.In(this=column("_partition_id"), expressions=[text(it) for it in sorted(rewritten)])
            staying = self._stored(self._old, all_of([within, *([] if deleting is None else [not_true(deleting)])]))
            self._insert(staying, insert_allow_materialized_columns=1)
        self._add_new_rows(deleting if self._key and gone else None)
        self._verify(before - sum(gone.values()) + commit.count)

    def _merges_across_partitions(self, rows: int) -> bool:
        """Whether a row supersedes one in another partition, which would count again once that row has gone."""
        connection, target = self._connection, self._commit.target
        apart = "FINAL SETTINGS do_not_merge_across_partitions_select_final = 1"
        counting = f"SELECT count() FROM {connection.sql(target)} {apart}"
        return connection.scan(target).final and connection.rows(counting)[0][0] != rows

    def _deleted_rows(self) -> Expr | None:
        """The test for the published rows that the load replaces. None if it replaces none."""
        if not self._key:
            return self._commit.replacing if self._commit.mode == "replace" else None
        ours, theirs = ([self._as_key(name, it[name]) for name in self._key] for it in (self._old, self._fit.values))
        loaded = exp.Subquery(this=self._load.rows.select(*theirs))
        return exp.In(this=call("tuple", *ours) if len(ours) > 1 else ours[0], query=loaded)

    def _as_key(self, name: str, value: Expr) -> Expr:
        type_ = (self._fit.retyped.get(name) or self._table.layout.columns[name].type).stored
        return self._connection.dialect.as_key(value, type_, type_)

    def _stored(self, values: Mapping[str, Expr], where: Expr) -> exp.Select:
        """From the table itself, which has `_partition_id`."""
        query = Rows(self._commit.target, where).select(*map(named, values.values(), values))
        return self._connection.scan(self._commit.target).directly(query)

    def _by_partition(self, deleting: Expr) -> dict[str, int]:
        parts = {"contracts: partition": column("_partition_id"), "contracts: rows": count_rows()}
        return dict(self._connection.fetch(self._stored(parts, deleting).group_by(column("_partition_id"))))

    def _repeats_a_key(self, rows: Rows) -> bool:
        keys = (self._as_key(name, self._old[name]) for name in self._key)
        return bool(self._connection.fetch(rows.select(number(1)).group_by(*keys).having("COUNT(*) > 1").limit(1)))

    def _alter(self, built: str) -> None:
        changed, before = self._fit, self._table.layout
        after = {
            name: StoredColumn(name=name, type=type_, limited=type_.spelling.startswith(LIMITED))
            for name, type_ in (changed.retyped | changed.added).items()
        }
        noted = to_comment(before, Layout(before.rows, after), self._promised) if self._promised else []
        loaded = self._connection.spellings(self._new.select()) if after else {}
        steps = [
            f"{'ADD' if name in changed.added else 'MODIFY'} COLUMN {quoted(name)} {_stored_as(loaded[name], each)}"
            + _comment(each, noted)
            for name, each in after.items()
        ]
        steps += [f"DROP COLUMN {quoted(name)}" for name in changed.dropped]
        if steps:
            self._connection.command(f"ALTER TABLE {built} {', '.join(steps)}", mutations_sync=1, alter_sync=1)

    def _add_new_rows(self, matched: Expr | None) -> None:
        """`matched` is the test for the published rows that a merge updates. They keep what the load lacks."""
        own, columns = set(self._fit.names.values()), self._table.layout.columns
        lacking = [name for name in self._old if name not in own and not columns[name].generated]
        new = self._new
        if matched is not None and lacking:
            values = [named(self._old[name], name) for name in (*self._key, *lacking)]
            old = subquery(Rows(self._commit.target, matched).select(*values), "old")
            same = all_of(equal(*(self._as_key(it, column(it, side)) for side in ("new", "old"))) for it in self._key)
            parts = [named(column(name, "new" if name in own else "old"), name) for name in (*own, *lacking)]
            self._require_values(new, own & self._table.never_null, ())
            self._insert(new.select(*parts).join(old, on=same, join_type="INNER"))
            keys = [self._as_key(name, column(name)) for name in self._key]
            new = new.only(self._connection.dialect.build(Op.NOT_IN, keys, Rows(old), keys))
        self._require_values(
            new,
            self._table.never_null & {*self._fit.values},
            self._table.required - {*self._fit.values, *self._fit.dropped},
        )
        self._insert(new.select(*map(column, self._fit.values)))

    def _require_values(self, rows: Rows, never_null: Collection[str], absent: Collection[str]) -> None:
        """Refuses a NULL or an absent value where the table would store a 0 or an empty string, which no audit saw."""
        for name in sorted({*never_null, *absent}):
            if self._connection.has_row(rows if name in absent else rows.only(is_null(column(name)))):
                cause = f"a row of this load has no {name}, which breaks a NOT NULL constraint of"
                raise EngineError(
                    f"{cause} {dotted(self._commit.target)}. Give it a value, or make the column Nullable"
                )

    def _insert(self, query: exp.Select, **settings: object) -> None:
        names, sql = ", ".join(map(quoted, query.named_selects)), self._connection.sql
        self._connection.command(f"INSERT INTO {sql(self._built)} ({names}) {sql(query)}", **settings)

    def _verify(self, expected: int) -> None:
        scan = self._connection.scan(self._commit.target)
        query = scan.directly(Rows(self._built).select(count_rows()))
        if (found := int(self._connection.fetch(query)[0][0])) != expected:
            raise EngineError(
                f"{dotted(self._commit.target)} would have {found:,} rows, and not {expected:,}: its engine merges "
                'rows with one sorting key, or its TTL drops some. Give each row a key of its own, or use mode="merge"'
            )
