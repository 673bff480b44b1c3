"""A stretch of time during which one asset broke its contract."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Literal

IncidentSeverity = Literal["error", "warning"]

# The names of breaches that have no clause. A check's name cannot hold a colon.
LATE = "load:late"
DIED = "run:died"
UNREADABLE = "verdict:unreadable"

WHOLE_TABLE = ""
"""The partition key that means the whole table."""


@dataclass(frozen=True, kw_only=True)
class Breach:
    name: str
    """A check's name, or one of the names above."""
    message: str
    """Of the latest failure, like `value` and `run_id`."""
    partitions: Mapping[str, int]
    """Where it fails, each with the storage id of the event that said so."""
    value: int | float | None = None
    published: bool = True
    """False where the load did not reach the table. Only a new load clears that."""
    blocking: bool = False
    consumer: str | None = None
    """Set for a consumer's own rule."""
    run_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class Incident:
    """An asset has at most one open incident for its errors and one for its warnings, so that a lasting warning
    neither keeps a page open nor counts towards the time to repair."""

    id: str
    contract: str
    version: str
    object: str
    asset: str
    severity: IncidentSeverity
    opened_at: datetime
    breaches: tuple[Breach, ...] = ()
    """What fails now. Empty once it is resolved."""
    failed: tuple[str, ...] = ()
    """Everything that has failed since it opened."""
    resolved_at: datetime | None = None
    resolution: str = ""
    """Why it ended, if not by a repair."""

    @property
    def failing(self) -> tuple[str, ...]:
        return tuple(sorted({breach.name for breach in self.breaches}))

    @property
    def time_to_repair(self) -> timedelta | None:
        return self.resolved_at - self.opened_at if self.resolved_at else None


def stable_id(*parts: object) -> str:
    """A hash of the parts, so that work which is repeated after a crash gives the same id."""
    return sha256("\n".join(map(str, parts)).encode(errors="replace")).hexdigest()[:12]
