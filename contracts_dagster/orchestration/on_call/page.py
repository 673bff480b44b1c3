"""Writes the on-call page: one observation, which has the incidents of every code location.

A sensor knows the contracts and the lineage of its own location alone. It copies what the others last wrote of
theirs, unless their journals have gone on since.
"""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import islice
from typing import Any

import dagster as dg

from contracts_dagster.incidents.alert import clipped, first_few, time_text
from contracts_dagster.incidents.alert_writer import AlertWriter, Impact
from contracts_dagster.incidents.incident import Incident, stable_id
from contracts_dagster.incidents.links import Links
from contracts_dagster.incidents.monitor import Monitor
from contracts_dagster.incidents.requests import Mute, Request, request_words
from contracts_dagster.incidents.routing import Routes
from contracts_dagster.incidents.state import Cursor, JournalEntry
from contracts_dagster.model import counted, duration_words
from contracts_dagster.orchestration.event_log import events, journal
from contracts_dagster.orchestration.event_log.incidents import (
    SILENCE,
    LastEntries,
    current,
    journalled_open,
    last_resolved,
)
from contracts_dagster.orchestration.event_log.ledger import Ledger
from contracts_dagster.orchestration.event_log.packing import LONGEST_TEXT, size_of
from contracts_dagster.orchestration.event_log.requests import readable_requests
from contracts_dagster.orchestration.internals.assets import quietly
from contracts_dagster.orchestration.markdown import escaped
from contracts_dagster.orchestration.on_call import jobs
from contracts_dagster.orchestration.on_call.asset import KEY
from contracts_dagster.orchestration.on_call.cards import Card, impact_blocks, joined_links, packed

PAGE_SECONDS = 5.0
"""For working out what incidents hold back. After it, the page says that it does not know."""
_MOST_CARDS, _MOST_PAST = 20, 10
_SIZES = ((_MOST_CARDS, 200, _MOST_PAST), (_MOST_CARDS, 50, 5), (10, 50, 5), (5, 25, 3), (2, 25, 1), (0, 5, 0))
"""How many incidents are described, listed, and listed of the past. The first size that fits in an event is used."""
_LEFT_OVER, _LEFTOVER_TAG = " (no open incident)", "contracts/leftover-"


@dataclass(frozen=True)
class _Leftover:
    """What an incident that has ended has left behind."""

    asset: str
    journal: str
    texts: dict[str, str]

    @property
    def brief(self) -> dict[str, str]:
        return {label: text.partition("\n")[0] for label, text in islice(self.texts.items(), 1)}


