"""Finds the other tables that a bound table's foreign keys and SQL rules name."""

from contracts_dagster.model import EngineError, Table
from contracts_dagster.model.trees import table_named
from contracts_dagster.orchestration.addresses import InDatabase
from contracts_dagster.orchestration.bindings import Binding
from contracts_dagster.orchestration.opening import Opened, Opener
from contracts_dagster.sources.source import Locate, Source


def locator(opener: Opener, binding: Binding, own: Opened) -> Locate:
    def locate(table: Table, _contract: str | None) -> Source:
        address, home = binding.parents.get(table), own.source.relation
        if not isinstance(own.address, InDatabase) or not isinstance(address, InDatabase | None):
            raise EngineError(f"{table.name} is not in the same database")
        found = opener.relation(address) if address else table_named(table.physical_name, home.db, home.catalog)
        own.connection.refresh(found)
        return Source(relation=found)

    return locate
