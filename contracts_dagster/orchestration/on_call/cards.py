"""What the on-call page says of one incident, as Markdown."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from contracts_dagster.incidents.alert import BreachDetail, clipped, first_few, time_text
from contracts_dagster.incidents.alert_writer import AlertWriter, Impact, overdue, runbook_of
from contracts_dagster.incidents.incident import DIED, Incident
from contracts_dagster.incidents.links import Links
from contracts_dagster.incidents.monitor import Monitor
from contracts_dagster.incidents.requests import Mute
from contracts_dagster.incidents.routing import FALLBACK, LOG, Routes
from contracts_dagster.incidents.state import LastAlert
from contracts_dagster.model import duration_words
from contracts_dagster.orchestration.markdown import INLINE_LENGTH, escaped, link
from contracts_dagster.orchestration.on_call import jobs

_MOST_BREACHES, _MOST_ASSETS = 5, 8


@dataclass(frozen=True, kw_only=True)
class Card:
    incident: Incident
    journal: str
    told: Mapping[str, LastAlert]
    mute: Mute | None
    monitor: Monitor | None
    """None for the incident of another code location."""
    impact: Impact | None
    """None where it is not known."""
    routes: Routes
    writer: AlertWriter
    links: Links
    now: datetime

    def blocks(self) -> Iterator[str]:
        yield self._heading()
        breaches = sorted(self.incident.breaches, key=lambda breach: not breach.blocking)
        for breach in breaches[:_MOST_BREACHES]:
            bare = BreachDetail(name=breach.name, message=breach.message)
            yield _breach(self.writer.detail(breach, self.monitor) if self.monitor else bare)
        if rest := [breach.name for breach in breaches[_MOST_BREACHES:]]:
            yield f"- Also {_text(first_few(rest, 10))}"
        if any(not breach.published and breach.name != DIED for breach in breaches):
            yield "A load was rejected, and not published. Only a good load ends this."
        yield _fact("Told", "; ".join(self.tellings()))
        if self.incident.severity == "error":
            yield from impact_blocks(self.impact, self.links)
        if self.mute:
            who = f" by {self.mute.by}" if self.mute.by else ""
            yield _fact("Muted", f"until {time_text(self.mute.until)}{who}: {self.mute.reason}")
        yield from self._actions()

    def tellings(self) -> list[str]:
        """By the names that the contract and its consumers use, the owner's first."""
        majors = self.monitor.majors if self.monitor else ()
        owners = [name for major in majors for name in major.contract.alert_channels]
        hit = (it for b in self.incident.breaches for it in self.monitor.affected_consumers(b)) if self.monitor else ()
        consumers = [name for consumer in hit for name in consumer.notify]
        found, told = [], {channel: last for channel, last in self.told.items() if channel != LOG}
        for channel, last in sorted(told.items(), key=lambda pair: not pair[1].owner):
            names = [*owners, *consumers] if last.owner else consumers
            known = dict.fromkeys(name for name in names if self.routes.route(name) == channel)
            name = first_few(list(known), 3) or ("the default channel" if channel == FALLBACK else channel.strip())
            found.append(f"{name} has no route" if channel.startswith(" ") else _telling(name, last))
        found += [f"{name} has no route" for name in dict.fromkeys(owners) if self.routes.route(name) is None]
        if not any(last.owner for last in told.values()):
            found.insert(0, "nobody, while it is muted" if self.mute and not self.told else "not the owner")
        return list(dict.fromkeys(found))

    def _heading(self) -> str:
        it, monitor = self.incident, self.monitor
        facts = [f"**{'Broken' if it.severity == 'error' else 'Warning'} since {time_text(it.opened_at)}**"]
        if monitor and monitor.time_to_repair and overdue(it, monitor, self.now):
            facts.append(f"**not repaired within {duration_words(monitor.time_to_repair)}**")
        owner = f", owned by {monitor.contract.owner}" if monitor and monitor.contract.owner else ""
        return " · ".join([*facts, _text(f"{it.contract} {it.version}{owner}")])

    def _actions(self) -> Iterator[str]:
        id_, asset, launch = self.incident.id, self.incident.asset, self.links.launchpad
        actions = {
            "Unmute" if self.mute else "Mute": launch(
                jobs.MUTE, jobs.draft(asset, incident=id_, until="now" if self.mute else "4h")
            ),
            "Close": launch(jobs.CLOSE, jobs.draft(asset, incident=id_)),
        }
        if self.monitor and (runbook := runbook_of(self.monitor, self.incident.failing)):
            actions["Runbook"] = runbook
        yield from joined_links(actions)


def impact_blocks(impact: Impact | None, links: Links) -> Iterator[str]:
    if impact is None:
        yield _fact("Held back, and built from the breach", "not known")
        return
    for label, assets in (("Held back", impact.held_back), ("Built from the breach", impact.affected)):
        linked = [link(asset, links.asset(asset.split("/"))) for asset in assets[:_MOST_ASSETS]]
        while len(linked) > 1 and len(", ".join(linked)) > INLINE_LENGTH // 2:
            linked.pop()
        yield f"**{label}:** {first_few(linked, len(linked), len(assets)) or 'nothing'}"


def joined_links(urls: Mapping[str, str]) -> Iterator[str]:
    """On one line, unless the UI would put that behind a click."""
    links = [link(label, url) for label, url in urls.items()]
    yield from [line] if len(line := " · ".join(links)) < INLINE_LENGTH else links


def packed(label: str, blocks: Sequence[str]) -> dict[str, str]:
    """As few metadata entries as the UI shows without a click."""
    texts = [blocks[0]]
    for block in blocks[1:]:
        longer = texts[-1] + ("\n\n" if not block.startswith("- ") else "\n") + block
        texts[-1:] = [longer] if len(longer) < INLINE_LENGTH else [texts[-1], block]
    return {f"{label}, part {i}" if i > 1 else label: text for i, text in enumerate(texts, 1)}


def _breach(detail: BreachDetail) -> str:
    name = link(detail.name, detail.link) if detail.link else _text(detail.name)
    where = f" in {first_few(detail.partitions, 3, detail.partition_count)}" if detail.partitions else ""
    where = where or (f" in {detail.partition_count:,} of its partitions" if detail.partition_count else "")
    promise = "" if detail.promise in detail.message else f" Promise: {_text(detail.promise, 200)}."
    return f"- {name}{' ' * bool(where)}{_text(where)}: {_text(detail.message.rstrip('.'))}.{promise}"


def _telling(name: str, last: LastAlert) -> str:
    before = f"{name} at {time_text(last.taken)}" if last.taken else ""
    if last.refusal:
        return f"{before}, but not of the last change ({last.refusal})" if before else f"not {name} ({last.refusal})"
    if last.waiting:
        waiting = f"has been waiting since {time_text(last.at)}"
        return f"{before}, and an update {waiting}" if before else f"not yet {name}: its alert {waiting}"
    return before


def _fact(label: str, text: str) -> str:
    return f"**{label}:** {_text(text, 450)}"


def _text(text: str, most: int = 250) -> str:
    return escaped(clipped(text, most))
