"""Opens a PyIceberg catalog: a Dagster resource, or the one that a server names."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from contracts_dagster.engines.duckdb.lakes.connection import LakeConnection, connected
from contracts_dagster.engines.target import Target
from contracts_dagster.model import EngineError


@contextmanager
def connect(target: Target) -> Iterator[LakeConnection]:
    target.require_driver("pyiceberg", "iceberg")
    from pyiceberg.catalog import Catalog

    from contracts_dagster.engines.iceberg.lake import IcebergLake
    from contracts_dagster.sources.iceberg import open_catalog

    with ExitStack() as stack:
        if (catalog := target.resource) is None:
            assert target.contract and target.server
            catalog = stack.enter_context(open_catalog(target.server, target.contract.document.place(target.server.at)))
        if not isinstance(catalog, Catalog):
            raise EngineError(f"{type(catalog).__name__} is not a PyIceberg catalog")
        yield stack.enter_context(connected(IcebergLake(catalog), writing=target.writing))
