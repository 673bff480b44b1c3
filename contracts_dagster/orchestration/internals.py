"""Every use of a Dagster name that is not public. tests/orchestration/test_internals.py says which one broke."""

import copy
import inspect
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import update_wrapper
from typing import Any, TypeVar

import dagster as dg
from dagster._core.decorator_utils import get_type_hints
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData
from dagster._core.definitions.decorators.op_decorator import DecoratedOpFunction
from dagster._core.definitions.external_asset import create_external_asset_from_source_asset
from dagster._core.definitions.partitions.context import partition_loading_context
from dagster._core.definitions.resolved_asset_deps import resolve_assets_def_deps
from dagster._core.event_api import EventRecordsFilter
from dagster._core.storage.asset_check_execution_record import COMPLETED_ASSET_CHECK_EXECUTION_RECORD_STATUSES
from dagster._core.storage.db_io_manager import DbIOManager
from dagster._utils.schedules import is_valid_cron_string, reverse_cron_string_iterator
from dagster_shared.record import replace

FAILED_CHECKS_ERROR = "DagsterAssetCheckFailedError"
Function = Callable[..., Any]
Node = dg.OpDefinition | dg.GraphDefinition
Trigger = TypeVar("Trigger")
is_cron = is_valid_cron_string


def cron_times_before(cron: str, moment: datetime) -> Iterator[datetime]:
    """Newest first, in UTC."""
    return reverse_cron_string_iterator(moment.timestamp(), cron, "UTC")


# The event log


def observations_after(instance: dg.DagsterInstance, cursor: int | None, limit: int) -> Sequence[dg.EventLogRecord]:
    """Of all assets at once. The public `fetch_observations` costs two queries an asset."""
    wanted = EventRecordsFilter(dg.DagsterEventType.ASSET_OBSERVATION, after_cursor=cursor)
    return instance.event_log_storage.get_event_records(wanted, limit=limit, ascending=True)


def latest_observation_id(instance: dg.DagsterInstance) -> int:
    wanted = EventRecordsFilter(dg.DagsterEventType.ASSET_OBSERVATION)
    return max((record.storage_id for record in instance.event_log_storage.get_event_records(wanted, 1)), default=0)


def run_events(
    instance: dg.DagsterInstance, run_id: str, types: set[dg.DagsterEventType]
) -> Sequence[dg.EventLogEntry]:
    return instance.all_logs(run_id, of_type=types)


def step_failures(
    instance: dg.DagsterInstance, run_id: str
) -> Iterator[tuple[str, str, Mapping[str, dg.MetadataValue[Any]]]]:
    """Each failed step's key, the class of its exception, and the metadata of its `Failure`."""
    for entry in instance.all_logs(run_id, of_type=dg.DagsterEventType.STEP_FAILURE):
        failure = entry.get_dagster_event().step_failure_data
        error = failure.error.cause if failure.error and failure.error.cause else failure.error
        metadata = failure.user_failure_data.metadata if failure.user_failure_data else {}
        yield entry.step_key or "", (error.cls_name if error else None) or "unknown", metadata


def materialization_ids(instance: dg.DagsterInstance, key: dg.AssetKey) -> Mapping[str, int]:
    """The storage id of each partition's latest materialization."""
    return instance.get_latest_storage_id_by_partition(key, dg.DagsterEventType.ASSET_MATERIALIZATION)


def observation_ids(instance: dg.DagsterInstance, key: dg.AssetKey) -> Mapping[str, int]:
    return instance.get_latest_storage_id_by_partition(key, dg.DagsterEventType.ASSET_OBSERVATION)


def latest_attempt(instance: dg.DagsterInstance, key: dg.AssetKey) -> tuple[str, int] | None:
    """The latest run that set out to materialize an asset, and the storage id of that event."""
    planned = instance.get_latest_planned_materialization_info(key)
    return (planned.run_id, planned.storage_id) if planned else None


def unfinished_attempts(instance: dg.DagsterInstance, key: dg.AssetKey) -> Mapping[str, tuple[str, int]]:
    """As `latest_attempt`, for each partition where no materialization followed."""
    return instance.event_log_storage.get_latest_asset_partition_materialization_attempts_without_materializations(key)


