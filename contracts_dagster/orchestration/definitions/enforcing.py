"""`enforce`, which returns a copy of a code location's Definitions under their contracts."""

import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from contracts_dagster.engines.registry import pool_for
from contracts_dagster.incidents.channel import Channel
from contracts_dagster.model import Contract, ContractError, Problem, Registry, Table, reachable, refusal
from contracts_dagster.model.clauses import ForeignKey
from contracts_dagster.orchestration.addresses import InDatabase, database_of
from contracts_dagster.orchestration.alerts.sensor import alert_sensor
from contracts_dagster.orchestration.bindings import Binding, ForeignKeyCheck
from contracts_dagster.orchestration.definitions.cadence import cron_faults, wakeups
from contracts_dagster.orchestration.definitions.checks import check_ops, check_schedules
from contracts_dagster.orchestration.definitions.code_location import CodeLocation
from contracts_dagster.orchestration.definitions.matching import Matcher
from contracts_dagster.orchestration.definitions.per_contract import chosen_for
from contracts_dagster.orchestration.definitions.pitfalls import pitfalls
from contracts_dagster.orchestration.definitions.placing import Placer, nowhere
from contracts_dagster.orchestration.definitions.rewriting import Rewriter
from contracts_dagster.orchestration.definitions.unusable_resources import require_usable
from contracts_dagster.orchestration.guard.graph import Graph
from contracts_dagster.orchestration.internals import automation
from contracts_dagster.orchestration.internals.assets import (
    as_assets,
    asset_name,
    definitions_with,
    has_typed_value,
    quietly,
    with_resolved_deps,
)
from contracts_dagster.orchestration.internals.sqlite_engines import keep_engines
from contracts_dagster.orchestration.on_call.asset import on_call_asset
from contracts_dagster.orchestration.on_call.jobs import on_call_jobs


def enforce(
    defs: dg.Definitions,
    contracts: Registry,
    resource: str | Mapping[str, str | None] = "duckdb",
    server: str | None = None,
    channels: Mapping[str, Channel] | None = None,
    block: bool = True,
    elsewhere: Iterable[str | Contract] = (),
    *,
    catalog_url: str | None = None,
    verify: bool = False,
    freshness_cron: str | Mapping[str, str] | None = None,
) -> dg.Definitions:
    """Adds checks, freshness, owners, the guard, schedules, the `contract_alerts` sensor and the on-call page.

        defs = enforce(dg.Definitions(assets=[orders, revenue], resources=...), load_contracts("contracts"))

    Args:
        resource: The key of the resource that connects to the tables' database, or one for each contract, as in
            `{"customers": "crm", "*": "duckdb"}`. Data that is in no database is read from the contract's server, or
            is what the asset returns.
        server: The ODCS server that names their schema, for contracts that list several.
        channels: Where alerts go, by the channel names in contracts and consumers; `"*"` takes the rest.
        block: False reports breaches and stops nothing.
        elsewhere: Contracts whose assets another code location owns. They are guarded against here, not checked.
        catalog_url: Where the site from `contracts catalog` is served. Each asset then links to its page.
        verify: Refuse to load unless every contract is signed by its owner.
        freshness_cron: When freshness is checked, in UTC, or that for each contract as in `resource`. By default it
            follows the limit, from every minute to every hour.
    """
    _check_arguments(defs, contracts, verify)
    if problems := list(cron_faults(freshness_cron, contracts)):
        raise ContractError(*problems)
    keep_engines()
    with quietly():
        location, opaque = _location(defs)
        matcher = Matcher(location=location, registry=contracts, placer=Placer(location, resource, server), block=block)
        elsewhere = [elsewhere] if isinstance(elsewhere, str | Contract) else list(elsewhere)
        bindings = matcher.bindings(elsewhere)
        require_usable(bindings, location.resources)
        own = {binding.key: binding for binding in bindings if not binding.elsewhere}
        doubts = pitfalls(location, list(own.values()), server, isinstance(resource, str))
        for problem in (*doubts, *wakeups(list(own.values()), location.resources, server, freshness_cron)):
            warnings.warn(str(problem), stacklevel=2)
        key_checks = _foreign_key_checks(location, bindings)
        graph = _graph(location, bindings, key_checks, matcher.distant(elsewhere, bindings), block)
        keys = {*location.resources, *(key for binding in bindings for key in binding.pooled)}
        pools = {key: pool_for(key, location.resources.get(key)) for key in keys}
        rewriter = Rewriter(location, own, key_checks, graph, pools, catalog_url)
        undeclared = [rewriter.spec(dg.AssetSpec(key)) for key in own if key not in location.assets_by_key]
        schedules = check_schedules(own.values(), rewriter.pool, freshness_cron)
        sensor = alert_sensor(
            list(own.values()),
            contracts,
            channels,
            graph=graph,
            freshness_cron=lambda it: chosen_for(it, freshness_cron),
        )
        return definitions_with(
            defs,
            assets=[*map(rewriter.asset, location.assets), *undeclared, *opaque, on_call_asset()],
            jobs=[*(defs.jobs or ()), *on_call_jobs()],
            asset_checks=[*map(rewriter.asset, defs.asset_checks or ()), *_check_steps(rewriter)],
            schedules=[*map(automation.without_target_assets, defs.schedules or ()), *schedules],
            sensors=[*map(automation.without_target_assets, defs.sensors or ()), sensor],
        )


