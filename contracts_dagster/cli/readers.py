"""The gate's `--dbt` and `--definitions`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from contracts_dagster.cli.findings import Finding

if TYPE_CHECKING:
    from contracts_dagster.evolution.gate.decision import GateResult
    from contracts_dagster.evolution.gate.readers import Readers, UnregisteredReader

DbtOption = Annotated[
    list[Path] | None,
    typer.Option("--dbt", metavar="PATH", help="A dbt manifest, to find readers in. May be repeated."),
]
DefinitionsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--definitions", metavar="FILE|MODULE", help="Dagster definitions, to find readers in. May be repeated."
    ),
]
_MOST_FILES, _MOST_NAMES = 25, 500
"""For a comment on a pull request, whose size is limited."""


def readers_of(result: "GateResult", folder: Path, dbt: Sequence[Path], definitions: Sequence[str]) -> "Readers | None":
    if not (dbt or definitions):
        return None
    from contracts_dagster.evolution.gate.readers import find_readers
    from contracts_dagster.evolution.readers.dbt import read_manifest

    pipelines = [read_manifest(path) for path in dbt]
    if definitions:
        from contracts_dagster.orchestration.readers import read_definitions

        pipelines += [read_definitions(target, result.proposal.head) for target in definitions]
    return find_readers(result, pipelines, folder.as_posix())


def reader_findings(readers: "Readers", *, short: bool) -> Iterator[Finding]:
    shown = readers.unregistered[:_MOST_FILES] if short else readers.unregistered
    for reader in shown:
        yield Finding(level="warning", name="reader-unregistered", message=reader.words(), fix=_fix(reader))
    if rest := readers.unregistered[len(shown) :]:
        names = ", ".join(reader.node.name for reader in rest[:_MOST_NAMES]) + " and others" * (len(rest) > _MOST_NAMES)
        message = f"And {len(rest):,} more, which `contracts gate` lists with their files: {names}."
        yield Finding(level="warning", name="reader-unregistered", message=message)
    for name in readers.unlocated:
        message = "No model, source or asset is this table, so its readers are unknown."
        yield Finding(level="skipped", name=name, message=message)


def _fix(reader: "UnregisteredReader") -> str:
    if (new := reader.consumer_file) is None:
        return "Tell its owner: no version is left to pin."
    if new.exists:
        return f"Add this under `uses` in {new.file}, or these columns to its entry for that version:\n{new.text}"
    return f"Tell its owner, and register it in {new.file}:\n{new.text}"
