"""What can be told of a resource before it is started."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import dagster as dg
from dagster._config.pythonic_config import ConfigurableResourceFactory, PartialResource
from dagster._core.definitions.resource_requirement import ResourceRequirement
from dagster._core.execution.build_resources import wrap_resource_for_execution
from dagster._core.storage.db_io_manager import DbIOManager
from dagster_shared.libraries import DagsterLibraryRegistry

_CREATORS = ("create_resource", "create_io_manager")
_TEARDOWNS = ("yield_for_execution", "teardown_after_execution")
_MAKERS = (*_CREATORS, "yield_for_execution", "get_resource_definition")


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


def needed_by(resource: object) -> set[str]:
    """The keys of the resources that it asks for."""
    return set(wrap_resource_for_execution(resource).required_resource_keys)


def is_passive(resource: object) -> bool:
    """Whether it is known to do nothing as a step ends, and to launch no step elsewhere.

    What a user's own function makes may be a context manager, which Dagster enters.
    """
    definition = wrap_resource_for_execution(resource)
    if (class_ := getattr(definition, "configurable_resource_cls", None)) is None:
        return _is_plain(definition.resource_fn)
    if any(getattr(class_, name) is not getattr(ConfigurableResourceFactory, name) for name in _TEARDOWNS):
        return False
    # With nested resources, its function is a generator only so as to start those.
    nested = getattr(definition, "nested_resources", {}).values()
    creators = [getattr(class_, name) for name in _CREATORS if hasattr(class_, name)]
    creators += [] if nested else [definition.resource_fn]
    return all(map(is_passive, nested)) and all(map(_is_plain, creators))


def may_have_own_teardown(resource: object) -> bool:
    """Whether it, or one nested in it, may run the user's code as it is torn down.

    A function of the user's need not be a generator for that: it may return one, or a context manager.
    """
    definition = wrap_resource_for_execution(resource)
    class_ = getattr(definition, "configurable_resource_cls", None)
    named = (getattr(class_, name, None) for name in (*_CREATORS, *_TEARDOWNS))
    functions = list(filter(None, named)) if class_ else [definition.resource_fn]
    own = any(not (_is_dagsters(it) or _package_of(it) == _package_of(is_passive)) for it in functions)
    return own or any(map(may_have_own_teardown, getattr(definition, "nested_resources", {}).values()))


def _is_plain(function: Any) -> bool:
    launches = "step_launcher" in str(getattr(function, "__module__", ""))
    return _is_dagsters(function) and not launches and not inspect.isgeneratorfunction(inspect.unwrap(function))


def _is_dagsters(function: Any) -> bool:
    """Many a user's package has a name like those of Dagster's libraries."""
    return _package_of(function).replace("_", "-") in {"dagster", *DagsterLibraryRegistry.get()}


def _package_of(function: Any) -> str:
    return str(getattr(function, "__module__", "")).partition(".")[0]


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
