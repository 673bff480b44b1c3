"""Finds the asset and the table for each schema object of each contract."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import dagster as dg

from contracts_dagster.engines.registry import is_io_manager, resource_engine
from contracts_dagster.model import Contract, Registry, Table, reachable
from contracts_dagster.model.clauses import ForeignKey, SqlRule
from contracts_dagster.model.problems import ContractError, Place, Problem, nearest, refusal, suggestion
from contracts_dagster.orchestration.bindings import Address, Binding, address_on
from contracts_dagster.orchestration.definitions.checks import is_schedulable
from contracts_dagster.orchestration.definitions.contract_asset import Producer, producer_of
from contracts_dagster.orchestration.definitions.dbt_tables import DbtTable, dbt_tables
from contracts_dagster.orchestration.internals.assets import (
    asset_name,
    io_manager_key,
    is_materializable,
    metadata_text,
)
from contracts_dagster.orchestration.partitions import partition_columns

_UNBUILT_STATUSES = ("draft", "proposed")


@dataclass(frozen=True)
class CodeLocation:
    """The assets and resources of a code location."""

    assets: Sequence[dg.AssetsDefinition]
    resources: Mapping[str, object]

    @cached_property
    def assets_by_key(self) -> dict[dg.AssetKey, dg.AssetsDefinition]:
        return {key: asset for asset in self.assets for key in asset.keys}

    @cached_property
    def children(self) -> dict[dg.AssetKey, list[dg.AssetKey]]:
        """Includes keys that assets depend on but that nothing defines."""
        children: dict[dg.AssetKey, list[dg.AssetKey]] = {key: [] for key in self.assets_by_key}
        for key, asset in self.assets_by_key.items():
            for dep in asset.get_asset_spec(key).deps:
                if dep.asset_key != key:
                    children.setdefault(dep.asset_key, []).append(key)
        return children

    @cached_property
    def producers(self) -> dict[tuple[str, str], list[tuple[dg.AssetKey, Producer]]]:
        """The `contract_asset`s, by the major and the table that they build."""
        found = defaultdict(list)
        for asset in self.assets:
            if producer := producer_of(asset):
                found[producer.contract.key, producer.table.name].append((asset.key, producer))
        return dict(found)

    @cached_property
    def dbt_tables(self) -> dict[dg.AssetKey, DbtTable]:
        return dbt_tables(map(self.spec, self.assets_by_key))

    def builds(self, key: dg.AssetKey) -> bool:
        return is_materializable(self.assets_by_key.get(key))

    def feeds(self, upstream: dg.AssetKey, key: dg.AssetKey) -> bool:
        return key in reachable(upstream, self.children.__getitem__)

    def descendants(self, key: dg.AssetKey) -> list[dg.AssetSpec]:
        return list(map(self.spec, reachable(key, self.children.__getitem__)))[1:]

    def spec(self, key: dg.AssetKey) -> dg.AssetSpec:
        return self.assets_by_key[key].get_asset_spec(key) if key in self.assets_by_key else dg.AssetSpec(key)

    @cached_property
    def keys_by_ending(self) -> dict[str, list[dg.AssetKey]]:
        keys = defaultdict(list)
        for key in self.children:
            keys[key.path[-1]].append(key)
        return keys


@dataclass(frozen=True, kw_only=True)
class Matcher:
    location: CodeLocation
    registry: Registry
    resource: str
    server: str | None
    block: bool

    def bindings(self, elsewhere: Iterable[str | Contract]) -> list[Binding]:
        """Raises ContractError with every fault at once."""
        problems: list[Problem] = []
        foreign = self._owned_elsewhere(elsewhere, problems)
        found: dict[dg.AssetKey, Binding] = {}
        for contract in self.registry:
            for table in contract.tables if contract.status != "retired" else ():
                try:
                    binding = self._binding(contract, table, contract in foreign)
                except ContractError as error:
                    problems += error.problems
                    continue
                if binding and (other := found.setdefault(binding.key, binding)) is not binding:
                    cause = f"The asset {binding.asset} already holds {other.table.name} of {other.contract.key}."
                    fix = "Give each its own table and asset, with `physicalName` or the custom property `assetKey`."
                    problems.append(contract.document.problem(table.at, cause, fix))
        problems += self._unbound_producers(found)
        problems += [problem for binding in found.values() for problem in _bad_crons(binding)]
        if problems:
            raise ContractError(*dict.fromkeys(problems))
        if unused := sorted(c.key for c in foreign - {binding.contract for binding in found.values()} if c.tables):
            names = f"{', '.join(unused[:5])}{' and others' if len(unused) > 5 else ''}"
            only = "so it holds only the readers of what its owner's code location builds from it"
            warnings.warn(f"No asset here depends on {names} (`elsewhere`) directly, {only}.", stacklevel=3)
        addresses = {binding.table: binding.address for binding in found.values() if binding.address}
        return [replace(binding, parents=_parents(binding, addresses)) for binding in found.values()]

    def distant(self, elsewhere: Iterable[str | Contract], bound: Sequence[Binding]) -> list[Binding]:
        """The tables of other code locations that no asset here depends on directly, by their likely keys."""
        tables = {binding.table for binding in bound}
        found = []
        for contract in (it for it in self._owned_elsewhere(elsewhere, []) if it.status != "retired"):
            for table in (table for table in contract.tables if table not in tables):
                key, address = dg.AssetKey(table.asset_key or table.physical_name), None
                # A contract that nothing here reads need not name this location's server.
                with suppress(ContractError):
                    address = self._address(contract, table, dg.AssetSpec(key), None)
                address = address if address and address.resource in self.location.resources else None
                found.append(
                    Binding(contract=contract, table=table, key=key, address=address, external=True, elsewhere=True)
                )
        return found

    def _owned_elsewhere(self, elsewhere: Iterable[str | Contract], problems: list[Problem]) -> set[Contract]:
        foreign = set()
        for entry in [elsewhere] if isinstance(elsewhere, str | Contract) else elsewhere:
            name = entry.key if isinstance(entry, Contract) else entry
            if name not in self.registry:
                fix = suggestion(name, (contract.id for contract in self.registry))
                problems.append(Problem(Place("enforce(elsewhere=...)"), f"There is no contract `{name}`.", fix))
            else:
                foreign.update(self.registry.versions(name) or [self.registry[name]])
        return foreign

    def _binding(self, contract: Contract, table: Table, elsewhere: bool) -> Binding | None:
        producers = self.location.producers.get((contract.key, table.name), [])
        keys = [key for key, _ in producers] or self._candidates(table)
        if not keys and (elsewhere or contract.status in _UNBUILT_STATUSES):
            return None
        if len(keys) != 1:
            raise ContractError(self._unmatched(contract, table, keys))
        key, external = keys[0], not self.location.builds(keys[0])
        if elsewhere and not external:
            cause = f"{contract.key} is listed in `elsewhere`, but this code location builds {asset_name(key)}."
            raise ContractError(contract.document.problem(table.at, cause, "Take it out of `elsewhere`."))
        spec = self.location.spec(key)
        address = self._address(contract, table, spec, producers[0][1] if producers else None)
        has_resource = address.resource in self.location.resources
        if not elsewhere and not has_resource:
            self._refuse_if_misnamed(address.resource, "contract_asset" if producers else "enforce")
        return Binding(
            contract=contract,
            table=table,
            key=key,
            consumer_clauses=tuple(c for c in self.registry.consumer_clauses(contract) if c.object == table.name),
            children=tuple(self.location.children[key]),
            descendants=partial(self.location.descendants, key),
            partitions=spec.partitions_def,
            publishes=bool(producers),
            mode=producers[0][1].mode if producers else "replace",
            external=external,
            elsewhere=elsewhere,
            address=address if has_resource or not elsewhere else None,
            partitioned_by=partition_columns(
                spec, table, wall_clock=address.io_schema is not None, publishes=bool(producers)
            ),
            block=self.block,
        )

    def _refuse_if_misnamed(self, key: str, caller: str) -> None:
        # With no database at hand, the resource may still come from Definitions that are merged in later.
        known = (name for name, value in self.location.resources.items() if resource_engine(value))
        if other := next((name for name in known if not is_io_manager(self.location.resources[name])), None):
            raise refusal(caller, f"There is no resource `{key}`.", f'Pass resource="{other}".')

    def _candidates(self, table: Table) -> list[dg.AssetKey]:
        if table.asset_key:
            key = dg.AssetKey(table.asset_key)
            return [key] if key in self.location.children else []
        aliased = (key for key, it in self.location.dbt_tables.items() if it.identifier == table.physical_name)
        return self.location.keys_by_ending.get(table.physical_name) or list(aliased)

    def _unmatched(self, contract: Contract, table: Table, keys: Sequence[dg.AssetKey]) -> Problem:
        if keys:
            cause = f"{table.name} fits {len(keys)} assets: {', '.join(sorted(map(asset_name, keys)))}."
            return contract.document.problem(table.at, cause, "Name one in the custom property `assetKey`.")
        wanted = "/".join(table.asset_key) if table.asset_key else table.physical_name
        known = (asset_name(key) if table.asset_key else key.path[-1] for key in self.location.children)
        guess = f"Did you mean `{match}`? " if (match := nearest(wanted, known)) else ""
        cause = f"No asset has {'the key' if table.asset_key else 'a key that ends in'} `{wanted}`."
        ways = f'Name the asset in the custom property `assetKey`, declare an outside table as AssetSpec("{wanted}"), '
        other = f'or pass elsewhere=["{contract.id}"] if another code location owns it.'
        return contract.document.problem(table.at, cause, guess + ways + other)

    def _address(self, contract: Contract, table: Table, spec: dg.AssetSpec, producer: Producer | None) -> Address:
        server = contract.server(self.server) if contract.servers else None
        address = address_on(contract, server, table, producer.resource if producer else self.resource)
        if producer:
            return address
        if manager := self._io_manager(spec.key):
            path = spec.key.path
            prefix = path[-2] if len(path) > 1 else "public"
            schema = address.schema or metadata_text(spec, "schema")
            return Address(resource=manager, name=path[-1], schema=schema, io_schema=prefix)
        # Integrations such as dagster-dbt say where they put a table, as database.schema.table.
        parts = (metadata_text(spec, "dagster/table_name") or "").split(".")
        if address.schema is None and len(parts) > 1 and parts[-1] == table.physical_name:
            address = replace(address, schema=parts[-2])
        dbt = self.location.dbt_tables.get(spec.key)
        return _as_in_dbt(address, dbt, spec.key) if dbt else address

    def _io_manager(self, key: dg.AssetKey) -> str | None:
        """The key of the database IO manager that stores an asset."""
        resources, definition = self.location.resources, self.location.assets_by_key.get(key)
        name = io_manager_key(definition, key) if definition else "io_manager"
        # Every outside table has the default IO manager, whether or not it is ever read through it.
        by_default = name == "io_manager" and not self.location.builds(key)
        if name is None or (by_default and self.resource in resources):
            return None
        manager = definition.resource_defs.get(name) if definition else None
        return name if is_io_manager(manager or resources.get(name)) else None

    def _unbound_producers(self, found: Mapping[dg.AssetKey, Binding]) -> Iterator[Problem]:
        for (major, name), producers in self.location.producers.items():
            enforced = major in self.registry and self.registry[major].status != "retired"
            for key, _ in producers:
                bound = key in found and not found[key].publishes
                if bound or not enforced:
                    state = "is not the contract that it is matched to" if bound else "is retired or not among them"
                    cause = f"It builds {name} of {major}, and among the contracts given to enforce that {state}."
                    fix = "Load both from the same folder, or remove the asset."
                    yield Problem(Place(asset_name(key)), cause, fix)


def _as_in_dbt(address: Address, dbt: DbtTable, key: dg.AssetKey) -> Address:
    """Unless the contract or the asset names some other table, or another schema."""
    if address.name.lower() not in (dbt.name.lower(), dbt.identifier.lower(), key.path[-1].lower()):
        return address
    if address.schema not in (None, dbt.schema):
        return address
    return replace(address, name=dbt.identifier, schema=dbt.schema, catalog=address.catalog or dbt.database)


def _parents(binding: Binding, addresses: Mapping[Table, Address]) -> dict[Table, Address]:
    tables = [clause.parent.table for clause in binding.clauses if isinstance(clause, ForeignKey)]
    if any(isinstance(clause, SqlRule) for clause in binding.clauses):
        tables += binding.contract.tables
    return {table: addresses[table] for table in tables if table in addresses}


def _bad_crons(binding: Binding) -> Iterator[Problem]:
    for clause in () if binding.elsewhere else binding.clauses:
        if clause.schedule and not is_schedulable(clause.schedule):
            cause = f"Dagster cannot run the schedule `{clause.schedule}`."
            yield Problem(clause.place, cause, "Write a cron line of five fields, such as `0 23 * * *`.")
