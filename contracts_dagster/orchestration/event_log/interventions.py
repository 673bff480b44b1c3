"""What people did to get past a contract's breaches, for `contracts log`."""

from typing import Any

from contracts_dagster.orchestration.event_log import incidents, verdicts
from contracts_dagster.orchestration.event_log.instance import open_instance


def overrides_and_mutes(contract_id: str) -> list[dict[str, Any]]:
    """From the instance in DAGSTER_HOME, the newest first, in their JSON form."""
    with open_instance() as instance:
        own = [override for override in verdicts.overrides(instance) if override.contract == contract_id]
        mutes = incidents.read_mutes(instance, contract_id)
    events = [(o.at, "override", o.asset, o.reason, o.user, {"run": o.run_id, "clauses": list(o.clauses)}) for o in own]
    events += [(m.at, "mute", m.asset, m.reason, m.by, {"until": m.until.isoformat()}) for m in mutes]
    return [
        {"kind": kind, "at": at.isoformat(), "asset": asset, "reason": reason, "by": by, **more}
        for at, kind, asset, reason, by, more in sorted(events, key=lambda event: event[0], reverse=True)
    ]
