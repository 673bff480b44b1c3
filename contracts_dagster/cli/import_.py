"""`contracts import`. It lends the formats the engine's readers and checks, which they may not import."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from contracts_dagster.cli.export import OutputOption, deliver, list_on_stderr, refuse_existing
from contracts_dagster.cli.options import NowOption, moment, progress
from contracts_dagster.cli.renderers import text
from contracts_dagster.formats import FORMATS, draft_from
from contracts_dagster.formats.importing.draft import Draft, Origin
from contracts_dagster.model.problems import refusal

if TYPE_CHECKING:
    from contracts_dagster.formats.importing.profile import Rows

_IMPORTS = ", ".join(name for name, format in FORMATS.items() if format.imports)
_PLACE = "the imported contract"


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
    origin = Origin(source, tuple(objects or ()), tuple(include or ()), catalog, None if schema_only else moment(now))
    with progress() as report:
        if report:
            report(f"Reading the {format} source")
        draft = draft_from(format, origin)
        draft.id, draft.owner = id_ or draft.id, owner or draft.owner
        _study_rows(draft, origin.now)
    contract = draft.contract(_PLACE)
    deliver(contract.document.text.encode(), output, replace=False)
    list_on_stderr("Notes:", list(dict.fromkeys(draft.notes)))
    if output:
        path, proposed = text.printable(str(output)), draft.data or draft.profiled
        next_step = (
            "Delete what holds only by chance" if proposed and origin.now else "Add what the source could not say"
        )
        text.write(
            f"Wrote {path}, with {len(contract.clauses)} clauses. {next_step}, then: contracts lint {path}", True
        )


def _study_rows(draft: Draft, now: datetime | None) -> None:
    if not draft.data:
        return
    from contracts_dagster.checks.checking import check_data
    from contracts_dagster.formats.importing.profile import profile
    from contracts_dagster.formats.text_files import type_columns

    data = {name: rows() if callable(rows) else rows for name, rows in draft.data.items()} if now else draft.data
    for entry in [] if draft.profiled else draft.objects:
        opened = partial(_opened, draft, entry["name"], data[entry["name"]])
        if "properties" not in entry:
            type_columns(entry, opened, draft)
        if now:
            with opened() as rows:
                draft.notes += rows.notes
                profile(entry, rows, draft, now)
    # What was declared or proposed is held to the engine that will judge it, and goes if the data fails it today.
    while now:
        contract = draft.contract(_PLACE)
        failed = [check for check in check_data(contract, list(data.items()), now=now).checks if check.breached]
        if not failed:
            return
        if not draft.withdraw(contract, failed):
            raise refusal(_PLACE, f"It cannot be made to pass: {failed[0].message}.", "Import with --schema-only.")


@contextmanager
def _opened(draft: Draft, name: str, data: object) -> Iterator["Rows"]:
    from contracts_dagster.checks.checking import open_tables
    from contracts_dagster.engines.duckdb.connection import DuckDB
    from contracts_dagster.formats.importing.profile import Rows
    from contracts_dagster.model.errors import EngineError

    contract = draft.contract(_PLACE)
    try:
        with open_tables(contract, [(name, data)]) as (backend, locate):
            source = locate(contract.table(name), contract.id)
            if not (source and isinstance(backend, DuckDB)) or source.relation.catalog:
                raise refusal(str(data), "This is a database.", "Import it as `duckdb`.")
            stored = backend.client.table(source.relation.name)
            yield Rows(
                source.relation,
                backend.fetch,
                types=dict(zip(stored.columns, map(str, stored.types), strict=True)),
                values={column: conversion.value for column, conversion in source.conversions.items()},
                misfits={path: misfit for each in source.conversions.values() for path, misfit in each.misfits.items()},
                notes=source.notes,
            )
    except EngineError as error:
        cause = "Its rows cannot be read." if error.quotes_data else f"Its rows cannot be read: {error}."
        raise refusal(name, cause, "Check the file, or import with --schema-only.") from None
