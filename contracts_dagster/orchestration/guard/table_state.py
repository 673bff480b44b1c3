"""Works out from the stored verdicts whether the data that is published now keeps its blocking clauses."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import dagster as dg

from contracts_dagster.model import Outcome, Verdict
from contracts_dagster.model.clauses import AgeLimit, Clause, Metric
from contracts_dagster.orchestration.bindings import Binding
from contracts_dagster.orchestration.event_log import events, verdicts
from contracts_dagster.orchestration.event_log.events import Attempt
from contracts_dagster.orchestration.event_log.runs import active_until
from contracts_dagster.orchestration.event_log.verdicts import StoredVerdict

_MOST_VERDICTS = 500
"""Reading further back than this costs more than judging the table anew."""


@dataclass
class TableState:
    """Of one partition, or of the whole table."""

    partition: str | None
    materialization: int | None
    breaches: list[Outcome] = field(default_factory=list)
    unsettled: list[Clause] = field(default_factory=list)
    """The blocking clauses that no verdict settles, and that must be judged on the spot."""
    last: dict[str, Outcome] = field(default_factory=dict)
    """Each clause's latest outcome in the verdicts that were read, even if it was about older data."""


@dataclass(frozen=True)
class TableStateReader:
    instance: dg.DagsterInstance
    binding: Binding
    clauses: Sequence[Clause]
    """The blocking clauses that apply to this child."""
    run_id: str
    now: datetime

    def states(self, partitions: Sequence[str] | None) -> list[TableState]:
        """`partitions` are those that are read; None is all of them."""
        binding, instance = self.binding, self.instance
        observed = events.observation_ids(instance, binding.key) if binding.partitioned_by or binding.elsewhere else {}
        if binding.partitioned_by is None and not observed:
            return [self._whole(self.clauses)]
        built = events.materialization_ids(instance, binding.key)
        attempts = events.unfinished_attempts(instance, binding.key)
        keys = sorted({*observed, *built}) if partitions is None else partitions
        ids = [observed[key] for key in keys if key in observed]
        newest = {entry.verdict.partition: entry for entry in verdicts.verdicts_with_ids(instance, binding.key, ids)}
        each = [clause for clause in self.clauses if not clause.follows_clock]
        found = []
        for key in keys:
            history = self._history(key, newest.get(key)) if key in observed else ()
            found.append(self._apply_verdicts(TableState(key, built.get(key)), each, history, attempts.get(key)))
        timed = [clause for clause in self.clauses if clause.follows_clock]
        return [*found, self._whole(timed)] if timed else found

    def _whole(self, clauses: Sequence[Clause]) -> TableState:
        instance, key = self.instance, self.binding.key
        built = events.latest_materialization(instance, key)
        history = (entry for entry in verdicts.verdicts_of(instance, key) if entry.verdict.partition is None)
        state = TableState(None, built.storage_id if built else None)
        return self._apply_verdicts(state, clauses, history, events.latest_attempt(instance, key))

    def _history(self, partition: str, newest: StoredVerdict | None) -> Iterator[StoredVerdict]:
        # The newest nearly always settles a partition, and those of all partitions come in one query.
        if newest:
            yield newest
        yield from verdicts.verdicts_of(self.instance, self.binding.key, partitions=[partition])

    def _apply_verdicts(
        self, state: TableState, clauses: Sequence[Clause], history: Iterable[StoredVerdict], attempt: Attempt | None
    ) -> TableState:
        binding, open_ = self.binding, {clause.name: clause for clause in clauses}
        failed_write = self._failed_write_end(state, attempt)
        for depth, entry in enumerate(history):
            verdict = entry.verdict
            if verdict.contract != binding.contract.id or not verdict.published:
                continue
            current = self._is_current(verdict, state) and (failed_write is None or verdict.at > failed_write)
            # The owner's code location may run another version than the copy here, and then its verdict counts.
            by_owner = current and binding.elsewhere and verdict.content_hash != binding.content_hash
            for outcome in verdict.outcomes:
                first = state.last.setdefault(outcome.name, outcome) is outcome
                clause = open_.get(outcome.name)
                if by_owner and first:
                    state.breaches += [outcome] if outcome.blocks else []
                    open_.pop(outcome.name, None)
                elif clause and (clause.schedule or current):
                    del open_[outcome.name]
                    self._settle(state, clause, outcome, verdict)
            before_load = state.materialization is not None and entry.storage_id < state.materialization
            awaits_schedule = any(clause.schedule for clause in open_.values())
            # Their version may have clauses that ours lacks, in any verdict since the load.
            complete = not open_ and not (by_owner and state.materialization is not None)
            recheck_is_cheaper = binding.address is not None and (
                depth >= _MOST_VERDICTS or (self._writes_unrecorded(state) and not current)
            )
            if not awaits_schedule and (before_load or complete or recheck_is_cheaper):
                break
        # A scheduled rule that has never run is not judged early: an end-of-day total means nothing at noon.
        state.unsettled += [clause for clause in open_.values() if not clause.schedule]
        return state

    def _settle(self, state: TableState, clause: Clause, outcome: Outcome, verdict: Verdict) -> None:
        broken = outcome.status in ("fail", "error")
        fresh = verdict.run_id == self.run_id or self.binding.address is None
        if clause.schedule or fresh or not self._may_have_changed(clause, outcome, verdict):
            state.breaches += [outcome] if broken else []
        else:
            state.unsettled.append(clause)

    def _may_have_changed(self, clause: Clause, outcome: Outcome, verdict: Verdict) -> bool:
        """Whether the same data could give another outcome now."""
        if outcome.status != "pass":
            # The repair of a key may lie in another table, or in another partition.
            across = verdict.partition is not None and (clause.scope == "key" or isinstance(clause, Metric))
            return outcome.status != "fail" or across or clause.reads_other_tables
        if isinstance(clause, AgeLimit):
            return (outcome.value or 0) + (self.now - verdict.at).total_seconds() > clause.limit.total_seconds()
        return False

    def _is_current(self, verdict: Verdict, state: TableState) -> bool:
        binding = self.binding
        if verdict.materialization != state.materialization:
            return False
        if self._writes_unrecorded(state) and binding.address is not None and verdict.run_id != self.run_id:
            return False
        return binding.elsewhere or verdict.content_hash == binding.content_hash

    def _writes_unrecorded(self, state: TableState) -> bool:
        """Without materializations nothing tells when the data changes, so a verdict holds only for its own run."""
        return state.materialization is None and (self.binding.external or state.partition is None)

    def _failed_write_end(self, state: TableState, attempt: Attempt | None) -> datetime | None:
        """When the last run ended that set out to build the data and did not: it may have died after writing."""
        if attempt is None or self.binding.publishes or self.binding.address is None:
            return None
        run_id, planned = attempt
        if run_id == self.run_id or planned < (state.materialization or 0):
            return None
        return active_until(self.instance, run_id, self.now)
