"""One load: staged, audited, and then published or quarantined."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from hashlib import sha256

from sqlglot import exp

from contracts_dagster.checks.audit import typed_query
from contracts_dagster.checks.auditor import Auditor, PartitionResult, Work, cause_of, unchecked_work
from contracts_dagster.engines.interface import Commit, Connection, Engine, Writer
from contracts_dagster.engines.measures import Rows
from contracts_dagster.model import QUARANTINE_SCHEMA, Check, EngineError, MissingTable, Outcome, Table, match_names
from contracts_dagster.model.trees import Expr, column, grouped, named, not_true, table_named
from contracts_dagster.publishing.casting import published_rows
from contracts_dagster.sources.source import Partition, Source

KEPT_LOADS = 3
"""How many rejected loads of each table stay in the quarantine."""


@dataclass(frozen=True)
class Partitions:
    """The partitions that a load replaces."""

    keys: Sequence[str]
    filter_on: Callable[[Connection, exp.Table], Callable[[Sequence[str]], Expr]]
    """Given a table, returns a function from partition keys to a WHERE condition."""
    after_publishing: Callable[[Auditor, list[PartitionResult]], list[PartitionResult]] = lambda _, audits: audits
    """Completes the load's audits with what only the published table shows."""


@dataclass
class LoadResult:
    audits: list[PartitionResult] = field(default_factory=list)
    published: bool = False
    quarantine: str | None = None
    """The table that keeps a rejected load, as SQL."""
    fault: Outcome | None = None
    """What stopped it, other than a clause."""
    error: Exception | None = None
    """What was raised. It is no verdict on the data, so the caller should raise it once the checks are reported."""


def publish(
    opening: AbstractContextManager[Auditor],
    table: Table,
    data: object,
    work: Work,
    *,
    partitions: Partitions | None = None,
    block: bool = True,
    may_commit: Callable[[], bool] = lambda: True,
) -> LoadResult:
    """Replaces a table, or some of its partitions, with data that keeps its clauses. It never raises.

    Without `block`, a load that breaks a clause is published too. `may_commit` has the last word.
    """
    result = LoadResult()
    try:
        if data is None:
            raise EngineError("the asset's function returned None, not a frame, an Arrow table or a SELECT")
        with opening as auditor:
            writer = _writer(auditor.engine, auditor.connection)
            with writer.stage(data, table, auditor.relation) as staged:
                _Load(auditor, writer, staged, result, may_commit).run(work, partitions, block)
    except Exception as error:  # noqa: BLE001 - it is reported as failed checks first, and then raised by the caller
        result.error, cause = error, cause_of(error, table)
        if not result.audits:
            result.audits = unchecked_work(work, cause)
        elif not result.published:
            unstored = Outcome(name="publish", status="error", message=f"the load could not be stored: {cause}")
            result.fault = result.fault or unstored
    return result


def _writer(engine: Engine, connection: Connection) -> Writer:
    if engine.writer is None:
        raise EngineError(
            f"contract_asset cannot publish to {engine.dialect.title}. Write the table in an ordinary @asset, after "
            "check(contract, frame) if no bad load may land"
        )
    return engine.writer(connection)


