"""Fetches what an IO manager stores, and finds the value or the files of each partition."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dagster as dg

from contracts_dagster.engines.target import Target
from contracts_dagster.model import EngineError, MissingTable
from contracts_dagster.orchestration.addresses import InIOManager, OnServer
from contracts_dagster.orchestration.event_log.events import latest_materialization, materialization_ids
from contracts_dagster.orchestration.internals import steps, values
from contracts_dagster.orchestration.internals.assets import (
    asset_name,
    dimensions_of,
    has_partition,
    is_materializable,
    time_window,
)
from contracts_dagster.sources.location import Location, Pieces


@dataclass(frozen=True)
class Wanted:
    """The partitions to read, of data that is stored in pieces."""

    judged: Collection[str] = ()
    others: bool = True


def stored_value(context: steps.StepContext, address: InIOManager) -> object:
    """Raises MissingTable."""
    with values.reader(context, address.asset, address.spec.key, address.manager, address.own_resources) as read:
        return _value(context, address, read, None)


def value_pieces(context: steps.StepContext, address: InIOManager, wanted: Wanted) -> Pieces:
    """Raises MissingTable if no partition has a value."""
    instance, partitions, key = steps.instance_of(context), address.spec.partitions_def, address.spec.key
    assert partitions is not None
    # Another system writes an external asset, and need not tell Dagster.
    known = materialization_ids(instance, key) if is_materializable(address.asset) else _keys(partitions, instance)
    others = [it for it in sorted(known) if has_partition(partitions, it, instance)] if wanted.others else []
    found, missing = {}, MissingTable(f"no partition of {asset_name(key)} has been built")
    with values.reader(context, address.asset, key, address.manager, address.own_resources) as read:
        for partition in dict.fromkeys([*wanted.judged, *others]):
            try:
                found[partition] = _value(context, address, read, partition)
            except MissingTable as error:
                missing = error
    if not found:
        raise missing
    return Pieces(found, wanted.judged)


def _value(context: steps.StepContext, address: InIOManager, read: values.Reader, partition: str | None) -> object:
    key = address.spec.key
    built = latest_materialization(steps.instance_of(context), key, partition)
    what = f"the partition {partition} of {asset_name(key)}" if partition else asset_name(key)
    try:
        value = read(partition, built.run_id if built else None)
    except Exception as error:  # An IO manager may raise anything.
        # Each has its own error for what was never stored. Old partitions are also deleted on purpose.
        if isinstance(error, FileNotFoundError) or (built is None and is_materializable(address.asset)):
            raise MissingTable(f"{address} has no value for {what} ({type(error).__name__})") from error
        raise EngineError(f"{address} could not load {what}: {type(error).__name__} (see the run's log)") from error
    if value is None:
        fix = "Return a frame, or say where its data is with a server in its contract or with `resource`"
        raise MissingTable(f"{what} returned None. {fix}")
    if isinstance(value, str | bytes | dict | list | tuple | int | float):
        raise EngineError(
            f"{what} returned a {type(value).__name__}. Return a pandas or Polars frame, or an Arrow table"
        )
    return value


def path_pieces(context: steps.StepContext, address: OnServer, target: Target, wanted: Wanted) -> Pieces:
    from contracts_dagster.engines.duckdb.servers import server_location

    partitions, location = address.spec.partitions_def, server_location(target, address.table)
    assert partitions is not None
    keys = [*wanted.judged, *(_keys(partitions, steps.instance_of(context)) if wanted.others else ())]
    found: dict[Location, str] = {}
    for key in keys:
        if (other := found.setdefault(location.of_partition(partial(path_part, partitions, key)), key)) != key:
            raise EngineError(f"the partitions {other} and {key} have the same path on {address}")
    return Pieces({key: own for own, key in found.items()}, wanted.judged)


def path_part(partitions: dg.PartitionsDefinition[Any], key: str, dimension: str | None, format_: str | None) -> str:
    """What a placeholder stands for. A multi-partition's dimensions are folders, as under Dagster's IO managers."""
    if isinstance(partitions, dg.MultiPartitionsDefinition):
        dimensions = dimensions_of(partitions)
        parts = dict(zip(dimensions, key.split("|"), strict=True))
        if dimension is not None:
            return path_part(dimensions[dimension], parts[dimension], None, format_)
        key = "/".join(parts.values())
    if format_ and isinstance(partitions, dg.TimeWindowPartitionsDefinition):
        return time_window(partitions, key).start.strftime(format_)
    if {"", ".", ".."} & set(key.replace("\\", "/").split("/")):
        raise EngineError(f"the partition {key} would lead out of its folder")
    return key


def _keys(partitions: dg.PartitionsDefinition[Any], instance: dg.DagsterInstance) -> Sequence[str]:
    return [str(key) for key in partitions.get_partition_keys(dynamic_partitions_store=instance)]
