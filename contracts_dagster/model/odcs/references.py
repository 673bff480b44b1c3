"""Finds what a reference names: `orders.id`, `schema/orders_id/properties/id_id`, or either after `file.yaml#`."""

import re
from collections.abc import Sequence

from contracts_dagster.model.document import Document
from contracts_dagster.model.schema import Column, Table

Element = tuple[Table, Column | None]


def find_column(table: Table, path: str) -> Column | None:
    """By its names, else by its physical names."""
    physical = (c for c in table.walk() if ".".join(s.name for s in c.steps if s.into == "field") == path)
    return table.column(path) or next(physical, None)


def find_element(document: Document, tables: Sequence[Table], reference: str) -> Element | None:
    if qualified := re.fullmatch(r"#?/?schema/([^/]+)((?:/properties/[^/]+)*)", reference):
        return _by_ids(document, tables, qualified[1], qualified[2].split("/properties/")[1:])
    for table, name in [(t, t.name) for t in tables] + [(t, t.physical_name) for t in tables]:
        if reference == name:
            return table, None
        if reference.startswith(f"{name}.") and (column := find_column(table, reference[len(name) + 1 :])):
            return table, column
    return None


def element_names(tables: Sequence[Table]) -> list[str]:
    return [f"{table.name}.{column.path}" for table in tables for column in table.walk()]


def _by_ids(document: Document, tables: Sequence[Table], table_id: str, column_ids: list[str]) -> Element | None:
    def named(element: Table | Column, wanted: str) -> bool:
        return wanted in (document.get((*element.at, "id")), element.name)

    if not (table := next((table for table in tables if named(table, table_id)), None)):
        return None
    column, choices = None, table.columns
    for column_id in column_ids:
        if not (column := next((choice for choice in choices if named(choice, column_id)), None)):
            return None
        choices = (column.items or column).properties
    return table, column
