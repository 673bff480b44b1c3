"""Why the steps of a run failed: a contract stopped them on purpose, or they crashed."""

from dataclasses import dataclass
from typing import Literal

import dagster as dg

from contracts_dagster.orchestration import internals

STOP = "contracts/stopped"
"""The metadata key on a `Failure` of ours. Its value is the kind of stop."""

Kind = Literal["refused", "breach", "crash"]


@dataclass(frozen=True)
class Stop:
    step: str
    kind: Kind
    """`refused`: the guard held a child back. `breach`: blocking checks failed, or a load was rejected. A verdict
    has been recorded for either. `crash`: anything else, of which no verdict tells."""
    error: str
    """The class of the exception. Its message is left out, since it may quote data or a secret."""


def stops(instance: dg.DagsterInstance, run_id: str) -> list[Stop]:
    """The failed steps of a run. A failed run that has none died from outside: killed, or unable to start."""
    found = []
    for step, error, metadata in internals.step_failures(instance, run_id):
        kind: Kind = "breach" if error == internals.FAILED_CHECKS_ERROR else "crash"
        if STOP in metadata:
            kind = "refused" if metadata[STOP].value == "refused" else "breach"
        found.append(Stop(step, kind, error))
    return found


def stop(kind: Literal["refused", "breach"], description: str) -> dg.Failure:
    """Ends a step on purpose. A retry would meet the same data."""
    return dg.Failure(description, metadata={STOP: kind}, allow_retries=False)
