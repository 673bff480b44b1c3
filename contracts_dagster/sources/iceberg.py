"""Opens an Iceberg catalog, and streams the current snapshot of one of its tables."""

from pathlib import Path
from typing import TYPE_CHECKING

from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError
from pyiceberg.utils.config import Config

from contracts_dagster.model import EngineError, MissingTable, Place, Server, refusal

if TYPE_CHECKING:
    import pyarrow as pa

DEFAULT_NAMESPACE = "default"


def open_catalog(server: Server, place: Place) -> Catalog:
    name = str(server.settings.get("catalog"))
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


def snapshot(catalog: Catalog, namespace: str | None, name: str) -> "pa.RecordBatchReader":
    path = (*(namespace or DEFAULT_NAMESPACE).split("."), name)
    try:
        return catalog.load_table(path).scan().to_arrow_batch_reader()
    except (NoSuchTableError, NoSuchNamespaceError) as error:
        raise MissingTable(f"the Iceberg table {'.'.join(path)} does not exist") from error
    except Exception as error:  # Each kind of catalog and file system has errors of its own. All are reported.
        raise EngineError(f"the Iceberg table {'.'.join(path)} cannot be read: {error}") from error
