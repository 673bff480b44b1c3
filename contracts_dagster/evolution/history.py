"""Every committed state of the contracts in a folder, and the earlier versions of one."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path, PurePosixPath

from contracts_dagster.evolution.git import Repository
from contracts_dagster.model import Contract, ContractError, parse_document, refusal
from contracts_dagster.model.discovery import file_role, is_registry_file
from contracts_dagster.model.odcs.contracts import read_contract
from contracts_dagster.model.registry import load_contract, neighbours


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
    blobs = (blob for step in commits for path, blob in step.blobs.items() if blob and is_registry_file(path))
    contents = repository.contents(blobs)
    found, held, last = [], dict[str, Contract](), dict[str, Contract]()
    for step in commits:
        touched = set()
        for path, blob in step.blobs.items():
            if not (is_registry_file(path) and is_visible(path, folder)):
                continue
            contract = _valid_contract(path, contents[blob], contract_id) if blob else None
            if path in held and (contract or not blob):
                touched.add(held.pop(path).key)
            if contract:
                held[path] = contract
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


def _valid_contract(path: str, content: bytes, contract_id: str | None) -> Contract | None:
    # Parsing is slow, so skip files that lack the id's bytes. That works only for an id that YAML writes unescaped.
    plain = contract_id and contract_id.isascii() and not set(contract_id) & set("\\\"'/ ")
    needle = contract_id.encode() if contract_id and plain else b""
    if file_role(path, content) != "contract" or needle not in content.replace(b"\0", b""):
        return None
    try:
        contract = read_contract(parse_document(content, path), resolve=False)
    except ContractError:
        return None
    return contract if contract_id in (None, contract.id) else None


def earlier_versions(contract: Contract, named: Sequence[Path]) -> list[Contract]:
    """Those that an exported schema must stay compatible with, oldest first: from git, beside the file, or `named`."""
    given = [load_contract(path, resolve=False) for path in named]
    for other in given:
        if other.id != contract.id or other.version > contract.version:
            cause = f"{other.id} {other.version} is no earlier version of {contract.id} {contract.version}."
            raise refusal(other.document.file, cause, "Give an older file of the same contract.")
    committed = [revision.contract for revision in revisions(Path(contract.document.file).parent, contract.id)]
    # The last state of each version, since that is the one that was released. This one's own is being replaced.
    found = {old.version: old for old in (*committed, *neighbours(contract, resolve=False)) if old.id == contract.id}
    found = {version: old for version, old in found.items() if version < contract.version}
    found |= {old.version: old for old in given}
    return [found[version] for version in sorted(found)]
