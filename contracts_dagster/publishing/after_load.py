"""Audits a load within the table as it would be afterwards."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from sqlglot import exp

from contracts_dagster.checks.auditor import Auditor, PartitionResult, Work
from contracts_dagster.checks.mapping import typed_query
from contracts_dagster.checks.same_rows import Side, by_key
from contracts_dagster.engines.interface import Connection
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.writing import Mode, Writer
from contracts_dagster.model import Check, Column, MissingTable, match_names
from contracts_dagster.model.clauses import Clause, Drift, ForeignKey, Freshness, PrimaryKey
from contracts_dagster.model.trees import Expr, column, is_null, named, not_true, subquery
from contracts_dagster.publishing.casting import published_rows
from contracts_dagster.publishing.partitions import PartitionFilters, Partitions
from contracts_dagster.publishing.scratch import Scratch
from contracts_dagster.sources.source import Partition, Source

AuditScope = Literal["load", "beside", "table"]
"""What a clause is judged on: the load alone, the load beside the rows that stay, or both as one table."""


def measures_table(clause: Clause) -> bool:
    """Whether it is about all of a table's rows, and not about those of one load."""
    return clause.scope == "table" and not (clause.needs_load or isinstance(clause, Drift))


def exists(connection: Connection, table: exp.Table) -> bool:
    try:
        connection.describe(Rows(table).select())
    except MissingTable:
        return False
    return True


