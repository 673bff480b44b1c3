"""Spark, through dagster-pyspark's resources or a session. Its tables are checked and guarded, but not published."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from sqlglot import exp

from contracts_dagster.engines.interface import Connection
from contracts_dagster.engines.spark.connect import is_session
from contracts_dagster.engines.spark.connection import Spark, reported
from contracts_dagster.model.errors import EngineError
from contracts_dagster.orchestration.warehouses.interface import Warehouse
from contracts_dagster.sources.source import Source


@contextmanager
def connect(resource: Any, config: Mapping[str, Any], *, create: bool) -> Iterator[Warehouse]:
    if create:
        raise EngineError(
            "contract_asset cannot publish to Spark, which has no way to replace a table in one step that every table "
            "format takes. Write the table in an ordinary @asset, after check(contract, frame) if no bad load may land"
        )
    with reported():
        session = resource if is_session(resource) else resource.spark_session
    yield SparkWarehouse(Spark(session))


class SparkWarehouse(Warehouse):
    def __init__(self, backend: Spark) -> None:
        self._backend = backend

    @property
    def backend(self) -> Connection:
        return self._backend

    def source(self, table: exp.Table) -> Source:
        # A session remembers a table's files, and another step may have replaced them since.
        self._backend.refresh(table)
        return super().source(table)
