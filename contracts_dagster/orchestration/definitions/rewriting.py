"""Copies of users' assets that carry the contract's description, the guard, paused automation and the pool."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import dagster as dg

from contracts_dagster.importing import without_collections
from contracts_dagster.incidents.monitor import lead_time, load_promises
from contracts_dagster.model import Column, Contract, Deadline, Table
from contracts_dagster.model.clauses import (
    LABEL_LENGTH,
    NEEDS_LOAD,
    Clause,
    ForeignKey,
    PrimaryKey,
    Required,
    Type,
    Unenforced,
    Unique,
)
from contracts_dagster.model.types import type_words
from contracts_dagster.orchestration.addresses import database_of
from contracts_dagster.orchestration.bindings import Binding, ForeignKeyCheck
from contracts_dagster.orchestration.definitions.code_location import CodeLocation
from contracts_dagster.orchestration.definitions.contract_asset import with_audit
from contracts_dagster.orchestration.guard import run_end
from contracts_dagster.orchestration.guard.graph import Graph
from contracts_dagster.orchestration.guard.multi_assets import is_divisible, warn_if_unconfirmed
from contracts_dagster.orchestration.internals import inlining, ops, subsets  # noqa: F401 - it extends executors
from contracts_dagster.orchestration.internals.assets import asset_name, is_materializable, kinds_of
from contracts_dagster.orchestration.internals.automation import deadline_policy, paused_by, window_policy
from contracts_dagster.orchestration.internals.steps import current_context
from contracts_dagster.orchestration.on_call.asset import KEY as ON_CALL_KEY

_SHORTEST_WINDOW = timedelta(minutes=1)


@dataclass
class Rewriter:
    location: CodeLocation
    own: Mapping[dg.AssetKey, Binding]
    key_checks: Mapping[Binding, Sequence[ForeignKeyCheck]]
    graph: Graph
    pools: Mapping[str, str | None]
    catalog_url: str | None
    _needs: dict[ops.OpOrGraph | None, set[str]] = field(default_factory=dict, init=False)
    """For each op to guard, the resources with which its parents are judged on the spot."""
    _opens: dict[dg.OpDefinition, set[str]] = field(default_factory=dict, init=False)
    """The databases that an op opens, whether or not it asks for their resources. dbt does not."""
    _copies: dict[tuple[ops.OpOrGraph, bool], Any] = field(default_factory=dict, init=False)
    """An op or a graph may serve several assets, and Dagster allows only one definition of each name."""

    def __post_init__(self) -> None:
        for child in self.graph.guarded:
            key = self.graph.key(child)
            for op in (
                () if key in self.own and self.own[key].publishes else ops.ops_of(self.location.assets_by_key[key])
            ):
                self._needs.setdefault(op, set()).update(self.graph.resources_for(child))
        for asset in self.location.assets:
            if ops.node_of(asset) in self._needs and is_divisible(asset):
                if any(self.graph.parents(asset_name(key)) for key in asset.keys):
                    warn_if_unconfirmed(asset)
                # Such a step runs its contracts' checks itself before it fails.
                own = (self.own[key].resources for key in asset.keys if key in self.own)
                self._needs[asset.op].update([run_end.KEY], *own)
            if is_materializable(asset) and isinstance(node := ops.node_of(asset), dg.OpDefinition):
                tables = (database_of(self.own[key].address) for key in asset.keys if key in self.own)
                self._opens[node] = {address.resource for address in tables if address}
                kinds = kinds_of(asset)
                self._opens[node] |= {key for key, pool in self.pools.items() if pool in kinds}

    def pool(self, resources: Iterable[str]) -> str | None:
        return next((self.pools[key] for key in sorted(resources) if self.pools.get(key)), None)

    def spec(self, spec: dg.AssetSpec) -> dg.AssetSpec:
        if binding := self.own.get(spec.key):
            spec = _with_contract(spec, binding, self.catalog_url)
        # A failed check of a contract_asset reports a rejected load, and the published table is still good.
        # A foreign key only warns while its parent is unbuilt, and Dagster takes that for a failure too.
        child = asset_name(spec.key)
        checks = sorted(
            dg.AssetCheckKey(parent.key, clause.name)
            for name in (self.graph.parents(child) if self.graph.block and child in self.graph.built else ())
            if name != child
            and (parent := self.graph.bindings.get(name))
            and not (parent.publishes or parent.elsewhere)
            for clause in parent.clauses
            if clause.blocking and not isinstance(clause, ForeignKey)
        )
        if spec.automation_condition is None or not checks:
            return spec
        return spec.replace_attributes(automation_condition=paused_by(spec.automation_condition, checks))

    def asset(self, asset: dg.AssetsDefinition) -> dg.AssetsDefinition:
        if any(key in self.own or asset_name(key) in self.graph.guarded for key in asset.keys):
            (asset,) = dg.map_asset_specs(self.spec, [asset])
        if binding := next((self.own[key] for key in asset.keys if key in self.own and self.own[key].publishes), None):
            spec = self._after_parents(asset.get_asset_spec(), binding)
            asset = with_audit(asset, spec, binding, self.graph, self.pool(binding.pooled))
        if run_end.KEY in self._needs.get(ops.node_of(asset), ()):
            asset = subsets.with_resource(asset, run_end.KEY, run_end.held_assets)
        node = ops.node_of(asset)
        return ops.with_node(asset, self._node(node)) if node and self._node(node) is not node else asset

    def _node(self, node: ops.OpOrGraph, inner: bool = False) -> Any:
        if (node, inner) not in self._copies:
            if isinstance(node, dg.OpDefinition):
                self._copies[node, inner] = self._op(node, f"{node.name}__guarded" if inner else node.name)
            elif any(self._node(op, True) is not op for op in ops.ops_of(node)):
                self._copies[node, inner] = ops.graph_with(node, lambda op: self._node(op, True))
        return self._copies.get((node, inner), node)

    def _op(self, op: dg.OpDefinition, name: str) -> dg.OpDefinition:
        pool = self.pool({*op.required_resource_keys, *ops.io_manager_keys(op), *self._opens.get(op, ())})
        if op in self._needs:
            function = ops.around(op, self._run)
            return ops.op_with(op, function, name=name, resources=self._needs[op], pool=pool)
        return ops.op_with(op, name=name, pool=pool) if pool and not ops.pool_of(op) else op

    def _run(self, context: Any, compute: ops.Compute, inputs: Mapping[str, Any]) -> Iterator[Any]:
        with without_collections():
            from contracts_dagster.orchestration.event_log.instance import held_open
            from contracts_dagster.orchestration.guard.late_commits import check_after_commit
            from contracts_dagster.orchestration.guard.step import Step
            from contracts_dagster.orchestration.guard.waves import run_step

        own, held = current_context(), ExitStack()

        def unheld(given: Any) -> Iterator[Any]:
            held.close()
            yield from compute(given)
            held.enter_context(held_open(own.instance))

        for key in own.selected_asset_keys & self.own.keys():
            check_after_commit(own, self.own[key])
        with held:
            held.enter_context(held_open(own.instance))
            events, keys = run_step(Step(self.graph, own, inputs), context, unheld), own.selected_asset_keys
            if len(keys) == 1 and (binding := self.own.get(min(keys))):
                with without_collections():
                    from contracts_dagster.orchestration.guard.inline_checks import build_and_check
                events = build_and_check(own, binding, events)
            yield from events

    def _after_parents(self, spec: dg.AssetSpec, binding: Binding) -> dg.AssetSpec:
        """A load is audited in its own step, so that whole step must follow the tables that its keys point to."""
        known = {dep.asset_key for dep in spec.deps}
        added = []
        for parent in dict.fromkeys(r.parent for r in self.key_checks.get(binding, ()) if r.parent.key not in known):
            differs = parent.partitions is not None and parent.partitions != binding.partitions
            added.append(dg.AssetDep(parent.key, partition_mapping=dg.AllPartitionMapping() if differs else None))
        return spec.merge_attributes(deps=added) if added else spec


def _with_contract(spec: dg.AssetSpec, binding: Binding, catalog_url: str | None) -> dg.AssetSpec:
    contract, table = binding.contract, binding.table
    metadata: dict[str, Any] = {"contract": ", ".join(_version_words(it.contract) for it in binding.majors)}
    metadata["contracts/on_call" if "on_call" in spec.metadata else "on_call"] = dg.MetadataValue.asset(ON_CALL_KEY)
    if table.columns:
        metadata["dagster/column_schema"] = _schema(binding)
    if table.window:
        metadata["window"] = f"Row rules cover only {table.window.words}"
    if catalog_url:
        from contracts_dagster.catalog.paths import page_path

        metadata["catalog"] = dg.MetadataValue.url(f"{catalog_url.rstrip('/')}/{page_path(contract)}")
    checked = set(binding.clauses)
    if idle := [clause for clause in binding.all_clauses if clause not in checked]:
        reasons = {c: c.reason if isinstance(c, Unenforced) else NEEDS_LOAD for c in idle}
        rows = [dg.TableRecord({"clause": c.name, "promise": c.explained, "why": why}) for c, why in reasons.items()]
        metadata["not_enforced"] = dg.MetadataValue.table(rows)
    texts = (table.description or contract.purpose, spec.description or "")
    return spec.replace_attributes(
        description="\n\n".join(dict.fromkeys(text.strip() for text in texts if text.strip())) or None,
        metadata={**spec.metadata, **metadata},
        owners=list(dict.fromkeys([*_owners(contract), *spec.owners])),
        freshness_policy=_freshness_policy(contract, table) or spec.freshness_policy,
    )


def _version_words(contract: Contract) -> str:
    ends = f", until {contract.end_of_life:%Y-%m-%d}" if contract.end_of_life else ""
    return f"{contract.id} {contract.version}" + f" ({contract.status}{ends})" * (contract.status != "active")


def _freshness_policy(contract: Contract, table: Table) -> dg.FreshnessPolicy | None:
    """The tightest latency as a time window; else the earliest `timeOfAvailability` as a daily deadline."""
    promises = load_promises(contract, table)
    if windows := [value for value in promises if isinstance(value, timedelta)]:
        return window_policy(fail_window=max(min(windows), _SHORTEST_WINDOW))
    if deadlines := [value for value in promises if isinstance(value, Deadline)]:
        first = min(deadlines, key=lambda deadline: deadline.time)
        return deadline_policy(f"{first.time.minute} {first.time.hour} * * *", lead_time(first), first.timezone)
    return None


def _owners(contract: Contract) -> list[str]:
    if not (owner := (contract.owner or "").strip().removeprefix("team:")):
        return []
    is_email = re.fullmatch(r"[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,7}", owner)
    return [owner if is_email else f"team:{owner}"]


def _schema(binding: Binding) -> dg.TableSchema:
    promises, unique = defaultdict[Column, list[str]](list), set()
    for clause in (clause for clause in binding.clauses if not clause.consumer):
        if isinstance(clause, Unique) or (isinstance(clause, PrimaryKey) and len(clause.key) == 1):
            unique.add(clause.columns[0])
        if clause.enforced and not isinstance(clause, Type | Required | Unique):
            for column in clause.columns:
                # A label that the UI would cut gives way to the check's name, under which the whole is found.
                fits = all(len(label) <= LABEL_LENGTH for label in clause.labels)
                promises[column] += clause.labels if fits else [_short_name(clause, column)]
    columns = []
    for column in binding.table.walk():
        unit = f"Unit: {column.unit}." if column.unit else ""
        columns.append(
            dg.TableColumn(
                column.physical_name if len(column.steps) == 1 else column.path,
                column.type.physical or column.type.logical or type_words(column.type),
                " ".join(filter(None, (column.description.strip(), unit))) or None,
                dg.TableColumnConstraints(not column.required, column in unique, promises.get(column)),
                {"classification": column.classification} if column.classification else None,
            )
        )
    return dg.TableSchema(columns)


def _short_name(clause: Clause, column: Column) -> str:
    name = clause.name.removeprefix(f"{column.path}.")
    return next((it for it in (f"see the check {name}", name) if len(it) <= LABEL_LENGTH), "see Checks")
