"""Every version of a contract: those in the folder, in git's history and in its changelog."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from math import ceil

from contracts_dagster.evolution.diff import Change, diff_from_previous
from contracts_dagster.evolution.history import Revision
from contracts_dagster.model import Contract, Release, Version


@dataclass(frozen=True, kw_only=True)
class VersionRecord:
    version: Version
    contract: Contract | None
    """None for a version that only a changelog names."""
    current: bool
    """Whether it is in the folder, and so has a page."""
    committed: Revision | None
    release: Release | None
    against: Version | None
    changes: Sequence[Change]


def timeline(majors: Sequence[Contract], revisions: Sequence[Revision]) -> list[VersionRecord]:
    """Newest first. `revisions` are those of this id, oldest first."""
    known = {c.version: c for c in (*(revision.contract for revision in revisions), *majors)}
    first = {revision.contract.version: revision for revision in reversed(revisions)}
    ordered = [known[version] for version in sorted(known)]
    releases = {release.version: release for contract in ordered for release in contract.changelog}
    found, previous = [], None
    for version in sorted({*known, *releases}):
        contract = known.get(version)
        found.append(
            VersionRecord(
                version=version,
                contract=contract,
                current=contract in majors,
                committed=first.get(version),
                release=releases.get(version),
                against=previous.version if previous and contract else None,
                changes=_changes(previous, contract) if previous and contract else (),
            )
        )
        previous = contract or previous
    return found[::-1]


def days_left(contract: Contract, now: datetime) -> int | None:
    """Until its end of life: 0 once that has passed, None if it has none."""
    return None if contract.end_of_life is None else max(ceil((contract.end_of_life - now).total_seconds() / 86400), 0)


def _changes(old: Contract, new: Contract) -> list[Change]:
    changes = diff_from_previous(old, new).changes
    # A column may have been classified since, so no old example is quoted.
    return [replace(c, message=f"{c.path} changed.") if c.path.endswith(".examples") else c for c in changes]