@dataclass(kw_only=True)
class OnCallPage:
    instance: dg.DagsterInstance
    cursor: Cursor
    monitors: Mapping[str, Monitor]
    routes: Routes
    writer: AlertWriter
    links: Links
    impact_without_incident: Callable[[str], Impact]
    now: datetime
    _deadline: float = 0

    def update(self, own: Sequence[Incident], touched: Collection[str]) -> None:
        """`own` are this sensor's open incidents, and `touched` the assets, journals and runs just read of."""
        if self._marks.get(self._mark[0]) == self._mark[1] and not self._concerns(own, touched):
            return
        self._deadline = time.monotonic() + PAGE_SECONDS
        last = journal.last_entries(self.instance)
        cards = self._cards(last)
        resolved = list(islice(last_resolved(self.instance, last), _MOST_PAST))
        texts, leftovers = [self._texts(it, last) for it in cards[:_MOST_CARDS]], self._leftovers(cards, resolved, last)
        requests = list(islice(readable_requests(self.instance), _MOST_PAST))
        journals = {_tag(entry.cursor.journal) for _, entry in last}
        marks = {tag: mark for tag, mark in self._marks.items() if tag in journals} | dict([self._mark])
        for described, listed, past in _SIZES:
            left = [it.texts if place < described else it.brief for place, it in enumerate(leftovers[:listed])]
            headline = _headline(cards, described, listed)
            metadata: dict[str, Any] = {
                **_markdown(packed("status", [*self._status(headline, cards, last)])),
                **_table("open", [_open_row(card) for card in cards[:listed]]),
                **_markdown({label: text for it in (*texts[:described], *left) for label, text in it.items()}),
                **_table("last resolved", [_resolved_row(incident) for incident in resolved[:past]]),
                **_table("last requests", [_request_row(request) for request in requests[:past]]),
            }
            tags = marks | {_leftover_tag(it.asset): it.journal for it in leftovers[:listed]}
            page = dg.AssetObservation(KEY, headline, metadata, tags=tags)
            if size_of(page) <= LONGEST_TEXT:
                break
        if tags != self._marks or _below_status(metadata) != _below_status(self._before):
            self._write(page)

    def _write(self, page: dg.AssetObservation) -> None:
        events.observe(self.instance, page)
        since = self._last.storage_id if self._last else None
        if len(list(islice(events.observations(self.instance, KEY, first_page=2, after_storage_id=since), 2))) > 1:
            # Another sensor has written meanwhile. Without its mark, it writes again.
            own = {tag: it for tag, it in page.tags.items() if tag == self._mark[0] or tag.startswith(_LEFTOVER_TAG)}
            events.observe(self.instance, dg.AssetObservation(KEY, page.description, page.metadata, tags=own))

    @cached_property
    def _last(self) -> events.LogEvent | None:
        return next(events.observations(self.instance, KEY, first_page=1), None)

    @property
    def _before(self) -> Mapping[str, dg.MetadataValue[Any]]:
        return self._last.metadata if self._last else {}

    @property
    def _marks(self) -> dict[str, str]:
        """For each sensor, how far it had come when it last wrote. For each leftover, its author's journal."""
        return dict(self._last.tags) if self._last else {}

    @cached_property
    def _mark(self) -> tuple[str, str]:
        cursor = self.cursor
        down = sorted(name for name, backlog in cursor.backlogs.items() if backlog.down_since)
        # Sensors without assets share one journal, and would undo each other's mark.
        links = self.links if self.monitors else None
        return _tag(cursor.journal), f"{cursor.entry}-{stable_id(down, bool(cursor.history), links)}"

    def _is_shown(self, journal_name: str, entry_id: int) -> bool:
        """Whether a sensor has written the page since this entry. One of an older release never does."""
        return self._marks.get(_tag(journal_name), "").startswith(f"{entry_id}-")

    @cached_property
    def _left_before(self) -> list[str]:
        return [it.removesuffix(_LEFT_OVER).replace(" / ", "/") for it in self._before if it.endswith(_LEFT_OVER)]

    @property
    def _open_before(self) -> list[str]:
        table = self._before.get("open")
        rows = table.records if isinstance(table, dg.TableMetadataValue) else ()
        return [str(row.data["asset"]).replace(" / ", "/") for row in rows]

    def _concerns(self, own: Sequence[Incident], touched: Collection[str]) -> bool:
        if "/".join(journal.JOURNAL.path) in touched:
            newest = events.observation_ids(self.instance, journal.JOURNAL)
            if any(name in touched and not self._is_shown(name, id_) for name, id_ in newest.items()):
                return True
        assets = {it.asset for it in own if it.severity == "error"} | (self.monitors.keys() & self._left_before)
        watched = {"/".join(journal.REQUESTS.path), *assets, *(b.run_id for it in own for b in it.breaches)}
        below = (child for asset in assets for child in self.writer.downstream(asset))
        return bool(touched) and (not watched.isdisjoint(touched) or any(child in touched for child in below))

    def _cards(self, last: LastEntries) -> list[Card]:
        """The most urgent first."""
        found = journalled_open(self.instance, last)
        mutes = self._mutes({it.id for it, entry in found if entry.state.muted.get(it.id, self.now) > self.now})
        found.sort(key=lambda pair: (pair[0].severity, pair[0].id in mutes, -pair[0].opened_at.timestamp()))
        writer, cards = replace(self.writer, links=self.links), []
        for place, (incident, entry) in enumerate(found):
            monitor = self.monitors.get(incident.asset) if entry.cursor.journal == self.cursor.journal else None
            wanted = monitor and incident.severity == "error" and place < _MOST_CARDS and self._has_time()
            card = Card(
                incident=incident,
                journal=entry.cursor.journal,
                told=entry.state.told.get(incident.id, {}),
                mute=mutes.get(incident.id),
                monitor=monitor,
                impact=self.writer.impact(incident) if wanted else None,
                routes=self.routes,
                writer=writer,
                links=self.links,
                now=self.now,
            )
            cards.append(card)
        return cards

    def _mutes(self, ids: Collection[str]) -> dict[str, Mute]:
        found, requests = dict[str, Mute](), readable_requests(self.instance)
        while len(found) < len(ids) and (request := next(requests, None)):
            if isinstance(request, Mute) and request.incident in ids:
                found.setdefault(request.incident, request)
        return found

    def _texts(self, card: Card, last: LastEntries) -> dict[str, str]:
        label = f"{_wrapping(card.incident.asset)} ({card.incident.id})"
        shown = any(it.cursor.journal == card.journal and self._is_shown(card.journal, id_) for id_, it in last)
        return (not card.monitor and shown and self._copied(label)) or packed(label, list(card.blocks()))

    def _leftovers(self, cards: Sequence[Card], resolved: Sequence[Incident], last: LastEntries) -> list[_Leftover]:
        """An incident ends before its readers are built again, and one that is closed may still hold them."""
        broken = {card.incident.asset for card in cards if card.incident.severity == "error"}
        assets = [*(it.asset for it in resolved if it.severity == "error"), *self._left_before, *self._open_before]
        own, found = self.cursor.journal, []
        others = {entry.cursor.journal for entry in self._running(last)} - {own}
        for asset in (asset for asset in dict.fromkeys(assets) if asset not in broken):
            label, author = _wrapping(asset) + _LEFT_OVER, self._marks.get(_leftover_tag(asset), "")
            if asset in self.monitors and self._has_time():
                blocks = list(self._leftover_blocks(self.monitors[asset]))
                found.append(_Leftover(asset, own, packed(label, blocks) if blocks else {}))
            elif asset in self.monitors or author in others:
                found.append(_Leftover(asset, author, self._copied(label)))
        return [it for it in found if it.texts]

    def _leftover_blocks(self, monitor: Monitor) -> Iterator[str]:
        if (impact := self.impact_without_incident(monitor.asset)) == Impact():
            return
        todo = "Build again what was built from it."
        if Ledger(self.instance, checkpoints=False).state(dg.AssetKey(monitor.path)).breached:
            later = " Once it is repaired, build again what was built from it."
            todo = "It still breaks its contract." + later * bool(impact.affected)
        yield f"**Its incident has ended.** {todo}"
        yield from impact_blocks(impact, self.links)

    def _running(self, last: LastEntries) -> list[JournalEntry]:
        return [entry for entry in current(last) if self.now - entry.at <= SILENCE]

    def _copied(self, label: str) -> dict[str, str]:
        return {it: str(entry.value) for it, entry in self._before.items() if it.split(", part ")[0] == label}

    def _status(self, headline: str, cards: Sequence[Card], last: LastEntries) -> Iterator[str]:
        yield f"**{headline}** As of {time_text(self.now)}."
        for entry in (entry for _, entry in last if self.now - entry.at > SILENCE):
            theirs = {card.incident.asset for card in cards if card.journal == entry.cursor.journal}
            if stale := sorted(theirs - self.monitors.keys()):
                yield escaped(f"The sensor of {first_few(stale, 3)} has not run since {time_text(entry.at)}.")
        if len(running := self._running(last)) > 1 and any(card.incident.severity == "error" for card in cards):
            yield "What an incident holds back or has affected is listed only within its own code location."
        for entry in running:
            cursor = self.cursor if entry.cursor.journal == self.cursor.journal else entry.cursor
            if cursor.history:
                yield "A sensor is still reading the history from before its first tick, so more may be broken."
            for name, since in ((name, it.down_since) for name, it in cursor.backlogs.items() if it.down_since):
                yield f"**{escaped(f'The channel {name} has taken no alert since {time_text(since)}.')}**"
        route = next((monitor.contract.id for monitor in self.monitors.values()), "")
        yield from joined_links({"Send a test page": self.links.launchpad(jobs.TEST_PAGE, jobs.draft(route=route))})

    def _has_time(self) -> bool:
        return time.monotonic() < self._deadline


