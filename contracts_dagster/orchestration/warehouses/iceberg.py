"""Iceberg, with a PyIceberg catalog as the resource. Its tables are checked and guarded, and written by the user."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pyiceberg.catalog import Catalog

from contracts_dagster.engines.iceberg.connection import Iceberg, open_catalog
from contracts_dagster.engines.interface import Connection
from contracts_dagster.model.errors import EngineError
from contracts_dagster.orchestration.warehouses.interface import Warehouse


@contextmanager
def connect(resource: object, config: Mapping[str, Any], *, create: bool) -> Iterator[Warehouse]:
    if not isinstance(resource, Catalog):
        raise EngineError(f"{type(resource).__name__} is not a PyIceberg catalog")
    if create:
        raise EngineError("contract_asset cannot publish to Iceberg; write the table in an ordinary asset")
    with open_catalog(resource) as backend:
        yield IcebergWarehouse(backend)


class IcebergWarehouse(Warehouse):
    def __init__(self, backend: Iceberg) -> None:
        self._backend = backend

    @property
    def backend(self) -> Connection:
        return self._backend
