"""Opens the Delta tables of a server."""

from contextlib import AbstractContextManager

from contracts_dagster.engines.duckdb import connect as duckdb
from contracts_dagster.engines.duckdb.connection import DuckDB
from contracts_dagster.engines.duckdb.lakes.connection import connected
from contracts_dagster.engines.duckdb.servers import server_location
from contracts_dagster.engines.target import Target


def connect(target: Target) -> AbstractContextManager[DuckDB]:
    target.require_driver("deltalake", "delta")
    from contracts_dagster.engines.delta.lake import DeltaLake

    assert target.contract
    locations = (server_location(target, table) for table in target.tables or target.contract.tables)
    # A table for each partition is read as files are.
    if target.data or any(each.path != each.__fspath__() for each in locations):
        return duckdb.connect(target)
    return connected(DeltaLake(target), writing=target.writing)
