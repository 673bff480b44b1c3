"""Checks the tables that a branch built against the contracts and their consumers' rules, and against main's."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING

from contracts_dagster.evolution.gate.proposal import Proposal
from contracts_dagster.evolution.gate.restatements import ComparedTable
from contracts_dagster.evolution.shared_tables import MajorTable, SharedTable, shared_tables
from contracts_dagster.model import (
    Contract,
    ContractError,
    Registry,
    Report,
    Server,
    Table,
    parse_document,
    read_consumer,
    refusal,
    suggestion,
)
from contracts_dagster.model.registry import read_registry

if TYPE_CHECKING:
    from contracts_dagster.checks.builds.comparing import Build

Data = tuple[str | None, object]
Builds = dict[str, tuple["Build", list[str]]]
"""By each contract's key, its build and the objects that this has."""


@dataclass(frozen=True)
class BuildLocation:
    """Where a build's tables are: `--data` and `--server`, or `--against` and `--against-server`."""

    data: Sequence[str] = ()
    server: str | None = None
    options: tuple[str, str] = ("--data", "--server")

    def __bool__(self) -> bool:
        return bool(self.data or self.server)


@dataclass(frozen=True)
class BuiltTables:
    reports: tuple[Report, ...] = ()
    untested: tuple[str, ...] = ()
    """The tables for which no data was given, as `id@1: object`."""
    compared: tuple[ComparedTable, ...] = ()
    uncompared: tuple[str, ...] = ()
    """The tables of main for which its build was not given, or that the branch calls otherwise."""


def check_built_tables(registry: Registry, data: Sequence[str], server: str | None, now: datetime) -> BuiltTables:
    """`data` and `server` are the gate's options. Nothing is checked while a file is invalid: that closes the gate."""
    if registry.problems or not (branch := BuildLocation(data, server)):
        return BuiltTables()
    from contracts_dagster.checks.checking import check_data

    (builds, shared), reports, untested = _of_branch(registry, branch), [], []
    for build, given in builds.values():
        contract, names = _checked_once(build.contract, shared)
        untested += [f"{contract.key}: {name}" for name in names if name not in given]
        if objects := [name for name in names if name in given]:
            # With --data, no proposed contract can have CI connect to a server of its choice.
            reports.append(
                check_data(contract, build.given, server=build.server, now=now, objects=objects, only_given=True)
            )
    return BuiltTables(tuple(reports), tuple(untested))


def _of_branch(registry: Registry, branch: BuildLocation) -> tuple[Builds, Mapping[Table, SharedTable]]:
    head = _with_variables(registry)
    own = (contract for contract in head if contract.in_service and not head.is_copy(contract))
    contracts = [replace(c, clauses=(*c.clauses, *head.consumer_clauses(c))) for c in own]
    return _builds(contracts, branch), shared_tables(head)


def _checked_once(contract: Contract, shared: Mapping[Table, SharedTable]) -> tuple[Contract, list[str]]:
    """Without the clauses that a newer major checks for it, and the tables that are then left to check."""
    covered = {it.name: shared[it] for it in contract.tables if it in shared and shared[it].newest.table is not it}
    own = {
        (it.written.object, it.written.name)
        for each in covered.values()
        for it in each.carried
        if it.contract.key == contract.key
    }
    clauses = tuple(it for it in contract.clauses if it.object not in covered or (it.object, it.name) in own)
    idle = covered.keys() - {clause.object for clause in clauses}
    return replace(contract, clauses=clauses), [table.name for table in contract.tables if table.name not in idle]


def compared_with_main(
    built: BuiltTables, proposal: Proposal, branch: BuildLocation, main: BuildLocation
) -> BuiltTables:
    if main and not branch:
        raise refusal(main.options[not main.data], "There is no build to compare with it.", "Add --data or --server.")
    if proposal.head.problems or not main:
        return built
    from contracts_dagster.checks.builds.comparing import compare_builds

    builds, shared = _of_branch(proposal.head, branch)
    published = [c for c in _with_variables(proposal.base) if c.in_service and c.key in builds]
    # A change may add the very server that main's build is on. Where both have it, main's own entry counts.
    proposed = {key: build.contract.servers for key, (build, _) in builds.items() if branch.server}
    published = [_with_servers(c, proposed.get(c.key, ())) for c in published]
    compared, uncompared = list[ComparedTable](), list[str]()
    # Of the majors that share a table and that main has, the newest compares it for all.
    on_main = {c.key: c for c in published}
    majors = {
        table: [
            it for it in each.majors if it.contract.key in on_main and it.table.name in _names(on_main[it.contract.key])
        ]
        for table, each in shared.items()
    }
    for key, (old, given) in _builds(published, main, [build.contract for build, _ in builds.values()]).items():
        new, tested = builds[key]
        _refuse_one_build(old, new, main)
        repeated = {t.name for t in new.contract.tables if majors.get(t) and majors[t][0].table is not t}
        both = [name for name in _names(old.contract) if name in tested and name not in repeated]
        uncompared += [f"{key}: {name}" for name in both if name not in given]
        uncompared += [f"{key}: {name}" for name in _names(old.contract) if name not in _names(new.contract)]
        names = [name for name in both if name in given]
        for name, outcome in compare_builds(old, new, names).items() if names else ():
            table = new.contract.table(name)
            first, *also = (
                ComparedTable(old=was, contract=now, table=its, outcome=outcome, pinned=proposal.pins_on(was))
                for now, its in majors.get(table) or [MajorTable(new.contract, table)]
                for was in [on_main[now.key]]
            )
            compared.append(replace(first, also=tuple(also)))
    return replace(built, compared=tuple(compared), uncompared=tuple(uncompared))


