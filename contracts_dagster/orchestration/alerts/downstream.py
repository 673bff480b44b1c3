"""Which assets depend on which, in the sensor's code location."""

from collections.abc import Sequence
from functools import cached_property

import dagster as dg

from contracts_dagster.model.graphs import reachable
from contracts_dagster.orchestration.bindings import Binding
from contracts_dagster.orchestration.internals.assets import asset_name


class Lineage:
    def __init__(self, bindings: Sequence[Binding], repository: dg.RepositoryDefinition | None) -> None:
        self._bindings, self._repository = bindings, repository

    def downstream(self, asset: str) -> list[str]:
        """Nearest first."""
        return list(reachable(asset, lambda parent: sorted(self._children.get(parent, ()))))[1:]

    @cached_property
    def _children(self) -> dict[str, set[str]]:
        children = {binding.asset: set(map(asset_name, binding.children)) for binding in self._bindings}
        # The repository also has what was merged in after `enforce`, and the assets between contracted ones.
        for key, definition in self._repository.assets_defs_by_key.items() if self._repository else ():
            for parent in definition.get_asset_spec(key).deps:
                children.setdefault(asset_name(parent.asset_key), set()).add(asset_name(key))
        return children
