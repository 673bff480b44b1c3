"""Arrangements that load and run, but hardly do what their author meant. Mending one could move a table, so we warn."""

from collections.abc import Iterator, Sequence

from contracts_dagster.engines.registry import engines, is_io_manager, resource_engine
from contracts_dagster.model import Place, Problem
from contracts_dagster.model.names import without_case
from contracts_dagster.orchestration.bindings import Binding
from contracts_dagster.orchestration.definitions.matching import CodeLocation
from contracts_dagster.orchestration.internals.assets import metadata_text
from contracts_dagster.orchestration.internals.io_managers import configured_schema


def pitfalls(location: CodeLocation, bindings: Sequence[Binding], server: str | None) -> Iterator[Problem]:
    """`server` is the argument of `enforce`."""
    for contract in dict.fromkeys(binding.contract for binding in bindings):
        if server is None and len(contract.servers) > 1:
            names = ", ".join(entry.name for entry in contract.servers)
            cause = f"{contract.key} has several servers ({names}) and none is chosen, so no server's schema is used."
            fix = f'Choose one, as in enforce(server="{contract.servers[0].name}").'
            yield contract.document.warning(("servers",), cause, fix)
    for binding in bindings:
        yield from _other_schema(location, binding) if binding.publishes else _unenforceable(binding)


def _unenforceable(binding: Binding) -> Iterator[Problem]:
    if clauses := [clause for clause in binding.contract.clauses_of(binding.table) if clause.needs_load]:
        names = ", ".join(f"`{clause.name}`" for clause in clauses)
        cause = f"{binding.asset} is no contract_asset, so its loads cannot be seen and nothing enforces {names}."
        fix = "Write the table with @contract_asset, or take the promise out of the contract."
        yield Problem(clauses[0].place, cause, fix, "warning")


def _other_schema(location: CodeLocation, binding: Binding) -> Iterator[Problem]:
    """An IO manager goes by the asset's metadata, its own setting or the key. A `contract_asset` goes by its server."""
    address = binding.address
    assert address is not None
    # The resource may come from Definitions that are merged in later.
    engine = resource_engine(location.resources.get(address.resource)) or engines().get(address.resource)
    if engine is None or engine.io_manager is None:
        return
    managers = {
        key: it for key, it in location.resources.items() if is_io_manager(it) and resource_engine(it) is engine
    }
    chosen = [managers["io_manager"]] if "io_manager" in managers else list(managers.values())
    stated, prefix = metadata_text(location.spec(binding.key), "schema"), next(iter(binding.key.path[-2:-1]), None)
    if stated:
        theirs = [stated]
    elif chosen:
        theirs = [configured_schema(manager) or prefix or "public" for manager in chosen]
    else:
        # The IO manager may have gone with the last asset that used it.
        theirs = [prefix] if prefix and not address.schema else []
    ours = address.schema or engine.dialect.default_schema
    if ours and theirs and without_case(ours) not in map(without_case, theirs):
        cause = (
            f"This contract_asset writes to {ours}.{address.name}, but an IO manager puts that key in "
            f"{theirs[0]}.{binding.key.path[-1]}, where earlier data would go stale."
        )
        fix = (
            f"Give {binding.contract.key} a server with `schema: {theirs[0]}`. "
            f'If {ours} is meant, pass metadata={{"schema": "{ours}"}}.'
        )
        yield Problem(Place(binding.asset), cause, fix, "warning")
