"""Trino, through its own client. It has no writer: what is atomic there depends on the connector."""

from contracts_dagster.engines.interface import Engine, deferred
from contracts_dagster.engines.trino.dialect import DIALECT

ENGINE = Engine(
    DIALECT,
    server_types=("trino",),
    resource_types=("trino.dbapi.Connection",),
    data_types=("trino.",),
    connect=deferred(f"{__name__}.connect:connect"),
    database=deferred(f"{__name__}.connect:database"),
    namespace=lambda target: (target.setting("catalog"), target.setting("schema")),
    catalog=deferred(f"{__name__}.catalog:catalog"),
    billed=True,
)
