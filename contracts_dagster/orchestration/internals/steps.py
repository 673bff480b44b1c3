"""What a running step can learn of its resources, its partitions and its outputs."""

import inspect
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import dagster as dg
from dagster._check import CheckError
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData
from dagster._core.definitions.job_definition import default_job_io_manager
from dagster._core.definitions.partitions.utils.mapping import infer_partition_mapping
from dagster._core.definitions.utils import NoValueSentinel
from dagster._core.execution.build_resources import get_mapped_resource_config
from dagster._core.execution.context.system import StepExecutionContext
from dagster._core.storage.db_io_manager import DbIOManager
from dagster._core.storage.fs_io_manager import PickledObjectFilesystemIOManager

from contracts_dagster.model import reachable
from contracts_dagster.orchestration.internals.ops import function_of, io_manager_keys

CheckTarget = AssetCheckEvaluationTargetMaterializationData
"""Tells the UI which materialization a check's result is about."""
current_context = dg.OpExecutionContext.get


StepContext = dg.OpExecutionContext | dg.InputContext


def run_id_of(context: StepContext) -> str:
    return execution_of(context).run_id


def execution_of(context: StepContext) -> StepExecutionContext:
    return context.step_context if isinstance(context, dg.InputContext) else context.get_step_execution_context()


def instance_of(context: StepContext) -> dg.DagsterInstance:
    return execution_of(context).instance


def log_of(context: StepContext) -> logging.Logger:
    return execution_of(context).log


def has_resource(context: StepContext, key: str) -> bool:
    """Whether the job has it, whether or not the step asked for it."""
    return key in execution_of(context).job_def.resource_defs


@contextmanager
def any_resource(context: StepContext, key: str) -> Iterator[tuple[object, Mapping[str, Any]]]:
    """A resource, or a database IO manager's client, and its configuration with environment variables filled in."""
    with started(context, key) as (resources, config):
        yield _client(resources[key]), config


@contextmanager
def started(
    context: StepContext, key: str, own: Mapping[str, Any] | None = None
) -> Iterator[tuple[Mapping[str, Any], Mapping[str, Any]]]:
    """A resource with those that it needs, and its configuration. One that is not running is started for this use.

    `own` are definitions that the job may lack.
    """
    step = execution_of(context)
    known = {**(own or {}), **step.job_def.resource_defs}
    running = dict(step.scoped_resources_builder.resource_instance_dict or {})
    if known[key] is dg.mem_io_manager and not step.job_def.is_asset_job:
        # `execute_in_process` gives it to a job of ops in place of the default, with which the assets were stored.
        known[key] = default_job_io_manager
        running.pop(key, None)
    needed = {name: known[name] for name in reachable(key, lambda name: known[name].required_resource_keys)}
    if key in running:
        settings = step.resolved_run_config.resources.get(key)
        config = settings.config if settings and isinstance(settings.config, Mapping) else {}
        yield {name: running[name] for name in needed if name in running}, config
        return
    given: Any = step.run_config.get("resources", {})
    configs = {name: given[name] for name in needed if name in given}
    with dg.build_resources(needed, step.instance, configs, step.dagster_run, step.log) as resources:
        resolved = get_mapped_resource_config(needed, configs)[key].config
        yield resources.original_resource_dict, resolved if isinstance(resolved, Mapping) else {}


def resources_of_build(context: dg.OpExecutionContext) -> dict[str, dg.ResourceDefinition]:
    """Those that the step's op asks for, its IO managers, and what these need."""
    op, known = context.op_def, context.job_def.resource_defs
    asked = {*op.required_resource_keys, *io_manager_keys(op)}
    return {it: known[it] for name in asked for it in reachable(name, lambda each: known[each].required_resource_keys)}


def steps_of_process(context: dg.OpExecutionContext) -> set[str]:
    return set(execution_of(context).execution_plan.step_keys_to_execute)


def forget_resources(context: dg.OpExecutionContext) -> None:
    """Once they have been torn down. From then on `started` starts each anew."""
    running: Any = execution_of(context).scoped_resources_builder.resource_instance_dict
    running.clear()


def _client(resource: object) -> object:
    return resource._db_client if isinstance(resource, DbIOManager) else resource


