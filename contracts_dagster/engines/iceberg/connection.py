"""Iceberg tables. PyIceberg reads a table's current snapshot into a scratch DuckDB database, and it is judged there."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from contracts_dagster.engines.duckdb.connection import DuckDB
from contracts_dagster.engines.interface import Store
from contracts_dagster.model.contract import Contract, Server
from contracts_dagster.model.errors import EngineError, MissingTable
from contracts_dagster.model.problems import refusal
from contracts_dagster.model.trees import identifier, table_named
from contracts_dagster.sources.source import Source

if TYPE_CHECKING:
    from pyiceberg.catalog import Catalog

DEFAULT_NAMESPACE = "default"
_DATABASE = "contracts_iceberg"
_SNAPSHOT = "contracts_iceberg_snapshot"


class Iceberg(DuckDB):
    """A schema stands for a namespace. A table is copied when it is first named, so all clauses see one snapshot."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, catalog: "Catalog") -> None:
        super().__init__(connection)
        self._catalog = catalog

    def require(self, parts: Sequence[str]) -> None:
        try:
            super().require(parts)
        except MissingTable:
            if len(parts) > 2:
                raise
            self._copy(parts[0] if len(parts) == 2 else None, parts[-1])

    def _copy(self, namespace: str | None, name: str) -> None:
        from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError

        path = (*(namespace or DEFAULT_NAMESPACE).split("."), name)
        try:
            rows = self._catalog.load_table(path).scan().to_arrow_batch_reader()
        except (NoSuchTableError, NoSuchNamespaceError) as error:
            raise MissingTable(f"the Iceberg table {'.'.join(path)} does not exist") from error
        except Exception as error:  # Each kind of catalog and file system has errors of its own. All are reported.
            raise EngineError(f"the Iceberg table {'.'.join(path)} cannot be read: {error}") from error
        self.connection.register(_SNAPSHOT, rows)
        try:
            self.execute(f"CREATE SCHEMA IF NOT EXISTS {self.sql(identifier(namespace or 'main'))}")
            self.execute(f"CREATE TABLE {self.sql(table_named(name, namespace))} AS FROM {_SNAPSHOT}")
        finally:
            self.connection.unregister(_SNAPSHOT)


@contextmanager
def open_catalog(catalog: "Catalog") -> Iterator[Iceberg]:
    with tempfile.TemporaryDirectory(prefix="contracts-") as folder:
        settings: dict[str, str | bool | int | float | list[str]] = {"autoinstall_known_extensions": False}
        with duckdb.connect(Path(folder, f"{_DATABASE}.duckdb"), config=settings) as connection:
            connection.execute("SET enable_progress_bar = false")
            connection.execute("PRAGMA disable_checkpoint_on_shutdown")
            yield Iceberg(connection, catalog)


@contextmanager
def open_server(contract: Contract, server: Server) -> Iterator[Store]:
    namespace = server.settings.get("namespace")
    with _catalog(contract, server) as catalog, open_catalog(catalog) as backend, backend.session():
        yield Store(backend, lambda table, _: Source(relation=table_named(table.physical_name, namespace)))


def _catalog(contract: Contract, server: Server) -> "Catalog":
    place, name = contract.document.place(server.at), str(server.settings.get("catalog"))
    try:
        from pyiceberg.catalog import load_catalog
        from pyiceberg.utils.config import Config
    except ImportError:
        fix = 'Run `pip install ".[iceberg]"` in a checkout of contracts-dagster.'
        raise refusal(place, "An Iceberg server needs the extra `iceberg`.", fix) from None
    # Credentials are configured for a catalog's name, so a contract must not be able to send them to another address.
    configured = Config().get_catalog_config(name) or {}
    written = {"uri": server.settings.get("catalogUrl"), "warehouse": server.settings.get("warehouse")}
    properties = {key: str(value) for key, value in written.items() if value and key not in configured}
    if configured.get("type") not in (None, "rest", "sql", "hive"):
        properties.pop("uri", None)
    address = properties.get("uri", "")
    if address.startswith("sqlite:///") and not Path(address.removeprefix("sqlite:///")).is_file():
        raise refusal(place, f"There is no catalog at {address}.", "Correct `catalogUrl`.")
    try:
        return load_catalog(name, init_catalog_tables="false", **properties)
    except Exception as error:  # noqa: BLE001 - each kind of catalog has errors of its own
        fix = "Check `catalogUrl`, and the catalog's settings in .pyiceberg.yaml or PYICEBERG_CATALOG__* variables."
        raise refusal(place, f"Cannot open the Iceberg catalog {name}: {str(error).rstrip('.')}.", fix) from None