@dataclass(frozen=True)
class TableAfterLoad:
    auditor: Auditor
    writer: Writer
    scratch: Scratch
    load: Source
    mode: Mode
    key: Sequence[Column]
    exists: bool
    """Whether the table exists."""
    partitions: Partitions | None
    filters: PartitionFilters | None

    @cached_property
    def replacing(self) -> Expr | None:
        """In `replace`, the test for the published rows to delete. None is all of them."""
        if self.mode != "replace" or not self.partitions:
            return None
        relation = self.auditor.relation if self.exists else self._typed
        return self.partitions.filter_on(self.auditor.connection, relation)(self.partitions.keys)

    @cached_property
    def staying(self) -> Partition | None:
        """The published rows that stay. None if there can be none."""
        published = Source(relation=self.auditor.relation)
        if not self.exists or (self.mode == "replace" and self.replacing is None):
            return None
        if self.mode == "merge" and self._sides:
            old, new = self._sides
            pairs = by_key(old, new, self.key, list(map(old.column, old.stored)), outer=True)
            published = Source(relation=self.scratch.view(pairs.where(is_null(new.value(self.key[0]))), "table"))
        return Partition(self.replacing or exp.false(), published)

    def audit(self, work: Work) -> list[PartitionResult]:
        """Judges each clause on the rows of its AuditScope. `work` has none of the clauses that need a load."""
        results = []
        for key, clauses in work.items():
            alone, beside = ([c for c in clauses if self._scope(c) == scope] for scope in ("load", "beside"))
            part = self.part(key)
            result = self.auditor.audit(part, beside, self._beside(key, self.staying))
            more = self.auditor.audit(part, alone, self._beside(key, None)).checks if alone else ()
            results.append(replace(result, partition=key, checks=(*result.checks, *more)))
        wide: Work = {key: own for key in work if (own := [c for c in work[key] if self._scope(c) == "table"])}
        found = self._audit(self._whole(results), wide) if wide else {}
        return [replace(it, checks=(*it.checks, *found.get(it.partition, ()))) for it in results]

    def part(self, key: str | None) -> Source:
        """The load's rows in one partition."""
        if key is None or not (self.filters and self._is_range):
            return self.load
        return self.scratch.only(self.load, self.filters.rows_of([key]))

    def rows(self, audits: Sequence[PartitionResult]) -> exp.Select:
        """The load as it is published."""
        table, checks = self.auditor.table, (check for found in audits for check in found.checks)
        misfits = {check.clause.column for check in checks if check.kind == "type" and check.status != "pass"}
        connection, typed = self.auditor.connection, [c for c in table.columns if c not in misfits]
        existing = connection.describe(Rows(self.auditor.relation).select()) if self.exists else {}
        return published_rows(connection, self.writer.load_sql, table, self.load, typed, existing)

    def vacated(self) -> Sequence[str]:
        """The partitions outside the run from which a merge moves rows."""
        if not (self.mode == "merge" and self.partitions and self.exists and self._sides):
            return ()
        old, new = self._sides
        matched = Rows(subquery(by_key(old, new, self.key, list(map(old.column, old.stored))), "matched"))
        own = self.partitions.filter_on(self.auditor.connection, self.auditor.relation)(self.partitions.keys)
        moved = self.writer.keep(matched.select(where=not_true(own)))
        return self.partitions.holding(self.auditor, moved) if self.auditor.has_rows(moved, exp.true()) else ()

    def broken_by_leaving(
        self, vacated: Sequence[str], clauses: Sequence[Clause], audits: Sequence[PartitionResult]
    ) -> Iterator[tuple[str, Check]]:
        """The checks of the vacated partitions that pass now, and would fail without the rows that a merge moves."""
        if not vacated or not (wide := [c for c in clauses if c.blocking and measures_table(c)]):
            return
        after = self._audit(self._whole(audits), dict.fromkeys(vacated, wide))
        for key in vacated:
            for check in (check for check in after[key] if check.blocks):
                # One that is broken already must not stand in the way of its own repair.
                if not self._audit(self.auditor.relation, {key: [check.clause]})[key][0].blocks:
                    yield key, check

    def _scope(self, clause: Clause) -> AuditScope:
        if self.mode == "replace" or not self.exists:
            return "beside"
        if self.mode == "merge" and isinstance(clause, PrimaryKey):
            return "load"  # No row that stays has one of its keys.
        if self.mode == "merge" and isinstance(clause, ForeignKey) and clause.parent.table is self.auditor.table:
            # A merge can change any other column, and so take its parent from a row that stays.
            return "beside" if set(clause.parent.key) == set(self.key) else "table"
        return "table" if measures_table(clause) and not isinstance(clause, Freshness) else "beside"

    def _beside(self, key: str | None, staying: Partition | None) -> Partition | None:
        """The rest of the table, for one partition of the load. A key may be repeated between two of them."""
        if key is None or not self._is_range:
            if staying is None and self.partitions:
                return Partition(exp.true(), Source(relation=self._typed), key)
            return staying and replace(staying, key=key)
        assert self.partitions and self.filters
        if staying is None:
            return Partition(self.filters.typed_rows_of([key]), Source(relation=self._typed), key)
        if self.mode == "replace":
            rows_of = self.partitions.filter_on(self.auditor.connection, self._replaced)
            return Partition(rows_of([key]), Source(relation=self._replaced), key)
        others = Rows(self._typed, not_true(self.filters.typed_rows_of([key]))).select()
        return Partition(exp.false(), Source(relation=self._with_staying(others)), key)

    def _audit(self, relation: exp.Table, work: Work) -> Mapping[str | None, Sequence[Check]]:
        auditor, whole = self.auditor, Source(relation=relation)
        rows_of = self.partitions.filter_on(auditor.connection, relation) if self.partitions else None
        parts = {key: Partition(rows_of([key]), key=key) if rows_of and key is not None else None for key in work}
        return {key: auditor.audit(whole, clauses, parts[key]).checks for key, clauses in work.items()}

    def _whole(self, audits: Sequence[PartitionResult]) -> exp.Table:
        rows = self.rows(audits)
        if self.mode == "merge" and self._sides:
            # A merged row keeps its values in the columns that the load lacks.
            old, cast = self._sides[0], Source(relation=self.scratch.view(rows, "table"))
            new = Side.of(self.auditor.connection, self.auditor.table, cast, "new")
            if lacking := [
                name for name in old.stored if name not in match_names(list(new.stored), old.stored).values()
            ]:
                rows = by_key(new, old, self.key, [*map(new.column, new.stored), *map(old.column, lacking)], outer=True)
        return self._with_staying(rows)

    def _with_staying(self, loaded: exp.Select) -> exp.Table:
        assert self.staying and self.staying.published
        kept = Rows(self.staying.published.relation, self.replacing and not_true(self.replacing))
        return self.scratch.view(
            _union_by_name(self.auditor.connection, kept, Rows(subquery(loaded, "loaded"))), "both"
        )

    @property
    def _is_range(self) -> bool:
        return self.partitions is not None and len(self.partitions.keys) > 1

    @cached_property
    def _typed(self) -> exp.Table:
        return self.scratch.view(typed_query(self.auditor.connection, self.load), "load")

    @cached_property
    def _replaced(self) -> exp.Table:
        return self._with_staying(Rows(self._typed).select())

    @cached_property
    def _sides(self) -> tuple[Side, Side] | None:
        """The table and the load, if both have the key's columns."""
        connection, table = self.auditor.connection, self.auditor.table
        old = Side.of(connection, table, Source(relation=self.auditor.relation), "published")
        new = Side.of(connection, table, self.load, "new")
        return (old, new) if old.has(self.key) and new.has(self.key) else None


def _union_by_name(connection: Connection, kept: Rows, loaded: Rows) -> exp.Query:
    old, new = connection.describe(kept.select()), connection.describe(loaded.select())
    stored = match_names(list(new), old)
    pairs: dict[str, tuple[Expr, Expr]] = {}
    for name, type_ in new.items():
        # A column of only NULLs has its type by chance, and the two may have none in common.
        unlike = name in stored and old[stored[name]].family != type_.family
        blank = unlike and connection.fetch(loaded.select(exp.Count(this=column(name)))) == [(0,)]
        pairs[name] = column(stored[name]) if name in stored else exp.Null(), exp.Null() if blank else column(name)
    pairs |= {name: (column(name), exp.Null()) for name in old if name not in stored.values()}
    first, second = (
        rows.select(*(named(pair[side], name) for name, pair in pairs.items()))
        for side, rows in enumerate((kept, loaded))
    )
    return exp.Union(this=first, expression=second, distinct=False)
