"""PyIceberg makes a NULL list or map of structs an empty one, when it reads and when it writes. Here it stays NULL."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
from pyiceberg.io.pyarrow import ArrowProjectionVisitor

_METHODS = {name: getattr(ArrowProjectionVisitor, name) for name in ("list", "map")}
_lock = threading.Lock()
_users = 0


@contextmanager
def keeping_nulls() -> Iterator[None]:
    """It takes no visitor of ours and works in threads of its own, so its class is mended while anyone is in here."""
    _count(1)
    try:
        yield
    finally:
        _count(-1)


def _count(change: int) -> None:
    global _users
    with _lock:
        _users += change
        for name, method in _METHODS.items():
            setattr(ArrowProjectionVisitor, name, _mended(method) if _users else method)


def _mended(method: Callable[..., Any]) -> Callable[..., Any]:
    def project(visitor: object, type_: object, stored: Any, *parts: Any) -> Any:
        result = method(visitor, type_, stored, *parts)
        if result is None or result.null_count == stored.null_count:
            return result
        return result.take(pa.array(np.arange(len(stored)), mask=stored.is_null().to_numpy(zero_copy_only=False)))

    return project
