"""Whose signatures a change needs. Everything is read from the base, so a change cannot choose its own judges."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from contracts_dagster.evolution.gate.objections import Objection
from contracts_dagster.evolution.gate.proposal import Proposal
from contracts_dagster.evolution.signing.signatures import Claim, Signable, Signatures
from contracts_dagster.evolution.signing.signers import Signers, Standing
from contracts_dagster.evolution.signing.verification import how_to_sign, standing_of
from contracts_dagster.model.consumer import Consumer
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.policy import Policy
from contracts_dagster.model.problems import Place, Problem
from contracts_dagster.model.registry import Registry


def team_of(consumer: Consumer) -> str:
    return consumer.owner or consumer.name


@dataclass(frozen=True)
class Approvals:
    proposal: Proposal

    @property
    def are_demanded(self) -> bool:
        return bool(self.proposal.base.policy.signers)

    def dissenters(self, contract: Contract, consumers: Sequence[Consumer]) -> list[Consumer]:
        """Those who have not signed this exact text of the contract."""
        claim = Claim.of(contract)
        return [consumer for consumer in consumers if self._standing(claim, [team_of(consumer)]).state != "verified"]

    def objections(self) -> Iterator[Objection]:
        if not self.are_demanded:
            return
        before, after = _subjects(self.proposal.base), _subjects(self.proposal.head)
        for subject in dict.fromkeys([*before, *after]):
            old, new = before.get(subject), after.get(subject)
            if new and not (old and Claim.of(old) == Claim.of(new)):
                yield from self._demand(old, new, removal=False)
            elif old and not new and not self.proposal.head.problems:
                yield from self._demand(old, old, removal=True)
        yield from self._losses(before)

    @cached_property
    def _signers(self) -> Signers:
        return Signers(self.proposal.base.policy)

    @cached_property
    def _used(self) -> Signatures:
        return self.proposal.signed_before()

    def _standing(self, claim: Claim, teams: Sequence[str]) -> Standing:
        """A signature counts for one change. Otherwise anyone could bring back an old policy, with its signature."""
        signatures = self.proposal.head_signatures.about(claim.subject)
        used = {signature.statement for signature in self._used.of(claim)}
        fresh = [signature for signature in signatures if signature.statement not in used]
        standing = self._signers.standing(claim, teams, fresh)
        if standing.state == "unsigned" and len(fresh) < len(signatures):
            return Standing("unsigned", "signed only for an earlier change")
        return standing

    def _demand(self, old: Signable | None, new: Signable, *, removal: bool) -> Iterator[Objection]:
        claim, file = Claim.of(new, removal=removal), new.document.file if new.document else ""
        team = self._team(old, new)
        # The policy is everyone's, and so is a contract that no one owned.
        anyone = isinstance(new, Policy) or (team is None and removal)
        standing = self._standing(claim, self._signers.teams if anyone else [team] if team else [])
        if standing.state != "verified":
            needed = "a signer of the base's policy" if anyone else team or "its owner"
            cause = f"The {'removal of' if removal else 'change to'} {claim.subject} needs the signature of {needed}."
            teams = " or ".join(self._signers.teams)
            fix = how_to_sign(
                teams if anyone else team, file, listed=anyone or team in self._signers.teams, removal=removal
            )
            problem = Problem(Place(file, 0 if removal else 1), f"{cause} It is {standing.words}.", fix)
            yield Objection("signature-missing", problem)

    def _team(self, old: Signable | None, new: Signable) -> str | None:
        if isinstance(new, Contract):
            # A new major belongs to whoever owns the contract, whatever its own file says.
            earlier = [old] if isinstance(old, Contract) else reversed(self.proposal.base.versions(new.id))
            return next((contract.owner for contract in (*earlier, new) if contract.owner), None)
        holder = old or new
        return team_of(holder) if isinstance(holder, Consumer) else None

    def _losses(self, before: dict[str, Signable]) -> Iterator[Objection]:
        """Contracts that `verify` will refuse after this change, though the change has every signature it needs."""
        proposal, signers = self.proposal, Signers(self.proposal.head.policy)
        new_policy = Claim.of(proposal.base.policy) != Claim.of(proposal.head.policy)
        for contract in proposal.head if signers.teams else ():
            claim = Claim.of(contract)
            old = before.get(claim.subject)
            if not isinstance(old, Contract):
                continue
            edited = Claim.of(old) != claim
            dropped = not edited and proposal.base_signatures.of(claim) != proposal.head_signatures.of(claim)
            if not (dropped or (new_policy and not edited) or old.owner != contract.owner):
                continue
            standing = standing_of(contract, signers, proposal.head_signatures)
            if (
                standing.state != "verified"
                and standing_of(old, self._signers, proposal.base_signatures).state == "verified"
            ):
                cause = f"{contract.key} will no longer verify: it is {standing.words}."
                fix = how_to_sign(contract.owner, contract.document.file, listed=contract.owner in signers.teams)
                report = contract.document.problem if dropped else contract.document.warning
                yield Objection("signature-lost", report((), cause, fix))


def _subjects(registry: Registry) -> dict[str, Signable]:
    parts: list[Signable] = [*registry, *registry.consumers, registry.policy]
    return {Claim.of(part).subject: part for part in parts if part.document}
