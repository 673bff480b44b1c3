"""`contracts gate`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from contracts_dagster.cli import options
from contracts_dagster.cli.diff import change_lines, finding_of
from contracts_dagster.cli.findings import Finding
from contracts_dagster.cli.renderers import emit, markdown, text
from contracts_dagster.cli.test import report_summary
from contracts_dagster.evolution.gate.consumers import names_of
from contracts_dagster.evolution.gate.decision import GateResult, run_gate
from contracts_dagster.evolution.gate.proposal import read_proposal
from contracts_dagster.evolution.gate.review import Review
from contracts_dagster.model.problems import counted
from contracts_dagster.model.registry import Registry

_MOST_ROWS = 100


def command(
    base: Annotated[str, typer.Option("--base", metavar="GIT_REF", help="What the change will be merged into.")],
    folder: options.FolderOption = Path("contracts"),
    data: options.DataOption = None,
    server: options.ServerOption = None,
    now: options.NowOption = None,
    format_: options.FormatOption = options.OutputFormat.text,
) -> None:
    """Judge the contracts folder against git: may this change be merged?"""
    at = options.moment(now)
    result = run_gate(read_proposal(folder, base), at, data or (), server)
    findings = list(_findings(result))
    summary = _summary(result, findings, base)
    if format_ == options.OutputFormat.markdown:
        text.write("\n\n".join(_markdown(result, findings, summary)))
    elif format_ == options.OutputFormat.text:
        _show(result, findings, summary)
    else:
        changes = [finding for review in result.reviews for finding in _review_findings(review)]
        emit(format_, "contracts gate", [*changes, *findings], summary, result.to_json())
    raise typer.Exit(0 if result.is_open else 1)


def _findings(result: GateResult) -> Iterator[Finding]:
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


def _review_findings(review: Review) -> Iterator[Finding]:
    yield Finding(level="pass", label=review.event, name=review.contract.key, message=f"{review.headline()}.")
    for change in review.changes:
        hurt = names_of(review.hurt_by(change))
        more = f"{'Affects' if review.event == 'new-major' else 'Hurts'}: {hurt}." if hurt else ""
        yield finding_of(change, "error" if change in review.refused else "note", more)


def _summary(result: GateResult, findings: list[Finding], base: str) -> str:
    errors = sum(finding.level == "error" for finding in findings)
    changed, total = len(result.reviews), len(result.proposal.head)
    extent = f"{counted(changed, 'contract')} changed" if changed else f"No change to {counted(total, 'contract')}"
    verdict = f"closed: {counted(errors, 'refusal')}" if errors else "open"
    return f"{extent} since {base}. The gate is {verdict}."


def _show(result: GateResult, findings: list[Finding], summary: str) -> None:
    for review in result.reviews:
        headline, *changes = _review_findings(review)
        text.write("\n".join([text.bold(headline.message), *change_lines(changes), ""]))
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
