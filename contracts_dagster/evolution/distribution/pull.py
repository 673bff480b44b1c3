"""Brings a consumer's copies of other teams' contracts up to date, or tells whether they are."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import product
from pathlib import Path

from contracts_dagster.evolution.distribution.git_source import fetched
from contracts_dagster.evolution.distribution.oci.artifacts import SCHEME, OciSource
from contracts_dagster.evolution.distribution.output_folder import Changes, OutputFolder
from contracts_dagster.evolution.distribution.pins import Choice, choose, unsatisfied
from contracts_dagster.evolution.distribution.source import Denied, Download, Source, file_name
from contracts_dagster.evolution.gate.consumers import Pinned
from contracts_dagster.evolution.gate.versioning import migration_note
from contracts_dagster.evolution.signing.signatures import SUFFIX, Claim
from contracts_dagster.evolution.signing.verification import SignatureStatus, Signers, how_to_trust, key_problems
from contracts_dagster.model import Consumer, Contract, ContractError, Place, Problem, Use, file_role, refusal
from contracts_dagster.model.document import text_sha256
from contracts_dagster.model.lock import Copy
from contracts_dagster.model.registry import Registry, read_folder


@dataclass(frozen=True)
class Pulled:
    contract: Contract
    file: Path
    changed: bool
    signature: SignatureStatus | None
    """None where the consumer trusts no signers."""


@dataclass
class PullResult:
    pulled: list[Pulled] = field(default_factory=list)
    removed: list[Copy] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return any(problem.level == "error" for problem in self.problems)


def pull(address: str, folder: Path, output: Path, now: datetime, *, check: bool = False) -> PullResult:
    """`folder` has the consumers' files and the policy, unless `output` does. If anything fails, nothing is written."""
    target, registries = OutputFolder.at(output), _own_registries(folder, output)
    with _opened(address) as source:
        run = _Pull(source, target, registries, now, check)
        changes = run.plan()
    if not (check or run.result.failed):
        target.apply(changes)
    return run.result


def _opened(address: str) -> AbstractContextManager[Source]:
    return nullcontext(OciSource(address)) if address.startswith(SCHEME) else fetched(address)


def _own_registries(folder: Path, output: Path) -> list[Registry]:
    """The consumer's own folders. A fault in a contract there is no reason not to pull."""
    registries = [read_folder(path, resolve=False) for path in dict.fromkeys([folder, output]) if path.is_dir()]
    problems = [
        p for registry in registries for p in registry.problems if file_role(p.place.file) in ("consumer", "policy")
    ]
    if problems := [*problems, *(problem for registry in registries for problem in key_problems(registry.policy))]:
        raise ContractError(*dict.fromkeys(problems))
    if not any(consumer.uses for registry in registries for consumer in registry.consumers):
        fix = "Write a *.consumer.yaml that lists what you use, or name its folder with --dir."
        raise refusal(str(folder), f"No consumer pins a contract, here or in {output}.", fix)
    return registries


