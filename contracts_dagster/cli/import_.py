"""`contracts import`"""

from pathlib import Path
from typing import Annotated

import typer

from contracts_dagster.cli.export import OutputOption, list_on_stderr, refuse_existing, write_output
from contracts_dagster.cli.options import NowOption, moment, progress
from contracts_dagster.cli.renderers import text
from contracts_dagster.formats import FORMATS, import_draft
from contracts_dagster.formats.importing.draft import ImportRequest

_IMPORTS = ", ".join(name for name, format in FORMATS.items() if format.imports)


def command(
    format: Annotated[str, typer.Argument(metavar="FORMAT", help=f"One of: {_IMPORTS}.")],
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A file, a glob, a database, or an Iceberg table.")],
    output: OutputOption = None,
    objects: Annotated[
        list[str] | None,
        typer.Option("--object", metavar="NAME", help="A table, model or message to take; for a file, its name."),
    ] = None,
    id_: Annotated[str | None, typer.Option("--id", metavar="ID", help="Default: from the source's name.")] = None,
    owner: Annotated[str | None, typer.Option(metavar="TEAM", help="The team that answers for it.")] = None,
    include: Annotated[
        list[Path] | None, typer.Option("--include", "-I", metavar="FOLDER", help="Where Protobuf's imports are.")
    ] = None,
    catalog: Annotated[str | None, typer.Option(metavar="NAME", help="The PyIceberg catalog that has SOURCE.")] = None,
    schema_only: Annotated[bool, typer.Option("--schema-only", help="Propose nothing from the rows.")] = False,
    now: NowOption = None,
) -> None:
    """Write a contract from a schema, or from data and the clauses that hold for it now."""
    refuse_existing(output)
    request = ImportRequest(
        source, tuple(objects or ()), tuple(include or ()), catalog, None if schema_only else moment(now)
    )
    with progress() as report:
        if report:
            report(f"Reading the {format} source")
        draft = import_draft(format, request, id_, owner)
    contract = draft.contract()
    write_output(contract.document.text.encode(), output, replace=False)
    list_on_stderr("Notes:", list(dict.fromkeys(draft.notes)))
    if output:
        path, proposed = text.printable(str(output)), draft.data or draft.profiled
        next_step = (
            "Delete what holds only by chance" if proposed and request.now else "Add what the source could not say"
        )
        text.write(
            f"Wrote {path}, with {len(contract.clauses)} clauses. {next_step}, then: contracts lint {path}", True
        )
