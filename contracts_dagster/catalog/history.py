"""What a Dagster instance knows of the contracts, as plain values."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import TypeVar

from contracts_dagster.incidents.incident import Incident
from contracts_dagster.incidents.requests import Mute
from contracts_dagster.model import Contract, Override, Verdict, Version
from contracts_dagster.model.ledger.state import TableState

AssetGraph = Mapping[str, Sequence[str]]
"""The parents of each asset. Keys are spelled `a/b/c`."""
_Record = TypeVar("_Record", Verdict, Incident, Override)


@dataclass(frozen=True, kw_only=True)
class History:
    since: datetime
    """The start of the period that rates and plots cover. Older verdicts only give a clause's last outcome."""
    verdicts: Sequence[Verdict] = ()
    """Those of each asset in the order in which they were recorded."""
    incidents: Sequence[Incident] = ()
    overrides: Sequence[Override] = ()
    mutes: Sequence[Mute] = ()
    loads: Mapping[str, Sequence[datetime]] = field(default_factory=dict)
    """By asset, when it was materialized, oldest first."""
    states: Mapping[str, TableState] = field(default_factory=dict)
    """By asset, the state of its table now: the same that the guard goes by."""

    def of(self, contract: Contract) -> "History":
        """The part that is about this major."""
        verdicts, all_incidents, overrides = self._by_major
        incidents = [i for i in all_incidents.get(contract.key, []) if not i.resolved_at or i.resolved_at >= self.since]
        return replace(
            self,
            verdicts=verdicts.get(contract.key, []),
            incidents=sorted(incidents, key=lambda incident: incident.opened_at, reverse=True),
            overrides=[override for override in overrides.get(contract.key, []) if override.at >= self.since],
            mutes=[mute for mute in self.mutes if mute.contract == contract.id],
        )

    @cached_property
    def recent(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if verdict.at >= self.since]

    @cached_property
    def assets(self) -> dict[str, str]:
        """For one major: by object, the asset that its latest verdict names."""
        return {verdict.object: verdict.asset for verdict in sorted(self.verdicts, key=lambda verdict: verdict.at)}

    def state_of(self, table: str) -> TableState:
        return self.states.get(self.assets.get(table, "")) or TableState()

    def loads_of(self, table: str) -> Sequence[datetime]:
        return self.loads.get(self.assets.get(table, ""), ())

    @cached_property
    def _by_major(self) -> tuple[dict[str, list[Verdict]], dict[str, list[Incident]], dict[str, list[Override]]]:
        return _grouped(self.verdicts), _grouped(self.incidents), _grouped(self.overrides)


def _grouped(entries: Iterable[_Record]) -> dict[str, list[_Record]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[f"{entry.contract}@{Version.parse(entry.version).major}"].append(entry)
    return dict(groups)
