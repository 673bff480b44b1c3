"""One evaluation of the `contract_alerts` sensor: its tick, the on-call page, and the words that the UI shows."""

import logging
import os
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache, partial

import dagster as dg

from contracts_dagster.incidents import stored
from contracts_dagster.incidents.alert import time_text
from contracts_dagster.incidents.alert_writer import AlertWriter, Impact
from contracts_dagster.incidents.channel import is_public_url
from contracts_dagster.incidents.incident import Breach, Incident
from contracts_dagster.incidents.links import Links
from contracts_dagster.incidents.monitor import Monitor
from contracts_dagster.incidents.routing import Routes
from contracts_dagster.model import reachable
from contracts_dagster.orchestration.alerts.tick import Tick
from contracts_dagster.orchestration.bindings import Binding
from contracts_dagster.orchestration.event_log import events, verdicts
from contracts_dagster.orchestration.guard.graph import Graph
from contracts_dagster.orchestration.guard.impact import impact_of
from contracts_dagster.orchestration.internals import automation
from contracts_dagster.orchestration.internals.assets import asset_name
from contracts_dagster.orchestration.on_call.page import OnCallPage

URL_VARIABLE = "CONTRACTS_DAGSTER_URL"
"""Holds the address of the Dagster UI, for the links in pages."""
_FROM_PAGE = "../.."
"""Where the address of the UI is not known, the way to it from the on-call page."""
_NO_PAGE = "The on-call page could not be written: see this tick's log."
_MOST_LINES = 20


class UndeliveredAlertError(Exception):
    """Fails a tick, so that a channel that takes no alerts shows in the Dagster UI."""


def evaluate(
    context: dg.SensorEvaluationContext,
    bindings: Sequence[Binding],
    monitors: Mapping[str, Monitor],
    routes: Routes,
    graph: Graph | None,
    now: datetime,
) -> dg.SkipReason:
    log, children = automation.sensor_log(context), cache(lambda: _children(bindings, context.repository_def))

    def downstream(asset: str) -> list[str]:
        return list(reachable(asset, lambda parent: sorted(children().get(parent, ()))))[1:]

    impacts: dict[tuple[str, tuple[str, ...]], Impact] = {}
    instance = context.instance

    def impact_below(asset: str, breaches: Sequence[Breach] = ()) -> Impact:
        if graph and (key := (asset, tuple(breach.name for breach in breaches))) not in impacts:
            impacts[key] = impact_of(instance, graph, asset, breaches)
        return impacts[key] if graph else Impact()

    def impact(incident: Incident) -> Impact | None:
        try:
            return impact_below(incident.asset, incident.breaches)
        except Exception:  # Paging must not depend on it.
            log.exception(f"What lies below {incident.asset} could not be read.")
            return None

    url, location = _dagster_url(instance, log), automation.location_name(context)
    writer = AlertWriter(
        downstream=downstream,
        impact=impact,
        links=Links(url, location) if url else None,
        unbuilt_in=cache(partial(_unbuilt_in, instance)),
    )
    tick = Tick(instance=instance, monitors=monitors, routes=routes, writer=writer, log=log, now=now)
    tick.run(context.cursor)
    page = OnCallPage(
        instance=instance,
        cursor=tick.cursor,
        monitors=monitors,
        routes=routes,
        writer=writer,
        links=writer.links or Links(_FROM_PAGE, location),
        impact_without_incident=impact_below,
        now=tick.now,
    )
    lines = _status_lines(tick)
    try:
        page.update(tick.state.open, tick.touched)
    except Exception:  # Paging must not depend on it.
        log.exception(_NO_PAGE)
        lines.append(_NO_PAGE)
    if faults := tick.faults:
        raise UndeliveredAlertError("\n".join(faults[:10] + [f"And {len(faults) - 10} more."] * (len(faults) > 10)))
    context.update_cursor(stored.dumps(tick.cursor))
    return dg.SkipReason("\n".join(lines))


def _children(bindings: Sequence[Binding], repository: dg.RepositoryDefinition | None) -> dict[str, set[str]]:
    children = {binding.asset: set(map(asset_name, binding.children)) for binding in bindings}
    # The repository also has what was merged in after `enforce`, and the assets between contracted ones.
    for key, definition in repository.assets_defs_by_key.items() if repository else ():
        for parent in definition.get_asset_spec(key).deps:
            children.setdefault(asset_name(parent.asset_key), set()).add(asset_name(key))
    return children


def _unbuilt_in(instance: dg.DagsterInstance, monitor: Monitor, partition: str, storage_id: int) -> str | None:
    """The view of a partition shows its verdicts only once it has a materialization."""
    key = dg.AssetKey(monitor.path)
    if events.latest_materialization(instance, key, partition):
        return None
    found = events.observations(instance, key, first_page=1, storage_ids=[storage_id])
    return next((verdict.run_id for it in found if (verdict := events.if_readable(verdicts.verdict_in, it))), None)


def _dagster_url(instance: dg.DagsterInstance, log: logging.Logger) -> str | None:
    text = os.environ.get(URL_VARIABLE, "").strip() or automation.dagster_plus_url(instance) or ""
    if not (text := text.rstrip("/")):
        return None
    if is_public_url(text):
        return text
    log.warning(f"{URL_VARIABLE} must be an http(s) URL without a password. Pages will have no link.")
    return None


def _status_lines(tick: Tick) -> list[str]:
    count = len(tick.state.open)
    words = f"{count or 'No'} open incident{'' if count == 1 else 's'}."
    if tick.cursor.history:
        words += " Still reading the history from before the first tick."
    if tick.cursor.backlogs:
        words += f" Alerts are waiting for {', '.join(sorted(tick.cursor.backlogs))}."
    urgent = sorted(tick.state.open, key=lambda incident: (incident.severity, -incident.opened_at.timestamp()))
    lines = [_incident_line(incident, tick.state.muted.get(incident.id)) for incident in urgent[:_MOST_LINES]]
    return [words, *lines, *[f"And {count - _MOST_LINES:,} more."] * (count > _MOST_LINES)]


def _incident_line(it: Incident, muted: datetime | None) -> str:
    mute = f", muted until {time_text(muted)}" if muted else ""
    return f"{it.asset} {it.state}{mute} ({it.id})."
