"""The diff of two contract files, which may also need their git history and their policy."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from contracts_dagster.evolution.diff.contracts import Diff, diff, with_window_check
from contracts_dagster.evolution.diff.rules import is_transitive
from contracts_dagster.evolution.git import Repository
from contracts_dagster.evolution.history import revisions
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.problems import ContractError, Problem
from contracts_dagster.model.registry import load_contract, nearest_policy


def diff_files(old: Path, new: Path, clock: Callable[[], datetime]) -> tuple[Diff, list[str]]:
    """The diff, and notes on what could not be compared."""
    before, after = _load(old, new)
    earlier, notes = _history(before, old, new) if is_transitive(before.compatibility) else ([], [])
    difference = diff(before, after, earlier=earlier)
    if after.status == "deprecated":
        difference = with_window_check(difference, clock(), nearest_policy(new).migration_window)
    return difference, notes


def _load(*paths: Path) -> list[Contract]:
    contracts, problems = [], list[Problem]()
    for path in paths:
        try:
            contracts.append(load_contract(path))
        except ContractError as error:
            problems += error.problems
    if problems:
        raise ContractError(*dict.fromkeys(problems))
    return contracts


def _history(contract: Contract, *files: Path) -> tuple[list[Contract], list[str]]:
    """The old file is often a copy outside the repository, so the new one's folder is searched too."""
    for folder in (file.resolve().parent for file in files):
        if (repository := Repository.containing(folder)) and (past := revisions(folder, contract.id)):
            repository.require_history(f"the mode {contract.compatibility} needs every earlier version")
            return [revision.contract for revision in past], []
    note = f"The mode is {contract.compatibility}, but git holds no earlier version: only these two were compared."
    return [], [note]
