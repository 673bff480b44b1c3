"""`contracts probe`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from contracts_dagster.cli import options
from contracts_dagster.cli.findings import Finding
from contracts_dagster.cli.renderers import emit
from contracts_dagster.model import Op, counted

if TYPE_CHECKING:
    from contracts_dagster.checks.probing import Probe


def probe_command(
    contract: Annotated[Path, typer.Argument(metavar="CONTRACT", help="A contract file.")],
    server: Annotated[str | None, typer.Option("--server", metavar="NAME", help="This server of the contract.")] = None,
    format_: options.FormatOption = options.OutputFormat.text,
) -> None:
    """Test a server's connection, rights and SQL operations, without reading a row."""
    loaded = options.contract_file(contract)

    from contracts_dagster.checks.probing import probe

    found, chosen = probe(loaded, server), loaded.server(server)
    assert chosen
    operations = {_name(op): "right" for op in found.proof.right} | {op.name: "unproved" for op in found.unproved}
    data = {
        "contract": loaded.id,
        "server": chosen.name,
        "engine": found.engine,
        "status": "pass" if found.holds else "fail",
        "operations": [{"name": name, "status": status, "message": None} for name, status in sorted(operations.items())]
        + [{"name": _name(op), "status": "wrong", "message": words} for op, words in found.proof.wrong.items()],
        "tables": [{"object": it.name, "readable": not why, "message": why} for it, why in found.tables.items()],
        "refused": [{"object": it.object, "name": it.name, "message": it.message} for it in found.refused],
    }
    verdict = "is ready" if found.holds else "has faults"
    summary = f"The server {chosen.name} {verdict} for {loaded.id}."
    emit(format_, "contracts probe", list(_findings(found)), summary, data)
    raise typer.Exit(0 if found.holds else 1)


def _findings(found: "Probe") -> Iterator[Finding]:
    yield Finding(level="pass", name="connection", message=f"{found.engine} answers.")
    right = counted(len(found.proof.right - {None}), "operation")
    yield Finding(level="pass", name="operations", message=f"{right} gave the known answers.")
    for op, words in found.proof.wrong.items():
        needing = "A clause that needs it" if op else "Every clause"
        yield Finding(level="error", name=_name(op), message=f"{words[0].upper()}{words[1:]}. {needing} is an error.")
    for op in found.unproved:
        yield Finding(level="warning", name=op.name, message="It cannot be proved. A clause that needs it is an error.")
    for table, why in found.tables.items():
        message = f"It cannot be read: {why.rstrip('.')}." if why else "It can be read."
        yield Finding(level="error" if why else "pass", name=table.name, message=message)
    for check in found.refused:
        message = f"It cannot be checked here: {check.message.removeprefix('could not be checked: ').rstrip('.')}."
        yield Finding(level="error", name=f"{check.object}: {check.name}", message=message, place=check.clause.place)


def _name(op: Op | None) -> str:
    return op.name if op else "STANDARD_SQL"
