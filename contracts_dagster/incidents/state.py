"""What the sensor remembers. The cursor holds only positions; all else is in its journal, in the event log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from contracts_dagster.incidents.alert import Alert
from contracts_dagster.incidents.deferral import Deferred
from contracts_dagster.incidents.incident import Incident

_OVERLAP = 200
REMOVED = "the channel was removed"
"""A refusal. The alert is made again if the channel comes back."""
UnfinishedWrite = tuple[str, str, int]
"""An asset, the run that began to write it, and the storage id of the record that says so."""


@dataclass(frozen=True)
class LogPosition:
    """How far one kind of event has been read.

    PostgreSQL can show an event before one with a lower id, so each tick starts where the tick before it started.
    """

    after: int = 0
    head: int = 0
    seen: tuple[int, ...] = ()
    """The ids above `after` that have been read."""

    def moved(self, read: Sequence[int]) -> "LogPosition":
        """After a tick that fetched these ids, new or not."""
        ids = sorted({*self.seen, *read})
        if not read:
            return LogPosition(self.head, self.head) if ids else self
        after = max([self.after, min(self.head, max(read)), *ids[-_OVERLAP - 1 : -_OVERLAP]])
        return LogPosition(after, max(self.head, ids[-1]), tuple(id_ for id_ in ids if id_ > after))


@dataclass(frozen=True, kw_only=True)
class Backlog:
    """Where in the journal a channel's first undelivered alert is."""

    entry: int
    index: int = 0
    not_before: datetime | None = None
    down_since: datetime | None = None
    reported: bool = False
    """Whether the other channels have been told of this outage."""


@dataclass(frozen=True, kw_only=True)
class Cursor:
    journal: str
    """Tells this sensor's entries from those of other code locations."""
    deployed: datetime
    """When the sensor first saw the contracts with these `content_hashes`."""
    content_hashes: Annotated[str, Field(alias="editions")] = ""
    entry: int = 0
    """The storage id of the journal's last entry. A later one was written by a tick that did not end well."""
    clock: datetime | None = None
    """Missed schedules have been looked for up to this time."""
    sweep: tuple[datetime, str] | None = None
    """While a search for them spans several ticks: the time that it goes up to, and the last asset done."""
    history: tuple[str, int] | None = None
    """While the history from before the first tick is being read: the asset, and the last id read of it."""
    positions: Mapping[str, LogPosition] = field(default_factory=dict)
    backlogs: Mapping[str, Backlog] = field(default_factory=dict)
    """By channel, for those that have one."""
    writes: tuple[UnfinishedWrite, ...] = ()
    handover: int = 0
    """The last entry of any other journal when this sensor's assets last changed."""
    resumed: Mapping[str, int] = field(default_factory=dict)
    """While the history is being read: by asset, the id up to which another sensor had read it."""
    only_resumed: bool = False
    """Whether the history of all other assets has been read before."""
    donors: Mapping[str, int] = field(default_factory=dict)
    """The journals that open incidents were taken from, each with the last entry that was read of it."""


@dataclass(frozen=True, kw_only=True)
class LastAlert:
    """What a channel was last sent about an incident."""

    failed: tuple[str, ...]
    at: datetime
    owner: bool = True
    partitions: int = 0
    overdue: bool = False
    affected: tuple[str, ...] = ()
    waiting: bool = False
    """Whether the channel has yet to answer."""
    refusal: str = ""
    """Why the channel did not take it."""
    delivered: datetime | None = None

    @property
    def unconfirmed(self) -> bool:
        """Older entries do not say what became of an alert."""
        return not (self.waiting or self.refusal or self.delivered)

    @property
    def taken(self) -> datetime | None:
        """When the channel last took an alert about the incident. Older entries have only when it was made."""
        return self.at if self.unconfirmed else self.delivered


