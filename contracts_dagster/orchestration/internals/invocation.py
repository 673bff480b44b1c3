"""An asset that a unit test can call like a function, although its op needs a run."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, Self

import dagster as dg
from dagster._core.definitions.composition import is_in_composition

from contracts_dagster.model import reachable
from contracts_dagster.orchestration.internals.assets import quietly
from contracts_dagster.orchestration.internals.resources import vetting_first


class InvocableAsset(dg.AssetsDefinition):
    """A call goes to its `stand_in`. Dagster's copies of it, such as one with a key prefix, keep its class."""

    @abstractmethod
    def stand_in(self) -> dg.AssetsDefinition: ...

    @classmethod
    def of(cls, asset: dg.AssetsDefinition) -> Self:
        return cls.dagster_internal_init(**asset.get_attributes_dict())

    @classmethod
    def dagster_internal_init(cls, **attributes: Any) -> Self:
        with quietly():
            return cls(**attributes)

    def get_resource_requirements(self) -> Iterator[Any]:
        return vetting_first(super().get_resource_requirements())

    def __call__(self, *args: object, **kwargs: object) -> object:
        # In the body of a graph, a call wires up the op, and must not swap it for another.
        if is_in_composition():
            return super().__call__(*args, **kwargs)
        with quietly():
            plain = self.stand_in()
        # Of the resources that `with_resources` has bound, only those that the stand-in asks for may be started.
        bound = self.resource_defs
        asked = (key for key in plain.op.required_resource_keys if key in bound)
        keys = {
            key for own in asked for key in reachable(own, lambda key: bound[key].required_resource_keys & bound.keys())
        }
        attributes = plain.get_attributes_dict() | {"resource_defs": {key: bound[key] for key in keys}}
        return dg.AssetsDefinition.dagster_internal_init(**attributes)(*args, **kwargs)
