"""Checks a table once more where its build may not have been committed when it was judged.

A run that has one process for all its steps tears its resources down only after the last of them. Other executors start
the next step as soon as one has succeeded, which is before its teardown.
"""

import time
from functools import partial

import dagster as dg

from contracts_dagster.checks.auditor import Work
from contracts_dagster.orchestration import check_results, judging
from contracts_dagster.orchestration.bindings import Binding, check_op_name
from contracts_dagster.orchestration.event_log import runs
from contracts_dagster.orchestration.event_log.ledger import Ledger
from contracts_dagster.orchestration.internals import resources, steps
from contracts_dagster.orchestration.internals.teardowns import after_teardown

_LONGEST_WAIT, _BETWEEN_LOOKS = 3600, 0.5
"""In seconds."""


def check_after_commit(context: dg.OpExecutionContext, binding: Binding) -> None:
    """For the step that builds the asset."""
    running = {} if binding.publishes else steps.resources_of_build(context)
    if late := [key for key, it in running.items() if resources.may_have_own_teardown(it)]:
        start = Ledger(context.instance).state(binding.key).head
        after_teardown(context, binding.key, partial(_check_again, context, binding, min(late), start))


def _check_again(context: dg.OpExecutionContext, binding: Binding, resource: str, start: int) -> None:
    _await_checks(context, binding)
    steps.forget_resources(context)
    work = _judged_since(context, binding, start)
    audits = judging.judge(context, binding, work, reading=steps.run_partitions(context))
    # A teardown may well remove the data, as that of a database in memory does. That is no breach.
    read = (it for it in audits if it.rows is not None)
    if changed := [it for it in read if any(check.blocks != (check.name in it.failing) for check in it.checks)]:
        context.log.warning(
            f"{binding.asset} gives other results now that the resource {resource} is torn down, so its checks and its "
            "children in this run saw other data. Commit before the asset's function returns."
        )
        for audit in changed:
            judging.record(context, binding, audit, "check")
        check_results.show(context, binding, changed)


def _await_checks(context: dg.OpExecutionContext, binding: Binding) -> None:
    """Those that have begun in another process may have read the table already. Later ones see what was committed."""
    name, here, until = check_op_name(binding), steps.steps_of_process(context), time.monotonic() + _LONGEST_WAIT
    while time.monotonic() < until:
        elsewhere = runs.running_steps(context.instance, context.run.run_id) - here
        if not any(step == name or step.startswith(f"{name}_to_") for step in elsewhere):
            return
        time.sleep(_BETWEEN_LOOKS)


def _judged_since(context: dg.OpExecutionContext, binding: Binding, start: int) -> Work:
    """The clauses that have been tried since that position, by the asset's checks or by the guard of a reader."""
    state, work = Ledger(context.instance).state(binding.key), {}
    for key, part in state.parts((steps.run_partitions(context) if binding.partitioned_by else None) or ()):
        tried = part.passed | {name: failure.position for name, failure in part.failures.items()}
        work[key] = [clause for clause in binding.clauses if tried.get(clause.name, 0) > start]
    return {key: clauses for key, clauses in work.items() if clauses}
