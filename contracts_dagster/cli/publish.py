"""`contracts publish`"""

from pathlib import Path
from typing import Annotated

import typer

from contracts_dagster.cli.export import ObjectOption, PreviousOption, list_on_stderr
from contracts_dagster.cli.renderers import text
from contracts_dagster.evolution.earlier_versions import earlier_versions
from contracts_dagster.formats import FORMATS
from contracts_dagster.formats.registries import PUBLISHED_FORMATS, publish
from contracts_dagster.model.registry import load_contract


def command(
    path: Annotated[Path, typer.Argument(metavar="CONTRACT", help="A contract file.")],
    registry: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS",
            envvar="SCHEMA_REGISTRY_URL",
            help="The URL of a Confluent-compatible registry, or glue://NAME for AWS Glue.",
        ),
    ],
    format: Annotated[
        str, typer.Option("--format", metavar="FORMAT", help=f"One of: {', '.join(PUBLISHED_FORMATS)}.")
    ] = "avro",
    object: ObjectOption = None,
    subject: Annotated[str | None, typer.Option(metavar="NAME", help="Default: TABLE-value, or TABLE in Glue.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Only ask whether the registry would take it.")] = False,
    previous: PreviousOption = None,
) -> None:
    """Register a contract's schema and compatibility mode in a schema registry."""
    contract = load_contract(path)
    earlier = earlier_versions(contract, previous or ())
    results = publish(contract, registry, format, object=object, subject=subject, earlier=earlier, ask_only=check)
    lost = dict.fromkeys(line for result in results for line in result.lost)
    list_on_stderr(f"Not carried into {FORMATS[format].title}:", list(lost))
    for result in results:
        text.write(text.printable(f"{result.subject}: {result.message}"))
    raise typer.Exit(0 if all(result.accepted for result in results) else 1)
