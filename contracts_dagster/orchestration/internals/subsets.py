"""Shows a multi-asset's function a part of its step's selection, and tells which steps wait for that step."""

import copy
from collections.abc import Collection, Iterator, Mapping
from collections.abc import Set as AbstractSet
from typing import Any

import dagster as dg
from dagster._core.execution.context.compute import current_execution_context

from contracts_dagster.orchestration.internals.ops import Compute, node_of

_LOCAL_EXECUTORS = {"in_process", "execute_in_process_executor", "multiprocess", "multi_or_in_process_executor"}


class Narrowed(dg.OpExecutionContext):
    """A step's context, as if the run had selected only what `assets` holds."""

    def __init__(
        self,
        whole: dg.OpExecutionContext,
        assets: dg.AssetsDefinition,
        checks: AbstractSet[dg.AssetCheckKey] | None = None,
        op_tags: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(whole.get_step_execution_context())
        self._whole, self._assets, self._op_tags = whole, assets, op_tags or {}
        self._checks = assets.check_keys if checks is None else checks

    @property
    def assets_def(self) -> dg.AssetsDefinition:
        return self._assets

    @property
    def selected_asset_check_keys(self) -> AbstractSet[dg.AssetCheckKey]:
        return self._checks

    @property
    def selected_output_names(self) -> AbstractSet[str]:
        return {*self._assets.keys_by_output_name, *self._assets.check_specs_by_output_name}

    @property
    def op(self) -> Any:
        node = copy.copy(self._whole.op)
        node._additional_tags = {**node._additional_tags, **self._op_tags}
        return node

    def add_output_metadata(
        self, metadata: Mapping[str, Any], output_name: str | None = None, mapping_key: str | None = None
    ) -> None:
        # A function may describe all of its outputs in each call, and Dagster refuses that for one that it has had.
        if output_name is None or not self.get_step_execution_context().has_seen_output(output_name):
            super().add_output_metadata(metadata, output_name, mapping_key)

    def log_event(self, event: Any) -> None:
        # Dagster collects logged events from the context that it made.
        self._whole.log_event(event)


def subset(
    assets: dg.AssetsDefinition, keys: Collection[dg.AssetKey], checks: Collection[dg.AssetCheckKey]
) -> dg.AssetsDefinition:
    return assets.subset_for(set(keys), set(checks))


def call_with(narrowed: Narrowed, given: object, compute: Compute) -> Iterator[Any]:
    """The function gets a context of the class of the one it was `given`, also from `AssetExecutionContext.get()`."""
    current = dg.AssetExecutionContext(narrowed)
    events, end = compute(narrowed if isinstance(given, dg.OpExecutionContext) else current), object()
    while True:
        token = current_execution_context.set(current)
        try:
            event = next(events, end)
        finally:
            current_execution_context.reset(token)
        if event is end:
            return
        yield event


def has_optional_assets(assets: dg.AssetsDefinition) -> bool:
    """Whether it is one op of several assets, which can be subset and may leave out any output."""
    op = node_of(assets)
    if not (assets.can_subset and isinstance(op, dg.OpDefinition) and len(assets.node_keys_by_output_name) > 1):
        return False
    return not any(op.output_def_named(name).is_required for name in assets.node_keys_by_output_name)


def takes_values(op: dg.OpDefinition) -> bool:
    return any(not it.dagster_type.is_nothing for it in op.input_defs)


def parents_within(assets: dg.AssetsDefinition) -> dict[dg.AssetKey, set[dg.AssetKey]]:
    """Of each asset of the op, selected or not, its parents among the others."""
    specs = assets.specs_by_key
    return {key: {dep.asset_key for dep in spec.deps if dep.asset_key in specs} - {key} for key, spec in specs.items()}


def subject_of(assets: dg.AssetsDefinition, event: object) -> dg.AssetKey | dg.AssetCheckKey | None:
    """The asset or the check whose output this event is, if it names one."""
    if isinstance(event, dg.Output):
        check = assets.node_check_specs_by_output_name.get(event.output_name)
        return check.key if check else assets.node_keys_by_output_name.get(event.output_name)
    if isinstance(event, dg.AssetCheckResult):
        fitting = [
            spec.key
            for spec in assets.node_check_specs_by_output_name.values()
            if event.check_name in (None, spec.name) and event.asset_key in (None, spec.asset_key)
        ]
        return fitting[0] if len(fitting) == 1 else None
    return event.asset_key if isinstance(event, dg.MaterializeResult) else None


def fails_step(assets: dg.AssetsDefinition, event: object) -> bool:
    """Whether Dagster will fail the step, once it has ended, for a blocking check in this event."""
    if isinstance(event, dg.MaterializeResult):
        return any(fails_step(assets, result) for result in event.check_results)
    if not isinstance(event, dg.AssetCheckResult | dg.AssetCheckEvaluation):
        return False
    if event.passed or event.severity != dg.AssetCheckSeverity.ERROR:
        return False
    if isinstance(event, dg.AssetCheckEvaluation):
        return bool(event.blocking)
    key = subject_of(assets, event)
    return not isinstance(key, dg.AssetCheckKey) or assets.get_spec_for_check_key(key).blocking


def other_steps(context: dg.OpExecutionContext) -> list[tuple[dg.AssetsDefinition, set[dg.AssetKey]]]:
    """The job's other definitions, each with the assets of the job that it waits for."""
    graph, found = context.job_def.asset_layer.asset_graph, []
    for assets in graph.assets_defs:
        if assets.is_executable and assets is not context.assets_def:
            read = {dep.asset_key for key in assets.keys for dep in assets.get_asset_spec(key).deps}
            read |= {spec.asset_key for spec in assets.check_specs}
            read |= {dep.asset_key for spec in assets.check_specs for dep in spec.additional_deps if not assets.keys}
            found.append((assets, (read - set(assets.keys)) & graph.executable_asset_keys))
    return found


def run_checks_here(context: dg.OpExecutionContext, checks: dg.AssetsDefinition) -> Iterator[dg.AssetCheckEvaluation]:
    """The results of an op from `checks_definition`, run inside another step."""
    function: Any = checks.op.compute_fn
    return (event for event in function(Narrowed(context, checks), {}) if isinstance(event, dg.AssetCheckEvaluation))


def sees_teardown_errors(context: dg.OpExecutionContext) -> bool:
    """Whether the run fails for a DagsterError from a resource's teardown. Executors that start steps on other
    machines go by the steps' events alone."""
    return context.job_def.executor_def.name in _LOCAL_EXECUTORS and context.step_launcher is None


def resource_of(context: dg.OpExecutionContext, key: str) -> Any:
    return context.resources.original_resource_dict.get(key)


def with_resource(assets: dg.AssetsDefinition, key: str, resource: dg.ResourceDefinition) -> dg.AssetsDefinition:
    attributes = assets.get_attributes_dict() | {"resource_defs": {**assets.resource_defs, key: resource}}
    return type(assets).dagster_internal_init(**attributes)
