"""`contracts incidents`: list, mute and close incidents, and send a test page."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import typer

from contracts_dagster.cli.options import TextOrJson, TextOrJsonOption
from contracts_dagster.cli.renderers.text import aligned, printable, write
from contracts_dagster.incidents.alert import first_few, time_text
from contracts_dagster.incidents.incident import WHOLE_TABLE, Incident, median_time_to_repair
from contracts_dagster.incidents.requests import Mute, active_mutes
from contracts_dagster.model import duration_words, parse_duration, parse_moment, refusal

incidents_command = typer.Typer(rich_markup_mode=None)

IdArgument = Annotated[str, typer.Argument(metavar="INCIDENT", help="Its id, or the start of it.")]
ReasonOption = Annotated[str, typer.Option("--reason", help="Why. It is kept in the event log.")]


@incidents_command.callback(invoke_without_command=True)
def list_(
    context: typer.Context,
    contract: Annotated[str | None, typer.Option(metavar="ID", help="Only those of this contract.")] = None,
    past: Annotated[int, typer.Option(metavar="N", min=0, help="How many resolved incidents to show.")] = 20,
    format_: TextOrJsonOption = TextOrJson.text,
) -> None:
    """List the open and past incidents of the Dagster instance in DAGSTER_HOME."""
    if context.invoked_subcommand:
        return
    from contracts_dagster.orchestration.event_log.incidents import read_mutes, read_overview
    from contracts_dagster.orchestration.event_log.instance import open_instance

    with open_instance() as instance:
        overview, now = read_overview(instance), datetime.now(UTC)
        muted = active_mutes(read_mutes(instance), now)
    incidents = [incident for incident in overview.incidents if contract in (None, incident.contract)]
    open_ = [incident for incident in incidents if not incident.resolved_at]
    resolved = [incident for incident in incidents if incident.resolved_at]
    if format_ is TextOrJson.json:
        write(json.dumps({"incidents": [_json(i, muted.get(i.id)) for i in (*open_, *resolved[:past])]}, indent=2))
    else:
        blocks = [*(_open_lines(i, muted.get(i.id), now) for i in open_), _past_lines(resolved[:past])]
        blocks.append([_summary(open_, resolved, contract)])
        write("\n\n".join("\n".join(map(printable, lines)) for lines in blocks if lines))
    for warning in overview.warnings(now):
        write(f"warning: {printable(warning)}", stderr=True)


@incidents_command.command()
def mute(
    incident: IdArgument,
    until: Annotated[str, typer.Option(metavar="TIME", help="An ISO 8601 time, a duration such as 4h, or `now`.")],
    reason: ReasonOption,
) -> None:
    """Hold back an open incident's alerts until a time. It still blocks, and its resolution is still sent."""
    from contracts_dagster.orchestration.event_log.incidents import mute_incident
    from contracts_dagster.orchestration.event_log.instance import open_instance

    now = datetime.now(UTC)
    end, reason = _until(until, now), _reason(reason)
    with open_instance() as instance:
        it = mute_incident(instance, incident, reason, now, end)
    write(printable(f"{it.id} on {it.asset} is {f'muted until {time_text(end)}' if end > now else 'no longer muted'}."))


@incidents_command.command()
def close(incident: IdArgument, reason: ReasonOption) -> None:
    """End an incident that no load will repair. It unblocks nothing, and the next failure opens a new one."""
    from contracts_dagster.orchestration.event_log.incidents import close_incident
    from contracts_dagster.orchestration.event_log.instance import open_instance

    reason = _reason(reason)
    with open_instance() as instance:
        it = close_incident(instance, incident, reason, datetime.now(UTC))
    write(printable(f"{it.id} on {it.asset} is closed. The sensor's next tick tells its channels."))


