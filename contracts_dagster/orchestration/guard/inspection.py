"""Answers a step's questions about its parents: from the facts, and on the spot where those do not settle it."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from typing import TypeVar

import dagster as dg

from contracts_dagster.checks.auditor import Work
from contracts_dagster.incidents.alert import first_few
from contracts_dagster.model import Check, MissingTable
from contracts_dagster.model.clauses import Clause
from contracts_dagster.model.ledger.assessment import UNJUDGED, Findings, Reader, Terms
from contracts_dagster.model.ledger.facts import Cause, Shape
from contracts_dagster.model.ledger.tracing import Tracer
from contracts_dagster.orchestration import check_results, judging
from contracts_dagster.orchestration.addresses import InDatabase, database_of
from contracts_dagster.orchestration.bindings import Binding
from contracts_dagster.orchestration.check_results import AuditResult
from contracts_dagster.orchestration.event_log import dead_writes, runs
from contracts_dagster.orchestration.event_log.ledger import Ledger
from contracts_dagster.orchestration.guard.graph import Graph
from contracts_dagster.orchestration.guard.lineage import RecordedLineage
from contracts_dagster.orchestration.internals.assets import has_partition
from contracts_dagster.orchestration.opening import Opener
from contracts_dagster.orchestration.partition_rechecks import recheck_other_partitions
from contracts_dagster.orchestration.views import Relations

VERDICT_WAIT_SECONDS = 300.0
"""How long a code location that cannot judge a table waits for its owner's run."""
_POLL_SECONDS = 2.0
_MOST_ROUNDS = 3
_MOST_AUDITS = 50
"""With more partitions whose passes are in doubt, the whole table is tried first."""
Unsettled = Mapping[str | None, Sequence[Clause]]
K = TypeVar("K")


