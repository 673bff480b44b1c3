"""Spark, classic or over Spark Connect. It has no writer: no way to replace a table is atomic for every format."""

from contracts_dagster.engines.interface import Engine, deferred
from contracts_dagster.engines.spark.dialect import DIALECT

ENGINE = Engine(
    DIALECT,
    server_types=("databricks", "hive", "custom:spark"),
    resource_types=("dagster_pyspark", "pyspark.sql"),
    data_types=("pyspark.",),
    connect=deferred(f"{__name__}.connect:connect"),
    database=deferred(f"{__name__}.connect:database"),
    namespace=deferred(f"{__name__}.connect:namespace"),
)
