"""The gate's rules on ending a major: deprecation, the migration window, and removal."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, time, timedelta

from contracts_dagster.evolution.diff.top_level import end_of_life_at
from contracts_dagster.evolution.gate import snippets
from contracts_dagster.evolution.gate.approvals import Approvals, team_of
from contracts_dagster.evolution.gate.consumers import Pinned, distinct, live_versions, missing_names, names_of
from contracts_dagster.evolution.gate.objections import Objection
from contracts_dagster.model.consumer import Consumer, Use
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.durations import iso_text
from contracts_dagster.model.problems import Place, Problem
from contracts_dagster.model.registry import Registry


def window_objections(
    old: Contract, new: Contract, pinned: Sequence[Consumer], approvals: Approvals, now: datetime
) -> Iterator[Objection]:
    window, was, end = approvals.proposal.base.policy.migration_window, old.end_of_life, new.end_of_life
    deprecating = new.status == "deprecated" and old.status != "deprecated"
    if end is None:
        if deprecating or (was and new.status == "deprecated"):
            cause = f"{new.key} is deprecated with no `endOfLife`, so consumers have no migration window."
            fix = f"Add this {snippets.end_of_life(new, was or _earliest_end(now, window))}"
            yield Objection("window-unset", new.document.problem(("status",), cause, fix))
        return
    if was and end < was:
        cause = f"The migration window of {new.key} is shortened from {iso_text(was)} to {iso_text(end)}."
        earliest = was
    elif (deprecating or not was) and end < now + window:
        cause = f"{new.key} ends on {iso_text(end)}, which leaves less than the migration window of {window.days} days."
        earliest = _earliest_end(now, window)
    else:
        return
    fix = f'Write `value: "{iso_text(earliest)}"`, or later.'
    if approvals.are_required:
        if not (waiting := approvals.not_agreed(new, pinned)):
            return
        cause += f" Not agreed by {names_of(waiting)}."
        teams = ", ".join(dict.fromkeys(map(team_of, waiting)))
        fix += f" Or have a signer of each of these teams run `contracts sign {new.document.file} --key KEY`: {teams}."
    yield Objection("window-too-short", new.document.problem(end_of_life_at(new), cause, fix))


def removal_objections(old: Contract, place: Place, approvals: Approvals, now: datetime) -> Iterator[Objection]:
    """For a major that is deleted or retired. Only what the base says counts: the window must already have run."""
    proposal, end = approvals.proposal, old.end_of_life
    if old.status != "retired" and not (old.status == "deprecated" and end and end <= now):
        if old.status == "deprecated" and end:
            cause = f"The migration window of {old.key} runs until {iso_text(end)}."
            fix = f"Keep it as `deprecated` until {iso_text(end)}."
        else:
            cause = f"{old.key} is {old.status}, and consumers have had no migration window."
            earliest = _earliest_end(now, proposal.base.policy.migration_window)
            if end:
                ending = f"an `endOfLife` of {iso_text(max(end, earliest))} or later."
            else:
                ending = f"this {snippets.end_of_life(old, earliest)}"
            version = old.version.bumped("minor")
            fix = f"Keep it until a window has run, with `status: deprecated`, `version: {version}` and {ending}"
        yield Objection("removed-too-early", Problem(place, cause, fix))
    if staying := distinct(c for c, use in proposal.head.uses_of(old) if not _has_moved(proposal.head, use)):
        cause = f"{old.key} is still pinned by {names_of(staying)}."
        fix = f"Have the pin moved first, in {', '.join(consumer.document.file for consumer in staying)}."
        yield Objection("removed-while-pinned", Problem(place, cause, fix))
    # With signers there is no need to warn: the consumer's team had to sign the removal of its pin.
    if not approvals.are_required and (dropped := _dropped_pins(proposal.base.uses_of(old), proposal.head)):
        cause = f"{old.key} is pinned by {names_of(dropped)} at the base, and this same change deletes that pin."
        yield Objection("pin-dropped", Problem(place, cause, "Ask them to review this change.", "warning"))


def _has_moved(head: Registry, use: Use) -> bool:
    """Whether a pin such as `*` is still served by another version."""
    served = (contract for contract in live_versions(head, use.contract) if contract.published)
    return any(use.pins(contract) and not missing_names(use, contract) for contract in served)


def _dropped_pins(pinned: Pinned, head: Registry) -> list[Consumer]:
    remaining = {(consumer.name, use.contract) for consumer in head.consumers for use in consumer.uses}
    return distinct(consumer for consumer, use in pinned if (consumer.name, use.contract) not in remaining)


def _earliest_end(now: datetime, window: timedelta) -> datetime:
    """The first midnight with a full window."""
    midnight = datetime.combine((now + window).astimezone(UTC).date(), time(), UTC)
    return midnight if midnight >= now + window else midnight + timedelta(days=1)
