"""`contracts diff`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from contracts_dagster.cli.findings import Finding, Level
from contracts_dagster.cli.options import Format, FormatOption, NowOption, moment
from contracts_dagster.cli.renderers import emit, text
from contracts_dagster.evolution.diff.change import Change
from contracts_dagster.evolution.diff.contracts import Diff, as_of, diff
from contracts_dagster.evolution.diff.rules import is_transitive
from contracts_dagster.evolution.git import Repository
from contracts_dagster.evolution.history import revisions
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.problems import ContractError, Problem
from contracts_dagster.model.registry import load_contract, policy_over


def command(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="The earlier version's file.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The later version's file.")],
    now: NowOption = None,
    format_: FormatOption = Format.text,
) -> None:
    """List the changes between two versions of a contract, and the bump that they need."""
    before, after = _load(old, new)
    earlier, notes = _history(before, old, new) if is_transitive(before.compatibility) else ([], [])
    difference = diff(before, after, earlier=earlier)
    if after.status == "deprecated":
        difference = as_of(difference, moment(now), policy_over(new).migration_window)
    findings = [finding_of(c, "error" if c.level == "breaking" else "note") for c in difference.changes]
    warnings = [Finding(level="warning", message=note) for note in notes]
    title = f"{after.id} {before.version} to {after.version}"
    if format_ == Format.text:
        text.write("\n".join([typer.style(text.printable(title), bold=True), *change_lines(findings), ""]))
        text.show(warnings, _summary(difference))
    else:
        emit(format_, title, [*findings, *warnings], _summary(difference), difference.to_json() | {"notes": notes})
    raise typer.Exit(1 if difference.bump == "major" else 0)


def finding_of(change: Change, level: Level, more: str = "") -> Finding:
    message = f"{change.message} {more}".strip()
    return Finding(
        level=level, label=change.level, name=f"{change.rule}: {change.path}", message=message, place=change.place
    )


def change_lines(findings: Sequence[Finding]) -> Iterator[str]:
    for finding in findings:
        yield f"  {text.badge(finding.level, finding.word.ljust(10))}  {text.printable(finding.message)}"
        yield typer.style(f"{'':14}{text.printable(f'{finding.place}  [{finding.name}]')}", dim=True)


def _load(*paths: Path) -> list[Contract]:
    contracts, problems = [], list[Problem]()
    for path in paths:
        try:
            contracts.append(load_contract(path))
        except ContractError as error:
            problems += error.problems
    if problems:
        raise ContractError(*dict.fromkeys(problems))
    return contracts


def _history(contract: Contract, *files: Path) -> tuple[list[Contract], list[str]]:
    """The old file is often a copy outside the repository, so the new one's folder is asked too."""
    for file in files:
        if (repository := Repository.holding(file.resolve().parent)) and (
            past := revisions(file.resolve().parent, contract.id)
        ):
            repository.require_history(f"the mode {contract.compatibility} needs every earlier version")
            return [revision.contract for revision in past], []
    return [], [
        f"The mode is {contract.compatibility}, but git holds no earlier version: only these two were compared."
    ]


def _summary(difference: Diff) -> str:
    if not difference.changes:
        return "No changes."
    counts = ", ".join(f"{n:,} {level}" for level, n in Counter(c.level for c in difference.changes).items())
    needed = difference.old.version.bumped(difference.bump)
    return f"Under {difference.old.compatibility}: {counts}. This needs a {difference.bump} version, {needed}."
