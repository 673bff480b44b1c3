"""Reads and replaces the parts of asset definitions."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import dagster as dg
from dagster._core.definitions.external_asset import create_external_asset_from_source_asset
from dagster._core.definitions.resolved_asset_deps import resolve_assets_def_deps
from dagster_shared.record import replace

_FRAMES = {
    "pandas": ("DataFrame",),
    "polars": ("DataFrame", "LazyFrame"),
    "pyspark": ("DataFrame",),
    "pathlib": ("Path",),
}
asset_name = dg.AssetKey.to_user_string
"""A key as `a/b/c`."""
definitions_with: Callable[..., dg.Definitions] = replace


@contextmanager
def quietly() -> Iterator[None]:
    """Dagster's warnings about features that we chose are nothing that a user could act on."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.PreviewWarning)
        warnings.simplefilter("ignore", dg.BetaWarning)
        yield


def as_assets(asset: dg.AssetsDefinition | dg.AssetSpec | dg.SourceAsset) -> dg.AssetsDefinition:
    if isinstance(asset, dg.SourceAsset):
        return create_external_asset_from_source_asset(asset)
    return dg.AssetsDefinition(specs=[asset]) if isinstance(asset, dg.AssetSpec) else asset


def with_resolved_deps(assets: list[dg.AssetsDefinition]) -> list[dg.AssetsDefinition]:
    """Dagster lets `orders` stand for `sales/orders` within a group. The guard must know the real parent."""
    keys = {key for asset in assets for key in asset.keys}
    if all(dep.asset_key in keys for asset in assets for spec in asset.specs for dep in spec.deps):
        return assets
    try:
        return resolve_assets_def_deps(assets)
    except dg.DagsterInvalidDefinitionError:
        # An input may be defined in Definitions that are merged in later. If it is not, Dagster says so then.
        return assets


def is_virtual(spec: dg.AssetSpec) -> bool:
    """Dagster has it from 1.13."""
    return bool(getattr(spec, "is_virtual", False))


def metadata_text(spec: dg.AssetSpec, name: str) -> str | None:
    value = spec.metadata.get(name)
    value = value.value if isinstance(value, dg.MetadataValue) else value
    return value if isinstance(value, str) else None


def has_typed_value(asset: dg.AssetsDefinition, key: dg.AssetKey) -> bool:
    """Whether its function says that it returns a value for an IO manager to store."""
    output, _ = asset.node_def.resolve_output_to_origin(asset.get_output_name_for_asset_key(key), None)
    return not (output.dagster_type.is_nothing or output.dagster_type.is_any or output.dagster_type.typing_type is str)


def returns_frame(asset: dg.AssetsDefinition, key: dg.AssetKey) -> bool | None:
    """Whether its function says that it returns rows, or their file. None where it does not say what it returns."""
    output, _ = asset.node_def.resolve_output_to_origin(asset.get_output_name_for_asset_key(key), None)
    type_: Any = output.dagster_type.typing_type
    if output.dagster_type.is_nothing:
        return False
    members = (
        [it for it in get_args(type_) if it is not NoneType] if get_origin(type_) in (Union, UnionType) else [type_]
    )
    if any(it in (Any, object) for it in members):
        return None
    return all(_is_frame(get_origin(it) or it) for it in members)


def _is_frame(type_: object) -> bool:
    # A DagsterType or pandera may name a subclass.
    classes = [(each.__module__.partition(".")[0], each.__name__) for each in getattr(type_, "__mro__", ())]
    return hasattr(type_, "__arrow_c_stream__") or any(name in _FRAMES.get(package, ()) for package, name in classes)


def kinds_of(asset: dg.AssetsDefinition) -> set[str]:
    return {kind for spec in asset.specs for kind in spec.kinds}


def is_materializable(asset: dg.AssetsDefinition | None) -> bool:
    return asset is not None and asset.is_materializable


def io_manager_key(asset: dg.AssetsDefinition, key: dg.AssetKey) -> str | None:
    """None where no IO manager stores the asset."""
    if asset.is_materializable:
        output, _ = asset.node_def.resolve_output_to_origin(asset.get_output_name_for_asset_key(key), None)
        return None if output.dagster_type.is_nothing else output.io_manager_key
    return asset.get_io_manager_key_for_asset_key(key)


def dimensions_of(partitions: dg.MultiPartitionsDefinition) -> dict[str, dg.PartitionsDefinition[Any]]:
    """In the order of their names, which is also that of the parts of a partition's key."""
    return {part.name: part.partitions_def for part in sorted(partitions.partitions_defs, key=lambda p: p.name)}


def time_window(partitions: dg.TimeWindowPartitionsDefinition, key: str) -> dg.TimeWindow:
    return partitions.time_window_for_partition_key(key)


def first_keys(partitions: dg.TimeWindowPartitionsDefinition, count: int) -> list[str]:
    return list(partitions.get_partition_keys_between_indexes(0, count))


def outer_windows(partitions: dg.TimeWindowPartitionsDefinition) -> list[dg.TimeWindow]:
    """The first and the last window that exist now, or none."""
    return list(filter(None, (partitions.get_first_partition_window(), partitions.get_last_partition_window())))


def has_partition(partitions: dg.PartitionsDefinition[Any], key: str, instance: dg.DagsterInstance) -> bool:
    if isinstance(partitions, dg.MultiPartitionsDefinition):
        parts, dimensions = key.split("|"), dimensions_of(partitions).values()
        pairs = zip(dimensions, parts, strict=False)
        return len(parts) == len(dimensions) and all(has_partition(own, part, instance) for own, part in pairs)
    with dg.partition_loading_context(dynamic_partitions_store=instance):
        return partitions.has_partition_key(key)
