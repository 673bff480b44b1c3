"""Updates a channel's backlog after a delivery, and reports its refusals and outages to other channels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from contracts_dagster.incidents.alert import Alert, time_text
from contracts_dagster.incidents.delivery import DeliveryResult
from contracts_dagster.incidents.notices import undelivered
from contracts_dagster.incidents.state import Backlog, DrillReceipt, RoutedAlert

LONG_OUTAGE = timedelta(minutes=15)
"""A channel that is down for this long is reported like a refusal. Its alerts are still kept."""


@dataclass(frozen=True)
class QueuedAlert:
    entry: int
    index: int
    alert: Alert


@dataclass(frozen=True)
class AlertQueue:
    waiting: Sequence[QueuedAlert]
    rest: int | None = None
    """The first journal entry that was not read, if any."""


@dataclass
class BacklogUpdate:
    backlog: Backlog | None = None
    faults: list[str] = field(default_factory=list)
    """Each fails the tick."""
    notices: list[RoutedAlert] = field(default_factory=list)
    receipts: list[DrillReceipt] = field(default_factory=list)


def update_backlog(
    channel: str,
    backlog: Backlog,
    queue: AlertQueue,
    done: DeliveryResult,
    now: datetime,
    backups: Callable[[str, Alert], tuple[str, ...]],
) -> BacklogUpdate:
    result = BacklogUpdate()

    def report(alert: Alert, trouble: str, cause: str) -> None:
        if alert.test:
            result.receipts.append(DrillReceipt(drill=alert.id, channel=channel, outcome="failed", cause=cause))
        elif not alert.undelivered:  # Two broken channels must not tell each other of it for ever.
            result.notices.append(RoutedAlert(undelivered(alert, channel, trouble, now), backups(channel, alert)))

    for item, refusal in zip(queue.waiting, done.outcomes, strict=False):
        if refusal:
            result.faults.append(f"The channel {channel} refused an alert ({refusal.cause}): {item.alert.summary}")
            report(item.alert, f"refused an alert ({refusal.cause})", f"it refused the page ({refusal.cause})")
        elif item.alert.test:
            result.receipts.append(DrillReceipt(drill=item.alert.id, channel=channel, outcome="delivered"))
    left = queue.waiting[len(done.outcomes) :]
    if not left:
        result.backlog = None if queue.rest is None else Backlog(entry=queue.rest)
        return result
    kept = Backlog(entry=0) if done.outcomes else backlog
    kept = replace(kept, entry=left[0].entry, index=left[0].index, not_before=None)
    if blocker := done.blocker:
        since = kept.down_since or now
        lasting = blocker.kind == "misconfigured" or now - since >= LONG_OUTAGE
        trouble = f"has taken no alert since {time_text(since)}: {blocker.cause}"
        if lasting:
            result.faults.append(f"The channel {channel} {trouble}. Its alerts are kept, and tried at each tick.")
        if lasting and not kept.reported:
            report(left[0].alert, trouble, blocker.cause)
        wait = now + timedelta(seconds=blocker.retry_after) if blocker.retry_after else None
        kept = replace(kept, down_since=since, reported=lasting, not_before=wait)
    result.backlog = kept
    return result
