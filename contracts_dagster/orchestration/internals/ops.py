"""Builds ops, and copies users' ops and graphs with changes."""

import copy
import inspect
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import update_wrapper
from typing import Any

import dagster as dg
from dagster._core.decorator_utils import get_type_hints
from dagster._core.definitions.decorators.op_decorator import DecoratedOpFunction
from dagster._core.definitions.resource_requirement import ResourceRequirement
from dagster._core.execution.plan.compute import gen_from_async_gen
from dagster._core.execution.plan.compute_generator import create_op_compute_wrapper

from contracts_dagster.model import ContractError, Problem

Function = Callable[..., Any]
Compute = Callable[[Any], Iterator[Any]]
"""Given a context, calls an op's function with the step's inputs, and yields its events. It is lazy."""
Run = Callable[[Any, Compute, Mapping[str, Any]], Iterator[Any]]
OpOrGraph = dg.OpDefinition | dg.GraphDefinition


def node_of(asset: dg.AssetsDefinition) -> OpOrGraph | None:
    node: OpOrGraph | None = asset.get_attributes_dict()["node_def"]
    return node


def with_node(asset: dg.AssetsDefinition, node: OpOrGraph) -> dg.AssetsDefinition:
    return type(asset).dagster_internal_init(**asset.get_attributes_dict() | {"node_def": node})


def ops_of(holder: dg.AssetsDefinition | dg.GraphDefinition) -> list[dg.OpDefinition]:
    """At any depth."""
    node = node_of(holder) if isinstance(holder, dg.AssetsDefinition) else holder
    return list(node.iterate_op_defs()) if node else []


def io_manager_keys(op: dg.OpDefinition) -> set[str]:
    return {output.io_manager_key for output in op.output_defs if not output.dagster_type.is_nothing}


def pool_of(op: dg.OpDefinition) -> str | None:
    return op.pool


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


def around(op: dg.OpDefinition, run: Run) -> Function:
    """A function for a copy of the op. It gives `run` the context, the op's own function, and the loaded inputs."""
    decorated = isinstance(op.compute_fn, DecoratedOpFunction)

    def guarded(*args: Any, **kwargs: Any) -> Iterator[Any]:
        inputs = kwargs if decorated else args[1]
        own: Any = create_op_compute_wrapper(op) if decorated else op.compute_fn

        def compute(context: Any) -> Iterator[Any]:
            events = own(context, inputs)
            if inspect.isasyncgen(events):
                events = gen_from_async_gen(context.get_step_execution_context(), events)
            yield from events or ()

        yield from run(args[0] if args else dg.OpExecutionContext.get(), compute, inputs)

    def function(*args: Any, **kwargs: Any) -> Any:
        try:
            in_step = function_of(dg.OpExecutionContext.get().op_def) is function
        except dg.DagsterInvariantViolationError:
            in_step = False
        # A unit test may call an asset like a function, and then there is no run to guard.
        return guarded(*args, **kwargs) if in_step else function_of(op)(*args, **kwargs)

    return shaped_like(function, function_of(op))


def op_with(
    op: dg.OpDefinition,
    function: Function | None = None,
    *,
    name: str | None = None,
    resources: Collection[str] = (),
    pool: str | None = None,
    without: Collection[str] = (),
) -> dg.OpDefinition:
    """A copy with another function of the same signature, more resources, and a pool unless it has one.

    `without` are resources, and their pools, that an earlier copy was given.
    """
    changed = copy.copy(op)
    if function:
        changed._compute_fn = DecoratedOpFunction(function) if isinstance(op.compute_fn, tuple) else function
    changed._name = name or op.name
    changed._required_resource_keys = frozenset({*(op.required_resource_keys - set(without)), *resources})
    changed._pool = (None if op.pool in without else op.pool) or (
        None if "dagster/concurrency_key" in op.tags else pool
    )
    return changed


def graph_with(
    graph: dg.GraphDefinition, change: Callable[[dg.OpDefinition], dg.OpDefinition], name: str | None = None
) -> dg.GraphDefinition:
    """With each op at any depth changed. `change` must rename an op that it changes."""
    # A definition's name must be unique in a code location, and an op or graph may also be used unchanged elsewhere.
    # So the copies get new names, and keep the old ones as aliases, by which steps and run config go.
    nodes: dict[str, OpOrGraph] = {}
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


