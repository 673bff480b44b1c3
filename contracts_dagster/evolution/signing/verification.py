"""Who made a signature, and whether each contract of a registry carries its owner's."""

import os
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

from contracts_dagster.evolution.signing import openssh
from contracts_dagster.evolution.signing.openssh import PublicKey
from contracts_dagster.evolution.signing.signatures import Claim, Signature, Signatures, is_signature_file
from contracts_dagster.model import Contract, ContractError, Pointer, Policy, Problem, read_bytes, refusal
from contracts_dagster.model.discovery import file_role
from contracts_dagster.model.registry import Registry, load_as_written, read_registry

SignatureState = Literal["verified", "unsigned", "changed", "other-team", "revoked", "unknown-key", "invalid"]


@dataclass(frozen=True)
class Signer:
    team: str
    name: str
    """The comment of the key in the policy, or the certificate's principal."""
    revoked: bool = False

    def __str__(self) -> str:
        return f"{self.name} ({self.team})" if self.name and self.name != self.team else self.team


@dataclass(frozen=True)
class SignatureStatus:
    state: SignatureState
    words: str
    """Completes "it is ..."."""

    @property
    def verified(self) -> bool:
        return self.state == "verified"


class Signers:
    """Finds which team made a signature, from the keys that a policy lists."""

    def __init__(self, policy: Policy) -> None:
        self.teams = tuple(policy.signers)
        self._keys = [(team, key) for team, lines in policy.signers.items() for key in _parsed(lines)]
        self._revoked = _parsed(policy.revoked_keys)
        self._known: dict[Signature, list[Signer]] = {}

    def of(self, signature: Signature) -> list[Signer]:
        """Empty for a signature that no team's key made. One key may sign for several teams."""
        if signature not in self._known:
            self._known[signature] = list(self._identify(signature))
        return self._known[signature]

    def status(self, claim: Claim, teams: Iterable[str], signatures: Iterable[Signature]) -> SignatureStatus:
        """`verified` if one of the teams signed the claim; else the most specific reason why it is not."""
        teams, signatures = list(teams), [s for s in signatures if s.claim.action == claim.action]
        exact = [signature for signature in signatures if signature.claim == claim]
        found = [signer for signature in exact for signer in self.of(signature)]
        if own := [signer for signer in found if signer.team in teams and not signer.revoked]:
            return SignatureStatus("verified", f"signed by {', '.join(dict.fromkeys(map(str, own)))}")
        if revoked := [signer for signer in found if signer.revoked]:
            return SignatureStatus("revoked", f"signed by a revoked key of {revoked[0].team}")
        if others := sorted({signer.team for signer in found}):
            return SignatureStatus("other-team", f"signed by another team: {', '.join(others)}")
        for signature in exact:
            used = openssh.signing_key(signature.armor)
            if any(key.blob in used for key in self._revoked):
                return SignatureStatus("revoked", "signed by a revoked key")
            if not used or any(key.may_have_made(signature.armor) for _, key in self._keys):
                cause = "it was altered or made for something else, or its certificate was not valid for the team"
                return SignatureStatus("invalid", f"signed, but the signature does not verify: {cause}")
        if exact:
            key = openssh.fingerprint(exact[0].armor)
            words = f"signed by {key}, which the policy does not list: revoked, or never a signer"
            return SignatureStatus("unknown-key", words)
        if signatures:
            version = signatures[-1].claim.version
            signed_as = f" (as {version})" if version != claim.version else ""
            return SignatureStatus("changed", f"changed after signing{signed_as}")
        return SignatureStatus("unsigned", "unsigned")

    def _identify(self, signature: Signature) -> Iterator[Signer]:
        for team, key in self._keys:
            for principal in (key.principals or (team,)) if key.may_have_made(signature.armor) else ():
                proof = (signature.statement, signature.armor, key, principal, signature.at)
                name = principal if key.authority else key.comment
                if openssh.verifies(*proof, self._revoked):
                    yield Signer(team, name)
                elif self._revoked and openssh.verifies(*proof):
                    yield Signer(team, name, revoked=True)


