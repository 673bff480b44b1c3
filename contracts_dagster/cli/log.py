"""`contracts log`."""

import os
from collections.abc import Iterator
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from contracts_dagster.cli.gate import FolderOption
from contracts_dagster.cli.renderers import emit, text
from contracts_dagster.evolution.audit_trail import Entry, Trail, audit_trail
from contracts_dagster.evolution.diff.terms import day
from contracts_dagster.evolution.gate.consumers import touches
from contracts_dagster.model.problems import ContractError, refusal, suggestion


class LogFormat(StrEnum):
    text = "text"
    json = "json"


def command(
    name: Annotated[str, typer.Argument(metavar="ID", help="A contract's id, or one major as ID@1.")],
    folder: FolderOption = Path("contracts"),
    consumer: Annotated[
        str | None, typer.Option("--consumer", metavar="NAME", help="Only the changes to what this consumer uses.")
    ] = None,
    format_: Annotated[LogFormat, typer.Option("--format", help="How to print the result.")] = LogFormat.text,
) -> None:
    """Print a contract's record: each version, what changed and who signed; with DAGSTER_HOME, overrides and mutes."""
    trail = audit_trail(folder, name)
    entries = _for_consumer(trail, consumer) if consumer else list(trail.entries)
    interventions, notes = None, list(trail.gaps)
    try:
        interventions = _interventions(trail.contract_id) if os.environ.get("DAGSTER_HOME") else None
    except ContractError as error:
        notes.append(f"Overrides and mutes are unknown. {error}")
    if format_ == LogFormat.json:
        data = {"contract": trail.contract_id, "versions": list(map(_entry_json, entries))}
        emit("json", name, [], "", data | {"interventions": interventions, "notes": notes})
        return
    blocks = [list(_entry_lines(trail.contract_id, entry)) for entry in entries]
    if interventions is not None:
        blocks.append(
            ["Overrides and mutes", *(map(_intervention_line, interventions) if interventions else ["  none"])]
        )
    blocks += [[f"note: {gap}"] for gap in notes]
    styled = ([typer.style(text.printable(first), bold=True), *map(text.printable, rest)] for first, *rest in blocks)
    text.write("\n\n".join("\n".join(lines) for lines in styled))


def _for_consumer(trail: Trail, name: str) -> list[Entry]:
    uses = {c.name: [use for use in c.uses if use.contract == trail.contract_id] for c in trail.registry.consumers}
    if not uses.get(name):
        fix = suggestion(name, (known for known in uses if uses[known]))
        raise refusal("--consumer", f"No consumer `{name}` uses {trail.contract_id}.", fix)

    def narrowed(entry: Entry) -> Entry:
        sides = [side for side in (entry.previous, entry.contract) if side]
        changes = (c for c in entry.changes if any(touches(c, use, side) for use in uses[name] for side in sides))
        return replace(entry, changes=tuple(changes))

    return list(map(narrowed, trail.entries))


def _interventions(contract_id: str) -> list[dict[str, Any]]:
    from contracts_dagster.orchestration.event_log.incidents import read_mutes
    from contracts_dagster.orchestration.event_log.instance import open_instance
    from contracts_dagster.orchestration.event_log.verdicts import overrides as all_overrides

    with open_instance() as instance:
        overrides = [override for override in all_overrides(instance) if override.contract == contract_id]
        mutes = read_mutes(instance, contract_id)
    events = [
        (o.at, "override", o.asset, o.reason, o.user, {"run": o.run_id, "clauses": list(o.clauses)}) for o in overrides
    ]
    events += [(m.at, "mute", m.asset, m.reason, m.by, {"until": m.until.isoformat()}) for m in mutes]
    return [
        {"kind": kind, "at": at.isoformat(), "asset": asset, "reason": reason, "by": by, **more}
        for at, kind, asset, reason, by, more in sorted(events, key=lambda event: event[0], reverse=True)
    ]


def _intervention_line(event: dict[str, Any]) -> str:
    at, until = (str(event.get(key))[:16].replace("T", " ") for key in ("at", "until"))
    what = f"until {until}" if event["kind"] == "mute" else f"({', '.join(event['clauses'])}) in run {event['run'][:8]}"
    by = f" by {event['by']}" if event["by"] else ""
    return f"  {at}  {event['kind']} of {event['asset']} {what}{by}: {event['reason']}"


def _entry_lines(contract_id: str, entry: Entry) -> Iterator[str]:
    contract, revision = entry.contract, entry.revision
    origin = "not committed" if contract else "from the changelog"
    origin = f"{revision.at:%Y-%m-%d}  {revision.commit[:8]}  {revision.author}" if revision else origin
    yield f"{contract_id} {entry.version}{' removed' if entry.removed else ''}  {origin}"
    end = contract.end_of_life if contract and not entry.removed else None
    facts = {
        "status": f"{contract.status}, ends on {day(end)}" if contract and end else "",
        "why": entry.release.why if entry.release else "",
        "migration": entry.release.migration if entry.release else "",
        "signed by": ", ".join(map(str, entry.signed)),
        "agreed by": ", ".join(map(str, entry.agreed)),
    }
    if entry.standing:
        facts["verifies"] = "yes" if entry.standing.state == "verified" else f"no, it is {entry.standing.words}"
    yield from (f"  {f'{label}:':<12}{' '.join(words.split())}" for label, words in facts.items() if words)
    yield from (f"  {change.level:<12}{change.message}" for change in entry.changes)


def _entry_json(entry: Entry) -> dict[str, Any]:
    revision, release = entry.revision, entry.release
    return {
        "version": str(entry.version),
        "status": "removed" if entry.removed else entry.contract.status if entry.contract else None,
        "commit": revision.commit if revision else None,
        "at": revision.at.isoformat() if revision else None,
        "author": revision.author if revision else None,
        "why": release.why if release else "",
        "migration": release.migration if release else "",
        "changes": [change.to_json() for change in entry.changes],
        "signed": [{"team": signer.team, "name": signer.name} for signer in entry.signed],
        "agreed": [{"team": signer.team, "name": signer.name} for signer in entry.agreed],
        "state": entry.standing.state if entry.standing else None,
    }
