"""Whether a change to a contracts folder may be merged."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from contracts_dagster.evolution.diff.change import Change
from contracts_dagster.evolution.diff.contracts import Diff, diff, succession
from contracts_dagster.evolution.diff.rules import is_transitive
from contracts_dagster.evolution.diff.terms import UNPUBLISHED
from contracts_dagster.evolution.gate.approvals import Approvals
from contracts_dagster.evolution.gate.consumers import (
    Matrix,
    Pinned,
    distinct,
    hurt_by,
    matrix,
    names_of,
    pin_objections,
)
from contracts_dagster.evolution.gate.objections import Objection
from contracts_dagster.evolution.gate.proposal import Proposal
from contracts_dagster.evolution.gate.versioning import (
    in_place_objections,
    new_major_objections,
    new_major_steps,
    refused,
)
from contracts_dagster.evolution.gate.windows import removal_objections, window_objections
from contracts_dagster.evolution.signing.signers import key_problems
from contracts_dagster.model.consumer import Consumer
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.lint.compliance import demands
from contracts_dagster.model.lint.mistakes import lint
from contracts_dagster.model.problems import Place


@dataclass(frozen=True, kw_only=True)
class Review:
    """What happens to one major."""

    event: Literal["added", "new-major", "changed", "removed"]
    contract: Contract
    """For one that is removed, as it was."""
    difference: Diff | None = None
    """For a new major, from the major before it."""
    pinned: Pinned = ()
    """Who pins the version that the changes start from, at the base or now."""
    refused: tuple[Change, ...] = ()

    @property
    def changes(self) -> tuple[Change, ...]:
        return self.difference.changes if self.difference else ()

    @property
    def consumers(self) -> list[Consumer]:
        return distinct(consumer for consumer, _ in self.pinned)

    def hurt_by(self, *changes: Change) -> list[Consumer]:
        start = self.difference.old if self.difference else self.contract
        return distinct(consumer for change in changes for consumer in hurt_by(change, start, self.pinned))

    def to_json(self) -> dict[str, Any]:
        changes = [change.to_json() | {"hurts": [c.name for c in self.hurt_by(change)]} for change in self.changes]
        return {
            "contract": self.contract.id,
            "event": self.event,
            "old": str(self.difference.old.version) if self.difference else None,
            "version": str(self.contract.version),
            "bump": self.difference.bump if self.difference else None,
            "changes": changes,
        }


@dataclass(frozen=True, kw_only=True)
class Judgement:
    reviews: tuple[Review, ...]
    objections: tuple[Objection, ...]
    matrices: tuple[Matrix, ...]
    """For each contract that has consumers, where it or one of them changed."""

    @property
    def is_open(self) -> bool:
        return not any(objection.closes_the_gate for objection in self.objections)


def judge(proposal: Proposal, now: datetime) -> Judgement:
    gate = _Gate(proposal, Approvals(proposal), now)
    reviews = list(gate.reviews())
    objections = [
        *proposal.objections,
        *gate.lint_objections(),
        *(objection for review in reviews for objection in gate.objections_to(review)),
        *gate.pin_objections(reviews),
        *gate.approvals.objections(),
    ]
    touched = {review.contract.id for review in reviews} | {use.contract for c in gate.new_consumers for use in c.uses}
    matrices = (matrix(proposal.head, contract_id) for contract_id in sorted(touched))
    return Judgement(
        reviews=tuple(reviews),
        objections=tuple(dict.fromkeys(objections)),
        matrices=tuple(table for table in matrices if table.rows and table.versions),
    )


@dataclass(frozen=True)
class _Gate:
    proposal: Proposal
    approvals: Approvals
    now: datetime

    @property
    def new_consumers(self) -> list[Consumer]:
        known = {tuple(consumer.document.text.splitlines()) for consumer in self.proposal.base.consumers}
        return [c for c in self.proposal.head.consumers if tuple(c.document.text.splitlines()) not in known]

    def reviews(self) -> Iterator[Review]:
        base, head = self.proposal.base, self.proposal.head
        for new in head:
            # Of two files for one major at the base, the one that stays is the one that was meant.
            rivals = [contract for contract in base.versions(new.id) if contract.key == new.key]
            old = next((c for c in rivals if c.document.file == new.document.file), rivals[-1] if rivals else None)
            if old is new:
                continue
            if old is None or (old.status in UNPUBLISHED and new.status not in UNPUBLISHED):
                yield self._publication(new)
            elif (review := self._edit(old, new)).changes or old.version != new.version:
                yield review
        # A file that could not be read is not a removed one, and has closed the gate already.
        for old in () if head.problems else base:
            if old.key not in head:
                yield Review(event="removed", contract=old, pinned=self._pinned(old))

    def objections_to(self, review: Review) -> Iterator[Objection]:
        contract = review.contract
        if review.event == "removed":
            yield from self._removal(contract)
        elif review.event != "changed":
            if _in_service(contract):
                siblings = [c for c in self.proposal.head.versions(contract.id) if c is not contract and _in_service(c)]
                previous = review.difference.old if review.difference else None
                yield from new_major_objections(contract, previous, siblings)
        elif review.difference and (old := review.difference.old).status not in UNPUBLISHED:
            if contract.status == "retired":
                if old.status != "retired":
                    yield from removal_objections(old, contract.document.place(("status",)), self.approvals, self.now)
                return
            newest = self.proposal.base.versions(old.id)[-1].version
            hurt = names_of(review.hurt_by(*review.refused))
            yield from in_place_objections(review.difference, hurt, newest.bumped("major"))
            yield from window_objections(old, contract, review.consumers, self.approvals, self.now)

    def lint_objections(self) -> Iterator[Objection]:
        base, head = self.proposal.base, self.proposal.head
        unmet = [problem for policy in (base.policy, head.policy) for c in head for problem in demands(c, policy)]
        faults = [problem for problem in lint(head) if problem.level == "error" and problem not in unmet]
        faults += [*key_problems(head.policy), *(self.proposal.head_signatures.problems if head.policy.signers else ())]
        yield from (Objection("invalid-file", problem) for problem in faults)
        yield from (Objection("policy-unmet", problem) for problem in unmet)

    def pin_objections(self, reviews: list[Review]) -> Iterator[Objection]:
        head, new_consumers = self.proposal.head, self.new_consumers
        reported = [r.contract for r in reviews if r.refused or r.event == "removed" or r.contract.status == "retired"]
        for consumer in () if head.problems else head.consumers:
            for use in consumer.uses:
                explained = any(use.pins(contract) and contract.status not in UNPUBLISHED for contract in reported)
                for objection in pin_objections(head, consumer, use):
                    # An old pin on a deprecated version is no news, and one on a broken or removed version is reported.
                    if consumer in new_consumers or (objection.closes_the_gate and not explained):
                        yield objection

    def _edit(self, old: Contract, new: Contract) -> Review:
        difference = diff(old, new)
        binding = old.status not in UNPUBLISHED and new.status != "retired"
        if binding and difference.changes and is_transitive(old.compatibility):
            difference = diff(old, new, earlier=self.proposal.published_before(old))
        breaking = tuple(refused(difference.changes)) if binding else ()
        return Review(event="changed", contract=new, difference=difference, pinned=self._pinned(old), refused=breaking)

    def _publication(self, new: Contract) -> Review:
        earlier = [c for c in self.proposal.base.versions(new.id) if c.version.major < new.version.major]
        if not (previous := next((c for c in reversed(earlier) if c.status not in UNPUBLISHED), None)):
            return Review(event="added", contract=new)
        difference = succession(previous, new)
        return Review(event="new-major", contract=new, difference=difference, pinned=self._pinned(previous))

    def _removal(self, old: Contract) -> Iterator[Objection]:
        if old.status in UNPUBLISHED:
            return
        base, head = self.proposal.base, self.proposal.head
        heirs = [c for c in head.versions(old.id) if c.key not in base and c.version > old.version]
        for objection in removal_objections(old, Place(old.document.file), self.approvals, self.now):
            if heirs and objection.rule == "removed-too-early":
                cause = f"{heirs[0].key} takes the place of {old.key}, whose consumers would have no migration window."
                fix = f"Restore {old.key} as it was in {old.document.file}, and leave the changes out of it."
                if heirs[0].document.file == old.document.file:
                    fix += f" {new_major_steps(old, heirs[0].version)}"
                yield Objection("major-replaced", heirs[0].document.problem(("version",), cause, fix))
            else:
                yield objection

    def _pinned(self, contract: Contract) -> Pinned:
        return [*self.proposal.base.uses_of(contract), *self.proposal.head.uses_of(contract)]


def _in_service(contract: Contract) -> bool:
    return contract.status not in (*UNPUBLISHED, "retired")
