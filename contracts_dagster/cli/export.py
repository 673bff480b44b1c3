"""`contracts export`, and what `import`, `init` and `publish` share with it."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from contracts_dagster.cli.renderers import text
from contracts_dagster.evolution.earlier_versions import earlier_versions
from contracts_dagster.formats import DEFAULT_DIALECT, FORMATS, dialects, export, find_format
from contracts_dagster.model.problems import refusal
from contracts_dagster.model.registry import load_contract

OutputOption = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to this file. Default: stdout.")
]
ObjectOption = Annotated[str | None, typer.Option("--object", metavar="NAME", help="Only this schema object.")]
PreviousOption = Annotated[
    list[Path] | None,
    typer.Option("--previous", metavar="CONTRACT", help="An earlier version that is not in git. May be repeated."),
]
_EXPORTS = ", ".join(name for name, format in FORMATS.items() if format.exports)


def command(
    format: Annotated[str, typer.Argument(metavar="FORMAT", help=f"One of: {_EXPORTS}.")],
    path: Annotated[Path, typer.Argument(metavar="CONTRACT", help="A contract file.")],
    output: OutputOption = None,
    object: ObjectOption = None,
    dialect: Annotated[
        str | None,
        typer.Option(metavar="NAME", help=f"For sql and dbt: {', '.join(dialects())}. Default: {DEFAULT_DIALECT}."),
    ] = None,
    previous: PreviousOption = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Ignore earlier versions: nothing has used them.")] = False,
) -> None:
    """Write a contract in another format. What the format cannot say is listed on stderr."""
    chosen, contract = find_format(format, exporting=True), load_contract(path)
    if output and output.exists() and output.samefile(path):
        raise refusal(str(output), "This is the contract itself.", "Name another file with --output.")
    if chosen.binary and not output and sys.stdout.isatty():
        raise refusal(format, f"{chosen.title} is binary, and stdout is a terminal.", "Name a file with --output.")
    evolves = chosen.evolves and not fresh
    earlier = earlier_versions(contract, previous or ()) if evolves else []
    replaced = output.read_text("utf-8", "replace") if evolves and output and output.is_file() else None
    exported = export(contract, format, object=object, dialect=dialect, earlier=earlier, published=replaced)
    write_output(exported.content, output)
    list_on_stderr(f"Not carried into {chosen.title}:", exported.lost)


def write_output(content: bytes, output: Path | None, *, replace: bool = True) -> None:
    if output is None:
        sys.stdout.flush()
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
        return
    if not replace:
        refuse_existing(output)
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_bytes(content)


def refuse_existing(output: Path | None) -> None:
    if output and output.is_file() and output.stat().st_size:
        raise refusal(str(output), "The file exists, and may hold edits of yours.", "Remove it, or name another.")


def list_on_stderr(heading: str, lines: Sequence[str]) -> None:
    if lines:
        text.write("\n".join([heading, *(f"  {text.printable(line)}" for line in lines)]), stderr=True)
