"""Iceberg tables in a PyIceberg catalog. PyIceberg reads and writes them, and DuckDB checks them."""

from dataclasses import replace

from contracts_dagster.engines.duckdb.dialect import DIALECT as DUCKDB
from contracts_dagster.engines.interface import Engine, deferred

ENGINE = Engine(
    replace(DUCKDB, title="Iceberg"),
    server_types=("iceberg",),
    resource_types=("pyiceberg.catalog",),
    connect=deferred(f"{__name__}.connect:connect"),
    writer=deferred("contracts_dagster.engines.duckdb.lakes.writer:LakeWriter"),
    direct=("iceberg",),
)
