"""The changes between two versions of a contract, and the version bump that they need."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from contracts_dagster.evolution.diff.change import Change, Pair
from contracts_dagster.evolution.diff.rules import ChangeLevel, is_transitive, level_of
from contracts_dagster.evolution.diff.schema import schema_changes
from contracts_dagster.evolution.diff.service_levels import service_level_changes
from contracts_dagster.evolution.diff.top_level import top_level_changes
from contracts_dagster.evolution.git import Repository
from contracts_dagster.evolution.history import revisions
from contracts_dagster.model import Bump, Compatibility, Contract, ContractError, Problem, iso_text
from contracts_dagster.model.discovery import nearest_policy
from contracts_dagster.model.registry import load_contract

_BUMPS: dict[ChangeLevel, Bump] = {"breaking": "major", "compatible": "minor", "editorial": "patch"}


@dataclass(frozen=True, kw_only=True)
class Diff:
    old: Contract
    new: Contract
    changes: tuple[Change, ...]
    """Breaking ones first, editorial ones last."""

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
    changes = _changes(old, new, mode, with_top_level=True)
    seen = {(change.rule, change.path) for change in changes if change.level == "breaking"}
    published = {c.version: c for c in earlier if c.key == old.key and c.published}
    for version in sorted((version for version in published if version < old.version), reverse=True):
        for change in _changes(published[version], new, mode, with_top_level=False):
            if change.level == "breaking" and (change.rule, change.path) not in seen:
                seen.add((change.rule, change.path))
                changes.append(replace(change, message=f"Against {version}: {change.message}"))
    return Diff(old=old, new=new, changes=_breaking_first(changes))


def diff_from_previous(old: Contract, new: Contract) -> Diff:
    """Like `diff`, but between two majors it leaves out `status` and `endOfLife`: each major has its own."""
    difference = diff(old, new)
    own = ("status", "slaProperties.endOfLife") if old.key != new.key else ()
    return replace(difference, changes=tuple(change for change in difference.changes if change.path not in own))


def _with_window_check(difference: Diff, now: datetime, window: timedelta) -> Diff:
    """Turns a deprecation into `window-missing` if the `endOfLife` is less than `window` from now."""
    end = difference.new.end_of_life
    if end is None or end >= now + window:
        return difference
    level = level_of("window-missing", difference.old.compatibility)
    cause = f"It ends on {iso_text(end)}, which leaves less than the migration window of {window.days} days."
    changes = (
        replace(change, rule="window-missing", level=level, message=f"{change.message} {cause}")
        if (change.rule, change.path) == ("deprecated", "status")
        else change
        for change in difference.changes
    )
    return replace(difference, changes=_breaking_first(changes))


def _breaking_first(changes: Iterable[Change]) -> tuple[Change, ...]:
    return tuple(sorted(changes, key=lambda change: list(_BUMPS).index(change.level)))


def _changes(old: Contract, new: Contract, mode: Compatibility, *, with_top_level: bool) -> list[Change]:
    root, acknowledged = Pair(old=old, new=new), _acknowledged(old, new)
    changes = []
    for change in (
        *schema_changes(root),
        *service_level_changes(root),
        *(top_level_changes(root) if with_top_level else ()),
    ):
        rule = "change-acknowledged" if change.excusable and change.path in acknowledged else change.rule
        changes.append(replace(change, rule=rule, level=level_of(rule, mode)))
    return changes


def _acknowledged(old: Contract, new: Contract) -> set[str]:
    """The paths that the changelog newly lists as editorial. Older entries were about other changes."""
    spent = {(release.version, path) for release in old.changelog for path in release.editorial}
    releases = (r for r in new.changelog if old.version < r.version <= new.version or r.version == new.version)
    return {path for release in releases for path in release.editorial if (release.version, path) not in spent}


def diff_files(old: Path, new: Path, clock: Callable[[], datetime]) -> tuple[Diff, list[str]]:
    """The diff, with the files' git history and policy where it needs them, and notes on what was not compared."""
    before, after = _load(old, new)
    earlier, notes = _history(before, old, new) if is_transitive(before.compatibility) else ([], [])
    difference = diff(before, after, earlier=earlier)
    if after.status == "deprecated":
        difference = _with_window_check(difference, clock(), nearest_policy(new).migration_window)
    return difference, notes


def _load(*paths: Path) -> list[Contract]:
    contracts, problems = [], list[Problem]()
    for path in paths:
        try:
            contracts.append(load_contract(path, resolve=False))
        except ContractError as error:
            problems += error.problems
    if problems:
        raise ContractError(*dict.fromkeys(problems))
    return contracts


def _history(contract: Contract, *files: Path) -> tuple[list[Contract], list[str]]:
    """The old file is often a copy outside the repository, so the new one's folder is searched too."""
    for folder in (file.resolve().parent for file in files):
        if (repository := Repository.containing(folder)) and (past := revisions(folder, contract.id)):
            repository.require_history(f"the mode {contract.compatibility} needs every earlier version")
            return [revision.contract for revision in past], []
    note = f"The mode is {contract.compatibility}, but git holds no earlier version: only these two were compared."
    return [], [note]
