"""Tells a Delta table from plain files, without importing deltalake."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

from contracts_dagster.model import refusal
from contracts_dagster.sources.context import ReadContext
from contracts_dagster.sources.fragments import Fragment
from contracts_dagster.sources.location import Location


def is_delta(data: object) -> bool:
    """A DeltaTable, a location whose server says so, or a local folder with a log."""
    if not isinstance(data, str | os.PathLike):
        return (library := sys.modules.get("deltalake")) is not None and isinstance(data, library.DeltaTable)
    if isinstance(data, Location) and data.format == "delta":
        return True
    path = os.path.expanduser(os.fsdecode(data))  # noqa: PTH111 (it keeps an unknown ~name as it is)
    return bool(path) and os.path.isdir(Path(path, "_delta_log"))  # noqa: PTH112 (it never raises)


def delta_fragments(context: ReadContext, data: object) -> list[Fragment]:
    if find_spec("deltalake") is None:
        cause = "It is a Delta table, which needs the extra `delta`: deltalake is not installed."
        raise refusal(context.place, cause, 'Run `pip install ".[delta]"` in a checkout of contracts-dagster.')
    from contracts_dagster.sources.delta import read_delta

    is_path = isinstance(data, str | os.PathLike) and not isinstance(data, Location)
    return read_delta(context, Location(os.fsdecode(data)) if is_path else data)  # type: ignore[arg-type]