@dataclass(frozen=True, kw_only=True)
class TrackerState:
    open: tuple[Incident, ...] = ()
    told: Mapping[str, Mapping[str, LastAlert]] = field(default_factory=dict)
    """By incident, then by channel."""
    muted: Mapping[str, datetime] = field(default_factory=dict)
    awaited: Mapping[str, datetime] = field(default_factory=dict)
    """Since when each asset that was never built has been monitored."""
    notices: tuple[str, ...] = ()
    """The ids of the notices of deprecations and restatements that are due and have been sent."""
    deferred: tuple[Deferred, ...] = ()
    inherited: tuple[str, ...] = ()
    """The ids of the incidents and alerts that were taken from other journals, which still hold them."""

    @property
    def incidents(self) -> list[Incident]:
        """Open or deferred."""
        return [*self.open, *(it.incident for it in self.deferred)]

    def answered(self, channel: str, alert: Alert, at: datetime, refusal: str) -> "TrackerState":
        """After a channel has taken an alert, or refused it for good."""
        told = self.told.get(alert.incident or "", {})
        if alert.incident is None or alert.undelivered or (last := told.get(channel)) is None:
            return self
        last = last if refusal else replace(last, delivered=at)
        last = replace(last, waiting=False, refusal=refusal) if alert.at >= last.at else last
        return replace(self, told={**self.told, alert.incident: {**told, channel: last}})

    def queued(self, channel: str, alert: Alert) -> "TrackerState":
        """Given an alert that is still to be sent, of which an older entry does not say so."""
        told = self.told.get(alert.incident or "", {})
        if alert.incident is None or alert.undelivered or (last := told.get(channel)) is None or not last.unconfirmed:
            return self
        return replace(self, told={**self.told, alert.incident: {**told, channel: replace(last, waiting=True)}})

    def dropped(self, channel: str) -> "TrackerState":
        """After a channel has been removed while alerts were waiting for it."""
        told = {id_: dict(channels) for id_, channels in self.told.items()}
        for channels in told.values():
            if channel in channels and channels[channel].waiting:
                channels[channel] = replace(channels[channel], waiting=False, refusal=REMOVED)
        return replace(self, told=told)


@dataclass(frozen=True)
class RoutedAlert:
    alert: Alert
    to: tuple[str, ...]
    """Channels. With none, the alert is only logged."""
    copy_for: tuple[str, ...] = ()
    """If it is a copy for consumers: their channels, including those without a route."""


@dataclass(frozen=True)
class UnsentAlert:
    routed: RoutedAlert
    waiting: tuple[str, ...]
    """Those of its channels that have yet to be sent it."""


@dataclass(frozen=True, kw_only=True)
class DrillReceipt:
    """What became of a test page."""

    drill: str
    channel: str
    outcome: Literal["queued", "delivered", "failed"]
    cause: str = ""


@dataclass(frozen=True, kw_only=True)
class EntryChanges:
    """A journal entry without the state, which is most of it and is needed only from the last entry."""

    resolved: tuple[Incident, ...] = ()
    alerts: tuple[RoutedAlert, ...] = ()
    receipts: tuple[DrillReceipt, ...] = ()
    resolved_in: tuple[int, ...] | None = None
    """The storage ids of the last entries before it that resolve something, newest first. With it the past incidents
    are found without reading the entries in between. The last id is where to go on, and 0 if there are no more."""


@dataclass(frozen=True, kw_only=True)
class JournalEntry(EntryChanges):
    """One write to the journal. It is made before anything in it is sent, so a tick may die at any point."""

    at: datetime
    assets: str
    """A hash of the monitored assets, by which a sensor that has lost its cursor finds its journal."""
    sample: tuple[str, ...] = ()
    """Hashes of a few of them, by which a sensor with other assets can tell that it has succeeded this one."""
    cursor: Cursor
    state: TrackerState

    def backlogs(self, own_id: int) -> dict[str, Backlog]:
        """What was left to send when it had been written."""
        fresh = {channel: Backlog(entry=own_id) for routed in self.alerts for channel in routed.to}
        return fresh | dict(self.cursor.backlogs)