def check_target(materialization: dg.EventLogRecord) -> AssetCheckEvaluationTargetMaterializationData:
    """What tells the UI which materialization a check's result is about."""
    entry = materialization.event_log_entry
    return AssetCheckEvaluationTargetMaterializationData(
        storage_id=materialization.storage_id, run_id=entry.run_id, timestamp=entry.timestamp
    )


def latest_evaluation(instance: dg.DagsterInstance, key: dg.AssetCheckKey) -> dg.AssetCheckEvaluation | None:
    done = COMPLETED_ASSET_CHECK_EXECUTION_RECORD_STATUSES
    records = instance.event_log_storage.get_asset_check_execution_history(key, limit=1, status=done)
    return records[0].evaluation if records else None


# A running step


def resource(context: dg.OpExecutionContext | dg.InputContext, key: str) -> tuple[object, Mapping[str, Any]]:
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
    with partition_loading_context(dynamic_partitions_store=context.instance):
        if own is None or not (context.has_partition_key or context.has_partition_key_range):
            if own is not None:
                return list(theirs.get_partition_keys())
            built = None
        else:
            built = own.subset_with_partition_keys(context.partition_keys)
        mapping = graph.get_partition_mapping(child, parent)
        mapped = mapping.get_upstream_mapped_partitions_result_for_partitions(built, own, theirs)
        return [str(key) for key in mapped.partitions_subset.get_partition_keys()]


def check_outputs(context: dg.OpExecutionContext) -> dict[dg.AssetCheckKey, str]:
    """The op's output for each check that this run selected."""
    return {spec.key: name for name, spec in context.assets_def.check_specs_by_output_name.items()}


# Definitions


