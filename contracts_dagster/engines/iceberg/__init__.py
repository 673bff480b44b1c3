"""Iceberg tables in a PyIceberg catalog. They are read into DuckDB and checked there, and the user writes them."""

from dataclasses import replace

from contracts_dagster.engines.duckdb.dialect import DIALECT as DUCKDB
from contracts_dagster.engines.interface import Engine, deferred

ENGINE = Engine(
    replace(DUCKDB, title="Iceberg"),
    server_types=("iceberg",),
    resource_types=("pyiceberg.catalog",),
    connect=deferred(f"{__name__}.connection:connect"),
    direct=("iceberg",),
)
