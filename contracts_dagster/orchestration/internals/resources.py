"""What can be told of a resource before it is started."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import dagster as dg
from dagster._config.pythonic_config import ConfigurableResourceFactory, PartialResource
from dagster._core.definitions.resource_requirement import ResourceRequirement
from dagster._core.storage.db_io_manager import DbIOManager

_MAKERS = ("create_resource", "create_io_manager", "yield_for_execution", "get_resource_definition")


def started_class(resource: object) -> type | None:
    """The class of what a step is given for it. None where only starting it would tell."""
    if isinstance(resource, PartialResource):
        class_ = resource.resource_cls
    elif isinstance(resource, dg.ResourceDefinition):
        if (class_ := getattr(resource, "configurable_resource_cls", None)) is None:  # type: ignore[assignment]
            return None
    else:
        class_ = type(resource)
    if not issubclass(class_, ConfigurableResourceFactory):
        return None if issubclass(class_, DbIOManager) else class_
    own = (dg.ConfigurableResource, dg.ConfigurableIOManager)
    makers = (next(base for base in class_.__mro__ if name in vars(base)) for name in _MAKERS if hasattr(class_, name))
    plain = {base for each in own for base in each.__mro__}
    return class_ if issubclass(class_, own) and plain.issuperset(makers) else None


@dataclass(frozen=True)
class _Vetting(ResourceRequirement):
    vet: Callable[[Mapping[str, Any]], None]

    def is_satisfied(self, resource_defs: Mapping[str, Any]) -> bool:
        return True

    def ensure_satisfied(self, resource_defs: Mapping[str, Any]) -> None:
        self.vet(resource_defs)


def vetting_first(requirements: Iterable[Any]) -> Iterator[Any]:
    """So that a missing resource is told of in our words, and not in Dagster's."""
    return iter(sorted(requirements, key=lambda each: not isinstance(each, _Vetting)))


class VettingIOManager(dg.IOManagerDefinition):
    """Shows `vet` all resources when Dagster loads them, also those of Definitions that are merged in later."""

    vet: Callable[[Mapping[str, Any]], None] | None = None

    def get_resource_requirements(self, *args: Any, **kwargs: Any) -> Iterator[ResourceRequirement]:
        yield from super().get_resource_requirements(*args, **kwargs)
        yield from [_Vetting(self.vet)] if self.vet else []
