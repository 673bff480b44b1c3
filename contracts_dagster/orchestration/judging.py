"""Runs clauses on a bound table from inside a step, and turns what they found into verdicts."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import dagster as dg
from sqlglot import exp

from contracts_dagster.checks.audit import audit, unchecked
from contracts_dagster.checks.drift.history import history_for
from contracts_dagster.model.clauses import Clause
from contracts_dagster.model.errors import EngineError
from contracts_dagster.model.problems import ContractError
from contracts_dagster.model.report import Check
from contracts_dagster.model.schema import Table
from contracts_dagster.model.trees import any_of, grouped, limited, number, table_named
from contracts_dagster.model.verdict import Occasion, Outcome, Verdict
from contracts_dagster.orchestration import internals, warehouses
from contracts_dagster.orchestration.bindings import Address, Binding, follows_clock
from contracts_dagster.orchestration.event_log import verdicts
from contracts_dagster.orchestration.partitions import Slicer
from contracts_dagster.orchestration.warehouses.interface import Warehouse
from contracts_dagster.sources.source import Partition, Source

Work = dict[str | None, Sequence[Clause]]
"""The clauses to run on each partition, and under None on the whole table."""


@dataclass(frozen=True)
class Judgement:
    partition: str | None
    checks: tuple[Check, ...]
    rows: int | None = None
    materialization: dg.EventLogRecord | None = None
    provisional: bool = False
    """Whether it stands for partitions that may not exist. No load would ever clear a verdict on those."""


@dataclass(frozen=True)
class Session:
    """A bound table on an open warehouse."""

    context: dg.OpExecutionContext
    binding: Binding
    warehouse: Warehouse
    relation: exp.Table

    def audit(
        self, source: Source, clauses: Sequence[Clause], key: str | None = None, partition: Partition | None = None
    ) -> Judgement:
        table = self.binding.table
        earlier = (entry.verdict for entry in verdicts.verdicts_of(self.context.instance, self.binding.key))
        report = audit(
            self.warehouse.backend,
            self.binding.contract,
            table,
            source,
            now=datetime.now(UTC),
            clauses=clauses,
            locate=self._locate,
            stands_for=None if source.relation == self.relation else self.relation,
            partition=partition,
            history=history_for(clauses, earlier, key),
            unbuilt_parent_warns=True,
        )
        return Judgement(key, report.checks, report.rows.get(table.name))

    def has_rows(self, relation: exp.Table, test: exp.Expr) -> bool:
        with self.warehouse.backend.session():
            return bool(self.warehouse.backend.fetch(limited(exp.select(number(1)).from_(relation).where(test), 1)))

    def _locate(self, table: Table, _contract: str | None) -> Source:
        if address := self.binding.parents.get(table):
            return self.warehouse.source(_relation(self.context, address))
        return self.warehouse.source(table_named(table.physical_name, self.relation.db, self.relation.catalog))


@contextmanager
def opened(context: dg.OpExecutionContext, binding: Binding, *, create: bool = False) -> Iterator[Session]:
    if binding.address is None:
        raise EngineError("this code location has no resource for its database")
    with warehouses.connect(*internals.resource(context, binding.address.resource), create=create) as warehouse:
        yield Session(context, binding, warehouse, _relation(context, binding.address))


def divided(clauses: Sequence[Clause], partitions: Sequence[str] | None) -> Work:
    """What follows the clock is about the whole table; everything else is judged for each partition."""
    if partitions is None:
        return {None: clauses} if clauses else {}
    each = [clause for clause in clauses if not follows_clock(clause)]
    work: Work = {**dict.fromkeys(partitions, each), None: [c for c in clauses if follows_clock(c)]}
    return {key: own for key, own in work.items() if own}


def judge(
    context: dg.OpExecutionContext, binding: Binding, work: Work, optional: Iterable[str] = ()
) -> list[Judgement]:
    """Judges the published table. What cannot be reached gives `error` checks that say why.

    `optional` partitions are left out if they hold no rows.
    """
    # Read first: if a load slips in before the audit, its materialization is then seen to have no verdict yet.
    unbuilt = {key for key in optional if key in work}
    built = {key: verdicts.latest_materialization(context.instance, binding.key, key) for key in work.keys() - unbuilt}
    found: list[Judgement] = []
    try:
        if work:
            with opened(context, binding) as session:
                for judgement in _judge(session, work, unbuilt):
                    found.append(judgement)
    # Whatever a driver or a rule raises becomes failed checks, so that none is left pending and the owner is told.
    except Exception as error:
        context.log.exception(f"{binding.asset} could not be checked")
        cause, done = cause_of(error, binding.table), {judgement.partition for judgement in found}
        found += unjudged({key: own for key, own in work.items() if key not in done and key not in unbuilt}, cause)
        if unbuilt:
            found.append(Judgement(None, unchecked(work[min(unbuilt)], cause), provisional=True))
    return [replace(judgement, materialization=built.get(judgement.partition)) for judgement in found]


def unjudged(work: Work, cause: str) -> list[Judgement]:
    return [Judgement(key, unchecked(clauses, cause)) for key, clauses in work.items()]


def cause_of(error: Exception, table: Table) -> str:
    """In words that an alert may carry: none that could quote a classified value, or a driver's connection string."""
    quotes_data = not isinstance(error, EngineError) or error.quotes_data
    if isinstance(error, EngineError | ContractError) and not (quotes_data and any(c.hidden for c in table.walk())):
        return str(error)
    return f"{type(error).__name__} (see the run's log)"