def parent_partitions(
    instance: dg.DagsterInstance, child: dg.AssetSpec, built: Sequence[str] | None, parent: dg.AssetSpec
) -> list[str] | None:
    """The partitions of a parent that these partitions of a child read. None if it has none, or they cannot be told."""
    own, theirs = child.partitions_def, parent.partitions_def
    if theirs is None:
        return None
    given = next((dep.partition_mapping for dep in child.deps if dep.asset_key == parent.key), None)
    with dg.partition_loading_context(dynamic_partitions_store=instance):
        if theirs.get_first_partition_key() is None:
            return None
        if own is not None and built is None:
            return list(theirs.get_partition_keys())
        # A partition that was built long ago need not be one of the child's any more.
        with suppress(dg.DagsterError, CheckError, ValueError):
            subset = own.subset_with_partition_keys(built) if own and built else None
            mapping = infer_partition_mapping(given, own, theirs)
            mapped = mapping.get_upstream_mapped_partitions_result_for_partitions(subset, own, theirs)
            return [str(key) for key in mapped.partitions_subset.get_partition_keys()]
    return None


def target_id(result: dg.AssetCheckEvaluation) -> int | None:
    """The storage id of the materialization that a result is about."""
    return result.target_materialization_data.storage_id if result.target_materialization_data else None


def run_partitions(context: dg.OpExecutionContext) -> tuple[str, ...] | None:
    """None in a run without any."""
    partitioned = context.has_partition_key or context.has_partition_key_range
    return tuple(map(str, context.partition_keys)) if partitioned else None


def step_key(context: dg.OpExecutionContext) -> str:
    return context.get_step_execution_context().step.key


def is_in_graph(context: dg.OpExecutionContext) -> bool:
    """Whether the op is one of a graph-backed asset's."""
    return isinstance(context.assets_def.node_def, dg.GraphDefinition)


def yields_as_it_goes(context: dg.OpExecutionContext) -> bool:
    """Whether the op's own function is a generator, and so may do more after an output."""
    function = inspect.unwrap(function_of(context.op_def))
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)


def input_assets(context: dg.OpExecutionContext) -> dict[str, dg.AssetKey]:
    """By the name of the op's input."""
    layer = context.job_def.asset_layer
    keys = {name: layer.get_asset_key_for_node_input(context.node_handle, name) for name in context.op_def.ins}
    return {name: key for name, key in keys.items() if key}


def materialized_by(context: dg.OpExecutionContext, event: object) -> dg.AssetKey | None:
    """The asset that is materialized when the op yields this event."""
    if isinstance(event, dg.MaterializeResult):
        keys = context.selected_asset_keys
        return event.asset_key or (next(iter(keys)) if len(keys) == 1 else None)
    if isinstance(event, dg.Output):
        return context.job_def.asset_layer.get_asset_key_for_node_output(context.node_handle, event.output_name)
    return None


def value_of(event: object) -> object:
    """What an event gives an IO manager to store, if anything."""
    value = event.value if isinstance(event, dg.Output | dg.DynamicOutput | dg.MaterializeResult) else None
    return None if value is NoValueSentinel else value


def has_own_io_manager(context: dg.OpExecutionContext, key: dg.AssetKey) -> bool:
    """Whether the asset's value goes anywhere but to the pickles or the memory that Dagster uses by default."""
    name = context.assets_def.get_io_manager_key_for_asset_key(key)
    manager = context.resources.original_resource_dict.get(name)
    return not isinstance(manager, PickledObjectFilesystemIOManager | dg.InMemoryIOManager | None)


def implicit_outputs(context: dg.OpExecutionContext) -> dict[dg.AssetKey, str]:
    """The outputs that Dagster yields for an op that ends without them."""
    step, layer = context.get_step_execution_context(), context.job_def.asset_layer
    if step.requires_typed_event_stream:
        return {}
    names = [it.name for it in context.op_def.output_defs if it.dagster_type.is_nothing and not it.optional]
    keys = {name: layer.get_asset_key_for_node_output(context.node_handle, name) for name in names}
    return {key: name for name, key in keys.items() if key and key in context.selected_asset_keys}


def add_asset_metadata(context: dg.OpExecutionContext, key: dg.AssetKey, metadata: Mapping[str, Any]) -> None:
    context.get_step_execution_context().add_asset_metadata(metadata, key)


def check_outputs(context: dg.OpExecutionContext) -> dict[dg.AssetCheckKey, str] | None:
    """The op's output for each check that this run selected. None in a plain op."""
    if not context.has_assets_def:
        return None
    return {spec.key: name for name, spec in context.assets_def.check_specs_by_output_name.items()}


def metadata_and_tags(result: dg.Output[Any] | dg.MaterializeResult[Any]) -> tuple[Any, Mapping[str, str] | None]:
    return result.metadata, result.tags


def will_be_retried(context: dg.OpExecutionContext) -> bool:
    """Whether the op's or the job's retry policy has a try left after this one."""
    policy = context.get_step_execution_context().op_retry_policy
    return policy is not None and context.retry_number < policy.max_retries
