"""Which assets depend on which, in the sensor's code location."""

from collections.abc import Sequence
from functools import cached_property

import dagster as dg

from contracts_dagster.orchestration.bindings import Binding


class Lineage:
    def __init__(self, bindings: Sequence[Binding], repository: dg.RepositoryDefinition | None) -> None:
        self._bindings, self._repository = bindings, repository

    def downstream(self, asset: str) -> list[str]:
        """Nearest first."""
        found, seen = [asset], {asset}
        for parent in found:
            children = sorted(self._children.get(parent, set()) - seen)
            seen.update(children)
            found.extend(children)
        return found[1:]

    @cached_property
    def _children(self) -> dict[str, set[str]]:
        children = {binding.asset: {key.to_user_string() for key in binding.children} for binding in self._bindings}
        # The repository also has what was merged in after `enforce`, and the assets between contracted ones.
        for key, definition in self._repository.assets_defs_by_key.items() if self._repository else ():
            for parent in definition.get_asset_spec(key).deps:
                children.setdefault(parent.asset_key.to_user_string(), set()).add(key.to_user_string())
        return children
