"""Kafka topics. Their messages are read into DuckDB and checked there, and the user produces them."""

from dataclasses import replace

from contracts_dagster.engines.duckdb.dialect import DIALECT as DUCKDB
from contracts_dagster.engines.interface import Engine, deferred
from contracts_dagster.model.types import COMMON_TYPES

ENGINE = Engine(
    replace(DUCKDB, title="Kafka", types=COMMON_TYPES),
    server_types=("kafka",),
    resource_types=(),
    connect=deferred(f"{__name__}.connect:connect"),
    direct=("kafka",),
    streams=True,
)
