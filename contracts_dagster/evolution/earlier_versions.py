"""The earlier versions of a contract, which an exported schema has to stay compatible with."""

from collections.abc import Sequence
from pathlib import Path

from contracts_dagster.evolution.history import revisions
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.problems import refusal
from contracts_dagster.model.registry import load_contract, neighbours


def earlier_versions(contract: Contract, named: Sequence[Path]) -> list[Contract]:
    """Oldest first: those in git history, those beside the file, and those that the user names."""
    given = [load_contract(path) for path in named]
    for other in given:
        if other.id != contract.id or other.version > contract.version:
            cause = f"{other.id} {other.version} is no earlier version of {contract.id} {contract.version}."
            raise refusal(other.document.file, cause, "Give an older file of the same contract.")
    committed = [revision.contract for revision in revisions(Path(contract.document.file).parent, contract.id)]
    # The last state of each version, since that is the one that was released. This one's own is being replaced.
    found = {old.version: old for old in (*committed, *neighbours(contract)) if old.id == contract.id}
    found = {version: old for version, old in found.items() if version < contract.version}
    found |= {old.version: old for old in given}
    return [found[version] for version in sorted(found)]
