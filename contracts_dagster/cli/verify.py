"""`contracts verify`."""

from pathlib import Path

import typer

from contracts_dagster.cli.findings import Finding
from contracts_dagster.cli.options import FolderArgument, FormatOption, OutputFormat
from contracts_dagster.cli.renderers import emit
from contracts_dagster.evolution.signing.verification import load_with_policy, verify
from contracts_dagster.model.problems import counted


def command(folder: FolderArgument = Path("contracts"), format_: FormatOption = OutputFormat.text) -> None:
    """Check that every contract carries its owner's signature."""
    registry = load_with_policy(folder)
    result = verify(registry)
    findings = [
        Finding(level="pass", label="verified", name=contract.key, message=f"{contract.version} is {status.words}.")
        for contract, status in result.statuses.items()
        if status.verified
    ]
    summary = f"{len(findings):,} of {counted(len(registry), 'contract')} verified."
    if not registry.policy.signers:
        summary = "Nothing was verified: policy.yaml names no signers."
    emit(format_, "contracts verify", [*findings, *map(Finding.of, result.problems)], summary, result.to_json())
    raise typer.Exit(1 if result.problems else 0)
