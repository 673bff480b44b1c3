"""Whose signatures a change needs. Owners and keys are read from the base, so a change cannot pick its approvers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from contracts_dagster.evolution.gate.objections import Objection
from contracts_dagster.evolution.gate.proposal import Proposal
from contracts_dagster.evolution.signing.signatures import Claim, Signatures
from contracts_dagster.evolution.signing.signers import SignatureStatus, Signers
from contracts_dagster.evolution.signing.verification import how_to_sign, signature_status
from contracts_dagster.model.consumer import Consumer
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.policy import Policy
from contracts_dagster.model.problems import Place, Problem
from contracts_dagster.model.registry import Registry, RegistryFile


def team_of(consumer: Consumer) -> str:
    return consumer.owner or consumer.name


@dataclass(frozen=True)
class Approvals:
    proposal: Proposal

    @property
    def are_required(self) -> bool:
        return bool(self.proposal.base.policy.signers)

    def not_agreed(self, contract: Contract, consumers: Sequence[Consumer]) -> list[Consumer]:
        """The consumers whose team has not signed this exact text of the contract."""
        claim = Claim.of(contract)
        return [consumer for consumer in consumers if not self._status(claim, [team_of(consumer)]).verified]

    def objections(self) -> Iterator[Objection]:
        if not self.are_required:
            return
        before, after = _subjects(self.proposal.base), _subjects(self.proposal.head)
        for subject in dict.fromkeys([*before, *after]):
            old, new = before.get(subject), after.get(subject)
            if new and not (old and Claim.of(old) == Claim.of(new)):
                yield from self._missing_signature(old, new, removal=False)
            elif old and not new and not self.proposal.head.problems:
                yield from self._missing_signature(old, old, removal=True)
        yield from self._lost_signatures(before)

    @cached_property
    def _signers(self) -> Signers:
        return Signers(self.proposal.base.policy)

    @cached_property
    def _earlier_signatures(self) -> Signatures:
        return self.proposal.earlier_signatures()

    def _status(self, claim: Claim, teams: Sequence[str]) -> SignatureStatus:
        """A signature counts for one change. Otherwise anyone could bring back an old policy, with its signature."""
        signatures = self.proposal.head_signatures.about(claim.subject)
        used = {signature.statement for signature in self._earlier_signatures.of(claim)}
        fresh = [signature for signature in signatures if signature.statement not in used]
        status = self._signers.status(claim, teams, fresh)
        if status.state == "unsigned" and len(fresh) < len(signatures):
            return SignatureStatus("unsigned", "signed only for an earlier change")
        return status

    def _missing_signature(self, old: RegistryFile | None, new: RegistryFile, *, removal: bool) -> Iterator[Objection]:
        claim, file = Claim.of(new, removal=removal), new.document.file if new.document else ""
        team = self._team(old, new)
        # Any team may sign for the policy, and for the removal of a contract that had no owner.
        anyone = isinstance(new, Policy) or (team is None and removal)
        status = self._status(claim, self._signers.teams if anyone else [team] if team else [])
        if not status.verified:
            needed = "a signer of the base's policy" if anyone else team or "its owner"
            cause = f"The {'removal of' if removal else 'change to'} {claim.subject} needs the signature of {needed}."
            who = " or ".join(self._signers.teams) if anyone else team
            fix = how_to_sign(who, file, listed=anyone or team in self._signers.teams, removal=removal)
            problem = Problem(Place(file, 0 if removal else 1), f"{cause} It is {status.words}.", fix)
            yield Objection("signature-missing", problem)

    def _team(self, old: RegistryFile | None, new: RegistryFile) -> str | None:
        if isinstance(new, Contract):
            # A new major belongs to whoever owns the contract, whatever its own file says.
            earlier = [old] if isinstance(old, Contract) else reversed(self.proposal.base.versions(new.id))
            return next((contract.owner for contract in (*earlier, new) if contract.owner), None)
        holder = old or new
        return team_of(holder) if isinstance(holder, Consumer) else None

    def _lost_signatures(self, before: dict[str, RegistryFile]) -> Iterator[Objection]:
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
            status = signature_status(contract, signers, proposal.head_signatures)
            if not status.verified and signature_status(old, self._signers, proposal.base_signatures).verified:
                cause = f"{contract.key} will no longer verify: it is {status.words}."
                fix = how_to_sign(contract.owner, contract.document.file, listed=contract.owner in signers.teams)
                report = contract.document.problem if dropped else contract.document.warning
                yield Objection("signature-lost", report((), cause, fix))


def _subjects(registry: Registry) -> dict[str, RegistryFile]:
    return {Claim.of(part).subject: part for part in registry.by_file().values()}
