"""What one load does to one lake table. DuckDB decides which rows go and come; the format only stores the outcome."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime
from typing import Any

import pyarrow as pa
from sqlglot import exp

from contracts_dagster.engines import verifying
from contracts_dagster.engines.duckdb.definition import layout_of
from contracts_dagster.engines.duckdb.lakes.connection import LakeConnection
from contracts_dagster.engines.duckdb.lakes.interface import Revision
from contracts_dagster.engines.duckdb.lakes.revisions import revision_of
from contracts_dagster.engines.duckdb.lakes.storable import LakeCasts
from contracts_dagster.engines.fitting import Layout, fit, load_comment
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.writing import Commit
from contracts_dagster.model import EngineError, Table
from contracts_dagster.model.trees import (
    Expr,
    all_of,
    as_tree,
    column,
    count_rows,
    count_where,
    equal,
    is_null,
    named,
    not_true,
    number,
    spelled_type,
    subquery,
    when,
)
from contracts_dagster.sources.snapshots import Region, Span, is_ordered


def audited_rows(connection: LakeConnection, commit: Commit) -> Rows:
    """Read once, and counted."""
    rows = Rows(connection.hold(commit.rows, "load"))
    verifying.require_count(commit, _count(connection, rows))
    return rows


def revision_for(connection: LakeConnection, commit: Commit, promised: Table | None, *, anew: bool = False) -> Revision:
    """Its rows last until the session ends. `promised` is None for a table of our own. `anew` rewrites every file."""
    rows = audited_rows(connection, commit)
    if commit.mode == "merge":
        verifying.require_keys(connection, commit, rows)
    if connection.table(commit.target).snapshot is None:
        return revision_of(connection, LakeCasts(connection).storable(rows, promised).rows, promised=promised)
    return _Change(connection, commit, rows, promised).revision(anew)


class _Change:
    def __init__(self, connection: LakeConnection, commit: Commit, rows: Rows, promised: Table | None) -> None:
        self._connection, self._commit, self._casts = connection, commit, LakeCasts(connection)
        self._table, self._published = connection.table(commit.target), Rows(commit.target)
        self._promised = promised
        assert self._table.snapshot
        self._schema, self._definition = self._table.snapshot.schema, self._table.definition()
        self._layout = self._layout_of_table()
        types = {name: each.type for name, each in self._layout.columns.items()}
        self._load = self._casts.storable(rows, promised, [(name, it.spelling) for name, it in types.items()])
        self._fit = fit(self._casts, self._layout, self._load, commit, promised)
        verifying.require_partition(connection, commit, self._load, self._fit)
        left_out = {*self._fit.dropped, *self._definition.generated}
        types |= self._fit.retyped | self._fit.added
        self._types = {name: type_ for name, type_ in types.items() if name not in left_out}
        self._key = [self._fit.names[name] for name in commit.key] if commit.mode == "merge" else []

    def revision(self, anew: bool) -> Revision:
        commit, changed, hold = self._commit, self._fit, self._connection.hold
        new = Rows(subquery(self._load.rows.select(*(named(self._new_value(it), it) for it in self._types)), "new"))
        going: Rows | None = None
        if commit.mode == "merge":
            going = self._matched(new)
            new = self._merged(new, going)
        elif commit.replacing is not None and commit.mode == "replace":
            going = self._published.only(commit.replacing)
        self._require_storable(new)
        if commit.is_whole:
            return self._made(new, mode="replace")
        region: Region = {}
        if not (changed.retyped or anew):
            adds_within = self._definition.adds_within if changed.added else ()
            if not adds_within and (going is None or not self._connection.has_row(going)):
                return self._made(new)
            # A library's merge skips files by statistics, which for other types may be rounded.
            exact = self._key and all(is_ordered(field.type) for field in self._schema if field.name in self._key)
            if not adds_within and exact and self._table.merges:
                return self._made(new, mode="merge", key=self._key)
            tested = self._key or [each.name for each in (commit.replacing or exp.true()).find_all(exp.Column)]
            # Delta takes only rows that lie within the region that they replace. Iceberg's merge needs no such thing.
            sides = filter(None, [going, new if self._table.merges or not self._key else None])
            region = self._region(tested or adds_within, list(sides))
        files = self._table.files_in(region)
        removed = Rows(subquery(self._connection.rows_of(files), "removed")) if files else self._within(region)
        both = exp.Union(this=self._staying(removed, new), expression=new.select(), distinct=False)
        return self._made(Rows(hold(both, "rewritten")), mode="replace", region=region)

    def _made(self, rows: Rows, **how: Any) -> Revision:
        how |= {"retyped": [*self._fit.retyped], "dropped": self._fit.dropped}
        return revision_of(self._connection, rows, self._promised, self._layout, list(self._schema), **how)

    def _layout_of_table(self) -> Layout:
        found, definition = layout_of(self._connection, self._published), self._definition
        columns = {}
        for (name, each), field in zip(found.columns.items(), self._schema, strict=True):
            ours = field.metadata == {self._connection.lake.comment_key: load_comment(each.type).encode()}
            generated, annotated = name in definition.generated, bool(field.metadata) and not ours
            columns[name] = replace(each, generated=generated, annotated=annotated, came_with_load=ours)
        constrained = "a NOT NULL constraint" if any(map(_is_constrained, self._schema)) else None
        return Layout(self._published, columns, definition.defined_by or constrained)

    def _new_value(self, name: str) -> Expr:
        default = self._definition.defaults.get(name)
        return self._fit.values.get(name) or self._typed(default, name)

    def _typed(self, value: object, name: str) -> Expr:
        written = exp.Null() if value is None else as_tree(str(value))
        return exp.Cast(this=written, to=spelled_type(self._types[name].spelling))

    def _as_afterwards(self, published: Rows) -> Rows:
        """Published rows, with the columns and types that the table will have."""
        values = {name: self._typed(None, name) if name in self._fit.added else column(name) for name in self._types}
        values |= {
            name: self._casts.converted(self._layout.columns[name], it) for name, it in self._fit.retyped.items()
        }
        return Rows(subquery(published.select(*map(named, values.values(), values)), "old"))

    def _matched(self, new: Rows) -> Rows:
        """The published rows that have a key of the load: that key, and the columns that the load lacks."""
        region = self._region([it for it in self._key if it not in self._fit.retyped], [new])
        names = [name for name in self._types if name in self._key or name not in self._fit.names.values()]
        query = self._as_afterwards(self._within(region)).select(*(column(name, "old") for name in names))
        matched = Rows(self._connection.hold(query.join(new.relation, on=self._same_key), "matched"))
        if self._connection.fetch(matched.select(number(1)).group_by(*map(column, self._key)).having("COUNT(*) > 1")):
            raise verifying.repeated_key(self._commit)
        return matched

    def _merged(self, new: Rows, matched: Rows) -> Rows:
        own, unmatched = self._fit.names.values(), is_null(column(self._key[0], "old"))
        values = (
            column(it, "new") if it in own else when(unmatched, column(it, "new"), column(it, "old"))
            for it in self._types
        )
        query = new.select(*map(named, values, self._types))
        joined = query.join(subquery(matched.select(), "old"), on=self._same_key, join_type="LEFT")
        return Rows(subquery(joined, "new"))

    def _staying(self, removed: Rows, new: Rows) -> exp.Select:
        if self._key:
            loaded = exp.Exists(this=new.select(number(1), where=self._same_key))
            return self._as_afterwards(removed).select(where=exp.Not(this=loaded))
        replacing = self._commit.replacing if self._commit.mode == "replace" else None
        return self._as_afterwards(removed if replacing is None else removed.only(not_true(replacing))).select()

    @property
    def _same_key(self) -> Expr:
        return all_of(equal(column(name, "old"), column(name, "new")) for name in self._key)

    def _region(self, names: Sequence[str], sides: Sequence[Rows]) -> Region:
        """It holds all these rows. A column that is not ordered, or has a NULL, does not narrow it."""
        region = {}
        for name in (field.name for field in self._schema if field.name in names and is_ordered(field.type)):
            if name not in self._types:
                continue
            value = column(name)
            measures = exp.Min(this=value), exp.Max(this=value), count_where(is_null(value))
            try:
                found = [self._connection.arrow(rows.select(*measures)).columns for rows in sides]
                ends = [[each[0].as_py() for each in row] for row in found if row[0][0].is_valid or row[2][0].as_py()]
            except (OverflowError, ValueError):  # Python has no such date.
                continue
            if ends and not any(nulls for *_, nulls in ends):
                low, high = min(it[0] for it in ends), max(it[1] for it in ends)
                # Delta's statistics cut times to the millisecond, and would hide a file from a finer bound.
                low = low.replace(microsecond=low.microsecond // 1000 * 1000) if isinstance(low, datetime) else low
                if "\0" not in f"{low}{high}":
                    region[name] = Span(low, high)
        return region

    def _within(self, region: Region) -> Rows:
        def between(name: str, span: Span) -> Expr:
            low, high = (
                self._typed(it.isoformat() if isinstance(it, date) else it, name) for it in (span.low, span.high)
            )
            return exp.Between(this=column(name), low=low, high=high)

        return self._published.only(all_of(map(between, region, region.values()))) if region else self._published

    def _require_storable(self, new: Rows) -> None:
        title = self._table.title
        for name in (field.name for field in self._schema if not field.nullable and field.name in self._types):
            if self._connection.has_row(new.only(is_null(column(name)))):
                raise EngineError(f"a row of this load has no {name}, which breaks a NOT NULL constraint of {title}")
        for name in (name for name in self._definition.never_empty if name in self._types):
            if self._connection.has_row(new.only(equal(column(name), ""))):
                cause = f"{name} is a partition column of {title}, which would store an empty string as NULL"
                raise EngineError(f"{cause}. Give those rows a value, or NULL")


def _is_constrained(field: pa.Field) -> bool:
    type_ = field.type
    # The entries and the keys of a map are never NULL.
    children = [type_.item_field] if pa.types.is_map(type_) else map(type_.field, range(type_.num_fields))
    return not field.nullable or any(map(_is_constrained, children))


def _count(connection: LakeConnection, rows: Rows) -> int:
    return int(connection.fetch(rows.select(count_rows()))[0][0])
