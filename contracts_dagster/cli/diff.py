"""`contracts diff`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from contracts_dagster.cli.findings import Finding, Level
from contracts_dagster.cli.options import FormatOption, NowOption, OutputFormat, moment
from contracts_dagster.cli.renderers import emit, text
from contracts_dagster.evolution.diff.change import Change
from contracts_dagster.evolution.diff.contracts import Diff
from contracts_dagster.evolution.diff.files import diff_files


def command(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="The earlier version's file.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The later version's file.")],
    now: NowOption = None,
    format_: FormatOption = OutputFormat.text,
) -> None:
    """List the changes between two versions of a contract, and the bump that they need."""
    difference, notes = diff_files(old, new, lambda: moment(now))
    findings = [finding_of(c, "error" if c.level == "breaking" else "note") for c in difference.changes]
    warnings = [Finding(level="warning", message=note) for note in notes]
    title = f"{difference.new.id} {difference.old.version} to {difference.new.version}"
    if format_ == OutputFormat.text:
        text.write("\n".join([text.bold(title), *change_lines(findings), ""]))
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


def _summary(difference: Diff) -> str:
    if not difference.changes:
        return "No changes."
    counts = ", ".join(f"{n:,} {level}" for level, n in Counter(c.level for c in difference.changes).items())
    needed = difference.old.version.bumped(difference.bump)
    return f"Under {difference.old.compatibility}: {counts}. This needs a {difference.bump} version, {needed}."
