"""`contracts init`"""

from typing import Annotated

import typer

from contracts_dagster.cli.export import OutputOption, write_output
from contracts_dagster.cli.renderers import text
from contracts_dagster.formats.starters import STARTERS, starter


def command(
    kind: Annotated[str, typer.Argument(metavar="KIND", help=f"One of: {', '.join(STARTERS)}.")] = "transactions",
    output: OutputOption = None,
    id_: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="The contract's id, and its table's name.")
    ] = None,
    owner: Annotated[str, typer.Option(metavar="TEAM", help="The team that answers for it.")] = "your-team",
) -> None:
    """Write a commented contract to start from."""
    write_output(starter(kind, id_, owner).encode(), output, replace=False)
    if output:
        path = text.printable(str(output))
        text.write(f"Wrote {path}. Edit it, then run: contracts test {path} --data YOUR_FILE", stderr=True)
