"""The database file or the data files that a contract's server names."""

import glob
import os
import re
from dataclasses import replace
from pathlib import Path

from contracts_dagster.engines.duckdb.data import holds_tables
from contracts_dagster.engines.target import Target
from contracts_dagster.model import Contract, Table
from contracts_dagster.sources.location import Location
from contracts_dagster.sources.source import Given
from contracts_dagster.sources.storage.urls import has_secret, is_url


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
    """Where a `local`, `s3`, `azure` or `custom` server keeps a table, and how it is to be read."""
    contract, server = target.contract, target.server
    assert contract and server
    key = "location" if server.type != "local" and "location" in server.settings else "path"
    written = _required(target, key)
    if server.type in ("s3", "azure") and not is_url(written):
        fix = "Start it with s3://, az:// or gs://, or use a server of the type `local`."
        raise target.refusal(f"The {key} of the server {server.name} is not a URL.", fix, key)
    if is_url(written) and has_secret(written):
        cause = f"The {key} of the server {server.name} holds credentials or a signature."
        raise target.refusal(cause, "Take them out, and set them in the environment.", key)
    path = table.physical_name.join(re.split(r"\{(?:object|model|table)\}", written))
    if path == written and len(contract.tables) > 1 and not holds_tables(_found(path, contract)):
        cause = f"The server {server.name} has one path for {len(contract.tables)} objects."
        raise target.refusal(cause, "Write {object} where their names go, as in data/{object}.csv.")
    described = _with_custom_properties(target)
    return Location(
        _found(path, contract).path,
        format=(described.setting("format") or "").lower() or None,
        delimiter=described.setting("delimiter"),
        encoding=described.setting("encoding"),
        endpoint=described.setting("endpointUrl") if is_url(path) else None,
        region=described.setting("region") or described.setting("regionName") if is_url(path) else None,
    )


def given_data(target: Target) -> list[Given]:
    """Files that take the place of a server's are spelled like them, but are not looked for at its endpoint."""
    if target.server is None or target.server.type not in ("local", "s3", "azure", "custom"):
        return list(target.data)
    described = _with_custom_properties(target)

    def spelled(data: object) -> object:
        if isinstance(data, Location) or not isinstance(data, str | os.PathLike):
            return data
        delimiter, encoding = described.setting("delimiter"), described.setting("encoding")
        return Location(os.fsdecode(data), literal=True, delimiter=delimiter, encoding=encoding)

    return [(name, spelled(data)) for name, data in target.data]


def _with_custom_properties(target: Target) -> Target:
    """ODCS gives each type of server only some of the keys. A custom property of the same name stands for any."""
    assert target.server
    custom = {each["property"]: each.get("value") for each in target.server.settings.get("customProperties") or ()}
    return replace(target, server=replace(target.server, settings={**custom, **target.server.settings}))


def _required(target: Target, key: str) -> str:
    assert target.server
    if not (written := target.setting(key)):
        raise target.refusal(
            f"The server {target.server.name} has no `{key}`.", "Add it, or give the data with --data."
        )
    return written


def _found(path: str, contract: Contract) -> Location:
    """A relative path is looked for from the working folder, and then from the contract's."""
    if is_url(path):
        return Location(path)
    beside = os.path.join(os.path.dirname(contract.document.file), path)  # noqa: PTH118, PTH120 - it may be a glob
    for location in map(Location, (path, beside)):
        patterns = dict.fromkeys(map(os.fspath, (location, location.nested())))
        if Path(location).exists() or any(glob.glob(each, recursive=True) for each in patterns):  # noqa: PTH207
            return location
    return Location(path)
