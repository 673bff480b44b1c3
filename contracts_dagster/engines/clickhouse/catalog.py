"""What `contracts import clickhouse` asks. A sorting key is no promise that rows are unique, so none becomes a key."""

from contracts_dagster.engines.catalog import Catalog, CatalogColumn
from contracts_dagster.engines.clickhouse.connect import place_of
from contracts_dagster.engines.clickhouse.connection import ClickHouse
from contracts_dagster.engines.clickhouse.tables import where_named
from contracts_dagster.engines.clickhouse.types import bare, is_nullable, labels_of, stored_type
from contracts_dagster.engines.target import Target

_TABLES = """SELECT database, name, nullIf(comment, '') FROM system.tables
WHERE database = currentDatabase() AND NOT startsWith(name, '.inner')
AND engine NOT IN ('Kafka', 'RabbitMQ', 'NATS', 'FileLog', 'S3Queue', 'AzureQueue', 'Set')
AND name IN (SELECT table FROM system.columns WHERE database = currentDatabase()) ORDER BY name"""
"""Not a queue or a set, which cannot be selected from, nor a view with parameters, which has no columns."""
_COLUMNS = """SELECT name, type, nullIf(comment, '') FROM system.columns
WHERE {} AND default_kind != 'EPHEMERAL' ORDER BY position"""


def catalog(connection: ClickHouse, address: str) -> Catalog:
    def columns(database: str, table: str) -> list[CatalogColumn]:
        return [
            CatalogColumn(name, bare(it), not is_nullable(it), about, labels_of(it), stored_type(it, connection.in_utc))
            for name, it, about in connection.rows(_COLUMNS.format(where_named(database, table, "table")))
        ]

    place = place_of(Target(address=address))
    return Catalog(
        database=connection.database,
        server={"host": place["host"], "port": int(place["port"])},
        tables=connection.rows(_TABLES),
        columns=columns,
        schema_key="database",
    )
