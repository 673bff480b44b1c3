"""Asks an IO manager for an asset's value, as a child that took it as an argument would."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import dagster as dg
from dagster._core.definitions.dependency import NodeHandle
from dagster._core.types.dagster_type import resolve_dagster_type

from contracts_dagster.orchestration.internals import steps

Reader = Callable[[str | None, str | None], object]
"""Takes a partition, and the id of the run that built it."""


@contextmanager
def reader(
    context: steps.StepContext, asset: dg.AssetsDefinition, key: dg.AssetKey, manager_key: str, own: Mapping[str, Any]
) -> Iterator[Reader]:
    """Unlike `load_asset_value`, it heeds the run's configuration. `own` are the asset's own resources."""
    step, spec = steps.execution_of(context), asset.get_asset_spec(key)
    output, op, step_key = None, None, None
    if asset.is_materializable:
        name = asset.node_def.name
        output, handle = asset.node_def.resolve_output_to_origin(
            asset.get_output_name_for_asset_key(key), NodeHandle(name, None)
        )
        op, step_key = asset.get_op_def_for_asset_key(key), str(handle)
    type_ = output.dagster_type if output else resolve_dagster_type(None)
    with steps.started(context, manager_key, own) as (resources, config):
        needed = {name: it for name, it in resources.items() if name != manager_key}
        shared: dict[str, Any] = {"asset_key": key, "resource_config": config, "resources": needed, "op_def": op}
        shared |= {"dagster_type": type_, "asset_partitions_def": spec.partitions_def, "instance": step.instance}

        def read(partition: str | None, run_id: str | None) -> object:
            with (
                dg.build_output_context(
                    step_key=step_key,
                    name=output.name if output else "result",
                    run_id=run_id,
                    definition_metadata={**(output.metadata if output else {}), **spec.metadata},
                    partition_key=partition,
                    **shared,
                ) as upstream,
                dg.build_input_context(
                    name=key.path[-1], upstream_output=upstream, partition_key=partition, **shared
                ) as asking,
            ):
                return resources[manager_key].load_input(asking)

        yield read
