"""Takes over from other sensors when a code location is renamed, split or merged.

Each sensor has its own journal. An asset belongs to one code location, so what another journal holds about an asset
that is monitored here has been left behind: its incidents, who was told of them, their mutes and unsent alerts.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice

import dagster as dg

from contracts_dagster.incidents.incident import NOT_MONITORED, Incident, stable_id
from contracts_dagster.incidents.state import Cursor, JournalEntry, TrackerState, UnsentAlert
from contracts_dagster.orchestration.alerts.table_states import readable_state
from contracts_dagster.orchestration.event_log import events, journal
from contracts_dagster.orchestration.event_log.incidents import SILENCE

_RECENT_ENTRIES = 200
_SAMPLED = 16


@dataclass(frozen=True)
class Handover:
    instance: dg.DagsterInstance
    others: Mapping[int, JournalEntry]
    """The last entry of each other journal, by its storage id, newest first."""

    @classmethod
    def to(cls, instance: dg.DagsterInstance, name: str | None) -> "Handover":
        return cls(instance, {id_: it for id_, it in journal.last_entries(instance) if it.cursor.journal != name})

    def journal_for(self, assets: str) -> str:
        """For a sensor without a cursor: the journal that had the same assets, or else a name for a new one."""
        for id_, entry in self.others.items():
            # After another sensor's assets have changed, some of these may have been with that one for a time.
            if entry.assets == assets and all(other.cursor.handover < id_ for other in self.others.values()):
                return entry.cursor.journal
        taken = events.observation_ids(self.instance, journal.JOURNAL)
        return stable_id(assets, max(taken.values())) if assets in taken else assets

    def succeeded(self, monitors: Collection[str], entry_id: int) -> bool:
        """Whether another sensor has taken over some of these assets since this entry of their journal."""
        fingerprints = set(map(stable_id, monitors))
        return any(
            entry.cursor.handover >= entry_id and fingerprints.intersection(entry.sample)
            for entry in self.others.values()
        )

    def take(
        self, monitors: Collection[str], cursor: Cursor, state: TrackerState
    ) -> tuple[Cursor, TrackerState, list[UnsentAlert]]:
        """Also returns the alerts that are still to be sent."""
        state, alerts = self._release(monitors, state, cursor.handover), []
        resumed, donors = dict(cursor.resumed), dict(cursor.donors)
        for id_, entry in self.others.items():
            busy = {incident.asset for incident in state.incidents}
            left = [i for i in entry.state.incidents if i.asset in monitors and self._is_left(i.id, id_, state)]
            taken = [incident for incident in left if incident.asset not in busy]
            unsent = self._unsent(id_, entry, monitors, state)
            alerts += unsent
            resumed |= {i.asset: _read_to(entry.cursor, i.asset) for i in taken}
            donors |= {entry.cursor.journal: id_} if taken else {}
            state = replace(
                _with_incidents(state, entry.state, taken),
                awaited={a: since for a, since in entry.state.awaited.items() if a in monitors} | dict(state.awaited),
                notices=tuple(dict.fromkeys([*state.notices, *entry.state.notices])),
                inherited=(*state.inherited, *(i.id for i in left), *(it.routed.alert.id for it in unsent)),
            )
        # The other sensor has ticked first, and ended the incident. The asset's history opens it again.
        busy = {incident.asset for incident in state.incidents}
        resumed |= {asset: 0 for asset in self._given_up() if asset in monitors and asset not in busy}
        # It may have stopped before it had read of a failure. A new sensor reads every asset's history anyway.
        unread = (asset for asset in monitors if self.others and not cursor.history and asset not in {*busy, *resumed})
        resumed |= {asset: 0 for asset in unread if self._may_be_broken(asset)}
        cursor = replace(cursor, resumed=resumed, donors=donors, handover=max(self.others, default=0))
        if resumed and not cursor.history:
            cursor = replace(cursor, history=("", 0), only_resumed=True)
        return cursor, state, alerts

    def take_dropped(
        self, monitors: Collection[str], state: TrackerState, now: datetime
    ) -> tuple[TrackerState, list[UnsentAlert]]:
        """From a sensor that had some of these assets and has stopped: what no other has taken since. The contract
        was removed in the same move, so the tracker ends its incidents."""
        fingerprints, alerts = set(map(stable_id, monitors)), []
        for id_, entry in self._stopped(now):
            shared = fingerprints.intersection(entry.sample) or any(i.asset in monitors for i in entry.state.open)
            if shared:
                busy = {*monitors, *(incident.asset for incident in state.open)}
                left = [i for i in entry.state.open if i.asset not in busy and self._is_left(i.id, id_, state)]
                alerts += (unsent := self._unsent(id_, entry, None, state))
                ids = (*state.inherited, *(i.id for i in left), *(it.routed.alert.id for it in unsent))
                state = replace(_with_incidents(state, entry.state, left), inherited=ids)
        return state, alerts

    def abandoned(self, incident_id: str, state: TrackerState, now: datetime) -> TrackerState | None:
        """The state of the sensor that left this incident open when it stopped."""
        for id_, entry in self._stopped(now):
            if any(i.id == incident_id for i in entry.state.open) and self._is_left(incident_id, id_, state):
                return entry.state
        return None

    def _may_be_broken(self, asset: str) -> bool:
        """Whether a check fails, or the last run that was to build it has not."""
        key = dg.AssetKey(asset.split("/"))
        if (state := readable_state(self.instance, key)) is None:
            return True
        planned = events.latest_attempt(self.instance, key)
        parts = [part for _, part in state.parts()]
        failed = any(b.stage == "failed" and b.until is None for part in parts for b in part.builds)
        unbuilt = planned is not None and planned[1] > state.whole.materialization
        return failed or unbuilt or any(not it.skipped for part in parts for it in part.failures.values())

    def _stopped(self, now: datetime) -> list[tuple[int, JournalEntry]]:
        return [(id_, entry) for id_, entry in self.others.items() if now - entry.at > SILENCE]

    def _is_left(self, item: str, entry_id: int, state: TrackerState) -> bool:
        """Whether no sensor has taken this incident or alert from that entry."""
        later = (entry.state for id_, entry in self.others.items() if id_ > entry_id)
        return not any(item in it.inherited for it in (state, *later))

    def _release(self, monitors: Collection[str], state: TrackerState, since: int) -> TrackerState:
        """Without the incidents that have gone to another sensor with their asset. They are not over."""
        theirs = {incident.id for id_, entry in self.others.items() if id_ > since for incident in entry.state.open}
        gone = {incident.id for incident in state.open if incident.asset not in monitors and incident.id in theirs}
        return replace(
            state,
            open=tuple(incident for incident in state.open if incident.id not in gone),
            told={id_: channels for id_, channels in state.told.items() if id_ not in gone},
            muted={id_: until for id_, until in state.muted.items() if id_ not in gone},
            inherited=tuple(id_ for id_ in state.inherited if id_ not in gone),
        )

    def _unsent(
        self, entry_id: int, entry: JournalEntry, assets: Collection[str] | None, state: TrackerState
    ) -> list[UnsentAlert]:
        """About these assets, or about any."""
        found = journal.unsent(self.instance, entry.cursor.journal, entry.backlogs(entry_id), entry_id)
        wanted = (it for it in found if assets is None or it.routed.alert.asset in assets)
        return [it for it in wanted if self._is_left(it.routed.alert.id, entry_id, state)]

    def _given_up(self) -> Iterator[str]:
        for entry in self.others.values():
            for written in islice(journal.entries(self.instance, entry.cursor.journal), _RECENT_ENTRIES):
                if NOT_MONITORED in written.text:
                    yield from (it.asset for it in written.changes().resolved if it.resolution == NOT_MONITORED)


def sample_of(assets: Collection[str]) -> tuple[str, ...]:
    return tuple(sorted(map(stable_id, assets))[:_SAMPLED])


def follow_donors(instance: dg.DagsterInstance, cursor: Cursor, state: TrackerState) -> tuple[Cursor, TrackerState]:
    """Both sensors may have ticked at once. If the other has announced the end of an incident that goes on here, it
    is announced again."""
    inherited = {incident.id for incident in state.open} & set(state.inherited)
    donors, ended = dict(cursor.donors) if inherited else {}, set()
    for name, after in donors.items():
        for written in journal.entries(instance, name, after=after):
            donors[name] = written.id
            if NOT_MONITORED in written.text:
                ended |= {incident.id for incident in written.changes().resolved} & inherited
    told = {id_: channels for id_, channels in state.told.items() if id_ not in ended}
    return replace(cursor, donors=donors), replace(state, told=told)


def _with_incidents(state: TrackerState, other: TrackerState, taken: Collection[Incident]) -> TrackerState:
    ids = {incident.id for incident in taken}
    return replace(
        state,
        open=(*state.open, *(incident for incident in other.open if incident.id in ids)),
        deferred=(*state.deferred, *(it for it in other.deferred if it.incident.id in ids)),
        told={**state.told, **{id_: channels for id_, channels in other.told.items() if id_ in ids}},
        muted={**state.muted, **{id_: until for id_, until in other.muted.items() if id_ in ids}},
    )


def _read_to(cursor: Cursor, asset: str) -> int:
    """The last event of this asset that the other sensor had read."""
    if cursor.history and (asset in cursor.resumed or not cursor.only_resumed) and asset >= cursor.history[0]:
        return max(cursor.resumed.get(asset, 0), cursor.history[1] if asset == cursor.history[0] else 0)
    return cursor.positions[events.OBSERVATIONS].head
