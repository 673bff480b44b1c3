"""The gate's rules on version numbers: the bump that a change needs, and what a new major must have."""

import re
from collections.abc import Iterator, Sequence

from contracts_dagster.evolution.diff.change import Change
from contracts_dagster.evolution.diff.contracts import Diff, bump_for
from contracts_dagster.evolution.gate import snippets
from contracts_dagster.evolution.gate.objections import Objection
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.names import without_case
from contracts_dagster.model.schema import Table
from contracts_dagster.model.versions import Bump, Version

_LIFE_CYCLE = ("retired", "window-shortened", "window-missing")
"""A diff calls these breaking. The gate knows consumers and signatures, and judges them in `deprecation` instead."""

_LOCATION = ("project", "catalog", "database", "dataset", "schema", "path", "location")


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
        return f"Undo the breaking changes here. {new_major_steps(old, major)}"
    others = [change for change in difference.changes if change not in breaking]
    version = max(new.version, old.version.bumped("minor" if _bump(others) == "minor" else "patch"))
    entry = snippets.editorial(new, version, [change.path for change in breaking])
    return (
        f"If consumers will see a difference, undo it here and publish {major} as a new file, on a new table. "
        f"If they will not, set `version: {version}` and say so {entry}"
    )


def new_major_steps(old: Contract, major: Version) -> str:
    names = ", ".join(f"`physicalName: {_next_name(table, major)}`" for table in old.tables)
    tables = f"new tables ({names}), " if names else ""
    note = snippets.migration(old, major)
    return f"Make them in a new file beside it, with `version: {major}`, {tables}and a note {note}"


def new_major_objections(new: Contract, previous: Contract | None, siblings: Sequence[Contract]) -> Iterator[Objection]:
    if previous and not migration_note(new):
        cause = f"{new.id} {new.version} is a new major, and has no migration note for consumers of {previous.key}."
        fix = f"Add one {snippets.migration(new, new.version)}"
        yield Objection("migration-missing", new.document.problem(("version",), cause, fix))
    for table in new.tables:
        for other in (other for other in siblings if any(_is_shared(new, table, other, t) for t in other.tables)):
            cause = f"The table {table.physical_name} is also that of {other.key}, whose consumers still read it."
            fix = f"Give {new.key} a table of its own: `physicalName: {_next_name(table, new.version)}`."
            yield Objection("table-shared", new.document.problem((*table.at, "physicalName"), cause, fix))


def migration_note(contract: Contract) -> str:
    entries = (entry for entry in contract.changelog if entry.version.major == contract.version.major)
    return next((entry.migration for entry in sorted(entries, key=lambda e: e.version) if entry.migration), "")


def _bump(changes: Sequence[Change]) -> Bump:
    """Only life-cycle changes can still be breaking here, and they need a minor version. Retiring needs none."""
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


def _is_shared(contract: Contract, table: Table, other: Contract, other_table: Table) -> bool:
    if table.asset_key and table.asset_key == other_table.asset_key:
        return True
    if without_case(table.physical_name) != without_case(other_table.physical_name):
        return False
    places = [
        {tuple(str(s.settings.get(key)) for key in _LOCATION) for s in side.servers} for side in (contract, other)
    ]
    if all(places):
        return bool(places[0] & places[1])
    # Without servers, the IO manager takes the schema from the asset key.
    return not (table.asset_key and other_table.asset_key and table.asset_key[:-1] != other_table.asset_key[:-1])


def _next_name(table: Table, version: Version) -> str:
    return snippets.scalar(f"{re.sub(r'_v[0-9]+$', '', table.physical_name)}_v{version.major}")
