"""The audit trail of one contract: each version, what changed, and who signed it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from contracts_dagster.evolution.diff import Change, diff_from_previous
from contracts_dagster.evolution.gate.consumers import affects
from contracts_dagster.evolution.git import Repository
from contracts_dagster.evolution.history import Revision, revisions
from contracts_dagster.evolution.signing.signatures import Claim, Signatures, signatures_in_history
from contracts_dagster.evolution.signing.verification import SignatureStatus, Signer, Signers, signatures_in
from contracts_dagster.model import Contract, Release, Version, refusal, suggestion
from contracts_dagster.model.discovery import file_role
from contracts_dagster.model.registry import Registry, read_registry, try_load


@dataclass(frozen=True, kw_only=True)
class TrailEntry:
    version: Version
    contract: Contract | None = None
    """None for a version that is known only from the changelog."""
    revision: Revision | None = None
    """None for one that is not committed."""
    previous: Contract | None = None
    release: Release | None = None
    changes: tuple[Change, ...] = ()
    signed: tuple[Signer, ...] = ()
    """The signers of the owner's team, under the policy of that time."""
    agreed: tuple[Signer, ...] = ()
    """The signers of other teams."""
    verification: SignatureStatus | None = None
    """Under today's policy. None if that has no signers."""

    @property
    def removed(self) -> bool:
        return bool(self.revision and self.revision.removed)

    def to_json(self) -> dict[str, Any]:
        revision, release = self.revision, self.release
        return {
            "version": str(self.version),
            "status": "removed" if self.removed else self.contract.status if self.contract else None,
            "commit": revision.commit if revision else None,
            "at": revision.at.isoformat() if revision else None,
            "author": revision.author if revision else None,
            "why": release.why if release else "",
            "migration": release.migration if release else "",
            "changes": [change.to_json() for change in self.changes],
            "signed": [{"team": signer.team, "name": signer.name} for signer in self.signed],
            "agreed": [{"team": signer.team, "name": signer.name} for signer in self.agreed],
            "state": self.verification.state if self.verification else None,
        }


@dataclass(frozen=True, kw_only=True)
class AuditTrail:
    contract_id: str
    entries: tuple[TrailEntry, ...]
    """The newest first."""
    gaps: tuple[str, ...]
    """Why the record may be incomplete."""


def audit_trail(folder: Path, name: str, consumer: str | None = None) -> AuditTrail:
    """`name` is an id, or one major as `id@1`. With a `consumer`, only the changes to what it uses are listed."""
    registry = try_load(folder, resolve=False)
    contract_id = name if registry.versions(name) else name.rpartition("@")[0] or name
    repository = Repository.containing(folder)
    past = revisions(folder, contract_id)
    states: list[tuple[Contract, Revision | None]] = [(revision.contract, revision) for revision in past]
    committed = {revision.contract.key: None if revision.removed else Claim.of(revision.contract) for revision in past}
    states += [(c, None) for c in registry.versions(contract_id) if committed.get(c.key) != Claim.of(c)]
    every = _TrailBuilder(folder, registry, repository).entries(states)
    entries = [e for e in every if name in (contract_id, f"{contract_id}@{e.version.major}")]
    if not entries:
        known = [known for contract in registry for known in (contract.id, contract.key)]
        raise refusal(str(folder), f"There is no contract `{name}`, here or in git history.", suggestion(name, known))
    gaps = [f"{problem.place.file} is invalid, and was left out." for problem in registry.problems]
    if not repository:
        gaps.append("This is not a git repository, so only the changelog tells of earlier versions.")
    elif repository.is_shallow():
        gaps.append("This clone is shallow, so earlier versions may be missing: run `git fetch --unshallow`.")
    entries = _for_consumer(entries, registry, contract_id, consumer) if consumer else entries
    return AuditTrail(contract_id=contract_id, entries=tuple(reversed(entries)), gaps=tuple(dict.fromkeys(gaps)))


def _for_consumer(entries: list[TrailEntry], registry: Registry, contract_id: str, name: str) -> list[TrailEntry]:
    uses = {c.name: [use for use in c.uses if use.contract == contract_id] for c in registry.consumers}
    if not uses.get(name):
        fix = suggestion(name, (known for known in uses if uses[known]))
        raise refusal("--consumer", f"No consumer `{name}` uses {contract_id}.", fix)

    def narrowed(entry: TrailEntry) -> TrailEntry:
        sides = [side for side in (entry.previous, entry.contract) if side]
        changes = (c for c in entry.changes if any(affects(c, use, side) for use in uses[name] for side in sides))
        return replace(entry, changes=tuple(changes))

    return list(map(narrowed, entries))


class _TrailBuilder:
    def __init__(self, folder: Path, registry: Registry, repository: Repository | None) -> None:
        self.today, self.repository, self.folder = Signers(registry.policy), repository, folder
        head = repository.find("HEAD") if repository else None
        self.sources: list[Signatures] = [signatures_in(folder)]
        self.sources += [signatures_in_history(repository, head)] if repository and head else []

    def entries(self, states: list[tuple[Contract, Revision | None]]) -> Iterator[TrailEntry]:
        releases = {release.version: release for contract, _ in states for release in contract.changelog}
        changelog_only = sorted(set(releases) - {contract.version for contract, _ in states})
        latest: dict[int, Contract] = {}
        for contract, revision in states:
            while changelog_only and changelog_only[0] < contract.version:
                yield TrailEntry(version=changelog_only[0], release=releases[changelog_only.pop(0)])
            major = contract.version.major
            previous = latest.get(max((known for known in latest if known <= major), default=major))
            latest[major] = contract
            yield self._entry(contract, revision, previous, releases.get(contract.version))

    def _entry(
        self, contract: Contract, revision: Revision | None, previous: Contract | None, release: Release | None
    ) -> TrailEntry:
        removed = bool(revision and revision.removed)
        claim = Claim.of(contract, removal=removed)
        signatures = [signature for source in self.sources for signature in source.of(claim)]
        # When the owner changes, the old owner signs that change and the new owner signs the later ones.
        owners = [owner for owner in (contract.owner, previous.owner if previous else None) if owner]
        policies = [self._signers_before(revision), self.today] if signatures else []
        found = (next(filter(None, (signers.of(signature) for signers in policies)), []) for signature in signatures)
        signers = list(dict.fromkeys(signer for some in found for signer in some))
        return TrailEntry(
            version=contract.version,
            contract=contract,
            revision=revision,
            previous=previous,
            release=None if removed or (previous and previous.version == contract.version) else release,
            changes=diff_from_previous(previous, contract).changes if previous and not removed else (),
            signed=tuple(signer for signer in signers if signer.team in owners),
            agreed=tuple(signer for signer in signers if signer.team not in owners),
            verification=self.today.status(claim, owners, signatures) if self.today.teams else None,
        )

    def _signers_before(self, revision: Revision | None) -> Signers:
        """The policy that the gate judged this commit by."""
        if not (revision and self.repository):
            return self.today
        commit, folder = self.repository.find(f"{revision.commit}^"), self.repository.relative(self.folder)
        files = self.repository.files(commit or revision.commit, folder, lambda path: file_role(path) == "policy")
        return Signers(read_registry(files, Path(folder)).policy)
