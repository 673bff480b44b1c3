"""What a running step can learn of its resources, its partitions and its outputs."""

from collections.abc import Mapping
from typing import Any

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData
from dagster._core.storage.db_io_manager import DbIOManager

CheckTarget = AssetCheckEvaluationTargetMaterializationData
"""Tells the UI which materialization a check's result is about."""
current_context = dg.OpExecutionContext.get


def resource_and_config(context: dg.OpExecutionContext | dg.InputContext, key: str) -> tuple[object, Mapping[str, Any]]:
    """A resource, or a database IO manager's client, and its configuration with environment variables filled in."""
    step = context.step_context if isinstance(context, dg.InputContext) else context.get_step_execution_context()
    value = context.resources.original_resource_dict[key]
    settings = step.resolved_run_config.resources.get(key)
    config = settings.config if settings and isinstance(settings.config, Mapping) else {}
    return value._db_client if isinstance(value, DbIOManager) else value, config


def parent_partitions(context: dg.OpExecutionContext, child: dg.AssetKey, parent: dg.AssetKey) -> list[str]:
    """The partitions of a parent that this step reads for a child."""
    graph = context.job_def.asset_layer.asset_graph
    own, theirs = graph.get(child).partitions_def, graph.get(parent).partitions_def
    assert theirs is not None
    with dg.partition_loading_context(dynamic_partitions_store=context.instance):
        if own is None or not (context.has_partition_key or context.has_partition_key_range):
            if own is not None:
                return list(theirs.get_partition_keys())
            built = None
        else:
            built = own.subset_with_partition_keys(context.partition_keys)
        mapping = graph.get_partition_mapping(child, parent)
        mapped = mapping.get_upstream_mapped_partitions_result_for_partitions(built, own, theirs)
        return [str(key) for key in mapped.partitions_subset.get_partition_keys()]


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
