"""Runs an asset's checks in the step that builds it. Their own step is then skipped, unless it has to fail."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from contracts_dagster.orchestration.bindings import Binding
from contracts_dagster.orchestration.event_log import runs
from contracts_dagster.orchestration.event_log.packing import cut_to
from contracts_dagster.orchestration.guard.check_steps import run_checks
from contracts_dagster.orchestration.inlining import inlined
from contracts_dagster.orchestration.internals import inlining, subsets


def build_and_check(context: dg.OpExecutionContext, binding: Binding, build: Iterator[Any]) -> Iterator[Any]:
    """The asset's step. `build` is lazy."""
    if (pair := inlined(context, binding)) is None:
        yield from build
    # It died in its checks. To build it again would double what it appends, and undo a repair by hand.
    elif runs.built_earlier(context.instance, context.run, pair.step, retried=context.retry_number > 0):
        message = f"An earlier try built {binding.asset}, so only its checks run again. To rebuild it, materialize it."
        yield inlining.engine_event(context, message, {runs.CHECKING: runs.EARLIER})
        yield inlining.earlier_output(context)
    else:
        yield from build
        if inlining.has_output(context):
            yield from _check(context, binding, pair.checks)


def _check(context: dg.OpExecutionContext, binding: Binding, checks: dg.AssetsDefinition) -> Iterator[dg.DagsterEvent]:
    yield inlining.engine_event(context, f"Checking {binding.asset} against its contract.", {runs.CHECKING: "now"})
    own_step, failed = checks.op.name, []
    try:
        for event in run_checks(subsets.Narrowed(context, checks), binding, repeatable=True):
            if isinstance(event, dg.AssetCheckEvaluation):
                failed += [event.check_name] if subsets.fails_step(checks, event) else []
                yield inlining.result_event(context, event)
    except Exception as error:  # noqa: BLE001 - the asset is built, and the checks' own step fails if it meets the same
        context.log.warning(f"Its checks could not run here ({type(error).__name__}), and are left to {own_step}.")
        return
    if failed:
        message = f"{binding.asset} breaks its contract, so {own_step} will fail."
        words = cut_to(inlining.failed_checks_text(binding.asset, failed))
        yield inlining.engine_event(context, message, {runs.FAILED_CHECKS: words})
    else:
        message = f"{binding.asset} is checked, so {own_step} need not run."
        yield inlining.engine_event(context, message, {inlining.SKIP: own_step})


def check_or_fail(context: dg.OpExecutionContext, binding: Binding) -> Iterator[Any]:
    """The checks' own step. What the asset's step has found is not looked for again."""
    pair = inlined(context, binding)
    if pair and (failed := runs.failed_checks(context.instance, context.run.run_id, pair.step)):
        raise inlining.failed_checks(failed)
    yield from run_checks(context, binding)
