"""One load: staged, audited, and then published or quarantined."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from sqlglot import exp

from contracts_dagster.checks.auditor import Auditor, PartitionResult, Work, cause_of, unchecked_work
from contracts_dagster.checks.immutable import judge_immutable
from contracts_dagster.checks.keys import key_of
from contracts_dagster.checks.mapping import typed_query
from contracts_dagster.engines.interface import Connection
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.writing import MOST_COMMITS, Addition, Commit, Mode, Overtaken, Writer
from contracts_dagster.model import Check, EngineError, Op, Outcome, Table, match_names
from contracts_dagster.model.clauses import Clause, Diverted, Immutable, PrimaryKey
from contracts_dagster.model.trees import not_true, table_named
from contracts_dagster.publishing.after_load import TableAfterLoad, exists
from contracts_dagster.publishing.attempts import Attempts
from contracts_dagster.publishing.diverting import Diversion
from contracts_dagster.publishing.partitions import PartitionFilters, Partitions
from contracts_dagster.publishing.quarantine import quarantine
from contracts_dagster.publishing.receipts import Run
from contracts_dagster.publishing.scratch import Scratch
from contracts_dagster.sources.source import Source

KeepRejected = Callable[[Connection, exp.Table], Path]
"""Writes a staged table to a file."""


@dataclass
class LoadResult:
    audits: list[PartitionResult] = field(default_factory=list)
    """Of the rows that were not diverted."""
    published: bool = False
    beside_others: bool = False
    """Whether the partitions, or the table, may still hold earlier rows, which its row rules did not cover."""
    repeated: Mapping[str | None, str] = field(default_factory=dict)
    """What an earlier try has published, with the id of its run. Only the clauses that need a load were judged."""
    vacated: Sequence[str] = ()
    """The other partitions from which a merge has moved rows."""
    warnings: Mapping[str | None, Sequence[Check]] = field(default_factory=dict)
    """By partition, for the clauses that hold only because rows were diverted."""
    origin: str | None = None
    """Where the table is, in words, unless that is a database."""
    quarantine: str | None = None
    """The table that keeps a rejected load, as SQL, or the file."""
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
    mode: Mode = "replace",
    run: Run | None = None,
    partitions: Partitions | None = None,
    block: bool = True,
    may_commit: Callable[[], bool] = lambda: True,
    commits: bool = True,
    keep_rejected: KeepRejected | None = None,
) -> LoadResult:
    """Writes data to a table, or to some of its partitions, if it keeps its clauses. It never raises.

    Without `block`, a load that breaks a clause is published too, whole. Nothing is written unless `may_commit()`.
    Without `commits` nothing is written, and `published` tells the caller to store the data itself.
    """
    result, own = LoadResult(), str(uuid.uuid4())
    try:
        if data is None:
            raise EngineError("the asset's function returned None, not a frame, an Arrow table or a SELECT")
        with opening as auditor:
            clauses = list(dict.fromkeys(clause for each in work.values() for clause in each))
            writer = _writer(auditor, mode, diverts=block and any(isinstance(c, Diverted) for c in clauses))
            with writer.stage(data, table, auditor.relation) as staged:
                for tries_left in reversed(range(MOST_COMMITS)):
                    result, scratch = LoadResult(origin=auditor.origin), Scratch(auditor.connection, writer, staged)
                    load = _Load(replace(auditor), writer, scratch, staged, clauses, mode, block, partitions, result)
                    with suppress(*[Overtaken] if tries_left else []):
                        load.run(work, run or Run(own, own), may_commit, commits, keep_rejected)
                        break
    except Exception as error:  # noqa: BLE001 - it is reported as failed checks first, and then raised by the caller
        result.error, cause = error, cause_of(error, table)
        if not result.audits:
            result.audits = unchecked_work(work, cause)
        elif not result.published:
            unstored = Outcome(name="publish", status="error", message=f"the load could not be stored: {cause}")
            result.fault = result.fault or unstored
    return result


def _writer(auditor: Auditor, mode: Mode, *, diverts: bool) -> Writer:
    engine, title = auditor.engine, auditor.engine.dialect.title
    if engine.writer is None:
        raise EngineError(
            f"contract_asset cannot publish to {title}. Write the table in an ordinary @asset, after "
            "check(contract, frame) if no bad load may land"
        )
    writer = engine.writer(auditor.connection)
    if mode not in writer.modes:
        modes = " or ".join(f'mode="{each}"' for each in writer.modes)
        raise EngineError(f"contract_asset cannot {mode} on {title} in one transaction. Pass {modes}")
    if diverts and not ("append" in writer.modes and Op.ANY_ITEM in engine.dialect.ops):
        cause = f"contract_asset cannot keep diverted rows on {title} in the load's transaction"
        raise EngineError(f"{cause}. Remove `divertUpTo`, or return the good rows of split(contract, frame)")
    return writer


@dataclass
class _Load:
    auditor: Auditor
    writer: Writer
    scratch: Scratch
    staged: Source
    clauses: Sequence[Clause]
    mode: Mode
    block: bool
    partitions: Partitions | None
    result: LoadResult

    def run(
        self, work: Work, run: Run, may_commit: Callable[[], bool], commits: bool, keep: KeepRejected | None
    ) -> None:
        result = self.result
        commit = self._audit(work, run)
        if not may_commit():
            return
        if commit is None and keep:
            result.quarantine = str(keep(self.auditor.connection, self.staged.relation))
            home = table_named(result.quarantine)
        elif commit is None:
            home = quarantine(self.writer, self.staged.relation, self.auditor.relation, datetime.now(UTC))
            result.quarantine = self.writer.place(home) or self.auditor.connection.sql(home)
        else:
            home = self.auditor.relation
            if commits:
                commit()
            result.published = True
        with_lasting_query = partial(self.scratch.with_lasting_query, home=home, published=result.published)
        audits = [replace(found, checks=tuple(map(with_lasting_query, found.checks))) for found in result.audits]
        if self.partitions and commits and result.published and not result.beside_others:
            # If this raises, the checks are reported as not made.
            result.audits = []
            audits = self.partitions.after_replacing(self.auditor, audits)
        result.audits = audits

    def _audit(self, work: Work, run: Run) -> Callable[[], None] | None:
        """Returns what publishes the load, or None if it is rejected."""
        auditor, result, partitions = self.auditor, self.result, self.partitions
        try:
            filters = self._partition_filters()
        except EngineError as error:
            self._reject_misplaced(work, f"the rows' partitions cannot be told: {cause_of(error, auditor.table)}")
            return None
        there, key = exists(auditor.connection, auditor.relation), key_of(self.clauses)
        attempts = Attempts(auditor, self.writer, self.staged, filters, run, self.mode)
        result.fault = attempts.compare(key if self.block else (), table_exists=there)
        result.beside_others = there and self.mode != "replace"
        diversion = Diversion(auditor, self.writer, self.scratch, attempts, self.clauses, self.block)
        audits, commit = [], None
        if attempts.pending:
            new = attempts.new_rows(self.scratch)
            partitions = partitions and replace(partitions, keys=[key for key in attempts.pending if key is not None])
            whole = TableAfterLoad(auditor, self.writer, self.scratch, new, self.mode, key, there, partitions, filters)
            after = replace(whole, load=diversion.good_rows(new, lambda: whole.staying))
            for clause in (clause for clause in self.clauses if there and isinstance(clause, PrimaryKey)):
                result.fault = result.fault or attempts.repeated_keys(clause.name)
            if filters and auditor.has_rows(after.load.relation, not_true(filters.rows_of(filters.keys))):
                self._reject_misplaced(work, "some rows lie outside the partitions of this run")
                return None
            audits = self._judge(after, new, {key: work[key] for key in work if key not in attempts.repeated})
            commit = partial(self._commit, after, audits)
        audits += [PartitionResult(key, (), it.loaded - it.diverted) for key, it in attempts.repeated.items()]
        breached = not diversion.allowed or any(check.blocks for found in audits for check in found.checks)
        passes = not (result.fault or (self.block and breached))
        result.audits = [replace(a, checks=(*a.checks, *diversion.checks(a.partition, passes))) for a in audits]
        if not passes:
            return None
        result.repeated = {key: receipt.run_id for key, receipt in attempts.repeated.items()}
        result.warnings, now = diversion.warnings(), datetime.now(UTC)
        return partial(commit, [*diversion.additions(now), *attempts.additions(now)]) if commit else lambda: None

    def _judge(self, after: TableAfterLoad, new: Source, work: Work) -> list[PartitionResult]:
        result = self.result
        audits = after.audit({key: [c for c in clauses if not c.needs_load] for key, clauses in work.items()})
        checks = [check for found in audits for check in found.checks]
        if self.mode == "merge" and any(check.kind == "primary_key" and check.status != "pass" for check in checks):
            # Under `block` the check says so itself.
            words = "a merge needs a key in each row that no other row of the load has, even with block=False"
            result.fault = result.fault or (
                None if self.block else Outcome(name="publish", status="fail", message=words)
            )
        elif not (self.block and any(check.blocks for check in checks)):
            result.vacated = after.vacated()
            for key, check in after.broken_by_leaving(result.vacated if self.block else (), self.clauses, audits):
                words = f"it moves rows out of the partition {key}, which would break {check.name}: {check.message}"
                result.fault = result.fault or Outcome(name="partition", status="fail", message=words)
        # Were a restated row diverted from a replacement, its published value would be gone, and free to change.
        rows = new if self.mode == "replace" else after.load

        def restated(key: str | None) -> list[Check]:
            own = [clause for clause in work[key] if isinstance(clause, Immutable)]
            test = after.filters.counted_with([key]) if own and after.filters and key is not None else None
            part = rows if test is None else self.scratch.only(rows, test)
            return [judge_immutable(self.auditor, clause, part) for clause in own]

        return [replace(found, checks=(*found.checks, *restated(found.partition))) for found in audits]

    def _commit(self, after: TableAfterLoad, audits: Sequence[PartitionResult], additions: Sequence[Addition]) -> None:
        connection, rows = self.auditor.connection, after.rows(audits)
        key = [part.physical_name for part in after.key]
        names = match_names(key, connection.describe(rows))
        self.writer.commit(
            Commit(
                rows=rows,
                count=self.auditor.count(Rows(after.load.relation)),
                target=self.auditor.relation,
                mode=self.mode,
                replacing=after.replacing,
                key=[names[part] for part in key] if len(names) == len(key) else (),
                additions=additions,
            )
        )

    def _partition_filters(self) -> PartitionFilters | None:
        if self.partitions is None:
            return None
        typed = self.scratch.view(typed_query(self.auditor.connection, self.staged), "load")
        filters = PartitionFilters(
            self.partitions.keys, self.staged, self.partitions.filter_on(self.auditor.connection, typed)
        )
        # It raises for a value that is no partition's and cannot even be compared with one.
        self.auditor.has_rows(typed, not_true(filters.typed_rows_of(filters.keys)))
        return filters

    def _reject_misplaced(self, work: Work, cause: str) -> None:
        """The load is audited as one, and each of its partitions gets that result."""
        assert self.partitions
        first = self.partitions.keys[0]
        audits = {key: self.auditor.audit(self.staged, work[key]) for key in (first, None) if key in work}
        self.result.fault = Outcome(name="partition", status="fail", message=cause)
        self.result.audits = [replace(audits[None if key is None else first], partition=key) for key in work]
