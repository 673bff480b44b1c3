"""What `contracts import trino` reads: tables and columns. Trino has no keys."""

from collections.abc import Iterator
from typing import Any

from contracts_dagster.engines.catalog import Catalog, CatalogColumn
from contracts_dagster.engines.interface import rows_of
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.trino.connection import Trino
from contracts_dagster.model import EngineError
from contracts_dagster.model.trees import table_named, text

_TABLES = """SELECT schema_name, table_name, comment FROM system.metadata.table_comments
    WHERE catalog_name = {} AND schema_name <> 'information_schema'"""
_COLUMNS = """SELECT column_name, data_type, is_nullable = 'NO', comment FROM information_schema.columns
    WHERE table_schema = {} AND table_name = {} ORDER BY ordinal_position"""


def catalog(connection: Trino, _address: str) -> Catalog:
    def rows(query: str, *names: str) -> list[tuple[Any, ...]]:
        return rows_of(connection.execute(query.format(*(connection.sql(text(name)) for name in names))))

    def columns(schema: str, table: str) -> Iterator[CatalogColumn]:
        listed = rows(_COLUMNS, schema, table)
        # The listing does not quote the names of fields.
        has_fields = any("row(" in row[1] for row in listed)
        stored = connection.describe(Rows(table_named(table, schema)).select()) if has_fields else {}
        for name, type_, required, comment in listed:
            yield CatalogColumn(name, stored[name].name if "row(" in type_ else type_, required, comment)

    # An import proposes clauses from the rows that the user may see. Only a check needs all of them.
    client, connection.needs_all_rows = connection.client, False
    if not client.catalog:
        raise EngineError("its address names no catalog, as trino://HOST:PORT/CATALOG does")
    query = f"{_TABLES} {'AND schema_name = {}' if client.schema else ''} ORDER BY 1, 2"
    return Catalog(
        database=client.catalog,
        server={"host": client.host, "port": client.port, "catalog": client.catalog},
        tables=rows(query, client.catalog.lower(), (client.schema or "").lower()),
        columns=columns,
    )
