"""What `contracts import snowflake` reads: tables, columns, and the keys that Snowflake records without enforcing."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from contracts_dagster.engines.catalog import Catalog, CatalogColumn, Constraint
from contracts_dagster.engines.snowflake.connection import Snowflake
from contracts_dagster.engines.snowflake.tables import StoredTable
from contracts_dagster.engines.target import Target
from contracts_dagster.engines.warehouse.addresses import settings_of
from contracts_dagster.model import QUARANTINE_SCHEMA, EngineError
from contracts_dagster.model.trees import table_named

_TABLES = "SELECT table_schema, table_name, comment FROM information_schema.tables ORDER BY 1, 2"
_NOT_THE_USERS = ("INFORMATION_SCHEMA", QUARANTINE_SCHEMA.upper())


def catalog(connection: Snowflake, address: str) -> Catalog:
    place = settings_of(Target(address=address), "snowflake", ("account", "database", "schema"), ("warehouse", "host"))
    if not (database := connection.tables.home[0]):
        raise EngineError("the address names no database that this role may use")

    def stored(schema: str, table: str) -> StoredTable:
        if not (found := connection.tables.find(table_named(f'"{table}"', f'"{schema}"'))):
            raise EngineError(f"the table {table} is gone")
        return found

    def columns(schema: str, table: str) -> Iterator[CatalogColumn]:
        for name, row in stored(schema, table).columns.items():
            yield CatalogColumn(name, _type(row["type"]), row["null?"] == "N", row["comment"])

    rows, wanted = (tuple(row.values()) for row in connection.tables.ask(_TABLES)), place.get("schema", "").upper()
    return Catalog(
        database=database,
        server={**place, "database": database, **({"port": int(place["port"])} if "port" in place else {})},
        tables=[row for row in rows if row[0] not in _NOT_THE_USERS and wanted in ("", row[0].upper())],
        columns=columns,
        constraints=lambda schema, table: _keys(connection, stored(schema, table).name.sql("snowflake")),
    )


def _type(stored: str) -> str:
    """A column's type, without the defaults that Snowflake adds to a bare INTEGER, VARCHAR, BINARY or timestamp."""
    stored = re.sub(r"NUMBER\(38,0\)", "BIGINT", stored)
    return re.sub(r"\((16777216|134217728|8388608|67108864)\)|(?<=TZ|ME)\(9\)| COLLATE '[^']*'", "", stored)


def _keys(connection: Snowflake, table: str) -> Iterator[Constraint]:
    def listed(kind: str, name: str) -> list[list[dict[str, Any]]]:
        keys = defaultdict(list)
        for row in sorted(connection.tables.ask(f"SHOW {kind} KEYS IN TABLE {table}"), key=lambda r: r["key_sequence"]):
            keys[row[name]].append(row)
        return list(keys.values())

    for rows in listed("PRIMARY", "constraint_name"):
        yield Constraint("primary", [row["column_name"] for row in rows], "a primary key")
    for rows in listed("UNIQUE", "constraint_name"):
        columns = [row["column_name"] for row in rows]
        yield Constraint("unique", columns, f"UNIQUE ({', '.join(columns)})")
    for rows in listed("IMPORTED", "fk_name"):
        own, theirs = ([row[f"{side}_column_name"] for row in rows] for side in ("fk", "pk"))
        first, parent = rows[0], rows[0]["pk_table_name"]
        beside = all(first[f"pk_{part}_name"] == first[f"fk_{part}_name"] for part in ("database", "schema"))
        about = f"FOREIGN KEY ({', '.join(own)}) REFERENCES {first['pk_schema_name']}.{parent}"
        yield Constraint("foreign", own, about, parent if beside else None, theirs)
