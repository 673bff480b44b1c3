"""`contracts lint` and `contracts test`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from contracts_dagster.cli import options
from contracts_dagster.cli.findings import LEVELS, Finding
from contracts_dagster.cli.renderers import emit, text
from contracts_dagster.model import Report, counted, try_load
from contracts_dagster.model.lint import lint

_VERDICT_WORDS = {"pass": "holds", "warn": "holds, with warnings", "fail": "is breached"}
_STATUS_WORDS = {"fail": "failed", "error": "could not run", "warn": "warned", "skipped": "skipped", "pass": "passed"}


def lint_command(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH", help="Contract files, or folders of them.")],
    format_: options.FormatOption = options.OutputFormat.text,
) -> None:
    """Validate contracts, and list what nothing enforces."""
    registries = {path: try_load(path) for path in paths}
    problems = list(dict.fromkeys(p for path, registry in registries.items() for p in lint(registry, path.is_dir())))
    errors = sum(problem.level == "error" for problem in problems)
    valid = sum(map(len, registries.values()))
    summary = f"{counted(errors, 'error')}, {counted(len(problems) - errors, 'warning')}."
    summary += "" if errors else f" {counted(valid, 'contract')} {'is' if valid == 1 else 'are'} valid."
    listed = [problem.to_json() for problem in problems]
    data = {"status": "fail" if errors else "warn" if problems else "pass", "problems": listed}
    emit(format_, "contracts lint", [Finding.of(problem) for problem in problems], summary, data)
    raise typer.Exit(1 if errors else 0)


def test_command(
    contract: Annotated[Path, typer.Argument(metavar="CONTRACT", help="A contract file.")],
    data: options.DataOption = None,
    server: options.ServerOption = None,
    objects: Annotated[
        list[str] | None, typer.Option("--object", metavar="NAME", help="Check only this object. May be repeated.")
    ] = None,
    now: options.NowOption = None,
    rejects: Annotated[
        Path | None,
        typer.Option("--rejects", metavar="FILE", help="Write the bad rows of the data's files to this .xlsx or .csv."),
    ] = None,
    format_: options.FormatOption = options.OutputFormat.text,
) -> None:
    """Check data against every clause of a contract."""
    loaded, at = options.contract_file(contract), options.moment(now)

    from contracts_dagster.checks.checking import check_data, parse_data

    with options.progress() as tell:
        given = [parse_data(value) for value in data or ()]
        if rejects is None:
            report = check_data(loaded, given, server=server, now=at, objects=objects or None, progress=tell)
        else:
            from contracts_dagster.cli.rejects import check_with_rejects

            report = check_with_rejects(rejects, loaded, given, server, at, objects or None, tell)
    if format_ == options.OutputFormat.text:
        text.write(_overview(report))
    else:
        findings = sorted(map(Finding.of_check, report.checks), key=lambda finding: LEVELS.index(finding.level))
        notes = [Finding(level="note", name="reading", message=note) for note in report.notes]
        title = f"{report.contract} {report.version}"
        emit(format_, title, [*findings, *notes], report_summary(report), report.to_json())
    raise typer.Exit(1 if report.status == "fail" else 0)


def report_summary(report: Report) -> str:
    counts = Counter(check.status for check in report.checks)
    tally = ", ".join(f"{counts[status]:,} {word}" for status, word in _STATUS_WORDS.items() if status in counts)  # type: ignore[index]
    verdict = _VERDICT_WORDS[report.status] if counts["pass"] or report.status == "fail" else "was not shown to hold"
    return f"{report.contract} {report.version} {verdict}: {tally or 'it has no clauses'}."


def _overview(report: Report) -> str:
    """Each table with what did not pass, worst first. What passed is only counted."""
    lines = [typer.style(text.printable(note), dim=True) for note in report.notes] + [""] * bool(report.notes)
    for name in dict.fromkeys(check.object for check in report.checks):
        checks = [check for check in report.checks if check.object == name]
        rows = f"{counted(report.rows[name], 'row')}, " if name in report.rows else ""
        cost = f", {report.bytes_billed[name] / 2**20:,.0f} MiB billed" if name in report.bytes_billed else ""
        lines.append(f"{text.bold(name)}  {rows}{counted(len(checks), 'check')}{cost}")
        shown = [(Finding.of_check(check), text.printable(check.name)) for check in checks if check.status != "pass"]
        width = min(max((len(label) for _, label in shown), default=0), 40)
        for finding, label in sorted(shown, key=lambda pair: LEVELS.index(pair[0].level)):
            badge = text.badge(finding.level, finding.word.upper().replace("SKIPPED", "SKIP").ljust(5))
            lines.append(f"  {badge} {label.ljust(width)}  {text.printable(finding.message)}")
            if finding.sample and finding.sample.rows:
                lines += [f"          {line}" for line in text.sample_lines(finding.sample, most=3)]
        if passed := len(checks) - len(shown):
            lines.append(f"  {text.badge('pass', 'PASS ')} {counted(passed, 'other check' if shown else 'check')}")
        lines.append("")
    level = {"pass": "green", "warn": "yellow", "fail": "red"}[report.status]
    return "\n".join([*lines, typer.style(text.printable(report_summary(report)), fg=level, bold=True)])
