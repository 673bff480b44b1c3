"""The changes between two versions of a contract, and the version bump that they need."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from contracts_dagster.evolution.diff.change import Change, Site
from contracts_dagster.evolution.diff.rules import Level, level_of
from contracts_dagster.evolution.diff.schema import schema_changes
from contracts_dagster.evolution.diff.service_levels import service_changes
from contracts_dagster.evolution.diff.terms import UNPUBLISHED, day, term_changes
from contracts_dagster.model.contract import Compatibility, Contract
from contracts_dagster.model.versions import Bump

_BUMPS: dict[Level, Bump] = {"breaking": "major", "compatible": "minor", "editorial": "patch"}


@dataclass(frozen=True, kw_only=True)
class Diff:
    old: Contract
    new: Contract
    changes: tuple[Change, ...]
    """The gravest first."""

    @property
    def bump(self) -> Bump:
        return bump_for(self.changes)

    def to_json(self) -> dict[str, Any]:
        head = {"contract": self.new.id, "old": str(self.old.version), "new": str(self.new.version)}
        return head | {"bump": self.bump, "changes": [change.to_json() for change in self.changes]}


def bump_for(changes: Iterable[Change]) -> Bump:
    levels = {change.level for change in changes}
    return next((bump for level, bump in _BUMPS.items() if level in levels), "none")


def diff(old: Contract, new: Contract, mode: Compatibility | None = None, earlier: Iterable[Contract] = ()) -> Diff:
    """The mode is the old version's unless one is given. What breaks any of the `earlier` versions is breaking too."""
    mode = mode or old.compatibility
    changes = _changes(old, new, mode, with_terms=True)
    seen = {(change.rule, change.path) for change in changes if change.level == "breaking"}
    published = {c.version: c for c in earlier if c.key == old.key and c.status not in UNPUBLISHED}
    for version in sorted((version for version in published if version < old.version), reverse=True):
        for change in _changes(published[version], new, mode, with_terms=False):
            if change.level == "breaking" and (change.rule, change.path) not in seen:
                seen.add((change.rule, change.path))
                changes.append(replace(change, message=f"Against {version}: {change.message}"))
    return Diff(old=old, new=new, changes=_gravest_first(changes))


def succession(old: Contract, new: Contract) -> Diff:
    """Like `diff`, but a new major starts a life of its own: the old one's status and end are no change to adapt to."""
    difference = diff(old, new)
    own = ("status", "slaProperties.endOfLife") if old.key != new.key else ()
    return replace(difference, changes=tuple(change for change in difference.changes if change.path not in own))


def as_of(difference: Diff, now: datetime, window: timedelta) -> Diff:
    """A deprecation is compatible only with a full migration window, which takes a clock to tell."""
    end = difference.new.end_of_life
    if end is None or end >= now + window:
        return difference
    level = level_of("window-missing", difference.old.compatibility)
    cause = f"It ends on {day(end)}, which leaves less than the migration window of {window.days} days."
    changes = (
        replace(change, rule="window-missing", level=level, message=f"{change.message} {cause}")
        if (change.rule, change.path) == ("deprecated", "status")
        else change
        for change in difference.changes
    )
    return replace(difference, changes=_gravest_first(changes))


def _gravest_first(changes: Iterable[Change]) -> tuple[Change, ...]:
    return tuple(sorted(changes, key=lambda change: list(_BUMPS).index(change.level)))


def _changes(old: Contract, new: Contract, mode: Compatibility, *, with_terms: bool) -> list[Change]:
    root, acknowledged = Site(old=old, new=new), _acknowledged(old, new)
    changes = []
    for change in (*schema_changes(root), *service_changes(root), *(term_changes(root) if with_terms else ())):
        rule = "change-acknowledged" if change.excusable and change.path in acknowledged else change.rule
        changes.append(replace(change, rule=rule, level=level_of(rule, mode)))
    return changes


def _acknowledged(old: Contract, new: Contract) -> set[str]:
    """An entry that the old version already had was written for another change, and excuses nothing."""
    spent = {(release.version, path) for release in old.changelog for path in release.editorial}
    releases = (r for r in new.changelog if old.version < r.version <= new.version or r.version == new.version)
    return {path for release in releases for path in release.editorial if (release.version, path) not in spent}
