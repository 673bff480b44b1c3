"""Lets a step's process end without taking apart the modules that it imported, where nothing is left to finalize.

Python would walk all their objects several times as it exits, which costs about as much as a small asset's checks.
"""

import asyncio
import atexit
import dis
import gc
import inspect
import io
from functools import cache
from multiprocessing import connection
from types import GeneratorType


@cache
def allow() -> None:
    """Call it before the user's function, whose garbage is then collected as usual."""
    gc.freeze()
    atexit.register(_before_exit)


def _before_exit() -> None:
    gc.collect()
    gc.unfreeze()
    objects = gc.get_objects()
    finalized = {class_ for class_ in set(map(type, objects)) if hasattr(class_, "__del__")}
    if all(_is_done(it) for it in objects if type(it) in finalized):
        gc.freeze()


def _is_done(value: object) -> bool:
    """Whether its finalizer is known to do nothing that the end of the process does not."""
    if isinstance(value, GeneratorType):
        handles = any(it.opname == "PUSH_EXC_INFO" for it in dis.get_instructions(value.gi_code))
        return inspect.getgeneratorstate(value) != inspect.GEN_SUSPENDED or not (handles or value.gi_yieldfrom)
    if isinstance(value, asyncio.BaseEventLoop):
        return value.is_closed()
    if isinstance(value, io.FileIO | io.TextIOWrapper | io.BufferedReader | io.BufferedWriter):
        try:
            return value.closed or not value.writable() or value.fileno() in (1, 2)
        except (OSError, ValueError):
            return False
    return type(value) in (io.BytesIO, io.StringIO) or type(value).__module__ == connection.__name__
