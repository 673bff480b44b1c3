"""Finds which team made a signature, from the keys that a policy lists."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from contracts_dagster.evolution.signing import openssh
from contracts_dagster.evolution.signing.openssh import PublicKey
from contracts_dagster.evolution.signing.signatures import Claim, Signature
from contracts_dagster.model.document import Pointer
from contracts_dagster.model.policy import Policy
from contracts_dagster.model.problems import Problem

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
    for at, lines in {**lists, ("revokedKeys",): policy.revoked_keys}.items():
        for index, line in enumerate(lines):
            if policy.document and not PublicKey.parse(line):
                yield policy.document.problem((*at, index), "This is not an SSH public key.", fix)


def _parsed(lines: Iterable[str]) -> list[PublicKey]:
    return [key for line in lines if (key := PublicKey.parse(line))]