class Inspection(RecordedLineage):
    def __init__(self, graph: Graph, context: dg.OpExecutionContext, direct: Collection[Binding]) -> None:
        """`direct` are the contracted assets that the step builds, or reads directly or through views."""
        super().__init__(graph, Ledger(context.instance))
        self._context, self._direct = context, direct
        self._views: dict[str, Relations | None] = {}
        self._checked_runs: set[str] = set()
        self._distrusted: set[tuple[str, str | None]] = set()
        self._may_open = True
        self._unasked = False

    def from_facts(self, ask: Callable[[Tracer], Findings]) -> Findings | None:
        """Without a look at any database. None where one would be needed."""
        self.refresh()
        self._may_open = self._unasked = False
        found = ask(self._tracer(()))
        self._may_open = True
        return None if found.unsettled or self._unasked else found

    def settle(
        self, ask: Callable[[Tracer], dict[K, Findings]], *, fully: bool = False, fresh: bool = False
    ) -> tuple[dict[K, Findings], int]:
        """The answers, with nothing left unsettled, and the position at which the question was first put.

        What has a known breach is not judged further, unless `fully`. `fresh` says that it was just refreshed.
        """
        judged: set[tuple[str, str | None]] = set()
        deadline, first, rounds = time.monotonic() + VERDICT_WAIT_SECONDS * self.graph.block, None, 0
        while True:
            if first is not None or not fresh:
                self.refresh()
            first = self.position if first is None else first
            found, todo = ask(tracer := self._tracer(judged)), Findings()
            self.remember(tracer)
            for findings in found.values():
                todo.add(findings if fully or all(c.clause == UNJUDGED for c in findings.breaches) else Findings())
            bindings = {asset: it for asset in todo.unsettled if (it := self.graph.binding(asset)) and it.address}
            if bindings and rounds < _MOST_ROUNDS:
                rounds += 1
                for asset, binding in bindings.items():
                    if left := self._screened(binding, todo.unsettled[asset]):
                        self._judge(binding, left)
                    judged.update((asset, partition) for partition in todo.unsettled[asset])
            elif time.monotonic() < deadline and self._awaits_verdict(todo.unsettled.keys() - bindings):
                time.sleep(_POLL_SECONDS)
            else:
                return {name: self._given_up(findings) for name, findings in found.items()}, first

    def judge_failed(self, binding: Binding) -> None:
        """Judges again the blocking clauses that have not passed, so that the incident and the UI follow."""
        failures = self.state(binding.asset).whole.failures
        if binding.address and (failed := [c for c in binding.clauses if c.blocking and c.name in failures]):
            self._judge(binding, {None: failed})

    def note_unguarded_runs(self, asset: str) -> None:
        """Makes sure that a run which wrote the table without a guard, and failed, is in the ledger."""
        binding = self.graph.bindings.get(asset)
        if binding and not binding.publishes and asset not in self._checked_runs:
            self._checked_runs.add(asset)
            dead_writes.end_unrecorded(self.ledger, binding.key, self._context.run.run_id)

    def note_deleted_partitions(self, asset: str) -> None:
        """The rows of a partition that was deleted in breach lie outside them all, so any other is judged for them."""
        binding = self.graph.bindings.get(asset)
        if not binding or not binding.partitioned_by or (known := binding.partitions) is None:
            return
        parts, instance = self.state(asset).partitions, self.ledger.instance
        unsound = parts.unless(lambda page: page.summary.sound)
        doubtful = (key for key, part in unsound if not part.passed or any(s.end is None for s in part.spells))
        if not all(has_partition(known, key, instance) for key in doubtful):
            newest_first = sorted(parts, key=lambda key: -parts[key].changed)
            self._distrusted.add((asset, next((k for k in newest_first if has_partition(known, k, instance)), None)))

    def ask_if_view(self, asset: str, otherwise: bool) -> bool:
        bound = map(self.graph.binding, self.contracted_ancestors(asset))
        ancestors = [it.address for it in bound if it and it.address]
        databases = {it.resource: replace(it, otherwise=None) for it in map(database_of, ancestors) if it}
        # A database can have a view of files, or of another database.
        for resource in self.graph.databases.get(asset, ()) if ancestors else ():
            databases.setdefault(resource, InDatabase(resource=resource, name=asset))
        if not self._may_open or not databases:
            self._unasked |= bool(databases)
            return False
        for resource in databases.keys() - self._views.keys():
            self._views[resource] = self._views_beside(databases[resource])
        listed, spec = [self._views[resource] for resource in databases], self.graph.specs.get(asset)
        if (binding := self.graph.bindings.get(asset)) and (address := database_of(binding.address)):
            view = any(it.is_view(*name) for it in listed if it for name in address.names)
        else:
            view = any(it.has_view(spec or dg.AssetSpec(self.graph.key(asset))) for it in listed if it)
        if not view and None in listed:
            return otherwise
        # While it is being written, it may yet become the other.
        if not self.state(asset).open:
            self.ledger.append(self.graph.key(asset), Shape(view=view, parents=tuple(self.parents(asset))))
        return view

    def _views_beside(self, address: InDatabase) -> Relations | None:
        try:
            with ExitStack() as stack:
                found = Opener(self._context, stack).open(address)
                found.connection.refresh(found.source.relation)
                return Relations(found.connection, found.source.relation.db)
        except MissingTable:
            return Relations(None)
        except Exception:  # Whatever a driver raises: the caller has an answer for the unknown.
            self._context.log.exception(f"The views in the database of `{address.resource}` could not be listed")
            return None

    def _tracer(self, judged: Collection[tuple[str, str | None]]) -> Tracer:
        self._views.clear()
        run_id, now = self._context.run.run_id, datetime.now(UTC)
        return Tracer(self, Reader(run_id=run_id, now=now, just_judged=judged, distrusted=self._distrusted))

    def _awaits_verdict(self, assets: Collection[str]) -> bool:
        """Whether another run is still writing one of these tables, or may be about to check it."""
        states = list(map(self.state, assets))
        run_ids = {it for state in states for it in (state.last_run_id, *(w.write.run_id for w in state.open.values()))}
        if any(runs.is_running(self.ledger.instance, it) for it in run_ids - {"", self._context.run.run_id}):
            return True
        # Its verdict may have come, and its run ended, since the facts were read.
        heads = [state.head for state in states]
        self.ledger.refresh()
        return heads != [self.state(asset).head for asset in assets]

    def _given_up(self, findings: Findings) -> Findings:
        errors = list(findings.errors)
        for asset, work in () if findings.breaches else findings.unsettled.items():
            terms = self.graph.terms(asset, "")
            assert terms
            why = "the published data has no verdict, and this code location has no resource with which to judge it"
            if self.state(asset).bookmark:
                why = f'its newest messages have no verdict. To judge them, pass resource={{"{terms.contract}": None}}'
            why = "it kept changing while it was being checked" if terms.can_judge else why
            for partition, clauses in work.items():
                errors.append(
                    self._beyond_the_owner(terms, partition, clauses) or terms.cause(partition, UNJUDGED, why)
                )
        return Findings(findings.breaches, errors)

    def _beyond_the_owner(self, terms: Terms, partition: str | None, clauses: Sequence[Clause]) -> Cause | None:
        """Where the data has a verdict, but by another version than the copy here, which has more clauses."""
        state = self.state(terms.asset)
        part = state.part(partition)
        names = [clause.name for clause in clauses if clause.name not in (*part.passed, *part.failures)]
        settled = part.passed and not (terms.can_judge or state.bookmark or state.writing(partition))
        if not (terms.elsewhere and settled and names) or part.judged_version in ("", terms.version):
            return None
        why = (
            f"its owner judged it by {part.judged_version}, with no verdict on {first_few(names, 5)} of the copy here, "
            f"which is {terms.version}. Use the version that the owner runs, or give this code location the resource"
        )
        return replace(terms.cause(partition, UNJUDGED, why), version=part.judged_version)

    def _screened(self, binding: Binding, unsettled: Unsettled) -> Unsettled:
        """What is left to judge. Row rules that hold in the whole table hold in each partition."""
        state = self.state(binding.asset)
        doubted = {
            key: clauses
            for key, clauses in unsettled.items()
            if key is not None and all(c.scope == "row" and c.name in state.part(key).passed for c in clauses)
        }
        if binding.partitioned_by is None or len(doubted) <= _MOST_AUDITS:
            return unsettled
        work: Work = {None: list(dict.fromkeys(clause for clauses in doubted.values() for clause in clauses))}
        audit = judging.judge(self._context, binding, work, ledger=self.ledger)[0]
        if audit.overtaken or any(check.status != "pass" for check in audit.checks):
            return unsettled
        verdict = judging.verdict_of(self._context, binding, audit, "guard")
        for key in doubted:
            self.ledger.assume(binding.key, replace(verdict, partition=key, materialization=None, rows=None))
        return {key: clauses for key, clauses in unsettled.items() if key not in doubted}

    def _judge(self, binding: Binding, unsettled: Unsettled) -> None:
        context, state = self._context, self.state(binding.asset)
        usual = [clause for clause in binding.clauses if clause.blocking and not clause.follows_clock]
        # Data that has had no verdict gets a whole one, so that the Checks tab has no gaps.
        work: Work = {
            key: list(dict.fromkeys([*clauses, *(usual if any(c.kind == "type" for c in clauses) else ())]))
            for key, clauses in unsettled.items()
        }
        unbuilt = [key for key in work if key and not (state.part(key).materialization or state.part(key).judged_at)]
        if binding.partitioned_by is None:
            work, unbuilt = {None: list(dict.fromkeys(c for clauses in work.values() for c in clauses))}, []
        context.log.info(f"Judging {binding.asset} against {binding.contract.key} now: no verdict settles its data.")
        read = self._partitions_of(binding.asset)
        audits = judging.judge(context, binding, work, unbuilt, ledger=self.ledger, reading=read)
        kept = [audit for audit in audits if self._is_kept(binding, audit)]
        state, found = self.ledger.state(binding.key), {audit.partition: audit for audit in audits}
        recorded = {audit.partition for audit in kept}
        stand_in = next((audit for audit in audits if audit.provisional or binding.partitioned_by is None), None)
        for partition, clauses in unsettled.items():
            # A partition that was never built and holds no rows has no audit, and nothing that could break a clause.
            empty = AuditResult(partition, tuple(Check(clause=c, status="pass", message="") for c in clauses))
            audit = found.get(partition) or stand_in or empty
            if not audit.overtaken and (
                audit.provisional or audit.partition not in recorded or audit.position < state.changed(partition)
            ):
                verdict = judging.verdict_of(context, binding, replace(audit, partition=partition), "guard")
                content_hash = "" if binding.elsewhere else binding.content_hash
                self.ledger.assume(binding.key, replace(verdict, position=state.head, content_hash=content_hash))
        recheck_other_partitions(context, binding, kept)
        for audit in kept:
            judging.record(context, binding, audit, "guard")
        check_results.show(context, binding, kept)

    def _partitions_of(self, asset: str) -> Sequence[str] | None:
        """Those that the step has asked about. None is all."""
        asked = [read for (_, _, parent), read in self._partitions.items() if parent == asset]
        return [key for read in asked for key in read or ()] if asked and None not in asked else None

    def _is_kept(self, binding: Binding, audit: AuditResult) -> bool:
        # The copy of a contract here may be older than its owner's, so only the owner's code location keeps verdicts.
        if binding.elsewhere or audit.provisional:
            return False
        # No partition's verdict could ever clear one on the whole table.
        if binding.partitioned_by and audit.partition is None and not all(c.clause.follows_clock for c in audit.checks):
            return False
        # These hold a child, but are no breach to page for: a `contract_asset` has no table before its first good
        # load, and a resource that the step did not ask for may lack its run config.
        unbuilt = binding.publishes and not audit.materialization
        return not ((unbuilt or binding not in self._direct) and all(c.status == "error" for c in audit.checks))
