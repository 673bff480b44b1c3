"""Lets the step that builds an asset run its checks too, and the executor then skip the step of those checks.

Dagster skips a step only when an input is missing, so importing this module extends the method by which executors learn
of a step's events. Under an executor that does not use it, the checks' step starts as usual.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dagster as dg
from dagster._core.definitions.dependency import NodeHandle
from dagster._core.errors import DagsterAssetCheckFailedError
from dagster._core.events import EngineEventData
from dagster._core.execution.plan.active import ActiveExecution
from dagster._core.execution.plan.outputs import StepOutputData, StepOutputHandle

SKIP = "contracts/skip"
"""A metadata key on an engine event. Its value is a step that is not needed if the event's own succeeds."""
_usual_handle_event = ActiveExecution.handle_event


@dataclass(frozen=True)
class StepPair:
    """The step of a run that builds one asset and nothing else, and the step that checks it."""

    step: str
    op: dg.OpDefinition
    checks: dg.AssetsDefinition
    """Those that the run has selected. The step has the name of their op."""
    resources: Mapping[str, dg.ResourceDefinition]
    has_hooks: bool
    executor_config: Mapping[str, Any]

    @property
    def starts_on_output(self) -> bool:
        """Whether the checks' step may start before the asset's has ended."""
        return not (self.executor_config.get("step_dependency_config") or {}).get("require_upstream_step_success", True)


def step_pair(context: dg.OpExecutionContext, key: dg.AssetKey, check_op: str) -> StepPair | None:
    """None unless the run executes both."""
    job, chosen = context.job_def, context.run.step_keys_to_execute
    layer, checker = job.asset_layer, NodeHandle(check_op, None)
    if not (job.has_node_named(check_op) and key in layer.executable_asset_keys):
        return None
    builder = layer.get_op_output_handle(key).node_handle
    if builder.parent or not job.has_node_named(builder.name) or (chosen and not {builder.name, check_op} <= {*chosen}):
        return None
    asset, checks = layer.get_assets_def_for_node(builder), layer.get_assets_def_for_node(checker)
    if not (asset and checks) or checks.keys or {check.asset_key for check in checks.check_keys} != {key}:
        return None
    if not asset.is_materializable or asset.can_subset or len(asset.op.output_defs) > 1:
        return None
    has_hooks = any(job.get_all_hooks_for_handle(node) for node in (builder, checker))
    config = context.get_step_execution_context().resolved_run_config.execution.execution_engine_config
    return StepPair(builder.name, asset.op, checks, job.resource_defs, has_hooks, config)


def _result_name(context: dg.OpExecutionContext) -> str:
    return context.op_def.output_defs[0].name


def has_output(context: dg.OpExecutionContext) -> bool:
    """Whether this try has given the asset's output. Dagster stores it before it asks for the next event."""
    return context.get_step_execution_context().has_seen_output(_result_name(context))


def earlier_output(context: dg.OpExecutionContext) -> dg.DagsterEvent:
    """Lets the next steps start on what an earlier try has stored. Nothing is stored or materialized again."""
    step, name = context.get_step_execution_context(), _result_name(context)
    step.observe_output(name)
    return dg.DagsterEvent.step_output_event(step, StepOutputData(StepOutputHandle(step.step.key, name)))


def engine_event(context: dg.OpExecutionContext, message: str, metadata: Mapping[str, Any]) -> dg.DagsterEvent:
    return dg.DagsterEvent.engine_event(context.get_step_execution_context(), message, EngineEventData(metadata))


def result_event(context: dg.OpExecutionContext, result: dg.AssetCheckEvaluation) -> dg.DagsterEvent:
    """Reports a check's result. Unlike the result itself, it does not fail the step that yields it."""
    return dg.DagsterEvent.asset_check_evaluation(context.get_step_execution_context(), result)


def failed_checks(text: str) -> Exception:
    """The error with which Dagster ends a step whose blocking checks have failed. No retry follows it."""
    return DagsterAssetCheckFailedError(text)


def failed_checks_text(asset: str, names: Sequence[str]) -> str:
    """As Dagster words it."""
    checks = f"{len(names)} blocking asset check{'s' * (len(names) > 1)}"
    return f"{checks} failed with ERROR severity:\n{asset}: {','.join(names)}"


def _handle_event(self: ActiveExecution, dagster_event: dg.DagsterEvent) -> None:
    event, step = dagster_event, dagster_event.step_key or ""
    unneeded: dict[str, str] = vars(self).setdefault("_unneeded_after", {})
    if event.is_step_skipped and step in unneeded.values() and step in self._pending_skip:
        # A run worker that resumes a run replays its events, and Dagster refuses a skip among them.
        self._pending_skip.remove(step)
        self._skipped.add(step)
        return
    _usual_handle_event(self, event)
    if event.is_engine_event and event.event_specific_data and SKIP in event.engine_event_data.metadata:
        unneeded[step] = str(event.engine_event_data.metadata[SKIP].value)
    elif event.is_step_success and (checks := unneeded.get(step, "")) in self._pending:
        del self._pending[checks]
        self._pending_skip.append(checks)
        self._skipped_deps[checks] = [f"none, its checks have run in the step {step}"]
        # Children wait for these.
        for output in self.get_step_by_key(checks).step_outputs:
            self.mark_step_produced_output(StepOutputHandle(checks, output.name))


ActiveExecution.handle_event = _handle_event  # type: ignore[method-assign]
