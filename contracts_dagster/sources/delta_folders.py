"""Tells a Delta table from plain files, without importing deltalake."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from contracts_dagster.model import refusal
from contracts_dagster.model.problems import install_extra
from contracts_dagster.sources.context import ReadContext
from contracts_dagster.sources.fragments import Fragment
from contracts_dagster.sources.location import Location
from contracts_dagster.sources.storage.listing import is_glob
from contracts_dagster.sources.storage.urls import is_url, parse_url


def is_delta(context: ReadContext, data: object) -> bool:
    """A DeltaTable, a location whose server says so, or a folder with a log."""
    if not isinstance(data, str | os.PathLike):
        return (library := sys.modules.get("deltalake")) is not None and isinstance(data, library.DeltaTable)
    location = _location(data)
    if location.format == "delta":
        return True
    if is_url(path := os.fspath(location)):
        log = f"{parse_url(path).key.rstrip('/')}/_delta_log/".removeprefix("/")
        return not is_glob(log) and any(context.storage.listing(location).matching(log))
    return bool(path) and os.path.isdir(Path(os.path.expanduser(path), "_delta_log"))  # noqa: PTH111, PTH112


def _location(path: "str | os.PathLike[str]") -> Location:
    return path if isinstance(path, Location) else Location(os.fsdecode(path))


def require_deltalake(place: str) -> None:
    if find_spec("deltalake") is None:
        cause = "It is a Delta table, which needs the extra `delta`: deltalake is not installed."
        raise refusal(place, cause, install_extra("delta"))


def delta_fragments(context: ReadContext, data: Any) -> list[Fragment]:
    require_deltalake(context.place)
    from contracts_dagster.sources.delta import read_delta

    return read_delta(context, _location(data) if isinstance(data, str | os.PathLike) else data)
