"""Maps the channel names in contracts and consumer files to the channels of a deployment."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from contracts_dagster.incidents.channel import Channel
from contracts_dagster.incidents.incident import Breach, Incident
from contracts_dagster.incidents.monitor import Monitor, by_major
from contracts_dagster.incidents.state import LastAlert, RoutedAlert, UnsentAlert
from contracts_dagster.model import Contract, ContractError, Place, Problem, nearest, refusal

FALLBACK = "*"
LOG = ""
"""The sensor's log, which hears of every incident. An audience that starts with a space is a name without a route."""
_PLACE = Place("enforce(channels=...)")


@dataclass(frozen=True)
class Audience:
    breaches: tuple[Breach, ...]
    owner: bool


class Routes:
    def __init__(self, channels: Mapping[str, Channel] | None) -> None:
        self.channels = _valid(channels)
        # Several names may lead to one place, which should hear each thing once and has one rate limit.
        first: dict[object, str] = {}
        self._queues = {name: first.setdefault(c.destination, name) for name, c in self.channels.items()}

    def route(self, name: str) -> str | None:
        return self._queues.get(name) or self._queues.get(FALLBACK)

    def is_removed(self, audience: str) -> bool:
        return audience != LOG and not audience.startswith(" ") and audience not in self.channels

    def routed(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, map(self.route, names))))

    def of_owner(self, contract: Contract) -> tuple[str, ...]:
        return self.routed(contract.alert_channels or [FALLBACK])

    def of_owners(self, monitor: Monitor) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for major in monitor.majors for name in self.of_owner(major.contract)))

    def successors(self, told: Mapping[str, LastAlert], monitor: Monitor | None) -> dict[str, LastAlert]:
        """The channels that may be new names for removed ones, each with what was told under the old name."""
        found: dict[str, LastAlert] = {}
        for name, last in sorted(told.items(), key=lambda pair: pair[1].owner):
            if not self.is_removed(name):
                continue
            if monitor is None:
                names = self.routed([name])
            elif last.owner:
                names = self.of_owners(monitor)
            else:
                names = self.routed(it for consumer in monitor.consumers_of(last.failed) for it in consumer.notify)
            found |= dict.fromkeys(names, last)
        return {name: last for name, last in found.items() if name not in told}

    def rerouted(
        self, unsent: Sequence[UnsentAlert], monitors: Mapping[str, Monitor], open_: Collection[str]
    ) -> list[RoutedAlert]:
        """What waits for a removed channel goes to the owner's present ones if it is the owner's, and else to `*`.
        An incident that is still open needs none of that: every channel that has not heard of it is told."""
        # By incident, or a channel could be sent a page again and not its resolution.
        served = defaultdict[str, set[str]](set)
        for routed in (it.routed for it in unsent):
            served[routed.alert.incident or routed.alert.id].update(() if routed.alert.undelivered else routed.to)
        found = []
        for it in unsent:
            alert, removed = it.routed.alert, list(filter(self.is_removed, it.waiting))
            is_owners = removed and alert.incident and not (it.routed.copy_for or alert.undelivered)
            monitor = monitors.get(alert.asset or "") if is_owners else None
            names = self.of_owners(monitor) if monitor else self.routed(removed)
            names = () if alert.incident in open_ and not alert.undelivered else names
            told = {*served[alert.incident or alert.id], *it.routed.to}
            to = (*(name for name in it.waiting if name not in removed), *(name for name in names if name not in told))
            found.append(replace(it.routed, to=to))
        return found

    def audiences(self, incident: Incident, monitor: Monitor) -> dict[str, Audience]:
        """The owner hears of every breach, and a consumer of those in the columns that it uses."""
        heard: dict[str, list[Breach]] = {}
        for breach in incident.breaches:
            names = [name for consumer in monitor.affected_consumers(breach) for name in consumer.notify]
            for channel in dict.fromkeys(self.route(name) or f" {name}" for name in names):
                heard.setdefault(channel, []).append(breach)
        owners = dict.fromkeys((LOG, *self.of_owners(monitor)), Audience(incident.breaches, owner=True))
        return owners | {name: Audience(tuple(hit), owner=False) for name, hit in heard.items() if name not in owners}

    def backups_for(self, channel: str, contract: Contract | None) -> tuple[str, ...]:
        """Who is told that a channel fails: the contract's other channels and `*`, or else a few of any."""
        near = self.routed([*(entry.channel for entry in contract.support), FALLBACK] if contract else [FALLBACK])
        others = [name for name in near if name != channel]
        return tuple(others or [name for name in self.routed(self.channels) if name != channel][:3])

    def unrouted(self, monitors: Iterable[Monitor]) -> Iterator[Problem]:
        """A warning for each name that leads nowhere, at the first place that uses it."""
        places: dict[str, Place] = {}
        for monitor in by_major(monitors):
            for name in monitor.contract.alert_channels:
                places.setdefault(name, monitor.contract.document.place(("support",)))
            for consumer, _ in monitor.uses:
                for name in consumer.notify:
                    places.setdefault(name, consumer.document.place(("notify",)))
        for name, place in places.items():
            if self.route(name) is None:
                fix = f'Add it, or "{FALLBACK}", to enforce(channels=...).'
                if near := nearest(name, self.channels.keys() - places.keys()):
                    fix = f"Did you mean it by `{near}` in enforce(channels=...)?"
                cause = f"The channel `{name}` has no route, so its alerts reach only the sensor's log."
                yield Problem(place, cause, fix, "warning")


def _valid(channels: object) -> dict[str, Channel]:
    fix = "Give each name a PagerDuty(...), Slack(...), Webhook(...) or Apprise(...)."
    if channels is None:
        return {}
    if not isinstance(channels, Mapping):
        raise refusal(_PLACE, f"It is a {type(channels).__name__}, not a mapping from names to channels.", fix)
    problems = []
    for name, channel in channels.items():
        if not isinstance(name, str) or not name or name != name.strip():
            problems.append(Problem(_PLACE, f"{name!r} is not a channel's name.", "Spell it as the contract does."))
        elif not isinstance(channel, Channel):
            # Only the type is shown: a string here is likely to be the secret itself.
            problems.append(Problem(_PLACE, f"`{name}` is a {type(channel).__name__}, not a channel.", fix))
    if problems:
        raise ContractError(*problems)
    return dict(channels)
