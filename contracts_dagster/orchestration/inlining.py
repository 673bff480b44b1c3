"""Whether an asset's step can run the asset's checks too. That saves a process, or a pod.

The checks are left to their own step wherever they could see other data from inside the asset's, or would change what
happens around it. It is decided in the run, since only that knows its resources, hooks, config and selection.
"""

import inspect
from collections.abc import Iterable
from typing import Any

import dagster as dg

from contracts_dagster.model import reachable
from contracts_dagster.orchestration.bindings import Binding, check_op_name
from contracts_dagster.orchestration.code_names import mentions
from contracts_dagster.orchestration.internals import ops, resources
from contracts_dagster.orchestration.internals.inlining import StepPair, step_pair

TAG = "contracts/inline"
"""An op tag: "false" leaves the asset's checks to their own step."""
_EXECUTOR_TAGS = ("dagster-", "ecs/", "dagster/concurrency_key")
"""They choose an op's image, queue, machine or slot."""
_RUN_SCOPED = {"run_id", "get_identifier", "get_output_identifier", "get_run_scoped_output_identifier"}


def inlined(context: dg.OpExecutionContext, binding: Binding) -> StepPair | None:
    """The run's steps that build and check the asset, if the first can do the work of both. Either may ask."""
    pair = step_pair(context, binding.key, check_op_name(binding))
    # No child waits for checks that block nothing, so none may be lost with a step that dies in them.
    if pair is None or not any(spec.blocking for spec in pair.checks.check_specs):
        return None
    return pair if _runs_like_its_checks(pair) and _leaves_data_ready(binding, pair) else None


def _runs_like_its_checks(pair: StepPair) -> bool:
    tags = pair.op.tags
    if tags.get(TAG, "").lower() == "false" or any(tag.startswith(_EXECUTOR_TAGS) for tag in tags):
        return False
    if pair.has_hooks or pair.starts_on_output or pair.checks.op.name in str(pair.executor_config):
        return False
    return ops.pool_of(pair.checks.op) in (None, ops.pool_of(pair.op))


def _leaves_data_ready(binding: Binding, pair: StepPair) -> bool:
    """Whether the data can be read as it will stay, as soon as the output is stored."""
    given, managers = pair.resources, ops.io_manager_keys(pair.op)
    asked = {*pair.op.required_resource_keys, *managers}
    # What reaches its database in another way may keep it open, or locked, until the process ends.
    if not binding.pooled <= asked:
        return False

    def needs(key: str) -> Iterable[str]:
        return resources.needed_by(given[key]) if key else asked

    # If the step died in its checks, children would look for the value under the id of the run that resumes it.
    if any(_goes_by_run(given[key]) for key in managers):
        return False
    return all(resources.is_passive(given[key]) for key in reachable("", needs) if key)


def _goes_by_run(manager: Any) -> bool:
    bases = getattr(resources.started_class(manager), "__mro__", ())
    own = (base for base in bases if base.__module__.partition(".")[0] not in ("dagster", "pydantic", "builtins"))
    return mentions([it for base in own for it in vars(base).values() if inspect.isroutine(it)], _RUN_SCOPED)
