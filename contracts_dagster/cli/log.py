"""`contracts log`."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from contracts_dagster.cli.options import FolderOption, TextOrJson, TextOrJsonOption
from contracts_dagster.cli.renderers import emit, text
from contracts_dagster.evolution.audit_trail import TrailEntry, audit_trail
from contracts_dagster.model.durations import iso_text
from contracts_dagster.model.problems import ContractError


def command(
    name: Annotated[str, typer.Argument(metavar="ID", help="A contract's id, or one major as ID@1.")],
    folder: FolderOption = Path("contracts"),
    consumer: Annotated[
        str | None, typer.Option("--consumer", metavar="NAME", help="Only the changes to what this consumer uses.")
    ] = None,
    format_: TextOrJsonOption = TextOrJson.text,
) -> None:
    """Print a contract's record: each version, what changed and who signed; with DAGSTER_HOME, overrides and mutes."""
    trail = audit_trail(folder, name, consumer)
    interventions, notes = None, list(trail.gaps)
    try:
        if os.environ.get("DAGSTER_HOME"):
            from contracts_dagster.orchestration.event_log.interventions import overrides_and_mutes

            interventions = overrides_and_mutes(trail.contract_id)
    except ContractError as error:
        notes.append(f"Overrides and mutes are unknown. {error}")
    if format_ == TextOrJson.json:
        data = {"contract": trail.contract_id, "versions": [entry.to_json() for entry in trail.entries]}
        emit("json", name, [], "", data | {"interventions": interventions, "notes": notes})
        return
    blocks = [list(_entry_lines(trail.contract_id, entry)) for entry in trail.entries]
    if interventions is not None:
        blocks.append(["Overrides and mutes", *(list(map(_intervention_line, interventions)) or ["  none"])])
    blocks += [[f"note: {gap}"] for gap in notes]
    styled = ([text.bold(first), *map(text.printable, rest)] for first, *rest in blocks)
    text.write("\n\n".join("\n".join(lines) for lines in styled))


def _intervention_line(event: dict[str, Any]) -> str:
    at, until = (str(event.get(key))[:16].replace("T", " ") for key in ("at", "until"))
    what = f"until {until}" if event["kind"] == "mute" else f"({', '.join(event['clauses'])}) in run {event['run'][:8]}"
    by = f" by {event['by']}" if event["by"] else ""
    return f"  {at}  {event['kind']} of {event['asset']} {what}{by}: {event['reason']}"


def _entry_lines(contract_id: str, entry: TrailEntry) -> Iterator[str]:
    contract, revision = entry.contract, entry.revision
    origin = "not committed" if contract else "from the changelog"
    origin = f"{revision.at:%Y-%m-%d}  {revision.commit[:8]}  {revision.author}" if revision else origin
    yield f"{contract_id} {entry.version}{' removed' if entry.removed else ''}  {origin}"
    end = contract.end_of_life if contract and not entry.removed else None
    facts = {
        "status": f"{contract.status}, ends on {iso_text(end)}" if contract and end else "",
        "why": entry.release.why if entry.release else "",
        "migration": entry.release.migration if entry.release else "",
        "signed by": ", ".join(map(str, entry.signed)),
        "agreed by": ", ".join(map(str, entry.agreed)),
    }
    if entry.verification:
        facts["verifies"] = "yes" if entry.verification.verified else f"no, it is {entry.verification.words}"
    yield from (f"  {f'{label}:':<12}{' '.join(words.split())}" for label, words in facts.items() if words)
    yield from (f"  {change.level:<12}{change.message}" for change in entry.changes)
