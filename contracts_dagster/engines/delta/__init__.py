"""Delta tables, in a folder or on object storage. deltalake reads and writes them, and DuckDB checks them."""

from dataclasses import replace

from contracts_dagster.engines.duckdb.dialect import DIALECT as DUCKDB
from contracts_dagster.engines.interface import Engine, deferred

_SERVERS = ("local:delta", "s3:delta", "azure:delta")

ENGINE = Engine(
    replace(DUCKDB, title="Delta"),
    server_types=_SERVERS,
    resource_types=(),
    connect=deferred(f"{__name__}.connect:connect"),
    writer=deferred("contracts_dagster.engines.duckdb.lakes.writer:LakeWriter"),
    direct=_SERVERS,
    namespace=lambda target: (None, None),
)
