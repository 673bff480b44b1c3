"""Makes Dagster's SQLite event log keep its SQLAlchemy engines.

It makes one for each query, and so compiles every statement anew. That is a third of what a check's events cost. These
engines have no pool, so a kept one holds no connection and no file.
"""

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

_MODULE = "dagster._core.storage.event_log.sqlite.sqlite_event_log"


class _Keeping:
    def __init__(self, create: Callable[..., Any]) -> None:
        self._create = create
        self._kept = lru_cache(maxsize=8)(self._unpooled)

    def __call__(self, url: str, **options: Any) -> Any:
        from sqlalchemy.pool import NullPool

        if options.get("poolclass") is not NullPool or not options.keys() <= {"poolclass", "connect_args"}:
            return self._create(url, **options)
        return self._kept(url, NullPool, tuple(options.get("connect_args", {}).items()))

    def _unpooled(self, url: str, pool: type, arguments: tuple[tuple[str, Any], ...]) -> Any:
        return self._create(url, poolclass=pool, connect_args=dict(arguments))


def keep_engines() -> None:
    """It does nothing in a process that has not loaded that storage."""
    names = vars(sys.modules[_MODULE]) if _MODULE in sys.modules else {}
    if "create_engine" in names and not isinstance(names["create_engine"], _Keeping):
        names["create_engine"] = _Keeping(names["create_engine"])
