"""Runs code in a step's process once its resources are torn down.

Dagster logs no event then, so importing this module extends the method that tears them down.
"""

from collections.abc import Callable, Hashable, Iterator

import dagster as dg
from dagster._core.execution.context_creation_job import PlanExecutionContextManager

_usual_shutdown = PlanExecutionContextManager.shutdown_context
_waiting: dict[int, dict[Hashable, Callable[[], None]]] = {}
"""By what all the steps that share their resources have in common."""


def after_teardown(context: dg.OpExecutionContext, name: Hashable, action: Callable[[], None]) -> None:
    """It replaces an earlier action of that name."""
    _waiting.setdefault(id(context.get_step_execution_context().plan_data), {})[name] = action


def _shutdown_context(self: PlanExecutionContextManager) -> Iterator[dg.DagsterEvent]:
    context = self.get_context()
    try:
        yield from _usual_shutdown(self)
    finally:
        for action in _waiting.pop(id(context.plan_data), {}).values() if context else ():
            action()


PlanExecutionContextManager.shutdown_context = _shutdown_context  # type: ignore[assignment, method-assign]
