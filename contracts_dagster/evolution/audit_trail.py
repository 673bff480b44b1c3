"""The record of one contract: each version, what changed, and who signed it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from contracts_dagster.evolution.diff.change import Change
from contracts_dagster.evolution.diff.contracts import succession
from contracts_dagster.evolution.git import Repository
from contracts_dagster.evolution.history import Revision, revisions
from contracts_dagster.evolution.signing.signatures import Claim, Signatures, signatures_in_history
from contracts_dagster.evolution.signing.signers import Signer, Signers, Standing
from contracts_dagster.evolution.signing.verification import signatures_in
from contracts_dagster.model.contract import Contract, Release
from contracts_dagster.model.problems import refusal, suggestion
from contracts_dagster.model.registry import Registry, read_registry, role, survey
from contracts_dagster.model.versions import Version


@dataclass(frozen=True, kw_only=True)
class Entry:
    version: Version
    contract: Contract | None = None
    """None for a version that is known only from the changelog."""
    revision: Revision | None = None
    """None for one that is not committed."""
    previous: Contract | None = None
    release: Release | None = None
    changes: tuple[Change, ...] = ()
    signed: tuple[Signer, ...] = ()
    """Of the owner's team, under the policy of that time."""
    agreed: tuple[Signer, ...] = ()
    """Of other teams."""
    standing: Standing | None = None
    """Under today's policy. None where that has no signers."""

    @property
    def removed(self) -> bool:
        return bool(self.revision and self.revision.removed)


@dataclass(frozen=True, kw_only=True)
class Trail:
    contract_id: str
    entries: tuple[Entry, ...]
    """The newest first."""
    registry: Registry
    gaps: tuple[str, ...]
    """Why the record may be incomplete."""


def audit_trail(folder: Path, name: str) -> Trail:
    """`name` is an id, or one major as `id@1`."""
    registry = survey(folder)
    contract_id = name if registry.versions(name) else name.rpartition("@")[0] or name
    repository = Repository.holding(folder)
    past = revisions(folder, contract_id)
    states: list[tuple[Contract, Revision | None]] = [(revision.contract, revision) for revision in past]
    committed = {revision.contract.key: None if revision.removed else Claim.of(revision.contract) for revision in past}
    states += [(c, None) for c in registry.versions(contract_id) if committed.get(c.key) != Claim.of(c)]
    record = _Record(folder, registry, repository)
    entries = [e for e in record.entries(states) if name in (contract_id, f"{contract_id}@{e.version.major}")]
    if not entries:
        known = [known for contract in registry for known in (contract.id, contract.key)]
        raise refusal(str(folder), f"There is no contract `{name}`, here or in git history.", suggestion(name, known))
    gaps = [f"{problem.place.file} is invalid, and was left out." for problem in registry.problems]
    if not repository:
        gaps.append("This is not a git repository, so only the changelog tells of earlier versions.")
    elif repository.is_shallow():
        gaps.append("This clone is shallow, so earlier versions may be missing: run `git fetch --unshallow`.")
    return Trail(
        contract_id=contract_id, entries=tuple(reversed(entries)), registry=registry, gaps=tuple(dict.fromkeys(gaps))
    )


class _Record:
    def __init__(self, folder: Path, registry: Registry, repository: Repository | None) -> None:
        self.today, self.repository, self.folder = Signers(registry.policy), repository, folder
        head = repository.find("HEAD") if repository else None
        self.sources: list[Signatures] = [signatures_in(folder)]
        self.sources += [signatures_in_history(repository, head)] if repository and head else []

    def entries(self, states: list[tuple[Contract, Revision | None]]) -> Iterator[Entry]:
        releases = {release.version: release for contract, _ in states for release in contract.changelog}
        untold = sorted(set(releases) - {contract.version for contract, _ in states})
        latest: dict[int, Contract] = {}
        for contract, revision in states:
            while untold and untold[0] < contract.version:
                yield Entry(version=untold[0], release=releases[untold.pop(0)])
            major = contract.version.major
            previous = latest.get(max((known for known in latest if known <= major), default=major))
            latest[major] = contract
            yield self._entry(contract, revision, previous, releases.get(contract.version))

    def _entry(
        self, contract: Contract, revision: Revision | None, previous: Contract | None, release: Release | None
    ) -> Entry:
        removed = bool(revision and revision.removed)
        claim = Claim.of(contract, removal=removed)
        signatures = [signature for source in self.sources for signature in source.of(claim)]
        # The one who hands a contract over signs for the change, and the one who takes it for what follows.
        owners = [owner for owner in (contract.owner, previous.owner if previous else None) if owner]
        judges = [self._signers_before(revision), self.today] if signatures else []
        found = (next(filter(None, (signers.of(signature) for signers in judges)), []) for signature in signatures)
        signers = list(dict.fromkeys(signer for some in found for signer in some))
        return Entry(
            version=contract.version,
            contract=contract,
            revision=revision,
            previous=previous,
            release=None if removed or (previous and previous.version == contract.version) else release,
            changes=succession(previous, contract).changes if previous and not removed else (),
            signed=tuple(signer for signer in signers if signer.team in owners),
            agreed=tuple(signer for signer in signers if signer.team not in owners),
            standing=self.today.standing(claim, owners, signatures) if self.today.teams else None,
        )

    def _signers_before(self, revision: Revision | None) -> Signers:
        """The policy that the gate judged this commit by."""
        if not (revision and self.repository):
            return self.today
        commit, folder = self.repository.find(f"{revision.commit}^"), self.repository.relative(self.folder)
        tree = self.repository.tree(commit or revision.commit, folder)
        blobs = {path: blob for path, blob in tree.items() if role(path) == "policy"}
        contents = self.repository.contents(blobs.values())
        return Signers(read_registry({path: contents[blob] for path, blob in blobs.items()}, Path(folder)).policy)
