"""Sends each channel's waiting alerts in order, all channels at once, and stops on time."""

import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from contracts_dagster.incidents.alert import Alert
from contracts_dagster.incidents.channel import Channel, SendFailure

RETRY_PAUSES = (0.25, 1.0)
"""Seconds before each further attempt within one tick. After these the alert waits for the next tick."""


@dataclass
class DeliveryResult:
    """How far one channel got."""

    outcomes: list[SendFailure | None] = field(default_factory=list)
    """For each finished alert, in order: None if it was accepted, or its refusal."""
    blocker: SendFailure | None = None
    """What stopped the next alert."""


def deliver(queues: Mapping[str, tuple[Channel, Sequence[Alert]]], seconds: float) -> dict[str, DeliveryResult]:
    """Returns within `seconds` and one time-out, whatever the servers do."""
    deadline = time.monotonic() + seconds
    progress = {name: DeliveryResult() for name in queues}
    # Daemon threads, because a server that answers a byte at a time defeats every socket time-out.
    threads = {
        name: threading.Thread(target=_drain, args=(*queue, progress[name], deadline), daemon=True)
        for name, queue in queues.items()
    }
    for thread in threads.values():
        thread.start()
    results = {}
    for name, thread in threads.items():
        thread.join(max(deadline + queues[name][0].timeout - time.monotonic(), 0))
        stuck = SendFailure("down", "no answer in time") if thread.is_alive() else None
        results[name] = DeliveryResult([*progress[name].outcomes], stuck or progress[name].blocker)
    return results


def _drain(channel: Channel, alerts: Sequence[Alert], progress: DeliveryResult, deadline: float) -> None:
    pause = 0.0
    for alert in alerts[: channel.burst]:
        retries = iter(RETRY_PAUSES)
        while True:
            if time.monotonic() + pause >= deadline:
                return
            time.sleep(pause)
            failure = channel.send(alert)
            if failure is None or failure.kind == "refused":
                break
            progress.blocker = failure
            if failure.kind == "misconfigured" or (retry := next(retries, None)) is None:
                return
            pause = max(retry, channel.pause, failure.retry_after or 0)
        progress.blocker, pause = None, channel.pause
        progress.outcomes.append(failure)
