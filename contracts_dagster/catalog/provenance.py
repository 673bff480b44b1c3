"""Where a contract's data comes from, and how far each source is trusted."""

from collections import defaultdict
from dataclasses import dataclass, replace

from contracts_dagster.model.contract import Contract
from contracts_dagster.model.odcs.contracts import sources_of
from contracts_dagster.model.registry import Registry
from contracts_dagster.model.schema import Column


@dataclass(frozen=True)
class UpstreamSource:
    name: str
    trust: str | None = None
    description: str = ""
    contract: Contract | None = None
    """Set where the name is that of another contract, or of a table in one."""


class Provenance:
    def __init__(self, registry: Registry) -> None:
        self._declared = {contract: sources_of(contract) for contract in registry}
        self._named: dict[str, list[Contract]] = defaultdict(list)
        for contract in registry:
            tables = {name for table in contract.tables for name in (table.name, table.physical_name)}
            for name in {contract.id, contract.key, *tables, *(f"{contract.id}.{table}" for table in tables)}:
                self._named[name].append(contract)

    def of_contract(self, contract: Contract) -> list[UpstreamSource]:
        named = [name for table in contract.tables for column in table.walk() for name in _names(contract, column)]
        # A column that is derived from others in its own contract has no source beyond it.
        own = {name for table in contract.tables for name in (table.name, table.physical_name)}
        names = [source.name for source in self._declared[contract]]
        names += [name for name in named if name.split(".")[0] not in own]
        return list({origin.name: origin for origin in (self._origin(contract, name) for name in names)}.values())

    def of_column(self, contract: Contract, column: Column) -> list[UpstreamSource]:
        return [replace(self._origin(contract, name), name=name) for name in _names(contract, column)]

    def _origin(self, contract: Contract, name: str) -> UpstreamSource:
        """`shop.orders.amount` belongs to the source `shop.orders`, else to `shop`."""
        parts = name.split(".")
        holders = [".".join(parts[:end]) for end in range(len(parts), 0, -1)]
        declared = next((s for holder in holders for s in self._declared[contract] if s.name == holder), None)
        others = ([c for c in self._named.get(holder, []) if c.id != contract.id] for holder in holders)
        found = next(filter(None, others), [])
        # Of several majors the oldest that is not retired is taken. A name in several contracts is ambiguous.
        served = [other for other in found if other.status != "retired"] or found
        upstream = served[0] if len({other.id for other in found}) == 1 else None
        if declared:
            return UpstreamSource(declared.name, declared.trust, declared.description, upstream)
        return UpstreamSource(name, contract=upstream)


def _names(contract: Contract, column: Column) -> list[str]:
    return [name for name in contract.document.get((*column.at, "transformSourceObjects")) or () if name.strip()]
