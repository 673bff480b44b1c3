"""Findings in each output format."""

import json
from collections.abc import Sequence
from typing import Any

from contracts_dagster.cli.findings import Finding
from contracts_dagster.cli.renderers import github, junit, markdown, text


def emit(format_: str, title: str, findings: Sequence[Finding], summary: str, data: Any) -> None:
    """Prints to stdout. `title` says what was judged and `summary` how it ended; `data` is the JSON form."""
    if format_ == "text":
        text.show(findings, summary)
    elif format_ == "json":
        text.write(json.dumps(data, indent=2, allow_nan=False))
    else:
        renderer = {"junit": junit, "github": github, "markdown": markdown}[format_]
        text.write(renderer.render(title, findings, summary))
