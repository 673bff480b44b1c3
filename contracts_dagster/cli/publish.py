"""`contracts publish`"""

from pathlib import Path
from typing import Annotated

import typer

from contracts_dagster.cli.export import ObjectOption, PreviousOption, earlier_versions, list_on_stderr
from contracts_dagster.cli.renderers import text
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
    tables = [contract.table(object)] if object or subject or not contract.tables else contract.tables
    earlier = earlier_versions(contract, previous or ())
    outcomes = publish(contract, [(t, subject) for t in tables], registry, format, earlier=earlier, ask_only=check)
    lost = dict.fromkeys(line for outcome in outcomes for line in outcome.lost)
    list_on_stderr(f"Not carried into {FORMATS[format].title}:", list(lost))
    for outcome in outcomes:
        text.write(text.printable(f"{outcome.subject}: {outcome.message}"))
    raise typer.Exit(0 if all(outcome.accepted for outcome in outcomes) else 1)
