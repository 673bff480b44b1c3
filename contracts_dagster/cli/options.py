"""Options that several commands share."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from contracts_dagster.cli.renderers.text import printable
from contracts_dagster.model import Contract, load_contract, parse_moment, refusal


class OutputFormat(StrEnum):
    text = "text"
    json = "json"
    junit = "junit"
    github = "github"
    markdown = "markdown"


class TextOrJson(StrEnum):
    text = "text"
    json = "json"


_FORMAT = typer.Option("--format", help="How to print the result.")
FormatOption = Annotated[OutputFormat, _FORMAT]
TextOrJsonOption = Annotated[TextOrJson, _FORMAT]
FolderArgument = Annotated[Path, typer.Argument(metavar="DIR", help="The contracts folder.")]
FolderOption = Annotated[Path, typer.Option("--dir", metavar="DIR", help="The contracts folder.")]
NowOption = Annotated[
    str | None, typer.Option("--now", metavar="TIME", help="Judge as if it were this ISO 8601 time. Default: now.")
]
DataOption = Annotated[
    list[str] | None,
    typer.Option("--data", metavar="[OBJECT=]PATH", help="A file, a glob or a DuckDB database. May be repeated."),
]
ServerOption = Annotated[
    str | None, typer.Option("--server", metavar="NAME", help="Read the data from this server of the contract.")
]


def contract_file(path: Path) -> Contract:
    if path.is_dir():
        raise refusal(str(path), "This is a folder.", "Name one contract file in it.")
    return load_contract(path)


def moment(now: str | None) -> datetime:
    try:
        return datetime.now(UTC) if now is None else parse_moment(now)
    except ValueError as error:
        raise refusal("--now", f"{error}.", "Write it in ISO 8601.") from None


@contextmanager
def progress() -> Iterator[Callable[[str], None] | None]:
    """A status line on stderr while work goes on, if that is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        task = display.add_task("starting")
        yield lambda phrase: display.update(task, description=printable(phrase))
