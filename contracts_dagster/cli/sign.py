"""`contracts sign`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from contracts_dagster.cli.renderers import text
from contracts_dagster.evolution.signing.sign import sign_file


def command(
    file: Annotated[Path, typer.Argument(metavar="CONTRACT", help="A contract, a consumer's file or policy.yaml.")],
    key: Annotated[
        Path, typer.Option("--key", metavar="SSH_KEY", help="A private key, a certificate, or a key in the agent.")
    ],
    remove: Annotated[bool, typer.Option("--remove", help="Sign the file's removal instead of its text.")] = False,
) -> None:
    """Sign a contract as its owner, or agree to it as a consumer."""
    signed = sign_file(file, key.expanduser(), datetime.now(UTC), removal=remove)
    claim = signed.signature.claim
    what = f"{'the removal of ' if remove else ''}{claim.subject} {claim.version}".strip()
    who = f" as {', '.join(map(str, signed.signers))}" if signed.signers else ""
    text.write(text.printable(f"Signed {what}{who}. Commit {signed.file} with it."))
    if not signed.signers:
        text.write("warning: policy.yaml accepts this key for no team, so the signature does not count.", stderr=True)
