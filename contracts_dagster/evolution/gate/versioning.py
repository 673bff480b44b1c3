"""The gate's rules on the life of a major: its bumps, its successor, its migration window and its removal."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, time, timedelta

from contracts_dagster.evolution.diff import Change, Diff, bump_for, end_of_life_at
from contracts_dagster.evolution.gate.approvals import Approvals, team_of
from contracts_dagster.evolution.gate.consumers import Pinned, distinct, live_versions, missing_names, names_of
from contracts_dagster.evolution.gate.objections import Objection
from contracts_dagster.evolution.gate.snippets import editorial_yaml, end_of_life_yaml, migration_yaml, yaml_scalar
from contracts_dagster.evolution.shared_tables import broken_tables
from contracts_dagster.model import Bump, Consumer, Contract, Place, Problem, Registry, Table, Use, Version, iso_text

_LIFE_CYCLE = ("retired", "window-shortened", "window-missing")
"""A diff calls these breaking. The gate knows consumers and signatures, and has rules of its own for them."""


def refused(changes: Sequence[Change]) -> list[Change]:
    return [change for change in changes if change.level == "breaking" and change.rule not in _LIFE_CYCLE]


def in_place_objections(difference: Diff, hurt: str, major: Version) -> Iterator[Objection]:
    """For an edit of a published major. `hurt` names the consumers that it breaks; `major` is the next free one."""
    old, new = difference.old, difference.new
    if not new.published:
        cause = f"{old.key} is published, and cannot go back to {new.status}."
        fix = f"Write `status: {old.status}`. To end it, deprecate it."
        yield Objection("unpublished", new.document.problem(("status",), cause, fix))
    elif breaking := refused(difference.changes):
        cause = f"{old.key} is published, and this would break it{f' for {hurt}' if hurt else ''}."
        fix = _breaking_change_fix(difference, breaking, major)
        yield Objection("breaking-change", new.document.problem(("version",), cause, fix))
    else:
        yield from _bump_objections(old, new, _bump(difference.changes))


def _breaking_change_fix(difference: Diff, breaking: Sequence[Change], major: Version) -> str:
    old, new = difference.old, difference.new
    if not all(change.excusable for change in breaking):
        return f"Undo the breaking changes here. {new_major_steps(old, new, major)}"
    others = [change for change in difference.changes if change not in breaking]
    version = max(new.version, old.version.bumped("minor" if _bump(others) == "minor" else "patch"))
    entry = editorial_yaml(new, version, [change.path for change in breaking])
    broken = [table.name for table in broken_tables(old, new)]
    tables = ", on a new table" if len(old.tables) == 1 else f", with a new table for {', '.join(broken)}"
    return (
        f"If consumers will see a difference, undo it here and publish {major} as a new file{tables * bool(broken)}. "
        f"If they will not, set `version: {version}` and say so {entry}"
    )


def new_major_steps(old: Contract, new: Contract, major: Version) -> str:
    broken = broken_tables(old, new)
    names = ", ".join(f"`physicalName: {next_name(table, major)}`" for table in broken)
    tables = f"new tables ({names}), " if names else ""
    tables += f"the {'other ' if names else ''}tables as they are, " if len(broken) < len(new.tables) else ""
    note = migration_yaml(old, major)
    return f"Make them in a new file beside it, with `version: {major}`, {tables}and a note {note}"


def new_major_objections(new: Contract, previous: Contract | None) -> Iterator[Objection]:
    if previous and not migration_note(new):
        cause = f"{new.id} {new.version} is a new major, and has no migration note for consumers of {previous.key}."
        fix = f"Add one {migration_yaml(new, new.version)}"
        yield Objection("migration-missing", new.document.problem(("version",), cause, fix))


def migration_note(contract: Contract) -> str:
    entries = (entry for entry in contract.changelog if entry.version.major == contract.version.major)
    return next((entry.migration for entry in sorted(entries, key=lambda e: e.version) if entry.migration), "")


def _bump(changes: Sequence[Change]) -> Bump:
    """The bump that these changes need. Only life-cycle changes can still be breaking: they need a minor version."""
    bump = bump_for(change for change in changes if change.rule != "retired")
    return "minor" if bump == "major" else bump


def _bump_objections(old: Contract, new: Contract, bump: Bump) -> Iterator[Objection]:
    was, now, needed = old.version, new.version, old.version.bumped(bump)
    # A prerelease counts as the version that it leads to, and is itself open to any change that is not breaking.
    enough = bump == "none" or (now > was and (not was.released or Version(now.major, now.minor, now.patch) >= needed))
    if now < was:
        cause = f"The version of {old.id} goes back from {was} to {now}."
    elif not enough:
        kind = "compatible" if bump == "minor" else "editorial"
        cause = f"{old.id} has {kind} changes, which need a new {bump} version, but is {now} after {was}."
    else:
        return
    yield Objection("version-too-low", new.document.problem(("version",), cause, f"Write `version: {needed}`."))


def next_name(table: Table, version: Version) -> str:
    return yaml_scalar(re.sub(r'(?:_v[0-9]+)?(["`\]]?)$', rf"_v{version.major}\1", table.physical_name, count=1))


def window_objections(
    old: Contract, new: Contract, pinned: Sequence[Consumer], approvals: Approvals, now: datetime
) -> Iterator[Objection]:
    window, was, end = approvals.proposal.base.policy.migration_window, old.end_of_life, new.end_of_life
    deprecating = new.status == "deprecated" and old.status != "deprecated"
    if end is None:
        if deprecating or (was and new.status == "deprecated"):
            cause = f"{new.key} is deprecated with no `endOfLife`, so consumers have no migration window."
            fix = f"Add this {end_of_life_yaml(new, was or _earliest_end(now, window))}"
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
                ending = f"this {end_of_life_yaml(old, earliest)}"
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
