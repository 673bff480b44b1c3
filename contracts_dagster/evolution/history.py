"""Every committed state of the contracts in a folder."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path, PurePosixPath

from contracts_dagster.evolution.git import Repository
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.document import parse_document
from contracts_dagster.model.odcs.contracts import read_contract
from contracts_dagster.model.problems import ContractError
from contracts_dagster.model.registry import file_role, is_registry_file


@dataclass(frozen=True)
class Revision:
    contract: Contract
    commit: str
    author: str
    at: datetime
    removed: bool = False
    """Whether the commit deleted this major. `contract` is then its last state."""


def revisions(folder: Path, contract_id: str | None = None) -> list[Revision]:
    """Oldest first, following each contract by its id when its file moves. Invalid states are left out."""
    repository = Repository.containing(folder)
    if not (repository and (head := repository.find("HEAD"))):
        return []
    return revisions_at(repository, head, repository.relative(folder), contract_id)


def revisions_at(repository: Repository, commit: str, folder: str, contract_id: str | None = None) -> list[Revision]:
    commits = repository.log(commit, f":(literal){folder}")
    edits = [edit for step in commits for edit in step.edits if is_registry_file(edit.path)]
    read = _reader(repository.contents(edit.after for edit in edits if edit.after), contract_id)
    found, held, last = [], dict[str, Contract](), dict[str, Contract]()
    for step in commits:
        touched = set()
        for edit in (edit for edit in step.edits if is_registry_file(edit.path) and is_visible(edit.path, folder)):
            contract = read(edit.path, edit.after) if edit.after else None
            if edit.path in held and (contract or not edit.after):
                touched.add(held.pop(edit.path).key)
            if contract:
                held[edit.path] = contract
                touched.add(contract.key)
        current = {contract.key: contract for contract in held.values()} if touched else {}
        for key in sorted(touched):
            state, before = current.get(key), last.pop(key, None)
            if state:
                last[key] = state
            if (shown := state or before) and not (state and before and state.document.text == before.document.text):
                found.append(Revision(shown, step.id, step.author, step.at, removed=not state))
    return found


def is_visible(path: str, folder: str) -> bool:
    """Whether the path is inside the folder, and in no hidden part of it."""
    inner = PurePosixPath(path).relative_to(folder).parts
    return bool(inner) and not any(part.startswith(".") for part in inner)


def _reader(contents: dict[str, bytes], contract_id: str | None) -> Callable[[str, str], Contract | None]:
    # Parsing is slow, so skip files that lack the id's bytes. That works only for an id that YAML writes unescaped.
    plain = contract_id and contract_id.isascii() and not set(contract_id) & set("\\\"'/ ")
    needle = contract_id.encode() if contract_id and plain else b""

    def read(path: str, blob: str) -> Contract | None:
        content = contents[blob]
        if file_role(path, content) != "contract" or needle not in content.replace(b"\0", b""):
            return None
        try:
            contract = read_contract(parse_document(content, path))
        except ContractError:
            return None
        return contract if contract_id in (None, contract.id) else None

    return read