def record(
    context: dg.OpExecutionContext,
    binding: Binding,
    judgement: Judgement,
    occasion: Occasion,
    *,
    published: bool = True,
    fault: Outcome | None = None,
) -> None:
    if judgement.provisional:
        return
    verdict = Verdict(
        contract=binding.contract.id,
        version=str(binding.contract.version),
        content_hash=binding.content_hash,
        object=binding.table.name,
        asset=binding.asset,
        at=datetime.now(UTC),
        outcomes=(*map(Outcome.of, judgement.checks), *([fault] if fault else [])),
        partition=judgement.partition,
        materialization=judgement.materialization.storage_id if judgement.materialization else None,
        published=published,
        rows=judgement.rows,
        run_id=context.run.run_id,
        occasion=occasion,
    )
    verdicts.record(context.instance, verdict, binding.key)


def _judge(session: Session, work: Work, optional: set[str]) -> Iterator[Judgement]:
    source, slicing = session.warehouse.source(session.relation), session.binding.slicing
    if None in work:
        yield session.audit(source, work[None])
    if slicing is None or not (keys := [key for key in work if key is not None]):
        return
    slicer = slicing.on(session.warehouse.backend, session.relation)
    empty = optional - set(_occupied(session, slicer, sorted(optional)))
    # A row that no partition can hold would otherwise escape every verdict.
    unplaced = [slicer.unplaced()] if session.has_rows(session.relation, slicer.unplaced()) else []
    for key in (key for key in keys if key not in empty):
        rows = grouped(any_of([slicer.rows_of([key]), *unplaced]))
        yield session.audit(source, work[key], key, Partition(rows, key=key))


def _occupied(session: Session, slicer: Slicer, keys: Sequence[str]) -> list[str]:
    """Those that hold rows. Most often none does, which one query shows."""
    if not keys or not session.has_rows(session.relation, slicer.rows_of(keys)):
        return []
    halves = (keys[: len(keys) // 2], keys[len(keys) // 2 :])
    return list(keys) if len(keys) == 1 else [key for half in halves for key in _occupied(session, slicer, half)]


def _relation(context: dg.OpExecutionContext, address: Address) -> exp.Table:
    return address.relation(internals.resource(context, address.resource)[1] if address.io_schema else {})
