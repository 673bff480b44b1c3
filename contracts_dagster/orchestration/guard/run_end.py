"""Fails a run at its end, for a step that held some of its assets and must succeed for the sake of the others.

Dagster abandons every child of a failed step, and a step of our own could not be in every selection. But a
DagsterError from a resource's teardown fails the run after all its steps, and is shown as the run's error.
"""

from collections.abc import Iterator

import dagster as dg

from contracts_dagster.orchestration.event_log.packing import cut_to
from contracts_dagster.orchestration.internals import subsets

KEY = "CONTRACTS_HELD"
"""Resources are torn down in the reverse order of their keys, and an error skips the rest. Capitals sort first."""


class AssetsHeldError(dg.DagsterError):
    """Some of a run's assets were not built, because of a breach."""


@dg.resource(description="Fails the run at its end, if a breach held some of the assets of a step that succeeded.")
def held_assets() -> Iterator[list[str]]:
    refusals: list[str] = []
    yield refusals
    if refusals:
        raise AssetsHeldError(cut_to("\n\n".join(refusals)))


def fail_later(context: dg.OpExecutionContext, words: str) -> bool:
    """False where the run's executor would not notice."""
    refusals = subsets.resource_of(context, KEY)
    if refusals is None or not subsets.sees_teardown_errors(context):
        return False
    refusals.append(words)
    return True
