"""The database file or the data files that a contract's server names."""

import glob
import os
import re
from pathlib import Path

from contracts_dagster.engines.duckdb.data import holds_tables
from contracts_dagster.engines.target import Target
from contracts_dagster.model import Contract, Table
from contracts_dagster.sources.location import Location
from contracts_dagster.sources.source import Given


def server_data(target: Target) -> list[Given]:
    contract, server = target.contract, target.server
    assert contract and server
    if server.type != "duckdb":
        return [(table.name, server_location(target, table)) for table in target.tables or contract.tables]
    written = _required(target, "database")
    if not holds_tables(found := _found(written, contract)):
        cause = f"There is no DuckDB database at {written}."
        raise target.refusal(cause, "Correct the path, or build the database.")
    return [(None, found)]


def server_location(target: Target, table: Table) -> Location:
    contract, server = target.contract, target.server
    assert contract and server
    written = _required(target, "path")
    path = table.physical_name.join(re.split(r"\{(?:object|model|table)\}", written))
    if path == written and len(contract.tables) > 1 and not holds_tables(_found(path, contract)):
        cause = f"The server {server.name} has one path for {len(contract.tables)} objects."
        raise target.refusal(cause, "Write {object} where their names go, as in data/{object}.csv.")
    return _found(path, contract)


def _required(target: Target, key: str) -> str:
    assert target.server
    if not (written := str(target.server.settings.get(key) or "")):
        raise target.refusal(
            f"The server {target.server.name} has no `{key}`.", "Add it, or give the data with --data."
        )
    return written


def _found(path: str, contract: Contract) -> Location:
    """A relative path is looked for from the working folder, and then from the contract's."""
    beside = os.path.join(os.path.dirname(contract.document.file), path)  # noqa: PTH118, PTH120 - it may be a glob
    for location in map(Location, (path, beside)):
        if Path(location).exists() or glob.glob(os.fspath(location), recursive=True):  # noqa: PTH207
            return location
    return Location(path)
