"""`contracts gate --data` and `--server`: the contracts, and their consumers' rules, against what the branch built."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING

from contracts_dagster.cli.findings import Finding
from contracts_dagster.cli.test import summary
from contracts_dagster.evolution.term_changes import UNPUBLISHED
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.problems import refusal, suggestion
from contracts_dagster.model.registry import Registry
from contracts_dagster.model.report import Report

if TYPE_CHECKING:
    from contracts_dagster.engine.checking import Data


@dataclass(frozen=True)
class Trial:
    reports: tuple[Report, ...] = ()
    untested: tuple[str, ...] = ()
    """The tables for which no data was given, as `id@1: object`."""

    @property
    def holds(self) -> bool:
        return all(report.status != "fail" for report in self.reports)

    def findings(self) -> Iterator[Finding]:
        for report in self.reports:
            name = f"{report.contract} {report.version}"
            for finding in (Finding.of_check(check) for check in report.checks if check.status != "pass"):
                fix = "Make the table keep the promise, or change the contract." if finding.level == "error" else ""
                yield replace(finding, name=f"{name}, {finding.name}", fix=fix)
            if report.status != "fail":
                yield Finding(level="pass", label="tested", name=name, message=summary(report))
        for name in self.untested:
            yield Finding(level="skipped", name=name, message="No data was given for it, so it was not tested.")


def try_built_tables(registry: Registry, data: Sequence[str], server: str | None, now: datetime) -> Trial:
    from contracts_dagster.engine.checking import check_data, parse_data

    contracts = [contract for contract in registry if contract.status not in (*UNPUBLISHED, "retired")]
    given = [parse_data(value) for value in data]
    if not registry.problems:
        _refuse_strays(contracts, given, server)
    reports, untested = [], []
    for contract in contracts:
        own = _data_for(contract, contracts, given)
        on_server = server if any(entry.name == server for entry in contract.servers) else None
        everything = on_server or any(part.object is None for part in own)
        objects = [table.name for table in contract.tables if everything or any(p.object == table.name for p in own)]
        untested += [f"{contract.key}: {table.name}" for table in contract.tables if table.name not in objects]
        if objects:
            extra = registry.consumer_clauses(contract)
            reports.append(check_data(contract, own, server=on_server, now=now, extra=extra, objects=objects))
    return Trial(tuple(reports), tuple(untested))


def _data_for(contract: Contract, contracts: Sequence[Contract], given: Sequence["Data"]) -> list["Data"]:
    """Two majors often give their tables one `name`, so a physical name is matched first."""
    physical = {table.physical_name for other in contracts for table in other.tables}
    own = [part for part in given if part.object is None]
    for table in contract.tables:
        names = {table.physical_name} | ({table.name} - physical)
        own += [replace(part, object=table.name) for part in given if part.object in names]
    return own


def _refuse_strays(contracts: Sequence[Contract], given: Sequence["Data"], server: str | None) -> None:
    """A mistyped name must not leave the gate open with nothing tested."""
    from contracts_dagster.engine.readers import is_database

    tables = [table for contract in contracts for table in contract.tables]
    names = [name for table in tables for name in (table.physical_name, table.name)]
    for part in given:
        if part.object is not None and part.object not in names:
            raise refusal(
                "--data", f"No contract in service has a table `{part.object}`.", suggestion(part.object, names)
            )
        if part.object is None and len(tables) > 1 and not is_database(part.path):
            fix = f"Write `--data {names[0]}={part.path}`, or give a DuckDB database."
            raise refusal("--data", f"There are {len(tables)} tables, and `{part.path}` can be only one of them.", fix)
    servers = [entry.name for contract in contracts for entry in contract.servers]
    if server is not None and server not in servers:
        raise refusal("--server", f"No contract in service has a server `{server}`.", suggestion(server, servers))