@dataclass
class _Load:
    auditor: Auditor
    writer: Writer
    staged: Source
    result: LoadResult
    may_commit: Callable[[], bool]
    replacing: Expr | None = None
    """The test for the published rows that it replaces. None is all of them."""
    parts: list[exp.Table] = field(default_factory=list)
    """Views of the staged rows, one for each partition."""

    def run(self, work: Work, partitions: Partitions | None, block: bool) -> None:
        if partitions is None:
            self.result.audits = [self.auditor.audit(self.staged, work.get(None, ()))]
        else:
            self._audit_partitions(work, partitions)
        self._store(block)
        if partitions and self.result.published:
            audits, self.result.audits = self.result.audits, []
            # If this raises, the checks are reported as not made.
            self.result.audits = partitions.after_publishing(self.auditor, audits)

    def _store(self, block: bool) -> None:
        auditor, result = self.auditor, self.result
        connection, table, home = auditor.connection, auditor.table, auditor.relation
        checks = [check for found in result.audits for check in found.checks]
        if not self.may_commit():
            return
        if result.fault or (block and any(check.blocks for check in checks)):
            home = quarantine(self.writer, self.staged.relation, home, datetime.now(UTC))
            result.quarantine = connection.sql(exp.table_(home.name, home.db))
        else:
            misfits = {check.clause.column for check in checks if check.kind == "type" and check.status != "pass"}
            typed = [declared for declared in table.columns if declared not in misfits]
            rows = published_rows(connection, table, self.staged, typed)
            count = connection.fetch(Rows(self.staged.relation).select(exp.Count(this=exp.Star())))[0][0]
            self.writer.commit(Commit(rows=rows, count=count, target=home, replacing=self.replacing))
            result.published = True

        def moved(check: Check) -> Check:
            # The staged tables are gone by the time that anyone runs a check's query.
            query = check.query
            for relation in (self.staged.relation, *self.parts) if query else ():
                query = query and query.replace(connection.sql(relation), connection.sql(home))
            return replace(check, query=query)

        result.audits = [replace(found, checks=tuple(map(moved, found.checks))) for found in result.audits]

    def _audit_partitions(self, work: Work, partitions: Partitions) -> None:
        """Judges each partition within the table as it would be after this load."""
        auditor, connection, staged, keys = self.auditor, self.auditor.connection, self.staged, partitions.keys
        try:
            typed = self.writer.view(typed_query(connection, staged))
            typed_rows_of = partitions.filter_on(connection, typed)
            self.replacing = typed_rows_of(keys)
            stray = auditor.has_rows(typed, not_true(self.replacing))
            cause = "some rows lie outside the partitions of this run" if stray else None
        except EngineError as error:
            cause = f"the rows' partitions cannot be told: {cause_of(error, auditor.table)}"
        if cause:
            self.result.fault = Outcome(name="partition", status="fail", message=cause)
            # The load is audited as one, and each of its partitions gets that result.
            audits = {key: auditor.audit(staged, work[key]) for key in (keys[0], None) if key in work}
            self.result.audits = [replace(audits[None if key is None else keys[0]], partition=key) for key in work]
            return
        try:
            others = auditor.relation
            self.replacing = partitions.filter_on(connection, others)(keys)
            if len(keys) > 1:
                # The other partitions of this load count too: a key may be repeated between two of them.
                kept = exp.select("*").from_(others).where(not_true(self.replacing))
                others = self.writer.view(_union_by_name(connection, kept, exp.select("*").from_(typed)))
        except MissingTable:
            others = typed
        rows_of, results = partitions.filter_on(connection, others), []
        for key, clauses in work.items():
            own, part = keys if key is None else [key], staged
            if len(own) < len(keys):
                rows = Rows(staged.relation, _unconverted(typed_rows_of(own), staged)).select()
                part = replace(staged, relation=self.writer.view(rows))
                self.parts.append(part.relation)
            partition = Partition(rows_of(own), Source(relation=others), key)
            results.append(auditor.audit(part, clauses, partition))
        self.result.audits = results


def _unconverted(test: Expr, staged: Source) -> Expr:
    """A test on a load's typed columns, as one on the columns that were staged."""
    values = {name: conversion.value for name, conversion in staged.conversions.items()}
    return test.transform(
        lambda n: grouped(values[n.name].copy()) if isinstance(n, exp.Column) and n.name in values else n
    )


def _union_by_name(connection: Connection, kept: exp.Select, loaded: exp.Select) -> exp.Query:
    names = list(connection.describe(loaded))
    stored = match_names(names, connection.describe(kept))
    aligned = (named(column(stored[name]) if name in stored else exp.Null(), name) for name in names)
    return exp.union(kept.select(*aligned, append=False), loaded, distinct=False)


def quarantine(writer: Writer, staged: exp.Table, target: exp.Table, now: datetime) -> exp.Table:
    """Keeps a rejected load for `target` as it came, and drops the oldest copies beyond KEPT_LOADS."""
    prefix, suffix = "__".join(filter(None, (target.db, target.name))), f"__{now:%Y%m%d_%H%M%S_%f}"
    if writer.longest_name and len((prefix + suffix).encode()) > writer.longest_name:
        start = prefix.encode()[: writer.longest_name - len(suffix) - 9].decode(errors="ignore")
        prefix = f"{start}_{sha256(prefix.encode()).hexdigest()[:8]}"
    kept = table_named(prefix + suffix, QUARANTINE_SCHEMA)
    earlier = sorted(n for n in writer.tables(QUARANTINE_SCHEMA) if n[: -len(suffix)] == prefix and n != kept.name)
    expired = earlier[: max(0, len(earlier) - KEPT_LOADS + 1)]
    writer.copy(staged, kept, [table_named(name, QUARANTINE_SCHEMA) for name in expired])
    return kept
