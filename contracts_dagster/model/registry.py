"""A folder of contracts, with their consumers and policy, and how it is loaded."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePath

from contracts_dagster.model.clauses import Clause
from contracts_dagster.model.consumer import Consumer, Use, consumer_rules, read_consumer
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.discovery import (
    file_role,
    folder_files,
    is_registry_file,
    nearest_policy,
    one_file,
    registry_paths,
    require_path,
)
from contracts_dagster.model.document import parse_document, read_bytes, text_sha256
from contracts_dagster.model.lock import LOCK, Copy, is_lock_file, read_lock
from contracts_dagster.model.odcs.contracts import read_contract
from contracts_dagster.model.odcs.relationships import linked, referenced_files, unlinked
from contracts_dagster.model.odcs.standard import older_format
from contracts_dagster.model.policy import Policy, read_policy
from contracts_dagster.model.problems import ContractError, Place, Problem, refusal, suggestion
from contracts_dagster.model.secrets import without_secrets

RegistryFile = Contract | Consumer | Policy
PathName = str | os.PathLike[str]


class UnknownContractError(ContractError, KeyError):
    """A KeyError too, as callers of a mapping expect."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Registry:
    """What `load_contracts` returns. Iterating gives each Contract.

    contracts["order-events@1"]   # one major
    contracts["order-events"]     # the only major; raises once there are two
    """

    contracts: tuple[Contract, ...] = ()
    consumers: tuple[Consumer, ...] = ()
    policy: Policy = field(default_factory=Policy)
    root: Path | None = None
    """The folder that it was loaded from, or that holds its one file."""
    problems: tuple[Problem, ...] = ()
    """What could not be loaded. Empty after `load_contracts`, which raises instead."""
    unconverted: tuple[Problem, ...] = ()
    """A warning for each file in the Data Contract Specification whose id no contract has."""
    copies: Mapping[str, Copy] = field(default_factory=dict)
    """By path, the files that `contracts pull` wrote. Other repositories own those contracts."""
    parts: tuple["Registry", ...] = ()
    """Where it was loaded from several paths, what each gave, with its own policy and root."""

    def __repr__(self) -> str:
        return f"<Registry {', '.join(contract.key for contract in self.contracts)}>"

    def __iter__(self) -> Iterator[Contract]:
        return iter(self.contracts)

    def __len__(self) -> int:
        return len(self.contracts)

    def __contains__(self, name: object) -> bool:
        return name in self._by_name or name in self.contracts

    def __getitem__(self, name: str) -> Contract:
        found, place = self._by_name.get(name, []), Place(str(self.root or "contracts"))
        if len(found) == 1:
            return found[0]
        if found:
            fix = f"Name one: {' or '.join(contract.key for contract in found)}."
            raise UnknownContractError(Problem(place, f"`{name}` has {len(found)} major versions.", fix))
        fix = suggestion(str(name), self._by_name) if self.contracts else "Add its file."
        raise UnknownContractError(Problem(place, f"There is no contract `{name}`.", fix))

    def versions(self, contract_id: str) -> list[Contract]:
        """Its majors, the oldest first."""
        return [contract for contract in self._by_name.get(contract_id, []) if contract.id == contract_id]

    def is_copy(self, contract: Contract) -> bool:
        return contract.document.file in self.copies

    def uses_of(self, contract: Contract) -> list[tuple[Consumer, Use]]:
        """Each consumer whose pin allows this version."""
        return [(consumer, use) for consumer, use in self._uses.get(contract.id, []) if use.pins(contract)]

    def consumer_clauses(self, contract: Contract) -> tuple[Clause, ...]:
        """The rules of those consumers, each named after its consumer. They warn and never block."""
        return tuple(c for consumer, use in self.uses_of(contract) for c in consumer_rules(consumer, use, contract))

    def by_file(self) -> dict[str, RegistryFile]:
        """Each contract, consumer and policy that was loaded, by its path."""
        return {part.document.file: part for part in (*self, *self.consumers, self.policy) if part.document}

    @cached_property
    def _by_name(self) -> dict[str, list[Contract]]:
        names = defaultdict(list)
        for contract in self.contracts:
            names[contract.id].append(contract)
            names[contract.key].append(contract)
        return dict(names)

    @cached_property
    def _uses(self) -> dict[str, list[tuple[Consumer, Use]]]:
        uses = defaultdict(list)
        for consumer in self.consumers:
            for use in consumer.uses:
                uses[use.contract].append((consumer, use))
        return dict(uses)


