"""`contracts verify`."""

from pathlib import Path
from typing import Annotated

import typer

from contracts_dagster.cli.findings import Finding, counted
from contracts_dagster.cli.options import Format, FormatOption
from contracts_dagster.cli.renderers import emit
from contracts_dagster.evolution.signing.verification import Verification, load_governed, verify

FolderArgument = Annotated[Path, typer.Argument(metavar="DIR", help="The contracts folder.")]


def command(folder: FolderArgument = Path("contracts"), format_: FormatOption = Format.text) -> None:
    """Check that every contract carries its owner's signature."""
    registry = load_governed(folder)
    result = verify(registry) if registry.policy.signers else Verification({}, [])
    findings = [
        Finding(level="pass", label="verified", name=contract.key, message=f"{contract.version} is {standing.words}.")
        for contract, standing in result.standings.items()
        if standing.state == "verified"
    ]
    summary = f"{len(findings):,} of {counted(len(registry), 'contract')} verified."
    if not registry.policy.signers:
        summary = "Nothing was verified: policy.yaml names no signers."
    listed = [
        {"contract": contract.id, "version": str(contract.version), "state": standing.state, "message": standing.words}
        for contract, standing in result.standings.items()
    ]
    status = "fail" if result.problems else "pass" if listed else "skipped"
    data = {"status": status, "contracts": listed, "problems": list(map(str, result.problems))}
    emit(format_, "contracts verify", [*findings, *map(Finding.of, result.problems)], summary, data)
    raise typer.Exit(1 if result.problems else 0)
