"""Completes a draft from the rows of its source, which are read and checked as `check` would."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial

from contracts_dagster.checks.checking import check_data, open_tables
from contracts_dagster.engines.duckdb.connection import DuckDB
from contracts_dagster.formats.importing.draft import Draft
from contracts_dagster.formats.importing.profile import ProfiledTable, profile
from contracts_dagster.formats.importing.text_files import type_columns
from contracts_dagster.model.errors import EngineError
from contracts_dagster.model.problems import refusal


def complete_from_rows(draft: Draft, now: datetime | None) -> None:
    """Finds the types of text columns. With `now`, also proposes clauses, and withdraws those that the rows break."""
    data = {name: rows() if callable(rows) else rows for name, rows in draft.data.items()} if now else draft.data
    for entry in [] if draft.profiled else draft.objects:
        opened = partial(_open_table, draft, entry["name"], data[entry["name"]])
        if "properties" not in entry:
            type_columns(entry, opened, draft)
        if now:
            with opened() as table:
                draft.notes += table.source.notes
                profile(entry, table, draft, now)
    while now:
        contract = draft.contract()
        failed = [check for check in check_data(contract, list(data.items()), now=now).checks if check.breached]
        if not failed:
            return
        if not draft.withdraw(contract, failed):
            cause = f"It cannot be made to pass: {failed[0].message}."
            raise refusal(contract.document.file, cause, "Import with --schema-only.")


@contextmanager
def _open_table(draft: Draft, name: str, data: object) -> Iterator[ProfiledTable]:
    contract = draft.contract()
    try:
        with open_tables(contract, [(name, data)]) as (connection, locate):
            source = locate(contract.table(name), contract.id)
            if not (source and isinstance(connection, DuckDB)) or source.relation.catalog:
                raise refusal(str(data), "This is a database.", "Import it as `duckdb`.")
            stored = connection.client.table(source.relation.name)
            yield ProfiledTable(connection, source, dict(zip(stored.columns, map(str, stored.types), strict=True)))
    except EngineError as error:
        cause = "Its rows cannot be read." if error.quotes_data else f"Its rows cannot be read: {error}."
        raise refusal(name, cause, "Check the file, or import with --schema-only.") from None