def _headline(cards: Sequence[Card], described: int, listed: int) -> str:
    if not cards:
        return "No incident is open."
    warnings, muted = sum(it.incident.severity == "warning" for it in cards), sum(bool(it.mute) for it in cards)
    kinds = [counted(count, noun) for count, noun in ((len(cards) - warnings, "error"), (warnings, "warning")) if count]
    rest = f" The first {described} are described below." if len(cards) > described > 0 else ""
    rest += f" The table lists {listed}." if len(cards) > listed else ""
    return f"{counted(len(cards), 'open incident')}: {' and '.join(kinds)}{f', {muted:,} muted' * bool(muted)}.{rest}"


def _open_row(card: Card) -> dict[str, str]:
    mute = f", muted until {time_text(card.mute.until)}" if card.mute else ""
    return {"asset": _wrapping(card.incident.asset), "incident": f"{card.incident.state}{mute}"}


def _resolved_row(it: Incident) -> dict[str, str]:
    end, failed = it.resolved_at or it.opened_at, first_few(it.failed, 3) + " (a warning)" * (it.severity == "warning")
    how = clipped(it.resolution, 200) or "repaired"
    words = f"{failed}, for {duration_words(end - it.opened_at)} until {time_text(end)}: {how}"
    return {"asset": _wrapping(it.asset), "incident": words}


def _request_row(request: Request) -> dict[str, str]:
    return {"when": time_text(request.at), "request": clipped(request_words(request), 400)}


def _wrapping(asset: str) -> str:
    """As the UI spells a key. The page is narrow, and a word that is too long pushes all text out of sight."""
    return asset.replace("/", " / ")


def _table(label: str, rows: Sequence[dict[str, Any]]) -> dict[str, dg.TableMetadataValue]:
    with quietly():
        return {label: dg.MetadataValue.table([dg.TableRecord(row) for row in rows])} if rows else {}


def _markdown(texts: Mapping[str, str]) -> dict[str, dg.MarkdownMetadataValue]:
    return {label: dg.MetadataValue.md(text) for label, text in texts.items()}


def _below_status(metadata: Mapping[str, Any]) -> dict[str, Any]:
    return {label: entry for label, entry in metadata.items() if label.split(", part ")[0] != "status"}


def _tag(journal_name: str) -> str:
    return f"contracts/{journal_name}"


def _leftover_tag(asset: str) -> str:
    return _LEFTOVER_TAG + stable_id(asset)
