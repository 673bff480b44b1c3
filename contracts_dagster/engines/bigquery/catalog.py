"""For `contracts import`: tables, columns and keys, as the API describes them."""

from collections.abc import Iterator

from contracts_dagster.engines.bigquery.connection import BigQuery
from contracts_dagster.engines.bigquery.tables import Resource
from contracts_dagster.engines.bigquery.types import Field, column_type
from contracts_dagster.engines.catalog import Catalog, CatalogColumn, Constraint
from contracts_dagster.model.trees import table_named

MOST_DESCRIBED = 200


def catalog(connection: BigQuery, _address: str) -> Catalog:
    tables = connection.tables
    listed = tables.within([connection.dataset] if connection.dataset else tables.datasets())
    # A description takes a request for each table, so it is left out where there are many.
    few = connection.dataset and len(listed) <= MOST_DESCRIBED
    return Catalog(
        database=connection.dataset or connection.project,
        server={"project": connection.project},
        tables=[
            (dataset, name, tables.find(table_named(name)).get("description") if few else None)
            for dataset, name, _ in listed
        ],
        columns=lambda dataset, name: _columns(tables.get(table_named(name, dataset))),
        constraints=lambda dataset, name: _keys(tables.get(table_named(name, dataset))),
        schema_key="dataset",
    )


def _columns(stored: Resource) -> Iterator[CatalogColumn]:
    for field in stored.get("schema", {}).get("fields", ()):
        yield CatalogColumn(field["name"], _spelled(field), field.get("mode") == "REQUIRED", field.get("description"))


def _spelled(field: Field) -> str:
    if field.get("mode") == "REPEATED":
        return f"ARRAY<{_spelled({**field, 'mode': None})}>"
    if field.get("fields"):
        parts = (f"`{each['name']}` {_spelled(each)}" for each in field["fields"])
        return f"STRUCT<{', '.join(parts)}>"
    name = column_type({**field, "collation": None}).name
    return f"{name}({field['maxLength']})" if field.get("maxLength") else name


def _keys(stored: Resource) -> Iterator[Constraint]:
    """The declared keys, none of which BigQuery enforces."""
    declared = stored.get("tableConstraints", {})
    if key := declared.get("primaryKey"):
        yield Constraint("primary", key["columns"], "PRIMARY KEY")
    for link in declared.get("foreignKeys", ()):
        own, theirs = (
            [pair[side] for pair in link["columnReferences"]] for side in ("referencingColumn", "referencedColumn")
        )
        parent = link["referencedTable"]
        beside = all(parent[part] == stored["tableReference"][part] for part in ("projectId", "datasetId"))
        words = f"FOREIGN KEY ({', '.join(own)}) REFERENCES {parent['datasetId']}.{parent['tableId']}"
        yield Constraint("foreign", own, words, parent["tableId"] if beside else None, theirs)
