"""`enforce`: Definitions in, the same Definitions under their contracts out."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import dagster as dg

from contracts_dagster.catalog.addresses import page_path
from contracts_dagster.model.clauses import ForeignKey
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.problems import refusal
from contracts_dagster.model.registry import Registry
from contracts_dagster.orchestration import audited, internals, lineage, warehouses
from contracts_dagster.orchestration.alerts.sensor import alert_sensor
from contracts_dagster.orchestration.bindings import Binding
from contracts_dagster.orchestration.checks import Reference, check_ops
from contracts_dagster.orchestration.guard import Guard
from contracts_dagster.orchestration.matching import Location, Matcher
from contracts_dagster.orchestration.schedules import check_schedules
from contracts_dagster.orchestration.specs import described, holding

if TYPE_CHECKING:
    from contracts_dagster.incidents.channel import Channel


def enforce(
    defs: dg.Definitions,
    contracts: Registry,
    resource: str = "duckdb",
    server: str | None = None,
    channels: "Mapping[str, Channel] | None" = None,
    block: bool = True,
    elsewhere: Iterable[str | Contract] = (),
    *,
    catalog_url: str | None = None,
    verify: bool = False,
) -> dg.Definitions:
    """Adds checks, freshness, owners, the guard, schedules and the `contract_alerts` sensor.

        defs = enforce(dg.Definitions(assets=[orders, revenue], resources=...), load_contracts("contracts"))

    Args:
        resource: The key of the resource that connects to the tables' database.
        server: The ODCS server that names their schema, for contracts that list several.
        channels: Where alerts go, by the channel names in contracts and consumers; `"*"` takes the rest.
        block: False reports breaches and stops nothing.
        elsewhere: Contracts whose assets another code location owns. They are guarded against here, not checked.
        catalog_url: Where the site from `contracts catalog` is served. Each asset then links to its page.
        verify: Refuse to load unless every contract is signed by its owner.
    """
    _admit(defs, contracts, verify)
    with internals.quietly():
        location, opaque = _location(defs)
        matcher = Matcher(location=location, registry=contracts, resource=resource, server=server, block=block)
        bindings = matcher.bindings(elsewhere)
        own = {binding.key: binding for binding in bindings if not binding.elsewhere}
        ordered = lineage.references(location, bindings)
        guard = Guard(lineage.guarded_parents(location, bindings, ordered) if block else {})
        keys = {*location.resources, *(key for binding in bindings for key in binding.resources)}
        pools = {key: warehouses.pool_for(key, location.resources.get(key)) for key in keys}
        rewriter = _Rewriter(location, own, ordered, guard, pools, catalog_url)
        undeclared = [rewriter.spec(dg.AssetSpec(key)) for key in own if key not in location.holders]
        checks = [
            op
            for binding in own.values()
            if not binding.audited
            for op in check_ops(binding, ordered.get(binding, ()), rewriter.pool(binding.resources))
        ]
        return internals.definitions_with(
            defs,
            assets=[*map(rewriter.asset, location.assets), *undeclared, *opaque],
            asset_checks=[*map(rewriter.asset, defs.asset_checks or ()), *checks],
            schedules=[
                *map(internals.without_held_assets, defs.schedules or ()),
                *check_schedules(own.values(), pools),
            ],
            sensors=[
                *map(internals.without_held_assets, defs.sensors or ()),
                alert_sensor(list(own.values()), contracts, channels, block=block),
            ],
        )


def _admit(defs: object, contracts: object, verify: bool) -> None:
    if not isinstance(defs, dg.Definitions) or not isinstance(contracts, Registry):
        cause = f"It needs Definitions and contracts, and was given {type(defs).__name__}, {type(contracts).__name__}."
        raise refusal("enforce", cause, 'Write enforce(dg.Definitions(...), load_contracts("contracts")).')
    if any(sensor.name == "contract_alerts" for sensor in defs.sensors or ()):
        cause = "These Definitions already have the sensor `contract_alerts`."
        raise refusal("enforce", cause, "Call enforce once, last, on all the Definitions of a code location.")
    if verify:
        from contracts_dagster.evolution.verification import require_signatures

        require_signatures(contracts)


def _location(defs: dg.Definitions) -> tuple[Location, list[Any]]:
    """Every asset as an AssetsDefinition, and apart from them what cannot be seen into."""
    assets: list[dg.AssetsDefinition] = []
    opaque, keys = [], set()
    given: list[Any] = list(defs.assets or ())
    held = [a for trigger in (*(defs.schedules or ()), *(defs.sensors or ())) for a in internals.held_assets(trigger)]
    for i, entry in enumerate({id(entry): entry for entry in (*given, *held)}.values()):
        if isinstance(entry, dg.AssetSpec):
            entry = dg.AssetsDefinition(specs=[entry])
        elif isinstance(entry, dg.SourceAsset):
            entry = internals.as_assets(entry)
        if not isinstance(entry, dg.AssetsDefinition):
            warnings.warn(f"The assets of {type(entry).__name__} are neither checked nor guarded.", stacklevel=3)
            opaque.append(entry)
        elif i < len({*map(id, given)}) or not keys & set(entry.keys):
            assets.append(entry)
            keys.update(entry.keys)
    return Location(internals.with_resolved_deps(assets), defs.resources or {}), opaque


@dataclass
class _Rewriter:
    """Copies assets, with the contract's description, the guard and the pool. Users' own objects stay as they are."""

    location: Location
    own: Mapping[dg.AssetKey, Binding]
    ordered: Mapping[Binding, Sequence[Reference]]
    guard: Guard
    pools: Mapping[str, str | None]
    catalog_url: str | None
    _copies: dict[tuple[dg.OpDefinition, bool], dg.OpDefinition] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # An op may serve several assets, and all of them must get the same copy.
        self._needs: dict[dg.OpDefinition, set[str]] = {}
        for child, parents in self.guard.parents.items():
            for op in internals.ops_of(self.location.holders[child]):
                self._needs.setdefault(op, set()).update(*(parent.binding.resources for parent in parents))

    def pool(self, resources: Iterable[str]) -> str | None:
        return next((self.pools[key] for key in sorted(resources) if self.pools.get(key)), None)

    def spec(self, spec: dg.AssetSpec) -> dg.AssetSpec:
        if binding := self.own.get(spec.key):
            spec = described(spec, binding, self._page(binding))
        # A failed check of a contract_asset tells of a rejected load, and the published table is still good.
        # A foreign key only warns while its parent is unbuilt, and Dagster takes that for a failure too.
        checks = (
            dg.AssetCheckKey(parent.binding.key, clause.name)
            for parent in self.guard.parents.get(spec.key, ())
            if not (parent.binding.audited or parent.binding.elsewhere)
            for clause in parent.clauses
            if not isinstance(clause, ForeignKey)
        )
        return holding(spec, checks)

    def asset(self, asset: dg.AssetsDefinition) -> dg.AssetsDefinition:
        specs = [self.spec(spec) for spec in asset.specs]
        binding = self.own.get(specs[0].key) if specs else None
        if binding and binding.audited:
            needs = self._needs.get(asset.op)
            asset = audited.bound(asset, self._after_parents(specs[0], binding), binding, self.pool(binding.resources))
            if needs is None:
                return asset
            self._needs[asset.op], specs = needs, list(asset.specs)
        changes = any(self._op(op, False) is not op for op in internals.ops_of(asset))
        if changes or any(new is not old for new, old in zip(specs, asset.specs, strict=True)):
            return internals.rebuilt(asset, specs, self._op if changes else None)
        return asset

    def _op(self, op: dg.OpDefinition, inner: bool) -> dg.OpDefinition:
        if (op, inner) not in self._copies:
            stored = (output.io_manager_key for output in op.output_defs if not output.dagster_type.is_nothing)
            pool, changed = self.pool({*op.required_resource_keys, *stored}), op
            if op in self._needs or (pool and not op.pool):
                function = self.guard.around(internals.function_of(op)) if op in self._needs else None
                name = f"{op.name}__guarded" if inner else None
                changed = internals.op_with(op, function, name=name, resources=self._needs.get(op, ()), pool=pool)
            self._copies[op, inner] = changed
        return self._copies[op, inner]

    def _after_parents(self, spec: dg.AssetSpec, binding: Binding) -> dg.AssetSpec:
        """A load is audited in its own step, so that whole step must follow the tables that its keys point to."""
        known = {dep.asset_key for dep in spec.deps}
        added = []
        for parent in dict.fromkeys(r.parent for r in self.ordered.get(binding, ()) if r.parent.key not in known):
            differs = parent.partitions is not None and parent.partitions != binding.partitions
            added.append(dg.AssetDep(parent.key, partition_mapping=dg.AllPartitionMapping() if differs else None))
        return spec.merge_attributes(deps=added) if added else spec

    def _page(self, binding: Binding) -> str | None:
        return f"{self.catalog_url.rstrip('/')}/{page_path(binding.contract)}" if self.catalog_url else None
