"""`contracts lint`."""

from pathlib import Path
from typing import Annotated

import typer

from contracts_dagster.cli.findings import Finding
from contracts_dagster.cli.options import FormatOption, OutputFormat
from contracts_dagster.cli.renderers import emit
from contracts_dagster.model.lint.mistakes import lint
from contracts_dagster.model.problems import counted
from contracts_dagster.model.registry import try_load


def command(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH", help="Contract files, or folders of them.")],
    format_: FormatOption = OutputFormat.text,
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
