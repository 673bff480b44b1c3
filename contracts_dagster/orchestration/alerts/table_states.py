"""The ledger as the sensor reads it. One table whose record is damaged, or from a later release, stops no page."""

import dagster as dg

from contracts_dagster.model import ContractError, Verdict
from contracts_dagster.model.ledger.state import TableState
from contracts_dagster.orchestration.event_log.ledger import Ledger, Replay


def readable_state(instance: dg.DagsterInstance, key: dg.AssetKey) -> TableState | None:
    try:
        return Ledger(instance, checkpoints=False).state(key)
    except (ContractError, ValueError):
        return None


def counts(replay: Replay, key: dg.AssetKey, position: int, verdict: Verdict) -> bool:
    """Where it is not known which write a verdict judged, a failure counts and a pass does not."""
    try:
        return replay.counts(key, position, verdict)
    except (ContractError, ValueError):
        return any(outcome.breached for outcome in verdict.outcomes)