class _Pull:
    def __init__(
        self, source: Source, target: OutputFolder, registries: Sequence[Registry], now: datetime, check: bool
    ):
        self.source, self.target, self.registries, self.now, self.check = source, target, registries, now, check
        self.result = PullResult()
        self.denials: dict[str, Denied] = {}
        policies = [registry.policy.for_copies() for registry in registries]
        revoked = tuple(key for policy in policies for key in policy.revoked_keys)
        self.trusted_signers = [Signers(replace(policy, revoked_keys=revoked)) for policy in policies if policy.signers]
        self.notice = next((policy for policy in policies if policy.document), policies[0]).migration_window
        self.local = {
            Path(contract.document.file).resolve(): contract for registry in registries for contract in registry
        }

    def plan(self) -> Changes:
        pins = self._pins()
        taken = {id_: choices for id_, pinned in pins.items() if (choices := self._choices(id_, pinned)) is not None}
        self.result.problems += self._missing_contracts(
            {id_: pins[id_] for id_ in pins if id_ not in taken}, bool(taken)
        )
        downloads = [choice.download for choices in taken.values() for choice in choices]
        names = {file_name(download.contract) for download in downloads}
        unpinned = [c for c in self.target.copies if c.source == self.source.address and c.id not in pins]
        dropped = [*unpinned, *(c for c in self.target.copies if c.id in taken and c.file not in names)]
        changes = self.target.changes(downloads, dropped, self.source.address)
        self.result.problems += self.target.obstacles(changes)
        for download in downloads:
            name = file_name(download.contract)
            changed = name in changes or name + SUFFIX in changes
            pulled = Pulled(download.contract, self.target.path / name, changed, self._verified(download))
            self.result.pulled.append(pulled)
            self.result.problems += [*self._duplicate_majors(pulled), *self._signs_of_tampering(download, pins)]
        self.result.removed = dropped
        self.result.problems += self._stale() if self.check else ()
        return changes

    def _pins(self) -> dict[str, Pinned]:
        consumers = {Path(c.document.file).resolve(): c for registry in self.registries for c in registry.consumers}
        pins = defaultdict[str, list[tuple[Consumer, Use]]](list)
        for consumer in consumers.values():
            for use in consumer.uses:
                pins[use.contract].append((consumer, use))
        return dict(sorted(pins.items()))

    def _choices(self, contract_id: str, pinned: Pinned) -> list[Choice] | None:
        """None if the source does not have the contract."""
        try:
            versions = self.source.versions(contract_id)
        except Denied as denial:
            self.denials[contract_id] = denial
            return None
        if not versions:
            return None
        taken, retired = choose(self.source, versions, pinned)
        self.result.problems += unsatisfied(self.source, versions, pinned, taken, retired)
        held = {copy.file for copy in self.target.copies}
        for choice in (choice for choice in retired if file_name(choice.newest.contract) in held):
            self._verified(choice.newest)  # On its word a copy is deleted.
        for choice in taken:
            contract = choice.download.contract
            self.result.problems += self._restatements(choice, pinned)
            consumer, use = next((consumer, use) for consumer, use in pinned if use.pins(contract))
            place = consumer.document.place((*use.at, "version"))
            if not contract.published:
                cause = f"{contract.key} has the status {contract.status}, so it promises nothing yet."
                self.result.problems.append(Problem(place, cause, "Do not rely on it.", "warning"))
            elif ending := choice.ending(self.now, self.notice):
                fix = "Ask its owner what replaces it."
                if (last := max(versions)).major > contract.version.major:
                    note = migration_note(self.source.download(contract_id, last).contract)
                    fix = f"Migrate to {last}, then move the pin. {note}".strip()
                self.result.problems.append(Problem(place, ending, fix, "error" if self.check else "warning"))
        return taken

    def _restatements(self, choice: Choice, pinned: Pinned) -> Iterator[Problem]:
        """Warns of restated values, since the owner's sensor does not know these consumers. No pin keeps old values."""
        taken, newest = choice.download.contract, choice.newest.contract
        held = self.local.get((self.target.path / file_name(taken)).resolve(), taken)
        for release, (consumer, use) in product(newest.releases_after(held.version), pinned):
            if use.pins(taken) and (names := ", ".join(use.restated(newest, release))):
                cause = f"{newest.id} {release.version} restates {names}, which {consumer.name} reads. {release.why}"
                fix = release.migration or "Rebuild what was made from the old values."
                yield consumer.document.warning((*use.at, "version"), cause.strip(), fix)

    def _missing_contracts(self, pins: dict[str, Pinned], found_any: bool) -> Iterator[Problem]:
        """The pins that this source does not serve. Some are no fault: a consumer may use several sources."""
        expected = {copy.id for copy in self.target.copies if copy.source == self.source.address}
        held = {contract.id for contract in self.local.values()}
        for contract_id, [(consumer, use), *_] in pins.items():
            fatal = not found_any or contract_id in expected
            if not fatal and contract_id in held:
                continue
            if fatal and contract_id in self.denials:
                raise self.denials[contract_id]
            lacks = "will not show" if contract_id in self.denials else "has no contract"
            cause = f"{self.source.address} {lacks} `{contract_id}`."
            fix = "Check the id and the address, or pull it from its own source."
            place = consumer.document.place((*use.at, "contract"))
            yield Problem(place, cause, fix, "error" if fatal or self.check else "warning")

    def _status(self, download: Download, team: str | None) -> SignatureStatus | None:
        claim = Claim.of(download.contract)
        found = [signers.status(claim, [team] if team else [], download.signatures) for signers in self.trusted_signers]
        return min(found, key=lambda status: status.verified, default=None)

    def _verified(self, download: Download) -> SignatureStatus | None:
        contract = download.contract
        if (status := self._status(download, contract.owner)) and not status.verified:
            cause = f"{contract.id} {contract.version} does not verify: it is {status.words}."
            self.result.problems.append(Problem(Place(self.source.address), cause, how_to_trust(contract.owner)))
        return status

    def _duplicate_majors(self, pulled: Pulled) -> Iterator[Problem]:
        """Other files of the same major, in a folder that is loaded with the copy."""
        file = pulled.file.resolve()
        for registry in (
            registry for registry in self.registries if registry.root and file.is_relative_to(registry.root.resolve())
        ):
            for other in (
                c for c in registry if c.key == pulled.contract.key and Path(c.document.file).resolve() != file
            ):
                cause = f"This file holds {other.key} already, and a folder takes one file for each major."
                yield Problem(Place(other.document.file), cause, "If it is a copy, delete it and pull again.")

    def _signs_of_tampering(self, download: Download, pins: dict[str, Pinned]) -> Iterator[Problem]:
        """Compares a download with the earlier copy, which shows tampering that digests and signatures do not."""
        new, address = download.contract, self.source.address
        for copy in (copy for copy in self.target.copies if copy.id == new.id):
            file = self.target.path / copy.file
            old = self.local.get(file.resolve())
            if not old or text_sha256(old.document.text) != copy.sha256:
                continue
            place, fix = Place(str(file)), "Ask its owner why. If all is well, delete this file and pull again."
            # Otherwise any team that is trusted could take over another's contract, by naming itself the owner.
            status = self._status(download, old.owner) if old.owner and not self._has_owner(new) else None
            if status and not status.verified:
                cause = f"{new.id} {new.version} is owned by {new.owner}, and {old.owner} has not signed that."
                yield Problem(place, cause, fix)
            if old.key != new.key:
                continue
            if new.version < old.version and all(use.pins(old) for _, use in pins[new.id] if use.pins(new)):
                yield Problem(place, f"{address} has gone back from {old.version} to {new.version}.", fix)
            if copy.sha256 == text_sha256(new.document.text):
                continue
            # Another branch or folder of one repository is the same source.
            moved = copy.source.partition("#")[0] != address.partition("#")[0]
            if old.version == new.version and (moved or self.source.immutable):
                before = f"in {copy.source}" if moved else "it had"
                yield Problem(place, f"{new.id} {new.version} has another text in {address} than {before}.", fix)
            elif moved:
                cause = f"The copy of {old.key} came from {copy.source}, and {address} has {new.version}."
                yield Problem(place, cause, "Make sure that this source is its owner's.", "warning")

    def _has_owner(self, new: Contract) -> bool:
        """Whether a version that is here already has the same owner."""
        return any(c.id == new.id and c.owner == new.owner for c in self.local.values())

    def _stale(self) -> Iterator[Problem]:
        fix, held = "Run `contracts pull` without --check, and commit the result.", self.target.copies
        for pulled in (pulled for pulled in self.result.pulled if pulled.changed):
            new, old = pulled.contract, next((c for c in held if c.file == pulled.file.name), None)
            cause = f"There is no copy of {new.id} {new.version}."
            if old and pulled.file.exists() and old.version != str(new.version):
                cause = f"The copy of {new.id} is stale: it is {old.version}, and the pins now give {new.version}."
            elif old and pulled.file.exists():
                cause = f"The copy of {new.id} {new.version} is stale: its text or signatures are not the source's."
            yield Problem(Place(str(pulled.file)), cause, fix)
        for copy in self.result.removed:
            cause = f"The copy of {copy.id} {copy.version} is stale: it is no longer pinned, or no longer in service."
            yield Problem(Place(str(self.target.path / copy.file)), cause, fix)
