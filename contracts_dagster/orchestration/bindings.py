"""A contract's table, bound to the Dagster asset that holds it."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from typing import Any

import dagster as dg

from contracts_dagster.engines.writing import Mode
from contracts_dagster.evolution.shared_tables import CarriedClause, MajorTable, SharedTable
from contracts_dagster.model import Contract, Table
from contracts_dagster.model.clauses import Clause, Drift, ForeignKey
from contracts_dagster.orchestration.addresses import Address, InDatabase, InIOManager, database_of
from contracts_dagster.orchestration.internals.assets import asset_name
from contracts_dagster.orchestration.partitions import PartitionColumns


@dataclass(frozen=True)
class Unreachable:
    """A table that a clause names, and that this code location cannot find."""

    cause: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Binding:
    contract: Contract
    table: Table
    key: dg.AssetKey
    consumer_clauses: tuple[Clause, ...] = ()
    """The consumers' own rules on this table."""
    shared: SharedTable | None = None
    """Set where older majors describe the table too."""
    children: tuple[dg.AssetKey, ...] = ()
    """The assets of this code location that depend on it directly: those that a breach holds back."""
    readers: tuple[dg.AssetKey, ...] = ()
    """Those of them that run, and the views through which an asset that runs may read it."""
    descendants: Callable[[], Iterable[dg.AssetSpec]] = tuple
    """Those that depend on it at any depth."""
    partitions: dg.PartitionsDefinition[Any] | None = None
    publishes: bool = False
    """Whether it is a `contract_asset`, which audits each load and then publishes it."""
    mode: Mode = "replace"
    """How a `contract_asset` publishes."""
    external: bool = False
    """Whether nothing in this code location materializes it."""
    elsewhere: bool = False
    """Whether another code location checks it and alerts on it. Here it is only guarded against."""
    address: Address | None = None
    """None where this code location cannot reach the table."""
    parents: Mapping[Table, Address | Unreachable] = field(default_factory=dict)
    """Where the tables are that its foreign keys and rules may name. Any other is in its own schema."""
    parent_assets: Mapping[Table, dg.AssetKey] = field(default_factory=dict)
    """Those of them that this code location builds."""
    partitioned_by: PartitionColumns | None = None
    """Set where each partition is judged by itself. Without it, every verdict is on the whole table."""
    block: bool = True
    """False where breaches are only reported."""

    @property
    def asset(self) -> str:
        """The key as a verdict spells it."""
        return asset_name(self.key)

    @property
    def hands_over(self) -> bool:
        """Whether it is a `contract_asset` whose loads an IO manager stores."""
        in_table = isinstance(self.address, InDatabase) and self.address.io_schema is not None
        return self.publishes and (in_table or isinstance(self.address, InIOManager))

    @property
    def majors(self) -> tuple[MajorTable, ...]:
        """Those whose promises its checks cover, the newest first."""
        return self.shared.majors if self.shared else (MajorTable(self.contract, self.table),)

    @property
    def carried(self) -> tuple[CarriedClause, ...]:
        return self.shared.carried if self.shared else ()

    @property
    def all_clauses(self) -> tuple[Clause, ...]:
        return (*self.contract.clauses_of(self.table), *self.consumer_clauses, *(it.checked for it in self.carried))

    def holds(self, table: Table) -> bool:
        return any(it.table is table for it in self.majors)

    def promised_by(self, clause: Clause) -> list[Contract]:
        """The majors that have a clause for which this check stands, the oldest first."""
        if own := [it.contract for it in self.carried if it.checked is clause]:
            return own
        apart = {it.contract for it in self.carried if it.written.name == clause.name}
        alike = (c for c, table in self.majors[:0:-1] if any(it.name == clause.name for it in c.clauses_of(table)))
        return [*(contract for contract in alike if contract not in apart), self.contract]

    @cached_property
    def clauses(self) -> tuple[Clause, ...]:
        """The clauses that are asset checks: all but those that nothing can enforce on this asset."""
        return tuple(
            clause for clause in self.all_clauses if clause.can_fail and (self.publishes or not clause.needs_load)
        )

    def needs_load(self, clause: Clause) -> bool:
        """Whether only a load can be judged by it. Drift would take a table of many loads for one huge load."""
        return clause.needs_load or (isinstance(clause, Drift) and self.mode != "replace")

    @property
    def resources(self) -> set[str]:
        """What a step needs in order to judge it."""
        if self.address is None:
            return set()
        managers = (it.resource for it in self.parents.values() if isinstance(it, InDatabase) and it.io_schema)
        return {*self.address.resources, *managers}

    @property
    def pooled(self) -> set[str]:
        """The resources whose pool such a step belongs in."""
        places = (self.address, *(it for it in self.parents.values() if isinstance(it, InDatabase)))
        return self.resources | {database.resource for database in map(database_of, places) if database}

    @cached_property
    def content_hash(self) -> str:
        """It covers where the data is and what its variables are, since a verdict says nothing of others."""
        place = self.address.place if self.address else ""
        values = repr(sorted(self.contract.variables.items())) if self.contract.variables else ""
        older = "".join(dict.fromkeys(it.contract.document.text for it in self.carried if not it.written.consumer))
        return sha256((self.contract.document.text + older + place + values).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class ForeignKeyCheck:
    """A foreign key that is checked after its parent is built."""

    clause: ForeignKey
    parent: Binding
    parent_is_downstream: bool
    """Whether the parent is built from the table that refers to it. Blocking would then prevent the repair."""


def check_op_name(binding: Binding) -> str:
    return f"{plain_name(binding.key.path)}_contract"


def parent_check_name(binding: Binding) -> str:
    return f"key_for.{plain_name(binding.key.path)}"


def plain_name(parts: Sequence[str]) -> str:
    """A name that Dagster accepts for an op, a check or a resource, and that no other parts give."""
    name = re.sub(r"[^A-Za-z0-9_]", "_", "__".join(parts))
    return name if name.split("__") == list(parts) else f"{name}_{sha256(repr(list(parts)).encode()).hexdigest()[:6]}"
