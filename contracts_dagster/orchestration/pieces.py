"""Which partitions to read of data that is stored in pieces, and the files of each."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dagster as dg

from contracts_dagster.engines.target import Target
from contracts_dagster.model import EngineError
from contracts_dagster.orchestration.addresses import OnServer
from contracts_dagster.orchestration.internals import steps
from contracts_dagster.orchestration.internals.assets import (
    dimensions_of,
    time_window,
)
from contracts_dagster.sources.location import Location, Pieces


@dataclass(frozen=True)
class Wanted:
    """The partitions to read, of data that is stored in pieces."""

    judged: Collection[str] = ()
    others: bool = True
    columns: Collection[str] | None = None
    """The only ones that are needed of the others. None is all."""
    partial: bool = False
    """Whether pieces that cannot be read are left out, and named in the source's `faults`."""
    skipped: Collection[str] = ()
    """Those of the others that are not needed."""
    following: bool = False
    """Whether a stream is left unread, for an audit that goes on from its bookmark."""


def path_pieces(context: steps.StepContext, address: OnServer, target: Target, wanted: Wanted) -> Pieces:
    from contracts_dagster.engines.duckdb.servers import server_location

    partitions, location = address.spec.partitions_def, server_location(target, address.table)
    assert partitions is not None
    paths: dict[Location, str] = {}
    for key in dict.fromkeys([*wanted.judged, *_keys(partitions, steps.instance_of(context))]):
        try:
            other = paths.setdefault(location.of_partition(partial(path_part, partitions, key)), key)
            # The hour that a clock shows twice may have one folder, which is then read once.
            if other != key and key in wanted.judged:
                raise EngineError(f"the partitions {other} and {key} have the same path on {address}")
        except EngineError:
            if key in wanted.judged:
                raise
    read = {key: path for path, key in paths.items() if wanted.others or key in wanted.judged}
    rest = replace(location.of_any_partition(partial(_any_part, partitions)), without=tuple(paths))
    return Pieces(read, wanted.judged, None if location.format == "delta" else rest, wanted.partial)


def _any_part(partitions: dg.PartitionsDefinition[Any], dimension: str | None, format_: str | None) -> str:
    """The glob for what a placeholder can stand for."""
    if isinstance(partitions, dg.MultiPartitionsDefinition):
        own = (it for name, it in dimensions_of(partitions).items() if dimension in (None, name))
        return "/".join(_any_part(it, None, format_) for it in own)
    if not isinstance(partitions, dg.TimeWindowPartitionsDefinition):
        return "*"
    widths = {"%Y": 4, "%j": 3, **dict.fromkeys(["%y", "%m", "%d", "%H", "%M", "%S"], 2)}
    digits = re.sub(r"%[-_0^#:]?.", lambda code: "[0-9]" * widths.get(code[0], 0) or "*", format_ or partitions.fmt)
    return re.sub(r"\*+", "*", digits)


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
