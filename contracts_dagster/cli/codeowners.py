"""`contracts codeowners`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from contracts_dagster.cli.options import FolderArgument
from contracts_dagster.cli.renderers import text
from contracts_dagster.evolution.gate.codeowners import codeowners
from contracts_dagster.model.problems import refusal
from contracts_dagster.model.registry import load_contracts


def command(
    folder: FolderArgument = Path("contracts"),
    org: Annotated[
        str | None, typer.Option("--org", metavar="NAME", help="The organization or group that the teams are in.")
    ] = None,
) -> None:
    """Print CODEOWNERS lines from the owners of contracts and consumers."""
    if org is not None and not re.fullmatch(r"@?[\w.-]+(/[\w.-]+)*", org):
        raise refusal("--org", f"`{org}` is not the name of an organization.", "Write it as in its address: `acme`.")
    if folder.is_file():
        raise refusal(str(folder), "This is a file.", "Name the contracts folder.")
    text.write("\n".join(map(text.printable, codeowners(load_contracts(folder), org))))