def key_problems(policy: Policy) -> Iterator[Problem]:
    """A key that cannot be read would lock its team out, or leave a stolen key in use."""
    fix = "Paste the one line of a `.pub` file. For certificates, write `cert-authority` before the CA's key."
    lists: dict[Pointer, tuple[str, ...]] = {("signers", team): lines for team, lines in policy.signers.items()}
    lists |= {("trustedSigners", team): lines for team, lines in policy.trusted_signers.items()}
    for at, lines in {**lists, ("revokedKeys",): policy.revoked_keys}.items():
        for index, line in enumerate(lines):
            if policy.document and not PublicKey.parse(line):
                yield policy.document.problem((*at, index), "This is not an SSH public key.", fix)


def _parsed(lines: Iterable[str]) -> list[PublicKey]:
    return [key for line in lines if (key := PublicKey.parse(line))]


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
    registry = load_as_written(path)
    policy = registry.policy if registry.policy.document and path.is_dir() else repository_policy(path)
    if policy.for_copies().signers and policy.document:
        return replace(registry, policy=policy, root=Path(os.path.relpath(policy.document.file)).parent)
    # A folder above the contracts folder has no policy, so every contract in it would pass unsigned.
    for file in {Path(c.document.file).parent: Path(c.document.file) for c in registry}.values():
        if (inner := repository_policy(file)).for_copies().signers and inner.document:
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


def names_signers(registry: Registry) -> bool:
    return any(part.policy.for_copies().signers for part in registry.parts or [registry])


def verify(registry: Registry) -> Verification:
    """Empty under a policy without signers.

    Of several paths, each is held to its own policy. The first that names signers also judges the teams that it lists,
    and the paths that name none. A key that any of them revokes counts nowhere.
    """
    parts = [part for part in registry.parts or [registry] if part.policy.for_copies().signers]
    if not parts:
        return Verification({}, [])
    revoked = tuple(key for part in registry.parts or [registry] for key in part.policy.revoked_keys)

    @cache
    def signers_of(policy: Policy, copy: bool) -> Signers:
        return Signers(replace(policy.for_copies() if copy else policy, revoked_keys=revoked))

    statuses, problems = {}, [problem for part in parts for problem in key_problems(part.policy)]
    for part in registry.parts or [registry]:
        signatures = signatures_in(part.root)
        problems += signatures.problems
        for contract in part:
            copy = registry.is_copy(contract)
            own, first = signers_of(part.policy, copy), signers_of(parts[0].policy, copy)
            required = [first] if not own.teams else [own, first] if contract.owner in first.teams else [own]
            found = [signature_status(contract, signers, signatures) for signers in required]
            statuses[contract] = status = next((each for each in found if not each.verified), found[0])
            if not status.verified:
                fix = how_to_sign(contract.owner, contract.document.file, listed=contract.owner in required[0].teams)
                fix = how_to_trust(contract.owner) if copy else fix
                problems.append(contract.document.problem((), f"{contract.key} is {status.words}.", fix))
    return Verification(statuses, list(dict.fromkeys(problems)))


def require_signatures(registry: Registry) -> None:
    """Raises ContractError unless every contract verifies. A policy without signers verifies nothing."""
    if not names_signers(registry):
        fix = "List each team's keys under `signers` in policy.yaml, and load the whole folder."
        cause = "No contract can be verified: the policy names no signers."
        raise refusal(str(registry.root or "contracts"), cause, fix)
    if problems := verify(registry).problems:
        raise ContractError(*problems)


def how_to_trust(team: str | None) -> str:
    if team is None:
        return "Ask its producer to name its owner (`team: {name: ...}`), and to sign it."
    return f"Ask {team} to sign and publish it, and for the keys to list under `trustedSigners` in your policy.yaml."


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
