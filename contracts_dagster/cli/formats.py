"""`contracts init`, `import`, `export` and `publish`."""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from contracts_dagster.cli.options import NowOption, moment, progress
from contracts_dagster.cli.renderers import text
from contracts_dagster.evolution.history import earlier_versions
from contracts_dagster.formats import DEFAULT_DIALECT, FORMATS, dialects, export, find_format, import_draft, import_each
from contracts_dagster.formats.importing.draft import Draft, ImportRequest
from contracts_dagster.formats.registries import PUBLISHED_FORMATS, publish
from contracts_dagster.formats.starters import STARTERS, starter
from contracts_dagster.model import ContractError, Place, Problem, counted, load_contract, refusal

_IMPORTS = ", ".join(FORMATS)
OutputOption = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to this file. Default: stdout.")
]
ObjectOption = Annotated[str | None, typer.Option("--object", metavar="NAME", help="Only this schema object.")]
PreviousOption = Annotated[
    list[Path] | None,
    typer.Option("--previous", metavar="CONTRACT", help="An earlier version that is not in git. May be repeated."),
]
_EXPORTS = ", ".join(name for name, format in FORMATS.items() if format.exports)


def init_command(
    kind: Annotated[str, typer.Argument(metavar="KIND", help=f"One of: {', '.join(STARTERS)}.")] = "transactions",
    output: OutputOption = None,
    id_: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="The contract's id, and its table's name.")
    ] = None,
    owner: Annotated[str, typer.Option(metavar="TEAM", help="The team that answers for it.")] = "your-team",
) -> None:
    """Write a commented contract to start from."""
    _write_output(starter(kind, id_, owner).encode(), output, replace=False)
    if output:
        path = text.printable(str(output))
        text.write(f"Wrote {path}. Edit it, then run: contracts test {path} --data YOUR_FILE", stderr=True)


def import_command(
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
    dialect: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"For sql: any that sqlglot reads. Default: {DEFAULT_DIALECT}.")
    ] = None,
    output_dir: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="For dbt: write a contract for each model and source.")
    ] = None,
) -> None:
    """Write a contract from a schema, or from data and the clauses that hold for it now."""
    _refuse_existing(output)
    profile_at = None if schema_only else moment(now)
    request = ImportRequest(source, tuple(objects or ()), tuple(include or ()), catalog, profile_at, dialect=dialect)
    if output_dir:
        if output or id_:
            cause = (
                f"It names each contract and file after its table, and {'--output' if output else '--id'} names one."
            )
            raise refusal("--output-dir", cause, "Leave one of them out.")
        _write_each(import_each(format, request, owner), output_dir)
        return
    with progress() as report:
        if report:
            report(f"Reading the {format} source")
        draft = import_draft(format, request, id_, owner)
    contract = draft.contract()
    _write_output(contract.document.text.encode(), output, replace=False)
    _list_on_stderr("Notes:", list(dict.fromkeys(draft.notes)))
    if output:
        path, proposed = text.printable(str(output)), draft.data or draft.profiled
        advice = "Delete what holds only by chance" if proposed and request.now else "Add what the source could not say"
        clauses = len(contract.clauses)
        text.write(f"Wrote {path}, with {clauses} clauses. {advice}, then: contracts lint {path}", stderr=True)


def _write_each(drafts: Sequence[Draft], folder: Path) -> None:
    """Writes none if any file exists with other content."""
    files, ids = {}, Counter(draft.id for draft in drafts)
    for draft in drafts:
        major = f".v{draft.version.partition('.')[0]}" if ids[draft.id] > 1 else ""
        path = folder / f"{draft.id}{major}.odcs.yaml"
        files[path] = draft.contract(str(path)).document.text.encode()
    new = {path: content for path, content in files.items() if not path.is_file() or path.read_bytes() != content}
    cause = "The file exists, and may hold edits of yours, so none was written."
    fix = "Remove it, name another folder, or take only new tables with --object."
    if problems := [Problem(Place(str(path)), cause, fix) for path in new if path.exists()]:
        raise ContractError(*problems)
    for path, content in new.items():
        _write_output(content, path)
    _list_on_stderr("Notes:", list(dict.fromkeys(note for draft in drafts for note in draft.notes)))
    shown, kept = text.printable(str(folder)), f", where {len(files) - len(new)} stood already" * (new != files)
    text.write(f"Wrote {counted(len(new), 'contract')} to {shown}{kept}. Then run: contracts lint {shown}", stderr=True)


def export_command(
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
    _write_output(exported.content, output)
    _list_on_stderr(f"Not carried into {chosen.title}:", exported.lost)


def publish_command(
    path: Annotated[Path, typer.Argument(metavar="CONTRACT", help="A contract file.")],
    registry: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS",
            envvar="SCHEMA_REGISTRY_URL",
            help="The URL of a Confluent-compatible registry, glue://NAME for AWS Glue, or oci://HOST/PATH.",
        ),
    ],
    format: Annotated[
        str, typer.Option("--format", metavar="FORMAT", help=f"One of: {', '.join(PUBLISHED_FORMATS)}.")
    ] = "avro",
    object: ObjectOption = None,
    subject: Annotated[str | None, typer.Option(metavar="NAME", help="Default: TABLE-value, or TABLE in Glue.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Only ask whether the registry would take it.")] = False,
    previous: PreviousOption = None,
    loosen: Annotated[
        bool, typer.Option("--loosen-mode", help="Set the contract's mode even if the subject's demands more.")
    ] = False,
) -> None:
    """Register a contract's schema in a schema registry, or push it to an OCI one."""
    if registry.startswith("oci://"):
        given = {"--format": format != "avro", "--object": object, "--subject": subject, "--previous": previous}
        _publish_to_oci(path, registry, check, [flag for flag, on in (given | {"--loosen-mode": loosen}).items() if on])
    contract = load_contract(path)
    earlier = earlier_versions(contract, previous or ())
    results = publish(
        contract, registry, format, object=object, subject=subject, earlier=earlier, ask_only=check, loosen=loosen
    )
    lost = dict.fromkeys(line for result in results for line in result.lost)
    _list_on_stderr(f"Not carried into {FORMATS[format].title}:", list(lost))
    for result in results:
        text.write(text.printable(f"{result.subject}: {result.message}"))
    raise typer.Exit(0 if all(result.accepted for result in results) else 1)


def _publish_to_oci(path: Path, address: str, check: bool, schema_flags: Sequence[str]) -> NoReturn:
    from contracts_dagster.evolution.distribution.oci.publishing import publish_version

    if schema_flags:
        raise refusal(schema_flags[0], "An OCI registry takes the whole contract, as it is written.", "Leave it out.")
    result = publish_version(path, address, ask_only=check)
    text.write(text.printable(f"{result.reference}: {result.message}"))
    raise typer.Exit(0 if result.accepted else 1)


def _write_output(content: bytes, output: Path | None, *, replace: bool = True) -> None:
    if output is None:
        sys.stdout.flush()
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
        return
    if not replace:
        _refuse_existing(output)
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_bytes(content)


def _refuse_existing(output: Path | None) -> None:
    if output and output.is_file() and output.stat().st_size:
        raise refusal(str(output), "The file exists, and may hold edits of yours.", "Remove it, or name another.")


def _list_on_stderr(heading: str, lines: Sequence[str]) -> None:
    if lines:
        text.write("\n".join([heading, *(f"  {text.printable(line)}" for line in lines)]), stderr=True)
