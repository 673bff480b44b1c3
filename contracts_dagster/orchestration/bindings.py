"""A contract's table, bound to the Dagster asset that holds it."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Any

import dagster as dg

from contracts_dagster.model.clauses import Clause, Freshness, Retention, Unenforced
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.schema import Table


@dataclass(frozen=True, kw_only=True, eq=False)
class Binding:
    contract: Contract
    table: Table
    key: dg.AssetKey
    consumer_clauses: tuple[Clause, ...] = ()
    """The consumers' own rules on this table."""
    children: tuple[dg.AssetKey, ...] = ()
    """The assets of this code location that depend on it directly: those that a breach holds back."""
    partitions: dg.PartitionsDefinition[Any] | None = None
    audited: bool = False
    """Whether a `contract_asset` builds it."""
    external: bool = False
    """Whether nothing in this code location materializes it."""
    elsewhere: bool = False
    """Whether another code location checks it and alerts on it. Here it is only guarded against."""

    @property
    def asset(self) -> str:
        """The key as a verdict spells it."""
        return self.key.to_user_string()

    @cached_property
    def clauses(self) -> tuple[Clause, ...]:
        """The clauses that are asset checks: all but those that nothing can enforce."""
        own = (*self.contract.clauses_of(self.table), *self.consumer_clauses)
        return tuple(clause for clause in own if not isinstance(clause, Unenforced) or clause.dangling)

    @cached_property
    def edition(self) -> str:
        return sha256(self.contract.document.text.encode()).hexdigest()[:12]


def follows_clock(clause: Clause) -> bool:
    """Whether a clause can break while the data stands still. It then runs on a schedule, on the whole table."""
    return clause.schedule is not None or isinstance(clause, Freshness | Retention)
