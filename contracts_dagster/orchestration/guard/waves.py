"""Runs a guarded step."""

from collections.abc import Iterator
from typing import Any

from contracts_dagster.orchestration.guard.outputs import build
from contracts_dagster.orchestration.guard.refusals import refusal
from contracts_dagster.orchestration.guard.step import Step
from contracts_dagster.orchestration.internals.ops import Compute


def run_step(step: Step, context: Any, compute: Compute) -> Iterator[Any]:
    """`context` is of the class that the user's function asks for."""
    building = step.context.selected_asset_keys
    if held := step.holds(building):
        raise refusal(held.values())
    yield from build(step, building, compute(context))
    if step.affected:
        raise refusal(step.affected.values())
