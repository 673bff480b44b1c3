"""A scratch DuckDB database, into which each Iceberg table is copied when a query first names it."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from contracts_dagster.engines.duckdb.plan import TunedDuckDB
from contracts_dagster.engines.target import Target
from contracts_dagster.model import EngineError, MissingTable
from contracts_dagster.model.trees import identifier, table_named
from contracts_dagster.sources.database import open_duckdb

if TYPE_CHECKING:
    from pyiceberg.catalog import Catalog

_SNAPSHOT = "contracts_iceberg_snapshot"


class Iceberg(TunedDuckDB):
    """A schema stands for a namespace. A table is copied once, so all clauses see one snapshot."""

    def __init__(self, client: duckdb.DuckDBPyConnection, catalog: "Catalog") -> None:
        super().__init__(client)
        self.catalog = catalog

    def require_path(self, parts: Sequence[str]) -> None:
        from contracts_dagster.sources.iceberg import snapshot

        try:
            return super().require_path(parts)
        except MissingTable:
            if len(parts) > 2:
                raise
        table = table_named(*reversed(parts))
        self.client.register(_SNAPSHOT, snapshot(self.catalog, table.db or None, table.name))
        try:
            self.execute(f"CREATE SCHEMA IF NOT EXISTS {self.sql(identifier(table.db or 'main'))}")
            self.execute(f"CREATE TABLE {self.sql(table)} AS FROM {_SNAPSHOT}")
        finally:
            self.client.unregister(_SNAPSHOT)


@contextmanager
def connect(target: Target) -> Iterator[Iceberg]:
    target.require_driver("pyiceberg", "iceberg")
    from pyiceberg.catalog import Catalog

    from contracts_dagster.sources.iceberg import open_catalog

    with ExitStack() as stack:
        if (catalog := target.resource) is None:
            assert target.contract and target.server
            catalog = stack.enter_context(open_catalog(target.server, target.contract.document.place(target.server.at)))
        if not isinstance(catalog, Catalog):
            raise EngineError(f"{type(catalog).__name__} is not a PyIceberg catalog")
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="contracts-"))
        client = stack.enter_context(open_duckdb(Path(folder, "contracts_iceberg.duckdb")))
        client.execute("PRAGMA disable_checkpoint_on_shutdown")
        connection = Iceberg(client, catalog)
        with connection.session():
            yield connection
