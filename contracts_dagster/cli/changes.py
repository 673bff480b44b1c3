"""`contracts diff`, `gate` and `log`."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from contracts_dagster.cli import options
from contracts_dagster.cli.checking import report_summary
from contracts_dagster.cli.findings import Finding, Level
from contracts_dagster.cli.readers import DbtOption, DefinitionsOption, reader_findings, readers_of
from contracts_dagster.cli.renderers import emit, markdown, text
from contracts_dagster.evolution.audit_trail import TrailEntry, audit_trail
from contracts_dagster.evolution.diff import Change, Diff, diff_files
from contracts_dagster.evolution.gate.built_tables import BuildLocation
from contracts_dagster.evolution.gate.consumers import names_of
from contracts_dagster.evolution.gate.decision import GateResult, Review, run_gate
from contracts_dagster.evolution.gate.proposal import read_proposal
from contracts_dagster.model import ContractError, Registry, counted, iso_text

_MOST_ROWS = 100


def diff_command(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="The earlier version's file.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The later version's file.")],
    now: options.NowOption = None,
    format_: options.FormatOption = options.OutputFormat.text,
) -> None:
    """List the changes between two versions of a contract, and the bump that they need."""
    difference, notes = diff_files(old, new, lambda: options.moment(now))
    findings = [_change_finding(c, "error" if c.level == "breaking" else "note") for c in difference.changes]
    warnings = [Finding(level="warning", message=note) for note in notes]
    title = f"{difference.new.id} {difference.old.version} to {difference.new.version}"
    if format_ == options.OutputFormat.text:
        text.write("\n".join([text.bold(title), *_change_lines(findings), ""]))
        text.show(warnings, _diff_summary(difference))
    else:
        emit(format_, title, [*findings, *warnings], _diff_summary(difference), difference.to_json() | {"notes": notes})
    raise typer.Exit(1 if difference.bump == "major" else 0)


def _change_finding(change: Change, level: Level, more: str = "") -> Finding:
    message = f"{change.message} {more}".strip()
    name = f"{change.rule}: {change.path}"
    return Finding(level=level, label=change.level, name=name, message=message, place=change.place)


def _change_lines(findings: Sequence[Finding]) -> Iterator[str]:
    for finding in findings:
        yield f"  {text.badge(finding.level, finding.word.ljust(10))}  {text.printable(finding.message)}"
        yield typer.style(f"{'':14}{text.printable(f'{finding.place}  [{finding.name}]')}", dim=True)


def _diff_summary(difference: Diff) -> str:
    if not difference.changes:
        return "No changes."
    counts = ", ".join(f"{n:,} {level}" for level, n in Counter(c.level for c in difference.changes).items())
    needed = difference.old.version.bumped(difference.bump)
    return f"Under {difference.old.compatibility}: {counts}. This needs a {difference.bump} version, {needed}."


def gate_command(
    base: Annotated[str, typer.Option("--base", metavar="GIT_REF", help="What the change will be merged into.")],
    folder: options.FolderOption = Path("contracts"),
    data: options.DataOption = None,
    server: options.ServerOption = None,
    against: Annotated[
        list[str] | None,
        typer.Option(metavar="[OBJECT=]PATH", help="Main's build, to compare the values with. May be repeated."),
    ] = None,
    against_server: Annotated[
        str | None, typer.Option(metavar="NAME", help="The contract's server that has main's build.")
    ] = None,
    consumers: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="Consumers in another checkout, which count too. May be repeated."),
    ] = None,
    dbt: DbtOption = None,
    definitions: DefinitionsOption = None,
    now: options.NowOption = None,
    format_: options.FormatOption = options.OutputFormat.text,
) -> None:
    """Judge the contracts folder against git: may this change be merged?"""
    from contracts_dagster.formats.registries.forecast import registry_refusals

    at = options.moment(now)
    main = BuildLocation(against or (), against_server, ("--against", "--against-server"))
    proposal = read_proposal(folder, base).with_consumers(consumers or ())
    result = run_gate(proposal, at, BuildLocation(data or (), server), main, forecast=registry_refusals)
    findings, as_json = list(_gate_findings(result)), result.to_json()
    if readers := readers_of(result, folder, dbt or (), definitions or ()):
        findings += reader_findings(readers, short=format_ == options.OutputFormat.markdown)
        as_json |= readers.to_json()
    summary = _gate_summary(result, findings, base)
    if format_ == options.OutputFormat.markdown:
        text.write("\n\n".join(_markdown(result, findings, summary)))
    elif format_ == options.OutputFormat.text:
        _show_gate(result, findings, summary)
    else:
        changes = [finding for review in result.reviews for finding in _review_findings(review)]
        emit(format_, "contracts gate", [*changes, *findings], summary, as_json)
    raise typer.Exit(0 if result.is_open else 1)


def _gate_findings(result: GateResult) -> Iterator[Finding]:
    """The objections, then the checks of the built tables."""
    yield from (Finding.of(objection.problem, objection.rule) for objection in result.objections)
    for report in result.built.reports:
        name = f"{report.contract} {report.version}"
        for finding in (Finding.of_check(check) for check in report.checks if check.status != "pass"):
            fix = "Make the table keep the promise, or change the contract." if finding.level == "error" else ""
            yield replace(finding, name=f"{name}, {finding.name}", fix=fix)
        if report.status != "fail":
            yield Finding(level="pass", label="tested", name=name, message=report_summary(report))
    for name in result.built.untested:
        yield Finding(level="skipped", name=name, message="No data was given for it, so it was not tested.")
    for table in (table for table in result.built.compared if not isinstance(table.outcome, str)):
        name = f"{table.contract.id} {table.contract.version}"
        yield Finding(level="pass", label="compared", name=name, message=table.summary())
        for change in filter(table.is_announced, table.changed):
            yield Finding(level="pass", label="restated", name=name, message=table.words(change))
    for name in result.built.uncompared:
        yield Finding(level="skipped", name=name, message="Only one build of it was given, so it was not compared.")


def _review_findings(review: Review) -> Iterator[Finding]:
    yield Finding(level="pass", label=review.event, name=review.contract.key, message=f"{review.headline()}.")
    for change in review.changes:
        hurt = names_of(review.hurt_by(change))
        more = f"{'Affects' if review.event == 'new-major' else 'Hurts'}: {hurt}." if hurt else ""
        yield _change_finding(change, "error" if change in review.refused else "note", more)


def _gate_summary(result: GateResult, findings: list[Finding], base: str) -> str:
    errors = sum(finding.level == "error" for finding in findings)
    changed, total = len(result.reviews), len(result.proposal.head)
    extent = f"{counted(changed, 'contract')} changed" if changed else f"No change to {counted(total, 'contract')}"
    verdict = f"closed: {counted(errors, 'refusal')}" if errors else "open"
    return f"{extent} since {base}. The gate is {verdict}."


def _show_gate(result: GateResult, findings: list[Finding], summary: str) -> None:
    for review in result.reviews:
        headline, *changes = _review_findings(review)
        text.write("\n".join([text.bold(headline.message), *_change_lines(changes), ""]))
    for matrix in result.matrices:
        header, *rows = text.aligned([list(map(text.printable, row)) for row in matrix.as_text()], 60)
        text.write("\n".join([text.bold(header), *rows, ""]))
    text.show(findings, summary)


def _markdown(result: GateResult, findings: list[Finding], summary: str) -> Iterator[str]:
    """The paragraphs of a notice to consumers, for a comment on the pull request."""
    yield from ("## Changes to data contracts", f"**{markdown.escaped(summary)}**")
    for review in result.reviews:
        yield from _markdown_section(review, result.proposal.head)
    for matrix in result.matrices:
        header, *rows = matrix.as_text()
        yield f"### Who can read which version of {markdown.escaped(matrix.versions[0].id)}"
        yield markdown.table(header, rows)
    for title, levels in (("Before this can be merged", ("error",)), ("Also", ("warning", "skipped", "pass"))):
        if blocks := [markdown.block(finding) for finding in findings if finding.level in levels]:
            yield from (f"### {title}", *blocks)


def _markdown_section(review: Review, head: Registry) -> Iterator[str]:
    yield f"### {markdown.escaped(review.headline())}"
    if facts := [(label, " ".join(words.split())) for label, words in review.notice(head) if words]:
        yield "\n".join(f"- **{label}:** {markdown.escaped(words)}" for label, words in facts)
    if rows := [(c.level, c.message, ", ".join(hurt.name for hurt in review.hurt_by(c))) for c in review.changes]:
        yield markdown.table(("Level", "What changes", "Affects"), rows[:_MOST_ROWS])
    if len(rows) > _MOST_ROWS:
        yield f"And {len(rows) - _MOST_ROWS:,} more, which `contracts gate` lists."


def log_command(
    name: Annotated[str, typer.Argument(metavar="ID", help="A contract's id, or one major as ID@1.")],
    folder: options.FolderOption = Path("contracts"),
    consumer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only the changes to what this consumer uses.")
    ] = None,
    format_: options.TextOrJsonOption = options.TextOrJson.text,
) -> None:
    """Print a contract's versions, what changed and who signed; with DAGSTER_HOME, overrides, mutes and closures."""
    trail = audit_trail(folder, name, consumer)
    interventions, notes = None, list(trail.gaps)
    try:
        if os.environ.get("DAGSTER_HOME"):
            from contracts_dagster.orchestration.event_log.requests import read_interventions

            interventions = read_interventions(trail.contract_id)
    except ContractError as error:
        notes.append(f"Overrides, mutes and closures are unknown. {error}")
    if format_ == options.TextOrJson.json:
        data = {"contract": trail.contract_id, "versions": [entry.to_json() for entry in trail.entries]}
        emit("json", name, [], "", data | {"interventions": interventions, "notes": notes})
        return
    blocks = [list(_entry_lines(trail.contract_id, entry)) for entry in trail.entries]
    if interventions is not None:
        blocks.append(["Overrides, mutes and closures", *(list(map(_intervention_line, interventions)) or ["  none"])])
    blocks += [[f"note: {gap}"] for gap in notes]
    styled = ([text.bold(first), *map(text.printable, rest)] for first, *rest in blocks)
    text.write("\n\n".join("\n".join(lines) for lines in styled))


def _intervention_line(event: dict[str, Any]) -> str:
    at, until = (str(event.get(key))[:16].replace("T", " ") for key in ("at", "until"))
    what = f"until {until}" if event["kind"] == "mute" else f"(incident {event.get('incident')})"
    if event["kind"] == "override":
        what = f"({', '.join(event['clauses'])}) in run {event['run'][:8]}"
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