def load_contracts(path: PathName | Sequence[PathName], *more: PathName) -> Registry:
    """Reads folders of contracts, consumers and policy, or contract files. Raises ContractError with every error.

    A clause that cannot be read raises nothing: its check is an `error`.

    contracts = load_contracts("contracts")
    contracts = load_contracts("contracts", "../billing/contracts")
    """
    paths = [Path(each) for each in (*([path] if isinstance(path, str | os.PathLike) else path), *more)]
    if not paths:
        raise refusal("load_contracts", "The list of paths is empty.", "Name a folder of contracts.")
    return _require_no_problems(try_load(paths[0]) if len(paths) == 1 else _load_paths(paths))


def _load_paths(paths: Sequence[Path]) -> Registry:
    """A file that an earlier path gave is read once. A foreign key's parent is looked for under its own path first."""
    parts, problems, seen = [], list[Problem](), set[str]()
    for path in paths:
        try:
            files = folder_files(path) if path.is_dir() else one_file(path)
            roles = {name: file_role(name, content) for name, content in files.items()}
            given = {name: text_sha256(files[name], name) for name in files if roles[name] in ("contract", "consumer")}
            if path.is_dir() and not given:
                raise _no_contract(path)
            new = {name: content for name, content in files.items() if given.get(name) not in seen}
            seen.update(given.values())
            parts.append(read_registry(new, path) if path.is_dir() else _read_named_file(path, new))
        except ContractError as error:
            problems += error.problems
    every = sorted((c for part in parts for c in part), key=lambda contract: (contract.id, contract.version))
    contracts = [linked(c, every) for c in every]
    alone = {str(path) for path in paths}
    consumers = [consumer for part in parts for consumer in part.consumers]
    problems += [*(problem for part in parts for problem in part.problems), *_conflicts(contracts, consumers)]
    return Registry(
        contracts=tuple(linked(c, neighbours(c)) if c.document.file in alone and unlinked(c) else c for c in contracts),
        consumers=tuple(consumers),
        policy=next((part.policy for part in parts if part.policy.document), Policy()),
        root=parts[0].root if parts else None,
        problems=tuple(dict.fromkeys(problems)),
        copies={file: copy for part in parts for file, copy in part.copies.items()},
        parts=tuple(parts),
    )


def _read_named_file(path: Path, files: Mapping[str, bytes]) -> Registry:
    """A file that the user named is a contract, unless its name says that it is a consumer or a policy."""
    if file_role(path.name) in ("consumer", "policy"):
        return read_registry(files, path.parent)
    contracts = tuple(read_contract(parse_document(content, name)) for name, content in files.items())
    contracts = tuple(linked(contract, ()) for contract in contracts)
    return Registry(contracts=contracts, policy=nearest_policy(path), root=path.parent, copies=_pulled_beside(path))


def load_as_written(path: Path) -> Registry:
    """Like `load_contracts`, for what must neither depend on the environment nor show it: variables stay text."""
    return _require_no_problems(try_load(path, resolve=False))


def _require_no_problems(registry: Registry) -> Registry:
    if registry.problems:
        raise ContractError(*map(without_secrets, registry.problems))
    return registry


def load_contract(path: Path, *, resolve: bool = True) -> Contract:
    """One file, with its foreign keys linked to the contracts beside it."""
    contract = read_contract(parse_document(read_bytes(path), str(path)), resolve=resolve)
    return linked(contract, neighbours(contract, resolve=resolve)) if unlinked(contract) else contract


def neighbours(contract: Contract, *, resolve: bool = True) -> list[Contract]:
    """The valid contracts in its folder, and those that it refers to by file."""
    home = Path(contract.document.file)
    beside = [path for path in home.parent.iterdir() if path.name != home.name and is_registry_file(path.name)]
    paths = dict.fromkeys([*sorted(beside), *map(Path, referenced_files(contract))])
    files = {str(p): read_bytes(p) for p in paths if p.is_file() and os.access(p, os.R_OK)}
    return list(read_registry(files, resolve=resolve))


def try_load(path: Path, *, resolve: bool = True) -> Registry:
    """Like `load_contracts`, but what cannot be loaded is left out and listed in `problems`."""
    require_path(path)
    if not path.is_dir():
        if file_role(path.name) in ("consumer", "policy"):
            return read_registry({str(path): read_bytes(path)}, path.parent, resolve=resolve)
        try:
            contract, policy = load_contract(path, resolve=resolve), nearest_policy(path)
            return Registry(contracts=(contract,), policy=policy, root=path.parent, copies=_pulled_beside(path))
        except ContractError as error:
            return Registry(root=path.parent, problems=error.problems)
    registry = read_folder(path, resolve=resolve)
    if not (registry.contracts or registry.consumers or registry.problems):
        if registry.unconverted:
            raise ContractError(*(older_format(warning.place) for warning in registry.unconverted))
        raise _no_contract(path)
    return registry


