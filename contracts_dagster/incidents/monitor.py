"""What the sensor knows of one contracted asset: its clauses, its promises and its consumers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property

from contracts_dagster.incidents.incident import DIED, LATE, UNREADABLE, Breach
from contracts_dagster.incidents.signals import LOAD_FAULTS, Signal
from contracts_dagster.model.clauses import Clause, Type
from contracts_dagster.model.consumer import Consumer, Use
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.schema import Table
from contracts_dagster.model.verdict import Verdict


@dataclass(frozen=True, kw_only=True, eq=False)
class Monitor:
    contract: Contract
    table: Table
    path: tuple[str, ...]
    """The asset's key."""
    clauses: Mapping[str, Clause]
    """Those that are checked, by name."""
    content_hash: str = ""
    external: bool = False
    """Whether nothing in this code location builds it."""
    uses: tuple[tuple[Consumer, Use], ...] = ()
    successor: Contract | None = None
    """The contract's next major."""

    @property
    def asset(self) -> str:
        return "/".join(self.path)

    @cached_property
    def time_to_repair(self) -> timedelta | None:
        promised = self.contract.promised("timeToRepair", self.table)
        return min((limit for limit in promised if isinstance(limit, timedelta)), default=None)

    @cached_property
    def scheduled(self) -> frozenset[str]:
        return frozenset(name for name, clause in self.clauses.items() if clause.follows_clock)

    @cached_property
    def load_checks(self) -> frozenset[str]:
        """Checks that run with each load and at no other time, if the contract has any."""
        types = frozenset(name for name, clause in self.clauses.items() if isinstance(clause, Type))
        return types or frozenset(self.clauses.keys() - self.scheduled or self.clauses)

    def can_clear(self, name: str) -> bool:
        """Whether a breach of this name can still be cleared."""
        return name in self.clauses or name in (LATE, DIED, UNREADABLE, *LOAD_FAULTS)

    def signal(self, at: datetime) -> Signal:
        """An empty signal about this asset."""
        version = str(self.contract.version)
        return Signal(contract=self.contract.id, version=version, object=self.table.name, asset=self.asset, at=at)

    def breached(self, at: datetime, breaches: Sequence[Breach]) -> Signal:
        """A signal of breaches that are in no verdict, each at the severity of its clause."""
        mild = {name for name, clause in self.clauses.items() if clause.severity != "error"}
        errors, warnings = (tuple(b for b in breaches if (b.name in mild) == side) for side in (False, True))
        return replace(self.signal(at), errors=errors, warnings=warnings)

    def covers_load(self, verdict: Verdict) -> bool:
        """Whether it includes the checks that follow a load, and not only an age or a foreign key."""
        return any(outcome.name in self.load_checks for outcome in verdict.outcomes)

    def affected_consumers(self, breach: Breach) -> list[Consumer]:
        clause = self.clauses.get(breach.name)
        if breach.consumer:
            hit = [consumer for consumer, _ in self.uses if consumer.name == breach.consumer]
        elif clause and clause.scope == "schema" and not breach.blocking:
            hit = []  # Nobody uses a column that is not declared.
        else:
            paths: list[str | None] = [c.path for c in clause.columns] if clause and clause.columns else [None]
            hit = [consumer for consumer, use in self.uses if any(use.reads(self.table.name, path) for path in paths)]
        return list(dict.fromkeys(hit))
