"""What people ask of the sensor. `contracts incidents` writes these to the event log, and the next tick reads them."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, kw_only=True)
class IncidentRequest:
    incident: str
    contract: str
    asset: str
    at: datetime
    reason: str
    by: str | None = None


@dataclass(frozen=True, kw_only=True)
class Mute(IncidentRequest):
    """Holds back an incident's alerts, except for its resolution."""

    until: datetime


@dataclass(frozen=True, kw_only=True)
class Closure(IncidentRequest):
    """Ends an incident that no verdict will end, such as one on a partition that was deleted."""


@dataclass(frozen=True, kw_only=True)
class Drill:
    """A test page."""

    id: str
    route: str
    """A channel's name, or a contract's id."""
    at: datetime
    expires: datetime
    """A sensor that starts after this does not send it: nobody is waiting for it any more."""
    by: str | None = None


def active_mutes(oldest_first: Iterable[Mute], now: datetime) -> dict[str, Mute]:
    """By incident. A later mute replaces an earlier one."""
    return {id_: mute for id_, mute in {mute.incident: mute for mute in oldest_first}.items() if mute.until > now}


Request = Mute | Closure | Drill
REQUEST_TYPES: dict[str, type[Request]] = {
    "contracts/mute": Mute,
    "contracts/closure": Closure,
    "contracts/drill": Drill,
}
"""By the metadata key under which each is stored."""
