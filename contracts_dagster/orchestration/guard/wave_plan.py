"""Divides the assets of one step into waves, so that a contracted table is judged before anything reads it."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from graphlib import TopologicalSorter
from typing import TypeVar

from contracts_dagster.model import reachable

T = TypeVar("T", bound=Hashable)


def plan_waves(
    selected: Collection[T], parents: Mapping[T, Collection[T]], judged_before: Callable[[T], Collection[T]]
) -> list[set[T]]:
    """As few as there can be. An asset is in no earlier wave than its parents, and in a later one than those that
    must be judged before it. `parents` has the assets that are not selected too, since order passes through them."""
    cuts = {key: {it for it in judged_before(key) if it in selected and it != key} for key in selected}
    before = {key: {*parents.get(key, ()), *cuts.get(key, ())} - {key} for key in (*parents, *selected)}
    level: dict[T, int] = {}
    for key in TopologicalSorter(before).static_order():
        level[key] = max((level[it] + (it in cuts.get(key, ())) for it in before.get(key, ())), default=0)
    return [{key for key in selected if level[key] == i} for i in sorted({level[key] for key in selected})]


def below(roots: Iterable[T], parents: Mapping[T, Collection[T]]) -> set[T]:
    """What is built from any of these, at any depth."""
    children: dict[T | None, list[T]] = {}
    for child, own in parents.items():
        for parent in own:
            children.setdefault(parent, []).append(child)
    children[None] = [child for root in roots for child in children.get(root, ()) if child != root]
    start: T | None = None
    return {key for key in reachable(start, lambda key: children.get(key, ())) if key is not None}