def read_folder(folder: Path, *, resolve: bool = True) -> Registry:
    """Like `try_load`, for a folder that may be empty."""
    return read_registry(folder_files(folder), folder, resolve=resolve)


def consumers_in(path: Path) -> list[Consumer]:
    """As written, from a folder or one file. Nothing else in the folder is read. Raises ContractError."""
    require_path(path)
    files = [
        file
        for file in (registry_paths(path, set()) if path.is_dir() else [path])
        if file_role(file.name) == "consumer"
    ]
    if not files:
        raise refusal(str(path), "There is no *.consumer.yaml here.", "Name the consumer's contracts folder.")
    return list(
        _require_no_problems(read_registry({str(file): read_bytes(file) for file in files}, resolve=False)).consumers
    )


def _no_contract(folder: Path) -> ContractError:
    fix = "Add a *.odcs.yaml file; `contracts init` writes one."
    return refusal(str(folder), "The folder holds no contract.", fix)


def _pulled_beside(path: Path) -> dict[str, Copy]:
    lock = path.with_name(LOCK)
    return _pulled_copies(str(lock), read_bytes(lock)) if lock.is_file() else {}


def _pulled_copies(lock: str, content: bytes) -> dict[str, Copy]:
    return {str(Path(lock).with_name(copy.file)): copy for copy in read_lock(content, lock)}


def read_registry(files: Mapping[str, bytes], root: Path | None = None, *, resolve: bool = True) -> Registry:
    """From file contents by path, as read from a folder or from git. Errors are listed in `problems`, not raised.

    The policy is the `policy.yaml` in `root`; with no root, the least deep one.
    """
    contracts, consumers, policies, problems = [], [], [], list[Problem]()
    copies: dict[str, Copy] = {}
    for name, content in sorted(files.items(), key=lambda file: (len(PurePath(file[0]).parts), file[0])):
        try:
            match file_role(name, content):
                case "contract":
                    contracts.append(read_contract(parse_document(content, name), resolve=resolve))
                case "consumer":
                    consumers.append(read_consumer(parse_document(content, name), resolve=resolve))
                case "policy" if root is None or Path(name).parent == root:
                    policies.append(read_policy(parse_document(content, name)))
                case None if is_lock_file(name):
                    copies |= _pulled_copies(name, content)
        except ContractError as error:
            problems.extend(error.problems)
    if root and len(policies) > 1 and (second := policies[1].document):
        problems.append(second.problem((), "The folder has two policy files.", "Keep one of them."))
    contracts.sort(key=lambda contract: (contract.id, contract.version))
    problems += _conflicts(contracts, consumers)
    return Registry(
        contracts=tuple(linked(c, contracts) for c in contracts),
        consumers=tuple(consumers),
        policy=policies[0] if policies else Policy(),
        root=root,
        problems=tuple(dict.fromkeys(problems)),
        copies=copies,
        unconverted=tuple(_unconverted(files, {contract.id for contract in contracts})),
    )


def _unconverted(files: Mapping[str, bytes], ids: set[str]) -> Iterator[Problem]:
    for name, content in files.items():
        if b"dataContractSpecification" in content.replace(b"\0", b"") and not file_role(name, content):
            with suppress(ContractError):
                document = parse_document(content, name)
                if "dataContractSpecification" in document.mapping(()) and str(document.get(("id",))) not in ids:
                    yield replace(older_format(document.place(("dataContractSpecification",))), level="warning")


def _conflicts(contracts: Sequence[Contract], consumers: Sequence[Consumer]) -> Iterator[Problem]:
    """The faults of files that are each valid alone."""
    yield from _duplicate_names(
        [(c.key, c.document.place(("version",))) for c in contracts], "Keep one file for each major."
    )
    yield from _duplicate_names([(c.name, c.document.place(("consumer",))) for c in consumers], "Merge the two files.")
    for consumer in consumers:
        for use, contract in [(use, c) for use in consumer.uses if use.quality for c in contracts if use.pins(c)]:
            try:
                consumer_rules(consumer, use, contract)
            except ContractError as error:
                yield from error.problems


def _duplicate_names(named: list[tuple[str, Place]], fix: str) -> Iterator[Problem]:
    first: dict[str, Place] = {}
    for name, place in named:
        if first.setdefault(name, place) != place:
            yield Problem(place, f"`{name}` is also in {first[name].file}.", fix)