@contextmanager
def quietly() -> Iterator[None]:
    """Dagster's warnings about features that we chose are nothing that a user could act on."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.PreviewWarning)
        warnings.simplefilter("ignore", dg.BetaWarning)
        yield


def as_assets(asset: dg.AssetsDefinition | dg.AssetSpec | dg.SourceAsset) -> dg.AssetsDefinition:
    if isinstance(asset, dg.SourceAsset):
        return create_external_asset_from_source_asset(asset)
    return dg.AssetsDefinition(specs=[asset]) if isinstance(asset, dg.AssetSpec) else asset


def with_resolved_deps(assets: list[dg.AssetsDefinition]) -> list[dg.AssetsDefinition]:
    """Dagster lets `orders` stand for `sales/orders` within a group. The guard must know the real parent."""
    keys = {key for asset in assets for key in asset.keys}
    if all(dep.asset_key in keys for asset in assets for spec in asset.specs for dep in spec.deps):
        return assets
    try:
        return resolve_assets_def_deps(assets)
    except dg.DagsterInvalidDefinitionError:
        # An input may be defined in Definitions that are merged in later. If it is not, Dagster says so then.
        return assets


def io_manager_key(asset: dg.AssetsDefinition, key: dg.AssetKey) -> str | None:
    """None where no IO manager stores the asset."""
    if asset.is_materializable:
        output, _ = asset.node_def.resolve_output_to_origin(asset.get_output_name_for_asset_key(key), None)
        return None if output.dagster_type.is_nothing else output.io_manager_key
    return asset.get_io_manager_key_for_asset_key(key)


def ops_of(asset: dg.AssetsDefinition) -> list[dg.OpDefinition]:
    return list(asset.node_def.iterate_op_defs()) if asset.is_executable else []


def function_of(op: dg.OpDefinition) -> Function:
    return op.compute_fn.decorated_fn if isinstance(op.compute_fn, DecoratedOpFunction) else op.compute_fn


def shaped_like(wrapper: Function, function: Function, *, returns: bool = True) -> Function:
    """Dagster reads inputs, resources and config from a function's signature, so a wrapper must show the same.

    Annotations that are strings are resolved here, since they mean nothing in the wrapper's module.
    """
    hints = {name: hint for name, hint in get_type_hints(function).items() if returns or name != "return"}
    given = inspect.signature(function).parameters.values()
    parameters = [parameter.replace(annotation=hints.get(parameter.name, parameter.empty)) for parameter in given]
    signature = inspect.Signature(parameters, return_annotation=hints.get("return", inspect.Signature.empty))
    update_wrapper(wrapper, function)
    wrapper.__annotations__, wrapper.__dict__["__signature__"] = hints, signature
    return wrapper


def op_with(
    op: dg.OpDefinition,
    function: Function | None = None,
    *,
    name: str | None = None,
    resources: Collection[str] = (),
    pool: str | None = None,
) -> dg.OpDefinition:
    """A copy with another function of the same signature, more resources, and a pool unless it has one."""
    changed = copy.copy(op)
    if function:
        changed._compute_fn = DecoratedOpFunction(function) if isinstance(op.compute_fn, tuple) else function
    changed._name = name or op.name
    changed._required_resource_keys = frozenset({*op.required_resource_keys, *resources})
    changed._pool = op.pool or (None if "dagster/concurrency_key" in op.tags else pool)
    return changed


def rebuilt(asset: dg.AssetsDefinition, specs: Sequence[dg.AssetSpec], node: Node | None) -> dg.AssetsDefinition:
    return type(asset).dagster_internal_init(**asset.get_attributes_dict() | {"specs": specs, "node_def": node})


def node_of(asset: dg.AssetsDefinition) -> Node | None:
    node: Node | None = asset.get_attributes_dict()["node_def"]
    return node


def graph_with(
    graph: dg.GraphDefinition, change: Callable[[dg.OpDefinition], dg.OpDefinition], name: str | None = None
) -> dg.GraphDefinition:
    """With each op at any depth changed. `change` must rename an op that it changes."""
    # A definition's name must be unique in a code location, and an op or graph may also be used unchanged elsewhere.
    # So the copies get new names, and keep the old ones as aliases, by which steps and run config go.
    nodes: dict[str, Node] = {}
    for node in graph.node_defs:
        if isinstance(node, dg.GraphDefinition):
            nodes[node.name] = graph_with(node, change, f"{name or graph.name}__{node.name}")
        elif isinstance(node, dg.OpDefinition):
            nodes[node.name] = change(node)
    dependencies = {
        call._replace(name=nodes[call.name].name, alias=call.alias or call.name): inputs
        for call, inputs in graph.dependencies.items()
    }
    called = {call.name for call in graph.dependencies}
    dependencies |= {dg.NodeInvocation(new.name, alias=old): {} for old, new in nodes.items() if old not in called}
    return dg.GraphDefinition(
        name or graph.name,
        description=graph.description,
        node_defs=list(nodes.values()),
        dependencies=dependencies,
        input_mappings=graph.input_mappings,
        output_mappings=graph.output_mappings,
        config=graph.config_mapping,
        tags=graph.tags,
        input_assets=graph.input_assets,
    )


def checks_definition(
    name: str, specs: Sequence[dg.AssetCheckSpec], function: Function, resources: Collection[str], pool: str | None
) -> dg.AssetChecksDefinition:
    """As `multi_asset_check(can_subset=True)`, whose outputs for `a.b.type` and `a_b.type` would collide."""
    outputs = _by_output_name(specs)
    keys = {spec.asset_key for spec in specs} | {dep.asset_key for spec in specs for dep in spec.additional_deps}
    inputs = {f"asset_{i}": key for i, key in enumerate(sorted(keys))}
    op = dg.OpDefinition(
        lambda context, _: function(context.op_execution_context),
        name,
        ins={input_name: dg.In(dg.Nothing) for input_name in inputs},
        outs=dict.fromkeys(outputs, dg.Out(dg.Nothing, is_required=False)),
        required_resource_keys=set(resources),
        pool=pool,
    )
    checks: dg.AssetChecksDefinition = dg.AssetChecksDefinition.create(
        keys_by_input_name=inputs, node_def=op, check_specs_by_output_name=outputs, can_subset=True
    )
    return checks


def with_inline_checks(
    asset: dg.AssetsDefinition,
    spec: dg.AssetSpec,
    checks: Sequence[dg.AssetCheckSpec],
    op: dg.OpDefinition,
    resource_defs: Mapping[str, object],
) -> dg.AssetsDefinition:
    """A single asset whose op reports these checks, in place of any others, and can run them without the asset."""
    outputs = _by_output_name(checks)
    result = asset.get_output_name_for_asset_key(spec.key)
    outs = {result: op.outs[result]} | dict.fromkeys(outputs, dg.Out(dg.Nothing, is_required=False))
    known = asset.node_keys_by_input_name
    added = {f"parent_{i}": dep.asset_key for i, dep in enumerate(spec.deps) if dep.asset_key not in known.values()}
    ins = {**op.ins, **{input_name: dg.In(dg.Nothing) for input_name in added}}
    changes = {
        "node_def": op.with_replaced_properties(op.name, ins=ins, outs=outs),
        "keys_by_input_name": {**known, **added},
        "specs": [spec],
        "can_subset": True,
        "check_specs_by_output_name": outputs,
        "selected_asset_check_keys": {check.key for check in checks},
        "resource_defs": {**asset.resource_defs, **resource_defs},
    }
    return dg.AssetsDefinition.dagster_internal_init(**asset.get_attributes_dict() | changes)


def _by_output_name(specs: Sequence[dg.AssetCheckSpec]) -> dict[str, dg.AssetCheckSpec]:
    outputs: dict[str, dg.AssetCheckSpec] = {}
    for spec in specs:
        name = f"check_{re.sub(r'[^A-Za-z0-9_]', '_', spec.name)}"
        while name in outputs:
            name += "_"
        outputs[name] = spec
    return outputs


def held_assets(trigger: object) -> list[dg.AssetsDefinition | dg.SourceAsset]:
    """The assets that a schedule or sensor was given as its `target`. They are part of the code location."""
    if isinstance(trigger, dg.ScheduleDefinition):
        return list(trigger.target.assets_defs)
    targets = trigger.targets if isinstance(trigger, dg.SensorDefinition) else ()
    return [asset for target in targets for asset in target.assets_defs]


def without_held_assets(trigger: Trigger) -> Trigger:
    """It still selects the same keys, but no longer brings along definitions that have since been replaced."""
    if not held_assets(trigger):
        return trigger
    changed = copy.copy(trigger)
    if isinstance(changed, dg.ScheduleDefinition):
        changed._target = changed.target._replace(assets_defs=[])
    elif isinstance(changed, dg.SensorDefinition):
        changed._targets = [target._replace(assets_defs=[]) for target in changed.targets]
    return changed


def definitions_with(defs: dg.Definitions, **changes: Any) -> dg.Definitions:
    return replace(defs, **changes)


def definitions_below(context: dg.ComponentLoadContext) -> dg.Definitions:
    """What a component's folder holds. Dagster looks below a `defs.yaml` only for its own folder component."""
    from dagster.components.core.decl import DefsFolderDecl, build_component_decls_from_directory_items
    from dagster.components.core.defs_module import ComponentPath

    outer = context.component_tree
    tree = dg.ComponentTree(
        defs_module=outer.defs_module,
        project_root=outer.project_root,
        terminate_autoloading_on_keyword_files=outer.terminate_autoloading_on_keyword_files,
    )
    here = ComponentPath.from_path(context.path)
    # Dagster renamed a component's `path` to `loc` during 1.13.
    root: Any = tree.decl_load_context
    renamed = hasattr(root, "for_component_loc")
    inner = root.for_component_loc(here) if renamed else root.for_component_path(here)
    place: dict[str, Any] = {"loc" if renamed else "path": here}
    children = build_component_decls_from_directory_items(inner, None)
    folder = DefsFolderDecl(context=inner, children=children, source_tree=None, component_file_model=None, **place)
    tree.state_tracker.set_cache_data(ComponentPath.from_path(tree.defs_module_path), component_decl=folder)
    return tree.build_defs(here)
