"""Checks a table once more where its build may not have been committed when its checks ran.

A run that has one process for all its steps tears its resources down only after the last of them.
"""

import dagster as dg

from contracts_dagster.orchestration import check_results, judging
from contracts_dagster.orchestration.bindings import Binding
from contracts_dagster.orchestration.event_log.instance import after_teardown
from contracts_dagster.orchestration.guard import run_end
from contracts_dagster.orchestration.guard.check_steps import judge_selected
from contracts_dagster.orchestration.internals import resources, steps


def check_after_commit(context: dg.OpExecutionContext, binding: Binding) -> None:
    running = steps.resources_of_build(context, binding.key)
    if late := [key for key, it in running.items() if key != run_end.KEY and resources.has_own_teardown(it)]:
        after_teardown(context.instance, context.run.run_id, lambda: _check_again(context, binding, min(late)))


def _check_again(context: dg.OpExecutionContext, binding: Binding, resource: str) -> None:
    steps.forget_resources(context)
    audits, _ = judge_selected(context, binding)
    # A teardown may well remove the data, as that of a database in memory does. That is no breach.
    read = [it for it in audits if it.rows is not None and all(check.status != "error" for check in it.checks)]
    if changed := [it for it in read if {check.name for check in it.checks if check.blocks} != it.failing]:
        context.log.warning(
            f"{binding.asset} gives other results now that the resource {resource} is torn down, so its checks and its "
            "children in this run saw other data. Commit before the asset's function returns."
        )
        for audit in changed:
            judging.record(context, binding, audit, "check")
        check_results.show(context, binding, changed)
