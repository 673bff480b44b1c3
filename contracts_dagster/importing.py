"""Keeps the garbage collector away from imports, which make many objects and no garbage."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_OWN_FROZEN = 1000
"""Python 3.12 keeps a few hundred objects frozen by itself. More are a program's, and must stay so."""


@contextmanager
def without_collections() -> Iterator[None]:
    """Each full collection walks all of Dagster's objects, and every process of a run imports this package."""
    collecting, modules = gc.isenabled(), len(sys.modules)
    # If it is off, another thread may be about to turn it on again.
    if collecting:
        gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules and gc.get_freeze_count() < _OWN_FROZEN:
            # This puts the new objects among the oldest at once. On their way there they would set off a collection.
            gc.freeze()
            gc.unfreeze()
        if collecting:
            gc.enable()