@dataclass(frozen=True)
class _Demand(ResourceRequirement):
    resource: str
    problem: Problem

    def is_satisfied(self, resource_defs: Mapping[str, Any]) -> bool:
        return self.resource in resource_defs

    def ensure_satisfied(self, resource_defs: Mapping[str, Any]) -> None:
        if not self.is_satisfied(resource_defs):
            raise ContractError(self.problem)


class _DemandingOp(dg.OpDefinition):
    demand: _Demand | None = None

    def get_resource_requirements(self, *args: Any, **kwargs: Any) -> Iterator[ResourceRequirement]:
        yield from [self.demand] if self.demand else []
        yield from super().get_resource_requirements(*args, **kwargs)


def checks_definition(
    name: str,
    specs: Sequence[dg.AssetCheckSpec],
    function: Function,
    resources: Collection[str],
    pool: str | None,
    demand: tuple[str, Problem] | None = None,
) -> dg.AssetChecksDefinition:
    """As `multi_asset_check(can_subset=True)`, whose outputs for `a.b.type` and `a_b.type` would collide.

    `demand` is one more resource, with what Dagster is to say at load if it is missing.
    """
    outputs = _by_output_name(specs)
    keys = {spec.asset_key for spec in specs} | {dep.asset_key for spec in specs for dep in spec.additional_deps}
    inputs = {f"asset_{i}": key for i, key in enumerate(sorted(keys))}
    op = (_DemandingOp if demand else dg.OpDefinition)(
        lambda context, _: function(context.op_execution_context),
        name,
        ins={input_name: dg.In(dg.Nothing) for input_name in inputs},
        outs=dict.fromkeys(outputs, dg.Out(dg.Nothing, is_required=False)),
        required_resource_keys={*resources, *(demand[:1] if demand else ())},
        pool=pool,
    )
    if isinstance(op, _DemandingOp) and demand:
        op.demand = _Demand(*demand)
    checks: dg.AssetChecksDefinition = dg.AssetChecksDefinition.create(
        keys_by_input_name=inputs, node_def=op, check_specs_by_output_name=outputs, can_subset=True
    )
    return checks


def with_every_resource(job: dg.JobDefinition) -> dg.JobDefinition:
    """Dagster gives a job of ops the code location's resources only if it lacks one that it asks for."""
    vars(job)["is_missing_required_resources"] = lambda: True
    return job


def with_inline_checks(
    asset: dg.AssetsDefinition,
    spec: dg.AssetSpec,
    checks: Sequence[dg.AssetCheckSpec],
    op: dg.OpDefinition,
    io_manager: dg.IOManagerDefinition | None,
) -> dg.AssetsDefinition:
    """A single asset whose op reports these checks, in place of any others, and can run them without the asset."""
    outputs = _by_output_name(checks)
    result = asset.get_output_name_for_asset_key(spec.key)
    outs = {result: op.outs[result]} | dict.fromkeys(outputs, dg.Out(dg.Nothing, is_required=False))
    known = asset.node_keys_by_input_name
    added = {f"parent_{i}": dep.asset_key for i, dep in enumerate(spec.deps) if dep.asset_key not in known.values()}
    ins = {**op.ins, **{input_name: dg.In(dg.Nothing) for input_name in added}}
    managers = {asset.get_io_manager_key_for_asset_key(spec.key): io_manager} if io_manager else {}
    changes = {
        "node_def": op.with_replaced_properties(op.name, ins=ins, outs=outs),
        "keys_by_input_name": {**known, **added},
        "specs": [spec],
        "can_subset": True,
        "check_specs_by_output_name": outputs,
        "selected_asset_check_keys": {check.key for check in checks},
        "resource_defs": {**asset.resource_defs, **managers},
    }
    return type(asset).dagster_internal_init(**asset.get_attributes_dict() | changes)


def _by_output_name(specs: Sequence[dg.AssetCheckSpec]) -> dict[str, dg.AssetCheckSpec]:
    outputs: dict[str, dg.AssetCheckSpec] = {}
    for spec in specs:
        name = f"check_{re.sub(r'[^A-Za-z0-9_]', '_', spec.name)}"
        while name in outputs:
            name += "_"
        outputs[name] = spec
    return outputs
