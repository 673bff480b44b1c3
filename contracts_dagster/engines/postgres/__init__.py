"""PostgreSQL, through psycopg."""

from contracts_dagster.engines.interface import Engine, deferred
from contracts_dagster.engines.postgres.dialect import DIALECT

ENGINE = Engine(
    DIALECT,
    server_types=("postgres", "postgresql"),
    resource_types=(f"{__name__}.resource",),
    data_types=("psycopg.",),
    connect=deferred(f"{__name__}.connect:connect"),
    writer=deferred(f"{__name__}.writer:PostgresWriter"),
    database=deferred(f"{__name__}.connect:database"),
    catalog=deferred(f"{__name__}.catalog:catalog"),
)
