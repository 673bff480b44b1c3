"""Whether a change to a contracts folder may be merged, and what it does to each major version."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

from contracts_dagster.evolution.diff import Change, Diff, diff, diff_from_previous, is_transitive
from contracts_dagster.evolution.gate import versioning
from contracts_dagster.evolution.gate.approvals import Approvals
from contracts_dagster.evolution.gate.built_tables import (
    BuildLocation,
    BuiltTables,
    check_built_tables,
    compared_with_main,
)
from contracts_dagster.evolution.gate.consumers import (
    ConsumerMatrix,
    Pinned,
    distinct,
    hurt_by,
    matrix,
    names_of,
    pin_objections,
)
from contracts_dagster.evolution.gate.objections import Objection
from contracts_dagster.evolution.gate.proposal import Proposal
from contracts_dagster.evolution.gate.registries import RegistryForecast, registry_objections
from contracts_dagster.evolution.gate.sharing import sharing_objections
from contracts_dagster.evolution.gate.versioning import migration_note
from contracts_dagster.evolution.signing.verification import key_problems
from contracts_dagster.model import Consumer, Contract, Place, Registry, iso_text
from contracts_dagster.model.compliance import violations
from contracts_dagster.model.lint import lint


@dataclass(frozen=True, kw_only=True)
class Review:
    """What a proposal does to one major version of a contract."""

    event: Literal["added", "new-major", "changed", "removed"]
    contract: Contract
    """For a removed one, its last state."""
    difference: Diff | None = None
    """For a new major, from the major before it."""
    pinned: Pinned = ()
    """Who pins the version that the changes start from, at the base or now."""
    refused: tuple[Change, ...] = ()
    """The breaking changes that close the gate."""

    @property
    def old(self) -> Contract | None:
        return self.difference.old if self.difference else None

    @property
    def changes(self) -> tuple[Change, ...]:
        return self.difference.changes if self.difference else ()

    @property
    def consumers(self) -> list[Consumer]:
        return distinct(consumer for consumer, _ in self.pinned)

    def hurt_by(self, *changes: Change) -> list[Consumer]:
        start = self.old or self.contract
        return distinct(consumer for change in changes for consumer in hurt_by(change, start, self.pinned))

    def headline(self) -> str:
        contract, old = self.contract, self.old
        name = f"{contract.id} {contract.version}"
        draft = f" ({contract.status})" if not contract.published else ""
        if old is None:
            return f"{name} is {'removed' if self.event == 'removed' else 'new'}{draft}"
        if self.event == "new-major":
            return f"{name} is a new major after {old.version}{draft}"
        if contract.status != old.status and contract.status in ("deprecated", "retired"):
            return f"{name} is {contract.status}"
        return f"{name} is edited{draft}" if old.version == contract.version else f"{name} follows {old.version}{draft}"

    def notice(self, head: Registry) -> Iterator[tuple[str, str]]:
        """What consumers need to know, as pairs of a label and a text. The text is empty where nothing is known."""
        contract, old = self.contract, self.old
        is_new = self.event != "removed" and not (old and old.version == contract.version)
        yield "Why", " ".join(r.why for r in contract.changelog if is_new and r.version == contract.version)
        ending = self.event in ("new-major", "removed") or contract.status in ("deprecated", "retired")
        affected = self.consumers if ending else self.hurt_by(*self.changes)
        if self.event != "added":
            yield "Who is affected", names_of(affected) or "No registered consumer has to act."
        if self.event == "new-major" and old:
            end = next((c.end_of_life for c in head.versions(old.id) if c.key == old.key), None)
            yield "By when", f"{old.key} ends on {iso_text(end)}." if end else f"{old.key} has no end of life yet."
            yield "How to migrate", migration_note(contract)
        elif contract.status == "deprecated" and self.event == "changed":
            end = contract.end_of_life
            yield "By when", f"{contract.key} ends on {iso_text(end)}." if end else ""
            newer = [c for c in head.versions(contract.id) if c.version > contract.version and c.status == "active"]
            yield "How to migrate", f"Move to {newer[-1].version}. {migration_note(newer[-1])}" if newer else ""
        yield "Owner", contract.owner or ""

    def to_json(self) -> dict[str, Any]:
        changes = [change.to_json() | {"hurts": [c.name for c in self.hurt_by(change)]} for change in self.changes]
        return {
            "contract": self.contract.id,
            "event": self.event,
            "old": str(self.old.version) if self.old else None,
            "version": str(self.contract.version),
            "bump": self.difference.bump if self.difference else None,
            "changes": changes,
        }


@dataclass(frozen=True, kw_only=True)
class GateResult:
    proposal: Proposal
    reviews: tuple[Review, ...]
    objections: tuple[Objection, ...]
    matrices: tuple[ConsumerMatrix, ...]
    """One for each contract that has consumers, if it or one of them changed."""
    built: BuiltTables

    @property
    def is_open(self) -> bool:
        breached = any(report.status == "fail" for report in self.built.reports)
        return not (breached or any(objection.closes_the_gate for objection in self.objections))

    def to_json(self) -> dict[str, Any]:
        return {
            "status": "pass" if self.is_open else "fail",
            "base": self.proposal.commit,
            "contracts": [review.to_json() for review in self.reviews],
            "objections": [objection.to_json() for objection in self.objections],
            "matrix": [cell for table in self.matrices for cell in table.to_json()],
            "reports": [report.to_json() for report in self.built.reports],
            "untested": list(self.built.untested),
            "comparisons": [table.to_json() for table in self.built.compared],
            "uncompared": list(self.built.uncompared),
        }


def run_gate(
    proposal: Proposal,
    now: datetime,
    branch: BuildLocation,
    main: BuildLocation,
    *,
    forecast: RegistryForecast,
) -> GateResult:
    gate = _Gate(proposal, Approvals(proposal), now)
    reviews = list(gate.reviews())
    edits = [r.difference for r in reviews if r.event == "changed" and r.difference and not r.refused]
    built = compared_with_main(
        check_built_tables(proposal.head, branch.data, branch.server, now), proposal, branch, main
    )
    objections = [
        *proposal.objections,
        *gate.lint_objections(),
        *(objection for review in reviews for objection in gate.objections_to(review)),
        *(objection for edit in edits for objection in registry_objections(edit, proposal, forecast)),
        *sharing_objections(proposal),
        *gate.pin_objections(reviews),
        *gate.ownership_objections(),
        *gate.approvals.objections(),
        *(objection for table in built.compared for objection in table.objections()),
    ]
    touched = {review.contract.id for review in reviews} | {use.contract for c in gate.new_consumers for use in c.uses}
    matrices = (matrix(proposal.head, contract_id) for contract_id in sorted(touched))
    return GateResult(
        proposal=proposal,
        reviews=tuple(reviews),
        objections=tuple(dict.fromkeys(objections)),
        matrices=tuple(table for table in matrices if table.rows and table.versions),
        built=built,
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
            # If the base has two files for one major, compare with the one that is still there.
            same_major = [contract for contract in base.versions(new.id) if contract.key == new.key]
            old = next(
                (c for c in same_major if c.document.file == new.document.file), same_major[-1] if same_major else None
            )
            # Its owner's gate has judged a pulled copy. A contract of this repository does not escape by becoming one.
            if old is new or (head.is_copy(new) and (old is None or base.is_copy(old))):
                continue
            if old is None or (not old.published and new.published):
                yield self._new_major(new)
            elif (review := self._edit(old, new)).changes or old.version != new.version:
                yield review
        # A file that could not be read is not a removed one, and has closed the gate already.
        for old in () if head.problems else base:
            if old.key not in head and not base.is_copy(old):
                yield Review(event="removed", contract=old, pinned=self.proposal.pins_on(old))

    def objections_to(self, review: Review) -> Iterator[Objection]:
        contract = review.contract
        if review.event == "removed":
            yield from self._removal_objections(contract)
        elif review.event != "changed":
            if contract.in_service:
                yield from versioning.new_major_objections(contract, review.old)
        elif review.difference and (old := review.difference.old).published:
            if contract.status == "retired":
                if old.status != "retired":
                    place = contract.document.place(("status",))
                    yield from versioning.removal_objections(old, place, self.approvals, self.now)
                return
            newest = self.proposal.base.versions(old.id)[-1].version
            hurt = names_of(review.hurt_by(*review.refused))
            yield from versioning.in_place_objections(review.difference, hurt, newest.bumped("major"))
            yield from versioning.window_objections(old, contract, review.consumers, self.approvals, self.now)

    def lint_objections(self) -> Iterator[Objection]:
        base, head = self.proposal.base, self.proposal.head
        own = [contract for contract in head if not head.is_copy(contract)]
        unmet = [problem for policy in (base.policy, head.policy) for c in own for problem in violations(c, policy)]
        faults = [it for it in lint(head, secrets=False) if it.level == "error" and it not in unmet]
        faults += [*key_problems(head.policy), *(self.proposal.head_signatures.problems if head.policy.signers else ())]
        yield from (Objection("invalid-file", problem) for problem in faults)
        yield from (Objection("policy-unmet", problem) for problem in unmet)

    def pin_objections(self, reviews: list[Review]) -> Iterator[Objection]:
        head, new_consumers = self.proposal.head, self.new_consumers
        reported = [r.contract for r in reviews if r.refused or r.event == "removed" or r.contract.status == "retired"]
        going = {r.contract.id for r in reviews if r.event == "removed" or r.contract.status == "retired"}
        for consumer in () if head.problems else head.consumers:
            for use in consumer.uses:
                explained = any(use.pins(contract) and contract.published for contract in reported)
                # A pin in another repository that was wrong already is not this change's to mend.
                # But it may stand for an older version of the very major that goes.
                excused = consumer in self.proposal.outside and use.contract not in going
                at_base = pin_objections(self.proposal.base, consumer, use) if excused else ()
                inherited = {(objection.rule, objection.problem.place) for objection in at_base}
                for objection in pin_objections(head, consumer, use):
                    if objection.closes_the_gate and (objection.rule, objection.problem.place) in inherited:
                        yield Objection(objection.rule, replace(objection.problem, level="warning"))
                    # An unchanged consumer gets no warning, and no error that another objection already explains.
                    elif consumer in new_consumers or (objection.closes_the_gate and not explained):
                        yield objection

    def ownership_objections(self) -> Iterator[Objection]:
        base, head = self.proposal.base, self.proposal.head
        owned = {contract.key for contract in base if not base.is_copy(contract)}
        for copy in (contract for contract in head if head.is_copy(contract) and contract.key in owned):
            cause = f"{copy.key} becomes a pulled copy, so this gate will not judge its later changes."
            yield Objection("now-pulled", copy.document.warning((), cause, "Make sure that its source has a gate."))

    def _edit(self, old: Contract, new: Contract) -> Review:
        difference = diff(old, new)
        must_hold = old.published and new.status != "retired"
        if must_hold and difference.changes and is_transitive(old.compatibility):
            difference = diff(old, new, earlier=self.proposal.earlier_versions(old))
        breaking = tuple(versioning.refused(difference.changes)) if must_hold else ()
        return Review(
            event="changed", contract=new, difference=difference, pinned=self.proposal.pins_on(old), refused=breaking
        )

    def _new_major(self, new: Contract) -> Review:
        earlier = [c for c in self.proposal.base.versions(new.id) if c.version.major < new.version.major]
        if not (previous := next((c for c in reversed(earlier) if c.published), None)):
            return Review(event="added", contract=new)
        difference = diff_from_previous(previous, new)
        return Review(event="new-major", contract=new, difference=difference, pinned=self.proposal.pins_on(previous))

    def _removal_objections(self, old: Contract) -> Iterator[Objection]:
        if not old.published:
            return
        base, head = self.proposal.base, self.proposal.head
        newer = [c for c in head.versions(old.id) if c.key not in base and c.version > old.version]
        for objection in versioning.removal_objections(old, Place(old.document.file), self.approvals, self.now):
            if newer and objection.rule == "removed-too-early":
                cause = f"{newer[0].key} takes the place of {old.key}, whose consumers would have no migration window."
                fix = f"Restore {old.key} as it was in {old.document.file}, and leave the changes out of it."
                if newer[0].document.file == old.document.file:
                    fix += f" {versioning.new_major_steps(old, newer[0], newer[0].version)}"
                yield Objection("major-replaced", newer[0].document.problem(("version",), cause, fix))
            else:
                yield objection