def _with_servers(contract: Contract, servers: Sequence[Server]) -> Contract:
    known = {server.name for server in contract.servers}
    return replace(contract, servers=(*contract.servers, *(it for it in servers if it.name not in known)))


def _names(contract: Contract) -> list[str]:
    return [table.name for table in contract.tables]


def _refuse_one_build(old: "Build", new: "Build", main: BuildLocation) -> None:
    """Refuses to compare the branch's build with itself, which would show no change whatever the branch does."""

    def places(build: "Build") -> object:
        if build.given:
            return {os.path.realpath(str(path)) for _, path in build.given}
        server = build.contract.server(build.server) if build.server else None
        return server and {k: v for k, v in server.resolved.items() if k not in ("id", "description", "environment")}

    if places(old) and places(old) == places(new):
        cause = f"For {new.contract.key} this is the branch's own build."
        raise refusal(main.options[not main.data], cause, "Name the tables that main's code built.")


def _with_variables(registry: Registry) -> Registry:
    if not any("${" in part.document.text for part in (*registry, *registry.consumers)):
        return registry
    files = {contract.document.file: contract.document.text.encode() for contract in registry}
    if (resolved := read_registry(files, registry.root)).problems:
        raise ContractError(*resolved.problems)
    # Each is read alone, since another checkout may have a consumer of the same name as one here.
    consumers = (read_consumer(parse_document(c.document.text, c.document.file)) for c in registry.consumers)
    return replace(registry, contracts=resolved.contracts, consumers=tuple(consumers))


def _builds(contracts: Sequence[Contract], where: BuildLocation, also_known: Sequence[Contract] = ()) -> Builds:
    from contracts_dagster.checks.builds.comparing import Build
    from contracts_dagster.checks.checking import parse_data

    given, builds = [parse_data(value) for value in where.data], {}
    _refuse_unknown_names([*contracts, *also_known], given, where)
    physical = {table.physical_name for contract in contracts for table in contract.tables}
    for contract in contracts:
        own = _data_for(contract, physical, given)
        on_server = where.server if any(entry.name == where.server for entry in contract.servers) else None
        named = {name for name, _ in own}
        objects = [table.name for table in contract.tables if table.name in named or None in named]
        if on_server and not objects:
            own, objects = [], [table.name for table in contract.tables]
        builds[contract.key] = Build(contract, own, on_server), objects
    return builds


def _data_for(contract: Contract, physical: set[str], given: Sequence[Data]) -> list[Data]:
    """The given data that is this contract's. A physical name is matched first: majors often share a `name`."""
    own = {table.name: table.name for table in contract.tables if table.name not in physical}
    own |= {table.physical_name: table.name for table in contract.tables}
    taken = {table.name for table in contract.tables}
    wanted = (part for part in given if part[0] in (None, *own) or (part[0] not in taken and _reads(contract, part)))
    return [(name and own.get(name, name), data) for name, data in wanted]


def _reads(contract: Contract, part: Data) -> bool:
    """Whether it is a table of the contract, a foreign key's parent, or one that a SQL rule names."""
    from contracts_dagster.sources.objects import by_object

    try:
        by_object(contract, [part], lambda _: True)
    except ContractError:
        return False
    return True


def _refuse_unknown_names(contracts: Sequence[Contract], given: Sequence[Data], where: BuildLocation) -> None:
    """A mistyped name must not leave the gate open with nothing tested."""
    from contracts_dagster.sources.readers import is_database
    from contracts_dagster.sources.storage.urls import without_secrets

    (option, server_option), server = where.options, where.server
    names = list({(c.key, table.name): table.physical_name for c in contracts for table in c.tables}.values())
    for name, path in given:
        if name is not None and not any(_reads(contract, (name, path)) for contract in contracts):
            raise refusal(option, f"No contract in service has a table `{name}`.", suggestion(name, names))
        if name is None and len(names) > 1 and not is_database(str(path)):
            path = without_secrets(str(path))
            cause = f"There are {len(names)} tables, and `{path}` is no DuckDB database."
            raise refusal(option, cause, f"Check the path, or say which table it is: `{option} {names[0]}={path}`.")
    servers = [entry.name for contract in contracts for entry in contract.servers]
    if server is not None and server not in servers:
        fix = suggestion(server, servers) if servers else f"Add it under `servers`, or give the tables with {option}."
        raise refusal(server_option, f"No contract in service has a server `{server}`.", fix)
