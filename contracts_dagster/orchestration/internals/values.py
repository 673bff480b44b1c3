"""Asks an IO manager for an asset's value, as a child that took it as an argument would."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import dagster as dg
from dagster._core.definitions.dependency import NodeHandle
from dagster._core.definitions.scoped_resources_builder import ScopedResourcesBuilder
from dagster._core.storage.db_io_manager import DbIOManager
from dagster._core.types.dagster_type import resolve_dagster_type

from contracts_dagster.orchestration.internals import steps
from contracts_dagster.orchestration.internals.assets import frame_classes

Reader = Callable[[str | None, str | None, str | None], object]
"""Takes a partition, and the id of the run and the key of the step that built it."""


@contextmanager
def reader(
    context: steps.StepContext, asset: dg.AssetsDefinition, key: dg.AssetKey, manager_key: str, own: Mapping[str, Any]
) -> Iterator[Reader]:
    """Unlike `load_asset_value`, it heeds the run's configuration. `own` are the asset's own resources."""
    step, spec = steps.execution_of(context), asset.get_asset_spec(key)
    partitions, type_ = spec.partitions_def, resolve_dagster_type(None)
    origin: dict[str, Any] = {"name": "result", "step_key": "none", "definition_metadata": spec.metadata}
    if asset.is_materializable:
        output, handle = asset.node_def.resolve_output_to_origin(
            asset.get_output_name_for_asset_key(key), NodeHandle(asset.node_def.name, None)
        )
        type_, settings = output.dagster_type, step.resolved_run_config.ops.get(str(handle))
        origin = {
            "name": output.name,
            "step_key": str(handle),
            "definition_metadata": {**output.metadata, **spec.metadata},
            "op_def": asset.get_op_def_for_asset_key(key),
            "config": settings.outputs.get_output_manager_config(output.name) if settings else None,
        }
    with steps.started(context, manager_key, own) as (resources, config):
        manager, needed = resources[manager_key], resources.keys() - {manager_key}
        shared: dict[str, Any] = {
            "job_name": step.job_def.name,
            "asset_key": key,
            "asset_partitions_def": partitions,
            "resource_config": config,
            "resources": ScopedResourcesBuilder(resources).build(needed),
            # Managers log each load, and a check may load thousands of partitions.
            "log_manager": dg.DagsterLogManager(step.log._dagster_handler, level=logging.WARNING),
        }

        def read(partition: str | None, run_id: str | None, step_key: str | None) -> object:
            with dg.partition_loading_context(dynamic_partitions_store=step.instance):
                scope = {**shared, **_scope(partitions, partition)}
                # Dagster numbers the steps of ops that share a name.
                built = {**origin, "run_id": run_id or step.run_id, "step_key": step_key or origin["step_key"]}
                upstream = dg.OutputContext(dagster_type=type_, asset_spec=spec, **built, **scope)
                asking = dg.InputContext(
                    name=key.path[-1],
                    op_def=step.op_def,
                    upstream_output=upstream,
                    dagster_type=_asked_type(type_, manager),
                    step_context=step,
                    instance=step.instance,
                    **scope,
                )
                if isinstance(manager, dg.InMemoryIOManager) and tuple(asking.get_identifier()) not in manager.values:
                    raise FileNotFoundError("It keeps values only for the run that made them")
                return manager.load_input(asking)

        yield read


def _scope(partitions: dg.PartitionsDefinition[Any] | None, key: str | None) -> dict[str, Any]:
    if partitions is None or key is None:
        return {}
    # Managers tell the key of a multi-partition by its class.
    key = partitions.get_partition_key_from_str(key) if isinstance(partitions, dg.MultiPartitionsDefinition) else key
    return {"partition_key": key, "asset_partitions_subset": partitions.subset_with_partition_keys([key])}


def _asked_type(stored: dg.DagsterType, manager: object) -> dg.DagsterType:
    """How a child would annotate one partition: as the plain frame, without Optional or a schema."""
    classes = frame_classes(stored.typing_type)
    if not classes and isinstance(manager, DbIOManager) and manager._default_load_type is None:
        classes = [it for type_ in manager._handlers_by_type for it in frame_classes(type_)]
    return resolve_dagster_type(classes[0]) if classes else stored
