"""DuckDB: its databases, and the files and frames that it reads."""

from contracts_dagster.engines.duckdb.dialect import DIALECT
from contracts_dagster.engines.interface import Engine, deferred

ENGINE = Engine(
    DIALECT,
    server_types=("duckdb", "local", "s3", "azure"),
    resource_types=("dagster_duckdb",),
    connect=deferred(f"{__name__}.connect:connect"),
    writer=deferred(f"{__name__}.writer:DuckDBWriter"),
    catalog=deferred(f"{__name__}.catalog:catalog"),
    database=deferred(f"{__name__}.connect:database"),
    direct=("local", "s3", "azure"),
    pool="duckdb",
    io_manager="dagster_duckdb.io_manager.DuckDBIOManager",
)
