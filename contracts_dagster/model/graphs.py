"""The one walk through a graph of assets or contracts."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def reachable(start: T, neighbours: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """`start`, and then all that can be reached from it, nearest first."""
    queue, seen = [start], {start}
    for node in queue:
        yield node
        fresh = [other for other in dict.fromkeys(neighbours(node)) if other not in seen]
        seen.update(fresh)
        queue += fresh
