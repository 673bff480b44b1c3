"""Findings as GitHub Actions workflow commands, which become annotations on the lines of a pull request."""

import os
from collections.abc import Sequence
from pathlib import Path

from contracts_dagster.cli.findings import Finding
from contracts_dagster.cli.renderers.text import printable

_COMMANDS = {"error": "error", "warning": "warning", "note": "notice", "skipped": "notice"}


def render(title: str, findings: Sequence[Finding], summary: str) -> str:
    annotations = [_annotation(finding, title) for finding in findings if finding.level != "pass"]
    # The runner takes any line that starts with `::`, or holds `##[`, for a command.
    return "\n".join([*annotations, f"Result: {printable(summary).replace('##[', '## [')}"])


def _annotation(finding: Finding, title: str) -> str:
    properties = {}
    if finding.place:
        properties["file"] = _in_workspace(finding.place.file)
        if finding.place.line:
            properties["line"] = str(finding.place.line)
    properties["title"] = finding.name or title
    listed = ",".join(f"{k}={_escaped(v).replace(':', '%3A').replace(',', '%2C')}" for k, v in properties.items())
    message = f"{finding.message}\nFix: {finding.fix}" if finding.fix else finding.message
    return f"::{_COMMANDS[finding.level]} {listed}::{_escaped(message)}"


def _escaped(text: str) -> str:
    return "%0A".join(printable(line) for line in text.replace("%", "%25").split("\n"))


def _in_workspace(file: str) -> str:
    """GitHub places an annotation only by its path from the root of the repository."""
    path, workspace = Path(file).absolute(), Path(os.environ.get("GITHUB_WORKSPACE", ".")).absolute()
    return Path(os.path.relpath(path, workspace)).as_posix() if path.is_relative_to(workspace) else file
