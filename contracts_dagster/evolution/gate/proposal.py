"""A contracts folder as it is at the base, and as it would be once the working tree is merged."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from contracts_dagster.evolution.gate.objections import Objection
from contracts_dagster.evolution.git import Repository
from contracts_dagster.evolution.history import is_visible, revisions_at
from contracts_dagster.evolution.signing.signatures import Signatures, is_signature_file, signatures_in_history
from contracts_dagster.model import Consumer, Contract, Place, Problem, Use, read_bytes, refusal
from contracts_dagster.model.discovery import file_role, is_registry_file
from contracts_dagster.model.document import text_sha256
from contracts_dagster.model.lock import is_lock_file
from contracts_dagster.model.registry import Registry, consumers_in, read_registry

Files = Mapping[str, bytes]
"""By path within the folder."""


@dataclass(frozen=True, kw_only=True)
class Proposal:
    base: Registry
    """A contract whose file did not change is the very same object in both registries."""
    head: Registry
    base_signatures: Signatures
    head_signatures: Signatures
    objections: tuple[Objection, ...]
    repository: Repository
    commit: str
    base_folder: str
    outside: tuple[Consumer, ...] = ()
    """The consumers from other checkouts. They are in both registries, and are no part of the change."""

    def with_consumers(self, paths: Sequence[Path]) -> "Proposal":
        """Adds the consumers under these paths, with only their uses of the contracts that this repository owns."""
        owned = {c.id for side in (self.base, self.head) for c in side if not side.is_copy(c)}
        own = {Path(consumer.document.file).resolve() for consumer in self.head.consumers}
        given = (c for path in paths for c in consumers_in(path) if Path(c.document.file).resolve() not in own)
        found = {text_sha256(consumer.document.text): consumer for consumer in given}
        # One that both sides have word for word counts already.
        here = [{text_sha256(c.document.text) for c in side.consumers} for side in (self.base, self.head)]
        new = (consumer for digest, consumer in found.items() if not all(digest in side for side in here))
        narrowed = (replace(c, uses=tuple(use for use in c.uses if use.contract in owned)) for c in new)
        if not (outside := tuple(consumer for consumer in narrowed if consumer.uses)):
            return self
        base, head = (replace(side, consumers=(*side.consumers, *outside)) for side in (self.base, self.head))
        return replace(self, base=base, head=head, outside=outside)

    def pins_on(self, contract: Contract) -> list[tuple[Consumer, Use]]:
        """Who pins this version, at the base or now."""
        return [*self.base.uses_of(contract), *self.head.uses_of(contract)]

    def earlier_versions(self, contract: Contract) -> list[Contract]:
        purpose = f"the mode {contract.compatibility} of {contract.key} needs its earlier versions"
        self.repository.require_history(purpose)
        return self.known_versions(contract)

    def known_versions(self, contract: Contract) -> list[Contract]:
        """Its states up to the base, as far back as this clone goes."""
        return [past.contract for past in revisions_at(self.repository, self.commit, self.base_folder, contract.id)]

    @cached_property
    def earlier_signatures(self) -> Signatures:
        self.repository.require_history("only the whole history shows whether a signature was used before")
        return signatures_in_history(self.repository, self.commit)


def read_proposal(folder: Path, ref: str) -> Proposal:
    if not (repository := Repository.containing(folder.parent if folder.is_symlink() else folder)):
        raise refusal(str(folder), "This is not in a git repository.", "Run the gate in a checkout of your project.")
    links = (path for path in (folder.absolute(), *folder.absolute().parents) if path.is_symlink())
    if link := next((path for path in links if path.parent.resolve().is_relative_to(repository.root)), None):
        cause = "This is a link, so git holds no past for what is in it."
        raise refusal(str(link), cause, "Give --dir the folder itself.")
    commit, name = repository.require_commit(ref), repository.relative(folder)
    head, objections = _working_tree(folder, repository)
    base_folder, base = name, _committed(repository, commit, name)
    if not _holds_contracts(base) and (moved_from := _former_folder(repository, commit, head)):
        base_folder, base = moved_from, _committed(repository, commit, moved_from)
    if not folder.is_dir() and not base:
        cause = f"There is no such folder, here or at {ref}."
        raise refusal(str(folder), cause, "Name the contracts folder with --dir.")
    if (fork := repository.merge_base(commit)) not in (None, commit):
        head = _merged(_committed(repository, fork or commit, base_folder), base, head)
    if not _holds_contracts(base) and not _holds_contracts(head):
        raise refusal(str(folder), f"The folder holds no contract, here or at {ref}.", "Name the right one with --dir.")

    head_registry = read_registry(_by_full_path(head, folder), folder, resolve=False)
    same = {str(folder / path) for path, content in base.items() if _same_text(content, head.get(path))}
    kept = [contract for contract in head_registry if contract.document.file in same]
    known = {contract.document.file for contract in kept}
    differing = {path: content for path, content in base.items() if str(folder / path) not in known}
    base_registry = read_registry(_by_full_path(differing, folder), folder, resolve=False)
    if invalid := [path for path in _invalid_files(differing, base_registry, folder) if str(folder / path) not in same]:
        repository.require_history(f"{folder / invalid[0]} is invalid at the base, so its last valid state is needed")
        earlier = {path: _last_valid(repository, commit, base_folder, path) for path in invalid}
        objections += [_base_invalid(folder / path, found=bool(content)) for path, content in earlier.items()]
        differing |= {path: content for path, content in earlier.items() if content}
        base_registry = read_registry(_by_full_path(differing, folder), folder, resolve=False)
    contracts = sorted([*base_registry, *kept], key=lambda contract: (contract.id, contract.version))
    return Proposal(
        base=replace(base_registry, contracts=tuple(contracts)),
        head=head_registry,
        base_signatures=Signatures(_by_full_path(base, folder).items()),
        head_signatures=Signatures(_by_full_path(head, folder).items()),
        objections=tuple(objections),
        repository=repository,
        commit=commit,
        base_folder=base_folder,
    )


def _is_relevant(name: str) -> bool:
    return is_registry_file(name) or is_signature_file(name) or is_lock_file(name)


def _holds_contracts(files: Files) -> bool:
    return any(file_role(path, content) for path, content in files.items())


def _by_full_path(files: Files, folder: Path) -> dict[str, bytes]:
    return {str(folder / path): content for path, content in files.items()}


def _same_text(one: bytes | None, other: bytes | None) -> bool:
    """A checkout may have other line ends than the commit."""
    return one == other or bool(one and other and one.replace(b"\r\n", b"\n") == other.replace(b"\r\n", b"\n"))


def _committed(repository: Repository, commit: str, folder: str) -> dict[str, bytes]:
    files = repository.files(commit, folder, lambda path: is_visible(path, folder) and _is_relevant(path))
    return {PurePosixPath(path).relative_to(folder).as_posix(): content for path, content in files.items()}


def _former_folder(repository: Repository, commit: str, head: Files) -> str | None:
    """Where the contracts were, if this change moves the whole folder. They must not count as new contracts."""
    names = [f"{commit}:{path}" for path in repository.deleted_since(commit) if _is_relevant(path) and "\n" not in path]
    deleted = read_registry(
        {name.partition(":")[2]: content for name, content in repository.contents(names).items()}, resolve=False
    )
    if not (deleted.contracts and {c.id for c in deleted} & {c.id for c in read_registry(head, resolve=False)}):
        return None
    folder = PurePosixPath(posixpath.commonpath([posixpath.dirname(file) for file in deleted.by_file()]))
    # A policy that was left behind still marks the top of the folder.
    policies = (PurePosixPath(path).parent for path in repository.tree(commit, ".") if file_role(path) == "policy")
    homes = sorted((home for home in policies if folder.is_relative_to(home)), key=lambda home: len(home.parts))
    return (homes[-1] if homes and homes[-1].parts else folder).as_posix()


def _working_tree(folder: Path, repository: Repository) -> tuple[dict[str, bytes], list[Objection]]:
    files, objections = {}, []
    for path in _walk(folder) if folder.is_dir() else ():
        if path.is_dir() or (path.is_symlink() and not _links_into_repository(path, repository)):
            cause = "This leads to content whose past this repository does not hold, so a change to it cannot be seen."
            objections.append(Objection("untracked-content", Problem(Place(str(path)), cause, "Put the files here.")))
        if path.is_file():
            files[path.relative_to(folder).as_posix()] = read_bytes(path)
    return files, objections


def _walk(folder: Path) -> Iterator[Path]:
    """The files to read, and the links to folders and the submodules, which are not entered."""
    for path in sorted(path for path in folder.iterdir() if not path.name.startswith(".")):
        if not path.is_dir():
            yield from [path] if _is_relevant(path.name) else ()
        elif path.is_symlink() or (path / ".git").exists():
            yield path
        else:
            yield from _walk(path)


def _links_into_repository(link: Path, repository: Repository) -> bool:
    relative = not link.readlink().is_absolute()
    return relative and link.is_file() and Repository.containing(link.resolve()) == repository


def _merged(fork: Files, base: Files, head: Files) -> dict[str, bytes]:
    """Takes the files that the branch did not touch from the base, so that later changes there do not look undone."""
    chosen = {path: (base if _same_text(fork.get(path), head.get(path)) else head).get(path) for path in {*base, *head}}
    return {path: content for path, content in chosen.items() if content is not None}


def _invalid_files(files: Files, registry: Registry, folder: Path) -> list[str]:
    faulty = {problem.place.file for problem in registry.problems} - registry.by_file().keys()
    return [path for path in files if str(folder / path) in faulty]


def _last_valid(repository: Repository, commit: str, folder: str, path: str) -> bytes | None:
    states = repository.states_of(commit, PurePosixPath(folder, path).as_posix())
    return next((content for content in states if not read_registry({path: content}, resolve=False).problems), None)


def _base_invalid(file: Path, *, found: bool) -> Objection:
    outcome = "its last valid state stands in for it" if found else "never was valid, so it is judged as new"
    problem = Problem(Place(str(file)), f"The file is invalid at the base, and {outcome}.", "", "warning")
    return Objection("base-invalid", problem)