@incidents_command.command()
def test(
    route: Annotated[str, typer.Argument(metavar="ROUTE", help="A channel's name, or a contract's id.")],
    wait: Annotated[int, typer.Option(metavar="SECONDS", min=0, max=3600, help="How long to wait for it.")] = 60,
) -> None:
    """Have the running sensor send a test page, with its own secrets. Exit 1 unless it was delivered."""
    from contracts_dagster.orchestration.event_log.incidents import run_drill
    from contracts_dagster.orchestration.event_log.instance import open_instance

    with open_instance() as instance:
        write(f"Waiting up to {wait} seconds for the sensor contract_alerts to send it.", stderr=True)
        receipts = run_drill(instance, route, wait)
    words = {"delivered": "delivered", "failed": "failed:", "queued": "still waiting: see the sensor's log"}
    for receipt in receipts:
        write(printable(f"{receipt.channel}: {words[receipt.outcome]} {receipt.cause}".strip()))
    if not receipts:
        fix = f"Check the spelling of `{route}`, and that the daemon and the sensor run."
        write(printable(f"No sensor took it up. {fix}"))
    if not receipts or any(receipt.outcome != "delivered" for receipt in receipts):
        raise typer.Exit(1)


def _open_lines(incident: Incident, mute: Mute | None, now: datetime) -> list[str]:
    age = duration_words(timedelta(seconds=round((now - incident.opened_at).total_seconds())))
    head = f"{incident.id}  {incident.severity}  {incident.asset} ({incident.contract} {incident.version})"
    lines = [f"{head}  open for {age}, since {time_text(incident.opened_at)}"]
    for breach in incident.breaches:
        count = len(breach.partitions.keys() - {WHOLE_TABLE})
        where = f" (in {count:,} partition{'s' * (count > 1)})" if count else ""
        lines.append(f"  {breach.name}: {breach.message}{where}")
    if mute:
        lines.append(f"  muted until {time_text(mute.until)}{f' by {mute.by}' if mute.by else ''}: {mute.reason}")
    return lines


def _past_lines(incidents: Sequence[Incident]) -> list[str]:
    rows = [[i.id, i.severity, i.asset, time_text(i.opened_at), _repair(i), first_few(i.failed, 3)] for i in incidents]
    return aligned([["resolved", "severity", "asset", "opened", "time to repair", "failed"], *rows]) if rows else []


def _repair(incident: Incident) -> str:
    return f"{duration_words(incident.time_to_repair or timedelta())}{' (not repaired)' if incident.resolution else ''}"


def _summary(open_: Sequence[Incident], resolved: Sequence[Incident], contract: str | None) -> str:
    median = median_time_to_repair(resolved)
    counts = f"{len(open_):,} open, {len(resolved):,} resolved{f' for {contract}' if contract else ''}."
    return counts if median is None else f"{counts} Median time to repair an error: {duration_words(median)}."


def _json(incident: Incident, mute: Mute | None) -> dict[str, Any]:
    repair = incident.time_to_repair
    return {key: getattr(incident, key) for key in ("id", "contract", "version", "asset", "severity")} | {
        "failed": list(incident.failed if incident.resolved_at else incident.failing),
        "opened_at": incident.opened_at.isoformat(),
        "resolved_at": incident.resolved_at and incident.resolved_at.isoformat(),
        "time_to_repair": None if repair is None else repair.total_seconds(),
        "resolution": incident.resolution or None,
        "mute": mute and {"until": mute.until.isoformat(), "reason": mute.reason, "by": mute.by},
    }


def _until(text: str, now: datetime) -> datetime:
    if text == "now":
        return now
    try:
        return now + parse_duration(text)
    except ValueError:
        pass
    try:
        until = parse_moment(text)
    except ValueError:
        raise refusal("--until", f"`{text}` is no time or duration.", "Write 4h, or 2030-03-01T09:00:00Z.") from None
    if until <= now:
        raise refusal("--until", f"{time_text(until)} has passed.", "Give a later time, or `now` to end a mute.")
    return until


def _reason(text: str) -> str:
    if not text.strip():
        raise refusal("--reason", "It is empty.", "Say why, for whoever is on call next.")
    return printable(" ".join(text.split()))