def _check_steps(rewriter: Rewriter) -> Iterator[dg.AssetsDefinition]:
    """A `contract_asset` needs none."""
    for binding in (binding for binding in rewriter.own.values() if not binding.publishes):
        keys = rewriter.key_checks.get(binding, ())
        yield from check_ops(binding, keys, rewriter.pool(binding.pooled), _demand(binding))


def _demand(binding: Binding) -> tuple[str, Problem] | None:
    """The resource without which its data is nowhere. Only Dagster sees all Definitions, so it is what refuses."""
    address = binding.address
    if isinstance(address, InDatabase) and not address.expected and address.otherwise is None:
        return address.resource, nowhere(binding.key, binding.contract, address.resource)
    return None


def _check_arguments(defs: object, contracts: object, verify: bool) -> None:
    if not isinstance(defs, dg.Definitions) or not isinstance(contracts, Registry):
        cause = f"It needs Definitions and contracts, and was given {type(defs).__name__}, {type(contracts).__name__}."
        raise refusal("enforce", cause, 'Write enforce(dg.Definitions(...), load_contracts("contracts")).')
    if any(sensor.name == "contract_alerts" for sensor in defs.sensors or ()):
        cause = "These Definitions already have the sensor `contract_alerts`."
        raise refusal("enforce", cause, "Call enforce once, last, on all the Definitions of a code location.")
    if verify:
        from contracts_dagster.evolution.signing.verification import require_signatures

        require_signatures(contracts)


def _location(defs: dg.Definitions) -> tuple[CodeLocation, list[Any]]:
    """Every asset as an AssetsDefinition, and separately the entries whose assets cannot be listed yet."""
    assets, opaque = [], []
    for entry in {id(entry): entry for entry in defs.assets or ()}.values():
        if isinstance(entry, dg.AssetsDefinition | dg.AssetSpec | dg.SourceAsset):
            assets.append(as_assets(entry))
        else:
            warnings.warn(f"The assets of {type(entry).__name__} are neither checked nor guarded.", stacklevel=3)
            opaque.append(entry)
    keys = {key for asset in assets for key in asset.keys}
    for trigger in (*(defs.schedules or ()), *(defs.sensors or ())):
        for held in map(as_assets, automation.target_assets(trigger)):
            if not keys & set(held.keys):
                assets.append(held)
                keys.update(held.keys)
    return CodeLocation(with_resolved_deps(assets), defs.resources or {}), opaque


def _foreign_key_checks(location: CodeLocation, bindings: Sequence[Binding]) -> dict[Binding, list[ForeignKeyCheck]]:
    """The foreign keys that can be checked after their parents without making a cycle of steps."""
    by_table = {table: binding for binding in bindings for _, table in binding.majors}

    def step(key: dg.AssetKey) -> Hashable:
        return id(location.assets_by_key[key]) if key in location.assets_by_key else key

    edges: dict[Hashable, set[Hashable]] = defaultdict(set)
    for key, children in location.children.items():
        edges[step(key)].update(map(step, children))
    found = defaultdict(list)
    others = {binding.key: binding for binding in bindings}
    for binding in bindings:
        for clause in () if binding.elsewhere else binding.clauses:
            if not isinstance(clause, ForeignKey):
                continue
            parent = by_table.get(clause.parent.table) or _uncontracted(location, binding, clause.parent.table, others)
            if parent is None or parent.key == binding.key or parent.external:
                continue
            child, source = step(binding.key), step(parent.key)
            if not binding.publishes and location.feeds(binding.key, parent.key):
                found[binding].append(ForeignKeyCheck(clause, parent, parent_is_downstream=True))
            elif child != source and source not in reachable(child, edges.__getitem__):
                edges[source].add(child)
                found[binding].append(ForeignKeyCheck(clause, parent, parent_is_downstream=False))
    return found


def _uncontracted(
    location: CodeLocation, child: Binding, table: Table, known: dict[dg.AssetKey, Binding]
) -> Binding | None:
    """The asset that builds a parent of which the reference gives only the name. It has no checks to block with."""
    keys = location.keys_named(table)
    if len(keys) != 1 or not location.builds(keys[0]):
        return None
    partitions = location.spec(keys[0]).partitions_def
    stand_in = Binding(contract=child.contract, table=table, key=keys[0], partitions=partitions, block=False)
    return known.setdefault(keys[0], stand_in)


def _graph(
    location: CodeLocation,
    bindings: Sequence[Binding],
    key_checks: Mapping[Binding, Sequence[ForeignKeyCheck]],
    distant: Sequence[Binding],
    block: bool,
) -> Graph:
    excused = defaultdict(list)
    for binding, checks in key_checks.items():
        for check in (check for check in checks if check.parent_is_downstream):
            # A table that is built from this one cannot be required to hold its keys beforehand.
            for reader in reachable(binding.key, location.children.__getitem__):
                if location.feeds(reader, check.parent.key):
                    excused[asset_name(reader), binding.asset].append(check.clause)
    built = [key for key in location.children if location.builds(key)]
    stored = [key for key in built if has_typed_value(location.assets_by_key[key], key)]
    shared = location.databases if any(database_of(it.address) is None for it in bindings if it.address) else []
    return Graph(
        specs={asset_name(key): location.spec(key) for key in location.children},
        bindings={binding.asset: binding for binding in bindings},
        built=frozenset(map(asset_name, built)),
        stored=frozenset([*map(asset_name, stored), *(binding.asset for binding in bindings if binding.publishes)]),
        excused=dict(excused),
        distant=distant,
        databases={asset_name(key): location.databases_of(key) or shared for key in built},
        block=block,
    )
