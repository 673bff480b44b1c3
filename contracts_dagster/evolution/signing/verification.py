"""Whether each contract of a registry carries its owner's signature."""

import os
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from contracts_dagster.evolution.signing.signatures import Claim, Signatures, is_signature_file
from contracts_dagster.evolution.signing.signers import SignatureStatus, Signers, key_problems
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.document import read_bytes
from contracts_dagster.model.policy import Policy
from contracts_dagster.model.problems import ContractError, Problem, refusal
from contracts_dagster.model.registry import Registry, file_role, load_contracts, read_registry


@dataclass(frozen=True)
class Verification:
    statuses: dict[Contract, SignatureStatus]
    problems: list[Problem]

    def to_json(self) -> dict[str, Any]:
        listed = [
            {"contract": contract.id, "version": str(contract.version), "state": status.state, "message": status.words}
            for contract, status in self.statuses.items()
        ]
        outcome = "fail" if self.problems else "pass" if listed else "skipped"
        return {"status": outcome, "contracts": listed, "problems": list(map(str, self.problems))}


def load_with_policy(path: Path) -> Registry:
    """The contracts in a file or folder, under the policy of the contracts folder that they are a part of."""
    registry = load_contracts(path)
    policy = registry.policy if registry.policy.document and path.is_dir() else repository_policy(path)
    if policy.signers and policy.document:
        return replace(registry, policy=policy, root=Path(os.path.relpath(policy.document.file)).parent)
    # A folder above the contracts folder has no policy, so every contract in it would pass unsigned.
    for file in {Path(c.document.file).parent: Path(c.document.file) for c in registry}.values():
        if (inner := repository_policy(file)).signers and inner.document:
            home = os.path.relpath(Path(inner.document.file).parent)
            cause = f"This is not the contracts folder: the policy that names signers is in {home}."
            raise refusal(str(path), cause, f"Run `contracts verify {shlex.quote(home)}`.")
    return registry


def repository_policy(path: Path) -> Policy:
    """The nearest policy in a folder that holds the path, within its repository."""
    for folder in path.resolve().parents:
        if found := [file for file in folder.glob("policy.*") if file_role(file.name) == "policy"]:
            return read_registry({str(file): read_bytes(file) for file in found}).policy
        if (folder / ".git").exists():
            break
    return Policy()


def verify(registry: Registry) -> Verification:
    """Empty under a policy without signers."""
    if not registry.policy.signers:
        return Verification({}, [])
    signers, signatures = Signers(registry.policy), signatures_in(registry.root)
    statuses = {contract: signature_status(contract, signers, signatures) for contract in registry}
    problems = [*key_problems(registry.policy), *signatures.problems]
    for contract, status in statuses.items():
        if not status.verified:
            fix = how_to_sign(contract.owner, contract.document.file, listed=contract.owner in signers.teams)
            problems.append(contract.document.problem((), f"{contract.key} is {status.words}.", fix))
    return Verification(statuses, problems)


def require_signatures(registry: Registry) -> None:
    """Raises ContractError unless every contract verifies. A policy without signers verifies nothing."""
    if not registry.policy.signers:
        fix = "List each team's keys under `signers` in policy.yaml, and load the whole folder."
        cause = "No contract can be verified: the policy names no signers."
        raise refusal(str(registry.root or "contracts"), cause, fix)
    if problems := verify(registry).problems:
        raise ContractError(*problems)


def signature_status(contract: Contract, signers: Signers, signatures: Signatures) -> SignatureStatus:
    claim = Claim.of(contract)
    return signers.status(claim, [contract.owner] if contract.owner else [], signatures.about(claim.subject))


def how_to_sign(team: str | None, file: str, *, listed: bool, removal: bool = False) -> str:
    command = f"`contracts sign {shlex.quote(file)}{' --remove' if removal else ''} --key KEY`"
    if team is None:
        return f"Name its owner (`team: {{name: ...}}`), and have one of that team run {command}."
    if not listed:
        first = f"Add the keys of {team} to `signers` in policy.yaml, in a change of its own."
        return f"{first} Then have one run {command}."
    return f"Have a signer of {team} run {command}."


def signatures_in(folder: Path | None) -> Signatures:
    found = []
    for parent, folders, files in os.walk(folder, followlinks=True) if folder else ():
        here = Path(parent).resolve()
        folders[:] = [
            n for n in folders if not n.startswith(".") and not here.is_relative_to(Path(parent, n).resolve())
        ]
        found += [Path(parent, name) for name in files if is_signature_file(name)]
    return Signatures((str(path), read_bytes(path)) for path in sorted(found))
