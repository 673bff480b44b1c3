"""The databases that contracted tables live in, one file each. A module is imported only when it is used."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from contracts_dagster.model.errors import EngineError
from contracts_dagster.orchestration.warehouses.interface import Warehouse


@dataclass(frozen=True)
class Kind:
    module: str
    """The module here with `connect(resource, config, *, create: bool) -> AbstractContextManager[Warehouse]`.
    It raises EngineError where the database cannot be reached. `create` is true for a load."""
    pool: str | None = None
    """The pool for every step that uses it, if it cannot serve several at a time."""
    io_manager: str | None = None
    """The dotted name of the class of its IO managers, if they put an asset where Dagster's `DbIOManager` does."""


KINDS = {
    "contracts_dagster.engines.postgres.resource": Kind("postgres"),
    "dagster_pyspark": Kind("spark"),
    "pyspark.sql": Kind("spark"),
    "pyiceberg.catalog": Kind("iceberg"),
    "dagster_duckdb": Kind("duckdb", pool="duckdb", io_manager="dagster_duckdb.io_manager.DuckDBIOManager"),
}
"""By how the dotted name of the resource's class, or of one of its bases, begins."""


def kind_of(resource: object) -> Kind | None:
    names = _class_names(resource)
    return next((kind for name in names for start, kind in KINDS.items() if name.startswith(start)), None)


def pool_for(key: str, resource: object = None) -> str | None:
    """Where the resource itself is not at hand, its key is taken to name its kind."""
    kind = kind_of(resource) or next((kind for kind in KINDS.values() if kind.module == key), None)
    return kind.pool if kind else None


def stores_assets(resource: object) -> bool:
    """Whether it is the IO manager of a known database, as a class or as a `build_..._io_manager` definition."""
    kind = kind_of(resource)
    if kind is None or kind.io_manager is None:
        return False
    home = kind.io_manager.rpartition(".")[0]
    return bool({kind.io_manager, home} & set(_class_names(resource)))


def connect(resource: object, config: Mapping[str, Any], *, create: bool) -> AbstractContextManager[Warehouse]:
    if (kind := kind_of(resource)) is None:
        raise EngineError(f"{type(resource).__name__} is not a resource of a known database ({', '.join(KINDS)})")
    moved = kind.module in ("duckdb", "postgres")
    module = f"contracts_dagster.engines.{kind.module}.writer" if moved else f"{__name__}.{kind.module}"
    opened: AbstractContextManager[Warehouse] = import_module(module).connect(resource, config, create=create)
    return opened


def _class_names(resource: object) -> list[str]:
    names = [f"{base.__module__}.{base.__qualname__}" for base in type(resource).__mro__]
    # A function-style resource is told by where its function was written.
    return [*names, getattr(getattr(resource, "resource_fn", None), "__module__", None) or ""]
