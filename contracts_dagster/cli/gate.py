"""`contracts gate`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from contracts_dagster.cli import notice
from contracts_dagster.cli.built_tables import Trial, try_built_tables
from contracts_dagster.cli.diff import change_lines, finding_of
from contracts_dagster.cli.findings import Finding, counted
from contracts_dagster.cli.options import DataOption, Format, FormatOption, NowOption, ServerOption, moment
from contracts_dagster.cli.renderers import emit, text
from contracts_dagster.evolution.gate.consumers import names_of
from contracts_dagster.evolution.gate.decision import Judgement, Review, judge
from contracts_dagster.evolution.gate.objections import Objection
from contracts_dagster.evolution.gate.proposal import read_proposal

FolderOption = Annotated[Path, typer.Option("--dir", metavar="DIR", help="The contracts folder.")]


def command(
    base: Annotated[str, typer.Option("--base", metavar="GIT_REF", help="What the change will be merged into.")],
    folder: FolderOption = Path("contracts"),
    data: DataOption = None,
    server: ServerOption = None,
    now: NowOption = None,
    format_: FormatOption = Format.text,
) -> None:
    """Judge the contracts folder against git: may this change be merged?"""
    at, proposal = moment(now), read_proposal(folder, base)
    judgement = judge(proposal, at)
    trial = try_built_tables(proposal.head, data or [], server, at) if data or server else Trial()
    is_open = judgement.is_open and trial.holds
    verdicts = [*map(_objection_finding, judgement.objections), *trial.findings()]
    summary = _summary(judgement, verdicts, len(proposal.head), base)
    if format_ == Format.markdown:
        text.write(notice.render(judgement, proposal.head, verdicts, summary))
    elif format_ == Format.text:
        _show(judgement, verdicts, summary)
    else:
        findings = [*(finding for review in judgement.reviews for finding in _review_findings(review)), *verdicts]
        head = {"status": "pass" if is_open else "fail", "base": proposal.commit}
        emit(format_, "contracts gate", findings, summary, head | _json(judgement, trial))
    raise typer.Exit(0 if is_open else 1)


def _objection_finding(objection: Objection) -> Finding:
    problem = objection.problem
    return Finding(
        level=problem.level, name=objection.rule, message=problem.cause, place=problem.place, fix=problem.fix
    )


def _review_findings(review: Review) -> Iterator[Finding]:
    yield Finding(level="pass", label=review.event, name=review.contract.key, message=f"{notice.headline(review)}.")
    for change in review.changes:
        hurt = names_of(review.hurt_by(change))
        more = f"{'Affects' if review.event == 'new-major' else 'Hurts'}: {hurt}." if hurt else ""
        yield finding_of(change, "error" if change in review.refused else "note", more)


def _show(judgement: Judgement, verdicts: list[Finding], summary: str) -> None:
    for review in judgement.reviews:
        headline, *changes = _review_findings(review)
        text.write("\n".join([typer.style(text.printable(headline.message), bold=True), *change_lines(changes), ""]))
    for matrix in judgement.matrices:
        header, *rows = text.aligned([list(map(text.printable, row)) for row in notice.matrix_rows(matrix)], 60)
        text.write("\n".join([typer.style(header, bold=True), *rows, ""]))
    text.show(verdicts, summary)


def _summary(judgement: Judgement, verdicts: list[Finding], contracts: int, base: str) -> str:
    errors = sum(finding.level == "error" for finding in verdicts)
    changed = len(judgement.reviews)
    extent = f"{counted(changed, 'contract')} changed" if changed else f"No change to {counted(contracts, 'contract')}"
    verdict = f"closed: {counted(errors, 'refusal')}" if errors else "open"
    return f"{extent} since {base}. The gate is {verdict}."


def _json(judgement: Judgement, trial: Trial) -> dict[str, Any]:
    matrix = [
        {
            "contract": version.id,
            "version": str(version.version),
            "consumer": consumer.name,
            "pin": str(use.pin),
            "state": cell.state,
            "obstacles": list(cell.obstacles),
        }
        for table in judgement.matrices
        for consumer, use, cells in table.rows
        for version, cell in zip(table.versions, cells, strict=True)
    ]
    return {
        "contracts": [review.to_json() for review in judgement.reviews],
        "objections": [objection.to_json() for objection in judgement.objections],
        "matrix": matrix,
        "reports": [report.to_json() for report in trial.reports],
        "untested": list(trial.untested),
    }
